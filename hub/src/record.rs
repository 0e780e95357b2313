//! What the hub holds of a gateway's record, from its parsing to the store and back.

use std::sync::Arc;

use metergate_telemetry::{Number, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use twox_hash::XxHash3_128;

/// The largest prime below a million.
pub(crate) const SLOTS: u64 = 999_983;
/// The `clock` of a row whose record has since been stored at its true time.
pub(crate) const VOID: &str = "void";

/// What every record has. The store keeps the tenant and the device beside its JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Head {
    #[serde(default, skip_serializing)]
    pub(crate) tenant_id: String,
    #[serde(default, skip_serializing)]
    pub(crate) device_id: String,
    pub(crate) source_ts: i64,
    pub(crate) gateway_id: String,
    pub(crate) run_id: String,
    pub(crate) seq: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ingest_ts: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) read_ts: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) clock: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) meter_id: Option<String>,
    #[serde(
        default,
        deserialize_with = "ratio",
        serialize_with = "exact",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) ct: Option<Number>,
    #[serde(
        default,
        deserialize_with = "ratio",
        serialize_with = "exact",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) pt: Option<Number>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) assumed: bool,
}

/// Some or all of one record's points.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reading {
    pub(crate) head: Arc<Head>,
    pub(crate) points: Vec<Point>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Point {
    pub(crate) name: String,
    pub(crate) value: Value,
    pub(crate) unit: Option<Arc<str>>,
    /// InfluxDB keeps it as an integer.
    pub(crate) is_long: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) event: String,
    pub(crate) detail: Option<Box<RawValue>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Gap {
    pub(crate) from_seq: u64,
    pub(crate) to_seq: u64,
    pub(crate) reason: String,
    pub(crate) from_ts: Option<i64>,
    pub(crate) to_ts: Option<i64>,
}

impl Head {
    /// Tells the rows of one millisecond apart. Stored rows depend on it.
    pub(crate) fn slot(&self) -> u64 {
        (text_slot(&format!("{}:{}", self.gateway_id, self.run_id)) + self.seq % SLOTS) % SLOTS
    }

    pub(crate) fn is_same_run(&self, other: &Self) -> bool {
        self.run_id == other.run_id && self.gateway_id == other.gateway_id
    }

    pub(crate) fn is_same_record(&self, other: &Self) -> bool {
        self.seq == other.seq && self.is_same_run(other)
    }

    /// Within a run the seq decides, since its clock may have stepped.
    pub(crate) fn is_newer_than(&self, other: &Self) -> bool {
        match self.is_same_run(other) {
            true => self.seq > other.seq,
            false => {
                (self.ingest_ts, self.seq, &self.run_id)
                    > (other.ingest_ts, other.seq, &other.run_id)
            }
        }
    }

    pub(crate) fn has_clock(&self, state: &str) -> bool {
        self.clock.as_deref() == Some(state)
    }

    pub(crate) fn is_unsynced(&self) -> bool {
        self.has_clock("unsynced")
    }

    pub(crate) fn is_dated_by(&self, clock: &str) -> bool {
        self.time_from.as_deref() == Some(clock)
    }

    /// Whether its `day_end_` points are a freeze. If not, they are a poll at about midnight.
    pub(crate) fn is_freeze(&self) -> bool {
        self.is_dated_by("device") || self.source_ts % 900_000 == 0
    }

    /// As the record's Kafka key. No tenant has a colon.
    pub(crate) fn device_key(&self) -> String {
        format!("{}:{}", self.tenant_id, self.device_id)
    }
}

impl Reading {
    /// With those of its points that pass.
    pub(crate) fn only(&self, is_wanted: impl Fn(&Point) -> bool) -> Self {
        Self {
            head: self.head.clone(),
            points: self.points.iter().filter(|it| is_wanted(it)).cloned().collect(),
        }
    }
}

impl Event {
    pub(crate) fn detail(&self) -> &str {
        self.detail.as_ref().map_or("{}", |it| it.get())
    }
}

pub(crate) fn text_slot(text: &str) -> u64 {
    (XxHash3_128::oneshot(text.as_bytes()) % u128::from(SLOTS)) as u64
}

/// The same in every process and version.
pub(crate) fn digest(text: &str) -> u64 {
    XxHash3_128::oneshot(text.as_bytes()) as u64
}

pub(crate) fn ratio<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Number>, D::Error> {
    match Option::<Value>::deserialize(deserializer)? {
        None => Ok(None),
        Some(Value::Number(it)) if (1e-9..=1e9).contains(&it.to_f64()) && it.exponent >= -24 => {
            Ok(Some(it))
        }
        Some(_) => Err(serde::de::Error::custom("ct and pt must be numbers from 1e-9 to 1e9")),
    }
}

fn exact<S: Serializer>(number: &Option<Number>, serializer: S) -> Result<S::Ok, S::Error> {
    number.map(Value::Number).serialize(serializer)
}
