use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Number;

/// One message on the raw topic. `(run.gateway_id, run.run_id, seq)` is its identity.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub run: Arc<Run>,
    pub seq: u64,
    pub origin: Arc<Origin>,
    /// Unix ms by the device's clock, if the device said when the value was true.
    pub device_ts: Option<i64>,
    /// For frozen history, when the device really read the meter.
    pub read_ts: Option<i64>,
    /// Unix ms by the gateway's clock.
    pub ingest_ts: i64,
    pub clock: ClockState,
    pub body: Body,
}

impl Record {
    /// The Kafka key, which keeps one device's records in one partition.
    pub fn key(&self) -> String {
        format!("{}:{}", self.run.tenant_id, self.origin.device_id)
    }

    /// When the value was true, by the device's clock if it gave one.
    pub fn source_ts(&self) -> i64 {
        self.device_ts.unwrap_or(self.ingest_ts)
    }

    /// Whose clock gave [`Record::source_ts`].
    pub fn time_from(&self) -> &'static str {
        self.device_ts.map_or("gateway", |_| "device")
    }
}

/// One life of the agent, from a start to a stop.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub tenant_id: String,
    pub gateway_id: String,
    pub run_id: String,
}

/// What a record is about. The gateway's own records carry its id as `device_id`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub device_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The meter's own number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meter_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ct: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pt: Option<Number>,
    /// It is not known that these were the meter and the ratios at the record's time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assumed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockState {
    Synced,
    Unsynced,
    /// It was unsynced, and the time was worked out after a later sync.
    Corrected,
}

impl ClockState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Synced => "synced",
            Self::Unsynced => "unsynced",
            Self::Corrected => "corrected",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Reading(Reading),
    Event(Event),
    Gap(Gap),
}

impl Body {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Reading(_) => "reading",
            Self::Event(_) => "event",
            Self::Gap(_) => "gap",
        }
    }
}

/// Shared by every reading of the same points, so that a poll copies no names.
pub type PointNames = Arc<[String]>;

/// `values[i]` belongs to `names[i]`. A point without a valid value is `None` and is not published.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub names: PointNames,
    pub values: Vec<Option<Value>>,
}

impl Reading {
    pub fn points(&self) -> impl Iterator<Item = (&str, &Value)> {
        let pairs = self.names.iter().zip(&self.values);
        pairs.filter_map(|(name, value)| Some((name.as_str(), value.as_ref()?)))
    }

    pub fn is_empty(&self) -> bool {
        self.points().next().is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Number(Number),
    Bool(bool),
    Text(String),
}

impl Value {
    pub fn number(&self) -> Option<Number> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    /// A JSON object, kept as text so that a resend has the same bytes in any later version.
    pub detail: String,
}

impl Event {
    pub fn new(name: &str, detail: &serde_json::Value) -> Self {
        Self { name: name.to_owned(), detail: detail.to_string() }
    }
}

/// Declares that the records `from_seq..=to_seq` may never arrive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gap {
    pub from_seq: u64,
    pub to_seq: u64,
    pub reason: String,
    pub from_ts: Option<i64>,
    pub to_ts: Option<i64>,
}
