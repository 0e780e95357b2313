//! Numbers and times in packed BCD, low byte first, as DL/T 645 and 376.1 both have them.

use jiff::civil::{Date, DateTime, Time};
use metergate_telemetry::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bcd {
    pub length: usize,
    decimals: i16,
    /// By the top bit of the last byte.
    signed: bool,
    max_digits: i128,
}

impl Bcd {
    /// A ratio of at most 1. DL/T 376.1's percentage has the same digits.
    pub const POWER_FACTOR: Self = Self { max_digits: 1000, ..Self::new(2, 3).signed() };
    const MAX_LENGTH: usize = 16;

    pub const fn new(length: usize, decimals: i16) -> Self {
        Self { length, decimals, signed: false, max_digits: i128::MAX }
    }

    pub const fn signed(self) -> Self {
        Self { signed: true, ..self }
    }

    /// From the standard's notation, such as `XXX.X`.
    pub fn from_picture(picture: &str) -> Option<Self> {
        let (whole, fraction) = picture.split_once('.').unwrap_or((picture, ""));
        let digits = [whole, fraction].concat().to_uppercase();
        let is_valid = digits.bytes().all(|digit| matches!(digit, b'X' | b'N'))
            && digits.len() % 2 == 0
            && (1..=Self::MAX_LENGTH).contains(&(digits.len() / 2));
        is_valid.then(|| Self::new(digits.len() / 2, fraction.len() as i16))
    }

    /// `None` for filler (EE, FF, EF, FE) and for anything else that is not all decimal digits.
    pub fn decode(self, bytes: &[u8]) -> Option<Number> {
        let (&top, rest) = bytes.split_last().filter(|_| bytes.len() == self.length)?;
        let negative = self.signed && top & 0x80 != 0;
        let top = two_digits(if negative { top & 0x7F } else { top })?;
        let digits = rest.iter().rev().try_fold(i128::from(top), |sum, byte| {
            sum.checked_mul(100)?.checked_add(two_digits(*byte)?.into())
        })?;
        (digits <= self.max_digits)
            .then(|| Number::new(if negative { -digits } else { digits }, -self.decimals))
    }
}

/// The lowest `length` pairs of digits.
pub fn encode(digits: u64, length: usize) -> Vec<u8> {
    let pairs = std::iter::successors(Some(digits), |rest| Some(rest / 100));
    pairs.take(length).map(|rest| pack((rest % 100) as u8)).collect()
}

/// `None`, here and below, for filler or a time that does not exist.
pub fn minute_time(bytes: [u8; 5]) -> Option<DateTime> {
    let [minute, hour, day, month, year] = bytes.map(two_digits);
    DateTime::new(2000 + i16::from(year?), month?, day?, hour?, minute?, 0, 0).ok()
}

pub fn second_time([second, rest @ ..]: [u8; 6]) -> Option<DateTime> {
    minute_time(rest)?.with().second(two_digits(second)?).build().ok()
}

/// From the second up to the year. `None` outside the years that two digits can name.
pub fn encode_time(time: DateTime) -> Option<[u8; 6]> {
    let year = i8::try_from(time.year() - 2000).ok().filter(|year| (0..100).contains(year))?;
    let parts = [time.second(), time.minute(), time.hour(), time.day(), time.month(), year];
    Some(parts.map(|part| pack(part.cast_unsigned())))
}

/// As `03-02T18:30`.
pub fn time_in_year([minute, hour, day, month]: [u8; 4]) -> Option<String> {
    let in_a_leap_year = minute_time([minute, hour, day, month, 0x00])?;
    Some(in_a_leap_year.strftime("%m-%dT%H:%M").to_string())
}

pub fn date([day, month, year]: [u8; 3]) -> Option<Date> {
    minute_time([0, 0, day, month, year]).map(DateTime::date)
}

pub fn time_of_day([second, minute, hour]: [u8; 3]) -> Option<Time> {
    second_time([second, minute, hour, 1, 1, 0]).map(DateTime::time)
}

/// Digits that are a name, such as a meter's number, and keep their leading zeros.
pub fn digits(bytes: &[u8]) -> Option<String> {
    bytes.iter().rev().map(|byte| Some(format!("{:02}", two_digits(*byte)?))).collect()
}

/// Without its padding. `None` if it is empty, or not printable.
pub fn ascii(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?.trim_matches(['\0', ' ']);
    let printable = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    (printable && !text.is_empty()).then(|| text.to_owned())
}

/// For fields that are not BCD, where only all its bytes together show that there is no value.
pub fn is_filler(bytes: &[u8]) -> bool {
    [0xEE, 0xFF, 0xEF, 0xFE].iter().any(|filler| bytes.iter().all(|byte| byte == filler))
}

fn two_digits(byte: u8) -> Option<i8> {
    let (tens, units) = (byte >> 4, byte & 0x0F);
    (tens < 10 && units < 10).then(|| (tens * 10 + units).cast_signed())
}

fn pack(pair: u8) -> u8 {
    pair / 10 * 16 + pair % 10
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn text(format: Bcd, bytes: &[u8]) -> Option<String> {
        format.decode(bytes).map(|number| number.to_string())
    }

    #[test]
    fn the_top_bit_is_a_sign_only_in_signed_formats() {
        assert_eq!(text(Bcd::new(3, 4).signed(), &[0x45, 0x23, 0x81]).unwrap(), "-1.2345");
        assert_eq!(text(Bcd::new(4, 2), &[0x00, 0x00, 0x00, 0x81]).unwrap(), "810000.00");
    }

    #[test]
    fn filler_and_impossible_values_are_absent() {
        for filler in [0xEE, 0xFF, 0xEF, 0xFE] {
            assert_eq!(text(Bcd::new(3, 4).signed(), &[filler; 3]), None);
            assert_eq!(text(Bcd::new(3, 4).signed(), &[0, 0, filler]), None);
            assert_eq!(minute_time([filler; 5]), None);
        }
        assert_eq!(text(Bcd::POWER_FACTOR, &[0x00, 0x90]).unwrap(), "-1.000");
        assert_eq!(text(Bcd::POWER_FACTOR, &[0x01, 0x10]), None);
        assert_eq!(minute_time([0x00, 0x00, 0x30, 0x02, 0x25]), None);
    }

    #[test]
    fn a_picture_fills_whole_bytes() {
        assert_eq!(Bcd::from_picture("XXX.X"), Some(Bcd::new(2, 1)));
        assert_eq!(Bcd::from_picture("nnnnnn"), Some(Bcd::new(3, 0)));
        for picture in ["", "XX.X", "X.X.XX", "12.34", &"X".repeat(34)] {
            assert_eq!(Bcd::from_picture(picture), None, "{picture}");
        }
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn numbers_and_times_come_back(digits in 0u64..10_000_000_000, seconds in 0i64..3_155_760_000) {
            prop_assert_eq!(Bcd::new(5, 4).decode(&encode(digits, 5)), Some(Number::new(digits.into(), -4)));
            let time = jiff::civil::datetime(2000, 1, 1, 0, 0, 0, 0) + jiff::SignedDuration::from_secs(seconds);
            prop_assert_eq!(encode_time(time).and_then(second_time), Some(time));
        }
    }
}
