//! The number and time formats of the standard's appendix A: packed BCD, low byte first.

use jiff::civil::DateTime;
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
pub(crate) const A9: Format = Format::new(3, 4, true);
pub(crate) const A11: Format = Format::new(4, 2, false);
pub(crate) const A14: Format = Format::new(5, 4, false);
pub(crate) const A25: Format = Format::new(3, 3, true);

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
