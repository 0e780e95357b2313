//! Which of one point's samples are due.

use std::collections::BTreeMap;

use metergate_telemetry::Value;
use serde::{Deserialize, Serialize};

use crate::record::digest;

const NEVER: i64 = i64::MIN / 4;

/// A digest of a boolean or a text, whose every change is stored. A number has none.
pub(super) type State = Option<u32>;

/// What the store has of one point, near the late samples of a batch.
pub(super) type Stored = BTreeMap<i64, State>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Watermark {
    /// The times of the newest sample that is stored, and of the newest that was seen.
    stored: i64,
    seen: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: State,
    /// Of the last late sample.
    #[serde(skip)]
    late: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Due,
    DueLate,
    Thinned,
    TooLate { behind_ms: i64 },
}

pub(super) struct Sample {
    pub(super) ts: i64,
    pub(super) state: State,
    /// `None` if it is stored whatever came before.
    pub(super) interval_ms: Option<i64>,
}

pub(super) fn state_of(value: &Value) -> State {
    value.number().is_none().then(|| digest(&value.to_string()) as u32)
}

impl Watermark {
    /// With `is_past`, every sample counts as late.
    pub(super) fn new(is_past: bool) -> Self {
        Self {
            stored: NEVER,
            seen: if is_past { i64::MAX } else { NEVER },
            state: None,
            late: None,
        }
    }

    /// Counts the sample as stored if it is due.
    pub(super) fn judge(
        &mut self,
        sample: Sample,
        nearby: Option<&mut Stored>,
        late_window: i64,
    ) -> Verdict {
        let (Sample { ts, state, .. }, behind_ms) = (&sample, self.stored - sample.ts);
        let verdict = if *ts > self.seen {
            let gap = ts - std::mem::replace(&mut self.seen, *ts);
            if sample.is_due_after((self.stored, self.state), gap) {
                Verdict::Due
            } else {
                Verdict::Thinned
            }
        } else if behind_ms > late_window {
            Verdict::TooLate { behind_ms }
        } else {
            let gap = self.late.replace(*ts).filter(|it| it < ts).map_or(i64::MAX, |it| ts - it);
            if nearby.as_deref().is_none_or(|it| sample.is_due_among(it, gap)) {
                Verdict::DueLate
            } else {
                Verdict::Thinned
            }
        };
        if matches!(verdict, Verdict::Due | Verdict::DueLate) {
            nearby.map(|it| it.insert(*ts, *state));
            if *ts >= self.stored {
                (self.stored, self.state) = (*ts, *state);
            }
        }
        verdict
    }

    /// The store has refused a sample of this time.
    pub(super) fn forget(&mut self, ts: i64) {
        if self.stored == ts {
            self.stored = NEVER;
        }
    }
}

impl Sample {
    /// A poll may come a little early, and the next would then be a whole `gap` late.
    fn slack(interval: i64, gap: i64) -> i64 {
        (gap / 2).min(interval / 10)
    }

    fn is_due_after(&self, (stored, state): (i64, State), gap: i64) -> bool {
        self.interval_ms
            .is_none_or(|it| self.state != state || self.ts - stored + Self::slack(it, gap) >= it)
    }

    fn is_due_among(&self, stored: &Stored, gap: i64) -> bool {
        let before =
            stored.range(..=self.ts).next_back().map_or((NEVER, None), |(ts, state)| (*ts, *state));
        let soon = self.ts + self.interval_ms.unwrap_or(0) / 2;
        // With no slack it would not be due, and the one that was due is there.
        let is_early =
            !self.is_due_after(before, 0) && stored.range(self.ts..=soon).next().is_some();
        self.is_due_after(before, gap) && !is_early
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn store(mark: &mut Watermark, stored: &mut Stored, times: &[i64], interval: i64) -> Vec<i64> {
        for &ts in times {
            mark.judge(
                Sample { ts, state: None, interval_ms: Some(interval) },
                Some(stored),
                i64::MAX,
            );
        }
        stored.keys().copied().collect()
    }

    #[test]
    fn a_poll_that_is_a_little_early_is_due() {
        let times = [6, 60_000, 120_004, 179_998];
        assert_eq!(store(&mut Watermark::new(false), &mut Stored::new(), &times, 60_000), times);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn in_any_order_each_sample_has_a_stored_one_within_its_interval(
            times in prop::collection::vec(0..1000i64, 1..600),
            interval in 1..40i64,
        ) {
            let kept = store(&mut Watermark::new(false), &mut Stored::new(), &times, interval);
            for ts in times {
                prop_assert!(kept.iter().any(|stored| (0..interval).contains(&(ts - stored))));
            }
        }

        #[test]
        fn a_resend_from_any_point_adds_nothing(period in 1..2000i64, interval in 1000..60_000i64, from in 0..300usize) {
            let times = Vec::from_iter((0..300).map(|it| it * period));
            let (mut mark, mut stored) = (Watermark::new(false), Stored::new());
            let first = store(&mut mark, &mut stored, &times, interval);
            let again = store(&mut mark, &mut stored, &times[from..], interval);
            // Only the first of them may lack what follows it.
            prop_assert!(again == first || times[from] > *first.last().unwrap());
        }
    }
}
