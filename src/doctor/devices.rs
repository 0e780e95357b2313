//! Ports, links and devices.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use metergate_core::protocol::Link;
use metergate_core::protocol::scan::{Miss, Request, ScanEvent};
use metergate_core::protocol::serial_settings::Setting;
use metergate_core::settings::Endpoint;
use metergate_core::status::{DeviceStatus, Presence, Status};
use metergate_text::{Text, text};
use nix::unistd::{Gid, Group, Uid, User, geteuid};

use super::Report;
use crate::config::Config;
use crate::scan::Session;

/// `status` is that of the running agent.
pub(super) async fn examine(report: &mut Report<'_>, config: &Config, status: Option<&Status>) {
    for link in &config.links {
        if let Some(Endpoint::Serial(serial)) = link.endpoint()
            && !port(report, &link.name, &serial.path, &config.gateway.data_dir)
        {
            continue;
        }
        let notices = status.iter().flat_map(|status| &status.links);
        for cause in notices.filter(|it| it.id == link.name).filter_map(|it| it.last_error.as_ref())
        {
            let fix = text!(
                "Check its address and login, and see `metergate trace`.",
                "请核对地址和账号，并用 `metergate trace` 查看。"
            );
            report.on("link", &link.name).fail(cause.clone(), fix);
        }
        let known = Vec::from_iter(
            status.iter().flat_map(|it| &it.devices).filter(|it| it.link == link.name),
        );
        match link.is_polled() {
            true => {
                if let Err(error) = polled(report, &config.path, link, &known).await {
                    let fix = text!("Run doctor again.", "请重新运行 doctor。");
                    report.on("link", &link.name).fail(Text::of(&error), fix);
                }
            }
            _ if status.is_some() => known.iter().for_each(|device| calling(report, device)),
            _ => report.on("link", &link.name).warn(
                text!(
                    "its devices can be checked only by the running agent",
                    "此链路的设备须在网关程序运行时检查"
                ),
                text!(
                    "Start the agent, and run doctor again.",
                    "请启动网关程序后重新运行 doctor。"
                ),
            ),
        }
    }
    if let Some(count @ 1..) = status.map(|status| status.unknown_terminals.len()) {
        report.on("strangers", "").warn(
            text!("heard, but not configured: {count}", "收到 {count} 台未配置设备的报文"),
            text!(
                "`metergate scan LINK` prints their configuration.",
                "`metergate scan 链路名` 可生成其配置。"
            ),
        );
    }
}

/// Tells whether it is worth trying its devices. The agent's user is whoever owns `data_dir`.
fn port(report: &mut Report<'_>, link: &str, path: &Path, data_dir: &Path) -> bool {
    let (check, name) = (report.on("port", link), path.display());
    let Ok(file) = path.metadata() else {
        let patterns = [
            "/dev/serial/by-id/*",
            "/dev/ttyUSB*",
            "/dev/ttyACM*",
            "/dev/ttyS[0-9]",
            "/dev/ttyAMA*",
            "/dev/ttymxc*",
        ];
        let found = patterns.into_iter().flat_map(glob::glob).flatten().flatten();
        let found = Vec::from_iter(found.map(|it| it.display().to_string())).join(", ");
        let found = if found.is_empty() { "-" } else { &found };
        let fix = text!(
            "Plug the adapter in, or correct `serial`. Ports on this box: {found}",
            "请插好转换器，或改正 `serial`。本机现有串口：{found}"
        );
        check.fail(text!("{name} does not exist", "{name} 不存在"), fix);
        return false;
    };
    let uid = data_dir.metadata().map_or_else(|_| geteuid(), |it| Uid::from(it.uid()));
    let user = User::from_uid(uid).ok().flatten();
    let group = Group::from_gid(Gid::from(file.gid())).ok().flatten();
    let is_member = user
        .as_ref()
        .zip(group.as_ref())
        .is_some_and(|(user, group)| user.gid == group.gid || group.mem.contains(&user.name));
    let shift = if file.uid() == uid.as_raw() { 6 } else { 3 * u32::from(is_member) };
    if uid.is_root() || file.mode() >> shift & 0o6 == 0o6 {
        check.ok(Text::of(name));
        return true;
    }
    let user = user.map_or_else(|| uid.to_string(), |user| user.name);
    let cure = match group.filter(|group| file.mode() & 0o60 == 0o60 && group.gid.as_raw() != 0) {
        Some(group) => format!("usermod -aG {} {user}", group.name),
        None => format!("chgrp dialout {name}; chmod g+rw {name}"),
    };
    check.fail(
        text!("the user {user} may not open {name}", "用户 {user} 无权打开 {name}"),
        text!(
            "As root: {cure}; then restart the agent.",
            "请以 root 运行：{cure}，然后重启网关程序。"
        ),
    );
    false
}

/// Those that the agent is reading without trouble are not asked again.
async fn polled(
    report: &mut Report<'_>,
    path: &Path,
    link: &Link,
    known: &[&DeviceStatus],
) -> anyhow::Result<()> {
    let mut request = Request { link: link.name.clone(), ..Request::default() };
    let is_well = |it: &&&DeviceStatus| it.state == Presence::Online && it.last_error.is_none();
    let well = std::collections::HashSet::<&str>::from_iter(
        known.iter().filter(is_well).map(|it| it.id.as_str()),
    );
    for id in link.devices().into_iter().map(|device| device.id()) {
        match well.contains(id) {
            true => report.on("device", id).ok(text!("answers", "应答正常")),
            false => request.examine.push(id.to_owned()),
        }
    }
    if request.examine.is_empty() {
        return Ok(());
    }
    let mut session = Session::start(Config::load(path)?, request).await?;
    let mut advice = None;
    while let Some(news) = session.next().await? {
        match news {
            ScanEvent::Advice(keys) => advice = Some(keys),
            ScanEvent::Examined(id, None) => {
                report.on("device", id).ok(text!("answers", "应答正常"))
            }
            ScanEvent::Examined(id, Some(miss)) => {
                let fix = advice.take().unwrap_or_else(|| fix(&miss, link));
                report.on("device", id).fail(miss.text().clone(), fix);
            }
            _ => {}
        }
    }
    Ok(())
}

fn fix(miss: &Miss, link: &Link) -> Text {
    let (name, setting) = (&link.name, link.endpoint().and_then(Setting::of));
    let direction = link.endpoint().and_then(Endpoint::direction_hint);
    let direction = direction.map(|it| text!(" And {it}.", "另外，{it}。")).unwrap_or_default();
    match (miss, setting) {
        (Miss::Silent(_), Some(setting)) => text!(
            "Check its power and `address`, and swap A and B. It may not be set to {setting}: `metergate scan {name}` finds out.{direction}",
            "请检查供电和 `address`，并试着对调 A、B 线。设备的串口参数可能不是 {setting}，可用 `metergate scan {name}` 查找。{direction}"
        ),
        (Miss::Silent(_), None) => text!(
            "Check its power and `address`, and the serial settings of any server or DTU before it. `metergate scan {name}` lists who answers.",
            "请检查供电、`address` 以及串口服务器或 DTU 的串口参数。`metergate scan {name}` 可列出有应答的设备。"
        ),
        (Miss::Garbled(_), Some(setting)) => {
            let other = if setting.framing == "8N1" { "8E1" } else { "8N1" };
            text!(
                "Try framing = \"{other}\" in place of {setting}, or let `metergate scan {name}` find the speed. Then check termination, and look for two devices with one address.",
                "当前为 {setting}，请试用 framing = \"{other}\"，或用 `metergate scan {name}` 查找波特率。再检查终端电阻，以及是否有两台设备地址相同。"
            )
        }
        (Miss::Garbled(_), None) => text!(
            "Check `protocol`{hint}, and the server's own speed and parity.",
            "请核对 `protocol`{hint}，以及串口服务器自身的波特率和校验位。",
            hint = link.protocol.protocol_hint
        ),
        (Miss::Doubtful(_), _) => text!(
            "It answers, but with a value that cannot be right. Compare its `profile` or `points` with its manual and its display.",
            "设备有应答，但数值不可信。请对照手册和表显核对其 `profile` 或 `points`。"
        ),
        (Miss::Refused(_), _) => text!(
            "It answers, but not for that register. Compare `metergate check --all` with its manual, and try `metergate scan {name} --address N --register R`.",
            "设备有应答，但拒绝读取该寄存器。请对照手册核对 `metergate check --all` 的输出，并试用 `metergate scan {name} --address N --register R`。"
        ),
        (Miss::LinkDown(_), Some(_)) => text!(
            "Check that it is a serial port, and that no other program has it open (fuser -v).",
            "请确认该路径是串口，且未被其他程序占用（fuser -v）。"
        ),
        (Miss::LinkDown(_), None) => text!(
            "Check the cable, the address and port, and any firewall between.",
            "请检查网线、地址和端口，以及中间的防火墙。"
        ),
    }
}

/// A device that the agent does not poll on a line of its own.
fn calling(report: &mut Report<'_>, device: &DeviceStatus) {
    let check = report.on("device", &device.id);
    let fix = match device.unread_by_terminal {
        true => text!(
            "Check the meter's power and its wires to the terminal, its `pn` or `meter`, and the terminal's clock.",
            "请检查电表供电、电表到终端的接线、`pn` 或 `meter` 以及终端时钟。"
        ),
        false => text!(
            "Check its address, and where it is set to report to. `metergate trace LINK` shows what arrives.",
            "请核对设备地址及其上报的主站地址。`metergate trace 链路名` 可查看收到的报文。"
        ),
    };
    match (device.state, &device.last_error) {
        (Presence::Online, None) => check.ok(text!("online", "在线")),
        (Presence::Online, Some(cause)) => check.warn(cause.clone(), fix),
        (Presence::Offline, Some(cause)) => check.fail(cause.clone(), fix),
        _ => check.warn(text!("not heard from yet", "尚未收到其报文"), fix),
    }
}
