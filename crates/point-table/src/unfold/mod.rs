//! Writes out what a table's looks leave to the reader, so that each row stands for itself.

mod beside;
mod blanks;
mod continued;

use std::collections::BTreeMap;

use metergate_sheet::{Cell, Row, folded};
use metergate_text::text;

use crate::Options;
use crate::header::Header;
use crate::report::Report;
use crate::sections::{Line, Section};
use crate::titles::Column;

const DITTO_MARKS: &[&str] =
    &["\"", "''", "〃", "″", "”", "“", "↑", "-\"-", "dto.", "idem", "s.o."];
/// More may follow these.
const DITTO_WORDS: &[&str] = &["同上", "同前", "ditto", "same as above", "as above", "see above"];
/// One long text could be repeated in every row.
const MAX_COPIED_BYTES: usize = 16 << 20;

/// A section, and the cells that its lines have once they are written out.
pub(crate) struct Unfolded<'a> {
    section: Section<'a>,
    rows: Vec<Row>,
}

pub(crate) fn all<'a>(
    sections: Vec<Section<'a>>,
    options: &Options,
    report: &mut Report,
) -> Vec<Unfolded<'a>> {
    let mut copier = Copier::default();
    let mut parts = Vec::from_iter(sections.into_iter().flat_map(beside::cut));
    for part in &mut parts {
        let header = Header::read(&part.section);
        part.repeat_dittos(&mut copier);
        part.split_off_units(&header);
        part.drop_continued_rows(&header, options, report);
        part.fill_blanks(&header, options, &mut copier, report);
    }
    if copier.bytes > MAX_COPIED_BYTES {
        report.refuse_table(text!(
            "the cells that repeat the one above hold too much text: shorten them",
            "沿用上一行的单元格文字过多：请缩短"
        ));
    }
    parts
}

impl Unfolded<'_> {
    pub(crate) fn section(&self) -> Section<'_> {
        let lines = (0..self.rows.len()).map(|at| self.line(at)).filter(|it| !it.cells.is_empty());
        Section {
            row: self.section.row,
            titles: self.section.titles.clone(),
            lines: lines.collect(),
        }
    }

    fn line(&self, at: usize) -> Line<'_> {
        Line { cells: &self.rows[at], ..self.section.lines[at] }
    }

    fn repeat_dittos(&mut self, copier: &mut Copier) {
        let mut last_filled: BTreeMap<usize, usize> = BTreeMap::new();
        for at in 0..self.rows.len() {
            let (above, rest) = self.rows.split_at_mut(at);
            for (index, cell) in &mut rest[0] {
                let Some(source) = last_filled.insert(*index, at) else { continue };
                let text = folded(cell.text().unwrap_or_default());
                let more = DITTO_WORDS.iter().find_map(|it| text.strip_prefix(it));
                if more.is_some() || DITTO_MARKS.contains(&&text[..]) {
                    *cell = match (copier.copy(&above[source][index]), more) {
                        (Cell::Text(text), Some(more)) => Cell::Text(text + more),
                        (copy, _) => copy,
                    };
                }
            }
        }
    }

    /// `1!40001` is a register of unit 1.
    fn split_off_units(&mut self, header: &Header) {
        let Some(index) = header.index(Column::Register) else { return };
        for (line, row) in self.section.lines.iter_mut().zip(&mut self.rows) {
            let parts = row.get(&index).and_then(|it| it.text()?.split_once('!'));
            if let Some((Ok(unit), register)) = parts.map(|it| (it.0.parse(), it.1.to_owned())) {
                line.unit_id = Some(unit);
                row.insert(index, Cell::Text(register));
            }
        }
    }
}

#[derive(Default)]
struct Copier {
    bytes: usize,
}

impl Copier {
    fn copy(&mut self, cell: &Cell) -> Cell {
        self.bytes = self.bytes.saturating_add(cell.text().map_or(0, str::len));
        if self.bytes > MAX_COPIED_BYTES { Cell::Unusable } else { cell.clone() }
    }
}
