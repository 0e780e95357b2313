//! The tables of `status`: devices, links, and terminals that are not configured.

use metergate_core::settings::Gateway;
use metergate_core::status::{DeviceStatus, LinkStats, LinkStatus, Presence, Status};
use metergate_text::{Text, say, text};

use super::{language, local_time, printable};

/// Of each table, without `--all`. A dead bus must not push the summary off the screen.
const MOST_ROWS: usize = 20;

/// Without `all`, only what has a problem.
pub(super) fn tables(status: &Status, gateway: &Gateway, all: bool) -> Vec<String> {
    let mut devices = Vec::from_iter(&status.devices);
    if !all {
        devices.retain(|it| urgency(it, status.running).is_some());
        devices.sort_by_key(|it| urgency(it, status.running));
    }
    let links = status.links.iter().filter(|it| all || it.last_error.is_some());
    let strangers = status.unknown_terminals.iter().map(|it| {
        let peer = it.peer.map_or("-".to_owned(), |peer| peer.to_string());
        [printable(&it.address), it.link.clone(), peer, local_time(Some(it.last_seen_ts), gateway)]
    });
    let most = if all { usize::MAX } else { MOST_ROWS };
    let tables = [
        table(
            text!(
                "DEVICE\tLINK\tSTATE\tLAST SEEN\tANSWERED TODAY\tPROBLEM",
                "设备\t链路\t状态\t最后通信\t今日应答\t问题"
            ),
            devices.into_iter().map(|it| device_row(it, gateway)),
            most,
        ),
        table(text!("LINK\tCOUNTS\tPROBLEM", "链路\t计数\t问题"), links.map(link_row), most),
        table(
            text!("NOT CONFIGURED\tLINK\tFROM\tLAST SEEN", "未配置的终端\t链路\t来源\t最后通信"),
            strangers,
            most,
        ),
    ];
    tables.into_iter().flatten().collect()
}

/// The worst first. `None` if nothing is known to be wrong.
fn urgency(device: &DeviceStatus, is_running: bool) -> Option<u8> {
    match (device.state, &device.last_error) {
        (Presence::Offline, _) => Some(0),
        (_, Some(_)) => Some(1),
        (Presence::Unknown, None) if is_running => Some(2),
        _ => None,
    }
}

fn table<const N: usize>(
    header: Text,
    mut rows: impl Iterator<Item = [String; N]>,
    most: usize,
) -> Option<String> {
    let mut table = super::table(header.get(language()));
    if table.add_rows(rows.by_ref().take(most)).is_empty() {
        return None;
    }
    Some(match rows.count() {
        0 => table.trim_fmt(),
        more => say!(
            language(),
            "{table}\nand {more} more",
            "{table}\n另有 {more} 项",
            table = table.trim_fmt()
        ),
    })
}

fn device_row(device: &DeviceStatus, gateway: &Gateway) -> [String; 6] {
    let state = match device.state {
        Presence::Unknown => text!("unknown", "未知"),
        Presence::Online => text!("online", "在线"),
        Presence::Offline => text!("offline", "离线"),
    };
    [
        device.id.clone(),
        device.link.clone(),
        state.into_string(language()),
        local_time(device.last_seen_ts, gateway),
        device.link_stats.map_or("-".to_owned(), describe_stats),
        problem(&device.last_error),
    ]
}

fn describe_stats(LinkStats { requests, timeouts, garbled, median_ms }: LinkStats) -> String {
    let median = median_ms.map(|it| format!(", {it} ms")).unwrap_or_default();
    format!("{}/{requests}{median}", requests.saturating_sub(timeouts + garbled))
}

fn link_row(link: &LinkStatus) -> [String; 3] {
    let counts =
        link.counts.iter().map(|(key, count)| format!("{} {count}", counted(key).get(language())));
    [link.id.clone(), language().list(&Vec::from_iter(counts)), problem(&link.last_error)]
}

/// `key` is as the JSON has it.
fn counted(key: &str) -> Text {
    match key {
        "connections" => text!("connections", "连接"),
        "downlinks" => text!("downlinks", "下行"),
        "dropped" => text!("dropped", "丢弃"),
        "duplicates" => text!("duplicates", "重复"),
        "forged" => text!("forged", "MIC 错误"),
        "ignored" => text!("ignored", "忽略"),
        "joins" => text!("joins", "入网"),
        "malformed" => text!("malformed", "格式错误"),
        "messages" => text!("messages", "消息"),
        "missedWindows" => text!("missedWindows", "错过接收窗口"),
        "neighbours" => text!("neighbours", "其他网络"),
        "noise" => text!("noise", "CRC 错误"),
        "refused" => text!("refused", "拒收"),
        "replays" => text!("replays", "帧计数过旧"),
        "retained" => text!("retained", "保留消息"),
        "unconfigured" => text!("unconfigured", "未配置设备"),
        other => Text::of(other),
    }
}

fn problem(error: &Option<Text>) -> String {
    error.as_ref().map(|it| printable(it.get(language()))).unwrap_or_default()
}
