//! A command and its answer, the same on every route.

use serde::{Deserialize, Serialize};

use crate::wording::{is_not_for_people, is_not_stored};
use crate::{Amounts, Translation, Values, Verb};

/// As the caller wrote it. An unknown field is refused: ignoring one could change what is done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Command {
    pub cmd_id: Option<String>,
    /// Empty in a bulk command, which has one of the next three.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub device_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_ids: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
    /// How many devices the caller believes that to be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<usize>,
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
    /// For a relay, a valve or an archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Who asks, by their own account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Its sender passes it on for a caller who may not use control.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_control: bool,
    /// When it was decided, in Unix ms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issued_ts: Option<i64>,
    pub wait_ms: Option<u64>,
    pub ttl_ms: Option<u64>,
    pub when_online: Option<bool>,
    pub tenant_id: Option<String>,
    pub gateway_id: Option<String>,
    /// Unix ms.
    pub expires_at: Option<i64>,
}

impl Command {
    /// The expiry of a bulk command's share for a gateway that is away. It records the refusal, and can never run.
    pub const WITHHELD: i64 = 0;
}

/// What a caller may say about the retry of a bulk command.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Retry {
    pub wait_ms: Option<u64>,
    pub by: Option<String>,
}

impl Retry {
    /// Always the same for one command, so that asking twice retries once.
    pub fn cmd_id(of: &str) -> String {
        let counted = of
            .rsplit_once("~retry")
            .and_then(|(stem, count)| Some((stem, count.parse::<u16>().ok()?)));
        let (stem, count) = counted.unwrap_or((of, 0));
        let suffix = format!("~retry{}", u32::from(count) + 1);
        stem[..stem.floor_char_boundary(crate::action::MAX_ID_BYTES - suffix.len())].to_owned()
            + &suffix
    }
}

/// On the command topic, it asks a gateway to cancel a command.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cancellation {
    pub tenant_id: String,
    pub gateway_id: String,
    /// The command's id.
    pub cancel: String,
    /// As in a command.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_control: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub cmd_id: String,
    /// Empty for a bulk command.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub device_id: String,
    /// The id of the bulk command that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part_of: Option<String>,
    pub action: Verb,
    /// Of a relay or a valve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    pub state: CommandState,
    pub items: Vec<ItemResult>,
    /// A stable code, if the command ended as a whole and not item by item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Of `message`.
    #[serde(default, skip_serializing_if = "is_not_stored")]
    pub translation: Option<Box<Translation>>,
    pub accepted_ts: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_ts: Option<i64>,
    /// The two below are of a bulk command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<Answer>,
}

/// Counts of devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub total: usize,
    pub ended: usize,
    pub succeeded: usize,
    pub unknown: usize,
}

impl Progress {
    pub fn of(results: &[Answer]) -> Self {
        let mut progress = Self { total: results.len(), ..Self::default() };
        results.iter().for_each(|it| progress.count(it.state));
        progress
    }

    pub fn count(&mut self, state: CommandState) {
        self.ended += usize::from(state.is_final());
        self.succeeded += usize::from(state == CommandState::Succeeded);
        self.unknown += usize::from(state == CommandState::Unknown);
    }
}

impl Answer {
    /// Whether a retry of its bulk command includes it. What may have been applied is never repeated.
    pub fn is_worth_a_retry(&self) -> bool {
        use CommandState::{Cancelled, Expired, Failed, Partial};
        let is_undone = matches!(self.state, Failed | Expired | Cancelled)
            || (self.state == Partial && self.action == Verb::Read);
        is_undone && self.error.as_deref() != Some("superseded")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CommandState {
    #[default]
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
    /// Of a bulk command whose every device has its result.
    pub fn of_all(results: &[Answer]) -> Self {
        let any = |state| results.iter().any(|it| it.state == state);
        match results.first().map(|it| it.state) {
            Some(first) if results.iter().all(|it| it.state == first) => first,
            _ if any(Self::Succeeded) || any(Self::Partial) => Self::Partial,
            _ if any(Self::Unknown) => Self::Unknown,
            _ if any(Self::Cancelled) => Self::Cancelled,
            _ => Self::Failed,
        }
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Sent)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemResult {
    pub item: String,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub text: String,
    /// What goes with `text`, where one sentence cannot hold it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
    /// For a change, the state that it found.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub before: Values,
    /// The device's own, never multiplied.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// When the values were true, if the device said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_ts: Option<i64>,
    /// For values that a sleeper reported earlier, if a clock can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_not_for_people")]
    pub amounts: Option<Box<Amounts>>,
    #[serde(default, skip_serializing_if = "is_not_stored")]
    pub translation: Option<Box<Translation>>,
}
