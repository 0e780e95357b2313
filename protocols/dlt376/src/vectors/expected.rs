//! Puts a decoded unit into the vectors' own names and units, to compare the two.

use std::collections::BTreeMap;

use metergate_dlt645::Named;
use metergate_telemetry::Number;
use serde_json::{Map, Value};

use crate::{Afn, Label, Lookup, Unit};

type Texts = BTreeMap<String, Option<String>>;

/// The start of our name, and of theirs. The first that fits is taken.
const NAMES: &str = "energy_import fwd_active, energy_export rev_active, \
    reactive_energy_import fwd_reactive, reactive_energy_export rev_reactive, \
    reactive_energy_q1 q1_reactive, reactive_energy_q2 q2_reactive, \
    reactive_energy_q3 q3_reactive, reactive_energy_q4 q4_reactive, \
    power_factor pf, active_power p, reactive_power q, apparent_power s, voltage u, current i, \
    meter_clock clock, battery_minutes battery_min, clock_set time_set, status_word status, \
    status_changed changed, max_demand_import demand, purchase_count purchases, \
    credit_remaining money_left, credit_purchased money_bought, energy_remaining energy_left, \
    energy_purchased energy_bought, energy_alarm_level energy_alarm, \
    energy_in_fault energy_fault, rated_voltage rated_u, rated_current rated_i, model device, \
    software sw, hardware hw, capacity_code capacity, protocol_version protocol, \
    tariff_count tariffs, important_counter ec1, ordinary_counter ec2, start ptr_start, \
    end ptr_end, rts_delay rts, allowed_delay_minutes max_delay_min, \
    reply_timeout_seconds timeout_s, confirmed_classes confirm_flags, \
    heartbeat_minutes heartbeat_min, master_ main_, recorded_events record_mask, \
    important_events important_mask, slot index, whole_digits int_digits, decimals frac_digits, \
    major_class class_major, minor_class class_minor, states state, identifier di, error_type \
    error_type, error err, data_bits data_bits, data raw";

/// What the vectors have and we leave out on purpose, or show in another form than a value.
fn is_left_out(name: &str) -> bool {
    ["weekday", "tariffs", "count", "relays", "length"].contains(&name)
        || name.ends_with("_password")
        || name.starts_with("price_unit")
}

pub(super) fn compare(vector: &str, afn: Afn, unit: &Unit, theirs: &Map<String, Value>) {
    let ours = translate(afn, unit);
    for (name, expected) in theirs {
        match ours.get(name) {
            Some(ours) => assert_eq!(ours.as_deref(), expected.as_str(), "{vector} {name}"),
            None => assert!(is_left_out(name) || expected.is_null(), "{vector} {name}: {ours:?}"),
        }
    }
    if unit.label.is_some() || afn == Afn::CURRENT_DATA {
        assert!(ours.keys().all(|name| theirs.contains_key(name)), "{vector}: {ours:?}");
    }
}

fn translate(afn: Afn, unit: &Unit) -> Texts {
    let mut texts = renamed(&unit.values);
    let mut put = |name: &str, text: String| texts.insert(name.to_owned(), Some(text));
    if let Some(time) = unit.read_time {
        put("read_time", time.strftime("%FT%H:%M").to_string());
    }
    match unit.label {
        Some(Label::Day(day)) => drop(put("day", day.to_string())),
        Some(Label::Month(month)) => drop(put("month", month.strftime("%Y-%m").to_string())),
        Some(Label::Curve { start, minutes, points }) => {
            put("start", start.strftime("%FT%H:%M").to_string());
            put("density", (minutes / 15).min(3).to_string());
            put("points", points.to_string());
            texts.retain(|name, _| ["start", "density", "points"].contains(&name.as_str()));
            for ((_, values), k) in unit.frozen().into_iter().zip(1..) {
                texts.insert(format!("v_{k}"), renamed(&values).pop_first().unwrap().1);
            }
        }
        None => texts
            .extend(recombined(afn, unit).into_iter().map(|(name, it)| (name.into(), Some(it)))),
    }
    for (part, k) in unit.parts.iter().zip(1..) {
        let mut fields = renamed(&part.values);
        let mut put = |name: &str, text: String| fields.insert(name.to_owned(), Some(text));
        let letter = match afn {
            Afn::EVENTS => {
                put("len", part.bytes[1].to_string());
                put("raw", hex::encode_upper(&part.bytes[2..]));
                part.values
                    .parse("began")
                    .map(|began: bool| put("start", u8::from(began).to_string()));
                let phases = part.values.parse::<String>("phases").unwrap_or_default();
                let mask: u8 = phases.bytes().map(|phase| 1 << (phase - b'A')).sum();
                let is_lost =
                    part.values.parse::<String>("type").is_some_and(|it| it == "voltage_lost");
                fields
                    .entry("flags".into())
                    .or_insert(Some((mask | u8::from(is_lost) << 7).to_string()));
                'e'
            }
            Afn::CONFIRM => {
                let subject: String = part.values.parse("subject").unwrap();
                let (pn, item) = subject[1..].split_once(" F").unwrap();
                put("pn", pn.to_owned());
                put("fn", item.to_owned());
                'r'
            }
            _ => {
                put("baud", part.values.integer("baud").unwrap_or(0).to_string());
                texts.insert("indexes".to_owned(), part.values.parse("slot"));
                'm'
            }
        };
        texts.extend(fields.into_iter().map(|(name, text)| (format!("{letter}{k}_{name}"), text)));
    }
    texts
}

/// Fields that the vectors cut up differently.
fn recombined(afn: Afn, unit: &Unit) -> Vec<(&'static str, String)> {
    let integer = |name| unit.values.integer::<u32>(name).unwrap();
    let text = |name| unit.values.parse::<String>(name).unwrap();
    let has = |name| unit.values.value(name).is_some();
    match (afn, unit.item) {
        (Afn::PARAMETERS, 21) => {
            let slots = hex::decode(text("tariff_slots")).unwrap();
            let slots: Vec<_> = slots.iter().map(|slot| (slot + 1).to_string()).collect();
            vec![("slot_tariffs", slots.join(","))]
        }
        (Afn::PARAMETERS, 25) if has("wiring") => {
            let wiring = integer("wiring");
            vec![("wiring", (wiring & 3).to_string()), ("phase", (wiring >> 2).to_string())]
        }
        (Afn::FORWARD, 1) if has("timeout") => {
            let unit_ms = if text("timeout_in_seconds") == "true" { 1000 } else { 10 };
            vec![
                ("frame_timeout_ms", (integer("timeout") * unit_ms).to_string()),
                ("byte_timeout_ms", (integer("byte_timeout") * 10).to_string()),
            ]
        }
        (Afn::FORWARD, 9) if has("result") => {
            assert_eq!(text("result"), "data");
            let data = hex::decode(text("data")).unwrap();
            let (id, content) = data.split_first_chunk().unwrap();
            let id = format!("{:08X}", u32::from_le_bytes(*id));
            vec![("result", "5".to_owned()), ("di", id), ("content", hex::encode_upper(content))]
        }
        _ => Vec::new(),
    }
}

fn renamed(values: &Named) -> Texts {
    let rename = |(name, value): &(String, Option<metergate_telemetry::Value>)| {
        let name = ["day_end_", "month_end_", "curve_"]
            .iter()
            .fold(&name[..], |it, prefix| it.trim_start_matches(prefix));
        let mut pairs = NAMES.split(", ").map(|pair| pair.split_once(' ').unwrap());
        let found = pairs.find_map(|(ours, theirs)| Some((theirs, name.strip_prefix(ours)?)));
        let (stem, suffix) =
            found.or(name.strip_prefix("price").map(|it| ("price", it))).unwrap_or((name, ""));
        let name = match suffix.strip_prefix("_t").and_then(|it| it.split_at_checked(1)) {
            Some((tariff, rest)) if tariff != "i" => format!("{stem}{rest}_{tariff}"),
            _ => format!("{stem}{suffix}"),
        };
        let scale = match stem {
            "pf" => 2,
            "price" => 3,
            _ => 0,
        };
        let text = value.as_ref().map(|value| match value {
            metergate_telemetry::Value::Number(it) => {
                Number::new(it.digits, it.exponent + scale).to_string()
            }
            other => other.to_string(),
        });
        (name, text)
    };
    values.iter().map(rename).collect()
}
