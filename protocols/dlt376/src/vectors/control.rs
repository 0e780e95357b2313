//! Outside frames that change a terminal, or a meter through it.

use metergate_dlt645::Passthrough;
use serde_json::Value;

use crate::{AddressWidth, ArchiveRecord, Change, Frame, Lookup, MeterPort, Peer, Unit};

fn frames() -> Option<Vec<(String, Frame, Value)>> {
    let ours = metergate_test_support::vectors("control")?
        .into_iter()
        .filter(|it| it["protocol"] == "dlt376");
    let parse = |vector: Value| {
        let bytes = hex::decode(vector["hex"].as_str().unwrap()).unwrap();
        let (frame, _) = Frame::decode(&bytes, AddressWidth::Two).unwrap();
        assert_eq!(frame.encode(), bytes);
        (vector["name"].as_str().unwrap().to_owned(), frame, vector["expect"]["units"][0].clone())
    };
    Some(ours.map(parse).collect())
}

/// Those that the vectors cut up differently. `None` leaves a value to the usual comparison.
fn recombined(key: &str, unit: &Unit) -> Option<String> {
    let first = |name| unit.parts[0].values.parse::<String>(name).unwrap();
    let all =
        |name| Vec::from_iter(unit.parts.iter().filter_map(|it| it.values.parse::<String>(name)));
    Some(match (unit.item, key) {
        (10, "action") => unit.values.parse("action")?,
        (10, "result") => unit
            .values
            .parse::<String>("result")
            .filter(|it| it == "acknowledged")
            .map(|_| "3".into())?,
        (33, "blocks") => unit.parts.len().to_string(),
        (33, "windows") => first("windows").split(',').count().to_string(),
        (33, "window_1") => first("windows"),
        (33, "interval_min") => first("interval_minutes"),
        (33, "port" | "control" | "days" | "day_time" | "broadcast_time") => {
            unit.parts[0].values.parse(key)?
        }
        (65 | 66, "items") => all("subject").join(",").replace(' ', ""),
        (65 | 66, "base") => unit.values.parse("first_report")?,
        (67, "running") => unit.values.parse("running")?,
        _ => return None,
    })
}

#[test]
fn every_unit_gives_its_values() {
    let Some(frames) = frames() else { return };
    assert_eq!(frames.len(), 10);
    for (name, frame, expected) in frames {
        let decoded = frame.units();
        let ([unit], None) = (&decoded.units[..], &decoded.undecoded) else {
            panic!("{name}: {decoded:?}")
        };
        assert!(expected["pn"] == unit.pn && expected["fn"] == unit.item, "{name}");
        let mut rest = expected["values"].as_object().unwrap().clone();
        rest.retain(|key, theirs| {
            let theirs = theirs.as_str().map_or_else(|| theirs.to_string(), str::to_owned);
            recombined(key, unit)
                .inspect(|ours| assert_eq!(*ours, theirs, "{name} {key}"))
                .is_none()
                && key != "password"
        });
        super::expected::compare(&name, frame.afn, unit, &rest);
    }
}

#[test]
fn those_that_are_sent_are_built_to_the_same_bytes() {
    let Some(frames) = frames() else { return };
    let frame = |name| frames.iter().find(|it| it.0 == name).unwrap().1.clone();
    let ours = |theirs: &Frame, change: &Change| {
        Peer { address: theirs.terminal, ..crate::peer() }.frame(
            change,
            theirs.sequence.number(),
            &[0; 16],
        )
    };

    let theirs = frame("archive-add-2007");
    let record = ArchiveRecord::usual().for_meter(5, 5, "201000000012".parse().unwrap());
    assert_eq!(ours(&theirs, &Change::archive(&[record])).encode(), theirs.encode());

    let theirs = frame("forward-close");
    let close = Passthrough::parse(&theirs.units().units[0].forwarded().unwrap()).unwrap().change;
    let change = Change::forward_change(
        MeterPort { port: 31, baud: 2400 },
        60,
        &close,
        "2024-01-22T00:07:15".parse().ok(),
    );
    // That master has another address, and allows 100 ms between bytes.
    let mut built = Frame { master: theirs.master, ..ours(&theirs, &change) };
    built.data[7] = 10;
    assert_eq!(built.encode(), theirs.encode());
}
