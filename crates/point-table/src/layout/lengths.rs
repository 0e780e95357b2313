//! Whether a table's lengths count registers or bytes, and how far apart its rows lie.

use std::collections::BTreeSet;

use metergate_sheet::folded;

use super::Survey;
use crate::register::{self, Numbering};
use crate::sections::Line;
use crate::titles::{self, Column};
use crate::types::Shape;

const REGISTER_BITS: u32 = 16;

pub(crate) struct Lengths {
    /// How many bits 1 stands for in the length column, if anything says.
    unit: Option<u32>,
    /// Whether the 6 of `string[6]` does.
    pub(crate) strings_count_registers: bool,
    positions: BTreeSet<u32>,
}

impl Lengths {
    /// Of a cell such as `2` or `4 bytes`. A bare 1 can only be one register.
    pub(crate) fn bits(&self, cell: &str) -> Option<u32> {
        let (count, own_unit) = split(cell)?;
        Some(count * own_unit.or(self.unit).or((count == 1).then_some(REGISTER_BITS))?)
    }

    /// Whether it is one of three or more rows that lie two registers apart.
    pub(crate) fn is_in_steps_of_two(&self, position: u32) -> bool {
        let has =
            |step| position.checked_add_signed(step).is_some_and(|it| self.positions.contains(&it));
        let is_run = |first: i32| (-1..=5).all(|step| has(first + step) == (step % 2 == 0));
        [-4, -2, 0].into_iter().any(is_run)
    }
}

impl Survey<'_> {
    pub(super) fn lengths(&self, all: &[Line], numbering: Numbering) -> Lengths {
        let position = |line: &Line| {
            register::position(self.header.text(line, Column::Register)?, numbering.radix)
        };
        let positions = BTreeSet::from_iter(all.iter().filter_map(position));
        let room = |line: &Line| {
            let own = position(line)?;
            Some(positions.range(own + 1..).next()? - own)
        };
        // Each row votes for the unit in which its length fits its type, or else its room.
        let lengths = Vec::from_iter(self.lines.iter().filter_map(|line| {
            let (count, _) = split(self.header.text(line, Column::Length)?)?;
            let kind = self.type_of(line).and_then(|it| it.kind());
            let width = kind.map(|it| it.width().into()).or_else(|| room(line))?;
            kind.is_none_or(|it| it.is_numeric()).then_some((count, width))
        }));
        let votes = |unit: &u32| {
            lengths.iter().filter(|(count, width)| count * unit == width * REGISTER_BITS).count()
        };
        let voted = [1, 8, REGISTER_BITS].into_iter().max_by_key(votes).filter(|it| votes(it) > 0);
        let strings = Vec::from_iter(self.lines.iter().filter_map(|line| {
            let Shape::Text(Some(count @ 2..)) = self.type_of(line)?.shape else { return None };
            Some((u32::from(count), room(line)?))
        }));
        let filling = strings.iter().filter(|(count, room)| count == room).count();
        let crowded = strings.iter().filter(|(count, room)| count > room).count();
        let mut chosen = self.options.columns.iter().rev().filter(|it| it.column == Column::Length);
        let chosen = chosen.find_map(|it| unit_in(it.key));
        Lengths {
            unit: chosen.or(unit_in(self.header.title(Column::Length))).or(voted),
            strings_count_registers: filling > crowded,
            positions,
        }
    }
}

fn split(cell: &str) -> Option<(u32, Option<u32>)> {
    let cell = folded(cell);
    let (count, rest) =
        cell.split_at(cell.find(|it: char| !it.is_ascii_digit()).unwrap_or(cell.len()));
    let unit = unit_in(rest);
    let is_bare = matches!(rest, "" | ".0" | ".00" | ",0" | ",00");
    (is_bare || unit.is_some()).then_some((count.parse::<u16>().ok()?.into(), unit))
}

fn unit_in(text: &str) -> Option<u32> {
    let units: [(&[&str], u32); 3] = [
        (&["byte", "字节"], 8),
        (&["reg", "word", "寄存器", "字长"], REGISTER_BITS),
        (&["bit"], 1),
    ];
    units.iter().find(|(words, _)| titles::says(text, words)).map(|(_, bits)| *bits)
}
