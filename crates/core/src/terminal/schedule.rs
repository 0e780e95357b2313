//! When each of a terminal's jobs runs next. Slots lie on the clock, or else on a fixed grid,
//! and slots that pass during a poll are skipped, so they do not pile up.

use std::time::Duration;

use tokio::time::Instant;

use super::MISSES_UNTIL_OFFLINE;

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// A silent job is retried at its own interval, kept within these.
const SHORTEST_BACK_OFF: Duration = Duration::from_secs(5);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(1);

const DAY: Duration = Duration::from_hours(24);
/// A poll that was due just before its slot has served that slot.
const CLOCK_JITTER: Duration = Duration::from_secs(1);

pub(super) struct Schedule {
    origin: Instant,
    slots: Box<[Slot]>,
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

    pub(super) fn done(
        &mut self,
        job: usize,
        was_silent: bool,
        now: Instant,
        time_of_day: Duration,
    ) {
        let slot = &mut self.slots[job];
        let is_on_the_clock = slot.interval >= CLOCK_JITTER
            && DAY.as_nanos().is_multiple_of(slot.interval.as_nanos());
        let on_grid = if is_on_the_clock { time_of_day } else { now - self.origin };
        let into_slot = on_grid.as_nanos() % slot.interval.as_nanos();
        let mut next_slot = now + slot.interval - Duration::from_nanos(into_slot as u64);
        if is_on_the_clock && next_slot < slot.due + CLOCK_JITTER / 2 {
            next_slot += slot.interval;
        }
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
