//! From a value to the bytes that set it.

use metergate_telemetry::{Number, Value};
use metergate_text::text;

use crate::checksum::Checksum;
use crate::field::{Field, Kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Downlink {
    /// LoRaWAN needs one, and NB-IoT has none.
    pub port: Option<u8>,
    pub payload: Vec<u8>,
    /// Whether it does no harm if the sensor gets it twice.
    pub is_repeatable: bool,
}

/// Each reads on from the point's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("{}", text!("is not among the profile's writes", "不在 profile 的写入项中"))]
    NotWritable,
    #[error("{}", text!("takes true or false", "须为 true 或 false"))]
    NotBool,
    #[error("{}", text!("takes a number", "须为数字"))]
    NotNumber,
    #[error("{}", text!("takes {min} to {max}", "须在 {min} 到 {max} 之间"))]
    Range { min: Number, max: Number },
    #[error("{}", text!("goes in steps of {_0}", "步长为 {_0}"))]
    Step(Number),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub(crate) name: String,
    pub(crate) unit: Option<String>,
    /// With the bytes that go before the value.
    pub(crate) start: Downlink,
    pub(crate) field: Field,
    pub(crate) checksum: Option<Checksum>,
    pub(crate) suffix: Vec<u8>,
    /// Within what the field holds.
    pub(crate) min: Number,
    pub(crate) max: Number,
}

impl Setting {
    /// It never rounds, since a sleeping sensor cannot be asked what it was given.
    pub(crate) fn downlink(&self, value: &Value) -> Result<Downlink, WriteError> {
        let bits = match (self.field.kind, value) {
            (Kind::Bool, Value::Bool(state)) => u64::from(*state),
            (Kind::Bool, _) => return Err(WriteError::NotBool),
            (_, Value::Number(number)) => self.bits(*number)?,
            _ => return Err(WriteError::NotNumber),
        };
        let mut downlink = self.start.clone();
        downlink.payload.extend(self.field.bytes(bits));
        let checksum = self.checksum.as_ref().map(|it| it.bytes(&downlink.payload));
        downlink.payload.extend(checksum.iter().flatten().chain(&self.suffix));
        Ok(downlink)
    }

    fn bits(&self, number: Number) -> Result<u64, WriteError> {
        if !is_at_most(self.min, number) || !is_at_most(number, self.max) {
            return Err(WriteError::Range { min: self.min, max: self.max });
        }
        let step = self.field.scale.unwrap_or(Number::integer(1));
        let exact = || {
            let shifted = number.checked_sub(self.field.offset.unwrap_or(Number::integer(0)))?;
            let raw = shifted.rounded_quotient(step)?;
            let back = self.field.scaled(Number::integer(raw))?;
            self.field.pattern(raw).filter(|_| back.normalized() == number.normalized())
        };
        exact().ok_or(WriteError::Step(Number::new(step.digits.abs(), step.exponent)))
    }
}

pub(crate) fn is_at_most(one: Number, other: Number) -> bool {
    one.checked_sub(other).is_some_and(|difference| difference.digits <= 0)
}
