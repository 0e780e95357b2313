//! One row for each cumulative point and step.

use std::collections::BTreeSet;

use metergate_telemetry::{Number, points};
use serde::Serialize;

use crate::device::{rank, same_ratios};
use crate::output::{exact, exact_or_null};
use crate::series::{Series, Value};
use crate::stretches::{Service, Stretch, services};
use crate::{Device, Flag, MAIN_TOTALS, Movement, Noted, STAND_IN_LIMIT_MS, Sample, total_of};

/// A poll this near its instant is as good as a freeze.
const PUNCTUAL_MS: u64 = 60_000;
/// A concentrator needs some time to get round its meters.
const LATE_MS: u64 = 3 * 3_600_000;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub device_id: String,
    pub name: Option<String>,
    pub point: String,
    pub unit: &'static str,
    pub from_ts: i64,
    pub to_ts: i64,
    #[serde(serialize_with = "exact_or_null")]
    pub consumption: Option<Number>,
    pub flags: BTreeSet<Flag>,
    pub segments: Vec<Segment>,
}

/// The part of a row with one meter at one ratio. Its times are those of its readings.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Segment {
    pub meter_id: Option<String>,
    pub from_ts: i64,
    pub to_ts: i64,
    #[serde(serialize_with = "exact_or_null")]
    pub opening: Option<Number>,
    #[serde(serialize_with = "exact_or_null")]
    pub closing: Option<Number>,
    #[serde(serialize_with = "exact")]
    pub ratio: Number,
    #[serde(serialize_with = "exact_or_null")]
    pub consumption: Option<Number>,
}

/// `samples` are in the order in which they came, and should reach a few days beyond `bounds`, which
/// are the ends of the steps. `doubts` are the times of events that flag a row.
pub fn rows(
    device: &Device,
    samples: Vec<Sample>,
    doubts: &[(i64, Flag)],
    bounds: &[i64],
) -> Vec<Row> {
    let points = points_of(device, &samples);
    let main = MAIN_TOTALS.into_iter().find(|total| points.iter().any(|it| it == total));
    let doubts = &[doubts, &unlisted_meters(device, &samples, bounds)].concat();
    let (services, mut by_step) =
        (services(device, samples), vec![Vec::new(); bounds.len().saturating_sub(1)]);
    for point in &points {
        let series = Vec::from_iter(services.iter().map(|service| {
            // The smallest ratio lets the register count fastest.
            let registers =
                service.stretches.iter().map(|it| device.register(point, it.ratios, it.from_ts));
            let register = registers.max_by(|a, b| a.max_rate.total_cmp(&b.max_rate));
            Series::of(
                service,
                point,
                main == Some(point),
                register.expect("a service has a stretch"),
            )
        }));
        for (step, rows) in bounds.windows(2).zip(&mut by_step) {
            let mut row = Row::new(device, point, step[0], step[1]);
            row.note_doubts(doubts);
            row.note_changes(&services);
            for (service, series) in services.iter().zip(&series) {
                row.note_doubts(&series.doubts);
                service.stretches.iter().for_each(|stretch| row.add(device, stretch, series));
            }
            let is_known = !row.flags.iter().any(|flag| flag.leaves_no_figure());
            row.consumption =
                sum(row.segments.iter().map(|it| it.consumption)).filter(|_| is_known);
            rows.push(row);
        }
    }
    let total = |row: &Row| total_of(&row.point).map(|it| it.0);
    for rows in &mut by_step {
        rows.chunk_by_mut(|a, b| total(a) == total(b)).for_each(compare_tariffs);
    }
    by_step.into_iter().flatten().collect()
}

/// Nothing before the first of the dated meters is billed. If another meter was read then, or this one
/// in a step that is billed nothing at all, the list has most likely lost its beginning.
fn unlisted_meters(device: &Device, samples: &[Sample], bounds: &[i64]) -> Vec<(i64, Flag)> {
    let Some(first) = device.meters.first() else { return Vec::new() };
    let first_step = bounds.iter().rfind(|it| **it <= first.from_ts);
    let is_unlisted = |it: &&Sample| {
        let is_steps_before = first_step.is_some_and(|start| it.at() < start - STAND_IN_LIMIT_MS);
        it.at() < first.from_ts
            && !it.is_assumed
            && (it.meter_id != first.number || is_steps_before)
    };
    samples.iter().filter(is_unlisted).map(|it| (it.at(), Flag::MeterMismatch)).collect()
}

fn points_of(device: &Device, samples: &[Sample]) -> Vec<String> {
    let mut points = BTreeSet::new();
    points.extend(samples.iter().flat_map(|it| &it.values).map(|it| it.0.as_str()));
    points.extend(device.totals.iter().map(|it| it.name).filter(|it| MAIN_TOTALS.contains(it)));
    for noted in device.meters.iter().flat_map(|it| [&it.opening, &it.closing]) {
        if let Noted::ByPoint(values) = noted {
            points.extend(values.iter().map(|it| it.0.as_str()));
        }
    }
    let ranked = BTreeSet::from_iter(points.into_iter().filter_map(|it| Some((rank(it)?, it))));
    ranked.into_iter().map(|(_, point)| point.to_owned()).collect()
}

pub(crate) fn sum(mut parts: impl Iterator<Item = Option<Number>>) -> Option<Number> {
    parts.try_fold(Number::integer(0), |sum, part| sum.checked_add(part?))
}

impl Row {
    fn new(device: &Device, point: &str, from_ts: i64, to_ts: i64) -> Self {
        Self {
            device_id: device.id.clone(),
            name: device.name.clone(),
            point: point.to_owned(),
            unit: points::meaning(point).map_or("", |(meaning, _)| meaning.unit),
            from_ts,
            to_ts,
            consumption: None,
            flags: BTreeSet::new(),
            segments: Vec::new(),
        }
    }

    fn note_doubts(&mut self, doubts: &[(i64, Flag)]) {
        let range = self.from_ts - STAND_IN_LIMIT_MS..=self.to_ts + STAND_IN_LIMIT_MS;
        self.flags.extend(doubts.iter().filter(|it| range.contains(&it.0)).map(|it| it.1));
    }

    fn note_changes(&mut self, services: &[Service<'_>]) {
        let all = services.iter().flat_map(|it| it.stretches.iter().enumerate());
        for ((_, old), (index, new)) in all.clone().zip(all.skip(1)) {
            if old.to_ts < self.to_ts && new.from_ts > self.from_ts {
                let flags = [
                    (index == 0, Flag::MeterChanged),
                    (!same_ratios(old.ratios, new.ratios), Flag::RatioChanged),
                    (old.to_ts < new.from_ts, Flag::MissingSwapReading),
                ];
                self.flags.extend(flags.into_iter().filter(|it| it.0).map(|it| it.1));
            }
        }
    }

    fn add(&mut self, device: &Device, stretch: &Stretch<'_>, series: &Series<'_>) {
        let (from_ts, to_ts) = (self.from_ts.max(stretch.from_ts), self.to_ts.min(stretch.to_ts));
        if from_ts >= to_ts {
            return;
        }
        let limit = device.stand_in_limit_ms();
        let first = series.at(from_ts, limit);
        let last = series.at(to_ts, limit).filter(|last| first.is_none_or(|first| first < *last));
        let follows_another = from_ts == stretch.from_ts
            && device.meters.first().is_none_or(|it| it.from_ts < from_ts);
        let ends = [
            (
                first,
                from_ts,
                if follows_another { Flag::MissingSwapReading } else { Flag::MissingOpening },
            ),
            (
                last,
                to_ts,
                if to_ts == stretch.to_ts {
                    Flag::MissingSwapReading
                } else {
                    Flag::MissingClosing
                },
            ),
        ];
        let [opening, closing] = ends.map(|(index, instant, missing)| {
            let value = index.map(|index| series.values[index]);
            match value {
                Some(value) => self.note_end(&value, instant),
                None => drop(self.flags.insert(missing)),
            }
            value
        });
        self.flags
            .extend(first.zip(last).and_then(|(first, last)| series.doubt_of_opening(first, last)));
        let ratio = device.register(&self.point, stretch.ratios, stretch.from_ts).ratio;
        let counted = first
            .zip(last)
            .and_then(|(first, last)| self.count(series, &series.values[first..=last]));
        let sampled = || opening.or(closing)?.sample?.meter_id.clone();
        self.segments.push(Segment {
            meter_id: stretch.meter_id.clone().or_else(sampled),
            from_ts: opening.map_or(from_ts, |it| it.at),
            to_ts: closing.map_or(to_ts, |it| it.at),
            opening: opening.map(|it| it.number),
            closing: closing.map(|it| it.number),
            ratio,
            consumption: counted.and_then(|it| it.checked_mul(ratio)),
        });
    }

    fn note_end(&mut self, value: &Value<'_>, instant: i64) {
        let is_late = |it: &Sample| {
            let is_off = it.source_ts.abs_diff(value.at) > STAND_IN_LIMIT_MS as u64;
            is_off || it.read_ts.is_some_and(|read| read.abs_diff(value.at) > LATE_MS)
        };
        let flags = [
            (value.at.abs_diff(instant) > PUNCTUAL_MS, Flag::NotFrozen),
            (value.is_corrected, Flag::Corrected),
            (value.sample.is_some_and(|it| it.is_assumed), Flag::Assumed),
            (value.sample.is_some_and(|it| it.has_doubtful_time), Flag::ClockDoubtful),
            (value.sample.is_some_and(is_late), Flag::ReadLate),
        ];
        self.flags.extend(flags.into_iter().filter(|it| it.0).map(|it| it.1));
    }

    fn count(&mut self, series: &Series<'_>, values: &[Value<'_>]) -> Option<Number> {
        let steps = Vec::from_iter(values.windows(2).map(|pair| {
            let (counted, flag) = match series.movement(&pair[0], &pair[1]) {
                Movement::Counted(counted) => (Some(counted), None),
                Movement::RolledOver(counted) => (Some(counted), Some(Flag::Rollover)),
                Movement::Jumped(counted) => (Some(counted), Some(Flag::Jump)),
                Movement::Fell => (None, Some(Flag::Decreased)),
            };
            self.flags.extend(flag);
            counted
        }));
        sum(steps.into_iter())
    }
}

/// Of one step's rows for a total and then its tariffs.
fn compare_tariffs(rows: &mut [Row]) {
    let [total, tariffs @ ..] = rows else { return };
    if total_of(&total.point).is_none_or(|it| it.1 > 0) {
        return;
    }
    // A tariff can count past its old value before it is next sampled.
    for tariff in tariffs.iter_mut().filter(|_| total.flags.contains(&Flag::Decreased)) {
        tariff.flags.insert(Flag::Decreased);
        tariff.consumption = None;
    }
    let last_digits = tariffs.iter().flat_map(|it| &it.segments).map(|it| {
        Number::new(1, it.opening?.exponent.max(it.closing?.exponent)).checked_mul(it.ratio)
    });
    let differs = || {
        let miss = sum(tariffs.iter().map(|it| it.consumption))?.checked_sub(total.consumption?)?;
        Some(
            sum(last_digits)?.checked_sub(Number::new(miss.digits.abs(), miss.exponent))?.digits
                < 0,
        )
    };
    if tariffs.len() > 1 && differs() == Some(true) {
        rows.iter_mut().for_each(|row| row.flags.extend([Flag::TariffsDiffer]));
    }
}
