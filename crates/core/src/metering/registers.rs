//! Follows each cumulative register from poll to poll. A value that is off its course is suspect
//! until the next one bears it out, so one bad poll is never kept for a report.

use metergate_consumption::{Kind, Movement, Register, STAND_IN_LIMIT_MS, Sample, total_of};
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
    courses: Vec<Course>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Course {
    total: String,
    last: Seen,
    /// Some meters update a register far more rarely than it is polled.
    moved_ts: i64,
    #[serde(skip)]
    suspect: Option<Box<Seen>>,
    /// Of the last poll that was kept as a stand-in.
    #[serde(skip)]
    kept_ts: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Seen {
    ts: i64,
    value: Number,
    /// Its time cannot be compared with a good one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    doubtful: bool,
}

enum Finding {
    Follows,
    /// Of an event.
    Suspect(&'static str),
    /// With the last value before the break, and the first after it.
    BorneOut([Seen; 2]),
}

impl Metering {
    pub(super) fn check_registers(&mut self, place: Place<'_>, sample: Sample) {
        let totals = Vec::from_iter(
            sample.values.iter().filter(|it| total_of(&it.0).is_some_and(|it| it.1 == 0)),
        );
        if totals.is_empty() {
            return;
        }
        let previous_ts = self.registers.course(&totals[0].0).map(|it| it.last.ts);
        if previous_ts.is_some_and(|it| (1..=STAND_IN_LIMIT_MS).contains(&(it - sample.source_ts)))
        {
            return;
        }
        let mut is_proof = self.note_change(place, &sample);
        let mut is_suspect = false;
        for (total, value) in &totals {
            let now =
                Seen { ts: sample.source_ts, value: *value, doubtful: sample.has_doubtful_time };
            let register = place.device.point.billing.register(total, sample.ratios);
            let Some(course) = self.registers.course(total) else {
                self.registers.courses.reserve_exact(1);
                self.registers.courses.push(Course {
                    total: total.clone(),
                    last: now,
                    moved_ts: now.ts,
                    suspect: None,
                    kept_ts: 0,
                });
                self.must_save = true;
                continue;
            };
            let previous = course.last.value;
            match course.follow(register, now) {
                Finding::Follows => {}
                Finding::Suspect(event) => {
                    is_suspect = true;
                    self.turn_the_day(place);
                    self.today.register_events = self.today.register_events.saturating_add(1);
                    if self.today.register_events <= MAX_REGISTER_EVENTS_A_DAY {
                        let detail = json!({ "point": total, "previous": Value::Number(previous), "current": Value::Number(*value) });
                        self.events.push((event, detail));
                    }
                }
                Finding::BorneOut(pair) => {
                    pair.iter().for_each(|it| {
                        self.keep(place, &self.registers.sample(total, it), Role::Proof, 0)
                    });
                    (is_proof, self.must_save) = (true, true);
                }
            }
        }
        if is_suspect {
            return;
        } else if is_proof {
            self.keep(place, &sample, Role::Proof, 0);
        }
        let Some(course) = self.registers.course(&totals[0].0) else { return };
        if let Some(instant) =
            stand_ins::instant_for(place, sample.source_ts, previous_ts, course.kept_ts)
        {
            course.kept_ts = sample.source_ts;
            self.keep(place, &sample, Role::Near, instant);
        }
    }

    /// Tells whether the meter or its ratio is another than before.
    fn note_change(&mut self, place: Place<'_>, sample: &Sample) -> bool {
        let old = &self.registers;
        let last_ts = old.courses.first().map_or(i64::MAX, |it| it.last.ts);
        let is_dated_swap = [last_ts, sample.source_ts]
            .map(|ts| place.device.point.billing.is_replaced_after(ts))
            == [true, false];
        let is_new_meter = is_dated_swap
            || old.meter.as_ref().zip(sample.meter_id.as_ref()).is_some_and(|(a, b)| a != b);
        let has_changed = !old.courses.is_empty() && (is_new_meter || old.ratios != sample.ratios);
        for course in old.courses.iter().filter(|_| has_changed) {
            self.keep(place, &old.sample(&course.total, &course.last), Role::Proof, 0);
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
    fn course(&mut self, total: &str) -> Option<&mut Course> {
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

impl Course {
    fn follow(&mut self, register: Register, now: Seen) -> Finding {
        let idle_ms = (self.last.ts - self.moved_ts).clamp(0, STAND_IN_LIMIT_MS);
        // After a step of the clock, any time may have passed.
        let has_stepped = now.ts < self.last.ts || now.doubtful != self.last.doubtful;
        let span_ms =
            if has_stepped { 31 * super::DAY_MS } else { now.ts - self.last.ts + idle_ms };
        let bears_out = |suspect: &Seen| {
            register.movement(suspect.value, now.value, now.ts - suspect.ts).is_plausible()
        };
        let finding =
            match (register.movement(self.last.value, now.value, span_ms), self.suspect.take()) {
                (Movement::Counted(_), _) => Finding::Follows,
                (_, Some(suspect)) if bears_out(&suspect) => {
                    Finding::BorneOut([self.last, *suspect])
                }
                (movement, _) => {
                    self.suspect = Some(now.into());
                    return Finding::Suspect(match movement {
                        Movement::RolledOver(_) => "register_rollover",
                        Movement::Fell => "register_decreased",
                        _ => "register_jump",
                    });
                }
            };
        if std::mem::replace(&mut self.last, now).value != now.value {
            self.moved_ts = now.ts;
        }
        finding
    }
}
