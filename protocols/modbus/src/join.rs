//! Which reads may be joined across the registers between them, and which joins save most time.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use crate::{Block, Limits, Register};

/// Registers that do no harm when they are read. Elsewhere a read may clear a counter or take an
/// event from a queue.
#[derive(Clone, Default)]
pub struct SafeRanges(pub Vec<RangeInclusive<Register>>);

/// One request in place of several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Join {
    /// Indexes of the reads that it replaces.
    pub parts: Range<usize>,
    /// It has no members.
    pub span: Block,
}

impl SafeRanges {
    /// Every join of these reads, which are in address order, that crosses only safe registers.
    pub fn joins(&self, reads: &[Block], limits: Limits) -> Vec<Join> {
        let mut joins = Vec::new();
        for (first, read) in reads.iter().enumerate() {
            let mut span = Block { members: Vec::new(), ..*read };
            for (last, next) in reads.iter().enumerate().skip(first + 1) {
                let count = span.end().max(next.end()) - u32::from(span.start.offset);
                if count > limits.max_registers.into() || !self.lie_between(&span, next) {
                    break;
                }
                span.count = count as u16;
                joins.push(Join { parts: first..last + 1, span: span.clone() });
            }
        }
        joins
    }

    fn lie_between(&self, first: &Block, second: &Block) -> bool {
        let table = first.start.table;
        let is_safe = |offset: u32| {
            self.0.iter().any(|it| it.contains(&Register { table, offset: offset as u16 }))
        };
        table == second.start.table
            && !table.holds_bits()
            && (first.end()..second.start.offset.into()).all(is_safe)
    }
}

/// Those of `joins` with which all the reads take least time. None of them saves nothing.
pub fn cheapest(
    reads: &[Block],
    mut joins: Vec<Join>,
    cost: impl Fn(&Block) -> Duration,
) -> Vec<Join> {
    joins.sort_by_key(|join| join.parts.end);
    let mut joins = joins.into_iter().peekable();
    // By number of reads: the least time for them, and the join that then holds the last.
    let mut best = vec![(Duration::ZERO, None)];
    for (at, read) in reads.iter().enumerate() {
        let mut least = (best[at].0 + cost(read), None);
        while let Some(join) = joins.next_if(|join| join.parts.end == at + 1) {
            let time = best[join.parts.start].0 + cost(&join.span);
            if time < least.0 {
                least = (time, Some(join));
            }
        }
        best.push(least);
    }
    let mut chosen = Vec::new();
    while let Some((_, join)) = best.pop() {
        if let Some(join) = join {
            best.truncate(join.parts.start + 1);
            chosen.push(join);
        }
    }
    chosen.reverse();
    chosen
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Table;

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn no_other_plan_is_quicker_and_only_safe_registers_are_crossed(
            layout in prop::collection::vec((0u16..30, 1u16..12), 1..9),
            safe in (0u16..60, 60u16..300),
            max_registers in 12u16..=125,
            turnaround in 0u64..60,
        ) {
            let input = |offset| Register { table: Table::Input, offset };
            let mut reads: Vec<Block> = Vec::new();
            for (gap, count) in layout {
                reads.push(Block::new(input(reads.last().map_or(0, Block::end) as u16 + gap), count));
            }
            let time = |count: u16| Duration::from_millis(turnaround + 2 * u64::from(count));
            let time_of_run = |run: &[Block]| {
                let (start, end) = (run[0].start.offset, run[run.len() - 1].end() as u16);
                let is_wanted = |at| run.iter().any(|it| it.holds(&Block::new(input(at), 1)));
                let is_safe = (start..end).all(|at| is_wanted(at) || (safe.0..=safe.1).contains(&at));
                (is_safe && end - start <= max_registers).then(|| time(end - start))
            };
            let time_with_cuts = |cuts: u32| -> Option<Duration> {
                let mut ends = (1..=reads.len()).filter(|at| *at == reads.len() || cuts >> at & 1 == 1);
                let add = |(sum, from): (Duration, usize), to| Some((sum + time_of_run(&reads[from..to])?, to));
                Some(ends.try_fold((Duration::ZERO, 0), add)?.0)
            };

            let limits = Limits { max_registers, ..Limits::PROTOCOL };
            let joins = SafeRanges(vec![input(safe.0)..=input(safe.1)]).joins(&reads, limits);
            let mut cuts = u32::MAX;
            for join in cheapest(&reads, joins, |it| time(it.count)) {
                prop_assert!(reads[join.parts.clone()].iter().all(|it| join.span.holds(it)));
                join.parts.skip(1).for_each(|at| cuts ^= 1 << at);
            }
            prop_assert_eq!(time_with_cuts(cuts), (0..1 << reads.len()).filter_map(time_with_cuts).min());
        }
    }
}
