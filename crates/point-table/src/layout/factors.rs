//! Whether factors multiply or divide, and whether an offset comes before them.

use metergate_sheet::{keyword, position_in, quoted};
use metergate_telemetry::Number;
use metergate_text::text;

use super::Survey;
use crate::remark::{self, Hint};
use crate::report::Report;
use crate::scale::{DecimalMarks, ONE};
use crate::sections::Line;
use crate::titles::{self, Column};
use crate::words::mentions;
use crate::{Factor, asides};

impl Survey<'_> {
    pub(super) fn factor(&self, marks: DecimalMarks, report: &mut Report) -> Factor {
        let title = self.header.title(Column::Scale);
        if let Some(told) = self.options.factor {
            return told;
        }
        let cells = self.cells(Column::Scale);
        let is_whole = |it: &&str| marks.number(it).is_ok_and(|it| it.normalized().exponent >= 0);
        let is_power_title =
            titles::speaks_of_powers(title) && !cells.is_empty() && cells.iter().all(is_whole);
        let aside = asides::unexplained(title, Column::Scale)
            .filter(|_| cells.iter().any(|it| marks.number(it) != Ok(ONE)));
        let stated = titles::factor(title);
        let has_zero = cells.iter().any(|it| marks.number(it).is_ok_and(|it| it.digits == 0));
        // A cell such as `1/10` reads the same either way.
        let factors = Vec::from_iter(cells.iter().filter_map(|cell| {
            let number = marks.scale(cell, Factor::Multiply).ok().filter(|it| *it != ONE)?;
            Some((number, marks.scale(cell, Factor::Divide) != Ok(number)))
        }));
        let is_exponent = |it: &Number| {
            it.exponent == 0 && ((-9..0).contains(&{ it.digits }) || (has_zero && it.digits <= 4))
        };
        let is_divisor = |it: &Number| it.digits == 1 && it.exponent > 0;
        let open = factors.iter().filter(|(_, is_open)| *is_open).map(|(number, _)| number);
        let fractions = factors.iter().filter(|(number, _)| number.exponent < 0).count();
        let (exponents, divisors) = (
            open.clone().filter(|it| is_exponent(it)).count(),
            open.clone().filter(|it| is_divisor(it)).count(),
        );
        // Under these, whole numbers such as a ratio of 40 multiply.
        let is_own_title = position_in("scale 系数 倍率", &keyword(&titles::stem(title))).is_some();
        let index = self.header.index(Column::Scale).unwrap_or_default();
        let argument = self.header.argument(index);
        let has_negative = open.clone().any(|it| it.digits < -1 && is_exponent(it));
        // 1, 2 and 3 are seldom all factors.
        let is_ladder =
            [2, 3].iter().all(|step| open.clone().any(|it| *it == Number::integer(*step)))
                && factors.iter().all(|it| it.0.exponent == 0 && it.0.digits <= 4);
        let may_be_powers = exponents > fractions + divisors && (stated.is_none() || has_negative);
        let why = if is_power_title || is_ladder || may_be_powers {
            text!(
                "may hold powers of ten: give --column exponent={argument} if -2 means 0.01, --column decimals={argument} if 2 does, or --factor multiply",
                "可能是 10 的幂：如果 -2 表示 0.01，请加 --column exponent={argument}；如果 2 表示 0.01，请加 --column decimals={argument}；如果就是乘数，请加 --factor multiply"
            )
        } else if let Some(aside) = aside {
            text!(
                "{aside} in the title is not understood: give --factor multiply or --factor divide, if that is all that these factors do",
                "无法确定列名中 {aside} 的含义：如果这些系数只是用来相乘或相除，请加 --factor multiply 或 --factor divide",
                aside = quoted(&aside)
            )
        } else if let Some(stated) = stated {
            return stated;
        } else if divisors > fractions
            || (titles::is_gain(title) && open.count() > 0)
            || (!is_own_title && factors.len() > 2 * fractions)
            || self.lines.iter().any(|line| self.has_divided_range(line, marks))
        {
            text!(
                "may divide or multiply: give --factor divide if a raw 2301 with a factor of 10 is 230.1, or --factor multiply if it is 23010",
                "可能是除数，也可能是乘数：如果原始值 2301、系数 10 表示 230.1，请加 --factor divide；如果表示 23010，请加 --factor multiply"
            )
        } else {
            return Factor::Multiply;
        };
        report.refuse_column(self.header, index, &why);
        Factor::Multiply
    }

    /// One answer cannot do for a column and for remarks, nor for both `x10` and `/10`.
    pub(super) fn remark_factor(&self, remarks: &[(usize, &str)]) -> Option<Factor> {
        let told = self.options.factor.filter(|_| self.cells(Column::Scale).is_empty())?;
        let texts = remarks.iter().map(|it| it.1).chain(self.cells(Column::Name));
        let hints = Vec::from_iter(texts.filter_map(|it| remark::scale(it, false)));
        let is_mixed = hints.iter().any(|it| matches!(it, Hint::Times(_)))
            && hints.iter().any(|it| matches!(it, Hint::Over(_)));
        (!is_mixed).then_some(told)
    }

    pub(super) fn check_offset_title(&self, report: &mut Report) {
        let Some(index) = self.header.index(Column::ValueOffset) else { return };
        let title = self.header.title_at(index);
        let is_unclear = asides::unexplained(title, Column::ValueOffset).is_some()
            || mentions(title, "raw before pre 原始");
        let is_used = self
            .cells(Column::ValueOffset)
            .iter()
            .any(|it| it.contains(|it| matches!(it, '1'..='9')));
        if is_unclear && is_used && !self.header.is_chosen(Column::ValueOffset) {
            let argument = self.header.argument(index);
            let why = text!(
                "may apply before scaling: give --column raw-offset={argument} if it is added to the raw number, or --column offset={argument} if it is added after scaling",
                "可能作用于换算之前：如果是加在原始值上，请加 --column raw-offset={argument}；如果是乘系数后再加，请加 --column offset={argument}"
            );
            report.refuse_column(self.header, index, &why);
        }
    }

    pub(super) fn check_other_titles(&self, report: &mut Report) {
        for (column, key) in [(Column::Bit, "bit"), (Column::Exponent, "exponent")] {
            let is_open = !self.header.is_chosen(column) && !self.cells(column).is_empty();
            let aside = asides::unexplained(self.header.title(column), column).filter(|_| is_open);
            let Some((aside, index)) = aside.zip(self.header.index(column)) else { continue };
            let why = text!(
                "{aside} in the title is not understood: give --column {key}={argument} if it changes nothing, or else correct the cells",
                "无法确定列名中 {aside} 的含义：如果不影响各单元格的含义，请加 --column {key}={argument}，否则请改写这些单元格",
                aside = quoted(&aside),
                argument = self.header.argument(index)
            );
            report.refuse_column(self.header, index, &why);
        }
    }

    /// As in `0 to 6553.5` beside a u16 and a factor of 10.
    fn has_divided_range(&self, line: &Line, marks: DecimalMarks) -> bool {
        let factor = self.header.text(line, Column::Scale).and_then(|it| marks.number(it).ok());
        let Some(factor) = factor.filter(|it| *it != ONE) else { return false };
        let cells = line.cells.values().filter_map(|it| it.text());
        let numbers = cells.flat_map(|it| it.split(|it: char| !it.is_ascii_digit() && it != '.'));
        numbers.filter_map(|it| it.parse::<f64>().ok()).any(|number| {
            [15, 16, 31, 32]
                .iter()
                .any(|bits| (number * factor.to_f64() - 2f64.powi(*bits)).abs() < 1.5)
        })
    }
}
