//! A gateway's message, parsed and checked for what needs no catalog.

use metergate_support::clock::{FIRST_PLAUSIBLE_MS, unix_ms};
use metergate_telemetry::points::is_frozen;
use metergate_telemetry::{Values, is_id};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::config::Limits;
use crate::record::{Event, Gap, Head, VOID};

const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_METER_ID_BYTES: usize = 256;
/// What every store holds as an integer, and JavaScript too.
pub(crate) const MAX_SEQ: u64 = 1 << 53;
/// A freeze is dated by its midnight, however fast the clock that made it.
const GREATEST_FREEZE_LEAD_MS: i64 = 86_400_000;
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
    Record(Box<Head>, Content),
    Heartbeat(Sender),
    /// Of a kind that a later gateway has added.
    Foreign,
}

pub(crate) enum Content {
    Reading(Values),
    /// From the status topic, and never history.
    Latest(Values),
    Event(Event),
    Gap(Gap),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sender {
    pub(crate) tenant_id: String,
    pub(crate) gateway_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    schema_version: String,
    kind: Option<String>,
    #[serde(borrow)]
    values: Option<&'a RawValue>,
}

pub(crate) fn parse(json: &[u8], limits: Limits) -> Result<Message, Fault> {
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
    let values =
        || counted(part(values.ok_or_else(|| Fault::bad("it has no values"))?.get())?, limits);
    let content = match &*kind.ok_or_else(|| Fault::bad("it has no kind"))? {
        "reading" => Content::Reading(values()?),
        "latest" => Content::Latest(values()?),
        "event" => match part::<Event>(json)? {
            event if is_id(&event.event) => Content::Event(event),
            _ => return Err(Fault::bad("its event has no fit name")),
        },
        "gap" => match part::<Gap>(json)? {
            gap if is_id(&gap.reason) && gap.from_seq.max(gap.to_seq) <= MAX_SEQ => {
                Content::Gap(gap)
            }
            _ => return Err(Fault::bad("its gap has no fit reason or seqs")),
        },
        "heartbeat" => return part(json).map(Message::Heartbeat),
        _ => return Ok(Message::Foreign),
    };
    let head: Head = part(json)?;
    check_ids(&head)?;
    Ok(Message::Record(head.into(), content))
}

/// Whose record it is, whatever else is wrong with it.
pub(crate) fn identify(json: &[u8]) -> Option<Head> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Identity {
        tenant_id: String,
        gateway_id: String,
        run_id: String,
        seq: u64,
    }
    let bare = || {
        let Identity { tenant_id, gateway_id, run_id, seq } = serde_json::from_slice(json).ok()?;
        Some(Head {
            tenant_id,
            device_id: gateway_id.clone(),
            gateway_id,
            run_id,
            seq,
            ..Head::default()
        })
    };
    let is_fit = |it: &Head| check_ids(it).is_ok();
    serde_json::from_slice(json).ok().filter(is_fit).or_else(|| bare().filter(is_fit))
}

fn check_ids(head: &Head) -> Result<(), Fault> {
    let ids = [&head.tenant_id, &head.gateway_id, &head.run_id, &head.device_id];
    if !ids.into_iter().chain(&head.clock).chain(&head.time_from).all(|id| is_id(id)) {
        Err(Fault::bad("ids must have 1 to 128 bytes, and no control characters"))
    } else if head.meter_id.as_ref().is_some_and(|it| it.len() > MAX_METER_ID_BYTES) {
        Err(Fault::bad(format!("its meterId has over {MAX_METER_ID_BYTES} bytes")))
    } else if head.seq > MAX_SEQ || head.has_clock(VOID) {
        Err(Fault::bad("no gateway gives such a seq or clock"))
    } else {
        Ok(())
    }
}

fn counted(values: Values, limits: Limits) -> Result<Values, Fault> {
    let (count, most) = (values.0.len(), limits.max_points);
    match count {
        0 => Err(Fault::bad("it has no values")),
        _ if count > most => Err(Fault::new(
            "too_many_points",
            format!("it has {count} points, and `max_points` is {most}"),
        )),
        _ => Ok(values),
    }
}

/// A record that a device's wrong clock has dated gets the time at which its gateway took it in.
pub(crate) fn check_time(
    head: &mut Head,
    content: &Content,
    limits: Limits,
    now_ms: i64,
) -> Result<(), Fault> {
    let values =
        if let Content::Reading(it) | Content::Latest(it) = content { &it.0[..] } else { &[] };
    let (is_history, mut most_ahead) =
        (values.iter().any(|it| is_frozen(&it.0)), limits.max_future.millis());
    if head.is_dated_by("device") && is_history {
        most_ahead = most_ahead.max(GREATEST_FREEZE_LEAD_MS);
    } else if head.is_dated_by("device")
        && let Some(ingest_ts) =
            head.ingest_ts.filter(|it| !head.is_unsynced() && *it >= FIRST_PLAUSIBLE_MS)
        && !(FIRST_PLAUSIBLE_MS..=ingest_ts.saturating_add(most_ahead)).contains(&head.source_ts)
    {
        (head.source_ts, head.time_from) = (ingest_ts, Some("ingest".to_owned()));
    }
    let ts = head.source_ts;
    match ts.saturating_sub(now_ms) {
        ahead if ahead > most_ahead => Err(Fault::new(
            "future_time",
            format!("sourceTs {ts} is {} s ahead of the hub's clock", ahead / 1000),
        )),
        _ if ts < 0 => Err(Fault::new("bad_time", format!("sourceTs {ts} is before 1970"))),
        _ if ts < FIRST_PLAUSIBLE_MS && !values.is_empty() => Err(Fault::new(
            "bad_time",
            format!("sourceTs {ts} is before 2020: its clock was not set"),
        )),
        _ => Ok(()),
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
