//! A set of seqs that takes a bit for each where it has holes, and next to nothing elsewhere.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;

const WORDS: usize = 64;
const BLOCK: u64 = 64 * WORDS as u64;
/// With its place in the map.
pub(super) const BLOCK_BYTES: usize = 8 * WORDS + 48;

#[derive(Default)]
pub(super) struct Seqs {
    whole: RangeInclusiveSet<u64>,
    partial: BTreeMap<u64, Box<[u64; WORDS]>>,
    /// The lowest and the highest.
    pub(super) bounds: Option<[u64; 2]>,
}

impl Seqs {
    /// False if it was there already.
    pub(super) fn insert(&mut self, seq: u64) -> bool {
        let (block, word, bit) = (seq / BLOCK, (seq % BLOCK / 64) as usize, 1 << (seq % 64));
        if self.whole.contains(&block) {
            return false;
        }
        self.bounds =
            Some(self.bounds.map_or([seq; 2], |[low, high]| [low.min(seq), high.max(seq)]));
        let words = self.partial.entry(block).or_insert_with(|| Box::new([0; WORDS]));
        let is_new = words[word] & bit == 0;
        words[word] |= bit;
        if words[word] == u64::MAX && words.iter().all(|word| *word == u64::MAX) {
            self.partial.remove(&block);
            self.whole.insert(block..=block);
        }
        is_new
    }

    pub(super) fn partial_blocks(&self) -> usize {
        self.partial.len()
    }

    /// Hands over what is absent of `seqs` in rising order, in pieces that may touch.
    pub(super) fn absent(&self, seqs: RangeInclusive<u64>, mut take: impl FnMut(u64, u64)) {
        if seqs.is_empty() {
            return;
        }
        let (first, last) = seqs.into_inner();
        let mut offer = |from: u64, to: u64| {
            if from.max(first) <= to.min(last) {
                take(from.max(first), to.min(last));
            }
        };
        for blocks in self.whole.gaps(&(first / BLOCK..=last / BLOCK)) {
            let (mut next, end) = (blocks.start() * BLOCK, blocks.end() * BLOCK + (BLOCK - 1));
            for (block, words) in self.partial.range(blocks) {
                for index in (0..BLOCK).filter(|it| words[*it as usize / 64] >> (it % 64) & 1 == 1)
                {
                    let present = block * BLOCK + index;
                    if next < present {
                        offer(next, present - 1);
                    }
                    next = present + 1;
                }
            }
            offer(next, end);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(metergate_test_support::seeded(24))]

        #[test]
        fn it_agrees_with_a_plain_set(
            holes in prop::collection::vec((0u64..20_000, prop_oneof![0u64..3, 0u64..5000]), 0..4),
            (first, last) in (0u64..9000, 0u64..22_000),
        ) {
            let is_held = |seq: &u64| *seq < 20_000 && !holes.iter().any(|(at, length)| (*at..=at + length).contains(seq));
            let mut seqs = Seqs::default();
            prop_assert!((0..20_000).rev().filter(is_held).all(|seq| seqs.insert(seq)));
            prop_assert!((0..20_000).filter(is_held).all(|seq| !seqs.insert(seq)));
            let mut absent = Vec::new();
            seqs.absent(first..=last, |from, to| absent.extend(from..=to));
            prop_assert_eq!(absent, (first..=last).filter(|seq| !is_held(seq)).collect::<Vec<_>>());
            prop_assert!(seqs.partial_blocks() <= 2 * holes.len() + 1);
        }
    }
}
