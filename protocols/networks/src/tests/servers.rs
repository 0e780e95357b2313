use proptest::prelude::*;
use serde_json::{Value, json};

use super::{news, uplink, values};
use crate::*;

const EUI: &str = "a840410000000001";
const APPLICATION: &str = "17c82e96-be03-4f38-aef3-f83d48582d97";
const DOWNLINK: Downlink<'_> = Downlink {
    id: "cmd-7",
    port: 2,
    payload: &[1, 2],
    is_confirmed: true,
    expires_at: Some(1_700_000_000_000),
};

fn chirpstack(end: &str, body: &str) -> Result<Event, MessageError> {
    let topic = format!("application/1/device/{EUI}/{end}");
    Ok(Feed::chirpstack(None).unwrap().parse(&topic, body.as_bytes(), &super::beijing)?.remove(0))
}

fn tts(end: &str, body: Value) -> Event {
    let topic = format!("v3/app@ttn/devices/dev1/{end}");
    Feed::tts(None)
        .unwrap()
        .parse(&topic, body.to_string().as_bytes(), &super::beijing)
        .unwrap()
        .remove(0)
}

#[test]
fn a_decoded_object_keeps_its_digits_and_declares_its_losses() {
    let object = r#"{"kwh":92.7900,"big":18446744073709551617,"a":{"b":[true,"x"]},"none":null,
        "c":{"d":1},"c_d":2,"huge":1e99999}"#;
    let expected = r#"{"kwh":92.7900,"big":18446744073709551617,"a_b_0":true,"a_b_1":"x"}"#;
    for body in [format!(r#"{{"object":{object}}}"#), json!({ "objectJSON": object }).to_string()] {
        let event = chirpstack("event/up", &body).unwrap();
        assert_eq!((values(&event), uplink(&event).left_out), (expected.to_owned(), 3));
    }
}

#[test]
fn the_oldest_dialect_has_hex_nulls_and_its_own_topics() {
    let body = r#"{"devEUI":"A840410000000001","fCnt":3,"fPort":5,"data":"qg==","object":null,
        "rxInfo":[{"rssi":-50,"loRaSNR":-2.5,"time":null},{"rssi":-90}]}"#;
    let event = chirpstack("rx", body).unwrap();
    let signal = [uplink(&event).rssi, uplink(&event).snr].map(|it| it.unwrap().to_string());
    assert_eq!((signal, event.time), (["-90".to_owned(), "0".to_owned()], None));
    let route = event.route.unwrap();
    let publish = Feed::chirpstack(None).unwrap().downlink(&route, &DOWNLINK).unwrap();
    assert_eq!(publish.topic, format!("application/1/device/{EUI}/tx"));
    assert_eq!(publish.body, r#"{"confirmed":true,"data":"AQI=","fPort":2}"#);
    assert_eq!(publish.receipts, Receipts::Anonymous);
    assert_eq!(chirpstack("tx", &publish.body).unwrap().kind, Kind::Ignored);
}

#[test]
fn a_key_is_the_same_only_for_the_same_message() {
    let key = |end, body| chirpstack(end, body).unwrap().key;
    let with_id = r#"{"deduplicationId":"1"}"#;
    assert_eq!(key("event/up", with_id), key("event/up", r#"{"deduplicationId":"1","dr":1}"#));
    assert_ne!(key("event/up", with_id), key("event/join", with_id));
    assert_eq!(key("rx", r#"{"fCnt":1,"data":"qg=="}"#), key("rx", r#"{"data":"qg==", "fCnt":1}"#));
    assert_ne!(key("rx", r#"{"fCnt":1,"data":"qg=="}"#), key("rx", r#"{"fCnt":1,"data":"uw=="}"#));
    assert_eq!(key("status", r#"{"margin":1}"#), None);
}

#[test]
fn what_cannot_be_read_is_never_taken_for_a_payload() {
    for body in [
        r#"{"fPort":1,"data":"qg==","joinServerContext":{"sessionKeyId":"01"}}"#,
        r#"{"fPort":1,"data":"q!"}"#,
        r#"{"fPort":257,"data":"qg=="}"#,
    ] {
        assert!(matches!(chirpstack("event/up", body).unwrap().kind, Kind::Undecoded(_)), "{body}");
    }
    assert_eq!(uplink(&chirpstack("event/up", r#"{"data":"Ag=="}"#).unwrap()).payload, None);
    let deep = format!(r#"{{"object":{}{}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    for (body, error) in [
        ("{", MessageError::NotJson),
        ("[]", MessageError::NotJson),
        (&deep, MessageError::NotJson),
        (&" ".repeat(MAX_BODY_BYTES + 1), MessageError::TooLarge(MAX_BODY_BYTES + 1)),
        (r#"{"devEUI":"AgICAgICAgI="}"#, MessageError::OtherDevice),
    ] {
        assert_eq!(chirpstack("event/up", body), Err(error));
    }
    let mains = chirpstack("event/status", r#"{"externalPowerSource":true,"batteryLevel":0}"#);
    assert!(matches!(mains.unwrap().kind, Kind::Status(values) if values.0.len() == 1));
}

#[test]
fn chirpstack_4_gets_a_uuid_that_comes_back() {
    let feed = Feed::chirpstack(Some(APPLICATION)).unwrap();
    let route = feed.route_to(&EUI.to_uppercase()).unwrap();
    assert_eq!(route, format!("application/{APPLICATION}/device/{EUI}/command/down"));
    let Publish { body, receipts: Receipts::ById(id), .. } =
        feed.downlink(&route, &DOWNLINK).unwrap()
    else {
        panic!()
    };
    assert_eq!(id.split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    let expected = json!({
        "devEui": EUI, "id": id, "fPort": 2, "data": "AQI=", "confirmed": true,
        "expiresAt": "2023-11-14T22:13:20Z",
    });
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), expected);
    let log = json!({ "code": "DOWNLINK_PAYLOAD_SIZE", "context": { "queue_item_id": id } });
    assert_eq!(news(&chirpstack("event/log", &log.to_string()).unwrap()), (id, Progress::Failed));
    assert_eq!(feed.downlink(&route, &Downlink { port: 0, ..DOWNLINK }), Err(DownlinkError::Port));
    assert_eq!(feed.downlink("v3/a/devices/b/down/push", &DOWNLINK), Err(DownlinkError::Route));
    assert_eq!(Feed::chirpstack(Some("a/#")), Err(FeedError::Level));
}

#[test]
fn a_nack_is_final_only_where_the_things_stack_will_not_try_again() {
    let feed = Feed::tts(Some("app@ttn")).unwrap();
    assert_eq!(feed.filters()[0], "v3/app@ttn/devices/+/up");
    assert_eq!(feed.route_to(EUI), None);
    let publish = feed.downlink(&feed.route_to("dev1").unwrap(), &DOWNLINK).unwrap();
    let Receipts::ById(id) = publish.receipts else { panic!() };
    let mut sent = serde_json::from_str::<Value>(&publish.body).unwrap()["downlinks"][0].take();
    assert_eq!((&sent["frm_payload"], &sent["f_port"]), (&json!("AQI="), &json!(2)));

    let nack = tts("down/nack", json!({ "downlink_nack": sent }));
    assert_eq!(
        (news(&nack), nack.route),
        ((id.clone(), Progress::Unconfirmed), Some(publish.topic))
    );
    sent["confirmed_retry"].take();
    assert_eq!(news(&tts("down/nack", json!({ "downlink_nack": sent }))), (id, Progress::Queued));
}

proptest! {
    #![proptest_config(metergate_test_support::seeded(256))]

    #[test]
    fn any_number_arrives_as_it_was_written(number in "-?[1-9][0-9]{0,18}(\\.[0-9]{1,18})?") {
        let event = chirpstack("event/up", &format!(r#"{{"object":{{"x":{number}}}}}"#)).unwrap();
        prop_assert_eq!(values(&event), format!(r#"{{"x":{number}}}"#));
    }

    #[test]
    fn no_field_of_the_wrong_kind_causes_a_panic(
        end in "event/(up|join|status|ack|txack|log)",
        name in "fPort|fCnt|data|time|rxInfo|objectJSON|object|margin|devAddr|code|context",
        value in r#"null|true|-?[1-9][0-9]{0,40}(e-?[0-9]{1,5})?|"[^"\\\p{C}]{0,9}"|\[\{\}\]"#,
    ) {
        let body = format!(r#"{{"{name}":{value}}}"#);
        prop_assert!(chirpstack(&end, &body).is_ok());
    }
}
