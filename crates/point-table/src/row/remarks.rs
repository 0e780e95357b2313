//! A scale that only a name, a remark or a range shows. Passing over `x0.1` or `offset -40` would
//! give values that look right and are not.

use metergate_modbus::Kind;
use metergate_sheet::folded;
use metergate_telemetry::Number;
use metergate_text::{Text, text};

use super::scaling::Scaling;
use super::{Assumption, RowReader};
use crate::Factor;
use crate::remark::{self, Hint};
use crate::report::Question;
use crate::scale::{self, ONE};
use crate::titles::Column;
use crate::words::numbers;

/// What a text means for its row's scale.
enum Finding {
    Nothing,
    Step(Number, Option<String>),
    /// `--factor` would settle it.
    Open,
    Unclear,
}

impl RowReader<'_, '_> {
    pub(super) fn complete_from_remarks(&mut self, scaling: &mut Scaling, kind: Kind) {
        let (header, options) = (self.layout.header, self.layout.options);
        let is_told = options.formula_of(Some(self.draft.line.number)).is_some();
        if !kind.is_numeric() || !self.draft.faults.is_empty() || is_told {
            return;
        }
        let name = self
            .draft
            .index(Column::Name)
            .filter(|it| header.column_at(*it) != Some(Column::Remark));
        let name = name.and_then(|index| Some((index, self.draft.line.text(index)?)));
        for (index, text) in name.into_iter().chain(self.remarks()) {
            // Under an unknown title, `0.1V` may be a threshold.
            let is_trusted = header.column_at(index).is_some();
            if is_trusted && self.take_remarked_formula(scaling, text) {
                continue;
            }
            let is_name = header.column_at(index) == Some(Column::Name)
                && name.is_some_and(|it| it.0 == index);
            let has_offset = !is_name && scaling.offset.is_none() && remark::has_offset(text);
            match self.finding(scaling, text, kind) {
                Finding::Nothing if !has_offset => {}
                Finding::Step(step, unit) if !has_offset && is_trusted => {
                    self.assume(Assumption::ScaleFromRemark);
                    scaling.scale = Some((Column::Remark, step));
                    scaling.unit = scaling.unit.take().or(unit);
                }
                finding => return self.refuse_remark(index, &finding, has_offset, is_name),
            }
        }
        if scaling.scale.is_none() && self.draft.power.is_none() {
            self.scale_by_default(scaling);
        }
        self.check_samples(scaling, kind);
    }

    fn take_remarked_formula(&mut self, scaling: &mut Scaling, text: &str) -> bool {
        let agrees = |own: Option<(Column, Number)>, said| own.is_none_or(|it| it.1 == said);
        let formula = remark::formula(text).filter(|it| {
            agrees(scaling.scale, it.scale)
                && agrees(scaling.offset, it.offset)
                && self.draft.power.is_none()
        });
        let Some(formula) = formula else { return false };
        self.assume(Assumption::ScaleFromRemark);
        self.take_formula(scaling, formula);
        true
    }

    fn finding(&self, scaling: &Scaling, text: &str, kind: Kind) -> Finding {
        let hint = remark::scale(text, kind.coding().is_none());
        let Some(hint) = hint.filter(|_| self.draft.power.is_none()) else {
            return Finding::Nothing;
        };
        let is_other = |unit: &Option<String>| {
            unit.as_ref()
                .zip(scaling.unit.as_ref())
                .is_some_and(|(a, b)| !a.eq_ignore_ascii_case(b))
        };
        let Some((_, own)) = scaling.scale else {
            return match (hint, self.layout.remark_factor) {
                (Hint::Step(_, unit), _) if is_other(&unit) => Finding::Unclear,
                (Hint::Step(step, unit), _) => Finding::Step(step, unit),
                (Hint::Decimals(step), _)
                | (Hint::Times(step), Some(Factor::Multiply))
                | (Hint::Over(step), Some(Factor::Divide)) => Finding::Step(step, None),
                (Hint::Times(factor), Some(Factor::Divide)) => {
                    scale::reciprocal(factor).map_or(Finding::Unclear, |it| Finding::Step(it, None))
                }
                (Hint::Times(_) | Hint::Over(_), _)
                    if self.layout.options.factor.is_none()
                        && self.layout.header.index(Column::Scale).is_none() =>
                {
                    Finding::Open
                }
                _ => Finding::Unclear,
            };
        };
        let contradicts = match hint {
            Hint::Step(step, unit) => step != own && (own == ONE || !is_other(&unit)),
            Hint::Decimals(_) => own == ONE,
            Hint::Times(it) | Hint::Over(it) => {
                it.digits == 1 && it != own && scale::reciprocal(it) != Some(own)
            }
            Hint::Unclear | Hint::Faint => false,
        };
        if contradicts { Finding::Unclear } else { Finding::Nothing }
    }

    fn refuse_remark(&mut self, index: usize, finding: &Finding, has_offset: bool, is_name: bool) {
        let (row, argument) = (self.word(), self.layout.header.argument(index));
        let remedy = match finding {
            Finding::Open if !has_offset => text!(
                "--factor divide if a raw 2301 with a 10 is 230.1, --factor multiply if it is 23010, or ",
                " --factor divide（原始值 2301、系数 10 表示 230.1）或 --factor multiply（表示 23010），或"
            ),
            Finding::Step(..) if !has_offset => text!(
                "--column remark={argument} to read it, or ",
                " --column remark={argument} 以采用它，或"
            ),
            _ => Text::default(),
        };
        let or_ignore = text!(
            "; if the column says nothing of values, give --column ignore={argument}",
            "；如果此列与数值无关，请加 --column ignore={argument}"
        );
        let or_ignore = if is_name { Text::default() } else { or_ignore };
        let why = text!(
            "seems to give a factor or an offset: give {remedy}--formula {row}=FORMULA, such as x/10-40, or x for none{or_ignore}",
            "似乎给出了系数或偏移：请加{remedy} --formula {row}=公式，如 x/10-40，不换算则写 x{or_ignore}"
        );
        self.draft.refuse_at(index, why.into());
    }

    fn scale_by_default(&mut self, scaling: &mut Scaling) {
        let has_column = self.layout.header.index(Column::Scale).is_some();
        match (self.layout.options.formula_of(None), self.layout.row_about_scale) {
            (Some(formula), _) if scaling.offset.is_none() => self.take_formula(scaling, formula),
            (None, Some(row)) if !has_column => {
                let why = text!(
                    "has no scale, and row {row} speaks of one: give --formula for such rows, as in --formula x/10, or --formula x for none",
                    "没有系数，而第 {row} 行提到了换算：请用 --formula 指定这些行的换算，如 --formula x/10，不换算则加 --formula x"
                );
                self.draft.refuse(Column::Name, Question::Scale.ask(why));
            }
            _ if has_column => self.assume(Assumption::Unscaled),
            _ => {}
        }
    }

    /// A whole number cannot reach 999.9, nor an unsigned one -40.
    fn check_samples(&mut self, scaling: &Scaling, kind: Kind) {
        let is_whole =
            kind.coding().is_some() && scaling.scale.is_none() && self.draft.power.is_none();
        let is_positive = matches!(kind, Kind::Unsigned { .. })
            && scaling.offset.is_none()
            && scaling.scale.is_none_or(|it| it.1.digits > 0);
        for &index in &self.layout.strangers.samples {
            let Some(text) = self.draft.line.text(index).map(folded) else { continue };
            let (row, argument) = (self.word(), self.layout.header.argument(index));
            let first = numbers(&text).next();
            // A lone -1 often stands for 65535.
            let is_negative = first.is_some_and(|(before, number, after)| {
                matches!(before, "-" | "±")
                    && number.contains(|it| matches!(it, '1'..='9'))
                    && (number != "1" || !after.is_empty())
            });
            let why = if is_whole && scale::shown_decimals(&text) > 0 {
                let of_range = text!(
                    "--column decimals={argument} if the ranges show each value's decimals, ",
                    " --column decimals={argument}（各范围的小数位数就是数值的小数位数）、"
                );
                let of_range = if numbers(&text).count() > 1 { of_range } else { Text::default() };
                text!(
                    "has decimals, and the row has no scale: give {of_range}--formula {row}=FORMULA, such as x/10, or --column ignore={argument}",
                    "带有小数，而此行没有系数：请加{of_range} --formula {row}=公式（如 x/10），或 --column ignore={argument}"
                )
            } else if is_positive
                && is_negative
                && self.layout.options.type_of_row(self.draft.line.number).is_none()
            {
                text!(
                    "is negative, and the type is unsigned: give --type {row}=TYPE, such as i16, --formula {row}=FORMULA, such as x-40, or --column ignore={argument}",
                    "含负数，而数据类型无符号：请加 --type {row}=类型（如 i16）、--formula {row}=公式（如 x-40），或 --column ignore={argument}"
                )
            } else {
                continue;
            };
            return self.draft.refuse_at(index, why.into());
        }
    }
}
