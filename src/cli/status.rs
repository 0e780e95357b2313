use std::io::Write;
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use hyper::Method;
use metergate_core::settings::{ConfigError, Gateway};
use metergate_core::status::{
    ConfigFault, DeviceStatus, JournalStatus, LinkStats, Presence, Status, UplinkState,
    UplinkStatus,
};
use metergate_text::{Text, say, text};

use super::Format;
use crate::config::Config;
use crate::socket::Client;
use crate::updates::Store;

pub(super) async fn run(path: &Path, format: Format) -> anyhow::Result<()> {
    let gateway = Config::load_gateway(path)?;
    let status = fetch(path, &gateway).await?;
    let text =
        if format.json { serde_json::to_string(&status)? } else { describe(&status, &gateway) };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

pub(super) async fn fetch(path: &Path, gateway: &Gateway) -> anyhow::Result<Status> {
    match Client::connect(&gateway.data_dir).await? {
        Some(client) => {
            client.call(Method::GET, "/cli/status", Vec::new(), Duration::ZERO).await?.parse()
        }
        None => stopped(path, gateway),
    }
}

fn stopped(path: &Path, gateway: &Gateway) -> anyhow::Result<Status> {
    let health = metergate_journal::standing_on_disk(&gateway.data_dir)?;
    // The journal's figures are wanted most when a broken file keeps the agent from starting.
    let devices =
        Config::load(path).map(|config| config.devices().map(DeviceStatus::unknown).collect());
    Ok(Status {
        gateway_id: gateway.id.clone(),
        running: false,
        language: gateway.language,
        config_hash: None,
        config_error: ConfigFault::new(devices.as_ref().err().map(|it: &ConfigError| &it.0)),
        update: Store::new(&gateway.data_dir).state().ok().and_then(|it| it.status(None)),
        journal: JournalStatus::new(&gateway.data_dir, health),
        uplink: UplinkStatus::down(text!("the agent is not running", "网关程序未运行")),
        http_error: None,
        devices: devices.unwrap_or_default(),
        links: Vec::new(),
        unknown_terminals: Vec::new(),
    })
}

fn describe(status: &Status, gateway: &Gateway) -> String {
    let cause = |error: &Option<Text>| {
        error.as_ref().map(|error| format!(": {}", explained(error, gateway))).unwrap_or_default()
    };
    let JournalStatus { last_seq, acked_seq, backlog, bytes, last_error, hours_left, .. } =
        &status.journal;
    let size = ByteSize(*bytes);
    let running = if status.running {
        say!(gateway.language, "running", "运行中")
    } else {
        say!(gateway.language, "stopped", "已停止")
    };
    let mut journal = say!(
        gateway.language,
        "{backlog} waiting, last seq {last_seq}, acked {acked_seq}, {size}",
        "待上传 {backlog} 条，最新序号 {last_seq}，已确认 {acked_seq}，{size}"
    );
    if let Some(hours) = hours_left {
        let hours = format!("{hours:.*}", usize::from(*hours < 100.0));
        journal += &say!(
            gateway.language,
            ", room for {hours} h at the present rate",
            "，按当前速率还可缓存 {hours} 小时"
        );
    }
    let mut uplink = match status.uplink.state {
        UplinkState::Connecting => say!(gateway.language, "connecting", "连接中"),
        UplinkState::Up => say!(gateway.language, "up", "正常"),
        UplinkState::Down => say!(gateway.language, "down", "中断"),
    };
    if let Some(seconds) = status.uplink.drain_seconds {
        let time = humantime::format_duration(Duration::from_secs(seconds));
        uplink += &say!(gateway.language, ", caught up in about {time}", "，约 {time} 后补传完毕");
    }
    if let count @ 1.. = status.uplink.quarantined {
        uplink += &say!(
            gateway.language,
            ", {count} rejected (see `journal show --quarantined`)",
            "，{count} 条被拒收（见 `journal show --quarantined`）"
        );
    }
    let mut text = format!(
        "{}  {}, {running}\n{}  {journal}{}\n{}  {uplink}{}",
        say!(gateway.language, "Gateway", "网关"),
        status.gateway_id,
        say!(gateway.language, "Journal", "缓存"),
        cause(last_error),
        say!(gateway.language, "Uplink ", "上行"),
        cause(&status.uplink.last_error),
    );
    for error in status.uplink.topic_errors.values() {
        text += &format!(
            "\n{}  {}",
            say!(gateway.language, "Uplink ", "上行"),
            explained(error, gateway)
        );
    }
    if let Some(error) = &status.http_error {
        text += &format!("\nHTTP     {}", explained(error, gateway));
    }
    if !status.devices.is_empty() {
        let header = say!(
            gateway.language,
            "DEVICE\tLINK\tSTATE\tLAST SEEN\tANSWERED TODAY\tPROBLEM",
            "设备\t链路\t状态\t最后通信\t今日应答\t问题"
        );
        let rows = status.devices.iter().map(|device| describe_device(device, gateway));
        text = format!("{text}\n\n{}", super::table(&header).add_rows(rows).trim_fmt());
    }
    if !status.links.is_empty() {
        let header = say!(gateway.language, "LINK\tCOUNTS\tPROBLEM", "链路\t计数\t问题");
        let rows = status.links.iter().map(|link| {
            let counts: Vec<_> =
                link.counts.iter().map(|(what, it)| format!("{what} {it}")).collect();
            let problem = link.last_error.as_ref().map(|it| explained(it, gateway));
            [link.id.clone(), counts.join(", "), problem.unwrap_or_default()]
        });
        text = format!("{text}\n\n{}", super::table(&header).add_rows(rows).trim_fmt());
    }
    if !status.unknown_terminals.is_empty() {
        let header = say!(
            gateway.language,
            "NOT CONFIGURED\tLINK\tFROM\tLAST SEEN",
            "未配置的终端\t链路\t来源\t最后通信"
        );
        let rows = status.unknown_terminals.iter().map(|it| {
            let seen = super::local_time(Some(it.last_seen_ts), gateway);
            [
                super::printable(&it.address),
                it.link.clone(),
                it.peer.map_or("-".to_owned(), |peer| peer.to_string()),
                seen,
            ]
        });
        text = format!("{text}\n\n{}", super::table(&header).add_rows(rows).trim_fmt());
    }
    text
}

fn describe_device(device: &DeviceStatus, gateway: &Gateway) -> [String; 6] {
    let state = match device.state {
        Presence::Unknown => say!(gateway.language, "unknown", "未知"),
        Presence::Online => say!(gateway.language, "online", "在线"),
        Presence::Offline => say!(gateway.language, "offline", "离线"),
    };
    [
        device.id.clone(),
        device.link.clone(),
        state,
        super::local_time(device.last_seen_ts, gateway),
        device.link_stats.map_or("-".to_owned(), describe_stats),
        device.last_error.as_ref().map(|it| explained(it, gateway)).unwrap_or_default(),
    ]
}

fn describe_stats(LinkStats { requests, timeouts, garbled, median_ms }: LinkStats) -> String {
    let median = median_ms.map(|it| format!(", {it} ms")).unwrap_or_default();
    format!("{}/{requests}{median}", requests.saturating_sub(timeouts + garbled))
}

fn explained(cause: &Text, gateway: &Gateway) -> String {
    super::printable(cause.get(gateway.language))
}
