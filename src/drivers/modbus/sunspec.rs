//! SunSpec devices, which list their own blocks of registers after a marker.

use metergate_modbus::{Chars, Kind, Point, Register, Table};

use super::prober::ModbusProber;

const BASES: [u16; 3] = [40_000, 0, 50_000];
/// "SunS".
const MARKER: [u16; 2] = [0x5375, 0x6E53];
const COMMON_MODEL: u16 = 1;
/// The id after it ends the list.
const LAST_MODEL: u16 = 0xFFFE;
const MAX_MODELS: usize = 64;
const NAME_REGISTERS: u16 = 16;

/// An inverter or a meter. One unit can have several.
pub(super) struct Part {
    pub(super) model: String,
    /// As configuration. `None` if the unit has no model that is known here.
    pub(super) points: Option<String>,
}

/// A point's name and unit, its offset in the integer model, that of its scale, and its offset in
/// the float model. Offsets count from after the model's id and length.
type Row = (&'static str, &'static str, u16, u16, u16);

/// Models 101 to 103, and 111 to 113. What an inverter makes, it exports.
const INVERTER: &[Row] = &[
    ("current_a", "A", 1, 4, 2),
    ("current_b", "A", 2, 4, 4),
    ("current_c", "A", 3, 4, 6),
    ("voltage_a", "V", 8, 11, 14),
    ("voltage_b", "V", 9, 11, 16),
    ("voltage_c", "V", 10, 11, 18),
    ("active_power", "W", 12, 13, 20),
    ("frequency", "Hz", 14, 15, 22),
    ("energy_export", "Wh", 22, 24, 30),
];
/// Models 201 to 204, and 211 to 214.
const METER: &[Row] = &[
    ("current_a", "A", 1, 4, 2),
    ("current_b", "A", 2, 4, 4),
    ("current_c", "A", 3, 4, 6),
    ("voltage_a", "V", 6, 13, 10),
    ("voltage_b", "V", 7, 13, 12),
    ("voltage_c", "V", 8, 13, 14),
    ("frequency", "Hz", 14, 15, 24),
    ("active_power", "W", 16, 20, 26),
    ("energy_export", "Wh", 36, 52, 58),
    ("energy_import", "Wh", 44, 52, 66),
];

/// Empty unless the unit speaks SunSpec. The `quick` prober asks what it may not answer.
pub(super) async fn parts(quick: &ModbusProber, patient: &ModbusProber, unit: u8) -> Vec<Part> {
    for base in BASES {
        if quick.read(unit, holding(base), 2).await.is_ok_and(|words| words == MARKER) {
            return walk(patient, unit, base + 2).await;
        }
    }
    Vec::new()
}

async fn walk(prober: &ModbusProber, unit: u8, mut at: u16) -> Vec<Part> {
    let (mut parts, mut product) = (Vec::new(), String::from("SunSpec"));
    for _ in 0..MAX_MODELS {
        let header = prober.read(unit, holding(at), 2).await.unwrap_or_default();
        let &[id @ 1..=LAST_MODEL, length] = &header[..] else { break };
        let Some(next) = length.checked_add(2).and_then(|it| it.checked_add(at)) else { break };
        if id == COMMON_MODEL {
            let words = prober.read(unit, holding(at + 2), 2 * NAME_REGISTERS).await;
            let names =
                words.iter().flat_map(|it| it.chunks(NAME_REGISTERS.into())).filter_map(name);
            product = Vec::from_iter(names.chain(["SunSpec".to_owned()])).join(" ");
        } else if let Some(points) = points(id, at + 2, length) {
            parts.push(Part { model: format!("{product} {id}"), points: Some(points) });
        }
        at = next;
    }
    if parts.is_empty() { vec![Part { model: product, points: None }] } else { parts }
}

/// Fit for a terminal, and for a comment in the configuration.
fn name(words: &[u16]) -> Option<String> {
    let kind = Kind::Text { bytes: 2 * NAME_REGISTERS, chars: Chars::Both };
    let text = Point::new(holding(0), kind).decode(words)?.to_string();
    Some(text.replace(char::is_control, "")).filter(|it| !it.is_empty())
}

fn points(id: u16, start: u16, length: u16) -> Option<String> {
    let (rows, least_length) = match id {
        101..=103 => (INVERTER, 25),
        111..=113 => (INVERTER, 32),
        201..=204 => (METER, 53),
        211..=214 => (METER, 68),
        _ => return None,
    };
    let (is_float, phases) = (id % 100 > 10, id % 10);
    let has_phase =
        |name: &str| !(name.ends_with("_b") && phases < 2 || name.ends_with("_c") && phases < 3);
    let line = |&(name, unit, at, scale_at, float_at): &Row| {
        // Each type has its own way to say "not implemented".
        let (kind, absent) = match unit {
            "Wh" => ("u32", "0"),
            _ if unit == "W" || rows == METER => ("i16", "\"0x8000\""),
            _ => ("u16", "\"0xFFFF\""),
        };
        let (at, keys) = match is_float {
            true => (float_at, "type = \"f32\"".to_owned()),
            false => (
                at,
                format!(
                    "type = \"{kind}\", no_value = {absent}, scale_register = \"holding:{}\"",
                    start + scale_at
                ),
            ),
        };
        format!(
            "  {{ name = \"{name}\", register = \"holding:{}\", {keys}, unit = \"{unit}\" }},\n",
            start + at
        )
    };
    let lines = || String::from_iter(rows.iter().filter(|row| has_phase(row.0)).map(line));
    (length >= least_length).then(|| format!("values = \"primary\"\npoints = [\n{}]\n", lines()))
}

fn holding(offset: u16) -> Register {
    Register { table: Table::Holding, offset }
}
