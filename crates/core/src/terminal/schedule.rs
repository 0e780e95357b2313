//! When each of a terminal's jobs runs next. Slots lie on a fixed grid, so polls do not drift,
//! and slots that pass during a poll are skipped, so they do not pile up.

use std::time::Duration;

use tokio::time::Instant;

use super::MISSES_UNTIL_OFFLINE;

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// A silent job is retried at its own interval, kept within these.
const SHORTEST_BACK_OFF: Duration = Duration::from_secs(5);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(1);

pub(super) struct Schedule {
    origin: Instant,
    slots: Vec<Slot>,
}

struct Slot {
    interval: Duration,
    due: Instant,
    misses: u32,
}

impl Schedule {
    pub(super) fn new(intervals: impl Iterator<Item = Duration>, now: Instant) -> Self {
        Self {
            origin: now,
            slots: intervals.map(|interval| Slot { interval, due: now, misses: 0 }).collect(),
        }
    }

    /// The job that has been due longest, or is due soonest.
    pub(super) fn next(&self) -> Option<(usize, Instant)> {
        self.slots.iter().map(|slot| slot.due).enumerate().min_by_key(|(_, due)| *due)
    }

    pub(super) fn set(&mut self, job: usize, due: Instant) {
        self.slots[job].due = due;
    }

    /// It goes before those that are overdue.
    pub(super) fn hasten(&mut self, job: usize) {
        self.set(job, self.origin);
    }

    pub(super) fn done(&mut self, job: usize, was_silent: bool, now: Instant) {
        let slot = &mut self.slots[job];
        let into_slot = (now - self.origin).as_nanos() % slot.interval.as_nanos();
        let next_slot = now + slot.interval - Duration::from_nanos(into_slot as u64);
        slot.misses = if was_silent { slot.misses.saturating_add(1) } else { 0 };
        slot.due = match slot.misses {
            0 => next_slot,
            1..MISSES_UNTIL_OFFLINE => next_slot.min(now + FIRST_RETRY),
            misses => {
                let doubled = FIRST_RETRY * 2u32.saturating_pow(misses - MISSES_UNTIL_OFFLINE);
                now + doubled.min(slot.interval.clamp(SHORTEST_BACK_OFF, LONGEST_BACK_OFF))
            }
        };
    }
}
