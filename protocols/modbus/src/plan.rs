//! Merges neighbouring points into as few requests as a device allows.

use std::ops::RangeInclusive;

use crate::{Point, REGISTER_BYTES, Register};

/// What one request to a device may span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_registers: u16,
    pub max_bits: u16,
    /// How many unlisted registers or bits a request may cross.
    pub max_gap: u16,
}

impl Limits {
    /// The protocol's own limits, crossing nothing.
    pub const PROTOCOL: Self = Self { max_registers: 125, max_bits: 2000, max_gap: 0 };
}

/// One read request, and the points that its reply holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: Register,
    pub count: u16,
    pub register_bytes: u8,
    /// Indexes into the planned points, in address order.
    pub members: Vec<usize>,
}

/// Plans the points for which `wanted` is true. A value is never cut in two, and no request is
/// stretched across a point that is not wanted, as that is how an illegal address is avoided.
/// Whatever `max_gap` says, a request is stretched from a value to its scale register.
pub fn plan(points: &[Point], limits: Limits, wanted: impl Fn(usize) -> bool) -> Vec<Block> {
    let mut order: Vec<usize> = (0..points.len()).collect();
    order.sort_by_key(|&index| (points[index].register, points[index].end()));
    let mut blocks: Vec<Block> = Vec::new();
    let mut barrier = false;
    let ties = Vec::from_iter(points.iter().filter_map(|point| tie(point, limits)));
    for index in order {
        if !wanted(index) {
            barrier = true;
            continue;
        }
        match blocks.last_mut() {
            Some(block) if !barrier && block.can_take(&points[index], limits, &ties) => {
                block.take(points, index)
            }
            _ => blocks.push(Block::of(points, &[index])),
        }
        barrier = false;
    }
    blocks
}

/// From the first to the last register of a value and its scale, if one request can hold both.
fn tie(point: &Point, limits: Limits) -> Option<RangeInclusive<Register>> {
    let scale = point.scale_register.filter(|it| it.table == point.register.table)?;
    let (first, last) = (scale.min(point.register), scale.max(point.register));
    let end = point.end().max(u32::from(scale.offset) + 1);
    (end - u32::from(first.offset) <= limits.max_registers.into()).then_some(first..=last)
}

impl Block {
    /// Of ordinary registers, and for no points.
    pub fn new(start: Register, count: u16) -> Self {
        Self { start, count, register_bytes: REGISTER_BYTES, members: Vec::new() }
    }

    /// Whether it reads all that the other does.
    pub fn holds(&self, other: &Self) -> bool {
        self.start.table == other.start.table
            && self.start <= other.start
            && other.end() <= self.end()
    }

    /// The offset after its last register.
    pub fn end(&self) -> u32 {
        u32::from(self.start.offset) + u32::from(self.count)
    }

    fn of(points: &[Point], members: &[usize]) -> Self {
        let Point { register, register_bytes, .. } = points[members[0]];
        let mut block = Self { register_bytes, ..Self::new(register, 0) };
        members.iter().for_each(|&index| block.take(points, index));
        block
    }

    fn take(&mut self, points: &[Point], index: usize) {
        self.count = self.count.max((points[index].end() - u32::from(self.start.offset)) as u16);
        self.members.push(index);
    }

    fn can_take(&self, point: &Point, limits: Limits, ties: &[RangeInclusive<Register>]) -> bool {
        let start = u32::from(self.start.offset);
        let max =
            if self.start.table.holds_bits() { limits.max_bits } else { limits.max_registers };
        let is_near = u32::from(point.register.offset)
            <= start + u32::from(self.count) + u32::from(limits.max_gap);
        let is_tied = |tie: &RangeInclusive<Register>| {
            (self.start..point.register).contains(tie.start()) && point.register <= *tie.end()
        };
        point.register.table == self.start.table
            && point.end() - start <= u32::from(max)
            && (is_near || ties.iter().any(is_tied))
    }

    /// Two smaller requests for the same points, or `None` if all lie in the same registers.
    pub fn halves(&self, points: &[Point]) -> Option<[Self; 2]> {
        let span = |at: usize| (points[self.members[at]].register, points[self.members[at]].end());
        let cut = (1..self.members.len())
            .filter(|&at| span(at - 1) != span(at))
            .min_by_key(|at| at.abs_diff(self.members.len() / 2))?;
        let (first, second) = self.members.split_at(cut);
        Some([Self::of(points, first), Self::of(points, second)])
    }

    /// A point's span in the block's reply, if it lies there.
    pub fn words_of<'a>(&self, point: &Point, reply: &'a [u16]) -> Option<&'a [u16]> {
        let from = usize::from(point.register.offset.checked_sub(self.start.offset)?);
        let from = from * usize::from(self.register_bytes / REGISTER_BYTES);
        let span = reply.get(from..from + usize::from(point.span()));
        span.filter(|_| point.register.table == self.start.table)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Kind, Table};

    fn point(table: Table, offset: u16, words: u16) -> Point {
        Point::new(Register { table, offset }, Kind::Unsigned { words })
    }

    fn spans(blocks: &[Block]) -> Vec<(u16, u16)> {
        blocks.iter().map(|block| (block.start.offset, block.count)).collect()
    }

    #[test]
    fn neighbours_merge_and_gaps_part_them() {
        let points = [(2, 2), (0, 2), (5, 1), (65535, 1), (65534, 1)]
            .map(|(at, words)| point(Table::Holding, at, words));
        assert_eq!(spans(&plan(&points, Limits::PROTOCOL, |_| true)), [(0, 4), (5, 1), (65534, 2)]);
        let lenient = Limits { max_gap: 5, ..Limits::PROTOCOL };
        assert_eq!(spans(&plan(&points, lenient, |_| true)), [(0, 6), (65534, 2)]);
        assert_eq!(
            spans(&plan(&points, lenient, |index| index != 0)),
            [(0, 2), (5, 1), (65534, 2)]
        );
    }

    #[test]
    fn a_request_reaches_a_scale_register_that_is_near_enough() {
        for (scale_at, reads) in
            [(40, &[(10, 31), (50, 1)][..]), (135, &[(10, 1), (50, 1), (135, 1)])]
        {
            let [value, scale, other] = [10, scale_at, 50].map(|at| point(Table::Holding, at, 1));
            let points = [Point { scale_register: Some(scale.register), ..value }, scale, other];
            assert_eq!(spans(&plan(&points, Limits::PROTOCOL, |_| true)), reads);
        }
    }

    #[test]
    fn wide_registers_hold_two_words_each() {
        let wide = |(at, words)| Point { register_bytes: 4, ..point(Table::Input, at, words) };
        let points = [(20, 2), (21, 4), (23, 2), (25, 2)].map(wide);
        let blocks = plan(&points, Limits::PROTOCOL, |_| true);
        assert_eq!(spans(&blocks), [(20, 4), (25, 1)]);
        let words = points.each_ref().map(|it| blocks[0].words_of(it, &[0, 1, 2, 3, 4, 5, 6, 7]));
        assert_eq!(words, [Some(&[0, 1][..]), Some(&[2, 3, 4, 5]), Some(&[6, 7]), None]);
    }

    #[test]
    fn points_in_one_register_are_not_split() {
        let points = [point(Table::Holding, 7, 1), point(Table::Holding, 7, 1)];
        assert_eq!(plan(&points, Limits::PROTOCOL, |_| true)[0].halves(&points), None);
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn every_point_gets_its_own_registers_once(
            layout in prop::collection::vec((any::<bool>(), 65300u16..=65532, 1u16..=4), 1..80),
            max_registers in 4u16..=125,
            max_gap in 0u16..20,
            split: bool,
        ) {
            let table = |input| if input { Table::Input } else { Table::Holding };
            let points: Vec<_> = layout.iter().map(|&(input, at, words)| point(table(input), at, words)).collect();
            let mut blocks = plan(&points, Limits { max_registers, max_gap, ..Limits::PROTOCOL }, |_| true);
            if split {
                blocks = blocks.into_iter().flat_map(|block| block.halves(&points).map_or(vec![block], Vec::from)).collect();
            }
            let mut seen = Vec::new();
            for block in blocks {
                prop_assert!(block.count <= max_registers);
                let reply: Vec<u16> = (0..block.count).map(|step| block.start.offset + step).collect();
                for &index in &block.members {
                    let point = &points[index];
                    let own: Vec<u16> = (0..point.kind.width()).map(|step| point.register.offset + step).collect();
                    prop_assert_eq!(point.register.table, block.start.table);
                    prop_assert_eq!(block.words_of(point, &reply), Some(&own[..]));
                    seen.push(index);
                }
            }
            seen.sort_unstable();
            prop_assert_eq!(seen, (0..points.len()).collect::<Vec<_>>());
        }
    }
}
