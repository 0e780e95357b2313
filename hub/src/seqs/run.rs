//! What the hub has seen of one run of a gateway. This is a stored format.
//!
//! Merging two gives the same in any order, so instances share theirs without a lock.

use std::collections::{BTreeMap, BTreeSet};

use metergate_telemetry::chain::{Previous, SeenRun};
use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

use super::clock::ClockFix;

/// In one part, so that it fits a note.
const RANGES_AT_ONCE: usize = 500;
const MAX_FIXES: usize = 16;
const MAX_UNSYNCED_STRETCHES: usize = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Run {
    #[serde(with = "steps")]
    pub(super) seen: RangeInclusiveSet<u64>,
    #[serde(with = "steps", skip_serializing_if = "RangeInclusiveSet::is_empty")]
    pub(super) declared: RangeInclusiveSet<u64>,
    pub(super) start: Option<(u64, Option<Previous>)>,
    /// Whatever is to come of the seqs up to here has been read.
    pub(super) settled: u64,
    /// The highest seq from before the hub began to count.
    pub(super) earlier: u64,
    /// When a hub first read of it, which orders the runs whatever their clocks.
    pub(super) met_ts: Option<i64>,
    /// By the seq of the `clock_synced` before them, and by `topic:partition`:
    /// the first and the last offset of its records with an unsynced time.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) unsynced: BTreeMap<u64, BTreeMap<String, [i64; 2]>>,
    /// By the seq of its `clock_synced`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) fixes: BTreeMap<u64, ClockFix>,
    /// The rereadings that are done, each as its key in `unsynced` and a digest.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) mended: BTreeSet<(u64, u64)>,
}

impl Run {
    pub(super) fn merge(&mut self, other: Self) {
        self.seen.extend(other.seen);
        self.declared.extend(other.declared);
        self.start = self.start.take().or(other.start);
        (self.settled, self.earlier) =
            (self.settled.max(other.settled), self.earlier.max(other.earlier));
        self.met_ts = self.met_ts.into_iter().chain(other.met_ts).min();
        for (stretch, places) in other.unsynced {
            places
                .into_iter()
                .for_each(|(place, offsets)| self.note_unsynced(stretch, place, offsets));
        }
        self.fixes.extend(other.fixes);
        while self.fixes.len() > MAX_FIXES {
            self.fixes.pop_first();
        }
        self.mended.extend(other.mended);
        while self.unsynced.len() > MAX_UNSYNCED_STRETCHES {
            self.unsynced.pop_first();
        }
        self.mended.retain(|it| self.unsynced.contains_key(&it.0));
    }

    pub(super) fn note_unsynced(&mut self, stretch: u64, place: String, [first, last]: [i64; 2]) {
        let held = self.unsynced.entry(stretch).or_default().entry(place).or_insert([first, last]);
        *held = [held[0].min(first), held[1].max(last)];
    }

    /// Small ones that merge into it. What changes most comes last.
    pub(super) fn parts(&self) -> Vec<Self> {
        let chunks = |set: &RangeInclusiveSet<u64>| {
            Vec::from_iter(
                Vec::from_iter(set.iter().cloned())
                    .chunks(RANGES_AT_ONCE)
                    .map(|it| it.iter().cloned().collect()),
            )
        };
        let mut parts = Vec::from_iter(
            chunks(&self.declared).into_iter().map(|declared| Self { declared, ..Self::default() }),
        );
        let mut seen = chunks(&self.seen);
        let last = Self {
            seen: seen.pop().unwrap_or_default(),
            declared: RangeInclusiveSet::new(),
            start: self.start.clone(),
            unsynced: self.unsynced.clone(),
            fixes: self.fixes.clone(),
            mended: self.mended.clone(),
            ..*self
        };
        parts.extend(seen.into_iter().map(|seen| Self { seen, ..Self::default() }).chain([last]));
        parts
    }
}

impl SeenRun for Run {
    fn bounds(&self) -> [u64; 2] {
        let last = self.seen.last().map_or(0, |it| *it.end()).max(self.settled);
        [self.seen.first().map_or(last, |it| *it.start()), last]
    }

    fn start(&self) -> Option<&(u64, Option<Previous>)> {
        self.start.as_ref()
    }

    fn declared(&self) -> &RangeInclusiveSet<u64> {
        &self.declared
    }
}

/// The ends of the ranges, each as the step from the one before.
mod steps {
    use rangemap::RangeInclusiveSet;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(
        set: &RangeInclusiveSet<u64>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let ends = set.iter().flat_map(|it| [*it.start(), *it.end()]);
        serializer
            .collect_seq(ends.scan(0, |before, end| Some(end - std::mem::replace(before, end))))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<RangeInclusiveSet<u64>, D::Error> {
        let ends = Vec::from_iter(Vec::<u64>::deserialize(deserializer)?.into_iter().scan(
            0u64,
            |end, step| {
                *end = end.saturating_add(step);
                Some(*end)
            },
        ));
        Ok(ends.as_chunks().0.iter().map(|[first, last]| *first..=*last).collect())
    }
}
