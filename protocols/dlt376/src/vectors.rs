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
fn published_name(name: &str) -> String {
    let stems = [
        ("fwd_active", "energy_import"),
        ("rev_active", "energy_export"),
        ("fwd_reactive", "reactive_energy_import"),
        ("rev_reactive", "reactive_energy_export"),
        ("q1_reactive", "reactive_energy_q1"),
        ("q2_reactive", "reactive_energy_q2"),
        ("q3_reactive", "reactive_energy_q3"),
        ("q4_reactive", "reactive_energy_q4"),
        ("pf", "power_factor"),
        ("p", "active_power"),
        ("q", "reactive_power"),
        ("s", "apparent_power"),
        ("u", "voltage"),
        ("i", "current"),
    ];
    let (stem, suffix) =
        stems.iter().find_map(|(theirs, ours)| Some((ours, name.strip_prefix(theirs)?))).unwrap();
    match suffix.strip_prefix('_').map(str::parse::<u8>) {
        Some(Ok(tariff)) => format!("{stem}_t{tariff}"),
        _ => format!("{stem}{suffix}"),
    }
}

fn expected_values(values: &Value) -> BTreeMap<String, Option<Number>> {
    let points = values
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| !matches!(name.as_str(), "read_time" | "tariffs"));
    let convert = |(name, value): (&String, &Value)| {
        let unit = Number::new(1, if name.starts_with("pf") { -2 } else { 0 });
        (
            published_name(name),
            value.as_str().and_then(|text| text.parse::<Number>().unwrap().checked_mul(unit)),
        )
    };
    points.map(convert).collect()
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
fn energy_and_instant_units_give_their_values() {
    let Some(vectors) = vectors() else { return };
    let mut checked = 0;
    for vector in
        vectors.iter().filter(|vector| vector.expect["afn"] == 0x0C && vector.expect["dir"] == 1)
    {
        let supported = |unit: &&Value| {
            layout(Afn::CURRENT_DATA, unit["fn"].as_u64().unwrap() as u16).is_some()
        };
        let expected: Vec<_> =
            vector.expect["units"].as_array().unwrap().iter().take_while(supported).collect();
        let units = decode_units(Afn::CURRENT_DATA, &vector.frame().data).units;
        assert_eq!(units.len(), expected.len(), "{}", vector.name);
        for (unit, expected) in units.into_iter().zip(expected) {
            let read_time =
                expected["values"]["read_time"].as_str().map(|time| time.parse().unwrap());
            assert!(expected["pn"] == unit.pn && expected["fn"] == unit.item, "{}", vector.name);
            assert_eq!(unit.read_time, read_time, "{}", vector.name);
            assert_eq!(
                BTreeMap::from_iter(unit.values),
                expected_values(&expected["values"]),
                "{}",
                vector.name
            );
            checked += 1;
        }
    }
    assert!(checked >= 20, "only {checked} units were checked");
}
