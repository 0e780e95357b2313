//! Payloads from outside the project, read from `../shared/vectors` beside the clone.

use serde_json::{Value, json};

use crate::{Profile, Reading};

#[test]
fn every_payload_gives_its_values() {
    let Some(mut vectors) = metergate_test_support::vectors("lorawan") else { return };
    vectors.retain(|vector| vector["name"].as_str().unwrap().starts_with("codec/"));
    assert!(vectors.len() >= 10);
    for vector in vectors {
        let input = &vector["input"];
        let codec = input["codec"].as_str().unwrap();
        let name = Profile::built_in_names().find(|name| name.ends_with(codec)).unwrap();
        let payload = hex::decode(input["payload"].as_str().unwrap()).unwrap();
        let port = input["fport"].as_u64().map(|port| port as u8);
        let found = match Profile::built_in(name).unwrap().decode(port, &payload) {
            Ok(decoded) => {
                let [reading] = &decoded.readings[..] else { panic!("{vector}") };
                neutral(reading)
            }
            Err(_) => json!({ "error": true }),
        };
        assert_eq!(found, expected(&vector["expect"]), "{vector}");
    }
}

/// Under the names that the vectors use.
fn neutral(reading: &Reading) -> Value {
    let text = serde_json::to_string(&reading.values).unwrap();
    let mut values: Value = serde_json::from_str(&text.replace("_voltage", "_v")).unwrap();
    if let Some(crate::Time::UnixMs(ms)) = reading.stored_at.or(reading.clock) {
        values["unix_time"] = json!(ms / 1000);
    }
    if reading.stored_at.is_some() { json!({ "history": [values] }) } else { values }
}

fn expected(expect: &Value) -> Value {
    let mut values = expect.as_object().unwrap().clone();
    values.retain(|_, value| !value.is_null());
    for item in values.remove("items").iter().flat_map(|items| items.as_array().unwrap()) {
        let names: &[_] = match item["type"].as_u64().unwrap() {
            0x67 => &["temperature"],
            0x71 => &["acceleration_x", "acceleration_y", "acceleration_z"],
            0x88 => &["latitude", "longitude", "altitude"],
            other => panic!("{other}"),
        };
        for (index, name) in names.iter().enumerate() {
            let value = item["value"].get(index).unwrap_or(&item["value"]);
            values.insert(format!("{name}_{}", item["channel"]), value.clone());
        }
    }
    values.into()
}
