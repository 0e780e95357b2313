//! Frames from outside the project, read from `../shared/vectors` beside the clone.

use serde_json::Value;

use crate::{Frame, Function, Layout, Message, ReplyScanner};

/// Each with its name, its bytes, its frame and what is expected of it.
fn for_each_vector(check: impl Fn(&str, &[u8], Frame, &Value)) {
    let Some(vectors) = metergate_test_support::vectors("dlt645") else { return };
    assert!(vectors.len() > 90);
    for vector in vectors {
        let (name, expect) = (vector["name"].as_str().unwrap(), &vector["expect"]);
        let bytes = hex::decode(vector["hex"].as_str().unwrap()).unwrap();
        let bare = &bytes[expect["preamble"].as_u64().unwrap() as usize..];
        let (frame, length) = Frame::decode(bare).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!((&frame.encode()[4..], length), (bare, bare.len()), "{name}");
        check(name, &bytes, frame, expect);
    }
}

#[test]
fn every_frame_gives_its_fields_and_values() {
    for_each_vector(|name, _, frame, expect| {
        assert_eq!(expect["address"], frame.address.to_string(), "{name}");
        assert_eq!(expect["data"], hex::encode_upper(&frame.data), "{name}");
        assert_eq!(expect["control"], frame.control, "{name}");
        assert_eq!(expect["dir"], u8::from(frame.is_reply()), "{name}");
        assert_eq!(expect["more"], u8::from(frame.has_more()), "{name}");
        if let Message::Request { id, .. } | Message::Reply { id, .. } = frame.message() {
            assert_eq!(expect["di"], id.to_string(), "{name}");
            assert_eq!(expect["edition"], id.edition.year().to_string(), "{name}");
        }
        let mut expected: Vec<_> = expect["values"].as_object().unwrap().iter().collect();
        expected.retain(|(key, _)| *key != "weekday");
        // Into the order of the wire.
        expected.sort_by_key(|(key, _)| {
            let index = key.rsplit('_').next().unwrap().parse::<u8>().ok();
            (index, matches!(key.as_str(), "time" | "frame_seq"))
        });
        let text = |value: &Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        let expected: Vec<_> = expected.into_iter().map(|(_, value)| text(value)).collect();
        assert_eq!(values(&frame), expected, "{name}");
    });
}

fn values(frame: &Frame) -> Vec<Option<String>> {
    let counted = |number: Option<u8>| number.map(|number| Some(number.to_string()));
    match frame.message() {
        Message::Request { number, .. } => counted(number).into_iter().collect(),
        Message::Reply { number, value, .. } if number.is_some() || frame.has_more() => {
            [Some(hex::encode_upper(value))].into_iter().chain(counted(number)).collect()
        }
        Message::Reply { id, value, .. } => {
            let values = Layout::of(id).unwrap().decode(value).unwrap();
            values.into_iter().map(|(_, value)| value.map(|value| value.to_string())).collect()
        }
        Message::Refusal(refusal) => vec![Some(refusal.code().to_string())],
        Message::Address(address) => vec![Some(address.to_string())],
        Message::Time(time) => vec![time.map(|time| time.to_string())],
        Message::Other => Vec::new(),
    }
}

#[test]
fn replies_are_found_byte_by_byte_and_requests_are_built_alike() {
    for_each_vector(|name, bytes, frame, _| {
        let asked = match (frame.message(), frame.function()) {
            (Message::Reply { id, number, .. }, _) => Some((id, number.unwrap_or(0))),
            (Message::Refusal(_), Function::Read(edition)) => {
                Some((crate::DataId { edition, code: 0 }, 0))
            }
            (Message::Request { id, number }, _) => {
                assert_eq!(
                    *crate::Read::new(frame.address, id, number.unwrap_or(0)),
                    frame,
                    "{name}"
                );
                None
            }
            (Message::Time(Some(time)), _) => {
                assert_eq!(Frame::broadcast_time(time).unwrap().data, frame.data, "{name}");
                None
            }
            _ => None,
        };
        let (id, number) = asked.unwrap_or(("00010000".parse().unwrap(), 0));
        let request = crate::Read::new(frame.address, id, number);
        let mut scanner = ReplyScanner::new(&request);
        let found = bytes.iter().find_map(|byte| scanner.push(&[*byte]));
        assert_eq!(found, asked.map(|_| frame), "{name}");
    });
}
