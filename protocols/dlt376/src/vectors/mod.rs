//! Frames from outside the project, read from `../shared/vectors` beside the clone.

mod control;
mod expected;

use serde_json::{Value, json};

use crate::{
    AddressWidth, Afn, ConfirmStyle, Deframer, Frame, LinkTest, MeterPort, Peer, Query, Unit,
};

struct Vector {
    name: String,
    bytes: Vec<u8>,
    expect: Value,
    width: AddressWidth,
}

impl Vector {
    fn frame(&self) -> Frame {
        Frame::decode(&self.bytes, self.width)
            .unwrap_or_else(|error| panic!("{}: {error}", self.name))
            .0
    }
}

fn vectors() -> Option<Vec<Vector>> {
    let parse = |vector: Value| Vector {
        name: vector["name"].as_str().unwrap().to_owned(),
        bytes: hex::decode(vector["hex"].as_str().unwrap()).unwrap(),
        expect: vector["expect"].clone(),
        width: match vector["options"]["terminal_address_bytes"].as_u64() {
            Some(4) => AddressWidth::Four,
            _ => AddressWidth::Two,
        },
    };
    Some(metergate_test_support::vectors("dlt376")?.into_iter().map(parse).collect())
}

#[test]
fn every_frame_is_found_byte_by_byte_and_encodes_back() {
    let Some(vectors) = vectors() else { return };
    for vector in &vectors {
        let mut deframer = Deframer::new(vector.width);
        let found = vector.bytes.iter().find_map(|byte| {
            deframer.push(&[*byte]);
            deframer.next_frame()
        });
        let (frame, expect) = (found.expect(&vector.name), &vector.expect);
        assert_eq!(frame, vector.frame(), "{}", vector.name);
        assert_eq!(frame.encode(), vector.bytes, "{}", vector.name);
        let address = format!("{}-{}", expect["region"].as_str().unwrap(), expect["terminal"]);
        assert_eq!(frame.terminal.to_string(), address, "{}", vector.name);
        for (field, value) in [
            ("protocol_id", frame.protocol_id),
            ("dir", frame.control.is_uplink().into()),
            ("prm", frame.control.starts_exchange().into()),
            ("msa", frame.master >> 1),
            ("afn", frame.afn.0),
            ("fir", frame.sequence.is_first().into()),
            ("fin", frame.sequence.is_last().into()),
            ("con", frame.sequence.wants_confirm().into()),
            ("seq", frame.sequence.number()),
            ("tpv", frame.time_label.is_some().into()),
        ] {
            assert_eq!(expect[field], value, "{} {field}", vector.name);
        }
        assert_eq!(json!(frame.event_counters), expect["ec"], "{}", vector.name);
        assert_eq!(json!(frame.password.map(hex::encode_upper)), expect["pw"], "{}", vector.name);
    }
}

#[test]
fn link_tests_are_recognised_and_nothing_else_is() {
    let Some(vectors) = vectors() else { return };
    for vector in &vectors {
        let is_link_test = vector.expect["afn"] == 2;
        let expected = vector.expect["units"][0]["fn"].as_u64().filter(|_| is_link_test);
        let found = vector.frame().link_test();
        assert_eq!(found.map(|test: LinkTest| test as u64), expected, "{}", vector.name);
    }
}

#[test]
fn confirms_match_those_of_a_real_master() {
    let Some(vectors) = vectors() else { return };
    let frame = |name| vectors.iter().find(|vector| vector.name == name).unwrap().frame();
    for (test, confirm, style) in [
        ("login-4521", "login-confirm-f3-4521", ConfirmStyle::ByIdentifier),
        ("heartbeat-with-clock-0834", "heartbeat-confirm-f3-0834", ConfirmStyle::ByIdentifier),
        ("login-0200", "login-confirm-f1-0200", ConfirmStyle::All),
    ] {
        // One master fills in its own address where the standard asks for 0.
        assert_eq!(frame(test).confirm(style), Frame { master: 0, ..frame(confirm) });
    }
}

#[test]
fn requests_are_built_with_the_bytes_of_the_vectors() {
    let Some(vectors) = vectors() else { return };
    let frame = |name| vectors.iter().find(|vector| vector.name == name).unwrap().frame();
    let history = |name| {
        let Unit { pn, item, label, .. } = frame(name).units().units.remove(0);
        (name, Query::history(pn, item, label.unwrap()).unwrap())
    };
    let peer = |name| Peer { address: frame(name).terminal, ..crate::peer() };
    let assert_same = |name, ours: Frame| {
        let theirs = frame(name);
        assert_eq!((ours.afn, ours.data), (theirs.afn, theirs.data), "{name}");
        assert_eq!(
            (ours.control.0 & 0x4F, ours.password),
            (theirs.control.0 & 0x4F, theirs.password)
        );
    };
    for (name, time) in
        [("set-clock", "2025-03-09T14:05:07"), ("set-clock-b", "2024-12-31T23:58:59")]
    {
        let change = crate::Change::set_clock(time.parse().unwrap()).unwrap();
        assert_same(name, peer(name).frame(&change, 0, &[0; 16]));
    }
    for (name, query) in [
        ("f129-request-p4", Query::unit(Afn::CURRENT_DATA, 4, 129)),
        ("query-f10", Query::archive(&[22])),
        ("event-request-f2", Query::events(2, 0, 255)),
        history("daily-f161-request-p31"),
        history("monthly-f17-request"),
        history("curve-f82-request"),
    ] {
        assert_same(name, peer(name).frame(&query, 0, &[0; 16]));
    }
    let (meter, energy) = ("151230011061".parse().unwrap(), "00010000".parse().unwrap());
    let request = metergate_dlt645::Read::new(meter, energy, 0);
    let mut ours = Query::forward(MeterPort { port: 31, baud: 2400 }, 60, &request).data;
    // That master allows 100 ms between bytes.
    ours[7] = 10;
    assert_eq!(ours, frame("forward-request-energy").data);
}

#[test]
fn every_unit_gives_its_values_and_the_rest_is_handed_back() {
    let Some(vectors) = vectors() else { return };
    assert!(vectors.len() > 100);
    for vector in &vectors {
        let (frame, name) = (vector.frame(), &vector.name);
        let (decoded, expected) = (frame.units(), vector.expect["units"].as_array().unwrap());
        assert_eq!(decoded.units.len(), expected.len(), "{name}: {:?}", decoded.undecoded);
        for (unit, expected) in decoded.units.iter().zip(expected) {
            assert!(expected["pn"] == unit.pn && expected["fn"] == unit.item, "{name}");
            expected::compare(name, frame.afn, unit, expected["values"].as_object().unwrap());
        }
        let rest = vector.expect["undecoded"].as_str().filter(|hex| hex.contains(|it| it != '0'));
        let ours = decoded.undecoded.map(|undecoded| hex::encode_upper(undecoded.bytes));
        assert_eq!(ours.as_deref(), rest, "{name}");
    }
}
