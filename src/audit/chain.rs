//! What the chain of a gateway's runs shows of wipes, restores and clones.

use std::collections::HashSet;

use metergate_telemetry::chain::Link;

use super::tally::{Gateway, Run};

const ALIVE_AT_ONCE_MS: u64 = 10_000;

pub(super) type Chain<'a> = metergate_telemetry::chain::Chain<'a, Run>;

/// The run with this id, or else the one that was heard from last.
pub(super) fn current(chain: &Chain<'_>, run_id: Option<&str>) -> Option<usize> {
    let rank = |link: &Link<'_, Run>| {
        (Some(link.id) == run_id, link.seen.map(|run| run.last_time), link.last)
    };
    (0..chain.0.len()).max_by_key(|index| rank(&chain.0[*index]))
}

/// How often seqs began to repeat under another run.
pub(super) fn repeats(chain: &Chain<'_>) -> usize {
    let follows = |link: &Link<'_, Run>| link.parent.filter(|it| chain.0[*it].last < link.first);
    let followed: HashSet<_> = chain.0.iter().filter_map(follows).collect();
    (chain.0.len() - followed.len()).saturating_sub(1)
}

/// Two runs that were alive at once, and cannot have been on one storage.
pub(super) fn rivals(chain: &Chain<'_>, gateway: &Gateway) -> Option<[String; 2]> {
    let are_apart = |&(a, b): &(usize, usize)| !chain.lineage(a.max(b)).any(|it| it == a.min(b));
    let index = |id: &String| chain.0.iter().position(|link| link.id == id);
    let took_turns = gateway.interleaved.iter().filter_map(|[a, b]| index(a).zip(index(b)));
    let times = chain.0.iter().enumerate();
    let mut times: Vec<_> =
        times.filter_map(|(index, link)| Some((link.seen?.times?, index))).collect();
    times.sort_unstable();
    let mut longest = None::<(i64, usize)>;
    let overlapped = times.into_iter().filter_map(|([first, last], index)| {
        let is_sure = |index: usize| chain.0[index].seen.is_some_and(|run| run.has_sure_times);
        // A restored box may boot with the clock of its backup, but then runs on past the other.
        let earlier = longest.filter(|&(end, other)| {
            first < end
                && ((is_sure(index) && is_sure(other)) || end.abs_diff(last) < ALIVE_AT_ONCE_MS)
        });
        longest = longest.max(Some((last, index)));
        Some((earlier?.1, index))
    });
    let mut pairs = (repeats(chain) > 0).then(|| took_turns.chain(overlapped))?;
    pairs.find(are_apart).map(|(a, b)| [a, b].map(|index| chain.0[index].id.to_owned()))
}
