//! Scales and offsets, as exact decimals.

use metergate_sheet::folded;
use metergate_telemetry::Number;
use metergate_text::{Text, text};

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
        match (seen('.'), seen(',')) {
            (false, false) => Self { point: !semicolons, comma: semicolons },
            (point, comma) => Self { point, comma: comma && (semicolons || !point) },
        }
    }

    /// `0.1`, `0,1`, `×0.1`, `1e-1`, `1/10` or `÷10`.
    pub(crate) fn scale(self, text: &str) -> Result<Number, Text> {
        let text = folded(text).replace(' ', "");
        let scale = match ["1/", "/", "÷"].iter().find_map(|sign| text.strip_prefix(sign)) {
            Some(divisor) => reciprocal(self.number(divisor)?),
            None => Some(self.number(text.strip_prefix(['x', '×', '*']).unwrap_or(&text))?),
        };
        match scale.ok_or_else(not_a_number)? {
            Number { digits: 0, .. } => Err(text!(
                "would make every value 0: write 1, or leave it empty, for no scaling",
                "会使所有数值变为 0：不需要换算时请写 1 或留空"
            )),
            scale => Ok(scale),
        }
    }

    pub(crate) fn number(self, text: &str) -> Result<Number, Text> {
        let text = folded(text);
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

/// The factor and the rest of a unit such as `0.1V`.
pub(crate) fn split_unit(unit: &str) -> Option<(&str, &str)> {
    let unit = unit.trim_start_matches(['x', 'X', '×', '*', ' ']);
    let (factor, rest) = unit.split_at(unit.find(|it| !matches!(it, '0'..='9' | '.' | ','))?);
    let rest = rest.trim_start();
    let is_unit = rest.starts_with(|first: char| first.is_alphabetic() || "%°℃".contains(first));
    (is_unit && factor.contains(|it: char| it.is_ascii_digit())).then_some((factor, rest))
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
fn reciprocal(divisor: Number) -> Option<Number> {
    let whole = 10i128.pow(MAX_DIGITS);
    (whole.checked_rem(divisor.digits)? == 0).then_some(())?;
    within_bounds(Number::new(whole / divisor.digits, -divisor.exponent - MAX_DIGITS as i16))
}

/// Without trailing zeros, so that `0.10` and `0.1` give the same profile.
fn within_bounds(number: Number) -> Option<Number> {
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
