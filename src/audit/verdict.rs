//! Says of every seq that a gateway used why it is not on the topics.

use rangemap::RangeInclusiveSet;
use serde::Serialize;

use super::Claim;
use super::chain::{Chain, current, repeats, rivals};
use super::retention::{Cut, Retention};
use super::seqs::Seqs;
use super::tally::Gateway;

const MAX_LISTED: usize = 100;

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Verdict {
    pub(crate) gateway_id: String,
    pub(crate) delivered: u64,
    pub(crate) duplicated: u64,
    pub(crate) declared_lost: u64,
    /// Removed by the topic's retention.
    pub(crate) expired: u64,
    /// The gateway has yet to send them, or the gap that names them.
    pub(crate) pending: u64,
    pub(crate) missing: u64,
    /// The first of them.
    pub(crate) missing_ranges: Vec<Missing>,
    /// Resends whose bytes differ from the first copy's.
    pub(crate) conflicting: u64,
    pub(crate) last_seq: u64,
    /// What the tail was checked against.
    pub(crate) acked_seq: Option<u64>,
    /// Wipes, restores and clones.
    pub(crate) seq_repeats: usize,
    /// Two runs that show two boxes using this id at once.
    pub(crate) two_boxes: Option<[String; 2]>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Missing {
    pub(crate) run_id: String,
    pub(crate) from_seq: u64,
    pub(crate) to_seq: u64,
}

/// What is taken to show that retention removed a record, besides its place in the partitions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// As many records are absent as were removed. The caller has to check that.
    Count,
    /// It is older than the retention.
    Age,
}

/// What is known of one run's absent seqs.
#[derive(Clone, Default)]
struct AbsenceReasons {
    declared: RangeInclusiveSet<u64>,
    retained_from: u64,
    pending_from: Option<u64>,
}

impl Verdict {
    pub(super) fn of(
        id: &str,
        gateway: &Gateway,
        claim: Option<&Claim>,
        retention: &Retention,
        evidence: Evidence,
    ) -> Self {
        // A partition that holds other gateways' records alone may never have had one of this.
        let may_be_its_own = |cut: &&Cut| {
            let is_long_gone = gateway.has_old_records || gateway.runs.is_empty();
            let is_known = gateway.first_in(cut.partition).is_some();
            evidence == Evidence::Count || is_known || cut.is_empty || is_long_gone
        };
        let cuts = Vec::from_iter(retention.cuts.iter().filter(may_be_its_own));
        // They excuse no more than was removed from them.
        let removed = cuts.iter().map(|cut| cut.removed).sum();
        let mut chain = Chain::of(&gateway.runs);
        let mut verdict = Self {
            gateway_id: id.to_owned(),
            delivered: gateway.delivered,
            duplicated: gateway.duplicated,
            conflicting: gateway.conflicting,
            acked_seq: claim.map(|claim| claim.acked_seq),
            seq_repeats: repeats(&chain),
            two_boxes: rivals(&chain, gateway),
            ..Self::default()
        };
        let declared = chain.declared().into_iter();
        let mut absence_reasons = Vec::from_iter(
            declared.map(|declared| AbsenceReasons { declared, ..AbsenceReasons::default() }),
        );
        excuse_the_cut(&mut absence_reasons, &chain, gateway, &cuts);
        if evidence == Evidence::Age {
            excuse_only_the_old(&mut absence_reasons, &chain);
        }
        let current = current(&chain, claim.and_then(|claim| claim.run_id.as_deref()));
        match (claim, current) {
            (Some(claim), Some(current)) => {
                chain.0[current].last = chain.0[current].last.max(claim.acked_seq);
                let unacked = claim.is_fresh.then_some(claim.acked_seq.saturating_add(1));
                let pending_from = unacked.into_iter().chain(claim.unsent_gap_from).min();
                chain
                    .lineage(current)
                    .for_each(|it| absence_reasons[it].pending_from = pending_from);
            }
            (Some(claim), None) if claim.acked_seq > 0 => {
                let absence_reasons =
                    AbsenceReasons { retained_from: u64::MAX, ..AbsenceReasons::default() };
                let run_id = claim.run_id.as_deref().unwrap_or_default();
                verdict.count(run_id, [1, claim.acked_seq], &absence_reasons, removed);
            }
            _ => {}
        }
        verdict.last_seq = current.map_or(0, |current| chain.0[current].last);
        let none = Seqs::default();
        for (link, absence_reasons) in chain.0.iter().zip(&absence_reasons) {
            link.seen.map_or(&none, |run| &run.seqs).absent(link.first..=link.last, |from, to| {
                verdict.count(link.id, [from, to], absence_reasons, removed);
            });
        }
        verdict
    }

    pub(crate) fn keeps_the_promise(&self) -> bool {
        self.missing == 0 && self.conflicting == 0 && self.two_boxes.is_none()
    }

    /// Counts as pending what an earlier reading of the topics did not miss.
    pub(super) fn discount_newer_than(&mut self, earlier: Option<&Self>) {
        let (missing, last_seq) = earlier.map_or((0, 0), |it| (it.missing, it.last_seq));
        let is_listed_whole = self.missing_ranges.len() < MAX_LISTED;
        let was_missing = |range: &Missing| {
            range.from_seq <= last_seq
                || earlier.is_some_and(|it| it.missing_ranges.contains(range))
        };
        self.missing_ranges.retain(|range| missing > 0 && was_missing(range));
        let listed = self.missing_ranges.iter().map(|it| it.to_seq - it.from_seq + 1);
        let left = if is_listed_whole {
            listed.fold(0, u64::saturating_add)
        } else {
            self.missing.min(missing)
        };
        self.pending = self.pending.saturating_add(self.missing - left);
        self.missing = left;
    }

    fn count(
        &mut self,
        run_id: &str,
        [from, to]: [u64; 2],
        absence_reasons: &AbsenceReasons,
        removed: u64,
    ) {
        let mut declared = to - from + 1;
        for undeclared in absence_reasons.declared.gaps(&(from..=to)) {
            let (from, end) = (*undeclared.start(), undeclared.end().saturating_add(1));
            declared -= end - from;
            let expired =
                (absence_reasons.retained_from.clamp(from, end) - from).min(removed - self.expired);
            let from = from + expired;
            let pending_from = absence_reasons.pending_from.map_or(end, |it| it.clamp(from, end));
            self.expired += expired;
            self.pending = self.pending.saturating_add(end - pending_from);
            if from < pending_from {
                self.miss(run_id, from, pending_from - 1);
            }
        }
        self.declared_lost = self.declared_lost.saturating_add(declared);
    }

    fn miss(&mut self, run_id: &str, from_seq: u64, to_seq: u64) {
        self.missing = self.missing.saturating_add(to_seq - from_seq + 1);
        if self.missing_ranges.len() < MAX_LISTED {
            self.missing_ranges.push(Missing { run_id: run_id.to_owned(), from_seq, to_seq });
        }
    }
}

/// Retention takes a partition's beginning, and so nothing after the first record that is left there.
fn excuse_the_cut(
    absence_reasons: &mut [AbsenceReasons],
    chain: &Chain<'_>,
    gateway: &Gateway,
    cuts: &[&Cut],
) {
    for cut in cuts {
        let Some((run_id, seq)) = gateway.first_in(cut.partition) else {
            return absence_reasons.iter_mut().for_each(|it| it.retained_from = u64::MAX);
        };
        let run = chain.0.iter().position(|link| link.id == run_id);
        for (depth, index) in run.into_iter().flat_map(|run| chain.lineage(run)).enumerate() {
            let retained_from = if depth == 0 { *seq } else { u64::MAX };
            absence_reasons[index].retained_from =
                absence_reasons[index].retained_from.max(retained_from);
        }
    }
}

/// What follows a record that is too young to expire is younger still.
fn excuse_only_the_old(absence_reasons: &mut [AbsenceReasons], chain: &Chain<'_>) {
    let mut young_from = Vec::<u64>::new();
    for (link, absence_reasons) in chain.0.iter().zip(absence_reasons) {
        let inherited = link.parent.map(|it| young_from[it]).filter(|seq| *seq < link.first);
        let own = link.seen.and_then(|run| run.first_young);
        let first = inherited.or(own).unwrap_or(u64::MAX);
        absence_reasons.retained_from = absence_reasons.retained_from.min(first);
        young_from.push(first);
    }
}
