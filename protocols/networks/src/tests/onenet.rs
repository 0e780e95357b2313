use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use md5::{Digest, Md5};
use proptest::prelude::*;
use serde_json::json;

use super::{header, news, uplink, values};
use crate::onenet::{Api, Auth, Receiver};
use crate::*;

const POINT: &str =
    r#"{"type": 1, "dev_id": 7, "ds_id": "3200_0_5505", "at": 1700000000000, "value": "0102"}"#;

fn receiver() -> Receiver {
    Receiver { token: Some(Secret::new("token")), ..Receiver::default() }
}

fn sign(message: &str) -> String {
    BASE64.encode(Md5::digest(format!("tokenabcdefgh{message}")))
}

fn legacy(message: &str) -> Vec<u8> {
    format!(r#"{{"msg": {message}, "msg_signature":"{}","nonce":"abcdefgh"}}"#, sign(message))
        .into()
}

fn current(message: &str, id: &str) -> Vec<u8> {
    json!({ "msg": message, "signature": sign(message), "nonce": "abcdefgh", "id": id })
        .to_string()
        .into()
}

#[test]
fn the_address_check_is_answered_only_if_it_is_signed() {
    let verify = |rest: &str| receiver().verify_url(&format!("nonce=abcdefgh&{rest}"));
    assert_eq!(verify("msg=hello&signature=hu6ZHKxb5QpNYBCkLFCrHQ%3D%3D"), Ok("hello".into()));
    assert_eq!(
        verify("msg=hullo&signature=hu6ZHKxb5QpNYBCkLFCrHQ=="),
        Err(MessageError::Signature)
    );
    assert_eq!(verify("msg=hello"), Err(MessageError::Signature));
    let message = (0..).map(|it| format!("a+{it}")).find(|it| sign(it).contains('+')).unwrap();
    assert_eq!(verify(&format!("msg={message}&signature={}", sign(&message))), Ok(message));
}

#[test]
fn a_data_point_is_the_same_in_every_envelope() {
    let events = receiver().parse_push(&legacy(POINT)).unwrap();
    assert_eq!(
        (&uplink(&events[0]).payload, &events[0].addresses[0][..]),
        (&Some(vec![1, 2]), "7")
    );
    assert!(events[0].key.is_some());
    assert_eq!(receiver().parse_push(&legacy(&format!("[{POINT}]"))).unwrap(), events);
    assert_eq!(receiver().parse_push(&current(POINT, "1")).unwrap(), events);

    // Encrypted with OpenSSL.
    let sealed = "nlodUoiOMzG2LMfJo7fzILD9N4dfqKoo+cmwi2gd6Cy8W9gARgt9ID7z1/IaDfYUbGmY0hP91aEk\
                  czBCz5cn7JT4eUrEnUuslQFHaxQcvMOlumLXvTjz/UdUrHMVrswbflPRulKKD9ax9DWEdlWrVw==";
    let body = json!({ "enc_msg": sealed, "msg_signature": sign(sealed), "nonce": "abcdefgh" });
    let aes_key = Some("abcdefghijklmnopqrstuvwxyz0123456789ABCDEFH".parse().unwrap());
    let body = body.to_string().into_bytes();
    assert_eq!(Receiver { aes_key, ..receiver() }.parse_push(&body).unwrap(), events);
    assert_eq!(receiver().parse_push(&body), Err(MessageError::Encrypted));

    let listed = receiver().parse_push(&legacy(&POINT.replace(r#""0102""#, "[1,2]"))).unwrap();
    assert_eq!(uplink(&listed[0]).payload, Some(vec![1, 2]));
    let choosy = Receiver { payload_stream: Some("3200_0_5750".into()), ..receiver() };
    assert_eq!(uplink(&choosy.parse_push(&legacy(POINT)).unwrap()[0]).payload, None);
}

#[test]
fn a_second_message_cannot_ride_on_the_signature_of_the_first() {
    let genuine = String::from_utf8(legacy(POINT)).unwrap();
    let other = POINT.replace("0102", "FFFF");
    for extra in
        [format!(r#"{{"msg":{other},"#), r#"{"enc_msg":{},"#.into(), r#"{"enc_msg":"","#.into()]
    {
        assert!(receiver().parse_push(genuine.replacen('{', &extra, 1).as_bytes()).is_err());
    }
    assert_eq!(receiver().parse_push(b"?"), Err(MessageError::Signature));
}

#[test]
fn a_body_that_parses_only_once_mended_still_needs_a_signature() {
    let body = br#"{"msg":{"value":nan}}"#;
    assert_eq!(receiver().parse_push(body), Err(MessageError::Signature));
    assert_eq!(Receiver::default().parse_push(body), Err(MessageError::NotJson));
}

#[test]
fn properties_keep_their_own_times() {
    let message = r#"{"messageType":"notify","notifyType":"property","deviceName":"m1","data":{
        "params":{"a":{"value":1.10,"time":1700000000000},"b":{"value":2,"time":1700000060000},
        "c":{"value":{"d":3},"time":1700000000000}}}}"#;
    let events = receiver().parse_push(&current(message, "1")).unwrap();
    let found: Vec<_> =
        events.iter().map(|it| format!("{} {}", it.time.unwrap(), values(it))).collect();
    assert_eq!(found, [r#"1700000000000 {"a":1.10,"c_d":3}"#, r#"1700000060000 {"b":2}"#]);
    assert_ne!(events[0].key, events[1].key);
    let offline = current(r#"{"type":2,"dev_name":"m1","status":0}"#, "2");
    assert_eq!(receiver().parse_push(&offline).unwrap()[0].kind, Kind::Ignored);
}

#[test]
fn only_the_devices_word_is_a_receipt() {
    for (fields, progress) in [
        (r#""send_status":1,"confirm_status":0"#, Progress::Queued),
        (r#""send_status":3,"confirm_status":0"#, Progress::Transmitted),
        (r#""send_status":5"#, Progress::Transmitted),
        (r#""send_status":5,"confirm_status":"SUCCESS""#, Progress::Received),
        (r#""cmd_type":1"#, Progress::Received),
        (r#""cmd_type":2,"confirm_status":3"#, Progress::Failed),
        (r#""send_status":6,"confirm_status":0"#, Progress::Unconfirmed),
        (r#""send_status":6,"confirm_status":5"#, Progress::Unconfirmed),
        (r#""send_status":4"#, Progress::Expired),
        (r#""send_status":77"#, Progress::Unknown),
    ] {
        let body = legacy(&format!(r#"{{"type":7,"dev_id":7,"cmd_id":"u",{fields}}}"#));
        assert_eq!(
            news(&receiver().parse_push(&body).unwrap()[0]),
            ("u".into(), progress),
            "{fields}"
        );
    }
}

#[test]
fn each_platform_has_its_own_path_and_authorisation() {
    let auth = Auth::current("products/123", &Secret::new("c2VjcmV0")).unwrap();
    let api = Api { base_url: "http://127.0.0.1:1".into(), auth };
    let (to, now) = ("3200_0_5505".parse().unwrap(), 1_699_996_400_000);
    let send = api.send("86", to, &[1, 2], false, 1_700_000_000_999, now);
    assert_eq!(
        header(&send, "authorization"),
        "version=2022-05-01&res=products%2F123&et=1700000000&method=sha1\
         &sign=pQ0AYgGSvtHGeW%2BtwQQ5OfqPnd0%3D"
    );
    assert_eq!(
        send.url,
        "http://127.0.0.1:1/nb-iot/offline?imei=86&obj_id=3200&obj_inst_id=0&mode=2\
         &expired_time=2023-11-15T06%3A13%3A20&retry=0"
    );
    assert_eq!(send.body, r#"{"data":[{"res_id":5505,"type":1,"val":"0102"}]}"#);

    let api = Api { auth: Auth::legacy(Secret::new("hidden")), ..api };
    let query = api.query("86", "a/b", now);
    assert_eq!(query.url, "http://127.0.0.1:1/nbiot/offline/history/a%2Fb?imei=86");
    assert_eq!(header(&query, "api-key"), "hidden");
    assert!(!format!("{api:?} {query:?}").contains("hidden"));
    for body in [r#"{"errno":0,"data":{"uuid":"u"}}"#, r#"{"code":0,"data":{"uuid":"u"}}"#] {
        let answer = Api::parse_sent(200, body.as_bytes()).unwrap();
        assert_eq!((answer.id.as_deref(), answer.progress), (Some("u"), Progress::Queued));
    }
}

proptest! {
    #![proptest_config(metergate_test_support::seeded(256))]

    #[test]
    fn no_changed_byte_changes_what_a_push_says(at: prop::sample::Index, byte: u8) {
        let mut body = legacy(POINT);
        let genuine = receiver().parse_push(&body);
        *at.get_mut(&mut body) = byte;
        let found = receiver().parse_push(&body);
        prop_assert!(found == genuine || found == Err(MessageError::Signature));
    }
}
