//! Scales and offsets, as exact decimals.

use metergate_sheet::folded;
use metergate_telemetry::Number;
use metergate_text::{Text, text};

use crate::Factor;
use crate::words::numbers;

pub(crate) const ONE: Number = Number::integer(1);
/// The configuration's bounds on a factor.
const MAX_DIGITS: u32 = 18;
const MAX_DECIMALS: i16 = 24;

/// Which marks are known to be decimal in this table. That decides whether `1,000` can be read.
#[derive(Clone, Copy)]
pub(crate) struct DecimalMarks {
    point: bool,
    comma: bool,
}

impl DecimalMarks {
    pub(crate) fn new<'a>(cells: impl Iterator<Item = &'a str> + Clone, semicolons: bool) -> Self {
        let seen = |mark| cells.clone().any(|it| it.contains(mark) && !may_be_thousands(it, mark));
        let is_hundreds = |it: &str| it.parse::<u32>().is_ok_and(|number| number >= 10);
        match (seen('.'), seen(',')) {
            // After 10 and 100, a `1.000` may well be a thousand.
            (false, false) if cells.clone().any(is_hundreds) => Self { point: false, comma: false },
            (false, false) => Self { point: !semicolons, comma: semicolons },
            (point, comma) => Self { point, comma: comma && (semicolons || !point) },
        }
    }

    /// `0.1`, `0,1`, `×0.1`, `1e-1`, `10^-1`, `1/10` or `÷10`. A sign outranks `factor`, except in
    /// `×10`, which manuals also write for a register that holds ten times the value.
    pub(crate) fn scale(self, text: &str, factor: Factor) -> Result<Number, Text> {
        let text = folded(text).replace(' ', "");
        let divisor = ["1/", "/", "÷"].iter().find_map(|sign| text.strip_prefix(sign));
        let multiplier = text.strip_prefix(['x', '×', '*']);
        let number = self.number(divisor.or(multiplier).unwrap_or(&text))?;
        let is_stated_multiplier = multiplier.is_some() && number.exponent < 0;
        if number.digits == 0 {
            Err(text!(
                "would make every value 0: write the factor, or give --factor multiply (or divide) if 0 stands for no scaling",
                "会使所有数值变为 0：请填写系数；如果 0 表示不换算，请加 --factor multiply（或 divide）"
            ))
        } else if divisor.is_some() || (factor == Factor::Divide && !is_stated_multiplier) {
            reciprocal(number).ok_or_else(not_a_number)
        } else {
            Ok(number)
        }
    }

    pub(crate) fn number(self, text: &str) -> Result<Number, Text> {
        let text = folded(text);
        if let Some(exponent) = text.strip_prefix("10^") {
            return power_of_ten(exponent.trim_matches(['(', ')']), 1);
        }
        for (mark, is_decimal) in [('.', self.point), (',', self.comma)] {
            if !is_decimal && may_be_thousands(&text, mark) {
                let (large, small) = (text.replace(mark, ""), text.replace(mark, "."));
                return Err(text!(
                    "is ambiguous: write {large} or {small}0",
                    "有歧义：请写 {large} 或 {small}0"
                ));
            }
        }
        let text = text.replace(',', ".");
        let text = if text.starts_with('.') { format!("0{text}") } else { text };
        text.parse().ok().and_then(within_bounds).ok_or_else(not_a_number)
    }
}

/// Ten to the power of `sign` times the whole number in `text`.
pub(crate) fn power_of_ten(text: &str, sign: i16) -> Result<Number, Text> {
    let of_range = || (numbers(text).count() > 1).then(|| shown_decimals(text));
    let pictured = pictured_decimals(text)
        .or_else(of_range)
        .filter(|_| sign < 0)
        .and_then(|it| it.try_into().ok());
    let exponent = pictured.or(folded(text).trim_end_matches(".0").parse::<i8>().ok());
    exponent.and_then(|it| within_bounds(Number::new(1, sign * i16::from(it)))).ok_or_else(|| {
        text!(
            "is not a small whole number: write how many places the decimal point moves",
            "不是较小的整数：请填写小数点移动的位数"
        )
    })
}

/// The most that a number of the text has, as in `0~999.9`. A spreadsheet writes 5 as `5.0` too.
pub(crate) fn shown_decimals(text: &str) -> u8 {
    let text = folded(text).replace("..", "~");
    let is_alone = numbers(&text).count() == 1;
    let decimals = numbers(&text).filter_map(|(before, number, _)| {
        let (_, decimals) = number.split_once('.')?;
        let is_version =
            decimals.contains(['.', ',']) || before.ends_with(|it: char| it.is_ascii_alphabetic());
        (!(is_version || (is_alone && decimals == "0"))).then_some(decimals.len())
    });
    decimals.max().map_or(0, |it| it.try_into().unwrap_or(u8::MAX))
}

/// The decimals in a picture of a number, such as `XXX.X`, `0.00` or `FIX2`.
pub(crate) fn pictured_decimals(text: &str) -> Option<u8> {
    let text = folded(text);
    if let Some(count) = text.strip_prefix("fix") {
        return count.parse().ok();
    }
    let (whole, decimals) = text.trim_start_matches(['±', '+', '-']).split_once('.')?;
    let is_places = |it: &str| !it.is_empty() && it.chars().all(|place| "x#0n".contains(place));
    decimals.len().try_into().ok().filter(|_| is_places(whole) && is_places(decimals))
}

/// The factor and the rest of a unit such as `0.1V`, `1/10 V`, `V/10`, `V (×0.1)` or `0.01`.
pub(crate) fn split_unit(unit: &str) -> Option<(&str, &str)> {
    leading_factor(unit).or_else(|| trailing_factor(unit))
}

fn leading_factor(unit: &str) -> Option<(&str, &str)> {
    let unit = unit.trim_start_matches(['x', 'X', '×', '*', ' ']);
    let end = unit.find(|it| !matches!(it, '0'..='9' | '.' | ',' | '/' | '^' | '-'));
    let (factor, rest) = unit.split_at(end.unwrap_or(unit.len()));
    let rest = rest.trim_start_matches([' ', '*', '×']);
    let is_unit = rest.starts_with(|first: char| first.is_alphabetic() || "%°℃℉‰".contains(first));
    // Not a range such as `0-100%`, nor `1/min`.
    let is_factor = factor.contains(|it: char| it.is_ascii_digit())
        && !factor.ends_with('/')
        && (factor.starts_with("10^") || !factor.contains('-'));
    (is_factor && (is_unit || rest.is_empty())).then_some((factor, rest))
}

fn trailing_factor(unit: &str) -> Option<(&str, &str)> {
    let whole = unit.trim_end_matches([')', '）']);
    let head = whole.trim_end_matches(|it: char| it.is_ascii_digit() || ".,".contains(it));
    let number = &whole[head.len()..];
    let signed = head.trim_end().strip_suffix(['/', '÷', '*', '×', 'x', 'X']);
    let rest = signed.unwrap_or(head);
    let is_fraction = number.starts_with("0.") || number.starts_with("0,");
    (is_fraction || (signed.is_some() && number.starts_with("10")))
        .then(|| (whole[rest.len()..].trim(), rest.trim_end_matches([' ', '(', '（'])))
}

fn may_be_thousands(text: &str, mark: char) -> bool {
    text.trim_start_matches(['-', '+']).split_once(mark).is_some_and(|(high, low)| {
        (1..=3).contains(&high.len())
            && !high.starts_with('0')
            && low.len() == 3
            && high.bytes().chain(low.bytes()).all(|byte| byte.is_ascii_digit())
    })
}

/// Only if it is exact: 1/3 has no decimal.
pub(crate) fn reciprocal(divisor: Number) -> Option<Number> {
    let whole = 10i128.pow(MAX_DIGITS);
    (whole.checked_rem(divisor.digits)? == 0).then_some(())?;
    within_bounds(Number::new(whole / divisor.digits, -divisor.exponent - MAX_DIGITS as i16))
}

/// Only if it is exact.
pub(crate) fn quotient(dividend: Number, divisor: Number) -> Option<Number> {
    let (mut common, mut rest) = (dividend.digits.abs(), divisor.digits.abs());
    while rest != 0 {
        (common, rest) = (rest, common % rest);
    }
    let reduced = |it: Number| Some(Number::new(it.digits.checked_div(common)?, it.exponent));
    within_bounds(reduced(dividend)?.checked_mul(reciprocal(reduced(divisor)?)?)?)
}

/// Without trailing zeros, so that `0.10` and `0.1` give the same profile.
pub(crate) fn within_bounds(number: Number) -> Option<Number> {
    let number = number.normalized();
    let zeros = 10u128.checked_pow(number.exponent.max(0).unsigned_abs().into())?;
    let written = number.digits.unsigned_abs().checked_mul(zeros)?;
    (written < 10u128.pow(MAX_DIGITS) && number.exponent >= -MAX_DECIMALS).then_some(number)
}

fn not_a_number() -> Text {
    text!(
        "is not a plain number of up to {MAX_DIGITS} digits: write it as in 0.1, with no unit or transformer ratio",
        "不是 {MAX_DIGITS} 位以内的数字：请写成 0.1 的形式，不要带单位或互感器变比"
    )
}
