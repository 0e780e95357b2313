//! One gateway's runs together: what is stored without a hole, and what is missing.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use metergate_telemetry::chain::Chain;
use metergate_telemetry::gateway::{MAX_REPLAY_RANGES, SeqRange};
use rangemap::RangeInclusiveSet;
use serde::Serialize;

use super::run::Run;
use crate::record::{Head, digest};
use crate::store::json;

const MAX_LISTED_RANGES: usize = 100;
const PAGE_BYTES: usize = 30_000;

#[derive(Default)]
pub(super) struct Gateway {
    pub(super) runs: BTreeMap<String, Run>,
    /// By key, the digest of each of its notes as the store is known to have it.
    pub(super) stored: HashMap<String, u64>,
    /// By run, what the gateway has said that it cannot send again.
    pub(super) unavailable: BTreeMap<String, RangeInclusiveSet<u64>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Completeness {
    pub(crate) stored_seq: Option<u64>,
    pub(crate) missing: u64,
    /// The newest first.
    pub(crate) missing_ranges: Vec<SeqRange>,
    /// Of the missing, those that the gateway no longer has.
    unavailable: u64,
    unavailable_ranges: Vec<SeqRange>,
    /// The others, as many as one replay takes.
    #[serde(skip)]
    pub(crate) wanted: Vec<SeqRange>,
}

impl Completeness {
    fn add_hole(
        &mut self,
        run_id: &str,
        hole: RangeInclusive<u64>,
        unavailable: &RangeInclusiveSet<u64>,
    ) {
        let count = |it: &RangeInclusive<u64>| it.end() - it.start() + 1;
        let list = |ranges: &mut Vec<SeqRange>, most: usize, it: &RangeInclusive<u64>| {
            if ranges.len() < most {
                ranges.push(SeqRange {
                    run_id: Some(run_id.to_owned()),
                    from_seq: *it.start(),
                    to_seq: *it.end(),
                });
            }
        };
        self.missing = self.missing.saturating_add(count(&hole));
        list(&mut self.missing_ranges, MAX_LISTED_RANGES, &hole);
        for lost in unavailable
            .overlapping(&hole)
            .map(|it| *it.start().max(hole.start())..=*it.end().min(hole.end()))
        {
            self.unavailable = self.unavailable.saturating_add(count(&lost));
            list(&mut self.unavailable_ranges, MAX_LISTED_RANGES, &lost);
        }
        unavailable.gaps(&hole).for_each(|it| list(&mut self.wanted, MAX_REPLAY_RANGES, &it));
    }
}

/// Up to this seq, Kafka has all of a run's records, and of those before it, that will ever come.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) run_id: String,
    pub(crate) seq: u64,
    /// If not, the seq may still be in the backlog of an earlier run.
    pub(crate) is_of_that_run: bool,
}

/// Reading these records again would date them.
pub(crate) struct Misdated {
    pub(crate) run_id: String,
    pub(crate) offsets: BTreeMap<String, [i64; 2]>,
    pub(super) stretch: u64,
    pub(super) digest: u64,
}

impl Gateway {
    pub(super) fn add_unavailable(&mut self, ranges: Vec<SeqRange>) {
        for SeqRange { run_id, from_seq, to_seq } in
            ranges.into_iter().filter(|it| it.from_seq <= it.to_seq)
        {
            self.unavailable
                .entry(run_id.unwrap_or_default())
                .or_default()
                .insert(from_seq..=to_seq);
        }
    }

    /// The runs that no other follows, the current one last.
    fn ends(chain: &Chain<'_, Run>) -> Vec<usize> {
        let mut is_followed = vec![false; chain.0.len()];
        chain.0.iter().filter_map(|it| it.parent).for_each(|parent| is_followed[parent] = true);
        let mut ends = Vec::from_iter((0..chain.0.len()).filter(|at| !is_followed[*at]));
        ends.sort_by_key(|at| chain.0[*at].seen.and_then(|it| it.met_ts));
        ends
    }

    /// `acked` is from a heartbeat. Without one, it is taken that nothing older is still on its way.
    pub(super) fn claims(&self, acked: Option<Claim>) -> Vec<Claim> {
        let chain = Chain::of(&self.runs);
        let mut ends = Self::ends(&chain);
        // What the heartbeat speaks for is left to it, and so is a run that has begun since.
        match &acked {
            Some(acked) if self.runs.contains_key(&acked.run_id) => {
                ends.retain(|at| chain.lineage(*at).all(|it| chain.0[it].id != acked.run_id))
            }
            Some(acked) if !acked.is_of_that_run => _ = ends.pop(),
            _ => {}
        }
        let claims = ends.iter().map(|at| Claim {
            run_id: chain.0[*at].id.to_owned(),
            seq: chain.0[*at].last,
            is_of_that_run: true,
        });
        claims
            .chain(acked)
            .filter(|it| self.runs.get(&self.claimed_run(it)).map_or(0, |it| it.settled) < it.seq)
            .collect()
    }

    pub(super) fn claimed_run(&self, claim: &Claim) -> String {
        let is_plain = claim.is_of_that_run || self.runs.contains_key(&claim.run_id);
        let chain = (!is_plain).then(|| Chain::of(&self.runs));
        chain
            .and_then(|chain| Some(chain.0[Self::ends(&chain).pop()?].id))
            .unwrap_or(&claim.run_id)
            .to_owned()
    }

    /// With `is_whole`, no earlier hub has read any of its records.
    pub(super) fn completeness(&self, is_whole: bool) -> Completeness {
        let mut chain = Chain::of(&self.runs);
        // A claim may have reached beyond a run's end, which the next run's start has since told.
        for previous in self.runs.values().filter_map(|it| it.start.as_ref()?.1.as_ref()) {
            let seen = self
                .runs
                .get(&previous.run_id)
                .filter(|it| it.settled > previous.seq)
                .map(|it| it.seen.last().map_or(0, |it| *it.end()));
            if let Some((link, seen)) = seen.and_then(|seen| {
                chain.0.iter_mut().find(|it| it.id == previous.run_id).zip(Some(seen))
            }) {
                link.last = seen.max(previous.seq);
            }
        }
        let (declared, mut found) = (chain.declared(), Completeness::default());
        let mut settled =
            Vec::from_iter(chain.0.iter().map(|it| it.seen.map_or(0, |it| it.settled)));
        let mut first_holes = vec![None; chain.0.len()];
        for (at, link) in chain.0.iter().enumerate().rev() {
            link.parent.inspect(|parent| settled[*parent] = settled[*parent].max(settled[at]));
            let first = match link.seen {
                _ if is_whole || link.has_start || link.parent.is_some() => link.first,
                Some(run) => {
                    run.seen.first().map_or(u64::MAX, |it| *it.start()).max(run.earlier + 1)
                }
                None => u64::MAX,
            };
            if first > link.last {
                continue;
            }
            let (all, nothing) = (first..=link.last, RangeInclusiveSet::new());
            let unseen = Vec::from_iter(link.seen.map_or(&nothing, |it| &it.seen).gaps(&all));
            let holes = Vec::from_iter(unseen.iter().flat_map(|it| declared[at].gaps(it)));
            first_holes[at] = holes.first().map(|it| *it.start());
            for hole in holes.iter().rev().filter(|it| *it.start() <= settled[at]) {
                let hole = *hole.start()..=settled[at].min(*hole.end());
                found.add_hole(link.id, hole, self.unavailable.get(link.id).unwrap_or(&nothing));
            }
        }
        found.stored_seq = Self::ends(&chain).pop().map(|current| {
            let first_hole = chain.lineage(current).filter_map(|at| first_holes[at]).last();
            first_hole.map_or(chain.0[current].last, |it| it.saturating_sub(1))
        });
        found
    }

    /// The runs whose `clock_synced` may date this one's records: itself, and later ones of its boot.
    fn daters<'a>(&'a self, run_id: &'a str) -> Vec<(&'a str, &'a Run)> {
        let descends = |run: &&'a Run| {
            let (mut run, first_seq) = (
                *run,
                run.fixes.values().filter_map(|it| it.first_seq()).min().unwrap_or(u64::MAX),
            );
            let earlier = std::iter::from_fn(|| {
                let (seq, previous) = run.start.as_ref()?;
                let previous =
                    previous.as_ref().filter(|it| it.seq >= first_seq && it.seq < *seq)?;
                run = self.runs.get(&previous.run_id)?;
                Some(&previous.run_id)
            });
            earlier.take(self.runs.len()).any(|it| it == run_id)
        };
        let fixed =
            self.runs.iter().filter(|it| !it.1.fixes.is_empty()).map(|(id, run)| (&**id, run));
        fixed.filter(|(id, run)| *id == run_id || descends(run)).collect()
    }

    pub(super) fn clock_step_ms(&self, head: &Head) -> Option<i64> {
        let daters = self.daters(&head.run_id).into_iter();
        let later = daters.flat_map(|(id, run)| {
            run.fixes.range(head.seq..).map(move |(seq, fix)| (seq, fix, id))
        });
        later.min_by_key(|it| it.0).and_then(|(_, fix, id)| fix.step_ms(head, id == head.run_id))
    }

    pub(super) fn misdated(&self) -> Vec<Misdated> {
        let stretches =
            self.runs.iter().flat_map(|(id, run)| run.unsynced.iter().map(move |it| (id, run, it)));
        Vec::from_iter(stretches.filter_map(|(id, run, (&stretch, offsets))| {
            let fix = self
                .daters(id)
                .into_iter()
                .flat_map(|it| it.1.fixes.keys())
                .filter(|seq| **seq > stretch)
                .min()?;
            let digest = digest(&json(&(fix, offsets)));
            (!run.mended.contains(&(stretch, digest))).then(|| Misdated {
                run_id: id.clone(),
                offsets: offsets.clone(),
                stretch,
                digest,
            })
        }))
    }

    /// Each is a JSON list of runs' parts. The oldest come first, so most pages stay as they are.
    pub(super) fn pages(&self) -> Vec<String> {
        let mut runs = Vec::from_iter(&self.runs);
        runs.sort_by_key(|it| it.1.met_ts);
        let mut pages = Vec::<String>::new();
        for part in runs
            .into_iter()
            .flat_map(|(id, run)| run.parts().into_iter().map(move |part| json(&(id, part))))
        {
            match pages.last_mut().filter(|page| page.len() + part.len() < PAGE_BYTES) {
                Some(page) => page.extend([",", &part]),
                None => pages.push(part),
            }
        }
        pages.iter().map(|it| format!("[{it}]")).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        /// Each seq is lost, declared, or read by one of two instances.
        #[test]
        fn what_two_instances_save_adds_up_to_the_exact_count(fates in prop::collection::vec(0..4usize, 1..6000)) {
            let mut instances: [Gateway; 2] = Default::default();
            for (fate, seq) in fates.iter().zip(1..) {
                let run = instances[fate % 2].runs.entry("r".to_owned()).or_default();
                match fate {
                    0 | 1 => run.seen.insert(seq..=seq),
                    2 => run.declared.insert(seq..=seq),
                    _ => {}
                }
                run.settled = seq;
            }
            let mut all = Gateway::default();
            for page in instances.iter().flat_map(Gateway::pages) {
                prop_assert!(page.len() < 60_000);
                for (id, part) in serde_json::from_str::<Vec<(String, Run)>>(&page).unwrap() {
                    all.runs.entry(id).or_default().merge(part);
                }
            }
            let found = all.completeness(true);
            prop_assert_eq!(found.missing as usize, fates.iter().filter(|it| **it == 3).count());
            prop_assert_eq!(found.stored_seq, Some(fates.iter().take_while(|it| **it != 3).count() as u64));
        }
    }
}
