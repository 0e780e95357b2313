//! How things stand, as `status --json` and `GET /v1/status` give it.

use std::collections::BTreeMap;
use std::path::Path;

use metergate_text::{Language, Text};
use serde::{Deserialize, Serialize};

use crate::settings::Device;
use metergate_journal::{self as journal, JournalHealth};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) gateway_id: String,
    pub(crate) running: bool,
    #[serde(default)]
    pub(crate) language: Language,
    /// Of the configuration that is running.
    pub(crate) config_hash: Option<String>,
    pub(crate) journal: JournalStatus,
    pub(crate) uplink: UplinkStatus,
    /// Why `[http]` is not served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) http_error: Option<Text>,
    pub(crate) devices: Vec<DeviceStatus>,
    #[serde(default)]
    pub(crate) links: Vec<LinkStatus>,
    #[serde(default)]
    pub(crate) unknown_terminals: Vec<UnknownTerminal>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LinkStatus {
    pub(crate) id: String,
    /// Since the agent started.
    pub(crate) counts: BTreeMap<String, u64>,
    pub(crate) last_error: Option<Text>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UnknownTerminal {
    pub(crate) link: String,
    /// As the configuration would have it: a terminal's `address`, or a DTU's `registration`.
    pub(crate) address: String,
    pub(crate) peer: Option<std::net::SocketAddr>,
    pub(crate) last_seen_ts: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JournalStatus {
    pub(crate) last_seq: u64,
    pub(crate) acked_seq: u64,
    pub(crate) backlog: u64,
    pub(crate) bytes: u64,
    pub(crate) last_error: Option<Text>,
    pub(crate) run_id: Option<String>,
    pub(crate) hours_left: Option<f64>,
    pub(crate) unsent_gap_from: Option<u64>,
}

impl JournalStatus {
    pub(crate) fn new(data_dir: &Path, health: JournalHealth) -> Self {
        let hours = |room: std::time::Duration| (room.as_secs_f64() / 3.6).floor() / 1000.0;
        Self {
            last_seq: health.last_seq,
            acked_seq: health.acked_seq,
            backlog: health.last_seq.saturating_sub(health.acked_seq),
            bytes: journal::bytes_on_disk(data_dir),
            last_error: health.problem,
            run_id: health.run_id,
            hours_left: health.room.map(hours),
            unsent_gap_from: health.unsent_gap_from,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UplinkStatus {
    pub(crate) state: UplinkState,
    pub(crate) last_error: Option<Text>,
    /// While a backlog shrinks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) drain_seconds: Option<u64>,
    /// Since the agent started.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) quarantined: u64,
    /// By topic, why the broker refuses the status, command or result topic.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) topic_errors: BTreeMap<String, Text>,
}

impl UplinkStatus {
    pub(crate) fn down(reason: Text) -> Self {
        Self { state: UplinkState::Down, last_error: Some(reason), ..Self::default() }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum UplinkState {
    #[default]
    Connecting,
    Up,
    Down,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeviceStatus {
    pub(crate) id: String,
    pub(crate) link: String,
    pub(crate) state: Presence,
    pub(crate) last_seen_ts: Option<i64>,
    pub(crate) queued: usize,
    pub(crate) last_error: Option<Text>,
}

impl DeviceStatus {
    pub(crate) fn unknown(device: &Device) -> Self {
        Self {
            id: device.id().to_owned(),
            link: device.link.clone(),
            state: Presence::Unknown,
            last_seen_ts: None,
            queued: 0,
            last_error: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Presence {
    Unknown,
    Online,
    Offline,
}
