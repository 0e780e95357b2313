//! The number and time formats of the standard's appendix A: packed BCD, low byte first.

use jiff::civil::{Date, DateTime};
use metergate_telemetry::Number;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(crate) length: usize,
    decimals: i16,
    signed: bool,
    max_digits: i128,
}

/// A.5 is a percentage. Two more decimals make it the ratio that is published, at most 1.
pub(crate) const POWER_FACTOR: Format = Format { max_digits: 1000, ..Format::new(2, 3, true) };
pub(crate) const A7: Format = Format::new(2, 1, false);
pub(crate) const A8: Format = Format::new(2, 0, false);
pub(crate) const A9: Format = Format::new(3, 4, true);
pub(crate) const A10: Format = Format::new(3, 0, false);
pub(crate) const A11: Format = Format::new(4, 2, false);
pub(crate) const A14: Format = Format::new(5, 4, false);
pub(crate) const A22: Format = Format::new(1, 1, false);
pub(crate) const A23: Format = Format::new(3, 4, false);
pub(crate) const A25: Format = Format::new(3, 3, true);
pub(crate) const A27: Format = Format::new(4, 0, false);

impl Format {
    const fn new(length: usize, decimals: i16, signed: bool) -> Self {
        Self { length, decimals, signed, max_digits: i128::MAX }
    }

    /// `None` for filler (EE, FF, EF, FE) and for anything else that is not all decimal digits.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<Number> {
        let (&top, rest) = bytes.split_last()?;
        let negative = self.signed && top & 0x80 != 0;
        let top = two_digits(if negative { top & 0x7F } else { top })?;
        let digits = rest.iter().rev().try_fold(i128::from(top), |sum, byte| {
            Some(sum * 100 + i128::from(two_digits(*byte)?))
        })?;
        (digits <= self.max_digits)
            .then(|| Number::new(if negative { -digits } else { digits }, -self.decimals))
    }
}

/// A.15, in the terminal's local time. `None` for filler or an impossible date.
pub(crate) fn minute_time(bytes: [u8; 5]) -> Option<DateTime> {
    let [minute, hour, day, month, year] = bytes.map(two_digits);
    DateTime::new(2000 + i16::from(year?), month?, day?, hour?, minute?, 0, 0).ok()
}

/// A.1. The weekday is not checked: terminals leave it out or get it wrong.
pub(crate) fn second_time([second, minute, hour, day, month, year]: [u8; 6]) -> Option<DateTime> {
    let time = minute_time([minute, hour, day, month & 0x1F, year])?;
    time.with().second(two_digits(second)?).build().ok()
}

/// `None` outside the years that two digits can name.
pub(crate) fn encode_second_time(time: DateTime) -> Option<[u8; 6]> {
    let year = i8::try_from(time.year() - 2000).ok().filter(|year| (0..100).contains(year))?;
    let mut bytes = [time.second(), time.minute(), time.hour(), time.day(), time.month(), year]
        .map(|part| part.cast_unsigned() / 10 * 16 + part.cast_unsigned() % 10);
    bytes[4] |= time.weekday().to_monday_one_offset().cast_unsigned() << 5;
    Some(bytes)
}

/// A.17, as `03-02T18:30`.
pub(crate) fn time_in_year([minute, hour, day, month]: [u8; 4]) -> Option<String> {
    let in_a_leap_year = minute_time([minute, hour, day, month, 0x00])?;
    Some(in_a_leap_year.strftime("%m-%dT%H:%M").to_string())
}

/// A.20.
pub(crate) fn date([day, month, year]: [u8; 3]) -> Option<Date> {
    minute_time([0, 0, day, month, year]).map(DateTime::date)
}

/// `None` if it is empty, or not printable.
pub(crate) fn ascii(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?.trim_matches(['\0', ' ']);
    let printable = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    (printable && !text.is_empty()).then(|| text.to_owned())
}

fn two_digits(byte: u8) -> Option<i8> {
    let (tens, units) = (byte >> 4, byte & 0x0F);
    (tens < 10 && units < 10).then(|| (tens * 10 + units).cast_signed())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(format: Format, bytes: &[u8]) -> Option<String> {
        format.decode(bytes).map(|number| number.to_string())
    }

    #[test]
    fn the_top_bit_is_a_sign_only_in_signed_formats() {
        assert_eq!(text(A9, &[0x45, 0x23, 0x81]).unwrap(), "-1.2345");
        assert_eq!(text(A11, &[0x00, 0x00, 0x00, 0x81]).unwrap(), "810000.00");
    }

    #[test]
    fn filler_and_impossible_values_are_absent() {
        for filler in [0xEE, 0xFF, 0xEF, 0xFE] {
            assert_eq!(text(A9, &[filler; 3]), None);
            assert_eq!(text(A9, &[0, 0, filler]), None);
            assert_eq!(minute_time([filler; 5]), None);
        }
        assert_eq!(text(POWER_FACTOR, &[0x00, 0x90]).unwrap(), "-1.000");
        assert_eq!(text(POWER_FACTOR, &[0x01, 0x10]), None);
        assert_eq!(minute_time([0x00, 0x00, 0x30, 0x02, 0x25]), None);
    }
}
