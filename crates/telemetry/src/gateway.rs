//! Commands to a gateway's own id, their results, and what a gateway says of its updates.

use std::collections::BTreeMap;

use metergate_text::{Language, Text, text};
use serde::{Deserialize, Serialize};

use crate::{CommandState, is_id};

pub const MAX_REPLAY_RANGES: usize = 500;
const MAX_TRACE_SECONDS: u64 = 120;
const MAX_TRACE_FRAMES: usize = 1000;
const MAX_SCAN_ADDRESSES: usize = 1000;

/// Those that `[fleet] commands` may name. An update is allowed by its signature alone.
pub const ACTIONS: [&str; 7] =
    ["status", "doctor", "scan", "trace", "get-config", "replay", "restart"];
pub const UPDATE: &str = "update";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayCommand {
    pub cmd_id: Option<String>,
    pub tenant_id: Option<String>,
    pub gateway_id: Option<String>,
    /// The gateway's id.
    pub device_id: String,
    #[serde(flatten)]
    pub action: GatewayAction,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
    pub expires_at: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum GatewayAction {
    #[default]
    Status,
    Doctor,
    Scan {
        link: String,
        #[serde(default)]
        addresses: Vec<String>,
    },
    Trace {
        link: String,
        seconds: Option<u64>,
        count: Option<usize>,
    },
    GetConfig,
    Replay {
        ranges: Vec<SeqRange>,
    },
    Restart,
    Update(Offer),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeqRange {
    /// Without it, the seqs are those of whichever run has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    pub from_seq: u64,
    pub to_seq: u64,
}

/// The result of a replay.
#[derive(Default, Serialize, Deserialize)]
pub struct Replayed {
    pub sent: u64,
    /// What the journal no longer has.
    pub unavailable: Vec<SeqRange>,
    /// It has stopped at its limit.
    pub more: bool,
}

/// One gateway's part of a bundle.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Offer {
    /// Compressed, in base64.
    pub manifest: String,
    #[serde(default)]
    pub signature: String,
    /// By digest, where its binaries are.
    #[serde(default)]
    pub places: BTreeMap<String, Place>,
}

/// In the topic's first partition.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    pub topic: String,
    pub first_offset: i64,
    pub last_offset: i64,
}

impl GatewayCommand {
    /// Whether a command or a result is of this kind, however wrong the rest of it.
    pub fn is_one(json: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Named {
            action: String,
        }
        serde_json::from_slice::<Named>(json)
            .is_ok_and(|it| it.action == UPDATE || ACTIONS.contains(&&*it.action))
    }

    pub fn parse(json: &[u8]) -> Result<Self, Text> {
        let command: Self = serde_json::from_slice(json).map_err(Text::of)?;
        if ![&command.cmd_id, &command.by]
            .into_iter()
            .flatten()
            .chain([&command.device_id])
            .all(|it| is_id(it))
        {
            return Err(text!(
                "ids and names must have 1 to 128 bytes, and no control characters",
                "编号和名称须为 1 到 128 字节，且不含控制字符"
            ));
        }
        command.action.check().map(|()| command)
    }
}

impl GatewayAction {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::Doctor => "doctor",
            Self::Scan { .. } => "scan",
            Self::Trace { .. } => "trace",
            Self::GetConfig => "get-config",
            Self::Replay { .. } => "replay",
            Self::Restart => "restart",
            Self::Update(_) => UPDATE,
        }
    }

    fn check(&self) -> Result<(), Text> {
        match self {
            Self::Scan { addresses, .. } if addresses.len() > MAX_SCAN_ADDRESSES => Err(text!(
                "a scan takes {MAX_SCAN_ADDRESSES} `addresses` at most",
                "扫描的 `addresses` 最多 {MAX_SCAN_ADDRESSES} 个"
            )),
            Self::Trace { seconds, count, .. }
                if seconds.is_some_and(|it| !(1..=MAX_TRACE_SECONDS).contains(&it))
                    || count.is_some_and(|it| !(1..=MAX_TRACE_FRAMES).contains(&it)) =>
            {
                Err(text!(
                    "a trace takes 1 to {MAX_TRACE_SECONDS} `seconds`, and a `count` of 1 to {MAX_TRACE_FRAMES}",
                    "报文跟踪的 `seconds` 须为 1 到 {MAX_TRACE_SECONDS}，`count` 须为 1 到 {MAX_TRACE_FRAMES}"
                ))
            }
            Self::Replay { ranges }
                if !(1..=MAX_REPLAY_RANGES).contains(&ranges.len())
                    || !ranges.iter().all(|it| {
                        (1..=it.to_seq).contains(&it.from_seq) && it.to_seq <= 1 << 53
                    }) =>
            {
                Err(text!(
                    "a replay takes 1 to {MAX_REPLAY_RANGES} `ranges`, each with a `fromSeq` from 1 to its `toSeq`",
                    "重发须带 1 到 {MAX_REPLAY_RANGES} 个 `ranges`，每个的 `fromSeq` 须在 1 到 `toSeq` 之间"
                ))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GatewayAnswer {
    pub cmd_id: String,
    pub device_id: String,
    pub action: String,
    pub state: CommandState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_zh: Option<String>,
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub result: serde_json::Value,
}

impl GatewayAnswer {
    #[must_use]
    pub fn failed(self, code: &str, reason: &Text) -> Self {
        let [message, message_zh] =
            [Language::English, Language::Chinese].map(|it| Some(reason.get(it).to_owned()));
        Self {
            state: CommandState::Failed,
            error: Some(code.to_owned()),
            message,
            message_zh,
            ..self
        }
    }

    pub fn reason(&self) -> Text {
        let english = self.message.clone().unwrap_or_default();
        self.message_zh
            .clone()
            .map_or_else(|| Text::of(&english), |it| Text::pair(english.clone(), it))
    }
}

/// What is being tried, or how the last try ended.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStatus {
    pub number: u64,
    pub state: UpdateState,
    pub detail: String,
    pub detail_zh: String,
    pub ts: i64,
    /// The bundles whose configuration and binary are in force.
    pub config: Option<u64>,
    pub binary: Option<u64>,
    /// The configuration has been changed on the box since.
    pub drift: bool,
    /// The trial needs the offer once more, to see that the hub still reaches the box.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_hub: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpdateState {
    #[default]
    Receiving,
    Trying,
    Kept,
    RolledBack,
    Refused,
}

impl UpdateStatus {
    pub fn new(number: u64, state: UpdateState, detail: &Text, ts: i64) -> Self {
        let [detail, detail_zh] =
            [Language::English, Language::Chinese].map(|it| detail.get(it).to_owned());
        Self { number, state, detail, detail_zh, ts, ..Self::default() }
    }

    pub fn detail(&self) -> Text {
        Text::pair(self.detail.clone(), self.detail_zh.clone())
    }
}

impl UpdateState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Receiving | Self::Trying)
    }

    pub fn title(self) -> Text {
        match self {
            Self::Receiving => text!("being received", "接收中"),
            Self::Trying => text!("on trial", "试运行中"),
            Self::Kept => text!("kept", "已生效"),
            Self::RolledBack => text!("rolled back", "已回退"),
            Self::Refused => text!("refused", "已拒绝"),
        }
    }
}
