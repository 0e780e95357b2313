//! How things stand, as `status --json` and `GET /v1/status` give it.

use std::collections::BTreeMap;
use std::path::Path;

use metergate_journal::{self as journal, FlashWrites, JournalHealth};
use metergate_support::NoticeStatus;
use metergate_telemetry::gateway::UpdateStatus;
use metergate_text::{Language, Text};
use serde::{Deserialize, Serialize};

use crate::settings::Device;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub gateway_id: String,
    pub running: bool,
    #[serde(default)]
    pub language: Language,
    /// Of the configuration that is running.
    pub config_hash: Option<String>,
    /// Why the file on disk was refused.
    #[serde(flatten)]
    pub config_error: ConfigFault,
    #[serde(default)]
    pub update: Option<UpdateStatus>,
    pub journal: JournalStatus,
    pub uplink: UplinkStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sim: Option<SimStatus>,
    /// Why `[http]` is not served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http_error: Option<Text>,
    pub devices: Vec<DeviceStatus>,
    #[serde(default)]
    pub links: Vec<LinkStatus>,
    #[serde(default)]
    pub unknown_terminals: Vec<UnknownTerminal>,
    /// The busiest first.
    #[serde(default)]
    pub buses: Vec<BusStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flash: Option<FlashStatus>,
    /// Warnings of the log that need somebody to act, and that no other field shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<NoticeStatus>,
}

/// In both languages, since a hub shows it to people of its own.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigFault {
    config_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config_error_zh: Option<String>,
}

impl ConfigFault {
    pub fn new(cause: Option<&Text>) -> Self {
        let [config_error, config_error_zh] =
            [Language::English, Language::Chinese].map(|it| Some(cause?.get(it).to_owned()));
        Self { config_error, config_error_zh }
    }

    pub fn cause(&self) -> Option<Text> {
        Some(Text::pair(self.config_error.clone()?, self.config_error_zh.clone()?))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkStatus {
    pub id: String,
    /// Since the agent started.
    pub counts: BTreeMap<String, u64>,
    pub last_error: Option<Text>,
}

/// A line, on which one side talks at a time.
#[derive(Serialize, Deserialize)]
pub struct BusStatus {
    pub links: Vec<String>,
    /// The share of about the last hour for which it was taken.
    pub load: f64,
}

/// What was written to the storage of `data_dir`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlashStatus {
    pub day_bytes: u64,
    /// That `day_bytes` covers: a day, or the time since the start if that is less.
    pub seconds: u64,
    /// In 30 days at that rate. The first seconds say too little.
    pub month_bytes: Option<u64>,
    pub scope: FlashScope,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FlashScope {
    Device,
    Agent,
}

impl From<FlashWrites> for FlashStatus {
    fn from(FlashWrites { bytes, span, is_of_device }: FlashWrites) -> Self {
        let month = || (bytes as f64 * 30.0 * 86_400.0 / span.as_secs_f64()) as u64;
        Self {
            day_bytes: bytes,
            seconds: span.as_secs(),
            month_bytes: (span.as_secs() >= 10).then(month),
            scope: if is_of_device { FlashScope::Device } else { FlashScope::Agent },
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnknownTerminal {
    pub link: String,
    /// As the configuration would have it: a terminal's `address`, or a DTU's `registration`.
    pub address: String,
    pub peer: Option<std::net::SocketAddr>,
    pub last_seen_ts: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JournalStatus {
    pub last_seq: u64,
    pub acked_seq: u64,
    pub backlog: u64,
    pub bytes: u64,
    pub last_error: Option<Text>,
    pub run_id: Option<String>,
    pub hours_left: Option<f64>,
    pub unsent_gap_from: Option<u64>,
}

impl JournalStatus {
    pub fn new(data_dir: &Path, health: JournalHealth) -> Self {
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
pub struct UplinkStatus {
    pub state: UplinkState,
    pub last_error: Option<Text>,
    /// While a backlog shrinks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_seconds: Option<u64>,
    /// Since the agent started.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub quarantined: u64,
    /// By topic, why the broker refuses the status, command or result topic.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub topic_errors: BTreeMap<String, Text>,
}

impl UplinkStatus {
    pub fn down(reason: Text) -> Self {
        Self { state: UplinkState::Down, last_error: Some(reason), ..Self::default() }
    }
}

/// The traffic with Kafka, both ways, with TCP/IP headers.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SimStatus {
    pub bytes: u64,
    /// The time that `bytes` covers: the last day, or less after a start.
    pub seconds: u64,
    /// 30 days at that rate.
    pub month_bytes: Option<u64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UplinkState {
    #[default]
    Connecting,
    Up,
    Down,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceStatus {
    pub id: String,
    pub link: String,
    pub state: Presence,
    pub last_seen_ts: Option<i64>,
    pub queued: usize,
    pub last_error: Option<Text>,
    /// Since midnight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_stats: Option<LinkStats>,
    /// It is offline or stale, although its terminal answers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unread_by_terminal: bool,
}

/// Of the requests of its polls.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkStats {
    pub requests: u64,
    pub timeouts: u64,
    pub garbled: u64,
    pub median_ms: Option<u32>,
}

impl DeviceStatus {
    pub fn unknown(device: &Device) -> Self {
        Self {
            id: device.id().to_owned(),
            link: device.link.clone(),
            state: Presence::Unknown,
            last_seen_ts: None,
            queued: 0,
            last_error: device.left_out.first().cloned(),
            link_stats: None,
            unread_by_terminal: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Unknown,
    Online,
    Offline,
}
