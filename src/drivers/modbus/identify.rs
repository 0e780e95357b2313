//! Which built-in profiles fit a unit that `scan` has found.
//!
//! Few meters say what they are. But under a wrong profile, hardly any shows a mains voltage and a
//! mains frequency, and only under the right edition does it show its energy.

use std::collections::{BTreeMap, BTreeSet};

use metergate_modbus::{Point, Register};
use metergate_telemetry::points::meaning;

use super::points::NamedPoint;
use super::prober::ModbusProber;
use super::profiles;

/// Each register is asked for once.
struct Unit<'a> {
    prober: &'a ModbusProber,
    address: u8,
    replies: BTreeMap<(Register, u16), Option<Vec<u16>>>,
}

pub(super) async fn fitting_profiles(prober: &ModbusProber, address: u8) -> Vec<String> {
    let (mut unit, mut fitting) = (Unit { prober, address, replies: BTreeMap::new() }, Vec::new());
    for (name, points) in profiles::built_in_points() {
        fitting.extend(unit.evidence(&points).await.map(|evidence| (name, evidence)));
    }
    let is_outdone = |own: &BTreeSet<_>| {
        fitting.iter().any(|(_, other)| other.len() > own.len() && other.is_superset(own))
    };
    fitting.iter().filter(|(_, own)| !is_outdone(own)).map(|(name, _)| (*name).to_owned()).collect()
}

impl Unit<'_> {
    /// The registers that show something other than 0. `None` if the profile does not fit.
    async fn evidence(&mut self, points: &[NamedPoint]) -> Option<BTreeSet<Register>> {
        let mut evidence = BTreeSet::new();
        for name in ["frequency", "voltage_a"] {
            let point = &points.iter().find(|it| it.name == name)?.point;
            self.value(point).await?.filter(|it| *it != 0.0 && is_plausible(name, *it))?;
        }
        for NamedPoint { name, point, .. } in points {
            let is_essential =
                matches!(name.as_str(), "energy_import" | "active_power" | "voltage_b");
            match self.value(point).await.flatten() {
                Some(value) if !is_plausible(name, value) => return None,
                None if is_essential => return None,
                Some(0.0) if name == "voltage_b" => return None,
                None | Some(0.0) => {}
                Some(_) => evidence.extend([point.register]),
            }
        }
        Some(evidence)
    }

    /// `None` if the unit does not give those registers.
    async fn value(&mut self, point: &Point) -> Option<Option<f64>> {
        let read = (point.register, point.span());
        if !self.replies.contains_key(&read) {
            let reply = self.prober.read(self.address, read.0, read.1).await.ok();
            self.replies.insert(read, reply);
        }
        let value = point.decode(self.replies[&read].as_ref()?);
        Some(value.and_then(|it| it.number()).map(|it| it.to_f64()))
    }
}

/// For a low-voltage connection, in the standard units.
fn is_plausible(name: &str, value: f64) -> bool {
    match meaning(name).map(|(meaning, _)| (meaning.stem, meaning.item)) {
        _ if value == 0.0 => true,
        Some(("frequency", _)) => (48.0..=52.0).contains(&value) || (58.0..=62.0).contains(&value),
        Some(("voltage", _)) if name == "voltage_a" => (45.0..=480.0).contains(&value),
        Some(("voltage", _)) => (0.0..=480.0).contains(&value),
        Some(("power_factor", _)) => value.abs() <= 1.01,
        Some((_, "energy")) => (0.0..1e10).contains(&value),
        _ => value.abs() < 1e5,
    }
}
