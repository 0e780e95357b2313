//! Checks each poll of a total against its course, and keeps those that a report will need.

use metergate_consumption::{
    Course, Finding, Kind, Movement, STAND_IN_LIMIT_MS, Sample, Seen, total_of,
};
use metergate_telemetry::{Number, Value};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{MAX_REGISTER_EVENTS_A_DAY, Metering, Place, stand_ins};
use crate::closings::Role;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Registers {
    meter: Option<String>,
    ratios: [Option<Number>; 2],
    courses: Vec<Followed>,
}

#[derive(Serialize, Deserialize)]
struct Followed {
    total: String,
    #[serde(flatten)]
    course: Course,
    /// Of the last poll that was kept as a stand-in.
    #[serde(skip)]
    kept_ts: i64,
}

impl Metering {
    /// `is_closing` is for the poll at midnight.
    pub(super) fn check_registers(
        &mut self,
        place: Place<'_>,
        mut sample: Sample,
        is_closing: bool,
    ) {
        let totals = sample.values.iter().filter(|it| total_of(&it.0).is_some_and(|it| it.1 == 0));
        let (totals, ts) = (Vec::from_iter(totals.cloned()), sample.source_ts);
        let last_ts =
            |(total, _): &(String, _)| self.registers.course(total).map(|it| it.course.last.ts);
        let previous_times = Vec::from_iter(totals.iter().map(last_ts));
        let is_overtaken = |previous: &i64| (1..=STAND_IN_LIMIT_MS).contains(&(previous - ts));
        if totals.is_empty() || previous_times.iter().flatten().any(is_overtaken) {
            return stand_ins::keep_unchecked(place, &sample);
        }
        let (mut is_proof, mut first_sound) = (self.note_change(place, &sample), None);
        for ((total, value), previous_ts) in totals.iter().zip(previous_times) {
            match self.check_total(place, &sample, total, *value) {
                Finding::Suspect(_) => {
                    sample.values.retain(|it| total_of(&it.0).is_none_or(|it| it.0 != total))
                }
                finding => {
                    is_proof |= matches!(finding, Finding::BorneOut(_));
                    first_sound.get_or_insert((total, previous_ts));
                }
            }
        }
        if is_proof {
            self.keep(place, &sample, Role::Proof, 0);
        }
        let Some((total, previous_ts)) = first_sound else { return };
        let Some(course) = self.registers.course(total) else { return };
        let previous_ts = previous_ts.filter(|_| !is_closing);
        if let Some(instant) = stand_ins::instant_for(place, ts, previous_ts, course.kept_ts) {
            course.kept_ts = ts;
            self.keep(place, &sample, Role::Near, instant);
        }
    }

    fn check_total(
        &mut self,
        place: Place<'_>,
        sample: &Sample,
        total: &str,
        value: Number,
    ) -> Finding {
        let now = Seen { ts: sample.source_ts, value, doubtful: sample.has_doubtful_time };
        let Some(Followed { course, .. }) = self.registers.course(total) else {
            self.registers.courses.reserve_exact(1);
            self.registers.courses.push(Followed {
                total: total.to_owned(),
                course: Course::new(now),
                kept_ts: 0,
            });
            self.must_save = true;
            return Finding::Follows;
        };
        let previous = course.last.value;
        let finding =
            course.follow(place.device.point.billing.register(total, sample.ratios, now.ts), now);
        match finding {
            Finding::Follows => {}
            Finding::Suspect(movement) => {
                let event = match movement {
                    Movement::RolledOver(_) => "register_rollover",
                    Movement::Fell => "register_decreased",
                    _ => "register_jump",
                };
                self.turn_the_day(place);
                self.today.register_events = self.today.register_events.saturating_add(1);
                if self.today.register_events <= MAX_REGISTER_EVENTS_A_DAY {
                    let [previous, current] = [previous, value].map(Value::Number);
                    self.events.push((
                        event,
                        json!({ "point": total, "previous": previous, "current": current }),
                    ));
                }
            }
            Finding::BorneOut(pair) => {
                for seen in &pair {
                    self.keep(place, &self.registers.sample(total, seen), Role::Proof, 0);
                }
                self.must_save = true;
            }
        }
        finding
    }

    /// Tells whether the meter or its ratio is another than before.
    fn note_change(&mut self, place: Place<'_>, sample: &Sample) -> bool {
        let old = &self.registers;
        let last_ts = old.courses.first().map_or(i64::MAX, |it| it.course.last.ts);
        let is_dated_swap = [last_ts, sample.source_ts]
            .map(|ts| place.device.point.billing.is_replaced_after(ts))
            == [true, false];
        let is_new_meter = is_dated_swap
            || old.meter.as_ref().zip(sample.meter_id.as_ref()).is_some_and(|(a, b)| a != b);
        let has_changed = !old.courses.is_empty() && (is_new_meter || old.ratios != sample.ratios);
        for Followed { total, course, .. } in old.courses.iter().filter(|_| has_changed) {
            self.keep(place, &old.sample(total, &course.last), Role::Proof, 0);
        }
        if is_new_meter {
            self.registers = Registers::default();
        }
        self.registers.ratios = sample.ratios;
        if sample.meter_id.is_some() {
            self.registers.meter.clone_from(&sample.meter_id);
        }
        self.must_save |= has_changed;
        has_changed
    }
}

impl Registers {
    fn course(&mut self, total: &str) -> Option<&mut Followed> {
        self.courses.iter_mut().find(|it| it.total == total)
    }

    fn sample(&self, total: &str, seen: &Seen) -> Sample {
        Sample {
            kind: Kind::Poll,
            source_ts: seen.ts,
            read_ts: None,
            meter_id: self.meter.clone(),
            ratios: self.ratios,
            is_assumed: false,
            has_doubtful_time: seen.doubtful,
            values: vec![(total.to_owned(), seen.value)],
        }
    }
}
