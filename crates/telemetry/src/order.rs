//! A command whose every field has been checked, as the agent and the hub both need it.

use std::collections::HashSet;
use std::time::Duration;

use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use crate::action::{MAX_ID_BYTES, is_id};
use crate::{Action, Command, RelayOrder, ValveOrder, Verb};

const MAX_DEVICES: usize = 10_000;
const DEFAULT_LIFE: Duration = Duration::from_secs(30);
/// The whole archive is read first.
const DEFAULT_ARCHIVE_LIFE: Duration = Duration::from_mins(10);
const DEFAULT_HELD_LIFE: Duration = Duration::from_hours(24);
const MAX_LIFE: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub action: Action,
    /// `None` for a command to `deviceId`.
    pub selection: Option<Selection>,
    expect: Option<usize>,
    life: Option<Duration>,
}

/// The devices of a bulk command. Stored tasks hold this form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Selection {
    Listed(Vec<String>),
    Group(String),
    /// But for the terminals themselves.
    All,
}

impl Order {
    /// The error says what is wrong with the command.
    pub fn parse(command: &Command) -> Result<Self, Text> {
        let Command { cmd_id, device_id, device_ids, group, all, by, expect, .. } = command;
        let selection = match (device_id.is_empty(), device_ids.clone(), group.clone(), all) {
            (false, None, None, false) if expect.is_none() => None,
            (true, Some(ids), None, false) => Some(Selection::listed(ids)?),
            (true, None, Some(group), false) => Some(Selection::Group(group)),
            (true, None, None, true) => Some(Selection::All),
            _ => {
                return Err(text!(
                    "it needs one of `deviceId`, `deviceIds`, `group` and `all`, and only the last three take `expect`",
                    "须带 `deviceId`、`deviceIds`、`group`、`all` 之一，且只有后三者可带 `expect`"
                ));
            }
        };
        let action = Action::parse(command)?;
        let one = Some(device_id).filter(|_| selection.is_none());
        let ids = [cmd_id.as_ref(), one, group.as_ref(), by.as_ref()].into_iter().flatten();
        if !ids
            .chain(device_ids.iter().flatten())
            .map(String::as_str)
            .chain(action.names())
            .all(is_id)
        {
            return Err(text!(
                "ids and names must have 1 to {MAX_ID_BYTES} bytes, and no control characters",
                "编号和名称须为 1 到 {MAX_ID_BYTES} 字节，且不含控制字符"
            ));
        }
        let life = command.ttl_ms.map(Duration::from_millis);
        if life.is_some_and(|life| life.is_zero() || life > MAX_LIFE) {
            return Err(text!(
                "`ttlMs` must be from 1 to {max_life}",
                "`ttlMs` 须在 1 到 {max_life} 之间",
                max_life = MAX_LIFE.as_millis()
            ));
        }
        match (&action, &selection) {
            // Its frame has one meter's address.
            (_, Some(_)) if action.verb() == Verb::Passthrough => {
                Err(text!("`passthrough` is for one device", "`passthrough` 只能发给一台设备"))
            }
            (Action::Relay(RelayOrder::Trip), Some(_)) if expect.is_none() => Err(text!(
                "a trip of many devices needs `expect` (--expect), their number; a dry run lists them",
                "批量跳闸须用 `expect`（--expect）写明设备台数，可先试运行（--dry-run）查看"
            )),
            (Action::Valve(ValveOrder::Close), Some(_)) if expect.is_none() => Err(text!(
                "closing many valves needs `expect` (--expect), their number; a dry run lists them",
                "批量关阀须用 `expect`（--expect）写明设备台数，可先试运行（--dry-run）查看"
            )),
            _ => Ok(Self { action, selection, expect: *expect, life }),
        }
    }

    /// For those devices of a bulk command that are to have it again.
    pub fn again(action: Action, device_ids: Vec<String>) -> Self {
        Self { action, selection: Some(Selection::Listed(device_ids)), expect: None, life: None }
    }

    /// Whether the selection may have this many devices.
    pub fn check_count(&self, count: usize) -> Result<(), CountError> {
        match self.expect {
            Some(expected) if expected != count => Err(CountError::Unexpected { expected, count }),
            _ if count == 0 => Err(CountError::None),
            _ if count > MAX_DEVICES => Err(CountError::TooMany),
            _ => Ok(()),
        }
    }

    /// For how long it may still be sent. `is_held` if it waits for a device that is away or asleep.
    pub fn life(&self, is_held: bool, devices: usize) -> Duration {
        let each =
            if self.action.verb() == Verb::Archive { DEFAULT_ARCHIVE_LIFE } else { DEFAULT_LIFE };
        let usual = each.saturating_mul(devices as u32).min(DEFAULT_HELD_LIFE);
        self.life.unwrap_or(if is_held { DEFAULT_HELD_LIFE } else { usual })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountError {
    Unexpected { expected: usize, count: usize },
    None,
    TooMany,
}

impl CountError {
    pub fn code_and_message(self) -> (&'static str, Text) {
        match self {
            Self::Unexpected { expected, count } => (
                "unexpected_count",
                text!(
                    "It expects {expected} devices, and would reach {count}. Nothing was sent.",
                    "命令写明 {expected} 台设备，实际涉及 {count} 台。未下发任何内容。"
                ),
            ),
            Self::None => (
                "unknown_device",
                text!(
                    "It would reach no device. Check the group's name.",
                    "没有符合条件的设备，请检查分组名称。"
                ),
            ),
            Self::TooMany => (
                "too_large",
                text!(
                    "One command reaches {MAX_DEVICES} devices at most. Split it.",
                    "一条命令最多涉及 {MAX_DEVICES} 台设备，请拆分。"
                ),
            ),
        }
    }
}

impl Selection {
    fn listed(ids: Vec<String>) -> Result<Self, Text> {
        if ids.is_empty() || HashSet::<&String>::from_iter(&ids).len() < ids.len() {
            return Err(text!(
                "`deviceIds` must name one or more devices, each once",
                "`deviceIds` 须至少有一台设备，且不能重复"
            ));
        }
        Ok(Self::Listed(ids))
    }

    /// Equal for a command and its repeat.
    #[must_use]
    pub fn canonical(&self) -> Self {
        let mut selection = self.clone();
        if let Self::Listed(ids) = &mut selection {
            ids.sort();
        }
        selection
    }
}
