use std::io::Write;
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use hyper::Method;
use metergate_core::settings::{ConfigError, Gateway};
use metergate_core::status::{
    ConfigFault, DeviceStatus, JournalStatus, Presence, SimStatus, Status, UplinkState,
    UplinkStatus,
};
use metergate_support::NoticeStatus;
use metergate_text::{Text, say, text};

use super::{Format, language};
use crate::config::Config;
use crate::socket::Client;
use crate::updates::Store;

#[derive(clap::Args)]
pub(super) struct Options {
    /// List every device and link, and not only those with a problem
    /// zh: 列出所有设备和链路，默认只列出有问题的
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(path: &Path, Options { all, format }: Options) -> anyhow::Result<()> {
    let gateway = Config::load_gateway(path)?;
    let status = fetch(path, &gateway).await?;
    let text = if format.json {
        serde_json::to_string(&status)?
    } else {
        let warnings = Config::load(path).map_or(0, |config| config.warnings.len());
        describe(&status, &gateway, warnings, all)
    };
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
        sim: None,
        http_error: None,
        devices: devices.unwrap_or_default(),
        links: Vec::new(),
        unknown_terminals: Vec::new(),
        buses: Vec::new(),
        flash: None,
        notices: Vec::new(),
    })
}

/// In the decimal units that carriers use.
fn describe_sim(SimStatus { bytes, seconds, month_bytes }: SimStatus) -> String {
    let size = ByteSize(bytes).display().si().to_string();
    let Some(month) = month_bytes.map(|it| ByteSize(it).display().si().to_string()) else {
        return say!(language(), "{size} since the start", "启动以来 {size}");
    };
    let hours = (seconds + 1800) / 3600;
    say!(
        language(),
        "{size} in the last {hours} h, which makes {month} in 30 days",
        "最近 {hours} 小时 {size}，折合每 30 天 {month}"
    )
}

/// `warnings` counts those of the configuration file.
fn describe(status: &Status, gateway: &Gateway, warnings: usize, all: bool) -> String {
    let cause = |error: &Option<Text>| {
        let cause = error.as_ref().map(explained);
        cause.map(|it| say!(language(), ": {it}", "：{it}")).unwrap_or_default()
    };
    let JournalStatus { last_seq, acked_seq, backlog, bytes, last_error, hours_left, .. } =
        &status.journal;
    let size = ByteSize(*bytes);
    let running = if status.running {
        say!(language(), "running", "运行中")
    } else {
        say!(language(), "stopped", "已停止")
    };
    let mut journal = say!(
        language(),
        "{backlog} waiting, last seq {last_seq}, acked {acked_seq}, {size}",
        "待上传 {backlog} 条，最新序号 {last_seq}，已确认 {acked_seq}，{size}"
    );
    if let Some(hours) = hours_left {
        let hours = format!("{hours:.*}", usize::from(*hours < 100.0));
        journal += &say!(
            language(),
            ", room for {hours} h at the present rate",
            "，按当前速率还可缓存 {hours} 小时"
        );
    }
    let mut uplink = match status.uplink.state {
        UplinkState::Connecting => say!(language(), "connecting", "连接中"),
        UplinkState::Up => say!(language(), "up", "正常"),
        UplinkState::Down => say!(language(), "down", "中断"),
    };
    if let Some(seconds) = status.uplink.drain_seconds {
        let time = humantime::format_duration(Duration::from_secs(seconds));
        uplink += &say!(language(), ", caught up in about {time}", "，约 {time} 后补传完毕");
    }
    if let count @ 1.. = status.uplink.quarantined {
        uplink += &say!(
            language(),
            ", {count} rejected (see `journal show --quarantined`)",
            "，{count} 条被拒收（见 `journal show --quarantined`）"
        );
    }
    let mut text = format!(
        "{}  {}\n{}  {journal}{}\n{}  {uplink}{}",
        say!(language(), "Gateway", "网关"),
        language().list(&[status.gateway_id.clone(), running]),
        say!(language(), "Journal", "缓存"),
        cause(last_error),
        say!(language(), "Uplink ", "上行"),
        cause(&status.uplink.last_error),
    );
    if let Some(sim) = status.sim {
        text += &format!("\n{}  {}", say!(language(), "SIM    ", "流量"), describe_sim(sim));
    }
    if let Some(error) = status.config_error.cause() {
        text += &say!(
            language(),
            "\nConfig   refused: {error}",
            "\n配置  未通过检查：{error}",
            error = explained(&error)
        );
    }
    if let Some(update) = &status.update {
        text += &format!(
            "\n{}  {}",
            say!(language(), "Update ", "更新"),
            super::update::describe(update)
        );
        for (number, what) in [
            (update.config, text!("configuration", "配置")),
            (update.binary, text!("binary", "程序")),
        ] {
            text.extend(number.map(|number| {
                say!(language(), "; {what} from bundle {number}", "；{what}来自更新包 {number}")
            }));
        }
        text.extend(
            update.drift.then(|| say!(language(), "; edited here since", "；此后在本机修改过")),
        );
    }
    for error in status.uplink.topic_errors.values() {
        text += &format!("\n{}  {}", say!(language(), "Uplink ", "上行"), explained(error));
    }
    if let Some(error) = &status.http_error {
        text += &format!("\nHTTP     {}", explained(error));
    }
    if !status.devices.is_empty() {
        text += &format!("\n{}  {}", say!(language(), "Devices", "设备"), count_devices(status));
    }
    text += &super::status_load::lines(status, all);
    if warnings > 0 {
        text += &say!(
            language(),
            "\nConfig   warnings: {warnings} (see `metergate check`)",
            "\n配置  {warnings} 条警告（见 `metergate check`）"
        );
    }
    for notice in &status.notices {
        text += &format!("\n{}", describe_notice(notice, gateway));
    }
    let mut paragraphs = vec![text];
    paragraphs.extend(super::status_tables::tables(status, gateway, all));
    paragraphs.extend((!all && !status.devices.is_empty()).then(|| {
        say!(
            language(),
            "`metergate status --all` lists every device and link.",
            "`metergate status --all` 可列出所有设备和链路。"
        )
    }));
    paragraphs.join("\n\n")
}

fn count_devices(status: &Status) -> String {
    let count = |state| status.devices.iter().filter(|it| it.state == state).count();
    let (all, online) = (status.devices.len(), count(Presence::Online));
    if !status.running {
        return say!(language(), "{all} configured", "已配置 {all} 台");
    }
    let mut parts =
        vec![say!(language(), "{online} of {all} online", "共 {all} 台，在线 {online} 台")];
    if let offline @ 1.. = count(Presence::Offline) {
        parts.push(say!(language(), "{offline} offline", "离线 {offline} 台"));
    }
    if let unknown @ 1.. = count(Presence::Unknown) {
        parts.push(say!(language(), "{unknown} not heard from yet", "尚未通信 {unknown} 台"));
    }
    let online = status.devices.iter().filter(|it| it.state == Presence::Online);
    if let troubled @ 1.. = online.filter(|it| it.last_error.is_some()).count() {
        parts.push(say!(
            language(),
            "{troubled} online with a problem",
            "在线但有异常 {troubled} 台"
        ));
    }
    language().list(&parts)
}

fn describe_notice(notice: &NoticeStatus, gateway: &Gateway) -> String {
    say!(
        language(),
        "Notice   {message} ({count} in all, last at {time})\n         -> {fix}",
        "告警  {message}（共 {count} 次，最近一次在 {time}）\n      -> {fix}",
        message = explained(&notice.message),
        count = notice.count,
        time = super::local_time(Some(notice.last_ts), gateway),
        fix = explained(&notice.fix),
    )
}

fn explained(cause: &Text) -> String {
    super::printable(cause.get(language()))
}
