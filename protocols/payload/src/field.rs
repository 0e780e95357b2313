//! One value's place and encoding in a run of bytes.

use std::ops::RangeInclusive;

use metergate_telemetry::encoding::{Bits, Bounds, Coding, power_of_ten};
use metergate_telemetry::{Number, Value};
use metergate_text::{Text, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub(crate) at: usize,
    /// In bytes: 1 to 8.
    pub(crate) size: usize,
    pub(crate) kind: Kind,
    pub(crate) order: Order,
    /// The bits that count, once the bytes are in order.
    pub(crate) own_bits: Bits,
    pub(crate) scale: Option<Number>,
    /// Holds a power of ten, which multiplies as `scale` does.
    pub(crate) power: Option<Box<Field>>,
    pub(crate) offset: Option<Number>,
    pub(crate) bounds: Bounds,
    /// Patterns of those bits.
    pub(crate) no_value: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer(Coding),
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
        (self.at + self.size).max(self.power.as_ref().map_or(0, |it| it.end()))
    }

    fn whole(&self, bytes: &[u8]) -> Option<u64> {
        let mut word = [0; 8];
        let own = &mut word[8 - self.size..];
        own.copy_from_slice(bytes.get(self.at..self.at + self.size)?);
        self.order.arrange(own);
        Some(u64::from_be_bytes(word))
    }

    pub(crate) fn bits(&self, bytes: &[u8]) -> Option<u64> {
        self.whole(bytes).map(|whole| self.own_bits.of(whole))
    }

    /// `Ok(None)` for a "no value" pattern, invalid BCD, NaN and the infinities. An error says why
    /// a value is left out.
    pub(crate) fn value(&self, bytes: &[u8]) -> Result<Option<Value>, Text> {
        let Some(bits) = self.bits(bytes).filter(|bits| !self.no_value.contains(bits)) else {
            return Ok(None);
        };
        let mut raw = match self.kind {
            Kind::Bool => return Ok(Some(Value::Bool(bits != 0))),
            Kind::Integer(Coding::Mod10k) => {
                Some(Number::integer(self.integer(bytes).ok_or(text!(
                    "a word holds more than 9999, which its `type` cannot",
                    "有字的值超过 9999，与其 `type` 不符"
                ))?))
            }
            Kind::Integer(_) => self.integer(bytes).map(Number::integer),
            Kind::Float if self.size == 4 => Number::from_f32(f32::from_bits(bits as u32)),
            Kind::Float => Number::from_f64(f64::from_bits(bits)),
        };
        if let Some(field) = &self.power {
            let factor = field.integer(bytes).map(power_of_ten).transpose()?;
            raw = raw.zip(factor).and_then(|(raw, factor)| raw.checked_mul(factor));
        }
        let value = raw.and_then(|raw| self.scaled(raw));
        value.map(|value| self.bounds.check(value).map(Value::Number)).transpose()
    }

    fn integer(&self, bytes: &[u8]) -> Option<i128> {
        let Kind::Integer(coding) = self.kind else { return None };
        coding.number(self.whole(bytes)?, self.own_bits)
    }

    pub(crate) fn scaled(&self, raw: Number) -> Option<Number> {
        let scaled = self.scale.map_or(Some(raw), |scale| raw.checked_mul(scale))?;
        self.offset.map_or(Some(scaled), |offset| scaled.checked_add(offset))
    }

    /// The whole numbers that it holds before scaling. `None` for a float.
    pub(crate) fn range(&self) -> Option<RangeInclusive<i128>> {
        match self.kind {
            Kind::Bool => Some(0..=1),
            Kind::Integer(coding) => Some(coding.range(self.own_bits)),
            Kind::Float => None,
        }
    }

    /// The bits that stand for this number before scaling, if any do.
    pub(crate) fn pattern(&self, raw: i128) -> Option<u64> {
        match self.kind {
            Kind::Bool => u64::try_from(raw).ok().filter(|it| *it <= 1),
            Kind::Integer(coding) => coding.pattern(raw, self.own_bits),
            Kind::Float => {
                // Every whole number of this size is exact in either width.
                let small = i32::try_from(raw).ok().filter(|it| it.unsigned_abs() <= 1 << 24)?;
                let (single, double) = ((small as f32).to_bits(), f64::from(small).to_bits());
                Some(if self.size == 4 { single.into() } else { double })
            }
        }
    }

    pub(crate) fn bytes(&self, bits: u64) -> Vec<u8> {
        let mut bytes = (bits << self.own_bits.lowest).to_be_bytes()[8 - self.size..].to_vec();
        self.order.arrange(&mut bytes);
        bytes
    }
}
