//! What every reading passes on its way to the journal: it gets the meter and ratio of its time, is
//! checked against the readings before it, and is kept if a report will need it.

mod alarms;
mod attribution;
mod registers;
mod stand_ins;

use std::sync::Arc;
use std::time::Duration;

use metergate_consumption::{Flag, GREATEST_SKEW_MS, Kind, Sample, midnights_around, total_of};
use metergate_journal::{Entry, NoteChange, Space};
use metergate_support::clock::FIRST_PLAUSIBLE_MS;
use metergate_telemetry::{Number, Origin, PointNames, Reading, Value};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use self::alarms::Alarms;
use self::attribution::Tenures;
use self::registers::Registers;
use crate::closings::Role;
use crate::driver_context::DriverContext;
use crate::link::ExchangeCounts;
use crate::settings::Device;
use crate::status::LinkStats;

/// By device.
const SPACE: Space = "metering";
const SAVE_INTERVAL: Duration = Duration::from_hours(1);
const DAY_MS: i64 = 86_400_000;
/// In kW. An idle meter may show a digit either way.
const REVERSE_POWER: Number = Number::new(-1, -2);
const MAX_REGISTER_EVENTS_A_DAY: u32 = 100;

/// One device's. It is saved every hour, at a stop, and with each of its events.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metering {
    tenures: Tenures,
    registers: Registers,
    alarms: Alarms,
    /// The events that repeat daily while their cause lasts.
    standing: Vec<Standing>,
    /// The number in its `meter_number` point, for a protocol that gives none.
    told_number: Option<String>,
    has_skewed_clock: bool,
    today: Today,
    #[serde(skip)]
    saved: Option<Instant>,
    #[serde(skip)]
    must_save: bool,
    /// The last list of names that had nothing to check.
    #[serde(skip)]
    plain_names: Option<PointNames>,
    #[serde(skip)]
    last_origin: Option<Arc<Origin>>,
    #[serde(skip)]
    events: Vec<(&'static str, serde_json::Value)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Today {
    midnights: [i64; 2],
    counts: ExchangeCounts,
    register_events: u32,
}

#[derive(Serialize, Deserialize)]
struct Standing {
    key: String,
    flag: Option<Flag>,
    ts: i64,
}

/// What [`Metering`] works with.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) device: &'a Device,
    pub(crate) context: &'a DriverContext,
}

impl Metering {
    pub(crate) fn load(Place { device, context }: Place<'_>) -> Self {
        let mut loaded: Self = context.journal.note(SPACE, device.id()).unwrap_or_default();
        loaded.alarms.forget_all_but(&device.point.alarms);
        // What the file now says may have mended them.
        loaded.standing.retain(|it| it.flag.is_none());
        Self { saved: Some(Instant::now()), ..loaded }
    }

    /// Gives a reading its meter and ratio. Its events and notes are queued at once.
    /// With `is_history`, a live one is a poll at midnight.
    pub(crate) fn take(&mut self, place: Place<'_>, entry: &mut Entry, is_history: bool) {
        let Some(names) = entry.names().cloned() else { return };
        let is_plain = self.plain_names.as_ref().is_some_and(|it| Arc::ptr_eq(it, &names))
            || !names.iter().any(|name| is_checked(place.device, name));
        let reading = if is_plain { None } else { entry.reading().map(|it| it.1) };
        if is_plain {
            self.plain_names = Some(names);
        }
        if let Some(reading) = reading.as_ref().filter(|_| entry.is_live()) {
            self.note_self_description(place, reading.points());
        }
        let is_billable = self.attribute(place, entry);
        if let Some(reading) = reading.filter(|_| is_billable) {
            let (role, sample) = self.sample(entry, &reading, is_history);
            match role {
                Role::Near if entry.is_live() => {
                    self.check_live(place, &reading, sample.source_ts);
                    self.check_registers(place, sample, is_history);
                }
                Role::Near => stand_ins::keep_unchecked(place, &sample),
                _ => self.keep(place, &sample, role, 0),
            }
        }
        self.flush(place, entry.origin());
    }

    /// From its `meter_number`, `ct` and `pt`.
    pub(crate) fn note_self_description<'a>(
        &mut self,
        place: Place<'_>,
        points: impl Iterator<Item = (&'a str, &'a Value)>,
    ) {
        let now = place.context.clock.now().unix_ms;
        let configured = place.device.point.nearest_meter(now);
        for (name, value) in points {
            let expected = match (name, value) {
                ("ct", _) => configured.ct,
                ("pt", _) => configured.pt,
                ("meter_number", _) => {
                    self.told_number =
                        Some(value.to_string()).filter(|it| it.contains(|digit| digit != '0'));
                    continue;
                }
                _ => continue,
            };
            // A meter that leaves the ratio to its reader holds 1.
            let is_set = |found: &Number| found.exceeds(Number::integer(1));
            let found = Some(value).and_then(Value::number).filter(is_set);
            let expected = expected
                .or((!place.device.point.billing.is_primary_at(now)).then_some(Number::integer(1)));
            let differing = expected
                .zip(found)
                .filter(|(expected, found)| expected.normalized() != found.normalized());
            let detail = differing.map(|(expected, found)| json!({ "point": name, "expected": Value::Number(expected), "found": Value::Number(found) }));
            self.stand(place, ("ratio_mismatch", name), Some(Flag::RatioMismatch), detail);
        }
    }

    pub(crate) fn note_clock(&mut self, place: Place<'_>, ahead_ms: i64) {
        self.has_skewed_clock = ahead_ms.unsigned_abs() > GREATEST_SKEW_MS;
        let device_ts = place.context.clock.now().unix_ms.saturating_add(ahead_ms);
        let detail = json!({ "deviceTs": device_ts, "aheadMs": ahead_ms, "asked": true });
        // The platform needs it to doubt the same closings as a report here.
        let is_news = self.has_skewed_clock && !place.device.point.billing.totals.is_empty();
        self.stand(place, ("clock_skew", ""), None, is_news.then_some(detail));
        self.flush(place, &place.device.origin);
    }

    /// Reports the day before, if it has ended.
    pub(crate) fn count(&mut self, place: Place<'_>, counts: ExchangeCounts) {
        self.turn_the_day(place);
        self.today.counts.add(counts);
        self.flush(place, &place.device.origin);
    }

    /// Since midnight.
    pub(crate) fn link_stats(&self) -> Option<LinkStats> {
        self.today.counts.stats()
    }

    pub(crate) fn flush(&mut self, place: Place<'_>, origin: &Arc<Origin>) {
        if self.must_save
            || !self.events.is_empty()
            || self.saved.is_none_or(|it| it.elapsed() >= SAVE_INTERVAL)
        {
            let event = |(name, detail)| place.context.event(origin.clone(), name, &detail);
            let events = std::mem::take(&mut self.events).into_iter().map(event).collect();
            place.context.journal.force_append(events, vec![self.note(place.device)]);
            (self.saved, self.must_save) = (Some(Instant::now()), false);
        }
    }

    /// `None` for a device that has never been asked or heard.
    pub(crate) fn last_note(&self, device: &Device) -> Option<NoteChange> {
        (self.last_origin.is_some() || self.link_stats().is_some()).then(|| self.note(device))
    }

    fn note(&self, device: &Device) -> NoteChange {
        NoteChange::json(SPACE, device.id(), self)
    }

    fn turn_the_day(&mut self, place: Place<'_>) {
        let (now, [from_ts, to_ts]) = (metergate_support::clock::unix_ms(), self.today.midnights);
        if !(from_ts..to_ts).contains(&now) {
            let today = Today {
                midnights: midnights_around(now, &place.context.timezone),
                ..Today::default()
            };
            let stats = std::mem::replace(&mut self.today, today).counts.stats();
            if let Some(stats) = stats.filter(|_| (FIRST_PLAUSIBLE_MS..now).contains(&from_ts)) {
                let mut detail = json!(stats);
                (detail["fromTs"], detail["toTs"]) = (from_ts.into(), to_ts.into());
                self.events.push(("link_stats", detail));
            }
        }
    }

    fn sample(&self, entry: &Entry, reading: &Reading, is_history: bool) -> (Role, Sample) {
        let (times, origin) = (entry.times(), entry.origin());
        let begins = |prefix| reading.names.iter().any(|name| name.starts_with(prefix));
        let (prefix, role) = match entry.is_frozen() {
            true if begins("day_end_") => ("day_end_", Role::Day),
            true if begins("month_end_") => ("month_end_", Role::Month),
            false if is_history && begins("day_end_") => ("day_end_", Role::Near),
            _ => ("", Role::Near),
        };
        let values = reading.points().filter_map(|(name, value)| {
            let name = name.strip_prefix(prefix).filter(|name| total_of(name).is_some())?;
            Some((name.to_owned(), value.number()?))
        });
        let sample = Sample {
            kind: Kind::Poll,
            source_ts: entry.source_ts(),
            read_ts: times.read_ts,
            meter_id: origin.meter_id.clone(),
            ratios: [origin.ct, origin.pt],
            is_assumed: origin.assumed,
            has_doubtful_time: if times.device_ts.is_some() {
                self.has_skewed_clock
            } else {
                !times.synced
            },
            values: values.collect(),
        };
        (role, sample)
    }

    fn check_live(&mut self, place: Place<'_>, reading: &Reading, ts: i64) {
        self.must_save |=
            self.alarms.check(&place.device.point.alarms, reading, ts, &mut self.events);
        let mut powers = reading.points().filter(|(name, _)| is_active_power(name));
        if let Some((point, value)) =
            powers.find(|(_, it)| it.number().is_some_and(|it| REVERSE_POWER.exceeds(it)))
        {
            self.stand(
                place,
                ("reverse_power", ""),
                None,
                Some(json!({ "point": point, "value": value })),
            );
        }
    }

    /// Gives the event once a day while it has a `detail`. Meanwhile every closing gets the flag.
    fn stand(
        &mut self,
        place: Place<'_>,
        (event, subject): (&'static str, &str),
        flag: Option<Flag>,
        detail: Option<serde_json::Value>,
    ) {
        if detail.is_none() && self.standing.is_empty() {
            return;
        }
        let (key, now) = (format!("{event} {subject}"), place.context.clock.now().unix_ms);
        self.standing.retain(|it| {
            it.key != key || (detail.is_some() && (0..DAY_MS).contains(&(now - it.ts)))
        });
        if let Some(detail) = detail.filter(|_| self.standing.iter().all(|it| it.key != key)) {
            self.standing.push(Standing { key, flag, ts: now });
            self.events.push((event, detail));
            flag.inspect(|flag| place.context.closings.doubt(place.device.id(), now, *flag));
        }
    }

    fn keep(&self, place: Place<'_>, sample: &Sample, role: Role, instant: i64) {
        if sample.source_ts >= FIRST_PLAUSIBLE_MS && !sample.values.is_empty() {
            let (closings, id) = (&place.context.closings, place.device.id());
            closings.keep(id, sample, role, instant);
            for standing in self.standing.iter().filter(|it| it.ts <= sample.source_ts) {
                standing.flag.inspect(|flag| closings.doubt(id, sample.source_ts, *flag));
            }
        }
    }
}

fn is_active_power(name: &str) -> bool {
    name.strip_prefix("active_power").is_some_and(|it| matches!(it, "" | "_a" | "_b" | "_c"))
}

fn is_checked(device: &Device, name: &str) -> bool {
    let live =
        ["day_end_", "month_end_"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    total_of(live).is_some()
        || is_active_power(name)
        || matches!(name, "ct" | "pt" | "meter_number")
        || device.point.alarms.iter().any(|it| it.point == name)
}
