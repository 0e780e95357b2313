//! A record's body as it is stored. `docs/explanation/journal.md` describes the format.

use std::sync::Arc;

use integer_encoding::VarInt;
use metergate_support::clock::Stamp;
use metergate_telemetry::{Body, Event, Gap, Number, Origin, PointNames, Reading, Value};

use crate::labels;

const SYNCED: u8 = 1;
const HAS_DEVICE_TIME: u8 = 2;
const HAS_READ_TIME: u8 = 4;
/// From a device's store. It is the highest flag, so that SQL can find it by comparing.
pub(crate) const REFILLABLE: u8 = 8;

const ABSENT: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const TEXT: u8 = 3;
const WIDE_NUMBER: u8 = 4;
/// Tags from 16 to 79 are numbers whose exponent is the tag minus this.
const EXPONENT_ZERO: i16 = 48;
const NARROW_EXPONENTS: std::ops::RangeInclusive<i16> = -32..=31;

/// The other columns, and SQLite's own bytes for a row.
pub(crate) const ROW_OVERHEAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Reading = 0,
    Event = 1,
    Gap = 2,
    /// An event that is kept until it is acked, like a gap.
    Start = 3,
}

impl Kind {
    pub(crate) fn of(stored: i64) -> Option<Self> {
        let kinds = [Self::Reading, Self::Event, Self::Gap, Self::Start];
        kinds.into_iter().find(|known| *known as i64 == stored)
    }
}

/// A record that has no seq yet.
#[derive(Clone)]
pub struct Entry {
    pub(crate) kind: Kind,
    pub(crate) origin: Arc<Origin>,
    pub(crate) names: Option<PointNames>,
    /// Nothing else had this list of names, so the journal may not have it either.
    pub(crate) has_own_names: bool,
    pub(crate) ingest_ts: i64,
    pub(crate) body: Vec<u8>,
}

impl Entry {
    pub fn new(origin: Arc<Origin>, stamp: Stamp, device_ts: Option<i64>, body: &Body) -> Self {
        Self::encode(origin, stamp, 0, [device_ts, None], body)
    }

    /// A reading from a device's store. If it is dropped unsent, [`super::Journal::losses`] says so.
    pub fn frozen(
        origin: Arc<Origin>,
        stamp: Stamp,
        frozen_ts: i64,
        read_ts: Option<i64>,
        reading: Reading,
    ) -> Self {
        Self::encode(origin, stamp, REFILLABLE, [Some(frozen_ts), read_ts], &Body::Reading(reading))
    }

    fn encode(
        origin: Arc<Origin>,
        stamp: Stamp,
        flags: u8,
        times: [Option<i64>; 2],
        body: &Body,
    ) -> Self {
        let mut out = vec![flags | if stamp.synced { SYNCED } else { 0 }];
        put(&mut out, stamp.boot_ms);
        for (flag, time) in [HAS_DEVICE_TIME, HAS_READ_TIME].into_iter().zip(times) {
            if let Some(time) = time {
                out[0] |= flag;
                put(&mut out, time.wrapping_sub(stamp.unix_ms));
            }
        }
        let has_own_names = matches!(body, Body::Reading(it) if Arc::strong_count(&it.names) == 1);
        let (kind, names) = match body {
            Body::Reading(reading) => {
                out.reserve(4 * reading.values.len());
                reading.values.iter().for_each(|value| put_value(&mut out, value.as_ref()));
                (Kind::Reading, Some(reading.names.clone()))
            }
            Body::Event(event) => {
                put_text(&mut out, &event.name);
                put_text(&mut out, &event.detail);
                (Kind::Event, None)
            }
            Body::Gap(gap) => {
                put_text(&mut out, &serde_json::json!(gap).to_string());
                (Kind::Gap, None)
            }
        };
        Self { kind, origin, names, has_own_names, ingest_ts: stamp.unix_ms, body: out }
    }

    pub fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    pub fn set_origin(&mut self, origin: Arc<Origin>) {
        self.origin = origin;
    }

    pub fn ingest_ts(&self) -> i64 {
        self.ingest_ts
    }

    pub fn source_ts(&self) -> i64 {
        self.times().device_ts.unwrap_or(self.ingest_ts)
    }

    pub fn times(&self) -> Times {
        decode_times(self.ingest_ts, &self.body).expect("it has encoded them itself").0
    }

    /// When the box booted, by the clock that dated this entry.
    pub(crate) fn boot_ts(&self) -> i64 {
        self.ingest_ts.saturating_sub_unsigned(self.times().boot_ms)
    }

    /// `None` unless it is a reading.
    pub fn names(&self) -> Option<&PointNames> {
        self.names.as_ref()
    }

    /// With its `sourceTs`.
    pub fn reading(&self) -> Option<(i64, Reading)> {
        let (times, Body::Reading(reading)) = self.decode()? else { return None };
        Some((times.device_ts.unwrap_or(self.ingest_ts), reading))
    }

    /// A reading with only the values that pass. `None` if none does.
    pub fn keeping(&self, mut passes: impl FnMut(&str, &Value) -> bool) -> Option<Self> {
        let (times, Body::Reading(mut reading)) = self.decode()? else { return None };
        for (name, value) in reading.names.iter().zip(&mut reading.values) {
            value.take_if(|value| !passes(name, value));
        }
        let stamp = Stamp { unix_ms: self.ingest_ts, boot_ms: times.boot_ms, synced: times.synced };
        (!reading.is_empty()).then(|| {
            Self::new(self.origin.clone(), stamp, times.device_ts, &Body::Reading(reading))
        })
    }

    /// If the device gave a time: that, and the gateway's.
    pub fn both_times(&self) -> Option<(i64, i64)> {
        Some((decode_times(self.ingest_ts, &self.body)?.0.device_ts?, self.ingest_ts))
    }

    /// Whether it is a reading of the present, and not one from a device's store.
    pub fn is_live(&self) -> bool {
        self.kind == Kind::Reading && self.body[0] & REFILLABLE == 0
    }

    pub fn is_frozen(&self) -> bool {
        self.body[0] & REFILLABLE != 0
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.body[0] & SYNCED != 0
    }

    pub(crate) fn gap(&self) -> Option<Gap> {
        match (self.kind == Kind::Gap).then(|| self.decode())?? {
            (_, Body::Gap(gap)) => Some(gap),
            _ => None,
        }
    }

    fn decode(&self) -> Option<(Times, Body)> {
        let (times, rest) = decode_times(self.ingest_ts, &self.body)?;
        Some((times, decode_body(self.kind as i64, self.names.clone(), rest)?))
    }

    pub(crate) fn size(&self) -> usize {
        self.body.len() + ROW_OVERHEAD
    }

    /// With the label that its names may need.
    pub(crate) fn worst_size(&self) -> usize {
        let names = self.names.as_deref().filter(|_| self.has_own_names);
        self.size() + names.map_or(0, labels::stored_size)
    }
}

fn put(out: &mut Vec<u8>, value: impl VarInt) {
    let mut buffer = [0; 10];
    let length = value.encode_var(&mut buffer);
    out.extend_from_slice(&buffer[..length]);
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

fn put_value(out: &mut Vec<u8>, value: Option<&Value>) {
    match value {
        None => out.push(ABSENT),
        Some(Value::Bool(state)) => out.push(if *state { TRUE } else { FALSE }),
        Some(Value::Text(text)) => {
            out.push(TEXT);
            put_text(out, text);
        }
        Some(Value::Number(number)) => match i64::try_from(number.digits) {
            Ok(digits) if NARROW_EXPONENTS.contains(&number.exponent) => {
                out.push((EXPONENT_ZERO + number.exponent) as u8);
                put(out, digits);
            }
            _ => {
                out.push(WIDE_NUMBER);
                put(out, number.exponent);
                put(out, (number.digits >> 64) as i64);
                put(out, number.digits as u64);
            }
        },
    }
}

#[derive(Debug, PartialEq)]
pub struct Times {
    pub synced: bool,
    pub(crate) boot_ms: u64,
    pub device_ts: Option<i64>,
    pub read_ts: Option<i64>,
}

/// With the bytes that follow them.
pub(crate) fn decode_times(ingest_ts: i64, mut bytes: &[u8]) -> Option<(Times, &[u8])> {
    let flags = *bytes.split_off_first()?;
    let boot_ms = take(&mut bytes)?;
    let mut time = |flag| match flags & flag {
        0 => Some(None),
        _ => Some(Some(ingest_ts.wrapping_add(take(&mut bytes)?))),
    };
    let (device_ts, read_ts) = (time(HAS_DEVICE_TIME)?, time(HAS_READ_TIME)?);
    Some((Times { synced: flags & SYNCED != 0, boot_ms, device_ts, read_ts }, bytes))
}

/// `None` if the bytes are not a body of this kind and shape.
pub(crate) fn decode_body(kind: i64, names: Option<PointNames>, mut bytes: &[u8]) -> Option<Body> {
    let bytes = &mut bytes;
    let body = match Kind::of(kind)? {
        Kind::Reading => {
            let names = names?;
            let mut values = Vec::with_capacity(names.len());
            for _ in 0..names.len() {
                values.push(take_value(bytes)?);
            }
            Body::Reading(Reading { names, values })
        }
        Kind::Event | Kind::Start => {
            Body::Event(Event { name: take_text(bytes)?, detail: take_text(bytes)? })
        }
        Kind::Gap => Body::Gap(serde_json::from_str(&take_text(bytes)?).ok()?),
    };
    bytes.is_empty().then_some(body)
}

fn take<T: VarInt>(bytes: &mut &[u8]) -> Option<T> {
    let (value, length) = T::decode_var(bytes)?;
    bytes.split_off(..length).map(|_| value)
}

fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let length = take::<u64>(bytes)?.try_into().ok()?;
    String::from_utf8(bytes.split_off(..length)?.to_vec()).ok()
}

fn take_value(bytes: &mut &[u8]) -> Option<Option<Value>> {
    Some(Some(match *bytes.split_off_first()? {
        ABSENT => return Some(None),
        FALSE => Value::Bool(false),
        TRUE => Value::Bool(true),
        TEXT => Value::Text(take_text(bytes)?),
        WIDE_NUMBER => {
            let (exponent, high, low) = (take(bytes)?, take::<i64>(bytes)?, take::<u64>(bytes)?);
            Value::Number(Number::new(i128::from(high) << 64 | i128::from(low), exponent))
        }
        tag => {
            let exponent =
                Some(i16::from(tag) - EXPONENT_ZERO).filter(|it| NARROW_EXPONENTS.contains(it))?;
            Value::Number(Number::new(take::<i64>(bytes)?.into(), exponent))
        }
    }))
}

/// Covers the labels' text too, so that a damaged name cannot put a value under the wrong point.
pub(crate) fn row_crc(
    seq: u64,
    kind: i64,
    label_crcs: [u32; 3],
    ingest_ts: i64,
    body: &[u8],
) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&seq.to_le_bytes());
    hasher.update(&kind.to_le_bytes());
    hasher.update(label_crcs.map(u32::to_le_bytes).as_flattened());
    hasher.update(&ingest_ts.to_le_bytes());
    hasher.update(body);
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value() -> impl Strategy<Value = Option<Value>> {
        let number = |(digits, exponent)| Value::Number(Number::new(digits, exponent));
        prop::option::of(prop_oneof![
            any::<bool>().prop_map(Value::Bool),
            ".{0,20}".prop_map(Value::Text),
            (any::<i64>().prop_map(i128::from), -40i16..40).prop_map(number),
            any::<(i128, i16)>().prop_map(number),
        ])
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn a_reading_comes_back_unchanged(
            values in prop::collection::vec(value(), 0..20),
            (unix_ms, boot_ms, synced, device_ts, read_ts) in any::<(i64, u64, bool, Option<i64>, Option<i64>)>(),
        ) {
            let names = (0..values.len()).map(|index| index.to_string()).collect();
            let body = Body::Reading(Reading { names, values });
            let entry = Entry::encode(Arc::default(), Stamp { unix_ms, boot_ms, synced }, 0, [device_ts, read_ts], &body);
            prop_assert_eq!(entry.decode(), Some((Times { synced, boot_ms, device_ts, read_ts }, body)));
        }

        #[test]
        fn other_bytes_never_give_more_values_than_names(kind in 0i64..5, bytes in prop::collection::vec(prop_oneof![0u8..6, any::<u8>()], 0..12)) {
            if let Some(Body::Reading(reading)) = decode_body(kind, Some(["a".into(), "b".into()].into()), &bytes) {
                prop_assert_eq!(reading.values.len(), 2);
            }
        }
    }
}
