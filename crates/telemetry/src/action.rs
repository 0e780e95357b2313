//! What a command does: its arguments, what it needs, and when two are the same.

use std::collections::BTreeSet;

use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use crate::{
    ArchiveOrder, Change, Command, DayTable, ItemResult, Number, RelayOrder, Step, Value, Values,
    ValveOrder,
};

pub const MAX_ITEMS: usize = 256;
pub(crate) const MAX_ID_BYTES: usize = 128;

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
    Relay,
    Valve,
    SetTariff,
    Freeze,
    Passthrough,
    Archive,
}

impl Verb {
    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn title(self) -> Text {
        self.words().1
    }

    /// Whether it leaves someone without power, water or heat, with this `to`.
    pub fn cuts_supply(self, to: Option<&str>) -> bool {
        match self {
            Self::Relay => to == Some(RelayOrder::Trip.name()),
            Self::Valve => to == Some(ValveOrder::Close.name()),
            _ => false,
        }
    }

    /// With the arguments that it needs, and those that it may have.
    fn words(self) -> (&'static str, Text, &'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Read => ("read", text!("read", "抄读"), &[], &["items"]),
            Self::Write => ("write", text!("write", "写入"), &["values"], &[]),
            Self::SetClock => ("set-clock", text!("set-clock", "校时"), &[], &[]),
            Self::Downlink => (
                "downlink",
                text!("downlink", "下发"),
                &["hex"],
                &["port", "confirmed", "repeatable"],
            ),
            Self::Refetch => ("refetch", text!("refetch", "补抄"), &["fromTs"], &[]),
            Self::Relay => ("relay", text!("relay", "跳合闸"), &["to"], &[]),
            Self::Valve => ("valve", text!("valve", "阀控"), &["to"], &[]),
            Self::SetTariff => ("set-tariff", text!("set-tariff", "设置时段"), &["values"], &[]),
            Self::Freeze => ("freeze", text!("freeze", "冻结"), &[], &[]),
            Self::Passthrough => ("passthrough", text!("passthrough", "透传"), &["hex"], &[]),
            Self::Archive => ("archive", text!("archive", "档案"), &["to"], &["replace"]),
        }
    }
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
    Relay(RelayOrder),
    Valve(ValveOrder),
    SetTariff(DayTable),
    Freeze,
    Passthrough(#[serde(with = "hex")] Vec<u8>),
    Archive(ArchiveOrder),
    /// The change is checked and described, and not sent.
    DryRun(Box<Self>),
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

impl Action {
    pub(crate) fn parse(command: &Command) -> Result<Self, Text> {
        check_arguments(command)?;
        let to = command.to.as_deref().unwrap_or_default();
        let action = match command.action {
            Verb::Read => {
                let (mut items, mut seen) =
                    (command.items.clone().unwrap_or_default(), BTreeSet::new());
                items.retain(|item| seen.insert(item.clone()));
                Self::Read(items)
            }
            Verb::Write => Self::Write(values(command)?),
            Verb::SetClock => Self::SetClock,
            Verb::Downlink => Self::Downlink(Downlink {
                port: command.port,
                payload: bytes(command)?,
                is_confirmed: command.confirmed.unwrap_or(true),
                is_repeatable: command.repeatable.unwrap_or(false),
            }),
            Verb::Refetch => Self::Refetch(command.from_ts.unwrap_or_default()),
            Verb::Relay => Self::Relay(RelayOrder::parse(to)?),
            Verb::Valve => Self::Valve(ValveOrder::parse(to)?),
            Verb::SetTariff => Self::SetTariff(DayTable::parse(&values(command)?)?),
            Verb::Freeze => Self::Freeze,
            Verb::Passthrough => Self::Passthrough(bytes(command)?),
            Verb::Archive => Self::Archive(ArchiveOrder::parse(to, command.replace)?),
        };
        if action.names().len() > MAX_ITEMS {
            Err(text!("it has more than {MAX_ITEMS} items", "数据项超过 {MAX_ITEMS} 个"))
        } else if !command.dry_run {
            Ok(action)
        } else if action.changes_device() {
            Ok(Self::DryRun(action.into()))
        } else {
            Err(text!(
                "a dry run is for a command that changes a device",
                "试运行只用于会改动设备的命令"
            ))
        }
    }

    pub fn verb(&self) -> Verb {
        match self {
            Self::Read(_) => Verb::Read,
            Self::Write(_) => Verb::Write,
            Self::SetClock => Verb::SetClock,
            Self::Downlink(_) => Verb::Downlink,
            Self::Refetch(_) => Verb::Refetch,
            Self::Relay(_) => Verb::Relay,
            Self::Valve(_) => Verb::Valve,
            Self::SetTariff(_) => Verb::SetTariff,
            Self::Freeze => Verb::Freeze,
            Self::Passthrough(_) => Verb::Passthrough,
            Self::Archive(_) => Verb::Archive,
            Self::DryRun(action) => action.verb(),
        }
    }

    /// Those of a dry run are the ones that it describes.
    pub fn steps(&self) -> Vec<Step> {
        let change = match self.clone() {
            Self::Read(items) => return items.into_iter().map(Step::Read).collect(),
            Self::Write(Values(values)) => {
                return Vec::from_iter(
                    values.into_iter().map(|(name, it)| Step::Change(Change::Write(name, it))),
                );
            }
            Self::Refetch(from_ts) => return vec![Step::Refetch(from_ts)],
            Self::Archive(ArchiveOrder::Show) => {
                return vec![Step::Read(ArchiveOrder::SHOW_ITEM.into())];
            }
            Self::Archive(ArchiveOrder::Diff) => {
                return vec![Step::Read(ArchiveOrder::DIFF_ITEM.into())];
            }
            Self::DryRun(action) => return action.steps(),
            Self::SetClock => Change::SetClock,
            Self::Downlink(downlink) => Change::Downlink(downlink),
            Self::Relay(order) => Change::Relay(order),
            Self::Valve(order) => Change::Valve(order),
            Self::SetTariff(table) => Change::SetTariff(table),
            Self::Freeze => Change::Freeze,
            Self::Passthrough(bytes) => Change::Passthrough(bytes),
            Self::Archive(ArchiveOrder::Apply { replaces }) => Change::ApplyArchive { replaces },
        };
        vec![Step::Change(change)]
    }

    /// Then it is never repeated or sent late.
    pub fn changes_device(&self) -> bool {
        !self.is_dry_run() && self.needed_rights() > Rights::Read
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self, Self::DryRun(_))
    }

    /// On every route. A dry run needs what its change needs.
    pub fn needed_rights(&self) -> Rights {
        let needed = |step: &Step| match step {
            Step::Change(change) if change.control().is_some() => Rights::Control,
            Step::Change(_) => Rights::Write,
            Step::Read(_) | Step::Refetch(_) => Rights::Read,
        };
        self.steps().iter().map(needed).max().unwrap_or(Rights::Read)
    }

    /// The `to` of a relay or a valve.
    pub fn switches_to(&self) -> Option<String> {
        match self {
            Self::Relay(order) => Some(order.name().to_owned()),
            Self::Valve(order) => Some(order.name().to_owned()),
            Self::DryRun(action) => action.switches_to(),
            _ => None,
        }
    }

    /// It cuts a supply, or restores it.
    pub fn switches_supply(&self) -> bool {
        matches!(self, Self::Valve(_) | Self::Relay(RelayOrder::Trip | RelayOrder::Close))
    }

    /// As it may be stored and shown.
    #[must_use]
    pub fn without_secrets(&self, hide_secrets: fn(&mut [u8])) -> Self {
        let mut action = self.clone();
        match &mut action {
            Self::Passthrough(bytes) => hide_secrets(bytes),
            Self::DryRun(inner) => **inner = inner.without_secrets(hide_secrets),
            _ => {}
        }
        action
    }

    /// Its arguments, for the record that it leaves. `items` are its results.
    pub fn recorded_values(&self, items: &[ItemResult], hide_secrets: fn(&mut [u8])) -> Values {
        let text = |name: &str, text: String| (name.to_owned(), Value::Text(text));
        let hex = |mut bytes: Vec<u8>| {
            hide_secrets(&mut bytes);
            text("hex", hex::encode_upper(bytes))
        };
        Values(match self.clone() {
            Self::Write(values) => values.0,
            Self::SetClock => items.iter().flat_map(|item| item.values.0.clone()).collect(),
            Self::Downlink(Downlink { port, payload, .. }) => {
                let port =
                    port.map(|it| ("port".into(), Value::Number(Number::integer(it.into()))));
                port.into_iter().chain([hex(payload)]).collect()
            }
            Self::Relay(order) => vec![text("to", order.name().into())],
            Self::Valve(order) => vec![text("to", order.name().into())],
            Self::SetTariff(table) => table.values().0,
            Self::Passthrough(bytes) => vec![hex(bytes)],
            Self::Archive(ArchiveOrder::Apply { replaces }) => {
                vec![text("to", "apply".into()), ("replace".into(), Value::Bool(replaces))]
            }
            Self::Read(_)
            | Self::Refetch(_)
            | Self::Freeze
            | Self::Archive(_)
            | Self::DryRun(_) => Vec::new(),
        })
    }

    /// Equal for a command and its repeat, which another JSON library may have reordered and stripped
    /// of zeros.
    #[must_use]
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
            Self::DryRun(inner) => **inner = inner.canonical(),
            _ => {}
        }
        action
    }

    /// Those that the caller has chosen.
    pub(crate) fn names(&self) -> Vec<&str> {
        match self {
            Self::Read(items) => items.iter().map(String::as_str).collect(),
            Self::Write(values) => values.0.iter().map(|it| it.0.as_str()).collect(),
            Self::DryRun(action) => action.names(),
            _ => Vec::new(),
        }
    }
}

/// What a caller may do. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rights {
    Read,
    Write,
    /// Whatever needs an entry in `control`.
    Control,
}

/// An argument of another action is refused: ignoring it could change what is done.
fn check_arguments(command: &Command) -> Result<(), Text> {
    let (verb, _, needed, optional) = command.action.words();
    let given = [
        ("items", command.items.is_some()),
        ("values", command.values.as_ref().is_some_and(|it| !it.is_empty())),
        ("port", command.port.is_some()),
        ("hex", command.hex.is_some()),
        ("confirmed", command.confirmed.is_some()),
        ("repeatable", command.repeatable.is_some()),
        ("fromTs", command.from_ts.is_some()),
        ("to", command.to.is_some()),
        ("replace", command.replace),
    ];
    given.into_iter().try_for_each(|(name, is_given)| match (is_given, needed.contains(&name)) {
        (false, true) => Err(text!("`{verb}` needs `{name}`", "`{verb}` 须带 `{name}`")),
        (true, false) if !optional.contains(&name) => {
            Err(text!("`{verb}` takes no `{name}`", "`{verb}` 不带 `{name}`"))
        }
        _ => Ok(()),
    })
}

fn values(command: &Command) -> Result<Values, Text> {
    let values = command.values.clone().unwrap_or_default();
    if BTreeSet::from_iter(values.0.iter().map(|it| &it.0)).len() < values.0.len() {
        return Err(text!("`values` names a point twice", "`values` 中有重复的点位"));
    }
    Ok(values)
}

fn bytes(command: &Command) -> Result<Vec<u8>, Text> {
    let bytes = hex::decode(command.hex.as_deref().unwrap_or_default().replace(' ', ""));
    bytes.ok().filter(|bytes| !bytes.is_empty()).ok_or(text!(
        "`hex` must be one or more bytes, with two hex digits to each",
        "`hex` 须至少 1 字节，每字节两位十六进制数"
    ))
}

pub fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}
