//! One item of a command, as every driver is asked for it and answers it.

use std::time::Duration;

use metergate_journal::Entry;
use metergate_telemetry::{Change, Number, Value};
use metergate_text::Text;
use tokio::sync::oneshot;

/// What is known of a terminal's commands without asking it. Devices go by their shadow's index.
pub trait Capabilities: Send + Sync {
    /// What a read that names no items reads.
    fn usual_items(&self, device: usize) -> Vec<String>;

    /// What a person can choose from.
    fn items(&self, device: usize) -> Vec<String> {
        self.usual_items(device)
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
}

#[derive(Debug, PartialEq, Eq)]
pub enum InvalidStep {
    Unsupported,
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
        match self.value(name)? {
            Value::Number(number) => Some(*number),
            _ => None,
        }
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
    NoData,
    Unsupported,
    LinkDown(Text),
    Offline,
    ClockUnsynced,
    JournalUnavailable,
    NotRun,
    Expired,
    Undeliverable(Text),
    // Either, by which limit it is.
    Broadcast(BroadcastLimit),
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
    /// Whether it shows that the device is there.
    pub fn is_an_answer(&self) -> bool {
        matches!(self, Self::Denied(_) | Self::NoData | Self::BadReply(_))
    }

    /// True unless it is listed here, so that a new fault errs on the safe side.
    pub fn may_have_been_applied(&self) -> bool {
        use BroadcastLimit::{NearMidnight, OncePerDay, TooFarOff};
        !matches!(
            self,
            Self::NoReport
                | Self::Denied(_)
                | Self::NoData
                | Self::Unsupported
                | Self::LinkDown(_)
                | Self::Offline
                | Self::ClockUnsynced
                | Self::JournalUnavailable
                | Self::NotRun
                | Self::Expired
                | Self::Undeliverable(_)
                | Self::Broadcast(TooFarOff(_) | NearMidnight | OncePerDay)
        )
    }
}
