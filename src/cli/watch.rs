//! `watch`: live values, as a table that is redrawn on a terminal and as lines elsewhere.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use hyper::Method;
use metergate_telemetry::points;
use metergate_text::say;
use tokio::time::{MissedTickBehavior, interval};

use super::{Format, printable};
use crate::api::Update;
use crate::config::Config;
use crate::socket::{Client, Ended};

const REDRAW: Duration = Duration::from_millis(500);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(super) struct Options {
    /// Show only this device
    /// zh: 只显示这台设备
    device: Option<String>,
    /// Stop after this many readings
    /// zh: 显示这么多条读数后停止
    #[arg(long, value_name = "COUNT")]
    count: Option<usize>,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(path: &Path, mut options: Options) -> anyhow::Result<()> {
    let (gateway, mut stop) = (Config::load_gateway(path)?, pin!(super::stop_signal()?));
    let device = super::url_escaped(options.device.as_deref().unwrap_or_default());
    let route = format!("/v1/stream?deviceId={device}");
    let follow = async || {
        Client::running(&gateway.data_dir).await?.follow(Method::GET, &route, Vec::new()).await
    };
    let (mut feed, mut out) = (follow().await?, std::io::stdout());
    let (language, redraws) = (super::language(), out.is_terminal() && options.count.is_none());
    let header = say!(language, "TIME\tDEVICE\tPOINT\tVALUE", "时间\t设备\t点位\t数值");
    let footer = say!(
        language,
        "Values are as the devices give them, before CT and PT. Ctrl-C ends it.",
        "显示的是设备原始值，未乘变比。按 Ctrl-C 结束。"
    );
    let (mut rows, mut is_stale, mut ticks) = (BTreeMap::new(), true, interval(REDRAW));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while options.count != Some(0) {
        let update: Update = tokio::select! {
            biased;
            () = &mut stop => break,
            _ = ticks.tick(), if redraws && is_stale && !options.format.json => {
                let table = super::table(&header).add_rows(rows.values()).trim_fmt();
                writeln!(out, "{CLEAR_SCREEN}{table}\n\n{footer}")?;
                is_stale = false;
                continue;
            }
            update = feed.next() => match update {
                Ok(update) => update,
                // A reload ends the stream.
                Err(error) if error.is::<Ended>() => {
                    (feed, rows) = (follow().await?, BTreeMap::new());
                    continue;
                }
                Err(error) => return Err(error),
            },
        };
        options.count = options.count.map(|count| count - 1);
        if options.format.json {
            writeln!(out, "{}", serde_json::to_string(&update)?)?;
            continue;
        }
        for point in update.points {
            let (name, unit) = (point.point_code, point.unit.unwrap_or_default());
            let row = [
                super::local_time(Some(point.source_ts), &gateway),
                update.device_id.clone(),
                points::label(&name, language),
                format!("{} {unit}", point.value).trim_end().to_owned(),
            ];
            let row = row.map(|cell| printable(&cell));
            if redraws {
                rows.insert((update.device_id.clone(), name), row);
                is_stale = true;
            } else {
                writeln!(out, "{}", row.join("  "))?;
            }
        }
    }
    Ok(())
}
