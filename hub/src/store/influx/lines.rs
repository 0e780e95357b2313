//! Rows in InfluxDB's line protocol. What is stored is a format: a row's measurement, tags and
//! time must stay as they are, or a resend would be stored a second time.
//!
//! InfluxDB keeps one row to a series and a nanosecond, so a row's slot is its nanoseconds.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use metergate_support::clock::unix_ms;
use metergate_telemetry::{Number, Value};
use serde_json::value::RawValue;

use super::fields::Fields;
use crate::record::{Head, Point, Reading, SLOTS, text_slot};
use crate::store::{Row, Table};

/// Above every other, so that `last()` gives this row and not one of the first release.
pub(super) const FROZEN_SLOT: u64 = 999_999;
/// The protocol has no escape for a backslash in a name. No id has a control character like this.
pub(super) const BACKSLASH: &str = "\u{1f}";
/// A double gives back any decimal of 15 digits.
const MOST_EXACT_DIGITS: u128 = 999_999_999_999_999;
const HOUR_MS: i64 = 3_600_000;

pub(super) fn measurement(table: Table) -> &'static str {
    match table {
        Table::Polls | Table::Frozen => "telemetry",
        Table::Notes => "hub_notes",
        other => other.name(),
    }
}

pub(super) fn name_tag(table: Table) -> &'static str {
    match table {
        Table::Polls | Table::Frozen => "point",
        Table::Events => "event",
        _ => "role",
    }
}

/// A poll from before `released_until` gets its slot as the first release gave it, from its value.
pub(super) fn of_readings(
    table: Table,
    readings: &[Reading],
    fields: &mut Fields,
    released_until: i64,
) -> Vec<String> {
    let (mut lines, is_frozen) = (Vec::new(), table == Table::Frozen);
    for Reading { head, points } in readings {
        let (common, own_slot) = (Line::common(head, is_frozen), head.slot());
        for point in points {
            let mut line = Line::series(table, [&head.tenant_id, &head.device_id, &point.name]);
            line.sample(&fields.choose(point), point, is_frozen);
            line.0 += &common.0;
            let slot = match &point.value {
                _ if is_frozen => FROZEN_SLOT,
                _ if head.source_ts >= released_until => own_slot,
                Value::Number(number) => number_slot(*number),
                Value::Bool(state) => u64::from(*state),
                Value::Text(text) => text_slot(text),
            };
            lines.push(line.end(head.source_ts, slot));
        }
    }
    lines
}

pub(super) fn of_row(table: Table, row: &Row) -> anyhow::Result<String> {
    let mut line = Line::series(table, [&row.tenant, &row.device, &row.name]);
    if !matches!(table, Table::Events | Table::Gaps) {
        line.text("body", &row.body);
        // A note is dated now, so that a retention policy takes only one that nothing renews.
        let ts = if table == Table::Notes { unix_ms() / HOUR_MS * HOUR_MS } else { row.ts };
        return Ok(line.end(ts, row.slot));
    }
    for (name, json) in row.parse::<BTreeMap<String, Box<RawValue>>>()? {
        match (&*name, json.get()) {
            ("sourceTs" | "event", _) => {}
            ("detail", json) => line.text("detail", if json == "null" { "{}" } else { json }),
            (_, "null") => {}
            ("ct" | "pt" | "assumed", json) => line.put(format_args!("{name}={json},")),
            (_, json) if json.starts_with('"') => {
                line.text(&name, &serde_json::from_str::<String>(json)?)
            }
            (_, json) => line.put(format_args!("{name}={json}i,")),
        }
    }
    Ok(line.end(row.ts, row.slot))
}

/// Each field ends with a comma.
#[derive(Default)]
struct Line(String);

impl Line {
    fn series(table: Table, [tenant, device, name]: [&str; 3]) -> Self {
        let mut line = Self(String::with_capacity(256) + measurement(table));
        for (tag, value) in [("deviceId", device), (name_tag(table), name), ("tenantId", tenant)] {
            if !value.is_empty() {
                line.0.extend([",", tag, "="]);
                line.name(value);
            }
        }
        line.0.push(' ');
        line
    }

    /// A second write of a row keeps the fields that it lacks. So with `is_whole` none is left out.
    fn common(head: &Head, is_whole: bool) -> Self {
        let mut line = Self::default();
        for (name, ratio) in [("ct", head.ct), ("pt", head.pt)] {
            ratio
                .or(is_whole.then_some(Number::integer(1)))
                .inspect(|ratio| line.put(format_args!("{name}={ratio},")));
        }
        for (name, text) in
            [("meterId", &head.meter_id), ("clock", &head.clock), ("timeFrom", &head.time_from)]
        {
            text.as_deref().or(is_whole.then_some("")).inspect(|text| line.text(name, text));
        }
        for (name, ts) in [("readTs", head.read_ts), ("ingestTs", head.ingest_ts)] {
            ts.or(is_whole.then_some(0)).inspect(|ts| line.put(format_args!("{name}={ts}i,")));
        }
        if is_whole || head.assumed {
            line.put(format_args!("assumed={},", head.assumed));
        }
        line.text("gatewayId", &head.gateway_id);
        line.text("runId", &head.run_id);
        line.put(format_args!("seq={}i,", head.seq));
        line
    }

    fn sample(&mut self, field: &str, point: &Point, is_whole: bool) {
        self.name(field);
        match &point.value {
            Value::Number(number) if point.is_long => self.put(format_args!("={number}i,")),
            Value::Number(number) => self.put(format_args!("={number},")),
            Value::Bool(state) => self.put(format_args!("={state},")),
            Value::Text(text) => self.text("", text),
        }
        let loses_digits = |it: &Number| {
            it.digits.unsigned_abs() > MOST_EXACT_DIGITS || it.exponent > 0 || it.plain() != *it
        };
        let exact = point.value.number().filter(|it| is_whole || loses_digits(it));
        let exact = exact.map(|it| {
            if it.exponent > 0 {
                format!("{}e{}", { it.digits }, it.exponent)
            } else {
                it.to_string()
            }
        });
        for (name, text) in [("exact", exact.as_deref()), ("unit", point.unit.as_deref())] {
            text.or(is_whole.then_some("")).inspect(|text| self.text(name, text));
        }
    }

    fn end(mut self, ts: i64, slot: u64) -> String {
        self.0.pop();
        // No product, so that nothing overflows.
        match ts {
            0 => self.put(format_args!(" {slot}\n")),
            _ => self.put(format_args!(" {ts}{slot:06}\n")),
        }
        self.0
    }

    fn name(&mut self, name: &str) {
        self.escaped(&name.replace('\\', BACKSLASH), &[',', '=', ' ']);
    }

    fn text(&mut self, name: &str, text: &str) {
        self.0.extend([name, "=\""]);
        self.escaped(text, &['"', '\\']);
        self.0 += "\",";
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

/// The value modulo a prime. Trailing zeros make no difference.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_from_before_the_upgrade_lands_on_the_row_of_the_first_release() {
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
        let point = |name: &str, json| Point {
            name: name.into(),
            value: serde_json::from_str(json).unwrap(),
            unit: None,
            is_long: false,
        };
        let reading = Reading {
            head: head.into(),
            points: vec![point("p", "0.5"), point("clock", r#""\"\\""#)],
        };
        let rest = r#"ct=40,gatewayId="g",runId="r",seq=7i 1790056800000"#;
        assert_eq!(
            of_readings(Table::Polls, &[reading], &mut Fields::default(), i64::MAX).concat(),
            format!(
                "telemetry,deviceId=a\\,b\\=c,point=p,tenantId=t\\ 1 p=0.5,{rest}499992\n\
                 telemetry,deviceId=a\\,b\\=c,point=clock,tenantId=t\\ 1 clock_value=\"\\\"\\\\\",{rest}490147\n"
            )
        );
    }
}
