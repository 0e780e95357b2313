//! A wide value that has a row for each of its registers, with the other cells merged or empty.

use metergate_text::text;

use super::Unfolded;
use crate::header::Header;
use crate::layout::type_named;
use crate::report::Report;
use crate::sections::Line;
use crate::titles::{self, Column};
use crate::{Options, register};

impl Unfolded<'_> {
    pub(super) fn drop_continued_rows(
        &mut self,
        header: &Header,
        options: &Options,
        report: &mut Report,
    ) {
        let mut first = 0;
        for at in 1..self.rows.len() {
            let line = self.line(at);
            if continues(header, options, (&self.line(first), &line), at - first) {
                let note = text!("is part of the value above", "是上一行数值的一部分");
                report.note_row(1, line.number, note);
                self.rows[at].clear();
            } else {
                first = at;
            }
        }
    }
}

fn continues(
    header: &Header,
    options: &Options,
    (first, line): (&Line, &Line),
    step: usize,
) -> bool {
    let radix = titles::radix(header.title(Column::Register));
    let position =
        |it| Some(register::position(header.text(it, Column::Register)?, radix)? as usize);
    let kind = type_named(header.text(first, Column::Type), options).and_then(|it| it.kind());
    // A serial number and a second address go on counting.
    let adds_nothing = |index: &usize| match (header.column_at(*index), line.text(*index)) {
        (Some(Column::Register | Column::Ignored), _) => true,
        (None, Some(text)) if register::resembles_one(text) => true,
        (_, text) => text.is_none() || text == first.text(*index),
    };
    kind.is_some_and(|it| step < it.width().into())
        && position(first).is_some_and(|it| position(line) == Some(it + step))
        && line.cells.keys().all(adds_nothing)
}
