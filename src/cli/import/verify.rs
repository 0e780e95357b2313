//! `import --verify`: the imported points as a live device gives them. It only reads.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use metergate_core::protocol::scan::{Request, ScanEvent};
use metergate_core::settings::ConfigError;
use metergate_point_table::{Point, trial_profile};
use metergate_text::{Language, Text, say, text};

use crate::cli::{PARTLY_DONE, printable, table};
use crate::config::Config;
use crate::scan::Session;

/// How many readings in other byte orders are tried, in all.
const MAX_OTHER_ORDERS: usize = 600;
/// A float in the wrong order can have hundreds of digits.
const LONGEST_PLAIN: usize = 21;

pub(super) async fn run(
    path: &Path,
    device: &str,
    points: &[Point],
    language: Language,
) -> anyhow::Result<ExitCode> {
    let values = read(path, device, points).await?;
    let doubts = Vec::from_iter(
        points.iter().zip(&values).map(|(point, value)| point.doubt(value.as_ref().ok()?)),
    );
    let doubted = (0..points.len()).filter(|at| doubts[*at].is_some());
    let others = doubted.flat_map(|at| points[at].in_other_orders().map(move |it| (at, it)));
    let (owners, others): (Vec<_>, Vec<_>) = others.take(MAX_OTHER_ORDERS).unzip();
    let mut hints = vec![Vec::new(); points.len()];
    if !others.is_empty() {
        // The hints are extras, so a device that fails now costs only them.
        let values = read(path, device, &others).await.unwrap_or_default();
        for ((at, other), value) in owners.into_iter().zip(&others).zip(values) {
            let value = value.ok().filter(|it| other.doubt(it).is_none());
            hints[at].extend(value.map(|it| format!("{} = {}", other.order_name(), short(&it))));
        }
    }
    let rows = points.iter().zip(&values).zip(doubts.iter().zip(&hints)).map(
        |((point, value), (doubt, hints))| {
            let verdict = match (value, doubt, hints.join(", ")) {
                (Err(cause), ..) => text!("NOT READ: {cause}", "未读到：{cause}"),
                (_, None, _) => Text::default(),
                (_, Some(why), hints) if hints.is_empty() => {
                    text!("IMPLAUSIBLE: {why}", "可疑：{why}")
                }
                (_, Some(why), hints) => {
                    text!(
                        "IMPLAUSIBLE: {why}; in another order, {hints}",
                        "可疑：{why}；换用其他字节序则为 {hints}"
                    )
                }
            };
            let (value, unit) =
                (value.as_deref().map_or("-".to_owned(), short), point.unit.as_deref());
            [
                &point.name,
                &point.register.to_string(),
                &value,
                unit.unwrap_or_default(),
                verdict.get(language),
            ]
            .map(printable)
        },
    );
    let header =
        say!(language, "POINT\tREGISTER\tVALUE\tUNIT\tCHECK", "点位\t寄存器\t数值\t单位\t检查");
    eprintln!("{}", table(&header).add_rows(rows).trim_fmt());
    let (count, doubted) = (points.len(), doubts.iter().flatten().count());
    let unread = values.iter().filter(|it| it.is_err()).count();
    let summary = say!(
        language,
        "Points: {count}. Implausible: {doubted}. Not read: {unread}. A plausible value can still be wrong: compare the totals with the display.",
        "共 {count} 个点位，{doubted} 个可疑，{unread} 个未读到。看似合理的数值也可能有误，请与设备显示的底数核对。"
    );
    eprintln!("\n{summary}");
    Ok(if doubted + unread == 0 { ExitCode::SUCCESS } else { PARTLY_DONE.into() })
}

/// Through the running agent if there is one, so that it takes turns with the polls.
async fn read(
    path: &Path,
    device: &str,
    points: &[Point],
) -> anyhow::Result<Vec<Result<String, Text>>> {
    let (config, id) = (Config::load(path)?, printable(device));
    let link = config.links.iter().find(|link| link.devices().iter().any(|it| it.id() == device));
    let link = link.filter(|it| it.config.has_registers()).ok_or_else(|| {
        ConfigError(text!(
            "--verify needs an enabled device with registers, and {id} is none: add it to the configuration, as `metergate scan` prints it",
            "--verify 需要已启用且带寄存器的设备，而 {id} 不是：请先按 `metergate scan` 的输出把它加入配置"
        ))
    })?;
    let request = Request {
        link: link.name.clone(),
        examine: vec![device.to_owned()],
        trial: Some(trial_profile(points)),
        ..Request::default()
    };
    let (mut session, mut values) = (Session::start(config, request).await?, Vec::new());
    while let Some(news) =
        session.next().await.context(text!("cannot read {id}", "无法读取 {id}"))?
    {
        if let ScanEvent::Tried(value) = news {
            values.push(value);
        }
    }
    ensure!(
        values.len() == points.len(),
        text!(
            "the running agent did not read the points: restart it, and try again",
            "正在运行的网关程序没有读取这些点位：请重启后再试"
        )
    );
    Ok(values)
}

fn short(value: &str) -> String {
    let long = value
        .parse::<f64>()
        .ok()
        .filter(|_| value.len() > LONGEST_PLAIN && value.contains(['.', 'e']));
    long.map_or_else(|| value.to_owned(), |it| format!("{it:.3e}"))
}
