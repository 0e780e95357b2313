//! Follows a device's cumulative registers as its gateway does, to find the polls that a bill needs.

use std::collections::{BTreeMap, BTreeSet};

use metergate_consumption::{Course, Finding, Seen, total_of};
use metergate_telemetry::Number;
use serde::{Deserialize, Serialize};

use crate::closings::{Role, instants_around, standard_value};
use crate::directory::Described;
use crate::record::Reading;

/// Of suspects and proofs. A register that flaps must not slow every report.
const MAX_ODD_POLLS_A_DAY: u32 = 200;
const DAY_MS: i64 = 86_400_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Registers {
    pub(super) newest_ts: i64,
    meter: Option<String>,
    ratios: [Option<Number>; 2],
    totals: BTreeMap<String, Followed>,
    /// A day, and how many odd polls it has had.
    odd_polls: (i64, u32),
}

#[derive(Serialize, Deserialize)]
struct Followed {
    course: Course,
    /// The last poll that was on its course, and the one since that was not.
    sound: Poll,
    suspect: Option<Poll>,
    /// False after a load, when the course has forgotten its suspect.
    #[serde(skip)]
    is_whole: bool,
}

/// A total and its tariffs, or all of a record's.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Poll {
    pub(super) reading: Reading,
    /// So it may not be in the store.
    pub(super) has_interval: bool,
}

#[derive(Default)]
pub(super) struct Findings {
    /// Of this poll: the totals that must be stored, with their tariffs.
    pub(super) needed: BTreeSet<&'static str>,
    /// Those before it that must be.
    pub(super) earlier: Vec<Reading>,
    pub(super) closings: Vec<(Role, Reading)>,
}

impl Registers {
    /// `is_closing` is for the poll at midnight.
    pub(super) fn follow(&mut self, poll: &Poll, is_closing: bool, device: &Described) -> Findings {
        let (head, mut found) = (&*poll.reading.head, Findings::default());
        let has_changed = self.note_change(poll, device, &mut found);
        let ([last, next], limit) =
            (instants_around(device, head.source_ts), device.billing.stand_in_limit_ms());
        let mut is_proof = has_changed;
        let mut sound_parts = Vec::new();
        for total in BTreeSet::from_iter(
            poll.reading.points.iter().filter_map(|it| Some(total_of(&it.name)?.0)),
        ) {
            let part = Poll {
                reading: poll.reading.only(|it| total_of(&it.name).is_some_and(|it| it.0 == total)),
                ..*poll
            };
            let Some(now) = part.seen(total) else {
                // Tariffs alone have no course.
                if (head.source_ts - last).min(next - head.source_ts) <= limit {
                    found.keep(total, Role::Near, &part.reading);
                }
                continue;
            };
            let before = self.totals.get(total).map(|it| it.sound.clone());
            match self.check(total, now, &part, device, &mut found) {
                Finding::Suspect(_) => continue,
                finding => is_proof |= matches!(finding, Finding::BorneOut(_)),
            }
            let before = before.map(|it| (it.reading.head.source_ts, it));
            let is_first =
                before.as_ref().is_none_or(|it| !(last..=head.source_ts).contains(&it.0));
            if is_closing || (is_first && head.source_ts - last <= limit) {
                found.keep(total, Role::Near, &part.reading);
            }
            if let Some((_, before)) =
                before.filter(|it| it.0 < last && instants_around(device, it.0)[1] - it.0 <= limit)
            {
                found.keep_earlier(&before);
                found.closings.push((Role::Near, before.reading));
            }
            sound_parts.push((total, part));
        }
        sound_parts
            .iter()
            .filter(|_| is_proof)
            .for_each(|(total, it)| found.keep(total, Role::Proof, &it.reading));
        self.newest_ts = head.source_ts;
        self.ration(&mut found);
        found
    }

    fn check(
        &mut self,
        total: &'static str,
        now: Seen,
        part: &Poll,
        device: &Described,
        found: &mut Findings,
    ) -> Finding {
        let Some(it) = self.totals.get_mut(total) else {
            self.totals.insert(
                total.to_owned(),
                Followed {
                    course: Course::new(now),
                    sound: part.clone(),
                    suspect: None,
                    is_whole: true,
                },
            );
            return Finding::Follows;
        };
        let register = device.billing.register(total, self.ratios, now.ts);
        if !std::mem::replace(&mut it.is_whole, true) {
            it.suspect
                .as_ref()
                .and_then(|it| it.seen(total))
                .map(|suspect| it.course.follow(register, suspect));
        }
        let finding = it.course.follow(register, now);
        match finding {
            Finding::Suspect(_) => {
                found.keep_earlier(&it.sound);
                found.keep(total, Role::Suspect, &part.reading);
                it.suspect = Some(part.clone());
                return finding;
            }
            Finding::BorneOut(_) => found
                .closings
                .extend([&it.sound].into_iter().chain(&it.suspect).map(|it| it.proof(total))),
            // The way back from a bad value is a fall or a jump too.
            Finding::Follows => found.needed.extend(it.suspect.is_some().then_some(total)),
        }
        (it.sound, it.suspect) = (part.clone(), None);
        finding
    }

    /// Tells whether the meter or its ratio is another than before.
    fn note_change(&mut self, poll: &Poll, device: &Described, found: &mut Findings) -> bool {
        let head = &poll.reading.head;
        let is_dated_swap = [self.newest_ts, head.source_ts]
            .map(|ts| device.billing.is_replaced_after(ts))
            == [true, false];
        let is_new_meter = is_dated_swap
            || self.meter.as_ref().zip(head.meter_id.as_ref()).is_some_and(|(a, b)| a != b);
        let has_changed =
            !self.totals.is_empty() && (is_new_meter || self.ratios != [head.ct, head.pt]);
        for (total, it) in self.totals.iter().filter(|_| has_changed) {
            found.keep_earlier(&it.sound);
            found.closings.push(it.sound.proof(total));
        }
        if is_new_meter {
            (self.meter, self.totals) = Default::default();
        }
        self.ratios = [head.ct, head.pt];
        if head.meter_id.is_some() {
            self.meter.clone_from(&head.meter_id);
        }
        has_changed
    }

    fn ration(&mut self, found: &mut Findings) {
        let (day, count) = &mut self.odd_polls;
        if std::mem::replace(day, self.newest_ts / DAY_MS) != *day {
            *count = 0;
        }
        found.closings.retain(|it| {
            *count = count.saturating_add(u32::from(it.0 != Role::Near));
            it.0 == Role::Near || *count <= MAX_ODD_POLLS_A_DAY
        });
    }
}

impl Poll {
    fn seen(&self, total: &str) -> Option<Seen> {
        let (head, point) =
            (&self.reading.head, self.reading.points.iter().find(|it| it.name == total)?);
        Some(Seen {
            ts: head.source_ts,
            value: standard_value(point)?,
            doubtful: head.is_unsynced() && !head.is_dated_by("device"),
        })
    }

    fn proof(&self, total: &str) -> (Role, Reading) {
        (Role::Proof, self.reading.only(|it| it.name == total))
    }
}

impl Findings {
    fn keep(&mut self, total: &'static str, role: Role, reading: &Reading) {
        self.needed.insert(total);
        self.closings.push((role, reading.clone()));
    }

    fn keep_earlier(&mut self, poll: &Poll) {
        self.earlier.extend(poll.has_interval.then(|| poll.reading.clone()));
    }
}
