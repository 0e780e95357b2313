//! Frames from outside the project, read from `../shared/vectors` beside the clone.

use metergate_telemetry::Number;
use serde_json::{Value, json};

use crate::{
    Change, DataId, Dialect, Energies, Frame, FrameError, Read, ReplyScanner, Station, valve_order,
};

/// Each with its name, its bytes, its frame and its whole entry.
fn for_each_vector(check: impl Fn(&str, &[u8], Frame, &Value)) {
    let Some(vectors) = metergate_test_support::vectors("cjt188") else { return };
    assert!(vectors.len() >= 40);
    for vector in vectors {
        let name = vector["name"].as_str().unwrap();
        let bytes = hex::decode(vector["hex"].as_str().unwrap()).unwrap();
        let preamble = vector["expect"]["preamble"].as_u64().unwrap() as u8;
        let mut bare = bytes[preamble.into()..].to_vec();
        let (frame, length) =
            Frame::decode(&bare).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!((frame.encode(preamble), length), (bytes.clone(), bare.len()), "{name}");
        bare[length - 2] ^= 1;
        assert!(matches!(Frame::decode(&bare), Err(FrameError::Checksum { .. })), "{name}");
        check(name, &bytes, frame, &vector);
    }
}

#[test]
fn every_frame_gives_its_fields_and_values() {
    for_each_vector(|name, _, frame, vector| {
        let (expect, options, subject) = (&vector["expect"], &vector["options"], frame.subject());
        let fields = json!({
            "type": format!("{:02X}", frame.type_code),
            "address": frame.address.to_string(),
            "control": frame.control,
            "dir": u8::from(frame.is_reply()),
            "abnormal": u8::from(frame.is_refusal()),
            "data": hex::encode_upper(&frame.data),
            "di": subject.map(|it| it.id.to_string()),
            "di_order": subject.map(|it| it.order.name()),
            "ser": subject.map(|it| it.serial),
        });
        for (key, found) in fields.as_object().unwrap() {
            assert_eq!(found, &expect[key], "{name}: {key}");
        }
        let Some(layout) = expect["layout"].as_str() else { return };
        let is_cooling = options["first_field"] == "cooling";
        let dialect = Dialect {
            unit_first: options["unit_first"] == true,
            energies: if is_cooling { Energies::CoolingThenHeat } else { Energies::Heat },
            ..Dialect::default()
        };
        let Ok(readout) = dialect.read(&frame) else { return assert_eq!(layout, "unknown") };
        assert_eq!(format!("{:?}", readout.layout).to_lowercase(), layout, "{name}");
        assert_eq!(readout.doubts, [], "{name}");
        let plain = |text: String| text.parse().map_or(text, |it: Number| it.plain().to_string());
        assert_eq!(readout.values.len(), expect["values"].as_object().unwrap().len(), "{name}");
        for (point, value) in readout.values {
            let expected = expect["values"][&point].as_str().map(|it| plain(it.to_owned()));
            assert_eq!(value.map(|it| plain(it.to_string())), expected, "{name}: {point}");
        }
    });
}

#[test]
fn replies_are_found_byte_by_byte_and_requests_are_built_alike() {
    for_each_vector(|name, bytes, frame, vector| {
        let Some(subject) = frame.subject() else { return };
        let station = Station {
            type_code: frame.type_code,
            address: frame.address,
            order: subject.order,
            wake_up_bytes: vector["expect"]["preamble"].as_u64().unwrap() as u8,
        };
        let read = Read::new(station, subject.id, subject.serial);
        let mut scanner = ReplyScanner::new(&read, true);
        let found = bytes.iter().find_map(|byte| scanner.push(&[*byte]));
        assert_eq!(found.as_ref(), frame.is_reply().then_some(&frame), "{name}");
        match (subject.id, subject.value) {
            _ if frame.is_reply() => {}
            (DataId::VALVE, [code]) if let Some(order) = valve_order(*code) => {
                assert_eq!(vector["expect"]["values"]["valve_command"], order.name(), "{name}");
                assert_eq!(Change::valve(station, order, subject.serial).bytes(), bytes, "{name}");
            }
            (_, []) => assert_eq!(read.bytes(), bytes, "{name}"),
            _ => {}
        }
    });
}
