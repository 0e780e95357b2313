//! Frames from outside the project, read from `../shared/vectors` beside the clone.

use std::collections::BTreeMap;
use std::io::Write;

use metergate_telemetry::Number;
use serde_json::Value;

use crate::{Afn, Deframer, Frame, LinkTest, decode_units, layout::layout};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/vectors/dlt376.jsonl");

struct Vector {
    name: String,
    bytes: Vec<u8>,
    expect: Value,
    /// The provincial variant with a 4-byte terminal number.
    wide_address: bool,
}

impl Vector {
    fn frame(&self) -> Frame {
        Frame::decode(&self.bytes).unwrap_or_else(|error| panic!("{}: {error}", self.name)).0
    }
}

fn vectors() -> Option<Vec<Vector>> {
    let Ok(text) = std::fs::read_to_string(PATH) else {
        assert!(std::env::var_os("CI").is_none(), "{PATH} is missing");
        // Straight to the stream, since the test harness hides what a passing test prints.
        writeln!(std::io::stderr(), "SKIPPED: {PATH} is missing").unwrap();
        return None;
    };
    let parse = |line| {
        let vector: Value = serde_json::from_str(line).unwrap();
        Vector {
            name: vector["name"].as_str().unwrap().to_owned(),
            bytes: hex::decode(vector["hex"].as_str().unwrap()).unwrap(),
            expect: vector["expect"].clone(),
            wide_address: vector["options"]["terminal_address_bytes"] == 4,
        }
    };
    Some(text.lines().map(parse).collect())
}

/// A vector's name for a value, as it is published.
fn published_name(afn: Afn, item: u16, name: &str) -> String {
    let stems: &[(&str, &str)] = match (afn, item) {
        (Afn::CURRENT_DATA, 25) => &[
            ("pf", "power_factor"),
            ("p", "active_power"),
            ("q", "reactive_power"),
            ("s", "apparent_power"),
            ("u", "voltage"),
            ("i", "current"),
        ],
        (Afn::CURRENT_DATA, 27) => &[
            ("clock", "meter_clock"),
            ("battery_min", "battery_minutes"),
            ("time_set", "clock_set"),
        ],
        (Afn::CURRENT_DATA, 28) => {
            return name.replace("status", "status_word").replace("changed", "status_changed");
        }
        (Afn::CURRENT_DATA, 145) if name.contains("_time") => {
            return published_name(afn, item, &name.replace("_time", "")) + "_time";
        }
        _ => &[
            ("fwd_active", "energy_import"),
            ("rev_active", "energy_export"),
            ("fwd_reactive", "reactive_energy_import"),
            ("rev_reactive", "reactive_energy_export"),
            ("q1_reactive", "reactive_energy_q1"),
            ("q2_reactive", "reactive_energy_q2"),
            ("q3_reactive", "reactive_energy_q3"),
            ("q4_reactive", "reactive_energy_q4"),
            ("demand", "max_demand_import"),
            ("purchases", "purchase_count"),
            ("money_left", "credit_remaining"),
            ("money_bought", "credit_purchased"),
            ("energy_left", "energy_remaining"),
            ("energy_bought", "energy_purchased"),
            ("energy_alarm", "energy_alarm_level"),
            ("energy_fault", "energy_in_fault"),
            ("rated_u", "rated_voltage"),
            ("rated_i", "rated_current"),
            ("device", "model"),
            ("sw", "software"),
            ("hw", "hardware"),
            ("capacity", "capacity_code"),
            ("protocol", "protocol_version"),
            ("slot_tariffs", "tariff_slots"),
        ],
    };
    let renamed = stems.iter().find_map(|(theirs, ours)| Some((*ours, name.strip_prefix(theirs)?)));
    let (stem, suffix) = renamed.unwrap_or((name, ""));
    match suffix.strip_prefix('_').map(str::parse::<u8>) {
        Some(Ok(tariff)) => format!("{stem}_t{tariff}"),
        _ => format!("{stem}{suffix}"),
    }
}

fn expected_values(afn: Afn, item: u16, values: &Value) -> BTreeMap<String, Option<String>> {
    let number = |name: &str| values[name].as_str().unwrap().parse::<u8>().unwrap();
    let convert = |(name, value): (&String, &Value)| {
        let text = value.as_str().map(|text| match name.as_str() {
            "slot_tariffs" => {
                text.split(',').map(|it| format!("{:02X}", it.parse::<u8>().unwrap() - 1)).collect()
            }
            "wiring" => (number("wiring") | number("phase") << 2).to_string(),
            name if name.starts_with("pf") => {
                text.parse::<Number>().unwrap().checked_mul(Number::new(1, -2)).unwrap().to_string()
            }
            _ => text.to_owned(),
        });
        match name.as_str() {
            "tariffs" if afn == Afn::PARAMETERS => Some(("tariff_count".to_owned(), text)),
            "read_time" | "tariffs" | "weekday" | "phase" => None,
            name => Some((published_name(afn, item, name), text)),
        }
    };
    values.as_object().unwrap().iter().filter_map(convert).collect()
}

#[test]
fn every_frame_is_found_byte_by_byte_and_encodes_back() {
    let Some(vectors) = vectors() else { return };
    for vector in vectors.iter().filter(|vector| !vector.wide_address) {
        let mut deframer = Deframer::default();
        let found = vector.bytes.iter().find_map(|byte| {
            deframer.push(&[*byte]);
            deframer.next_frame()
        });
        let (frame, expect) = (found.expect(&vector.name), &vector.expect);
        assert_eq!(frame.encode(), vector.bytes, "{}", vector.name);
        let address = format!("{}-{}", expect["region"].as_str().unwrap(), expect["terminal"]);
        assert_eq!(frame.terminal.to_string(), address, "{}", vector.name);
        for (field, value) in [
            ("protocol_id", frame.protocol_id),
            ("dir", frame.control.is_uplink().into()),
            ("prm", frame.control.starts_exchange().into()),
            ("msa", frame.master >> 1),
            ("afn", frame.afn.0),
            ("fin", frame.sequence.is_last().into()),
            ("con", frame.sequence.wants_confirm().into()),
            ("seq", frame.sequence.number()),
            ("tpv", frame.time_label.is_some().into()),
        ] {
            assert_eq!(expect[field], value, "{} {field}", vector.name);
        }
        assert_eq!(serde_json::json!(frame.event_counters), expect["ec"], "{}", vector.name);
    }
}

#[test]
fn link_tests_are_recognised_and_nothing_else_is() {
    let Some(vectors) = vectors() else { return };
    for vector in &vectors {
        let is_link_test = vector.expect["afn"] == 2 && !vector.wide_address;
        let expected = vector.expect["units"][0]["fn"].as_u64().filter(|_| is_link_test);
        let found = Frame::decode(&vector.bytes).ok().and_then(|(frame, _)| frame.link_test());
        assert_eq!(found.map(|test: LinkTest| test as u64), expected, "{}", vector.name);
    }
}

#[test]
fn confirms_match_those_of_a_real_master() {
    let Some(vectors) = vectors() else { return };
    let frame = |name| vectors.iter().find(|vector| vector.name == name).unwrap().frame();
    for (test, confirm) in [
        ("login-4521", "login-confirm-f3-4521"),
        ("heartbeat-with-clock-0834", "heartbeat-confirm-f3-0834"),
    ] {
        // That master fills in its own address where the standard asks for 0.
        assert_eq!(frame(test).confirm(), Frame { master: 0, ..frame(confirm) });
    }
}

#[test]
fn a_clock_is_set_with_the_bytes_of_the_vectors() {
    let Some(vectors) = vectors() else { return };
    for name in ["set-clock", "set-clock-b"] {
        let vector = vectors.iter().find(|vector| vector.name == name).unwrap();
        let time = vector.expect["units"][0]["values"]["clock"].as_str().unwrap().parse().unwrap();
        let theirs = vector.frame();
        let ours = Frame::set_clock(theirs.terminal, 2, theirs.sequence.number(), time, [0; 16]);
        assert_eq!(Frame { master: theirs.master, ..ours.unwrap() }, theirs);
    }
}

#[test]
fn supported_units_give_their_values() {
    let Some(vectors) = vectors() else { return };
    let mut checked = 0;
    for vector in vectors.iter().filter(|vector| vector.expect["dir"] == 1 && !vector.wide_address)
    {
        let frame = vector.frame();
        let supported =
            |unit: &&Value| layout(frame.afn, unit["fn"].as_u64().unwrap() as u16).is_some();
        let expected: Vec<_> =
            vector.expect["units"].as_array().unwrap().iter().take_while(supported).collect();
        let units = decode_units(frame.afn, &frame.data).units;
        assert_eq!(units.len(), expected.len(), "{}", vector.name);
        for (unit, expected) in units.into_iter().zip(expected) {
            let read_time =
                expected["values"]["read_time"].as_str().map(|time| time.parse().unwrap());
            assert!(expected["pn"] == unit.pn && expected["fn"] == unit.item, "{}", vector.name);
            assert_eq!(unit.read_time, read_time, "{}", vector.name);
            let texts =
                unit.values.into_iter().map(|(name, it)| (name, it.map(|it| it.to_string())));
            assert_eq!(
                BTreeMap::from_iter(texts),
                expected_values(frame.afn, unit.item, &expected["values"]),
                "{}",
                vector.name
            );
            checked += 1;
        }
    }
    assert!(checked >= 35, "only {checked} units were checked");
}
