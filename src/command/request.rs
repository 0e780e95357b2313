//! A caller's JSON, checked against the limits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use metergate_telemetry::{Command, Value, Values, Verb};
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::terminal::{QueuedDownlink, Step};

pub(crate) const MAX_COMMAND_BYTES: usize = 64 << 10;
pub(super) const MAX_ITEMS: usize = 256;
const MAX_ID_BYTES: usize = 128;
pub(crate) const DEFAULT_WAIT: Duration = Duration::from_secs(30);
pub(crate) const MAX_WAIT: Duration = Duration::from_mins(10);
const DEFAULT_LIFE: Duration = Duration::from_secs(30);
const DEFAULT_HELD_LIFE: Duration = Duration::from_hours(24);
const MAX_LIFE: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Route {
    Cli,
    Socket,
    Http,
    Kafka,
}

pub(crate) struct Request {
    pub(crate) cmd_id: Option<String>,
    pub(super) device_id: String,
    pub(super) action: Action,
    pub(crate) wait: Duration,
    life: Option<Duration>,
    pub(super) when_online: bool,
    pub(super) tenant_id: Option<String>,
    pub(super) gateway_id: Option<String>,
    pub(crate) expires_at: Option<i64>,
    /// When it was put on the command topic, which may hand it over again.
    pub(crate) produced_ts: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Action {
    /// No items means the device's usual ones.
    Read(Vec<String>),
    Write(Values),
    SetClock,
    Downlink(QueuedDownlink),
}

impl Request {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, Refusal> {
        if json.len() > MAX_COMMAND_BYTES {
            return Err(Refusal::TooLarge);
        }
        let command = serde_json::from_slice(json).map_err(|error| error.to_string());
        command.and_then(Self::check).map_err(Refusal::Invalid)
    }

    pub(crate) fn changes_device(&self) -> bool {
        self.action.verb().changes_device()
    }

    pub(super) fn life(&self, sleeps: bool) -> Duration {
        self.life.unwrap_or(if self.when_online || sleeps {
            DEFAULT_HELD_LIFE
        } else {
            DEFAULT_LIFE
        })
    }

    fn check(command: Command) -> Result<Self, String> {
        let letter = letter(&command)?;
        let action =
            match (command.action, command.items, command.values) {
                (Verb::Read, items, None) => {
                    let (mut items, mut seen) = (items.unwrap_or_default(), BTreeSet::new());
                    items.retain(|item| seen.insert(item.clone()));
                    Action::Read(items)
                }
                (Verb::Write, None, Some(values)) if !values.is_empty() => {
                    if by_name(&values).len() < values.0.len() {
                        return Err("`values` names a point twice".to_owned());
                    }
                    Action::Write(values)
                }
                (Verb::SetClock, None, None) => Action::SetClock,
                (Verb::Downlink, None, None) if let Some(letter) = letter => Action::Downlink(letter),
                _ => return Err(
                    "`read` takes `items`, `write` needs `values`, `downlink` needs `hex`, and `set-clock` takes none"
                        .to_owned(),
                ),
            };
        let steps = action.steps();
        if steps.len() > MAX_ITEMS {
            return Err(format!("it has more than {MAX_ITEMS} items"));
        }
        let ids = [command.cmd_id.as_deref(), Some(&command.device_id)].into_iter().flatten();
        if !ids.chain(steps.iter().map(Step::item)).all(is_id) {
            return Err(format!(
                "ids and names must have 1 to {MAX_ID_BYTES} bytes, and no control characters"
            ));
        }
        let when_online = command.when_online.unwrap_or(false);
        let wait = command.wait_ms.map_or(DEFAULT_WAIT, Duration::from_millis);
        let life = command.ttl_ms.map(Duration::from_millis);
        if wait > MAX_WAIT {
            return Err(format!("`waitMs` must be at most {}", MAX_WAIT.as_millis()));
        }
        if life.is_some_and(|life| life.is_zero() || life > MAX_LIFE) {
            return Err(format!("`ttlMs` must be from 1 to {}", MAX_LIFE.as_millis()));
        }
        let Command { cmd_id, device_id, tenant_id, gateway_id, expires_at, .. } = command;
        Ok(Self {
            cmd_id,
            device_id,
            action,
            wait,
            life,
            when_online,
            tenant_id,
            gateway_id,
            expires_at,
            produced_ts: None,
        })
    }
}

fn letter(command: &Command) -> Result<Option<QueuedDownlink>, String> {
    let Command { action, port, hex, confirmed, repeatable, .. } = command;
    if *action != Verb::Downlink
        && (port.is_some() || hex.is_some() || confirmed.or(*repeatable).is_some())
    {
        return Err("`port`, `hex`, `confirmed` and `repeatable` are for `downlink`".to_owned());
    }
    let Some(hex) = hex else { return Ok(None) };
    let payload = hex::decode(hex.replace(' ', "")).ok().filter(|bytes| !bytes.is_empty());
    Ok(Some(QueuedDownlink {
        port: *port,
        payload: payload.ok_or("`hex` must be one or more bytes, with two hex digits to each")?,
        is_confirmed: confirmed.unwrap_or(true),
        is_repeatable: repeatable.unwrap_or(false),
    }))
}

pub(crate) fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

impl Action {
    pub(super) fn verb(&self) -> Verb {
        match self {
            Self::Read(_) => Verb::Read,
            Self::Write(_) => Verb::Write,
            Self::SetClock => Verb::SetClock,
            Self::Downlink(_) => Verb::Downlink,
        }
    }

    pub(super) fn steps(&self) -> Vec<Step> {
        match self.clone() {
            Self::Read(items) => items.into_iter().map(Step::Read).collect(),
            Self::Write(values) => {
                values.0.into_iter().map(|(name, value)| Step::Write(name, value)).collect()
            }
            Self::SetClock => vec![Step::SetClock],
            Self::Downlink(letter) => vec![Step::Downlink(letter)],
        }
    }

    /// A repeat may have been through another JSON library, which reorders and drops zeros.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Read(ours), Self::Read(theirs)) => {
                BTreeSet::from_iter(ours) == BTreeSet::from_iter(theirs)
            }
            (Self::Write(ours), Self::Write(theirs)) => by_name(ours) == by_name(theirs),
            (Self::Downlink(ours), Self::Downlink(theirs)) => ours == theirs,
            (ours, theirs) => ours.verb() == theirs.verb(),
        }
    }
}

fn by_name(values: &Values) -> BTreeMap<&str, Value> {
    let normalized = |value: &Value| match value {
        Value::Number(number) => Value::Number(number.normalized()),
        other => other.clone(),
    };
    values.0.iter().map(|(name, value)| (name.as_str(), normalized(value))).collect()
}
