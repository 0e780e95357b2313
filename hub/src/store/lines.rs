//! Rows in InfluxDB's line protocol. What is stored is a format: a row's measurement, tags and
//! time must stay as they are, or a resend would be stored a second time.
//!
//! InfluxDB keeps one row to a series and a nanosecond. So the nanoseconds below `sourceTs` come
//! from the value: the same sample always lands on itself, and another one beside it.

use std::fmt::{Display, Write};

use metergate_telemetry::{Number, Value};
use twox_hash::XxHash3_128;

use super::Row;
use crate::catalog::Kind;
use crate::message::Head;
use crate::normalise::Point;

/// The largest prime below a million.
const SLOTS: u64 = 999_983;
/// A double gives back any decimal of 15 digits.
const MOST_EXACT_DIGITS: u128 = 999_999_999_999_999;
/// A point of such a name is stored as `<name>_value`.
const TAKEN_NAMES: &[&str] = &[
    "_field",
    "_measurement",
    "clock",
    "ct",
    "deviceId",
    "exact",
    "gatewayId",
    "ingestTs",
    "meterId",
    "point",
    "pt",
    "readTs",
    "runId",
    "seq",
    "tenantId",
    "time",
    "timeFrom",
    "unit",
];

pub(super) fn render(rows: &[Row<'_>]) -> Result<String, String> {
    let mut line = Line::default();
    // One reading's samples follow each other, and have these fields in common.
    let mut common: Option<(&Head, Line)> = None;
    for row in rows {
        let (Row::Sample(head, _) | Row::Event(head, _) | Row::Gap(head, _)) = *row;
        let slot = match *row {
            Row::Sample(_, point) => line.sample(head, point)?,
            Row::Event(_, event) => {
                let (device, name) = (("deviceId", &*head.device_id), ("event", &*event.event));
                line.series("events", &[device, name, ("tenantId", &head.tenant_id)])?;
                line.text("detail", event.detail.as_ref().map_or("{}", |detail| detail.get()));
                identity_slot(head)
            }
            Row::Gap(_, gap) => {
                let gateway = ("deviceId", &*head.device_id);
                line.series("gaps", &[gateway, ("tenantId", &head.tenant_id)])?;
                line.text("reason", &gap.reason);
                line.integer("fromSeq", Some(gap.from_seq));
                line.integer("toSeq", Some(gap.to_seq));
                line.integer("fromTs", gap.from_ts);
                line.integer("toTs", gap.to_ts);
                identity_slot(head)
            }
        };
        let known = common.take().filter(|(known, _)| std::ptr::eq(*known, head));
        let (_, fields) = common.insert(known.unwrap_or_else(|| (head, Line::common(head))));
        line.0 += &fields.0;
        // No product, so that nothing overflows.
        line.put(format_args!("{}{slot:06}\n", head.source_ts));
    }
    Ok(line.0)
}

/// Each field ends with a comma, but for the last of [`Line::common`].
#[derive(Default)]
struct Line(String);

impl Line {
    fn common(head: &Head) -> Self {
        let mut line = Self::default();
        for (name, ratio) in [("ct", head.ct), ("pt", head.pt)] {
            ratio.inspect(|ratio| line.put(format_args!("{name}={ratio},")));
        }
        let Head { meter_id, clock, time_from, .. } = head;
        for (name, text) in [("meterId", meter_id), ("clock", clock), ("timeFrom", time_from)] {
            text.as_ref().inspect(|text| line.text(name, text));
        }
        line.integer("readTs", head.read_ts);
        line.integer("ingestTs", head.ingest_ts);
        line.text("gatewayId", &head.gateway_id);
        line.text("runId", &head.run_id);
        line.put(format_args!("seq={}i ", head.seq));
        line
    }

    fn sample(&mut self, head: &Head, point: &Point) -> Result<u64, String> {
        let (device, name) = (("deviceId", &*head.device_id), ("point", &*point.name));
        self.series("telemetry", &[device, name, ("tenantId", &head.tenant_id)])?;
        self.name(&point.name)?;
        if TAKEN_NAMES.contains(&&*point.name) {
            self.0 += "_value";
        }
        let slot = match &point.value {
            Value::Number(number) if point.kind == Kind::Long => {
                self.put(format_args!("={number}i,"));
                number_slot(*number)
            }
            Value::Number(number) => {
                self.put(format_args!("={number},"));
                if number.digits.unsigned_abs() > MOST_EXACT_DIGITS {
                    self.text("exact", &number.to_string());
                }
                number_slot(*number)
            }
            Value::Bool(state) => {
                self.put(format_args!("={state},"));
                u64::from(*state)
            }
            Value::Text(text) => {
                self.text("", text);
                text_slot(text)
            }
        };
        point.unit.as_ref().inspect(|unit| self.text("unit", unit));
        Ok(slot)
    }

    fn series(&mut self, measurement: &str, tags: &[(&str, &str)]) -> Result<(), String> {
        self.0 += measurement;
        for (tag, value) in tags {
            self.0.extend([",", tag, "="]);
            self.name(value)?;
        }
        self.0.push(' ');
        Ok(())
    }

    fn name(&mut self, name: &str) -> Result<(), String> {
        // The protocol has no escape for these that gives the same name back.
        if name.contains(['\\', '\n']) {
            return Err(format!("InfluxDB cannot hold a backslash or a line break in {name:?}"));
        }
        self.escaped(name, &[',', '=', ' ']);
        Ok(())
    }

    fn text(&mut self, name: &str, text: &str) {
        self.0.extend([name, "=\""]);
        self.escaped(text, &['"', '\\']);
        self.0 += "\",";
    }

    fn integer(&mut self, name: &str, value: Option<i64>) {
        value.inspect(|value| self.put(format_args!("{name}={value}i,")));
    }

    fn escaped(&mut self, text: &str, special: &[char]) {
        let mut from = 0;
        for (at, _) in text.match_indices(special) {
            self.0.extend([&text[from..at], "\\"]);
            from = at;
        }
        self.0 += &text[from..];
    }

    fn put(&mut self, text: impl Display) {
        write!(self.0, "{text}").expect("a string takes any text");
    }
}

/// The value modulo a prime. Two share a slot only if they differ by a multiple of that prime in
/// their last digit, and trailing zeros make no difference.
fn number_slot(number: Number) -> u64 {
    let mut slot = number.digits.rem_euclid(SLOTS.into()) as u64;
    // By Fermat's little theorem, this also divides.
    let (mut base, mut power) = (10, i64::from(number.exponent).rem_euclid(SLOTS as i64 - 1));
    while power > 0 {
        if power % 2 == 1 {
            slot = slot * base % SLOTS;
        }
        (base, power) = (base * base % SLOTS, power / 2);
    }
    slot
}

fn text_slot(text: &str) -> u64 {
    (XxHash3_128::oneshot(text.as_bytes()) % u128::from(SLOTS)) as u64
}

fn identity_slot(head: &Head) -> u64 {
    let run = text_slot(&format!("{}:{}", head.gateway_id, head.run_id));
    (run + head.seq.unsigned_abs()) % SLOTS
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::normalise::Keep;

    #[test]
    fn a_sample_has_a_fixed_series_and_time() {
        let head = Head {
            tenant_id: "t 1".into(),
            gateway_id: "g".into(),
            run_id: "r".into(),
            seq: 7,
            device_id: "a,b=c".into(),
            source_ts: 1_790_056_800_000,
            ct: Some(Number::integer(40)),
            ..Head::default()
        };
        let point = |name: &str, kind, json| Point {
            name: name.into(),
            kind,
            value: serde_json::from_str(json).unwrap(),
            unit: None,
            keep: Keep::Always,
        };
        let points = [point("p", Kind::Double, "0.5"), point("clock", Kind::String, r#""\"\\""#)];
        let rest = r#"ct=40,gatewayId="g",runId="r",seq=7i 1790056800000"#;
        assert_eq!(
            render(&points.each_ref().map(|point| Row::Sample(&head, point))).unwrap(),
            format!(
                "telemetry,deviceId=a\\,b\\=c,point=p,tenantId=t\\ 1 p=0.5,{rest}499992\n\
                 telemetry,deviceId=a\\,b\\=c,point=clock,tenantId=t\\ 1 clock_value=\"\\\"\\\\\",{rest}490147\n"
            )
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn equal_values_share_a_slot_and_near_ones_never(
            digits: i64, exponent in -30..30i16, zeros in 0..9u32, step in 1..999_983i128,
        ) {
            let (digits, slot) = (i128::from(digits), |a, b| number_slot(Number::new(a, b)));
            let padded = slot(digits * 10i128.pow(zeros), exponent - zeros as i16);
            prop_assert_eq!(slot(digits, exponent), padded);
            prop_assert_ne!(slot(digits + step, exponent), padded);
        }
    }
}
