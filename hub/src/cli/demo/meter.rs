//! A simulated meter: its load through the day, its register, and its inventory entry.

use metergate_telemetry::{Number, Value, Values};
use metergate_text::{Text, text};
use serde_json::{Value as Json, json};

use super::site::{DAY_MS, HOUR_MS};
use crate::record::digest;

const UTC_OFFSET_MS: i64 = 8 * HOUR_MS;
pub(super) const VOLTAGE_LIMIT: f64 = 242.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It counts its gateway's other meters, and their line's loss.
    Main,
    Shop,
    Food,
    Office,
    Plant,
    Water,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trouble {
    None,
    /// It is replaced then, with its transformers.
    Swap(i64),
    /// Its freezes of these midnights come wrong, and later right.
    Misread([i64; 2]),
    /// It does not answer between these times.
    Silence(i64, i64),
    HighVoltage(i64),
    /// Its alarm comes and goes.
    Overload,
}

pub(super) struct Meter {
    pub(super) id: &'static str,
    name: String,
    groups: Vec<String>,
    pub(super) parent: Option<&'static str>,
    pub(super) kind: Kind,
    /// In kW, or m³/h.
    pub(super) peak: f64,
    pub(super) trouble: Trouble,
    pub(super) number: String,
    pub(super) ct: u32,
    /// As on its display.
    pub(super) register: f64,
    /// On the primary side.
    pub(super) load: f64,
    pub(super) is_switched_off: bool,
    pub(super) has_alarm: bool,
    /// Its number, its ratio and its last reading.
    replaced: Option<(String, u32, f64)>,
}

impl Kind {
    pub(super) fn group(self) -> Option<Text> {
        match self {
            Self::Shop => Some(text!("Retail", "零售")),
            Self::Food => Some(text!("Catering", "餐饮")),
            Self::Office => Some(text!("Offices", "办公")),
            Self::Plant => Some(text!("Plant", "公用设备")),
            Self::Main | Self::Water => None,
        }
    }

    /// In percent of the peak, every two hours from midnight on.
    fn day(self) -> [u8; 12] {
        match self {
            Self::Shop => [12, 11, 11, 12, 30, 82, 90, 92, 95, 100, 96, 30],
            Self::Food | Self::Water => [10, 9, 9, 22, 45, 70, 100, 60, 55, 98, 85, 25],
            Self::Office => [15, 14, 14, 18, 70, 100, 80, 96, 92, 55, 30, 18],
            Self::Plant | Self::Main => [55, 52, 50, 56, 74, 90, 97, 100, 96, 88, 78, 62],
        }
    }
}

impl Meter {
    pub(super) fn new(
        id: &'static str,
        name: String,
        groups: Vec<String>,
        parent: Option<&'static str>,
        (kind, peak): (Kind, f64),
        trouble: Trouble,
    ) -> Self {
        let ct = match kind {
            Kind::Water => 1,
            Kind::Main => 120,
            _ if peak > 40.0 => 60,
            _ => 20,
        };
        Self {
            number: format!("2026{:08}", digest(id) % 100_000_000),
            register: (200 + digest(id) % 3000) as f64,
            load: 0.0,
            is_switched_off: false,
            has_alarm: false,
            replaced: None,
            id,
            name,
            groups,
            parent,
            kind,
            peak,
            trouble,
            ct,
        }
    }

    pub(super) fn load_at(&self, ts: i64) -> f64 {
        let (day, local) = (self.kind.day(), ts + UTC_OFFSET_MS);
        let place = (local % DAY_MS) as f64 / (2 * HOUR_MS) as f64;
        let [last, next] = [0, 1].map(|it| f64::from(day[(place as usize + it) % 12]) / 100.0);
        let is_weekend = (local / DAY_MS + 3) % 7 >= 5;
        let week = match self.kind {
            Kind::Office if is_weekend => 0.35,
            Kind::Shop | Kind::Food | Kind::Water if !is_weekend => 0.82,
            _ => 1.0,
        };
        let weather = 1.0 + 0.08 * self.noise(local / DAY_MS) + 0.04 * self.noise(ts);
        let is_on = f64::from(!self.is_switched_off);
        is_on * self.peak * (last + (next - last) * place.fract()) * week * weather
    }

    /// From -1 to 1, and the same for the same `key`.
    fn noise(&self, key: i64) -> f64 {
        fastrand::Rng::with_seed(digest(self.id) ^ key as u64).f64() * 2.0 - 1.0
    }

    pub(super) fn count(&mut self, load: f64, span_ms: i64) {
        self.load = load;
        self.register += load / f64::from(self.ct) * span_ms as f64 / HOUR_MS as f64;
    }

    pub(super) fn replace(&mut self) {
        let number = format!("2027{}", &self.number[4..]);
        self.replaced = Some((std::mem::replace(&mut self.number, number), self.ct, self.register));
        (self.ct, self.register) = (30, 0.0);
    }

    pub(super) fn is_silent(&self, ts: i64) -> bool {
        matches!(self.trouble, Trouble::Silence(from, to) if (from..to).contains(&ts))
    }

    pub(super) fn total(&self) -> &'static str {
        if self.kind == Kind::Water { "volume" } else { "energy_import" }
    }

    pub(super) fn voltage(&self, ts: i64) -> f64 {
        let is_high = matches!(self.trouble, Trouble::HighVoltage(since) if ts >= since);
        (if is_high { 248.0 } else { 224.0 }) + 1.8 * self.noise(ts + 1)
    }

    pub(super) fn poll(&self, ts: i64) -> Values {
        let mut values = vec![(self.total(), decimal(self.register, 2))];
        if self.kind != Kind::Water {
            let (power, factor) =
                (self.load / f64::from(self.ct), 0.95 + 0.02 * self.noise(ts + 2));
            values.extend([
                ("active_power", decimal(power, 4)),
                ("voltage_a", decimal(self.voltage(ts), 1)),
                ("current_a", decimal(1000.0 * power / 3.0 / self.voltage(ts) / factor, 3)),
                ("power_factor", decimal(factor, 3)),
            ]);
        }
        Values(values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// The name of its relay or valve, and that one's state.
    pub(super) fn switch(&self) -> (&'static str, &'static str) {
        match (self.kind, self.is_switched_off) {
            (Kind::Water, is_off) => ("valve", if is_off { "closed" } else { "open" }),
            (_, is_off) => ("relay", if is_off { "off" } else { "on" }),
        }
    }

    pub(super) fn actions(&self) -> Vec<&'static str> {
        let can_switch = !matches!(self.kind, Kind::Main | Kind::Plant);
        ["read", "set-clock"].into_iter().chain(can_switch.then(|| self.switch().0)).collect()
    }

    pub(super) fn listing(&self, first_ts: i64) -> Json {
        let meters = match (&self.replaced, self.trouble) {
            (Some((number, ct, closing)), Trouble::Swap(ts)) => json!([
                { "fromTs": first_ts - DAY_MS, "number": number, "ct": ct, "closing": decimal(*closing, 2) },
                { "fromTs": ts, "number": self.number, "ct": self.ct, "opening": 0 },
            ]),
            _ => json!([{ "number": self.number, "ct": Some(self.ct).filter(|it| *it > 1) }]),
        };
        let points = self.poll(first_ts).0.into_iter().map(
            |(name, _)| json!({ "unit": metergate_telemetry::points::unit(&name), "name": name }),
        );
        json!({
            "id": self.id, "name": self.name, "groups": self.groups, "parent": self.parent,
            "protocol": if self.kind == Kind::Water { "cjt188" } else { "dlt645" },
            "meters": meters, "points": Vec::from_iter(points), "actions": self.actions(),
        })
    }
}

pub(super) fn decimal(value: f64, decimals: i16) -> Value {
    Value::Number(Number::new((value * 10f64.powi(decimals.into())).round() as i128, -decimals))
}
