//! Cells that were merged down several rows. Saved as CSV, all but the first are empty.

use metergate_modbus::{Kind, Order};
use metergate_sheet::column_letters;
use metergate_text::text;

use super::{Copier, Unfolded};
use crate::header::Header;
use crate::remark::{self, Hint};
use crate::report::Report;
use crate::sections::Line;
use crate::titles::{self, Column};
use crate::{Options, notation, register, relations, scale, types};

/// Those whose empty cell has a meaning of its own.
const COLUMNS: [Column; 9] = [
    Column::Type,
    Column::Order,
    Column::Scale,
    Column::Decimals,
    Column::Exponent,
    Column::Formula,
    Column::ValueOffset,
    Column::Unit,
    Column::Remark,
];
/// Rows that share a cell lie together.
const MAX_REGISTERS_APART: u32 = 4;

impl Unfolded<'_> {
    pub(super) fn fill_blanks(
        &mut self,
        header: &Header,
        options: &Options,
        copier: &mut Copier,
        report: &mut Report,
    ) {
        let is_point = |at: &usize| {
            let line = self.line(*at);
            header.text(&line, Column::Register).is_some_and(register::resembles_one)
                && header.text(&line, Column::Name).is_some_and(|it| !titles::is_reserved(it))
        };
        let points = Vec::from_iter((0..self.rows.len()).filter(is_point));
        // A table that leaves out the usual type does so from its first row on.
        let gives_types =
            points.first().is_some_and(|at| header.text(&self.line(*at), Column::Type).is_some());
        let doubts = Vec::from_iter(COLUMNS.into_iter().filter_map(|column| {
            let index = header.index(column)?;
            let mut pairs = points.windows(2).map(|it| (self.line(it[0]), self.line(it[1])));
            let (_, line) = pairs.find(|(above, line)| {
                !line.cells.contains_key(&index)
                    && above.text(index).is_some_and(|it| changes_a_value(column, it))
                    && belong_together(header, (above, line), column, gives_types)
            })?;
            Some((line.number, index))
        }));
        let Some(&(row, index)) = doubts.iter().min() else { return };
        let mut indexes = Vec::from_iter(doubts.iter().map(|it| it.1));
        indexes.extend(header.index(Column::Unit));
        indexes.sort_unstable();
        indexes.dedup();
        match options.fills_down {
            Some(false) => {}
            Some(true) => {
                for pair in points.windows(2) {
                    let is_number = is_number(header, &self.line(pair[1]));
                    for index in indexes.iter().filter(|_| is_number) {
                        if let (Some(cell), None) =
                            (self.rows[pair[0]].get(index), self.rows[pair[1]].get(index))
                        {
                            let cell = copier.copy(cell);
                            self.rows[pair[1]].insert(*index, cell);
                        }
                    }
                }
            }
            None => {
                let letters = Vec::from_iter(indexes.into_iter().map(column_letters)).join(", ");
                let why = text!(
                    "is empty, and may have been merged with the cell above: give --empty above if every empty cell in {letters} repeats the one above it, or --empty default if none does",
                    "为空，可能原是与上一行合并的单元格：如果 {letters} 列的空单元格都沿用上一行，请加 --empty above；如果都不是，请加 --empty default"
                );
                report.add((row, index), header.title_at(index), &why, true);
            }
        }
    }
}

fn changes_a_value(column: Column, text: &str) -> bool {
    let is_other_than =
        |neutral: f64| text.parse::<f64>().map_or(true, |it| it != neutral && it != 0.0);
    match column {
        Column::Type => types::parse(text).is_some_and(|it| {
            it.kind().is_some_and(|kind| kind.is_numeric() && kind != Kind::Unsigned { words: 1 })
        }),
        Column::Order => {
            notation::order(text) != Some(Order::Abcd) && notation::yes_or_no(text) != Some(false)
        }
        Column::Scale => is_other_than(1.0),
        Column::Unit => scale::split_unit(text).is_some_and(|it| it.0 != "1"),
        Column::Remark => {
            remark::scale(text, false).is_some_and(|it| it != Hint::Faint)
                || remark::has_offset(text)
        }
        _ => is_other_than(0.0),
    }
}

fn is_number(header: &Header, line: &Line) -> bool {
    let stated = header.text(line, Column::Type).and_then(types::parse);
    stated.is_none_or(|it| !it.is_flag() && !matches!(it.shape, types::Shape::Text(_)))
}

/// Shown by a type that is missing too, by names such as `Ua` and `Ub`, or by a common unit.
fn belong_together(
    header: &Header,
    (above, line): (&Line, &Line),
    column: Column,
    gives_types: bool,
) -> bool {
    let both = |column| (header.text(above, column), header.text(line, column));
    let agree = |column| both(column).1.is_none() || both(column).0 == both(column).1;
    let position =
        |it: Option<&str>| register::position(it?, None).or(register::position(it?, Some(16)));
    let registers = both(Column::Register);
    let is_near = position(registers.0)
        .zip(position(registers.1))
        .is_some_and(|(a, b)| a.abs_diff(b) <= MAX_REGISTERS_APART);
    let (one, other) = both(Column::Name);
    let (one, other) = (one.unwrap_or_default(), other.unwrap_or_default());
    let are_siblings = one.chars().count() == other.chars().count()
        && one.chars().count() > 1
        && one.chars().zip(other.chars()).filter(|(a, b)| a != b).count() == 1;
    let lacks_type =
        gives_types && header.index(Column::Type).is_some_and(|it| !line.cells.contains_key(&it));
    let shares_unit =
        column == Column::Scale && both(Column::Unit).1.is_some() && agree(Column::Unit);
    is_near
        && [Column::Type, Column::Function, Column::Table].into_iter().all(agree)
        && is_number(header, line)
        && !relations::may_be_halves(header, above, line)
        && (lacks_type || are_siblings || shares_unit)
}
