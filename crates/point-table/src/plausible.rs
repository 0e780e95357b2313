//! Whether a value that was read from a live device makes sense for its unit.

use std::ops::RangeInclusive;

use metergate_sheet::keyword;
use metergate_telemetry::{Number, units};
use metergate_text::{Text, text};

use crate::{Point, titles};

/// What a low-voltage site sees, in the unit before it. 0 always passes.
const CONVERTIBLE: &[(&str, RangeInclusive<f64>)] = &[
    ("V", -1500.0..=1500.0),
    ("A", -6300.0..=6300.0),
    ("Hz", 45.0..=65.0),
    ("kW", -20e3..=20e3),
    ("kvar", -20e3..=20e3),
    ("kVA", -20e3..=20e3),
    ("kWh", 0.0..=1e8),
    ("kvarh", -1e8..=1e8),
    ("m³", 0.0..=1e8),
];
const OTHERS: &[(&[&str], RangeInclusive<f64>)] = &[
    (&["%", "％", "%rh", "pct"], -100.0..=200.0),
    (&["°c", "℃", "c", "degc", "celsius", "摄氏度"], -60.0..=200.0),
    (&["°f", "℉", "degf"], -76.0..=392.0),
    (&["°", "deg"], -360.0..=360.0),
];
/// A float in the wrong order mostly falls outside these sizes.
const SIZES: RangeInclusive<f64> = 1e-9..=1e15;

impl Point {
    /// Why the value is implausible, if it is.
    pub fn doubt(&self, value: &str) -> Option<Text> {
        let number: Number = value.parse().ok().filter(|_| self.kind.is_numeric())?;
        let value = Some(number.to_f64()).filter(|_| number.digits != 0)?;
        if self.kind.coding().is_none() && !SIZES.contains(&value.abs()) {
            return Some(text!(
                "too large or too small for a measurement",
                "数值过大或过小，不像测量值"
            ));
        }
        let (range, unit) = self.usual_range(value)?;
        let (low, high) = range.into_inner();
        let range = format!("{low} ~ {high} {unit}");
        Some(text!("outside {range}", "超出 {range}", range = range.trim_end()))
    }

    /// If the value lies outside it.
    fn usual_range(&self, value: f64) -> Option<(RangeInclusive<f64>, &str)> {
        let unit = self.unit.as_deref().unwrap_or_default();
        let is_power_factor =
            keyword(&self.name) == "pf" || titles::says(&self.name, &["powerfactor", "功率因数"]);
        let converted = CONVERTIBLE.iter().find_map(|(standard, range)| {
            // A value in kV is meant to be high.
            let factor =
                units::factor(unit, standard).filter(|it| *standard != "V" || it.exponent <= 0)?;
            Some((range.clone(), *standard, factor.to_f64()))
        });
        let (range, unit, factor) = converted
            .or_else(|| {
                let other = OTHERS.iter().find(|it| it.0.contains(&unit.to_lowercase().as_str()));
                Some((other?.1.clone(), unit, 1.0))
            })
            .or((is_power_factor && unit.is_empty()).then_some((-1.0..=1.0, "", 1.0)))?;
        (!range.contains(&(value * factor))).then_some((range, unit))
    }
}
