//! What to tell of a sheet in which no header was found.

use std::collections::{BTreeMap, BTreeSet};

use metergate_sheet::{Cell, Grid, column_letters, quoted};
use metergate_text::{Text, text};

use crate::{register, types};

const MAX_SHOWN_CELLS: usize = 16;

pub(crate) fn advice(grid: &Grid) -> Text {
    let flags = likely_flags(grid).unwrap_or("--column name=TITLE --column register=TITLE".into());
    let advice = text!(
        "no header was found: say which columns hold the name and the register, by title or by letter, as with {flags}",
        "没有找到表头：请用列名或列的字母指定名称和寄存器地址所在的列，如 {flags}"
    );
    // The first of the widest rows is most likely meant as the header.
    let Some((number, row)) = grid.rows.iter().rev().max_by_key(|(_, row)| row.len()) else {
        return advice;
    };
    let cells = row.values().filter_map(Cell::text).take(MAX_SHOWN_CELLS);
    let cells = Vec::from_iter(cells.map(quoted)).join(", ");
    text!("{advice}; row {number} has {cells}", "{advice}；第 {number} 行是 {cells}")
}

/// Names and registers are the columns in which the most cells differ.
fn likely_flags(grid: &Grid) -> Option<String> {
    let mut columns: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for (index, cell) in grid.rows.values().flatten() {
        columns.entry(*index).or_default().extend(cell.text());
    }
    let best = |key: &str, count: &dyn Fn(&[&str]) -> usize| {
        let counts = columns.iter().rev().map(|(index, cells)| (count(cells), *index));
        let (_, index) = counts.max_by_key(|it| it.0).filter(|it| it.0 > 0)?;
        Some(format!("--column {key}={}", column_letters(index)))
    };
    let distinct = |cells: &[&str], are_registers| {
        BTreeSet::from_iter(cells.iter().filter(|it| register::resembles_one(it) == are_registers))
            .len()
    };
    let flags = [
        Some(best("name", &|cells| distinct(cells, false))?),
        Some(best("register", &|cells| distinct(cells, true))?),
        best("type", &|cells| cells.iter().filter_map(|it| types::parse(it)).count()),
    ];
    Some(Vec::from_iter(flags.into_iter().flatten()).join(" "))
}
