//! A standard name has a standard unit, whichever unit its device counts in.

use metergate_text::{Text, text};

use crate::Number;
use crate::points::meaning;

/// By standard unit, the spellings of its base, and the power of ten from the base to it.
const BASES: &[(&str, &[&str], i16)] = &[
    ("kWh", &["wh", "瓦时"], -3),
    ("kWh", &["度"], 0),
    ("kvarh", &["varh", "乏时"], -3),
    ("kW", &["w", "watt", "watts", "瓦"], -3),
    ("kvar", &["var", "乏"], -3),
    ("kVA", &["va", "伏安"], -3),
    ("V", &["v", "vac", "vdc", "vrms", "volt", "volts", "伏", "伏特"], 0),
    ("A", &["a", "aac", "adc", "arms", "amp", "amps", "ampere", "安", "安培"], 0),
    ("Hz", &["hz", "hertz", "赫", "赫兹"], 0),
    ("m³", &["m³", "m3", "m^3", "㎥", "立方米", "立方", "方"], 0),
    ("m³", &["l", "litre", "liter", "litres", "liters", "升"], -3),
];

#[derive(Debug, PartialEq, Eq)]
pub enum Conversion {
    /// Its name is not a standard one, or its unit is the standard one.
    Keep,
    /// By this factor, into this unit.
    Multiply(Number, &'static str),
    /// With the reason.
    LeaveOut(Text),
}

/// A point without a unit is taken to have the standard one.
pub fn conversion(name: &str, unit: Option<&str>) -> Conversion {
    let Some(((meaning, _), unit)) = meaning(name).zip(unit) else { return Conversion::Keep };
    let standard = meaning.unit;
    if meaning.stem == "power_factor" && matches!(unit, "%" | "％") {
        return Conversion::Multiply(Number::new(1, -2), standard);
    } else if unit == standard || BASES.iter().all(|it| it.0 != standard) {
        return Conversion::Keep;
    }
    match exponent(unit, standard) {
        Some(exponent) => Conversion::Multiply(Number::new(1, exponent), standard),
        None => Conversion::LeaveOut(text!(
            "{name} is left out, since {unit} cannot be converted exactly to {standard}: correct the unit, or rename the point",
            "已略去 {name}，因为 {unit} 无法精确换算为 {standard}：请改正单位，或给点位改名"
        )),
    }
}

/// What turns a value in one unit into the same in another, if that is exact.
pub fn factor(from: &str, to: &str) -> Option<Number> {
    let mut exponents =
        BASES.iter().filter_map(|it| Some(exponent(from, it.0)? - exponent(to, it.0)?));
    exponents.next().map(|it| Number::new(1, it))
}

/// Whether transformers change a value in this unit.
pub fn is_electrical(unit: &str) -> bool {
    ["kWh", "kvarh", "kW", "kvar", "kVA", "V", "A"].iter().any(|it| exponent(unit, it).is_some())
}

fn exponent(unit: &str, standard: &str) -> Option<i16> {
    let unit = unit.replace([' ', '·', '.', '*', '•', '⋅'], "");
    let of_base = |base: &str| {
        let base = base.to_lowercase();
        BASES.iter().find(|it| it.0 == standard && it.1.contains(&base.as_str())).map(|it| it.2)
    };
    of_base(&unit).or_else(|| {
        let (prefix, base) = unit.split_at(unit.chars().next()?.len_utf8());
        let is_small = matches!(standard, "V" | "A" | "Hz");
        // MV and mwh are as likely to be slips of the shift key as not.
        let shift = match prefix {
            "k" | "K" | "千" => 3,
            "M" if !is_small && standard != "m³" => 6,
            "兆" => 6,
            "m" if is_small || base.starts_with(['W', 'V', 'L']) => -3,
            "毫" => -3,
            _ => return None,
        };
        Some(of_base(base)? + shift)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_converted_exactly_or_not_at_all() {
        let exponent = |name, unit| match conversion(name, Some(unit)) {
            Conversion::Keep => Some(0),
            Conversion::Multiply(factor, _) => Some(factor.exponent),
            Conversion::LeaveOut(_) => None,
        };
        for (name, unit, expected) in [
            ("energy_import", "Wh", Some(-3)),
            ("energy_import_t2", "MWh", Some(3)),
            ("energy_import", "KW·H", Some(0)),
            ("energy_export", "mWh", Some(-6)),
            ("energy_import", "千瓦时", Some(0)),
            ("energy_import", "mwh", None),
            ("energy_import", "kW", None),
            ("energy_import", "0.1kWh", None),
            ("heat_energy", "GJ", None),
            ("volume", "L", Some(-3)),
            ("volume", "m3", Some(0)),
            ("volume", "gal", None),
            ("current_a", "mA", Some(-3)),
            ("voltage_a", "kV", Some(3)),
            ("voltage_a", "MV", None),
            ("power_factor", "%", Some(-2)),
            ("energy_total", "Wh", Some(0)),
        ] {
            assert_eq!(exponent(name, unit), expected, "{name} in {unit}");
        }
    }
}
