//! One item of a command, as every driver is asked for it and answers it.

use metergate_telemetry::{Control, Values};
use std::time::Duration;

use metergate_journal::Entry;
use metergate_telemetry::{Change, Number, Value};
use metergate_text::{Text, text};
use tokio::sync::oneshot;

use crate::link::LinkError;

/// What is known of a terminal's commands without asking it. Devices go by their shadow's index.
pub trait Capabilities: Send + Sync {
    /// What a read that names no items reads.
    fn usual_items(&self, device: usize) -> Vec<String>;

    /// What a person can choose from.
    fn items(&self, device: usize) -> Vec<String> {
        self.usual_items(device)
    }

    /// False if its values come only when it reports them.
    fn is_polled(&self, _device: usize) -> bool {
        true
    }

    /// The points that a write can name.
    fn writable(&self, _device: usize) -> Vec<String> {
        Vec::new()
    }

    /// If the configuration gives one.
    fn unit(&self, _device: usize, _point: &str) -> Option<String> {
        None
    }

    /// Has a concentrator's archive read afresh. It resolves once that has ended, however.
    fn survey(&self) -> Option<oneshot::Receiver<()>> {
        None
    }

    /// Refuses a change before any part of its command is sent. Reads fail item by item.
    fn validate(&self, _device: usize, _: &Change) -> Result<(), InvalidStep> {
        Err(InvalidStep::Unsupported)
    }

    /// The entries of `control` without which it is refused.
    fn needs(&self, _device: usize, change: &Change) -> Vec<Control> {
        Vec::from_iter(change.control())
    }

    /// If the change carries a password: a byte that very likely differs for another one.
    fn password_mark(&self, _device: usize, _: &Change) -> Option<u8> {
        None
    }

    /// For a dry run of a valid change: what would be sent, without any password.
    fn preview(&self, _device: usize, _: &Change) -> Vec<Text> {
        Vec::new()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum InvalidStep {
    Unsupported,
    NoDownlinks,
    UnknownPoint,
    NotWritable,
    NotANumber,
    NotABool,
    OutOfRange(Option<[Number; 2]>),
    BadText {
        max_bytes: u16,
    },
    NotInProfile,
    BetweenSteps(Number),
    /// For a rule that one protocol has.
    Value(Text),
    TooLong(usize),
}

pub struct Outcome {
    pub result: Result<PointValues, Fault>,
    pub entries: Vec<Entry>,
    /// Whether the terminal was heard, if only with a refusal.
    pub heard: bool,
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        Self { result: Err(fault), entries: Vec::new(), heard: false }
    }
}

/// At least one point has a value.
#[derive(Clone, Debug, Default)]
pub struct PointValues {
    pub points: Vec<PointValue>,
    /// When the values were true, if the device said.
    pub source_ts: Option<i64>,
    /// If they were reported earlier.
    pub age: Option<Duration>,
    /// For a change, the state that it found.
    pub before: Values,
    /// In place of the text that is made from the points.
    pub summary: Option<Text>,
    pub lines: Vec<Text>,
}

#[derive(Clone, Debug)]
pub struct PointValue {
    pub name: String,
    pub value: Option<Value>,
    /// If the configuration gives one.
    pub unit: Option<String>,
}

impl PointValue {
    pub fn new(name: impl Into<String>, value: Option<Value>) -> Self {
        Self { name: name.into(), value, unit: None }
    }
}

impl PointValues {
    pub fn of(values: impl IntoIterator<Item = (String, Option<Value>)>) -> Self {
        let points = values.into_iter().map(|(name, value)| PointValue::new(name, value)).collect();
        Self { points, ..Self::default() }
    }

    /// A state that a driver has put into words itself.
    pub fn described(state: Values, summary: Text) -> Self {
        Self {
            summary: Some(summary),
            ..Self::of(state.0.into_iter().map(|(name, it)| (name, Some(it))))
        }
    }

    pub fn values(&self) -> Values {
        Values(
            self.points
                .iter()
                .filter_map(|it| Some((it.name.clone(), it.value.clone()?)))
                .collect(),
        )
    }

    /// A name that is there already keeps its value.
    pub fn absorb(&mut self, mut other: Self) {
        other.points.retain(|new| self.value(&new.name).is_none());
        self.points.extend(other.points);
        self.source_ts = self.source_ts.or(other.source_ts);
    }

    pub fn has_values(&self) -> bool {
        self.points.iter().any(|point| point.value.is_some())
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.points.iter().find(|point| point.name == name)?.value.as_ref()
    }

    pub fn number(&self, name: &str) -> Option<Number> {
        self.value(name)?.number()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    // The request may have reached the device.
    Timeout(Duration),
    /// A timeout, with the key that may mend it.
    Ignored(Duration, Text),
    BadReply(Text),
    LinkLost(Text),
    Panicked,
    Interrupted,
    /// A reload replaced the terminal before the reply.
    Reloaded,
    NoReceipt(Text),
    NoReceiptAsked,
    /// The network's receipts do not say which downlink they are for.
    Untraceable,
    /// A sleeper was asked to report, and has not.
    NoReport,
    // The device said no, or the request never left.
    Denied(Text),
    PasswordRefused(Text),
    /// The device has refused the same password before.
    PasswordWithheld,
    NoData,
    Unsupported,
    LinkDown(Text),
    /// A read that the change needed first has failed.
    Unreachable(Text),
    Offline,
    ClockUnsynced,
    JournalUnavailable,
    NotRun,
    Expired,
    Undeliverable(Text),
    // Either, by which limit it is.
    Broadcast(BroadcastLimit),
    Shortfall(Box<Shortfall>),
    /// With the state that the change had found.
    AfterReading(Box<(Self, Values)>),
}

/// A change whose read-back does not show what was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shortfall {
    pub code: &'static str,
    pub text: Text,
    pub lines: Vec<Text>,
    pub effect: Effect,
    pub before: Values,
    pub after: Values,
}

impl Shortfall {
    pub const PASSWORD_REFUSED: &str = "password_refused";
}

impl From<Shortfall> for Fault {
    fn from(shortfall: Shortfall) -> Self {
        Self::Shortfall(shortfall.into())
    }
}

/// What a change that has failed has done to the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Nothing,
    Part,
    #[default]
    Unknown,
}

/// Why a time broadcast did not set a meter's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BroadcastLimit {
    TooFarOff(Duration),
    NearMidnight,
    OncePerDay,
    /// It was sent, so other meters may have taken it.
    NotTaken,
}

impl Fault {
    /// `timeout` is the line's.
    pub fn of_line(error: LinkError, timeout: Duration) -> Self {
        match error {
            LinkError::Timeout => Self::Timeout(timeout),
            LinkError::Broken(cause) => Self::LinkLost(cause),
            LinkError::Unusable(cause) => Self::LinkDown(cause),
            LinkError::Expired => Self::Expired,
            LinkError::OutOfStep => Self::BadReply(Text::of(&error)),
        }
    }

    /// Why a read failed, as part of a longer message.
    pub fn cause(&self) -> Text {
        match self {
            Self::Timeout(timeout) | Self::Ignored(timeout, _) => text!(
                "no reply in {timeout}",
                "{timeout} 内无应答",
                timeout = humantime::format_duration(*timeout)
            ),
            Self::BadReply(cause)
            | Self::Denied(cause)
            | Self::LinkLost(cause)
            | Self::LinkDown(cause)
            | Self::Unreachable(cause)
            | Self::Undeliverable(cause) => cause.clone(),
            Self::Offline => text!("the terminal is offline", "终端已离线"),
            _ => text!("the meter has no value for it", "电表没有此项数据"),
        }
    }

    /// Whether the device took the command, and only its state falls short.
    pub fn was_accepted(&self) -> bool {
        matches!(self, Self::Shortfall(it) if ["still_closed", "still_open", "awaiting_button", "not_applied"].contains(&it.code))
    }

    /// Whether it shows that the device is there.
    pub fn is_an_answer(&self) -> bool {
        matches!(
            self,
            Self::Denied(_) | Self::PasswordRefused(_) | Self::NoData | Self::BadReply(_)
        )
    }

    pub fn is_password_refused(&self) -> bool {
        match self {
            Self::Shortfall(it) => it.code == Shortfall::PASSWORD_REFUSED,
            Self::AfterReading(it) => it.0.is_password_refused(),
            other => matches!(other, Self::PasswordRefused(_)),
        }
    }

    /// So that its record has the state before it. One that has expired ends as a whole.
    #[must_use]
    pub fn having_found(self, before: Values) -> Self {
        if self == Self::Expired { self } else { Self::AfterReading((self, before).into()) }
    }

    pub fn may_have_been_applied(&self) -> bool {
        self.effect() != Effect::Nothing
    }

    /// Unknown unless it is listed here, so that a new fault errs on the safe side.
    pub fn effect(&self) -> Effect {
        use BroadcastLimit::{NearMidnight, OncePerDay, TooFarOff};
        match self {
            Self::Shortfall(it) => it.effect,
            Self::AfterReading(it) => it.0.effect(),
            Self::NoReport
            | Self::Denied(_)
            | Self::PasswordRefused(_)
            | Self::PasswordWithheld
            | Self::NoData
            | Self::Unsupported
            | Self::LinkDown(_)
            | Self::Unreachable(_)
            | Self::Offline
            | Self::ClockUnsynced
            | Self::JournalUnavailable
            | Self::NotRun
            | Self::Expired
            | Self::Undeliverable(_)
            | Self::Broadcast(TooFarOff(_) | NearMidnight | OncePerDay) => Effect::Nothing,
            _ => Effect::Unknown,
        }
    }
}
