//! A second column of one meaning, which may repeat the first, add to it or contradict it.

use std::collections::BTreeSet;

use metergate_modbus::{Order, Register};
use metergate_sheet::column_letters;
use metergate_text::{Text, text};

use super::Survey;
use crate::header::{cells, fits};
use crate::register::{self, Numbering, Style};
use crate::scale::DecimalMarks;
use crate::sections::Line;
use crate::titles::{self, Column};
use crate::{Factor, notation, types};

impl Survey<'_> {
    /// Many manuals give a register's number beside its address, which is one less.
    pub(super) fn other_registers(&self, index: usize, numbering: Numbering) -> Option<Text> {
        let others = cells(self.lines, index);
        let is_constant = others.len() > 1 && BTreeSet::from_iter(&others).len() == 1;
        if self.header.is_chosen(Column::Register) || is_constant {
            return None;
        }
        let agreements = Vec::from_iter(self.lines.iter().filter_map(|line| {
            let (own, other) = (self.header.text(line, Column::Register)?, line.text(index)?);
            let offset = wire_offset(own, numbering)?;
            let is_numbered = Some(offset) != register::position(own, numbering.radix);
            let readings = [
                register::position(other, None),
                register::position(other, Some(16)),
                wire_offset(other, Numbering::default()),
            ];
            let is_clear =
                is_numbered || own.contains(['x', 'X', 'h', 'H']) || numbering.radix == Some(16);
            Some(
                readings.contains(&Some(offset))
                    || (is_clear && readings.contains(&Some(offset + 1))),
            )
        }));
        let disagrees = 2 * agreements.iter().filter(|it| **it).count() < agreements.len();
        disagrees.then(|| self.choose_between(Column::Register, "register", index))
    }

    /// One may be the type on the wire, and the other that of the scaled value.
    pub(super) fn other_types(&self, index: usize) -> Option<Text> {
        let differs = |line: &Line| {
            let other = line.text(index).and_then(types::parse).and_then(|it| it.kind());
            other.zip(self.type_of(line).and_then(|it| it.kind())).is_some_and(|(a, b)| a != b)
        };
        let is_raw = titles::says(self.header.title(Column::Type), &["raw", "original", "原始"]);
        (!is_raw && !self.header.is_chosen(Column::Type) && self.lines.iter().any(differs))
            .then(|| self.choose_between(Column::Type, "type", index))
    }

    fn choose_between(&self, column: Column, key: &str, index: usize) -> Text {
        let own = self.header.index(column).unwrap_or_default();
        let (letters, own, other) =
            (column_letters(own), self.header.argument(own), self.header.argument(index));
        text!(
            "differs from column {letters}: choose what the device really uses, with --column {key}={other} or --column {key}={own}",
            "与 {letters} 列不一致：请用 --column {key}={other} 或 --column {key}={own} 指定设备实际使用的一列"
        )
    }

    /// A second name or unit repeats the first. A second scale or order may add to it.
    pub(super) fn rival(&self, column: Column, index: usize, marks: DecimalMarks) -> Option<Text> {
        let neutral = if column == Column::Scale { 1 } else { 0 };
        let matters = |line: &Line| {
            let own = self.header.text(line, column);
            let repeats =
                matches!(column, Column::Function | Column::Table | Column::Bit | Column::Order);
            line.text(index).is_some_and(|it| {
                let is_repeat = (repeats && own == Some(it))
                    || (column == Column::Order
                        && notation::order(it) == Some(Order::Abcd)
                        && titles::says(self.header.title(column), &["word", "字序"]));
                !is_repeat
                    && notation::yes_or_no(it) != Some(false)
                    && marks.number(it) != Ok(metergate_telemetry::Number::integer(neutral))
            })
        };
        let is_settled = matches!(column, Column::Function | Column::Table)
            && (self.header.is_chosen(column) || !fits(column, &cells(self.lines, index)));
        let first = column_letters(self.header.index(column)?);
        let argument = self.header.argument(index);
        let key = match titles::factor(self.header.title_at(index)) {
            Some(Factor::Divide) => "divisor",
            _ => "multiplier",
        };
        let remedy = match column {
            Column::Scale => text!(
                "give --column {key}={argument} if both apply",
                "如果两者都要用，请加 --column {key}={argument}"
            ),
            _ => text!("put both into one column if both apply", "如果两者都要用，请合并为一列"),
        };
        (!is_settled && self.lines.iter().any(matters)).then(|| text!(
            "means the same as column {first}: {remedy}, or give --column ignore={argument} if only {first} does",
            "与 {first} 列含义相同：{remedy}；如果只用 {first} 列，请加 --column ignore={argument}"
        ))
    }
}

pub(super) fn wire_offset(cell: &str, numbering: Numbering) -> Option<u32> {
    let is_numbered = numbering.style != Style::Wire && numbering.radix != Some(16);
    match register::bare_digits(cell).and_then(|it| it.parse::<Register>().ok()) {
        Some(register)
            if is_numbered && (numbering.among_numbered || !register.table.holds_bits()) =>
        {
            Some(register.offset.into())
        }
        _ => register::position(cell, numbering.radix)?.checked_sub(numbering.from_one.into()),
    }
}
