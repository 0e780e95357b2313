//! `GET /metrics`. No label names a device or a point, so the number of series is fixed.

use std::fmt::{Display, Write};

use metergate_core::status::{Presence, Status, UplinkState};

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn render(status: &Status, clock_is_synced: bool) -> String {
    let Status { journal, uplink, devices, unknown_terminals, .. } = status;
    let mut text = String::new();
    let mut add = |name: &str, help: &str, samples: &[(&str, &dyn Display)]| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP metergate_{name} {help}\n# TYPE metergate_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(text, "metergate_{name}{labels} {value}");
        }
    };
    let version = concat!("{version=\"", env!("CARGO_PKG_VERSION"), "\"}");
    add("build_info", "The running version.", &[(version, &1)]);
    let count = |state| devices.iter().filter(|device| device.state == state).count();
    let by_state: [(_, &dyn Display); 3] = [
        ("{state=\"online\"}", &count(Presence::Online)),
        ("{state=\"offline\"}", &count(Presence::Offline)),
        ("{state=\"unknown\"}", &count(Presence::Unknown)),
    ];
    add("devices", "Configured devices.", &by_state);
    let queued: usize = devices.iter().map(|device| device.queued).sum();
    let is_up = uplink.state == UplinkState::Up;
    let room = journal.hours_left.map(|hours| (hours * 3600.0) as u64);
    let figures = [
        ("journal_last_seq", "The newest committed record.", Some(journal.last_seq)),
        ("journal_acked_seq", "The checkpoint.", Some(journal.acked_seq)),
        (
            "journal_backlog_records",
            "Records that the broker has not acked.",
            Some(journal.backlog),
        ),
        ("journal_size_bytes", "Of all the journal's files.", Some(journal.bytes)),
        ("journal_room_seconds", "Until the journal is full, at the present rate.", room),
        (
            "journal_ok",
            "0 if it is full, damaged or failing.",
            Some(journal.last_error.is_none().into()),
        ),
        ("uplink_up", "1 while the broker is reached.", Some(is_up.into())),
        ("uplink_quarantined_total", "Records that the broker rejected.", Some(uplink.quarantined)),
        (
            "uplink_topic_errors",
            "Status, command and result topics that the broker refuses.",
            Some(uplink.topic_errors.len() as u64),
        ),
        ("commands_queued", "Commands that wait for their turn.", Some(queued as u64)),
        ("unknown_terminals", "Heard, but not configured.", Some(unknown_terminals.len() as u64)),
        ("clock_synced", "1 if the gateway's time is trusted.", Some(clock_is_synced.into())),
    ];
    for (name, help, value) in figures {
        value.inspect(|value| add(name, help, &[("", value)]));
    }
    text
}
