//! What the objects measure, and how their integers become exact values.

use metergate_telemetry::{Number, Value};

use crate::{Data, Oad};

pub const CLOCK: Oad = Oad(0x4000_0200);
pub const ADDRESS: Oad = Oad(0x4001_0200);
pub const METER_NUMBER: Oad = Oad(0x4002_0200);
/// Status word 3, which has the relay's state.
pub const RELAY_STATUS: Oad = Oad(0x2014_0203);
const MAX_TARIFFS: usize = 32;

/// Values under their published names. `None` is an item without data.
pub type Named = Vec<(String, Option<Value>)>;

pub struct Object {
    pub oad: Oad,
    pub stem: &'static str,
    /// The item of a `read` command that it belongs to, if any.
    item: &'static str,
    layout: Layout,
    /// To the published unit.
    exponent: i16,
    /// The codes under which its scaler may be given, each with its power of ten in the published unit.
    units: &'static [(u8, i16)],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Single,
    /// The total, then the tariffs.
    Tariffs,
    /// As `Tariffs`, each with its time.
    Demands,
    Phases,
    TotalAndPhases,
}

const KWH: &[(u8, i16)] = &[(33, 0)];
const KVARH: &[(u8, i16)] = &[(35, 0)];
const WATTS: &[(u8, i16)] = &[(27, -3), (28, 0)];
const VARS: &[(u8, i16)] = &[(31, -3), (32, 0)];

const fn object(
    oad: u32,
    stem: &'static str,
    item: &'static str,
    layout: Layout,
    exponent: i16,
    units: &'static [(u8, i16)],
) -> Object {
    Object { oad: Oad(oad), stem, item, layout, exponent, units }
}

static OBJECTS: [Object; 23] = {
    use Layout::{Demands, Phases, Single, Tariffs, TotalAndPhases};
    [
        object(0x0010_0200, "energy_import", "energy", Tariffs, -2, KWH),
        object(0x0020_0200, "energy_export", "energy", Tariffs, -2, KWH),
        object(0x0030_0200, "reactive_energy_import", "energy", Tariffs, -2, KVARH),
        object(0x0040_0200, "reactive_energy_export", "energy", Tariffs, -2, KVARH),
        object(0x0050_0200, "reactive_energy_q1", "energy", Tariffs, -2, KVARH),
        object(0x0060_0200, "reactive_energy_q2", "energy", Tariffs, -2, KVARH),
        object(0x0070_0200, "reactive_energy_q3", "energy", Tariffs, -2, KVARH),
        object(0x0080_0200, "reactive_energy_q4", "energy", Tariffs, -2, KVARH),
        object(0x0000_0200, "energy_combined", "", Tariffs, -2, KWH),
        object(0x2004_0200, "active_power", "instant", TotalAndPhases, -4, WATTS),
        object(0x2005_0200, "reactive_power", "instant", TotalAndPhases, -4, VARS),
        object(0x200A_0200, "power_factor", "instant", TotalAndPhases, -3, &[]),
        object(0x2000_0200, "voltage", "instant", Phases, -1, &[(38, 0)]),
        object(0x2001_0200, "current", "instant", Phases, -3, &[(36, 0)]),
        object(0x2001_0400, "current_n", "instant", Single, -3, &[(36, 0)]),
        object(0x2006_0200, "apparent_power", "instant", TotalAndPhases, -4, &[(29, -3), (30, 0)]),
        object(0x200F_0200, "frequency", "instant", Single, -2, &[(47, 0)]),
        object(0x1010_0200, "max_demand_import", "demand", Demands, -4, WATTS),
        object(0x1020_0200, "max_demand_export", "demand", Demands, -4, WATTS),
        object(0x2017_0200, "active_demand", "", Single, -4, WATTS),
        object(0x2018_0200, "reactive_demand", "", Single, -4, VARS),
        object(0x401C_0200, "ct", "ratio", Single, 0, &[]),
        object(0x401D_0200, "pt", "ratio", Single, 0, &[]),
    ]
};

/// The objects whose meter gives another scaler than the usual one. Each has the power of ten to use,
/// or `None` if its values are to be left out.
#[derive(Clone, Default)]
pub struct Scalers(pub Vec<(u16, Option<i16>)>);

pub fn of_item(item: &str) -> impl Iterator<Item = &'static Object> {
    OBJECTS.iter().filter(move |it| it.item == item && !item.is_empty())
}

/// With the point's index in it.
pub fn of_point(name: &str) -> Option<(&'static Object, u8)> {
    OBJECTS.iter().filter(|it| name.starts_with(it.stem)).find_map(|object| {
        let place = (0..=MAX_TARIFFS).find(|at| object.name(*at).as_deref() == Some(name))?;
        Some((object, if object.layout == Layout::Single { 0 } else { place as u8 + 1 }))
    })
}

pub fn of_oad(oad: Oad) -> Option<&'static Object> {
    let is_precise = |it: &Object| it.layout == Layout::Tariffs && oad.attribute() == 4;
    let mut same_object = OBJECTS.iter().filter(|it| it.oad.object() == oad.object());
    same_object.find(|it| it.oad.attribute() == oad.attribute() || is_precise(it))
}

/// `None` for an object that is not known, or that has not the usual shape.
pub fn values(oad: Oad, data: &Data, scalers: &Scalers) -> Option<Named> {
    let Some(object) = of_oad(oad) else { return label(oad, data) };
    let own = scalers.0.iter().find(|it| it.0 == oad.object()).map(|it| it.1);
    // An energy's attribute 4 has two more decimals, and a scaler of its own.
    let is_precise = oad.attribute() != object.oad.attribute();
    let exponent = if is_precise { Some(-4) } else { own.unwrap_or(Some(object.exponent)) };
    let (first, elements) = match (oad.index(), data) {
        (0, Data::Array(elements)) => (0, &elements[..]),
        (index, _) => (usize::from(index.saturating_sub(1)), std::slice::from_ref(data)),
    };
    let mut named = Named::new();
    for (element, place) in elements.iter().zip(first..) {
        let name = object.name(place)?;
        let (amount, time) = match (object.layout, element) {
            (Layout::Demands, Data::Structure(both)) if both.len() == 2 => {
                (&both[0], both[1].time())
            }
            _ => (element, None),
        };
        if !matches!(amount, Data::Null | Data::Integer(..)) {
            return None;
        }
        // A ratio of 0 is one that is not set.
        let digits = amount.integer().filter(|it| *it != 0 || object.item != "ratio");
        let value = digits.zip(exponent).map(|it| Value::Number(Number::new(it.0, it.1)));
        let time = (object.layout == Layout::Demands)
            .then(|| (format!("{name}_time"), time.map(|it| Value::Text(it.to_string()))));
        named.extend([(name, value)].into_iter().chain(time));
    }
    Some(named)
}

/// The objects that say whose a value is, and of when.
fn label(oad: Oad, data: &Data) -> Option<Named> {
    let name = match oad.0 {
        0x4000_0200 => "meter_clock",
        0x4001_0200 | 0x202A_0200 => "address",
        0x4002_0200 => "meter_number",
        0x2021_0200 => "freeze_time",
        0x201E_0200 => "event_start",
        0x2020_0200 => "event_end",
        0x6040_0200 => "started",
        0x6041_0200 => "read_time",
        0x6042_0200 => "stored",
        _ => return None,
    };
    let text = data.time().map(|it| it.to_string()).or(data.address().map(|it| it.to_string()));
    Some(vec![(name.to_owned(), text.map(Value::Text))])
}

impl Object {
    fn name(&self, place: usize) -> Option<String> {
        let stem = self.stem;
        match (self.layout, place) {
            (Layout::Phases, 0..3) => Some(format!("{stem}_{}", ["a", "b", "c"][place])),
            (Layout::Phases, _) => None,
            (_, 0) => Some(stem.to_owned()),
            (Layout::TotalAndPhases, 1..4) => {
                Some(format!("{stem}_{}", ["a", "b", "c"][place - 1]))
            }
            (Layout::Tariffs | Layout::Demands, ..=MAX_TARIFFS) => Some(format!("{stem}_t{place}")),
            _ => None,
        }
    }

    /// Roughly how long its value is in a reply, with three phases and four tariffs.
    pub fn usual_bytes(&self) -> usize {
        match self.layout {
            Layout::Single => 5,
            Layout::Phases => 2 + 3 * 4,
            Layout::TotalAndPhases => 2 + 4 * 5,
            Layout::Tariffs => 2 + 5 * 5,
            Layout::Demands => 2 + 5 * 15,
        }
    }

    /// Where a meter says how it scales this object, if that can be checked.
    pub fn scaler(&self) -> Option<Oad> {
        (!self.units.is_empty()).then(|| Oad::new(self.oad.object(), 3, 0))
    }

    /// The power of ten that a meter's scaler comes to, if that is not the usual one. A scaler in a
    /// unit that the object cannot have says nothing.
    pub fn unusual_exponent(&self, scaler: &Data) -> Option<i16> {
        let Data::Scaler(exponent, unit) = *scaler else { return None };
        let (_, of_unit) = self.units.iter().find(|it| it.0 == unit)?;
        Some(i16::from(exponent) + of_unit).filter(|it| *it != self.exponent)
    }
}
