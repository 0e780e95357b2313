use std::io::Write;
use std::path::Path;

use anyhow::ensure;
use metergate_core::protocol::PointRow;
use metergate_text::{say, text};
use serde_json::json;

use super::{Format, language, printable};
use crate::config::Config;
use crate::updates::{Layout, Store};

#[derive(clap::Args)]
pub(super) struct Options {
    /// Also list the points of these devices, as they are requested on the wire
    /// zh: 同时列出这些设备的点位及其报文地址
    #[arg(value_name = "DEVICE")]
    devices: Vec<String>,
    /// Also list the points of every device
    /// zh: 同时列出所有设备的点位
    #[arg(long, conflicts_with = "devices")]
    all: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(path: &Path, options: Options) -> anyhow::Result<()> {
    let mut out = std::io::stdout();
    let config = match Config::load(path) {
        Err(error) if options.format.json => {
            writeln!(out, "{}", json!({ "valid": false, "error": error.0 }))?;
            return Err(error.into());
        }
        other => other?,
    };
    for id in &options.devices {
        ensure!(
            config.devices().any(|it| it.id() == id),
            text!("there is no device {id}", "没有设备 {id}", id = printable(id))
        );
    }
    let (links, devices) = (config.links.len(), config.devices().count());
    let mut points = points(&config);
    points.retain(|[id, ..]| options.devices.is_empty() || options.devices.contains(id));
    if options.format.json {
        let points: Vec<_> = points
            .iter()
            .map(|[device, name, register, unit, access]| json!({ "deviceId": device, "name": name, "register": register, "unit": unit, "access": access }))
            .collect();
        let report = json!({
            "valid": true,
            "gatewayId": config.gateway.id,
            "links": links,
            "devices": devices,
            "points": points,
            "warnings": config.warnings,
        });
        return Ok(writeln!(out, "{report}")?);
    }
    let verdict = say!(
        language(),
        "The configuration is valid. Gateway: {id}, links: {links}, devices: {devices}.",
        "配置有效。网关：{id}，链路：{links} 条，设备：{devices} 台。",
        id = config.gateway.id
    );
    writeln!(out, "{verdict}")?;
    let state = Store::new(&config.gateway.data_dir).state().unwrap_or_default();
    if !state.in_force().overlay.replaced.is_empty() && state.main == Layout::identity(path) {
        let note = say!(
            language(),
            "A bundle or the local page has replaced files in it. Run `metergate update edit` before you edit any.",
            "其中有文件已被更新包或本地页面取代。如要手工修改，请先运行 `metergate update edit`。"
        );
        writeln!(out, "{note}")?;
    }
    super::warn(&config.warnings, language());
    if points.is_empty() {
        return Ok(());
    }
    let rest = if options.all || !options.devices.is_empty() {
        let header = say!(
            language(),
            "DEVICE\tPOINT\tON THE WIRE\tUNIT\tACCESS",
            "设备\t点位\t报文地址\t单位\t读写"
        );
        format!("\n{}", super::table(&header).add_rows(points).trim_fmt())
    } else {
        say!(
            language(),
            "`metergate check DEVICE` lists a device's points, and `--all` lists every device's.",
            "`metergate check 设备编号` 列出该设备的点位，加 `--all` 则列出所有设备的。"
        )
    };
    Ok(writeln!(out, "{rest}")?)
}

/// Shows each register as it is resolved, since manuals disagree on where numbering starts.
fn points(config: &Config) -> Vec<[String; 5]> {
    let rows = config.links.iter().flat_map(|link| link.config.points());
    Vec::from_iter(rows.map(|PointRow { device, name, address, unit, is_writable }| {
        let access = if is_writable { "rw" } else { "r" };
        [device.id(), name, &address, unit.unwrap_or_default(), access].map(String::from)
    }))
}
