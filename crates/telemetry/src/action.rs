//! What a command does: its arguments, what it needs, and when two are the same.

use std::collections::BTreeSet;

use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use crate::{Command, ItemResult, Number, Value, Values};

pub const MAX_ITEMS: usize = 256;
const MAX_ID_BYTES: usize = 128;

/// An action without its arguments, as `action` names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    #[default]
    Read,
    Write,
    SetClock,
    Downlink,
    Refetch,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::SetClock => "set-clock",
            Self::Downlink => "downlink",
            Self::Refetch => "refetch",
        }
    }

    pub fn title(self) -> Text {
        match self {
            Self::Read => text!("read", "抄读"),
            Self::Write => text!("write", "写入"),
            Self::SetClock => text!("set-clock", "校时"),
            Self::Downlink => text!("downlink", "下发"),
            Self::Refetch => text!("refetch", "补抄"),
        }
    }

    pub fn policy(self) -> Policy {
        match self {
            Self::Read | Self::Refetch => {
                Policy { changes_device: false, needs_synced_clock: false }
            }
            Self::Write | Self::Downlink => {
                Policy { changes_device: true, needs_synced_clock: false }
            }
            Self::SetClock => Policy { changes_device: true, needs_synced_clock: true },
        }
    }

    pub fn changes_device(self) -> bool {
        self.policy().changes_device
    }
}

/// It is applied at admission, whatever the route.
#[derive(Clone, Copy)]
pub struct Policy {
    /// Then it needs a token that may write, and is never repeated or sent late.
    pub changes_device: bool,
    pub needs_synced_clock: bool,
}

/// Stored tasks hold this form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// No items means the device's usual ones.
    Read(Vec<String>),
    Write(Values),
    SetClock,
    Downlink(Downlink),
    /// From this time on, in Unix ms.
    Refetch(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Downlink {
    pub port: Option<u8>,
    #[serde(with = "hex")]
    pub payload: Vec<u8>,
    /// The device is asked for a receipt.
    pub is_confirmed: bool,
    /// It does no harm if the device gets it twice.
    pub is_repeatable: bool,
}

/// One item of an action, as a driver gets it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// An item such as `energy`, or a point's name.
    Read(String),
    Change(Change),
    /// No driver gets this one: the terminal fetches its history again from then on.
    Refetch(i64),
}

/// A driver refuses every kind that it does not name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Write(String, Value),
    SetClock,
    Downlink(Downlink),
}

impl Step {
    pub fn item(&self) -> &str {
        match self {
            Self::Read(item) | Self::Change(Change::Write(item, _)) => item,
            Self::Change(Change::SetClock) => "clock",
            Self::Change(Change::Downlink(_)) => "downlink",
            Self::Refetch(_) => "history",
        }
    }
}

impl Action {
    /// The error says what is wrong with the command's arguments or ids.
    pub fn parse(command: &Command) -> Result<Self, Text> {
        let downlink = Downlink::parse(command)?;
        if command.from_ts.is_some() != (command.action == Verb::Refetch) {
            return Err(text!(
                "`refetch` needs `fromTs`, and no other action takes it",
                "`refetch` 须带 `fromTs`，其他操作不带此字段"
            ));
        }
        let action = match (command.action, command.items.clone(), command.values.clone()) {
            (Verb::Read, items, None) => {
                let (mut items, mut seen) = (items.unwrap_or_default(), BTreeSet::new());
                items.retain(|item| seen.insert(item.clone()));
                Self::Read(items)
            }
            (Verb::Write, None, Some(values)) if !values.is_empty() => {
                if BTreeSet::from_iter(values.0.iter().map(|it| &it.0)).len() < values.0.len() {
                    return Err(text!("`values` names a point twice", "`values` 中有重复的点位"));
                }
                Self::Write(values)
            }
            (Verb::SetClock, None, None) => Self::SetClock,
            (Verb::Refetch, None, None) if let Some(from_ts) = command.from_ts => {
                Self::Refetch(from_ts)
            }
            (Verb::Downlink, None, None) if let Some(downlink) = downlink => {
                Self::Downlink(downlink)
            }
            _ => {
                return Err(text!(
                    "`read` takes `items`, `write` needs `values`, `downlink` needs `hex`, and `set-clock` takes none",
                    "`read` 可带 `items`，`write` 须带 `values`，`downlink` 须带 `hex`，`set-clock` 不带这些字段"
                ));
            }
        };
        let names = action.names();
        if names.len() > MAX_ITEMS {
            return Err(text!("it has more than {MAX_ITEMS} items", "数据项超过 {MAX_ITEMS} 个"));
        }
        let ids = [command.cmd_id.as_deref(), Some(&command.device_id)].into_iter().flatten();
        if !ids.chain(names).all(is_id) {
            return Err(text!(
                "ids and names must have 1 to {MAX_ID_BYTES} bytes, and no control characters",
                "编号和名称须为 1 到 {MAX_ID_BYTES} 字节，且不含控制字符"
            ));
        }
        Ok(action)
    }

    pub fn verb(&self) -> Verb {
        match self {
            Self::Read(_) => Verb::Read,
            Self::Write(_) => Verb::Write,
            Self::SetClock => Verb::SetClock,
            Self::Downlink(_) => Verb::Downlink,
            Self::Refetch(_) => Verb::Refetch,
        }
    }

    pub fn steps(&self) -> Vec<Step> {
        let changes = match self.clone() {
            Self::Read(items) => return items.into_iter().map(Step::Read).collect(),
            Self::Write(values) => {
                values.0.into_iter().map(|(name, value)| Change::Write(name, value)).collect()
            }
            Self::Refetch(from_ts) => return vec![Step::Refetch(from_ts)],
            Self::SetClock => vec![Change::SetClock],
            Self::Downlink(downlink) => vec![Change::Downlink(downlink)],
        };
        changes.into_iter().map(Step::Change).collect()
    }

    /// Its arguments, for the record that it leaves. `items` are its results.
    pub fn recorded_values(&self, items: &[ItemResult], hide_secrets: fn(&mut [u8])) -> Values {
        match self.clone() {
            Self::Read(_) | Self::Refetch(_) => Values::default(),
            Self::Write(values) => values,
            Self::SetClock => Values(items.iter().flat_map(|item| item.values.0.clone()).collect()),
            Self::Downlink(Downlink { port, mut payload, .. }) => {
                let port =
                    port.map(|it| ("port".into(), Value::Number(Number::integer(it.into()))));
                hide_secrets(&mut payload);
                let hex = ("hex".into(), Value::Text(hex::encode_upper(payload)));
                Values(port.into_iter().chain([hex]).collect())
            }
        }
    }

    /// Equal for a command and its repeat, which another JSON library may have reordered and stripped
    /// of zeros.
    pub fn canonical(&self) -> Self {
        let mut action = self.clone();
        match &mut action {
            Self::Read(items) => items.sort(),
            Self::Write(Values(values)) => {
                values.sort_by(|a, b| a.0.cmp(&b.0));
                for (_, value) in values {
                    if let Value::Number(number) = value {
                        *number = number.normalized();
                    }
                }
            }
            Self::SetClock | Self::Downlink(_) | Self::Refetch(_) => {}
        }
        action
    }

    /// Those that the caller has chosen.
    fn names(&self) -> Vec<&str> {
        match self {
            Self::Read(items) => items.iter().map(String::as_str).collect(),
            Self::Write(values) => values.0.iter().map(|it| it.0.as_str()).collect(),
            Self::SetClock | Self::Downlink(_) | Self::Refetch(_) => Vec::new(),
        }
    }
}

impl Downlink {
    fn parse(command: &Command) -> Result<Option<Self>, Text> {
        let Command { action, port, hex, confirmed, repeatable, .. } = command;
        if *action != Verb::Downlink
            && (port.is_some() || hex.is_some() || confirmed.or(*repeatable).is_some())
        {
            return Err(text!(
                "`port`, `hex`, `confirmed` and `repeatable` are for `downlink`",
                "`port`、`hex`、`confirmed` 和 `repeatable` 只用于 `downlink`"
            ));
        }
        let Some(hex) = hex else { return Ok(None) };
        let payload = hex::decode(hex.replace(' ', "")).ok().filter(|bytes| !bytes.is_empty());
        Ok(Some(Self {
            port: *port,
            payload: payload.ok_or(text!(
                "`hex` must be one or more bytes, with two hex digits to each",
                "`hex` 须至少 1 字节，每字节两位十六进制数"
            ))?,
            is_confirmed: confirmed.unwrap_or(true),
            is_repeatable: repeatable.unwrap_or(false),
        }))
    }
}

pub fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(fields: &str) -> Action {
        let command = serde_json::from_str(&format!(r#"{{"deviceId":"d",{fields}}}"#)).unwrap();
        Action::parse(&command).unwrap().canonical()
    }

    #[test]
    fn a_repeat_may_differ_in_spelling_and_in_no_argument() {
        let groups: [&[&str]; 8] = [
            &[r#""action":"read","items":["a","b"]"#, r#""action":"read","items":["b","a","b"]"#],
            &[r#""action":"read""#, r#""action":"read","items":[]"#],
            &[
                r#""action":"write","values":{"a":1.50,"b":2}"#,
                r#""action":"write","values":{"b":2.0,"a":1.5}"#,
            ],
            &[r#""action":"write","values":{"a":1.5,"b":"2"}"#],
            &[
                r#""action":"downlink","hex":"0a FF""#,
                r#""action":"downlink","hex":"0Aff","confirmed":true"#,
            ],
            &[r#""action":"downlink","hex":"0AFF","port":1"#],
            &[r#""action":"downlink","hex":"0AFF","repeatable":true"#],
            &[r#""action":"set-clock""#],
        ];
        let all =
            groups.iter().enumerate().flat_map(|(group, it)| it.iter().map(move |it| (group, it)));
        for (ours, first) in all.clone() {
            for (theirs, second) in all.clone() {
                assert_eq!(
                    canonical(first) == canonical(second),
                    ours == theirs,
                    "{first}; {second}"
                );
            }
        }
    }
}
