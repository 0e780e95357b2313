//! Messages from outside the project, read from `../shared/vectors` beside the clone.

use serde_json::{Value, json};

use crate::{Event, Feed, Kind, Progress};

#[test]
fn every_message_gives_its_event() {
    let Some(mut vectors) = metergate_test_support::vectors("lorawan") else { return };
    vectors.retain(|vector| vector["input"]["topic"].is_string());
    assert!(vectors.len() >= 14);
    for Vector { name, feed, topic, body, expect } in vectors.iter().map(Vector::new) {
        let [event] = &feed.parse(topic, body.as_bytes(), &super::beijing).unwrap()[..] else {
            panic!("{name}")
        };
        let found = neutral(event, name.starts_with("tts/"), feed.address_in(topic).unwrap());
        for (field, expected) in expect.as_object().unwrap() {
            let expected = match (field.as_str(), expected.as_str()) {
                ("time", Some(time)) => {
                    json!(time.parse::<jiff::Timestamp>().unwrap().as_millisecond())
                }
                ("event", Some("location")) => json!("ignored"),
                ("event", Some("down/ack")) => json!("ack"),
                // Whatever its level, a log event is a problem.
                ("level", _) => continue,
                _ => expected.clone(),
            };
            assert_eq!(found[field], expected, "{name}: {field}");
        }
        assert_eq!(event.key.is_some(), found["event"] != "ignored", "{name}");
    }
}

struct Vector<'a> {
    name: &'a str,
    feed: Feed,
    topic: &'a str,
    body: String,
    expect: &'a Value,
}

impl<'a> Vector<'a> {
    fn new(line: &'a Value) -> Self {
        let (name, input) = (line["name"].as_str().unwrap(), &line["input"]);
        let feed = if name.starts_with("tts/") { Feed::tts(None) } else { Feed::chirpstack(None) };
        let (topic, body) = (input["topic"].as_str().unwrap(), input["json"].to_string());
        Self { name, feed: feed.unwrap(), topic, body, expect: &line["expect"] }
    }
}

/// Under the names that the vectors use.
fn neutral(event: &Event, is_tts: bool, in_topic: String) -> Value {
    let number = |it: Option<_>| it.map(metergate_telemetry::Value::Number);
    let mut found = match &event.kind {
        Kind::Uplink(uplink) => json!({
            "event": "up", "fcnt": uplink.counter, "fport": uplink.port,
            "payload": uplink.payload.as_ref().map(hex::encode), "freq_hz": uplink.frequency_hz,
            "rssi": number(uplink.rssi), "snr": number(uplink.snr), "dev_addr": uplink.dev_addr,
        }),
        Kind::Join { dev_addr } => json!({ "event": "join", "dev_addr": dev_addr }),
        Kind::Status(values) => {
            let values = json!(values);
            json!({
                "event": "status", "margin": values["link_margin"],
                "battery_percent": values["battery_percent"],
            })
        }
        Kind::Downlink { ids, progress, detail } => json!({
            "event": match progress {
                Progress::Transmitted => "txack",
                Progress::Received | Progress::Unconfirmed => "ack",
                Progress::Failed => "down/failed",
                other => panic!("{other:?}"),
            },
            "command_id": ids[0], "acknowledged": *progress == Progress::Received,
            "error": detail.split(':').next(),
        }),
        Kind::Problem { code, .. } => json!({ "event": "log", "code": code }),
        Kind::Ignored => return json!({ "event": "ignored", "dev_eui": in_topic }),
        other => panic!("{other:?}"),
    };
    let mut addresses = event.addresses.clone();
    if is_tts {
        found["device_id"] = json!(addresses.pop());
    }
    found["dev_eui"] = json!(addresses.pop());
    found["time"] = json!(event.time);
    found
}
