//! How devices hold whole numbers in bits. Registers and payloads share these, and their names.

use std::ops::RangeInclusive;

use metergate_text::{Text, text};

use crate::Number;

/// SunSpec's range. Beyond it lie only "not implemented" and the contents of a wrong register.
pub const POWERS_OF_TEN: RangeInclusive<i16> = -10..=10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    Unsigned,
    /// Two's complement.
    Signed,
    /// The top bit is the sign, and the rest the magnitude.
    SignMagnitude,
    Bcd,
    /// The top bit is the sign, and the rest the digits.
    SignedBcd,
    /// Each 16 bits hold 0 to 9999.
    Mod10k,
}

/// The bits of a value that count, where 0 is the least significant. At least one, at most 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    pub lowest: u32,
    pub count: u32,
}

/// The least and the greatest value that a point can truly have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub min: Option<Number>,
    pub max: Option<Number>,
}

impl Bits {
    pub const fn all(count: u32) -> Self {
        Self { lowest: 0, count }
    }

    /// From "4-7" or "4", in a value of `width` bits. The error follows the name of the key.
    pub fn parse(text: &str, width: u32) -> Result<Self, Text> {
        let (low, high) = text.split_once('-').unwrap_or((text, text));
        match (low.trim().parse::<u32>(), high.trim().parse::<u32>()) {
            (Ok(low), Ok(high)) if low <= high && high < width => {
                Ok(Self { lowest: low, count: high - low + 1 })
            }
            _ => Err(text!(
                "must be one bit or a rising range within \"0-{last}\"",
                "须为 \"0-{last}\" 之内的一位，或由低到高的范围",
                last = width - 1
            )),
        }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.count)
    }

    pub fn of(self, whole: u64) -> u64 {
        whole >> self.lowest & self.mask()
    }

    fn top(self) -> u64 {
        1 << (self.count - 1)
    }
}

impl Coding {
    /// What those bits of `whole` stand for. `None` if a digit is not one.
    pub fn number(self, whole: u64, bits: Bits) -> Option<i128> {
        let pattern = bits.of(whole);
        let (top, magnitude) = (pattern & bits.top(), pattern & !bits.top());
        let sign = if top == 0 { 1 } else { -1 };
        match self {
            Self::Unsigned => Some(pattern.into()),
            Self::Signed => Some(i128::from(magnitude) - i128::from(top)),
            Self::SignMagnitude => Some(sign * i128::from(magnitude)),
            Self::Bcd => from_digits(groups(pattern, 4), 10),
            Self::SignedBcd => Some(sign * from_digits(groups(magnitude, 4), 10)?),
            Self::Mod10k => from_digits(groups(pattern, 16), 10_000),
        }
    }

    pub fn range(self, bits: Bits) -> RangeInclusive<i128> {
        let (mask, half) = (bits.mask(), bits.mask() >> 1);
        let nines = |mask, width, base: i128| {
            groups(mask, width).fold(0, |sum, digit| sum * base + digit.min(base - 1))
        };
        match self {
            Self::Unsigned => 0..=mask.into(),
            Self::Signed => -i128::from(half) - 1..=half.into(),
            Self::SignMagnitude => -i128::from(half)..=half.into(),
            Self::Bcd => 0..=nines(mask, 4, 10),
            Self::SignedBcd => -nines(half, 4, 10)..=nines(half, 4, 10),
            Self::Mod10k => 0..=nines(mask, 16, 10_000),
        }
    }

    /// The bits that stand for `number`, before they are moved to their place.
    pub fn pattern(self, number: i128, bits: Bits) -> Option<u64> {
        if !self.range(bits).contains(&number) {
            return None;
        }
        let sign = if number < 0 { bits.top() } else { 0 };
        let magnitude = number.unsigned_abs() as u64;
        let digits = |width: u32, base: u64| {
            (0..64 / width).map(|at| (magnitude / base.pow(at) % base) << (width * at)).sum::<u64>()
        };
        Some(match self {
            Self::Unsigned | Self::Signed => number as u64 & bits.mask(),
            Self::SignMagnitude => sign | magnitude,
            Self::Bcd | Self::SignedBcd => sign | digits(4, 10),
            Self::Mod10k => digits(16, 10_000),
        })
    }
}

/// The most significant first.
fn groups(pattern: u64, width: u32) -> impl Iterator<Item = i128> {
    (0..64 / width)
        .rev()
        .map(move |at| Bits { lowest: at * width, count: width }.of(pattern).into())
}

fn from_digits(mut digits: impl Iterator<Item = i128>, base: i128) -> Option<i128> {
    digits.try_fold(0, |sum, digit| (digit < base).then_some(sum * base + digit))
}

impl Bounds {
    pub fn new(min: Option<Number>, max: Option<Number>) -> Result<Self, Text> {
        if min.zip(max).is_some_and(|(min, max)| min.exceeds(max)) {
            return Err(text!("`min` is greater than `max`", "`min` 大于 `max`"));
        }
        Ok(Self { min, max })
    }

    /// The error says which bound the value passes.
    pub fn check(self, value: Number) -> Result<Number, Text> {
        if let Some(min) = self.min.filter(|min| min.exceeds(value)) {
            return Err(text!(
                "{value} is below its `min` of {min}",
                "{value} 小于 `min`（{min}）"
            ));
        }
        if let Some(max) = self.max.filter(|max| value.exceeds(*max)) {
            return Err(text!(
                "{value} is above its `max` of {max}",
                "{value} 大于 `max`（{max}）"
            ));
        }
        Ok(value)
    }

    /// In another unit. The factor is positive.
    pub fn times(self, factor: Number) -> Self {
        let [min, max] = [self.min, self.max].map(|it| it?.checked_mul(factor));
        Self { min, max }
    }

    /// The part of `[least, greatest]` that lies within them.
    pub fn narrow(self, [least, greatest]: [Number; 2]) -> [Number; 2] {
        [
            self.min.filter(|min| min.exceeds(least)).unwrap_or(least),
            self.max.filter(|max| greatest.exceeds(*max)).unwrap_or(greatest),
        ]
    }
}

/// The factor that a scale register's content stands for.
pub fn power_of_ten(power: i128) -> Result<Number, Text> {
    let exponent = i16::try_from(power).ok().filter(|it| POWERS_OF_TEN.contains(it));
    exponent.map(|it| Number::new(1, it)).ok_or_else(|| {
        text!(
            "its `scale_register` holds {power}, which is not a power of ten from {least} to {most}",
            "其 `scale_register` 的值为 {power}，不是 {least} 到 {most} 之间的十的指数",
            least = POWERS_OF_TEN.start(),
            most = POWERS_OF_TEN.end()
        )
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Coding::*;
    use super::*;

    #[test]
    fn each_coding_reads_its_own_way() {
        for (coding, whole, bits, number) in [
            (Unsigned, 0x3C19, "8-15", Some(60)),
            (Signed, 0x00F0, "4-7", Some(-1)),
            (SignMagnitude, 0x81F4, "0-15", Some(-500)),
            (SignMagnitude, 0x8000, "0-15", Some(0)),
            (Bcd, 0xF123, "0-11", Some(123)),
            (Bcd, 0x12A4, "0-15", None),
            (SignedBcd, 0x8123, "0-15", Some(-123)),
            (Mod10k, 0x04D2_162E, "0-31", Some(12_345_678)),
            (Mod10k, 0x0001_2710, "0-31", None),
        ] {
            assert_eq!(coding.number(whole, Bits::parse(bits, 64).unwrap()), number, "{whole:X}");
        }
    }

    #[test]
    fn bounds_hold_at_any_size() {
        let bounds = Bounds::new("0".parse().ok(), "100".parse().ok()).unwrap();
        for (value, fits) in [
            ("100.000", true),
            ("0", true),
            ("1e-300", true),
            ("100.001", false),
            ("-1e-300", false),
            ("1e300", false),
            ("-1e300", false),
        ] {
            assert_eq!(bounds.check(value.parse().unwrap()).is_ok(), fits, "{value}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_number_in_range_reads_back(
            coding in prop::sample::select(&[Unsigned, Signed, SignMagnitude, Bcd, SignedBcd, Mod10k]),
            (count, lowest) in (1u32..=64).prop_flat_map(|count| (Just(count), 0..=64 - count)),
            choice: u64,
        ) {
            let bits = Bits { lowest, count };
            let (least, greatest) = coding.range(bits).into_inner();
            for number in [least, greatest, least + i128::from(choice) % (greatest - least + 1)] {
                let whole = coding.pattern(number, bits).unwrap() << lowest;
                prop_assert_eq!(coding.number(whole, bits), Some(number));
            }
            prop_assert_eq!(coding.pattern(greatest + 1, bits), None);
        }
    }
}
