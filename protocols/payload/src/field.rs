//! One value's place and encoding in a run of bytes.

use std::ops::RangeInclusive;

use metergate_telemetry::{Number, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub(crate) at: usize,
    /// In bytes: 1 to 8.
    pub(crate) size: usize,
    pub(crate) kind: Kind,
    pub(crate) order: Order,
    /// The bits that count, once the bytes are in order.
    pub(crate) lowest_bit: u32,
    pub(crate) bit_count: u32,
    pub(crate) scale: Option<Number>,
    pub(crate) offset: Option<Number>,
    /// Patterns of those bits.
    pub(crate) no_value: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Unsigned,
    /// Two's complement.
    Signed,
    /// The top bit is the sign, and the rest the magnitude.
    SignBit,
    Bcd,
    /// The top bit is the sign, and the rest the digits.
    SignedBcd,
    Float,
    Bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub(crate) enum Order {
    #[serde(rename = "big", alias = "ABCD")]
    Big,
    #[serde(rename = "little", alias = "DCBA")]
    Little,
    #[serde(rename = "CDAB")]
    WordsSwapped,
    #[serde(rename = "BADC")]
    BytesSwapped,
}

impl Order {
    /// Between the wire's order and high byte first, either way.
    fn arrange(self, bytes: &mut [u8]) {
        if matches!(self, Self::Little | Self::WordsSwapped) {
            bytes.reverse();
        }
        if matches!(self, Self::WordsSwapped | Self::BytesSwapped) {
            bytes.chunks_exact_mut(2).for_each(<[u8]>::reverse);
        }
    }
}

impl Field {
    pub(crate) fn end(&self) -> usize {
        self.at + self.size
    }

    pub(crate) fn mask(&self) -> u64 {
        u64::MAX >> (64 - self.bit_count)
    }

    fn top_bit(&self) -> u64 {
        1 << (self.bit_count - 1)
    }

    pub(crate) fn bits(&self, bytes: &[u8]) -> Option<u64> {
        let mut word = [0; 8];
        let own = &mut word[8 - self.size..];
        own.copy_from_slice(bytes.get(self.at..self.end())?);
        self.order.arrange(own);
        Some(u64::from_be_bytes(word) >> self.lowest_bit & self.mask())
    }

    /// `None` for a "no value" pattern, invalid BCD, NaN and the infinities.
    pub(crate) fn value(&self, bytes: &[u8]) -> Option<Value> {
        let bits = self.bits(bytes).filter(|bits| !self.no_value.contains(bits))?;
        let sign = if bits & self.top_bit() == 0 { 1 } else { -1 };
        let magnitude = bits & !self.top_bit();
        let raw = match self.kind {
            Kind::Bool => return Some(Value::Bool(bits != 0)),
            Kind::Unsigned => Number::integer(bits.into()),
            Kind::Signed => {
                Number::integer(i128::from(magnitude) - i128::from(bits & self.top_bit()))
            }
            Kind::SignBit => Number::integer(sign * i128::from(magnitude)),
            Kind::Bcd => Number::integer(from_bcd(bits)?),
            Kind::SignedBcd => Number::integer(sign * from_bcd(magnitude)?),
            Kind::Float if self.size == 4 => Number::from_f32(f32::from_bits(bits as u32))?,
            Kind::Float => Number::from_f64(f64::from_bits(bits))?,
        };
        self.scaled(raw).map(Value::Number)
    }

    pub(crate) fn scaled(&self, raw: Number) -> Option<Number> {
        let scaled = self.scale.map_or(Some(raw), |scale| raw.checked_mul(scale))?;
        self.offset.map_or(Some(scaled), |offset| scaled.checked_add(offset))
    }

    /// The whole numbers that it holds before scaling. `None` for a float.
    pub(crate) fn range(&self) -> Option<RangeInclusive<i128>> {
        let (mask, half) = (self.mask(), self.mask() >> 1);
        let nines = |mask: u64| {
            let digits = (0..16).rev().map(|place| (mask >> (4 * place) & 0xF).min(9));
            digits.fold(0, |sum, digit| sum * 10 + i128::from(digit))
        };
        Some(match self.kind {
            Kind::Bool => 0..=1,
            Kind::Unsigned => 0..=mask.into(),
            Kind::Signed => -i128::from(half) - 1..=half.into(),
            Kind::SignBit => -i128::from(half)..=half.into(),
            Kind::Bcd => 0..=nines(mask),
            Kind::SignedBcd => -nines(half)..=nines(half),
            Kind::Float => return None,
        })
    }

    /// The bits that stand for this number before scaling, if any do.
    pub(crate) fn pattern(&self, raw: i128) -> Option<u64> {
        let sign = if raw < 0 { self.top_bit() } else { 0 };
        let magnitude = raw.unsigned_abs();
        if self.kind == Kind::Float {
            // Every whole number of this size is exact in either width.
            let small = i32::try_from(raw).ok().filter(|it| it.unsigned_abs() <= 1 << 24)?;
            let (single, double) = ((small as f32).to_bits(), f64::from(small).to_bits());
            return Some(if self.size == 4 { single.into() } else { double });
        }
        self.range().filter(|range| range.contains(&raw))?;
        Some(match self.kind {
            Kind::Bcd | Kind::SignedBcd => {
                sign | u64::from_str_radix(&magnitude.to_string(), 16).ok()?
            }
            Kind::SignBit => sign | magnitude as u64,
            _ => raw as u64 & self.mask(),
        })
    }

    pub(crate) fn bytes(&self, bits: u64) -> Vec<u8> {
        let mut bytes = (bits << self.lowest_bit).to_be_bytes()[8 - self.size..].to_vec();
        self.order.arrange(&mut bytes);
        bytes
    }
}

fn from_bcd(bits: u64) -> Option<i128> {
    format!("{bits:x}").parse().ok()
}
