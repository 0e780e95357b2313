//! A gateway's message, parsed and checked for what needs no catalog.

use metergate_support::clock::unix_ms;
use metergate_telemetry::{Number, Value, Values, is_id};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::config::Limits;

const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// 2000-01-01. A clock that was never set shows less.
const FIRST_PLAUSIBLE_MS: i64 = 946_684_800_000;
/// A cause can quote the message.
const MAX_CAUSE_CHARS: usize = 300;

/// Why something goes to the DLQ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) reason: &'static str,
    pub(crate) cause: String,
}

impl Fault {
    pub(crate) fn new(reason: &'static str, cause: impl ToString) -> Self {
        Self { reason, cause: cause.to_string().chars().take(MAX_CAUSE_CHARS).collect() }
    }

    fn bad(cause: impl ToString) -> Self {
        Self::new("bad_message", cause)
    }
}

pub(crate) enum Message {
    Reading(Head, Values),
    Latest(Head, Values),
    Event(Head, Event),
    Gap(Head, Gap),
    Heartbeat(Sender),
    /// Of a kind that a later gateway has added.
    Foreign,
}

/// What every record has.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Head {
    pub(crate) tenant_id: String,
    pub(crate) gateway_id: String,
    pub(crate) run_id: String,
    pub(crate) seq: i64,
    pub(crate) device_id: String,
    pub(crate) source_ts: i64,
    pub(crate) ingest_ts: Option<i64>,
    pub(crate) read_ts: Option<i64>,
    pub(crate) time_from: Option<String>,
    pub(crate) clock: Option<String>,
    pub(crate) meter_id: Option<String>,
    #[serde(default, deserialize_with = "ratio")]
    pub(crate) ct: Option<Number>,
    #[serde(default, deserialize_with = "ratio")]
    pub(crate) pt: Option<Number>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sender {
    pub(crate) tenant_id: String,
    pub(crate) gateway_id: String,
}

#[derive(Deserialize)]
pub(crate) struct Event {
    pub(crate) event: String,
    pub(crate) detail: Option<Box<RawValue>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Gap {
    pub(crate) from_seq: i64,
    pub(crate) to_seq: i64,
    pub(crate) reason: String,
    pub(crate) from_ts: Option<i64>,
    pub(crate) to_ts: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    schema_version: String,
    kind: Option<String>,
    #[serde(borrow)]
    values: Option<&'a RawValue>,
}

pub(crate) fn parse(json: &[u8], limits: Limits, now_ms: i64) -> Result<Message, Fault> {
    fn part<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
        serde_json::from_str(json).map_err(Fault::bad)
    }
    if json.len() > MAX_MESSAGE_BYTES {
        return Err(Fault::bad(format!("it is over {} MiB", MAX_MESSAGE_BYTES >> 20)));
    }
    let json = str::from_utf8(json).map_err(Fault::bad)?;
    let Envelope { schema_version, kind, values } = part(json)?;
    if !schema_version.starts_with("1.") {
        let cause = format!("this hub reads schemaVersion 1.x, and not {schema_version:?}");
        return Err(Fault::new("schema_version", cause));
    }
    let head = || part::<Head>(json)?.checked(limits, now_ms);
    let reading = |kind: fn(Head, Values) -> Message| {
        let head = head()?;
        let values: Values = part(values.ok_or_else(|| Fault::bad("it has no values"))?.get())?;
        check_reading(&head, &values, limits).map(|()| kind(head, values))
    };
    match &*kind.ok_or_else(|| Fault::bad("it has no kind"))? {
        "reading" => reading(Message::Reading),
        "latest" => reading(Message::Latest),
        "event" => match part::<Event>(json)? {
            event if is_id(&event.event) => Ok(Message::Event(head()?, event)),
            _ => Err(Fault::bad("its event has no fit name")),
        },
        "gap" => match part::<Gap>(json)? {
            gap if is_id(&gap.reason) => Ok(Message::Gap(head()?, gap)),
            _ => Err(Fault::bad("its gap has no fit reason")),
        },
        "heartbeat" => part(json).map(Message::Heartbeat),
        _ => Ok(Message::Foreign),
    }
}

impl Head {
    fn checked(self, limits: Limits, now_ms: i64) -> Result<Self, Fault> {
        let ids = [&self.tenant_id, &self.gateway_id, &self.run_id, &self.device_id];
        if !ids.into_iter().chain(&self.clock).all(|id| is_id(id)) {
            return Err(Fault::bad("ids must have 1 to 128 bytes, and no control characters"));
        }
        let ts = self.source_ts;
        match ts.saturating_sub(now_ms) {
            ahead if ahead > limits.max_future.millis() => {
                let cause = format!("sourceTs {ts} is {} s ahead of the hub's clock", ahead / 1000);
                Err(Fault::new("future_time", cause))
            }
            _ if ts < 0 => Err(Fault::new("bad_time", format!("sourceTs {ts} is before 1970"))),
            _ => Ok(self),
        }
    }
}

fn check_reading(head: &Head, values: &Values, limits: Limits) -> Result<(), Fault> {
    let (count, most) = (values.0.len(), limits.max_points);
    if count > most {
        let cause = format!("it has {count} points, and `max_points` is {most}");
        return Err(Fault::new("too_many_points", cause));
    }
    if count == 0 {
        return Err(Fault::bad("it has no values"));
    }
    if head.source_ts < FIRST_PLAUSIBLE_MS {
        let cause = format!("sourceTs {} is before 2000: its clock was not set", head.source_ts);
        return Err(Fault::new("bad_time", cause));
    }
    Ok(())
}

fn ratio<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Number>, D::Error> {
    match Option::<Value>::deserialize(deserializer)? {
        None => Ok(None),
        Some(Value::Number(number)) if number.digits > 0 => Ok(Some(number)),
        Some(_) => Err(serde::de::Error::custom("ct and pt must be numbers above 0")),
    }
}

/// When a gateway took in the record. It is the present if no synced clock says so.
pub(crate) fn ingest_ts(json: &[u8]) -> i64 {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Times {
        ingest_ts: i64,
        clock: String,
    }
    let times = serde_json::from_slice::<Times>(json).ok().filter(|it| it.clock != "unsynced");
    times.map_or(i64::MAX, |it| it.ingest_ts).min(unix_ms())
}
