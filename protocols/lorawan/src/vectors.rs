//! Frames and datagrams from outside the project, read from `../shared/vectors` beside the clone.

use serde_json::{Value, json};

use crate::crypto::SessionKeys;
use crate::join::JoinAccept;
use crate::{Datagram, Frame, Key, Message};

/// Those whose name begins with `prefix`, of which there must be `at_least`.
fn vectors(file: &str, prefix: &str, at_least: usize) -> Vec<Value> {
    let Some(all) = metergate_test_support::vectors(file) else { return Vec::new() };
    let chosen: Vec<_> =
        all.into_iter().filter(|it| it["name"].as_str().unwrap().starts_with(prefix)).collect();
    assert!(chosen.len() >= at_least, "{prefix}");
    chosen
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

fn key(value: &Value) -> Key {
    value.as_str().map_or(Key::new([0; 16]), |text| text.parse().unwrap())
}

fn assert_expected(vector: &Value, found: &Value) {
    for (field, expected) in vector["expect"].as_object().unwrap() {
        assert_eq!(&found[field], expected, "{}: {field}", vector["name"]);
    }
}

#[test]
fn every_line_is_for_a_crate_that_checks_it() {
    let here = ["phy", "join_request", "join_accept", "udp"];
    let elsewhere = ["codec", "chirpstack4", "chirpstack3", "tts"];
    for vector in vectors("lorawan", "", 59) {
        let (group, _) = vector["name"].as_str().unwrap().split_once('/').unwrap();
        assert!(here.contains(&group) || elsewhere.contains(&group), "{group}");
    }
}

#[test]
fn data_frames_open_and_are_sealed_alike() {
    for vector in vectors("lorawan", "phy/", 16) {
        let (phy, keys) = (bytes(&vector["input"]["phy"]), &vector["keys"]);
        let keys =
            SessionKeys { network: key(&keys["nwk_s_key"]), application: key(&keys["app_s_key"]) };
        let frame = Frame::recognise(&phy).unwrap();
        let Frame::Data(data) = frame.clone() else { panic!("{vector}") };
        let last = vector["input"]["last_fcnt"].as_u64().map(|it| it as u32);
        let counter = data.counter_from(last).unwrap();
        let (plaintext, is_signed) =
            (data.plaintext(&keys, counter), data.is_signed(&keys.network, counter));
        let mut found = serde_json::to_value(frame.fields()).unwrap();
        found["mtype"] = json!(frame.kind());
        found["mic_ok"] = json!(is_signed);
        found["fcnt"] = json!(counter);
        found["fopts"] = json!(hex::encode(&data.options));
        found["plaintext"] = json!(hex::encode(&plaintext));
        assert_expected(&vector, &found);
        assert_eq!(data.seal(&keys, counter, &plaintext) == phy, is_signed, "{vector}");
    }
}

#[test]
fn join_requests_are_checked() {
    for vector in vectors("lorawan", "join_request/", 4) {
        let frame = Frame::recognise(&bytes(&vector["input"]["phy"])).unwrap();
        let Frame::JoinRequest(request) = &frame else { panic!("{vector}") };
        let mut found = serde_json::to_value(frame.fields()).unwrap();
        found["mic_ok"] = json!(request.is_signed(&key(&vector["keys"]["app_key"])));
        assert_expected(&vector, &found);
    }
}

#[test]
fn join_accepts_open_and_are_sealed_alike() {
    for vector in vectors("lorawan", "join_accept/", 5) {
        let (phy, app_key) = (bytes(&vector["input"]["phy"]), key(&vector["keys"]["app_key"]));
        let Ok(Frame::JoinAccept(sealed)) = Frame::recognise(&phy) else { panic!("{vector}") };
        let accept = JoinAccept::open(&sealed, &app_key).unwrap();
        let mut found = json!({
            "join_nonce": accept.join_nonce,
            "net_id": format!("{:06x}", accept.net_id),
            "dev_addr": accept.dev_addr.to_string(),
            "dl_settings": accept.dl_settings,
            "rx_delay": accept.rx_delay,
            "cflist": accept.cf_list.map(hex::encode).unwrap_or_default(),
            "mic": hex::encode(accept.mic(&app_key)),
        });
        if let Some(nonce) = vector["input"]["dev_nonce"].as_u64() {
            let keys =
                SessionKeys::derive(&app_key, accept.join_nonce, accept.net_id, nonce as u16);
            for (name, derived) in [("nwk_s_key", keys.network), ("app_s_key", keys.application)] {
                assert_eq!(derived, key(&vector["expect"][name]), "{vector}");
                found[name] = vector["expect"][name].clone();
            }
        }
        assert_expected(&vector, &found);
        assert_eq!(accept.seal(&app_key), phy);
    }
}

#[test]
fn datagrams_give_their_packets_and_acknowledgements() {
    let number =
        |it: Option<_>| serde_json::to_value(it.map(metergate_telemetry::Value::Number)).unwrap();
    for vector in vectors("lorawan", "udp/", 10) {
        let datagram = Datagram::decode(&bytes(&vector["input"]["datagram"])).unwrap();
        let (radio, mut found) = match &datagram.message {
            Message::PullData { radio } => (radio, json!({"type": "PULL_DATA"})),
            Message::TxAck { radio, error } => {
                (radio, json!({"type": "TX_ACK", "accepted": error.is_none(), "error": error}))
            }
            Message::PushData { radio, packets, has_statistics, unreadable: 0, .. } => {
                let frames = packets.iter().map(|it| {
                    json!({
                        "tmst": it.tmst, "freq_hz": it.frequency_hz, "datr": it.rate.to_string(),
                        "rssi": number(it.rssi), "snr": number(it.snr),
                        "phy": hex::encode(&it.frame), "tmst_plus_1s": it.tmst_after(1),
                    })
                });
                let frames: Vec<_> = frames.collect();
                (radio, json!({"type": "PUSH_DATA", "has_stat": has_statistics, "frames": frames}))
            }
            other => panic!("{other:?}"),
        };
        found["gateway_eui"] = json!(radio.to_string());
        found["token"] = json!(format!("{:04x}", datagram.token));
        found["reply"] = json!(datagram.acknowledgement().map(hex::encode));
        assert_expected(&vector, &found);
    }
}

#[test]
fn no_damaged_meter_frame_passes_for_lorawan() {
    for vector in [vectors("dlt645", "", 90), vectors("dlt376", "", 90)].concat() {
        let whole = bytes(&vector["hex"]);
        let bare = &whole[whole.iter().position(|byte| *byte == 0x68).unwrap_or(0)..];
        for frame in [&whole[..], bare] {
            // Only a new first byte gets past the header, so each case has one.
            let mut damaged: Vec<_> = (1..=4).map(|lost| frame[lost..].to_vec()).collect();
            for header in (0..=0xA0).step_by(0x20) {
                damaged.push([&[header], &frame[1..]].concat());
                damaged.extend((0..=frame.len()).map(|end| [&[header], &frame[..end]].concat()));
            }
            for bytes in damaged {
                assert!(Frame::recognise(&bytes).is_err(), "{}", hex::encode(bytes));
            }
        }
    }
}
