use std::fmt;
use std::str::FromStr;

use metergate_text::text;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Beyond this many zeros a number is written with an exponent.
const MAX_PLAIN_EXPONENT: i16 = 24;
const ZEROS: &str = "000000000000000000000000";

/// An exact decimal, `digits` x 10^`exponent`, that keeps its trailing zeros: 92.7900 is not 92.79.
///
/// The usual decimal crates hold 28 digits and no exponent, too little for a scaled `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// An i128's own alignment would add half to the size of every point and value.
#[repr(Rust, packed(4))]
pub struct Number {
    pub digits: i128,
    pub exponent: i16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("is not a decimal number", "不是十进制数"))]
pub struct ParseNumberError;

impl Number {
    pub const fn new(digits: i128, exponent: i16) -> Self {
        Self { digits, exponent }
    }

    pub const fn integer(digits: i128) -> Self {
        Self::new(digits, 0)
    }

    /// The shortest decimal that reads back as `value`; `None` for NaN and the infinities.
    pub fn from_f32(value: f32) -> Option<Self> {
        ryu::Buffer::new().format(value).parse().ok()
    }

    /// As [`Number::from_f32`].
    pub fn from_f64(value: f64) -> Option<Self> {
        ryu::Buffer::new().format(value).parse().ok()
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        Some(Self::new(
            self.digits.checked_mul(other.digits)?,
            self.exponent.checked_add(other.exponent)?,
        ))
    }

    /// Exact whenever the sum fits 38 digits. Otherwise the digits past the 38th are cut.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let (mut coarse, mut fine) =
            if self.exponent >= other.exponent { (self, other) } else { (other, self) };
        while coarse.exponent > fine.exponent {
            if coarse.digits.unsigned_abs() < 10u128.pow(37) {
                coarse = Self::new(coarse.digits * 10, coarse.exponent - 1);
            } else {
                fine = Self::new(fine.digits / 10, fine.exponent + 1);
            }
        }
        Some(Self::new(coarse.digits.checked_add(fine.digits)?, fine.exponent))
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(Self::new(other.digits.checked_neg()?, other.exponent))
    }

    pub fn exceeds(self, other: Self) -> bool {
        self.checked_sub(other).is_some_and(|it| it.digits > 0)
    }

    /// Without the decimals that `other` lacks.
    pub fn cut_like(self, other: Self) -> Self {
        let exponent = self.exponent.max(other.exponent);
        let divisor = 10i128.checked_pow(exponent.abs_diff(self.exponent).into());
        Self::new(divisor.map_or(0, |it| self.digits / it), exponent)
    }

    /// The nearest, if it has at most 15 digits and 22 decimals.
    pub fn to_f64(self) -> f64 {
        let (digits, power) = (self.digits as f64, 10f64.powi(self.exponent.unsigned_abs().into()));
        if self.exponent < 0 { digits / power } else { digits * power }
    }

    /// Without zeros after the point, so that it adds no decimals to a product.
    pub fn plain(self) -> Self {
        let short = self.normalized();
        short.rounded(0).filter(|_| short.exponent > 0).unwrap_or(short)
    }

    /// The nearest whole number to `self / divisor`, with halves away from zero.
    pub fn rounded_quotient(self, divisor: Self) -> Option<i128> {
        let shift = i32::from(self.exponent) - i32::from(divisor.exponent);
        let shifted = |digits: i128| 10i128.checked_pow(shift.unsigned_abs())?.checked_mul(digits);
        let (top, bottom) = match shift {
            1.. if self.digits != 0 => (shifted(self.digits)?, divisor.digits),
            _ => match shifted(divisor.digits) {
                Some(bottom) => (self.digits, bottom),
                None => return Some(0),
            },
        };
        let rounds_away = top.checked_rem(bottom)?.unsigned_abs() * 2 >= bottom.unsigned_abs();
        Some(top / bottom + i128::from(rounds_away) * top.signum() * bottom.signum())
    }

    /// With exactly this many decimals.
    pub fn rounded(self, decimals: i16) -> Option<Self> {
        Some(Self::new(self.rounded_quotient(Self::new(1, -decimals))?, -decimals))
    }

    /// The same value without trailing zeros, so that equal values compare equal.
    pub fn normalized(mut self) -> Self {
        if self.digits == 0 {
            return Self::integer(0);
        }
        while self.digits % 10 == 0 && self.exponent < i16::MAX {
            self = Self::new(self.digits / 10, self.exponent + 1);
        }
        self
    }

    /// Hands the number's text to `put` in pieces. The text is a valid JSON number.
    pub(crate) fn render(self, mut put: impl FnMut(&str)) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.digits.unsigned_abs());
        if self.digits < 0 {
            put("-");
        }
        let places = usize::from(self.exponent.unsigned_abs());
        if self.exponent == 0 || (self.exponent > 0 && self.digits == 0) {
            put(digits);
        } else if !(-MAX_PLAIN_EXPONENT..=MAX_PLAIN_EXPONENT).contains(&self.exponent) {
            put(digits);
            put("e");
            put(itoa::Buffer::new().format(self.exponent));
        } else if self.exponent > 0 {
            put(digits);
            put(&ZEROS[..places]);
        } else if places < digits.len() {
            let (whole, fraction) = digits.split_at(digits.len() - places);
            put(whole);
            put(".");
            put(fraction);
        } else {
            put("0.");
            put(&ZEROS[..places - digits.len()]);
            put(digits);
        }
    }
}

impl FromStr for Number {
    type Err = ParseNumberError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text).ok_or(ParseNumberError)
    }
}

fn parse(text: &str) -> Option<Number> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() {
        return None;
    }
    let digits = whole.chars().chain(fraction.chars()).try_fold(0i128, |sum, digit| {
        sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
    })?;
    Some(Number::new(
        if mantissa.starts_with('-') { -digits } else { digits },
        exponent.checked_sub(fraction.len().try_into().ok()?)?,
    ))
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.render(|piece| text.push_str(piece));
        formatter.pad(&text)
    }
}

/// As a string, since serde's data model has no exact decimal.
impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn number(text: &str) -> Number {
        text.parse().unwrap()
    }

    #[test]
    fn text_survives_with_its_decimals() {
        for text in ["92.7900", "0.0000", "-0.0015", "230", "18446744073709551615", "2418e-44"] {
            assert_eq!(number(text).to_string(), text);
        }
        assert_eq!(number("1.5e3").to_string(), "1500");
        assert_eq!(number("0e5").to_string(), "0");
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "-", ".5", "1,5", "1e", "nan", "inf", "1.2.3", "--1", "１", "1e99999"] {
            assert_eq!(text.parse::<Number>(), Err(ParseNumberError), "{text}");
        }
    }

    #[test]
    fn scaling_is_exact() {
        let scaled = number("2301").checked_mul(number("0.1")).unwrap();
        assert_eq!(scaled.to_string(), "230.1");
        assert_eq!(scaled.checked_add(number("-273.15")).unwrap().to_string(), "-43.05");
    }

    #[test]
    fn rounding_takes_halves_away_from_zero() {
        for (text, rounded) in [
            ("3711.6000", "3711.60"),
            ("0.005", "0.01"),
            ("-0.005", "-0.01"),
            ("7", "7.00"),
            ("1e-90", "0.00"),
        ] {
            assert_eq!(number(text).rounded(2).unwrap().to_string(), rounded);
        }
        assert_eq!(number("1e90").rounded(2), None);
    }

    #[test]
    fn a_sum_of_very_unlike_sizes_keeps_the_larger() {
        let sum = number("1e-300").checked_add(number("5")).unwrap();
        assert_eq!(sum.normalized(), number("5"));
    }

    #[test]
    fn floats_become_their_shortest_decimal() {
        assert_eq!(Number::from_f32(230.2), Some(number("230.2")));
        assert_eq!(Number::from_f32(f32::NAN), None);
        assert_eq!(Number::from_f64(f64::NEG_INFINITY), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_finite_float_reads_back_unchanged(bits: u64) {
            let value = f64::from_bits(bits);
            prop_assume!(value.is_finite());
            let text = Number::from_f64(value).unwrap().to_string();
            prop_assert_eq!(text.parse::<f64>().unwrap(), value);
        }

        #[test]
        fn any_number_is_valid_json_of_the_same_value(digits: i64, exponent in -60i16..60) {
            let original = Number::new(digits.into(), exponent);
            let text = original.to_string();
            prop_assert!(serde_json::from_str::<serde_json::Number>(&text).is_ok(), "{}", text);
            if let Ok(parsed) = text.parse::<Number>() {
                prop_assert_eq!(parsed.normalized(), original.normalized());
            }
        }
    }
}
