//! A command and its answer, the same on every route.

use serde::{Deserialize, Serialize};

use crate::{Values, Verb};

/// As the caller wrote it. An unknown field is refused: ignoring one could change what is done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Command {
    pub cmd_id: Option<String>,
    pub device_id: String,
    pub action: Verb,
    pub items: Option<Vec<String>>,
    pub values: Option<Values>,
    /// The four below are for a downlink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hex: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeatable: Option<bool>,
    /// For a refetch, in Unix ms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_ts: Option<i64>,
    pub wait_ms: Option<u64>,
    pub ttl_ms: Option<u64>,
    pub when_online: Option<bool>,
    pub tenant_id: Option<String>,
    pub gateway_id: Option<String>,
    /// Unix ms.
    pub expires_at: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub cmd_id: String,
    pub device_id: String,
    pub action: Verb,
    pub state: CommandState,
    pub items: Vec<ItemResult>,
    /// A stable code, if the command ended as a whole and not item by item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub accepted_ts: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_ts: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CommandState {
    Queued,
    Running,
    /// A network has it, and the device has given no receipt yet.
    Sent,
    Succeeded,
    Partial,
    Failed,
    Expired,
    Cancelled,
    /// A change may have left the gateway, and may or may not have been applied.
    Unknown,
}

impl CommandState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Sent)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemResult {
    pub item: String,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub text: String,
    /// The device's own, never multiplied.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// When the values were true, if the device said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_ts: Option<i64>,
    /// For values that a sleeper reported earlier, if a clock can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_ms: Option<u64>,
}
