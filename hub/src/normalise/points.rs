//! A reading's values, with the types and the units that the catalog gives them.

use std::sync::Arc;

use metergate_telemetry::points::{self, covering};
use metergate_telemetry::{Number, Value, Values, is_id, units};

use crate::catalog::{Kind, Rule};
use crate::directory::Admission;
use crate::message::Fault;
use crate::record::Point;

#[derive(Default)]
pub(crate) struct Points {
    pub(crate) points: Vec<Point>,
    /// Each point's least time between stored samples, in ms.
    pub(crate) intervals: Vec<Option<i64>>,
    pub(crate) unknown: Vec<String>,
    /// Those whose value is not of their type.
    pub(crate) invalid: Vec<(String, Fault)>,
}

impl Points {
    pub(super) fn new(admission: &Admission, values: Values) -> Self {
        let mut all = Self::default();
        all.points.reserve(values.0.len());
        for (name, value) in values.0 {
            let rule = match admission.rules.find(&name) {
                Some(rule) if !rule.is_enabled => continue,
                Some(rule) if rule.kind.is_some() || admission.is_trusted => rule,
                None if admission.is_trusted => &Rule::ANY,
                _ => {
                    all.unknown.push(name);
                    continue;
                }
            };
            match checked(admission, rule, &name, value) {
                Ok((value, unit)) => {
                    all.intervals.push(rule.interval_ms);
                    all.points.push(Point {
                        name,
                        value,
                        unit,
                        is_long: rule.kind == Some(Kind::Long),
                    });
                }
                Err(cause) => all.invalid.push((name, Fault::new("invalid_value", cause))),
            }
        }
        all
    }
}

fn checked(
    admission: &Admission,
    rule: &Rule,
    name: &str,
    mut value: Value,
) -> Result<(Value, Option<Arc<str>>), String> {
    if rule.kind.is_none() && !is_id(name) {
        return Err("a point's name must have 1 to 128 bytes, and no control characters".to_owned());
    }
    // An agent that sends an inventory gives a standard name its standard unit.
    let listed = |name| admission.listing.as_ref()?.unit(name);
    let is_standard = admission.listing.is_some() || admission.is_trusted;
    let sent = covering(name)
        .filter(|_| is_standard)
        .find_map(|name| listed(name).or_else(|| standard_unit(name)));
    if let (Value::Number(number), Some((sent, wanted))) =
        (&mut value, sent.zip(rule.unit.as_deref()))
        && let Some(factor) = (sent != wanted).then(|| units::factor(sent, wanted)).flatten()
    {
        let converted = number
            .checked_mul(factor)
            .ok_or_else(|| format!("{name} cannot be given in {wanted}"))?;
        *number = if converted.exponent > 0 { converted.plain() } else { converted };
    }

    let kind = rule.kind.unwrap_or(match value {
        Value::Number(_) => Kind::Double,
        Value::Bool(_) => Kind::Boolean,
        Value::Text(_) => Kind::String,
    });
    let converted = convert(&value, kind)
        .ok_or_else(|| format!("{name} is a {}, and cannot be {value}", kind.name()))?;
    Ok((converted, rule.unit.clone().or_else(|| sent.filter(|it| is_id(it)).map(Arc::from))))
}

fn standard_unit(name: &str) -> Option<&'static str> {
    Some(points::meaning(name)?.0.unit).filter(|it| !it.is_empty())
}

/// Only where nothing is rounded or guessed.
fn convert(value: &Value, kind: Kind) -> Option<Value> {
    let number = || match value {
        Value::Number(number) => Some(*number),
        Value::Bool(state) => Some(Number::integer((*state).into())),
        Value::Text(text) => {
            text.parse().ok().or_else(|| Some(Number::integer(text.parse::<bool>().ok()?.into())))
        }
    };
    let whole = || {
        let Number { digits, exponent } = number()?.normalized();
        i64::try_from(digits.checked_mul(10i128.checked_pow(exponent.try_into().ok()?)?)?).ok()
    };
    match kind {
        Kind::String => Some(Value::Text(value.to_string())),
        Kind::Double => number().filter(|number| fits_a_double(*number)).map(Value::Number),
        Kind::Long => Some(Value::Number(Number::integer(whole()?.into()))),
        Kind::Boolean => whole().filter(|it| matches!(it, 0 | 1)).map(|it| Value::Bool(it == 1)),
    }
}

fn fits_a_double(number: Number) -> bool {
    // An i128 has 39 digits at most, so these are well within a double's range.
    (-300..=260).contains(&number.exponent)
        || number.digits == 0
        || number.to_string().parse().is_ok_and(f64::is_normal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_converted_only_if_nothing_is_lost() {
        for (json, kind, expected) in [
            ("92.7900", Kind::Double, Some("92.7900")),
            (r#""12.5""#, Kind::Double, Some("12.5")),
            (r#""NaN""#, Kind::Double, None),
            ("1e400", Kind::Double, None),
            ("1e-400", Kind::Double, None),
            ("true", Kind::Long, Some("1")),
            ("12.00", Kind::Long, Some("12")),
            ("12e3", Kind::Long, Some("12000")),
            ("12.5", Kind::Long, None),
            ("9223372036854775808", Kind::Long, None),
            ("0", Kind::Boolean, Some("false")),
            (r#""true""#, Kind::Boolean, Some("true")),
            ("2", Kind::Boolean, None),
            ("1.50", Kind::String, Some(r#""1.50""#)),
        ] {
            let converted = convert(&serde_json::from_str(json).unwrap(), kind);
            let converted = converted.map(|value| serde_json::to_string(&value).unwrap());
            assert_eq!(converted.as_deref(), expected, "{json} as {kind:?}");
        }
    }
}
