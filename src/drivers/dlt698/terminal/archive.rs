//! A terminal's list of its meters: for `archive`, for `scan`, and to say why a meter gives nothing.

use std::time::Duration;

use futures_util::future::join_all;
use metergate_core::driver_context::DriverContext;
use metergate_core::protocol::scan::{Find, Scan, ScanEvent, Stanza};
use metergate_core::terminal::{Fault, PointValues};
use metergate_dlt698::Address;
use metergate_dlt698::terminal::{self, ARCHIVE, Archived};
use metergate_journal::{NoteChange, Space};
use metergate_support::clock;
use metergate_telemetry::{Value, Values};
use metergate_text::{Language, Text, say, text};

use super::channel::Channel;
use crate::drivers::dlt698::client::{Reader, Wire, lack};
use crate::drivers::dlt698::config::Dlt698Link;

/// Under `<link>/<address>`, the addresses of its meters as they were last read.
const SPACE: Space = "dlt698.archive";
/// With more terminals than this, their archives are shown as they were last read.
const MAX_SURVEYED: usize = 20;
const SURVEY_PATIENCE: Duration = Duration::from_mins(2);

pub(super) async fn read(
    reader: &mut Reader<'_, impl Wire>,
    channel: &Channel,
) -> Result<Vec<Archived>, Fault> {
    let results = reader.own_values(&[ARCHIVE]).await?;
    if results.refusals().next().is_some() {
        return Err(lack(&results));
    }
    let unknown = || Fault::BadReply(text!("the archive has an unknown layout", "档案的格式未知"));
    let archive = terminal::archive(&results).ok_or_else(unknown)?;
    let (numbers, name) =
        (Vec::from_iter(archive.iter().map(|it| it.address.to_string())), channel.shadow.name());
    if noted(&channel.context, name).as_ref() != Some(&numbers) {
        channel
            .context
            .journal
            .force_append(Vec::new(), vec![NoteChange::json(SPACE, name, &numbers)]);
    }
    Ok(archive)
}

fn noted(context: &DriverContext, terminal: &str) -> Option<Vec<String>> {
    context.journal.note(SPACE, terminal)
}

/// If the archive was last read without this meter.
pub(super) fn absence(channel: &Channel, meter: Address) -> Option<Text> {
    let is_absent = !noted(&channel.context, channel.shadow.name())?.contains(&meter.to_string());
    is_absent.then(|| {
        text!("meter {meter} is not in the terminal's archive", "终端档案中没有电表 {meter}")
    })
}

pub(super) fn show(archive: &[Archived]) -> PointValues {
    let line = |it: &Archived| {
        let details = [
            it.protocol.map(String::from),
            it.port.map(|it| it.to_string()),
            it.baud.map(|it| format!("{it} bit/s")),
        ];
        let details = Vec::from_iter(details.into_iter().flatten()).join(", ");
        text!(
            "No. {index}: {meter}, {details}",
            "序号 {index}：{meter}，{details}",
            index = it.index,
            meter = it.address
        )
    };
    let values = archive
        .iter()
        .map(|it| (format!("index_{}", it.index), Value::Text(it.address.to_string())));
    let summary =
        text!("Meters in the archive: {count}", "档案中共有 {count} 块电表", count = archive.len());
    PointValues {
        lines: archive.iter().map(line).collect(),
        ..PointValues::described(Values(values.collect()), summary)
    }
}

pub(super) fn diff(channel: &Channel, archive: &[Archived]) -> PointValues {
    let configured =
        Vec::from_iter(channel.server.meters.iter().filter_map(|it| it.behind(clock::unix_ms())));
    let ours = configured.iter().map(|meter| match archive.iter().any(|it| it.address == *meter) {
        true => (*meter, "same", None),
        false => (
            *meter,
            "missing",
            Some(text!("{meter}: not in the terminal's archive", "{meter}：终端档案中没有")),
        ),
    });
    let theirs = archive.iter().map(|it| it.address).filter(|it| !configured.contains(it));
    let theirs = theirs.map(|meter| {
        (meter, "extra", Some(text!("{meter}: not in the configuration", "{meter}：配置中没有")))
    });
    let findings = Vec::from_iter(ours.chain(theirs));
    let codes = findings.iter().map(|it| (format!("meter_{}", it.0), Value::Text(it.1.to_owned())));
    let lines = Vec::from_iter(findings.iter().filter_map(|it| it.2.clone()));
    let (same, count) = (findings.len() - lines.len(), lines.len());
    let summary =
        text!("As configured: {same}. Others: {count}", "与配置一致 {same} 个，其余 {count} 个");
    PointValues { lines, ..PointValues::described(Values(codes.collect()), summary) }
}

/// Only the running agent can tell.
pub(in crate::drivers::dlt698) async fn scan(scan: &Scan, link: &Dlt698Link) -> anyhow::Result<()> {
    let Some(agent) = scan.agent.as_ref().filter(|_| scan.request.examine.is_empty()) else {
        return Ok(());
    };
    let named: Vec<Address> = scan.request.parsed_addresses()?;
    let servers = Vec::from_iter(
        link.servers.iter().filter(|it| named.is_empty() || named.contains(&it.address)),
    );
    if servers.len() <= MAX_SURVEYED {
        let running = servers.iter().filter_map(|it| {
            it.devices().find_map(|it| agent.command_service.target(it.id()).ok())
        });
        let surveys = Vec::from_iter(running.filter_map(|it| it.terminal.capabilities.survey()));
        let _ = tokio::time::timeout(SURVEY_PATIENCE, join_all(surveys)).await;
    }
    for server in servers {
        let name = format!("{}/{}", scan.request.link, server.address);
        for number in noted(&agent.context, &name).unwrap_or_default() {
            let configured = server.meters.iter().find(|it| {
                it.behind(clock::unix_ms()).unwrap_or(server.address).to_string() == number
            });
            let device_id = configured.map(|it| it.device.id().to_owned());
            scan.tell(ScanEvent::Found(Find {
                meter_id: Some(number),
                device_id,
                ..Find::new("meter", server.address)
            }))
            .await?;
        }
    }
    Ok(())
}

pub(in crate::drivers::dlt698) fn stanza(find: &Find, _: &str, language: Language) -> Stanza {
    match (&find.meter_id, find.kind.as_str()) {
        (Some(meter), _) => Stanza::device(format!("meter = \"{meter}\"\n")),
        (None, "terminal") => {
            let hint = say!(
                language,
                "If this is a meter with a modem of its own, write devices in place of terminals.",
                "如果这是自带通信模块的电表，请把 terminals 改为 devices。"
            );
            Stanza { section: "terminals", ..Stanza::device(format!("# {hint}\n")) }
        }
        (None, _) => Stanza::device(""),
    }
}
