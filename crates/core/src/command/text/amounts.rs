//! Measured values, with their names and units, on the primary side of the transformers.

use metergate_telemetry::points::{Ratio, label, meaning};
use metergate_telemetry::{Amount, Number, Value, units};
use metergate_text::{Language, say};

use crate::settings::MeteringPoint;
use crate::terminal::{PointValue, PointValues};

/// CT, then PT.
pub(super) struct Ratios {
    configured: [Option<Number>; 2],
    /// If this command has read them.
    own: [Option<Number>; 2],
    /// The meter has applied them itself.
    is_primary: bool,
}

impl Ratios {
    pub(super) fn new<'a>(
        point: &MeteringPoint,
        read: impl Iterator<Item = &'a PointValues> + Clone,
    ) -> Self {
        let own = |name| read.clone().find_map(|it| it.number(name)).filter(|it| it.digits > 0);
        let now = metergate_support::clock::unix_ms();
        let meter = point.nearest_meter(now);
        Self {
            is_primary: point.billing.is_primary_at(now),
            configured: [meter.ct, meter.pt],
            own: [own("ct"), own("pt")],
        }
    }

    pub(super) fn known(configured: [Option<Number>; 2], is_primary: bool) -> Self {
        Self { configured, own: [None; 2], is_primary }
    }

    pub(super) fn describe(&self, language: Language) -> Option<String> {
        let in_force = pair(self.in_force(), language);
        self.own.iter().any(Option::is_some).then(|| in_force + &self.conflict(language))
    }

    fn in_force(&self) -> [Option<Number>; 2] {
        [0, 1].map(|index| self.configured[index].or(self.own[index]))
    }

    fn conflict(&self, language: Language) -> String {
        let mut both =
            self.configured.iter().zip(self.own).filter_map(|(ours, theirs)| ours.zip(theirs));
        if both.all(|(ours, theirs)| ours.normalized() == theirs.normalized()) {
            return String::new();
        }
        let own = pair(self.own, language);
        say!(
            language,
            " (as configured, which differs from the device's own {own})",
            "（按配置的变比，与设备内的 {own} 不一致）"
        )
    }

    fn apply(&self, value: Number, ratio: Ratio) -> Option<Number> {
        let [ct, pt] = self.in_force();
        let factors = match ratio {
            _ if self.is_primary => [None, None],
            Ratio::None => [None, None],
            Ratio::Current => [ct, None],
            Ratio::Voltage => [None, pt],
            Ratio::Both => [ct, pt],
        };
        factors.into_iter().flatten().map(Number::normalized).try_fold(value, |product, factor| {
            // Normalising only drops a factor's decimals, so 1.925 A x 40 stays 77.000 A.
            product.checked_mul(if factor.exponent > 0 { factor.rounded(0)? } else { factor })
        })
    }
}

fn pair([ct, pt]: [Option<Number>; 2], language: Language) -> String {
    let named = [("CT", ct), ("PT", pt)].map(|(name, ratio)| Some(format!("{name} {}", ratio?)));
    language.list(&Vec::from_iter(named.into_iter().flatten()))
}

pub(super) fn describe(
    item: &str,
    point_values: &PointValues,
    ratios: &Ratios,
    language: Language,
) -> String {
    let is_time_of_another =
        |name: &str| name.strip_suffix("_time").is_some_and(|it| meaning(it).is_some());
    let points = point_values.points.iter().filter(|point| !is_time_of_another(&point.name));
    let describe = |point: &PointValue| {
        let mut text = in_words(&row(point, ratios)?, language);
        if let Some(time) = point_values.value(&format!("{}_time", point.name)) {
            let time = time.to_string().replace('T', " ");
            text += &say!(language, " at {time}", "（{time}）");
        }
        let speaks_for_itself = point.name == item || point.name == "energy_import";
        let colon = say!(language, " ", "：");
        Some(if speaks_for_itself {
            text
        } else {
            format!("{}{colon}{text}", label(&point.name, language))
        })
    };
    language.list(&Vec::from_iter(points.filter_map(describe)))
        + &conflict(point_values, ratios, language)
}

/// Empty unless these values depend on a ratio that the file and the device disagree about.
pub(super) fn conflict(point_values: &PointValues, ratios: &Ratios, language: Language) -> String {
    let is_multiplied =
        |point: &PointValue| meaning(&point.name).is_some_and(|(it, _)| it.ratio != Ratio::None);
    match point_values.points.iter().any(is_multiplied) {
        true => ratios.conflict(language),
        false => String::new(),
    }
}

pub(super) fn rows(point_values: &PointValues, ratios: &Ratios) -> Vec<Amount> {
    point_values.points.iter().filter_map(|point| row(point, ratios)).collect()
}

fn row(point: &PointValue, ratios: &Ratios) -> Option<Amount> {
    Some(amount(&point.name, point.value.as_ref()?, point.unit.as_deref(), ratios))
}

pub(super) fn amount(name: &str, value: &Value, unit: Option<&str>, ratios: &Ratios) -> Amount {
    let has = |ratio| {
        ratios.apply(Number::integer(1), ratio).map(Number::normalized) != Some(Number::integer(1))
    };
    let (value, unit, multiplied) = match (value, meaning(name)) {
        (Value::Number(number), Some((meaning, _))) => {
            let primary = ratios.apply(*number, meaning.ratio).map(|it| match meaning.unit {
                "kWh" | "kvarh" | "yuan" => it.rounded(2).unwrap_or(it),
                _ => it,
            });
            let multiplied = has(meaning.ratio).then_some(primary.is_some());
            (Value::Number(primary.unwrap_or(*number)), unit.unwrap_or(meaning.unit), multiplied)
        }
        _ => {
            let may_need_it = value.number().is_some() && unit.is_some_and(units::is_electrical);
            let multiplied = (may_need_it && has(Ratio::Both)).then_some(false);
            (value.clone(), unit.unwrap_or_default(), multiplied)
        }
    };
    Amount { point: name.to_owned(), value, unit: unit.to_owned(), multiplied }
}

fn in_words(Amount { value, unit, multiplied, .. }: &Amount, language: Language) -> String {
    let unit = if unit == "yuan" { &say!(language, "yuan", "元") } else { unit };
    let remark =
        (*multiplied == Some(false)).then(|| say!(language, " before CT and PT", "（未乘变比）"));
    with_unit(value, unit) + &remark.unwrap_or_default()
}

pub(super) fn with_unit(value: &impl std::fmt::Display, unit: &str) -> String {
    if unit.is_empty() { value.to_string() } else { format!("{value} {unit}") }
}
