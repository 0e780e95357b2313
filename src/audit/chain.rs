//! Orders a gateway's runs along their `start` events, and works out which seqs each one used.
//!
//! A restore or a clone makes the chain fork, and a wipe begins another.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::tally::{Gateway, Run};

const ALIVE_AT_ONCE_MS: u64 = 10_000;

pub(super) struct Link<'a> {
    pub(super) id: &'a str,
    /// `None` if it is only known from the run after it.
    pub(super) seen: Option<&'a Run>,
    /// An index below its own.
    pub(super) parent: Option<usize>,
    pub(super) first: u64,
    pub(super) last: u64,
    has_start: bool,
}

pub(super) struct Chain<'a>(pub(super) Vec<Link<'a>>);

impl<'a> Chain<'a> {
    pub(super) fn of(gateway: &'a Gateway) -> Self {
        let mut links = BTreeMap::new();
        let previous =
            |run: &'a Run| run.start.as_ref()?.1.as_ref().filter(|it| it.gateway_id.is_none());
        for (id, run) in &gateway.runs {
            let [low, last] = run.seqs.bounds.unwrap_or_default();
            let (first, has_start) = run.start.as_ref().map_or((low, false), |it| (it.0, true));
            links.insert(
                id.as_str(),
                Link { id, seen: Some(run), parent: None, first, last, has_start },
            );
        }
        for previous in gateway.runs.values().filter_map(previous) {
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
    pub(super) fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |index| self.0[*index].parent)
    }

    /// The run with this id, or else the one that was heard from last.
    pub(super) fn current(&self, run_id: Option<&str>) -> Option<usize> {
        let rank = |link: &Link<'_>| {
            (Some(link.id) == run_id, link.seen.map(|run| run.last_time), link.last)
        };
        (0..self.0.len()).max_by_key(|index| rank(&self.0[*index]))
    }

    /// How often seqs began to repeat under another run.
    pub(super) fn repeats(&self) -> usize {
        let follows = |link: &Link<'_>| link.parent.filter(|it| self.0[*it].last < link.first);
        let followed: HashSet<_> = self.0.iter().filter_map(follows).collect();
        (self.0.len() - followed.len()).saturating_sub(1)
    }

    /// Two runs that were alive at once, and cannot have been on one storage.
    pub(super) fn rivals(&self, gateway: &Gateway) -> Option<[String; 2]> {
        let are_apart = |&(a, b): &(usize, usize)| !self.lineage(a.max(b)).any(|it| it == a.min(b));
        let index = |id: &String| self.0.iter().position(|link| link.id == id);
        let took_turns = gateway.interleaved.iter().filter_map(|[a, b]| index(a).zip(index(b)));
        let times = self.0.iter().enumerate();
        let mut times: Vec<_> =
            times.filter_map(|(index, link)| Some((link.seen?.times?, index))).collect();
        times.sort_unstable();
        let mut longest = None::<(i64, usize)>;
        let overlapped = times.into_iter().filter_map(|([first, last], index)| {
            let is_sure = |index: usize| self.0[index].seen.is_some_and(|run| run.has_sure_times);
            // A restored box may boot with the clock of its backup, but then runs on past the other.
            let earlier = longest.filter(|&(end, other)| {
                first < end
                    && ((is_sure(index) && is_sure(other)) || end.abs_diff(last) < ALIVE_AT_ONCE_MS)
            });
            longest = longest.max(Some((last, index)));
            Some((earlier?.1, index))
        });
        let mut pairs = (self.repeats() > 0).then(|| took_turns.chain(overlapped))?;
        pairs.find(are_apart).map(|(a, b)| [a, b].map(|index| self.0[index].id.to_owned()))
    }
}
