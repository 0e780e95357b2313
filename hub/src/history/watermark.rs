//! Which of one point's samples are due.

use serde::{Deserialize, Serialize};

/// Forgetting one can only let another late sample be stored.
const MAX_LATE_REMEMBERED: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Watermark {
    /// The watermark: the time of the newest sample that is stored.
    newest: i64,
    /// The times of stored samples that were older than the watermark.
    #[serde(skip)]
    late: Vec<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Due,
    DueLate,
    Thinned,
    TooLate { behind_ms: i64 },
}

impl Watermark {
    pub(super) fn at(newest: i64) -> Self {
        Self { newest, late: Vec::new() }
    }

    /// With what another instance has stored.
    pub(super) fn merge(&mut self, other: &Self) {
        self.newest = self.newest.max(other.newest);
    }

    /// Counts the sample as stored if it is due.
    pub(super) fn judge(&mut self, ts: i64, interval_ms: Option<i64>, late_window: i64) -> Verdict {
        let (behind_ms, interval) = (self.newest.saturating_sub(ts), interval_ms.unwrap_or(0));
        if behind_ms <= -interval {
            self.newest = ts;
            return Verdict::Due;
        }
        if behind_ms > late_window {
            return Verdict::TooLate { behind_ms };
        }
        if behind_ms <= 0 || self.late.iter().any(|stored| (stored - ts).abs() < interval) {
            return Verdict::Thinned;
        }
        if interval_ms.is_some() {
            if self.late.len() == MAX_LATE_REMEMBERED {
                self.late.remove(0);
            }
            self.late.push(ts);
        }
        Verdict::DueLate
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn stored(mut mark: Watermark, times: &[i64], interval: Option<i64>) -> Vec<i64> {
        let is_due = |verdict| matches!(verdict, Verdict::Due | Verdict::DueLate);
        times.iter().copied().filter(|ts| is_due(mark.judge(*ts, interval, 1000))).collect()
    }

    #[test]
    fn the_first_due_sample_starts_the_next_interval() {
        assert_eq!(stored(Watermark::at(0), &[0, 4, 5, 9, 12, 16, 17], Some(5)), [5, 12, 17]);
        assert_eq!(stored(Watermark::at(0), &[0, 1, 1], None), [0, 1, 1]);
    }

    #[test]
    fn late_samples_are_thinned_among_themselves_and_leave_the_watermark() {
        assert_eq!(
            stored(Watermark::at(99), &[10, 14, 15, 6, 5, 103, 104], Some(5)),
            [10, 15, 5, 104]
        );
        assert_eq!(stored(Watermark::at(1001), &[0, 1], None), [1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn in_any_order_each_sample_has_a_stored_one_within_its_interval(
            times in prop::collection::vec(0..1000i64, 1..600), interval in 1..40i64,
        ) {
            let mut kept = stored(Watermark::at(times[0]), &times[1..], Some(interval));
            kept.push(times[0]);
            for ts in times {
                prop_assert!(kept.iter().any(|stored| (stored - ts).abs() < interval));
            }
        }
    }
}
