//! A set of slots, kept as runs at a fixed step.

use serde::{Deserialize, Serialize};

/// Beyond these the oldest is forgotten, which can cause a repeat but never a loss.
const MAX_RUNS: usize = 32;

/// First, last and step of each, in the order of their first.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Runs(Vec<[i64; 3]>);

impl Runs {
    pub(super) fn contains(&self, slot: i64) -> bool {
        let has = |&[first, last, step]: &[i64; 3]| {
            (first..=last).contains(&slot) && (slot - first).checked_rem(step) == Some(0)
        };
        self.0.iter().any(has)
    }

    pub(super) fn reaches(&self, slot: i64) -> bool {
        self.0.iter().any(|[_, last, _]| *last >= slot)
    }

    pub(super) fn insert(&mut self, slot: i64, step: i64) {
        let mut joined = [slot, slot, step];
        self.0.retain(|&[first, last, its_step]| {
            let touches = its_step == step && (last + step == slot || slot + step == first);
            if touches {
                joined = [joined[0].min(first), joined[1].max(last), step];
            }
            !touches
        });
        self.0.push(joined);
        self.tidy();
    }

    pub(super) fn remove(&mut self, from: i64, to: i64) {
        let outside = |&[first, last, step]: &[i64; 3]| {
            let on_grid_up_to = |slot: i64| slot - (slot - first).rem_euclid(step.max(1));
            let before = [first, last.min(on_grid_up_to(from - 1)), step];
            let after = [first.max(on_grid_up_to(to) + step), last, step];
            [before, after].into_iter().filter(|[first, last, _]| first <= last)
        };
        self.0 = self.0.iter().flat_map(outside).collect();
        self.tidy();
    }

    fn tidy(&mut self) {
        self.0.sort_unstable();
        self.0.drain(..self.0.len().saturating_sub(MAX_RUNS));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_year_without_holes_is_one_run() {
        let mut runs = Runs::default();
        (0..35_040).for_each(|index| runs.insert(15 * index, 15));
        assert_eq!(runs.0, [[0, 525_585, 15]]);
        assert!(!runs.contains(5));
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn it_agrees_with_a_plain_set(
            steps in prop::collection::vec((0i64..20, prop::sample::select(&[1i64, 5]), prop::option::weighted(0.15, 0i64..12)), 0..30),
        ) {
            let (mut runs, mut model) = (Runs::default(), BTreeSet::new());
            for (index, step, removed) in steps {
                let slot = index * step;
                if let Some(length) = removed {
                    runs.remove(slot, slot + length);
                    model.retain(|kept| !(slot..=slot + length).contains(kept));
                } else if model.insert(slot) {
                    runs.insert(slot, step);
                }
            }
            prop_assert_eq!(BTreeSet::from_iter((-5..120).filter(|slot| runs.contains(*slot))), model);
        }
    }
}
