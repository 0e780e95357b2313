//! What all the rows under one header have in common, and only whole columns tell.

mod addresses;
mod factors;
mod lengths;
mod strangers;
pub(crate) mod units;

use metergate_sheet::{Grid, folded};

pub(crate) use self::lengths::Lengths;
use crate::header::Header;
use crate::register::Numbering;
use crate::report::Report;
use crate::scale::DecimalMarks;
use crate::sections::Line;
use crate::titles::Column;
use crate::types::{self, Type};
use crate::{Factor, Options, notation};

pub(crate) struct Layout<'a> {
    pub(crate) header: &'a Header,
    pub(crate) options: &'a Options,
    pub(crate) marks: DecimalMarks,
    pub(crate) numbering: Numbering,
    pub(crate) factor: Factor,
    pub(crate) lengths: Lengths,
    /// A title or a footnote that speaks of a byte order.
    pub(crate) row_about_order: Option<usize>,
    /// Whether any row names its own function.
    pub(crate) has_functions: bool,
    /// Whether some rows are writable and others are not.
    pub(crate) has_mixed_access: bool,
}

/// The rows of a section that hold points.
struct Survey<'a> {
    header: &'a Header,
    lines: &'a [Line<'a>],
    options: &'a Options,
}

impl<'a> Layout<'a> {
    /// `all` has the reserved registers too.
    pub(crate) fn read(
        (grid, row_about_order): (&Grid, Option<usize>),
        header: &'a Header,
        (lines, all): (&[Line], &[Line]),
        options: &'a Options,
        report: &mut Report,
    ) -> Self {
        let survey = Survey { header, lines, options };
        let numbers = [survey.cells(Column::Scale), survey.cells(Column::ValueOffset)].concat();
        let marks = DecimalMarks::new(numbers.iter().copied(), grid.separator == Some(b';'));
        let numbering = survey.numbering(report);
        survey.check_other_columns(marks, numbering, report);
        let access = survey.cells(Column::Access);
        let has = |wanted| access.iter().any(|it| notation::is_writable(it) == Some(wanted));
        Self {
            factor: survey.factor(marks, report),
            lengths: survey.lengths(all, numbering),
            has_functions: [Column::Function, Column::Table]
                .iter()
                .any(|it| !survey.cells(*it).is_empty()),
            row_about_order,
            has_mixed_access: has(true) && has(false),
            header,
            options,
            marks,
            numbering,
        }
    }
}

impl<'a> Survey<'a> {
    fn cells(&self, column: Column) -> Vec<&'a str> {
        self.lines.iter().filter_map(|line| self.header.text(line, column)).collect()
    }

    fn type_of(&self, line: &Line) -> Option<Type> {
        type_named(self.header.text(line, Column::Type), self.options)
    }
}

/// What the user says of a word comes before what it usually means.
pub(crate) fn type_named(word: Option<&str>, options: &Options) -> Option<Type> {
    let chosen = |same: &dyn Fn(&str) -> String| {
        options.types.iter().rev().find(|it| it.word.as_deref().map(same) == word.map(same))
    };
    let chosen = chosen(&str::to_owned).or_else(|| chosen(&folded));
    chosen.map(|it| it.meaning).or_else(|| types::parse(word?))
}
