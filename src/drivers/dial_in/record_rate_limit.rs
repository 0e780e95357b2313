//! Caps the records that one terminal can put into the journal unasked, so that a flood cannot
//! push the backlog out. An hour's worth may come at once.

use std::time::Duration;

use metergate_journal::Entry;
use tokio::time::Instant;

const HOUR: Duration = Duration::from_hours(1);
/// Terminals push whole days of curves at once, and a curve has a record for each of its points.
const FROZEN_FOR_ONE: usize = 50;

pub(in crate::drivers) struct RecordRateLimit {
    pub(in crate::drivers) per_hour: u32,
    /// When all that has been spent is earned back.
    whole_at: Instant,
    last_notice: Option<Instant>,
}

impl RecordRateLimit {
    pub(in crate::drivers) fn new(configured: Option<u32>, meters: usize) -> Self {
        let per_hour = configured.unwrap_or(10_000 + 100 * meters as u32);
        Self { per_hour, whole_at: Instant::now(), last_notice: None }
    }

    pub(in crate::drivers) fn is_spent(&self) -> bool {
        self.whole_at - Instant::now() > HOUR - HOUR / self.per_hour
    }

    /// A report is taken whole, so this may overdraw.
    pub(in crate::drivers) fn spend(&mut self, records: usize) {
        self.whole_at = self.whole_at.max(Instant::now()) + HOUR * records as u32 / self.per_hour;
    }

    pub(in crate::drivers) fn spend_on(&mut self, entries: &[Entry]) {
        let frozen = entries.iter().filter(|entry| entry.is_frozen()).count();
        self.spend(entries.len() - frozen + frozen.div_ceil(FROZEN_FOR_ONE));
    }

    /// True once an hour at most.
    pub(in crate::drivers) fn needs_notice(&mut self) -> bool {
        let is_due = self.last_notice.is_none_or(|last| last.elapsed() >= HOUR);
        if is_due {
            self.last_notice = Some(Instant::now());
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_is_earned_back_evenly_and_not_saved_up() {
        let mut rate_limit = RecordRateLimit::new(Some(60), 0);
        for (pause, expected) in [(HOUR * 5, 60), (HOUR / 6, 10)] {
            tokio::time::sleep(pause).await;
            let taken =
                std::iter::from_fn(|| (!rate_limit.is_spent()).then(|| rate_limit.spend(1)));
            assert_eq!(taken.count(), expected);
        }
    }
}
