//! `GET /v1/series`: one point's history, reduced to what a chart can show.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use metergate_support::clock::unix_ms;
use metergate_telemetry::points::{covering, item_of};
use metergate_telemetry::{Number, Value};
use metergate_text::text;
use serde::Serialize;

use super::asked::{Asked, Time};
use super::history::{Sample, read_samples};
use super::ratio::ratio_of;
use super::{Hub, tenant_of};
use crate::config::Grant;
use crate::directory::Described;
use crate::parts::Parts;
use crate::refusal::Refusal;
use crate::store::Range;

const DEFAULT_SPANS: usize = 500;
const ROWS_A_READ: usize = 5000;
/// A month of polls every 15 s.
const MAX_READS: usize = 40;
const MAX_MARKS: usize = 1000;
/// A pause is a gap if it is so many times as long as the usual pause on either side of it.
const GAP_FACTOR: f64 = 2.5;
const NEIGHBOURS: usize = 5;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    unit: Option<Arc<str>>,
    from_ts: i64,
    /// Earlier than was asked for if there is `more`.
    to_ts: i64,
    more: bool,
    /// Its values are as the meter gave them, although transformers change them.
    before_ratio: bool,
    spans: Vec<Span>,
    gaps: Vec<Gap>,
    changes: Vec<Change>,
}

/// Samples that lie close together. `ts` and `value` are the last one's.
#[derive(Serialize)]
struct Span {
    ts: i64,
    value: f64,
    min: f64,
    max: f64,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Gap {
    from_ts: i64,
    to_ts: i64,
}

#[derive(Serialize)]
struct Change {
    ts: i64,
    previous: Metering,
    current: Metering,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metering {
    meter_id: Option<String>,
    ct: Option<Value>,
    pt: Option<Value>,
}

pub(super) async fn get(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    let tenant = grant.scope(asked.id("tenantId")?)?;
    let (Some(id), Some(point), Some(from)) =
        (asked.id("deviceId")?, asked.id("point")?, asked.time("from")?)
    else {
        return Err(Refusal::bad(text!(
            "it needs a `deviceId`, a `point` and `from`",
            "缺少 `deviceId`、`point` 或 `from`"
        )));
    };
    let to = asked.time("to")?.unwrap_or(Time::Instant(unix_ms()));
    let spans = asked.limit()?.unwrap_or(DEFAULT_SPANS);
    asked.end()?;
    hub.query(&grant, move |parts| {
        let device = parts.directory.device(&tenant_of(parts, tenant, Some(&id))?, &id);
        let device = device.map_err(Refusal::catalog)?.ok_or(Refusal::UnknownDevice)?;
        let [from, to] = [from, to].map(|it| it.at(&device.timezone));
        if from >= to {
            return Err(Refusal::bad(text!("`from` is not before `to`", "`from` 必须早于 `to`")));
        }
        let series = Series::read(parts, &device, point, [from, to], spans);
        Ok(Json(series.map_err(Refusal::store)?).into_response())
    })
    .await
}

impl Series {
    fn read(
        parts: &Parts,
        device: &Described,
        point: String,
        [from, to]: [i64; 2],
        spans: usize,
    ) -> anyhow::Result<Self> {
        let (ids, names) = ([device.billing.id.clone()], [point]);
        let (mut series, mut next) = (Self { from_ts: from, ..Self::default() }, Some(from));
        let (mut values, mut metering) = (Vec::new(), None);
        for _ in 0..MAX_READS {
            let Some(from) = next.filter(|it| *it < to) else { break };
            let range = Range::of(&device.tenant, &ids).between(from, to);
            let range = Range { names: &names, limit: Some(ROWS_A_READ), ..range };
            let found = read_samples(&parts.store, range)?;
            for sample in found.items {
                let ts = sample.head.source_ts;
                series.follow(&mut metering, Metering::of(device, &sample), ts);
                values.extend(series.value_of(sample, metering.as_ref()).map(|it| (ts, it)));
            }
            next = found.next;
        }
        series.to_ts = next.map_or(to, |it| it.min(to));
        series.more = series.to_ts < to;
        let times = Vec::from_iter(values.iter().map(|it| it.0));
        series.gaps = gaps(&times, [from, series.to_ts.min(unix_ms())]);
        series.reduce(&values, spans);
        Ok(series)
    }

    fn follow(&mut self, held: &mut Option<Metering>, mut current: Metering, ts: i64) {
        if let Some(previous) = held.take() {
            // A meter whose number is not known, as just after a start, is no other meter.
            current.meter_id = current.meter_id.or(previous.meter_id.clone());
            let has_changed = (&previous.ct, &previous.pt) != (&current.ct, &current.pt)
                || (previous.meter_id.is_some() && previous.meter_id != current.meter_id);
            if has_changed && self.changes.len() < MAX_MARKS {
                self.changes.push(Change { ts, previous, current: current.clone() });
            }
        }
        *held = Some(current);
    }

    /// A register stays as on the meter's display, since its product with a ratio means nothing.
    fn value_of(&mut self, sample: Sample, metering: Option<&Metering>) -> Option<f64> {
        let number = match sample.value {
            Value::Number(number) => number,
            Value::Bool(state) => Number::integer(state.into()),
            Value::Text(_) => return None,
        };
        let ratios =
            metering.map_or([None; 2], |it| [&it.ct, &it.pt].map(|it| it.as_ref()?.number()));
        let ratio = ratio_of(&sample.point, sample.unit.as_deref(), ratios);
        let is_register = covering(&sample.point).any(|it| item_of(it) == Some("energy"));
        let factor = ratio.filter(|it| !is_register || *it == Number::integer(1));
        self.before_ratio |= factor.is_none();
        self.unit = sample.unit.or(self.unit.take());
        Some(number.checked_mul(factor.unwrap_or(Number::integer(1)))?.to_f64())
    }

    /// No span reaches across a gap or a change.
    fn reduce(&mut self, values: &[(i64, f64)], spans: usize) {
        let width = (self.to_ts - self.from_ts) / spans as i64 + 1;
        let place = |ts: i64| {
            let gaps = self.gaps.partition_point(|it| it.to_ts <= ts);
            ((ts - self.from_ts) / width, gaps, self.changes.partition_point(|it| it.ts <= ts))
        };
        let spans = values.chunk_by(|a, b| place(a.0) == place(b.0)).map(|close| {
            let ((ts, value), all) = (close[close.len() - 1], close.iter().map(|it| it.1));
            Span {
                ts,
                value,
                min: all.clone().fold(value, f64::min),
                max: all.fold(value, f64::max),
            }
        });
        self.spans = spans.collect();
    }
}

impl Metering {
    /// Dated meters outrank what a record says, as in a bill.
    fn of(device: &Described, Sample { head, .. }: &Sample) -> Self {
        let (meter_id, ratios) = match device.billing.meter_at(head.source_ts) {
            Some(_) if device.billing.is_primary_at(head.source_ts) => (&head.meter_id, [None; 2]),
            Some(meter) if meter.number.is_some() => (&meter.number, [meter.ct, meter.pt]),
            Some(meter) => (&head.meter_id, [meter.ct, meter.pt]),
            None => (&head.meter_id, [head.ct, head.pt]),
        };
        let [ct, pt] = ratios.map(|ratio| {
            ratio.map(Number::plain).filter(|it| *it != Number::integer(1)).map(Value::Number)
        });
        Self { meter_id: meter_id.clone(), ct, pt }
    }
}

/// The hub does not know how often a device is read, so it goes by the samples around each pause.
fn gaps(times: &[i64], [from, to]: [i64; 2]) -> Vec<Gap> {
    let pauses = Vec::from_iter(times.windows(2).map(|it| it[1] - it[0]));
    let usual = |near: &[i64]| {
        let mut near = near.to_vec();
        near.sort_unstable();
        near.get(near.len() / 2).copied()
    };
    let edges = Vec::from_iter([from].into_iter().chain(times.iter().copied()).chain([to]));
    let found = edges.windows(2).enumerate().filter(|(at, ends)| {
        // The pause that ends at `times[at]` is `pauses[at - 1]`.
        let before = &pauses[at.saturating_sub(1 + NEIGHBOURS)..at.saturating_sub(1)];
        let after = pauses.get(*at..pauses.len().min(at + NEIGHBOURS)).unwrap_or_default();
        let longest = usual(before).max(usual(after));
        longest.is_some_and(|it| (ends[1] - ends[0]) as f64 > GAP_FACTOR * it.max(1000) as f64)
    });
    found.map(|(_, ends)| Gap { from_ts: ends[0], to_ts: ends[1] }).take(MAX_MARKS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gaps_in(minutes: &[i64], [from, to]: [i64; 2]) -> Vec<[i64; 2]> {
        let times = Vec::from_iter(minutes.iter().map(|it| it * 60_000));
        let found = gaps(&times, [from * 60_000, to * 60_000]);
        found.iter().map(|it| [it.from_ts / 60_000, it.to_ts / 60_000]).collect()
    }

    #[test]
    fn a_long_pause_is_a_gap_and_so_are_the_empty_ends() {
        assert_eq!(gaps_in(&[1, 2, 3, 9, 10, 11], [0, 12]), [[3, 9]]);
        assert_eq!(gaps_in(&[5, 6, 7], [0, 20]), [[0, 5], [7, 20]]);
    }

    #[test]
    fn a_new_interval_or_one_lost_poll_is_no_gap() {
        assert!(gaps_in(&[0, 60, 120, 180, 240, 241, 242, 243, 244], [0, 245]).is_empty());
        assert!(gaps_in(&[1, 2, 4, 5, 6], [0, 7]).is_empty());
        assert!(gaps_in(&[], [0, 7]).is_empty() && gaps_in(&[3], [0, 70]).is_empty());
    }
}
