//! A metering point, and the meters that have stood there.

use metergate_telemetry::Number;

use crate::Register;

/// The cumulative points, apart from their tariffs, in the order of a report's rows.
pub const TOTALS: [&str; 7] = [
    "energy_import",
    "energy_export",
    "reactive_energy_import",
    "reactive_energy_export",
    "volume",
    "heat_energy",
    "cooling_energy",
];
/// A device is billed for the first of these that it has.
pub const MAIN_TOTALS: [&str; 3] = ["energy_import", "heat_energy", "volume"];
const ELECTRIC_TOTALS: usize = 4;
/// How far from its instant a poll may be, and still stand in for a closing.
pub const STAND_IN_LIMIT_MS: i64 = 15 * 60_000;
/// In a register's units an hour. A meter that applies its ratios itself can count ten times more.
const USUAL_MAX_RATE: i128 = 2000;

#[derive(Clone, Debug, Default)]
pub struct Device {
    pub id: String,
    pub name: Option<String>,
    pub parent: Option<String>,
    /// The meter has applied its ratios itself.
    pub is_primary: bool,
    /// On the primary side, in kW, or in m³/h for a volume.
    pub max_power: Option<Number>,
    /// Those that it is known to have.
    pub totals: Vec<Total>,
    /// Oldest first. They outrank what the samples say.
    pub meters: Vec<Meter>,
    /// How often it reports, if it cannot be polled.
    pub report_interval_ms: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Total {
    pub name: &'static str,
    pub wraps_at: Option<Number>,
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    pub from_ts: i64,
    pub number: Option<String>,
    pub ct: Option<Number>,
    pub pt: Option<Number>,
    /// If it differs from its device in that.
    pub is_primary: Option<bool>,
    pub opening: Noted,
    pub closing: Noted,
}

/// What was read off the display.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Noted {
    #[default]
    Nothing,
    MainTotal(Number),
    ByPoint(Vec<(String, Number)>),
}

/// For a cumulative point: its total, and its tariff or 0.
pub fn total_of(point: &str) -> Option<(&'static str, u8)> {
    TOTALS.into_iter().find_map(|total| match point.strip_prefix(total)? {
        "" => Some((total, 0)),
        rest => {
            let digits = rest.strip_prefix("_t").filter(|it| !it.starts_with(['0', '+']))?;
            Some((total, digits.parse().ok().filter(|tariff| *tariff < 64)?))
        }
    })
}

pub(crate) fn rank(point: &str) -> Option<(usize, u8)> {
    let (total, tariff) = total_of(point)?;
    Some((TOTALS.iter().position(|it| *it == total)?, tariff))
}

impl Device {
    pub fn stand_in_limit_ms(&self) -> i64 {
        self.report_interval_ms.unwrap_or_default().max(STAND_IN_LIMIT_MS)
    }

    pub fn meter_at(&self, ts: i64) -> Option<&Meter> {
        self.meters.iter().rfind(|meter| meter.from_ts <= ts)
    }

    /// Whether another meter has taken the place of the one that stood there at `ts`.
    pub fn is_replaced_after(&self, ts: i64) -> bool {
        self.meters
            .windows(2)
            .any(|pair| pair[1].from_ts > ts && !pair[1].is_same_meter_as(&pair[0]))
    }

    pub fn is_primary_at(&self, ts: i64) -> bool {
        self.meter_at(ts).and_then(|meter| meter.is_primary).unwrap_or(self.is_primary)
    }

    pub fn register(&self, point: &str, ratios: [Option<Number>; 2], ts: i64) -> Register {
        let is_primary = self.is_primary_at(ts);
        let is_multiplied = !is_primary && rank(point).is_some_and(|it| it.0 < ELECTRIC_TOTALS);
        let factors = ratios.into_iter().flatten().filter(|_| is_multiplied);
        let ratio = factors
            .fold(Number::integer(1), |product, it| product.checked_mul(it).unwrap_or(product))
            .plain();
        let usual = Number::integer(USUAL_MAX_RATE * if is_primary { 10 } else { 1 });
        let total =
            total_of(point).and_then(|(name, _)| self.totals.iter().find(|it| it.name == name));
        Register {
            ratio,
            max_rate: self
                .max_power
                .map_or(usual.to_f64(), |power| power.to_f64() / ratio.to_f64()),
            wraps_at: total.and_then(|it| it.wraps_at),
        }
    }
}

impl Meter {
    /// As when only its transformers were changed.
    pub fn is_same_meter_as(&self, before: &Self) -> bool {
        let has_new_ratio = !same_ratios([self.ct, self.pt], [before.ct, before.pt]);
        let is_continuous = [&before.closing, &self.opening].contains(&&Noted::Nothing)
            || before.closing.agrees_with(&self.opening);
        self.number == before.number && (has_new_ratio || self.number.is_some()) && is_continuous
    }
}

pub fn same_ratios(ours: [Option<Number>; 2], theirs: [Option<Number>; 2]) -> bool {
    let plain = |it: Option<Number>| it.unwrap_or(Number::integer(1)).normalized();
    ours.map(plain) == theirs.map(plain)
}

impl Noted {
    pub(crate) fn of(&self, point: &str, is_main: bool) -> Option<Number> {
        match self {
            Self::MainTotal(value) if is_main => Some(*value),
            Self::ByPoint(values) => values.iter().find(|it| it.0 == point).map(|it| it.1),
            _ => None,
        }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let mut pairs =
            MAIN_TOTALS.iter().filter_map(|it| self.of(it, true).zip(other.of(it, true)));
        pairs.all(|(ours, theirs)| ours.normalized() == theirs.normalized())
    }
}
