//! Columns that are not used. One that could change a value stops the import.

use std::collections::BTreeSet;

use metergate_sheet::{column_letters, quoted};
use metergate_text::{Text, text};

use super::Survey;
use super::guesses::Guess;
use super::rivals::wire_offset;
use crate::header::{cells, fits};
use crate::register::{self, Numbering};
use crate::remark::{self, Hint};
use crate::report::{Question, Report};
use crate::scale::{self, DecimalMarks};
use crate::sections::Line;
use crate::titles::Column;

/// The unused columns that each row is checked against.
#[derive(Default)]
pub(crate) struct Strangers {
    /// Ranges, limits and examples, which show what a value looks like.
    pub(crate) samples: Vec<usize>,
    pub(crate) prose: Vec<usize>,
}

impl Survey<'_> {
    pub(super) fn check_other_columns(
        &self,
        marks: DecimalMarks,
        numbering: Numbering,
        report: &mut Report,
    ) -> Strangers {
        let (header, mut strangers) = (self.header, Strangers::default());
        let span = self.check_span(report);
        for &index in BTreeSet::from_iter(self.lines.iter().flat_map(|it| it.cells.keys())) {
            let cells = cells(self.lines, index);
            let rival = header.rivals.iter().find(|it| it.1 == index).map(|it| it.0);
            let mut stranger = |report: &mut Report| {
                let guess = match (self.guess(index, &cells, marks), rival) {
                    (Guess::Numbers(_), Some(Column::Register | Column::Length)) => Guess::Harmless,
                    (guess, _) => guess,
                };
                self.stranger(index, guess, &mut strangers, report)
            };
            let why = match (header.column_at(index), rival) {
                _ if span.contains(&index) => continue,
                (Some(Column::Ignored), _) => None,
                (Some(Column::Remark), _) if header.index(Column::Name) == Some(index) => continue,
                (Some(Column::Remark), _) => None,
                (Some(Column::Access), _)
                    if self.options.function != Some(crate::Function::ByAccess) =>
                {
                    None
                }
                (Some(Column::UnclearScale), _) => self.unclear_scale(index, marks),
                (Some(Column::UnclearOffset), _) => self.unclear_offset(index, marks, numbering),
                (Some(_), _) => continue,
                (None, Some(Column::Register)) if fits(Column::Register, &cells) => {
                    self.other_registers(index, numbering).or_else(|| stranger(report))
                }
                (None, Some(Column::Type)) if fits(Column::Type, &cells) => self.other_types(index),
                (None, Some(column)) if changes_values(column) => self.rival(column, index, marks),
                (None, _) => stranger(report),
            };
            match why {
                Some(why) => report.refuse_column(header, index, &why),
                None => {
                    let (letters, title) = (column_letters(index), quoted(header.title_at(index)));
                    report.notes.push(text!(
                        "column {letters} ({title}) is ignored",
                        "已忽略 {letters} 列（{title}）"
                    ));
                }
            }
        }
        strangers
    }

    fn stranger(
        &self,
        index: usize,
        guess: Guess,
        strangers: &mut Strangers,
        report: &mut Report,
    ) -> Option<Text> {
        let argument = self.header.argument(index);
        match guess {
            Guess::Harmless => {}
            Guess::Samples => strangers.samples.push(index),
            Guess::Prose => strangers.prose.push(index),
            Guess::Key(key) => {
                if key == "type" {
                    report.withhold(Question::Type);
                }
                return Some(text!(
                    "seems to change the values, and is not understood: give --column {key}={argument} if that is what it holds, or --column ignore={argument}",
                    "似乎会影响数值，但无法确定其含义：如果确是此用途，请加 --column {key}={argument}；如果无关，请加 --column ignore={argument}"
                ));
            }
            Guess::Numbers(key) => {
                return Some(text!(
                    "holds numbers that may change the values, and is not understood: give --column {key}={argument} if that is what it holds (other keys are scale, decimals, exponent, offset, function and unit-id), or --column ignore={argument}",
                    "其中的数字可能影响数值，但无法确定其含义：如果确是此用途，请加 --column {key}={argument}（用途还可以是 scale、decimals、exponent、offset、function、unit-id）；如果无关，请加 --column ignore={argument}"
                ));
            }
        }
        None
    }

    /// Beside a scale or a float, decimals only say how the value is shown.
    pub(super) fn is_unscaled_whole(&self, line: &Line) -> bool {
        let has = |column| self.header.text(line, column);
        let is_scaled = [
            Column::Scale,
            Column::Divisor,
            Column::Decimals,
            Column::Exponent,
            Column::Formula,
            Column::RawMax,
        ]
        .iter()
        .any(|it| has(*it).is_some())
            || has(Column::Unit).and_then(scale::split_unit).is_some()
            || matches!(
                has(Column::Remark).and_then(|it| remark::scale(it, false)),
                Some(Hint::Step(..))
            );
        !is_scaled
            && self.type_of(line).and_then(|it| it.kind()).is_none_or(|it| it.coding().is_some())
    }

    fn unclear_scale(&self, index: usize, marks: DecimalMarks) -> Option<Text> {
        let matters = |line: &Line| {
            self.is_unscaled_whole(line) && line.text(index).is_some_and(|it| has_number(it, marks))
        };
        let argument = self.header.argument(index);
        self.lines.iter().any(matters).then(|| text!(
            "may scale the values: give --column decimals={argument} if 2 means to divide by 100, --column scale={argument} if it holds factors, or --column ignore={argument}",
            "可能用于换算数值：如果 2 表示除以 100，请加 --column decimals={argument}；如果是系数，请加 --column scale={argument}；如果无关，请加 --column ignore={argument}"
        ))
    }

    fn unclear_offset(
        &self,
        index: usize,
        marks: DecimalMarks,
        numbering: Numbering,
    ) -> Option<Text> {
        let matters = |line: &Line| {
            let own =
                self.header.text(line, Column::Register).and_then(|it| wire_offset(it, numbering));
            let text = line.text(index).filter(|it| has_number(it, marks));
            text.is_some_and(|it| it.starts_with('-') || register::position(it, None) != own)
        };
        let argument = self.header.argument(index);
        self.lines.iter().any(matters).then(|| text!(
            "may belong to the value or to the address: give --column offset={argument} if it is a value offset, which is added after scaling, --column raw-offset={argument} if it is added before, or --column ignore={argument}",
            "可能是数值偏移，也可能是地址偏移：如果是乘系数后再加上的数，请加 --column offset={argument}；如果是先加再乘，请加 --column raw-offset={argument}；否则请加 --column ignore={argument}"
        ))
    }
}

fn changes_values(column: Column) -> bool {
    use Column::*;
    matches!(
        column,
        Function
            | Table
            | Bit
            | Order
            | Scale
            | Decimals
            | Exponent
            | Formula
            | ValueOffset
            | UnclearScale
            | UnclearOffset
    )
}

/// Other than 0.
fn has_number(text: &str, marks: DecimalMarks) -> bool {
    text.contains(|it: char| it.is_ascii_digit())
        && !marks.number(text).is_ok_and(|it| it.digits == 0)
}
