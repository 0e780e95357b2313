//! Some makers give a power factor the sign of a capacitive load. Ours has that of the active power.

use metergate_telemetry::Value;

/// The places of each power factor and of its active power.
pub(super) struct PowerFactors(Vec<[usize; 2]>);

impl PowerFactors {
    pub(super) fn among(names: &[String]) -> Self {
        let pair = |(factor, name): (usize, &String)| {
            let part = name
                .strip_prefix("power_factor")
                .filter(|it| matches!(*it, "" | "_a" | "_b" | "_c"))?;
            Some([
                factor,
                names.iter().position(|it| it.strip_prefix("active_power") == Some(part))?,
            ])
        };
        Self(names.iter().enumerate().filter_map(pair).collect())
    }

    pub(super) fn set_signs(&self, values: &mut [Option<Value>]) {
        for &[factor, power] in &self.0 {
            let power = values[power].as_ref().and_then(Value::number);
            if let (Some(Value::Number(factor)), Some(power)) = (&mut values[factor], power) {
                factor.digits = factor.digits.abs() * if power.digits < 0 { -1 } else { 1 };
            }
        }
    }
}
