//! Orders a gateway's runs along their `start` events, and works out which seqs each one used.
//!
//! A restore or a clone makes the chain fork, and a wipe begins another.

use std::collections::{BTreeMap, HashMap};

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

/// What a `start` event says of the record before it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Previous {
    pub run_id: String,
    pub seq: u64,
    /// If the storage was another gateway's.
    pub gateway_id: Option<String>,
}

/// What has been seen of one run.
pub trait SeenRun {
    /// Its lowest and its highest seq.
    fn bounds(&self) -> [u64; 2];
    /// The seq of its `start` event, and the run that this names.
    fn start(&self) -> Option<&(u64, Option<Previous>)>;
    /// The seqs that its gaps name.
    fn declared(&self) -> &RangeInclusiveSet<u64>;
}

pub struct Link<'a, R> {
    pub id: &'a str,
    /// `None` if it is only known from the run after it.
    pub seen: Option<&'a R>,
    /// An index below its own.
    pub parent: Option<usize>,
    pub first: u64,
    pub last: u64,
    pub has_start: bool,
}

pub struct Chain<'a, R>(pub Vec<Link<'a, R>>);

impl<'a, R: SeenRun> Chain<'a, R> {
    pub fn of(runs: &'a BTreeMap<String, R>) -> Self {
        let mut links = BTreeMap::new();
        let previous = |run: &'a R| run.start()?.1.as_ref().filter(|it| it.gateway_id.is_none());
        for (id, run) in runs {
            let [low, last] = run.bounds();
            let (first, has_start) = run.start().map_or((low, false), |it| (it.0, true));
            links.insert(
                id.as_str(),
                Link { id, seen: Some(run), parent: None, first, last, has_start },
            );
        }
        for previous in runs.values().filter_map(previous) {
            let (id, last) = (previous.run_id.as_str(), previous.seq);
            let unseen = Link { id, seen: None, parent: None, first: last, last, has_start: false };
            let link = links.entry(id).or_insert(unseen);
            link.last = link.last.max(last);
            link.first = if link.has_start { link.first } else { link.first.min(last) };
        }
        let mut links: Vec<_> = links.into_values().collect();
        links.sort_by_key(|link| link.first);
        let indexes: HashMap<_, _> = links.iter().map(|link| link.id).zip(0..).collect();
        let mut has_child = vec![false; links.len()];
        for (index, link) in links.iter_mut().enumerate() {
            let named = link.seen.and_then(previous).map(|it| indexes[it.run_id.as_str()]);
            link.parent = named.filter(|parent| *parent < index);
            link.parent.inspect(|parent| has_child[*parent] = true);
        }
        // A run whose start is missing follows the nearest one that nothing else follows.
        let mut loose_ends = BTreeMap::new();
        for index in 0..links.len() {
            if !links[index].has_start {
                let before = loose_ends.range(..(links[index].first, 0)).next_back();
                let before = before.map(|(end, ())| *end);
                before.map(|end| loose_ends.remove(&end));
                links[index].parent = before.map(|(_, parent)| parent);
                links[index].first = before.map_or(1, |(last, _)| last + 1);
            }
            if !has_child[index] {
                loose_ends.insert((links[index].last, index), ());
            }
        }
        Self(links)
    }

    /// The run itself, and those before it.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |index| self.0[*index].parent)
    }

    /// For each run, the seqs that are declared lost. A gap speaks for a run and for those before it,
    /// but not for another branch.
    pub fn declared(&self) -> Vec<RangeInclusiveSet<u64>> {
        let mut all = vec![RangeInclusiveSet::new(); self.0.len()];
        for (index, link) in self.0.iter().enumerate().rev() {
            let own = &mut all[index];
            own.extend(link.seen.into_iter().flat_map(|run| run.declared().iter().cloned()));
            let Some(parent) = link.parent else { continue };
            let before = 0..=link.first.saturating_sub(1);
            let inherited =
                own.overlapping(&before).map(|it| *it.start()..=*it.end().min(before.end()));
            let inherited = Vec::from_iter(inherited);
            own.remove(before);
            all[parent].extend(inherited);
        }
        all
    }
}
