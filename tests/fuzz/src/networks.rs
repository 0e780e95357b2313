#![no_main]

mod tree;

use metergate_networks::{Feed, Kind, Mapping, ctwing, onenet};

const MESSAGE: tree::Grammar = tree::Grammar {
    names: "time fPort fCnt data object objectJSON rxInfo rssi snr devEUI devAddr margin code \
            uplink_message downlink_nack correlation_ids f_port frm_payload decoded_payload \
            messageType deviceId timestamp payload APPdata eventContent taskId result resultCode \
            type dev_id ds_id value at notifyType params cmd_id send_status confirm_status \
            enc_msg 一二三四五六七八九十一二三四五六七八九十一",
    scalars: r#"null true 1 7 -0.5 1700000000000 1e32767 1e-32768 -1e-38
        170141183460469231731687303715884105727 "" "qg==" "0102" "{\"a\":1}" "\u0000"
        "2023-11-14T22:13:20Z" "dataReport" "eventReport" "commandResponse" "property" "event"
        "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=""#,
    separator: ':',
};

const TOPICS: &str = "application/1/device/0202020202020202/event/up v3/a/devices/b/up \
    application/1/device/0202020202020202/status application/1/device/0202020202020202/event/log \
    application/1/device/0202020202020202/join v3/a/devices/b/down/nack";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let choices = &mut bytes.iter().copied();
    let topic = tree::pick(TOPICS, choices);
    let body = format!("{{{}}}", MESSAGE.members(choices, 0));

    let (time_field, id_field) = (Some("time".into()), Some("data.0".into()));
    let mapping =
        Mapping { topic: "{device}/#".into(), time_field, id_field, ..Default::default() };
    let bare = Mapping { topic: "{device}/{point}/#".into(), ..mapping.clone() };
    let mut events = Vec::new();
    for feed in [Feed::chirpstack(None), Feed::tts(None), Feed::plain(mapping), Feed::plain(bare)] {
        let feed = feed.unwrap();
        for (topic, body) in [(topic, body.as_bytes()), (topic, bytes), (&text, b"{}")] {
            events.extend(feed.parse(topic, body, &|_| Some(0)).unwrap_or_default());
        }
    }
    let receiver = onenet::Receiver { aes_key: "A".repeat(43).parse().ok(), ..Default::default() };
    let _ = receiver.verify_url(&text);
    for body in [bytes, body.as_bytes(), format!("{{\"msg\":{body}}}").as_bytes()] {
        events.extend(ctwing::parse_push(body, None));
        events.extend(receiver.parse_push(body).unwrap_or_default());
        let _ = (ctwing::Api::parse_sent(200, body), onenet::Api::parse_sent(200, body));
    }
    for event in events {
        assert_eq!(event.addresses.is_empty(), event.kind == Kind::Ignored);
        if let Kind::Uplink(uplink) = event.kind {
            serde_json::to_string(&uplink.values).unwrap();
        }
    }
});
