//! Whether the factors of a column multiply or divide.

use metergate_sheet::{keyword, position_in};
use metergate_telemetry::Number;
use metergate_text::text;

use super::Survey;
use crate::Factor;
use crate::report::Report;
use crate::scale::{DecimalMarks, ONE};
use crate::sections::Line;
use crate::titles::{self, Column};

impl Survey<'_> {
    pub(super) fn factor(&self, marks: DecimalMarks, report: &mut Report) -> Factor {
        let title = self.header.title(Column::Scale);
        if let Some(told) = self.options.factor.or(titles::factor(title)) {
            return told;
        }
        let cells = self.cells(Column::Scale);
        let has_zero = cells.iter().any(|it| marks.number(it).is_ok_and(|it| it.digits == 0));
        // A cell such as `1/10` reads the same either way.
        let factors = Vec::from_iter(cells.iter().filter_map(|cell| {
            let number = marks.scale(cell, Factor::Multiply).ok().filter(|it| *it != ONE)?;
            Some((number, marks.scale(cell, Factor::Divide) != Ok(number)))
        }));
        let is_exponent = |it: &Number| {
            it.exponent == 0 && ((-9..0).contains(&it.digits) || (has_zero && it.digits <= 4))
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
        let why = if exponents > fractions + divisors {
            text!(
                "may hold powers of ten: give --column exponent={argument} if -2 means 0.01, --column decimals={argument} if 2 does, or --factor multiply",
                "可能是 10 的幂：如果 -2 表示 0.01，请加 --column exponent={argument}；如果 2 表示 0.01，请加 --column decimals={argument}；如果就是乘数，请加 --factor multiply"
            )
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
