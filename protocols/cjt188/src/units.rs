//! Unit codes, and the way from each to the standard unit.

use metergate_telemetry::Number;

/// The codes that a configuration can put in place of a meter's own.
pub const ENERGY_UNITS: [(&str, u8); 6] =
    [("Wh", 0x02), ("kWh", 0x05), ("MWh", 0x08), ("kJ", 0x0B), ("MJ", 0x0E), ("GJ", 0x11)];
pub const VOLUME_UNITS: [(&str, u8); 3] = [("L", 0x29), ("m3", CUBIC_METRES), ("m³", CUBIC_METRES)];
pub(crate) const CUBIC_METRES: u8 = 0x2C;

const JOULES_IN_A_KWH: Number = Number::integer(3_600_000);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dimension {
    Energy,
    Power,
    Volume,
    Flow,
}

/// In kWh, kW, m³ or m³/h. `None` if the code is not one of this dimension's.
pub(crate) fn convert(number: Number, code: u8, dimension: Dimension) -> Option<Number> {
    // Within a run, each code is ten times the one before it.
    let times = |first: u8, exponent: i16| {
        Number::new(number.digits, number.exponent + exponent + i16::from(code - first))
    };
    let converted = match (dimension, code) {
        (Dimension::Energy, 0x01) => from_joules(number)?,
        (Dimension::Energy, 0x02..=0x0A) => times(0x02, -3),
        (Dimension::Energy, 0x0B..=0x13) => from_joules(times(0x0B, 3))?,
        (Dimension::Power, 0x14..=0x1C) => times(0x14, -3),
        (Dimension::Volume, 0x29..=0x2E) => times(0x29, -3),
        (Dimension::Flow, 0x32..=0x37) => times(0x32, -3),
        _ => return None,
    };
    converted.rounded((-converted.exponent).max(0))
}

/// A division by 3.6 need not end. It keeps three digits beyond the register's last, so that the
/// meter's own number can be had back exactly.
fn from_joules(joules: Number) -> Option<Number> {
    let exponent = (joules.exponent - 10).min(-3);
    let step = JOULES_IN_A_KWH.checked_mul(Number::new(1, exponent))?;
    Some(Number::new(joules.rounded_quotient(step)?, exponent))
}
