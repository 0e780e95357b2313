//! What all the rows under one header have in common, and only whole columns tell.

mod addresses;
mod factors;
mod guesses;
mod lengths;
mod orders;
mod rivals;
mod spans;
mod strangers;
pub(crate) mod units;

use metergate_sheet::{Grid, folded};

pub(crate) use self::lengths::Lengths;
pub(crate) use self::orders::Orders;
pub(crate) use self::strangers::Strangers;
use crate::header::Header;
use crate::prose::{self, Prose};
use crate::register::Numbering;
use crate::report::Report;
use crate::scale::DecimalMarks;
use crate::sections::Line;
use crate::titles::Column;
use crate::types::{self, Type};
use crate::{Factor, Options, notation, remark};

pub(crate) struct Layout<'a> {
    pub(crate) header: &'a Header,
    pub(crate) options: &'a Options,
    pub(crate) marks: DecimalMarks,
    pub(crate) numbering: Numbering,
    pub(crate) factor: Factor,
    pub(crate) lengths: Lengths,
    pub(crate) orders: Orders,
    pub(crate) strangers: Strangers,
    /// What `--factor` says of an `x10` in a remark, unless it is about something else.
    pub(crate) remark_factor: Option<Factor>,
    /// Titles and footnotes that speak of a factor, and of a type.
    pub(crate) row_about_scale: Option<usize>,
    pub(crate) row_about_type: Option<usize>,
    /// Whether anything speaks of input registers.
    pub(crate) has_inputs: bool,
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
    prose: &'a Prose,
}

impl<'a> Layout<'a> {
    /// `all` has the reserved registers too.
    pub(crate) fn read(
        (grid, prose): (&Grid, &Prose),
        header: &'a Header,
        (lines, all): (&[Line], &[Line]),
        options: &'a Options,
        report: &mut Report,
    ) -> Self {
        let survey = Survey { header, lines, options, prose };
        let numbers = [
            Column::Scale,
            Column::Multiplier,
            Column::Divisor,
            Column::ValueOffset,
            Column::RawOffset,
        ];
        let numbers = numbers.map(|it| survey.cells(it)).concat();
        let marks = DecimalMarks::new(numbers.iter().copied(), grid.separator == Some(b';'));
        let numbering = survey.numbering(all, report);
        let strangers = survey.check_other_columns(marks, numbering, report);
        survey.check_offset_title(report);
        survey.check_other_titles(report);
        let remarks = survey.remarks(&strangers);
        let titles =
            [Column::Name, Column::Type, Column::Unit, Column::Remark].map(|it| header.title(it));
        let has_factor = |it: &&str| remark::scale(it, false).is_some();
        let access = survey.cells(Column::Access);
        let has = |wanted| access.iter().any(|it| notation::is_writable(it) == Some(wanted));
        Self {
            factor: survey.factor(marks, report),
            lengths: survey.lengths(all, numbering),
            has_functions: [Column::Function, Column::Table]
                .iter()
                .any(|it| !survey.cells(*it).is_empty()),
            orders: survey.orders(&remarks),
            remark_factor: survey.remark_factor(&remarks),
            row_about_scale: prose.scale.or(titles.iter().any(has_factor).then_some(header.row)),
            row_about_type: prose.kind,
            has_inputs: prose.has_inputs
                || titles
                    .into_iter()
                    .chain([header.title(Column::Register)])
                    .chain(remarks.iter().map(|it| it.1))
                    .any(prose::speaks_of_inputs),
            strangers,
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

    /// Each with its row.
    fn remarks(&self, strangers: &Strangers) -> Vec<(usize, &'a str)> {
        let indexes = Vec::from_iter(
            self.header.indexes(Column::Remark).chain(strangers.prose.iter().copied()),
        );
        let of_line = |line: &Line<'a>| {
            Vec::from_iter(indexes.iter().filter_map(|it| Some((line.number, line.text(*it)?))))
        };
        self.lines.iter().flat_map(of_line).collect()
    }

    fn type_of(&self, line: &Line) -> Option<Type> {
        let of_row = self.options.type_of_row(line.number);
        of_row.or_else(|| type_named(self.header.text(line, Column::Type), self.options))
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
