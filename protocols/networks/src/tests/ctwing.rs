use std::time::Duration;

use metergate_text::{Text, text};
use serde_json::json;

use super::{header, news, uplink, values};
use crate::ctwing::{Api, parse_push};
use crate::*;

const NOW: i64 = 1_700_000_000_000;

fn api() -> Api {
    Api {
        base_url: "http://127.0.0.1:1/".into(),
        app_key: "appkey".into(),
        app_secret: Secret::new("secret"),
        master_key: Secret::new("masterkey"),
        product_id: 10_000_001,
    }
}

fn push(kind: &str, rest: &str) -> Result<Event, MessageError> {
    let body = format!(
        r#"{{"messageType":"{kind}","productId":"10000001","deviceId":"dev1","timestamp":{NOW},{rest}}}"#
    );
    parse_push(body.as_bytes(), Some(10_000_001))
}

#[test]
fn each_shape_of_report_is_an_uplink() {
    let bytes =
        push("dataReport", r#""IMEI":"860000000000001","payload":{"APPdata":"AQI="}"#).unwrap();
    assert_eq!((&uplink(&bytes).payload, bytes.time), (&Some(vec![1, 2]), Some(NOW)));
    assert_eq!(bytes.addresses, ["dev1", "860000000000001"]);
    let again = push("dataReport", r#""upPacketSN":-1,"payload":{"APPdata":"AQI="}"#).unwrap();
    assert_eq!(again.key, bytes.key);
    for payload in [r#"{"v":3.60}"#, r#"{"serviceId":"x","serviceData":{"v":3.60}}"#] {
        let event =
            push("dataReport", &format!(r#""IMEI":"undefined","payload":{payload}"#)).unwrap();
        assert_eq!((values(&event), event.addresses.len()), (r#"{"v":3.60}"#.into(), 1));
        assert_ne!(event.key, bytes.key);
    }
}

#[test]
fn other_pushes_are_told_apart() {
    for (code, progress) in [
        ("SENT", Progress::Transmitted),
        ("DELIVERED", Progress::Received),
        ("TIMEOUT", Progress::Unconfirmed),
        ("NEW", Progress::Unknown),
    ] {
        let rest = format!(r#""taskId":42,"result":{{"resultCode":"{code}"}}"#);
        assert_eq!(news(&push("commandResponse", &rest).unwrap()), ("42".into(), progress));
    }
    let alert = push("eventReport", r#""eventType":3,"eventContent":{"valve":1}"#).unwrap();
    assert!(
        matches!(alert.kind, Kind::Alert { name, values } if name == "fault" && values.0.len() == 1)
    );
    assert_eq!(push("deviceOnlineOfflineReport", r#""eventType":0"#).unwrap().kind, Kind::Ignored);
    assert_eq!(parse_push(b"", Some(1)).unwrap().kind, Kind::Ignored);
    let foreign = br#"{"messageType":"dataReport","productId":2,"deviceId":"dev1"}"#;
    assert_eq!(parse_push(foreign, Some(1)), Err(MessageError::OtherProduct));
}

#[test]
fn calls_are_signed_over_their_query_and_body() {
    let body = r#"{"content":{"dataType":2,"payload":"0102"},"deviceId":"dev1","operator":"gw","productId":10000001}"#;
    assert_eq!(api().signature(&[], body, NOW), "k0bzJL2JLU7vMLI+v6w4ZSpfJA8=");

    let send = api().send("dev1", &[1, 2], Duration::MAX, NOW);
    assert_eq!(send.url, "http://127.0.0.1:1/aep_device_command/command");
    assert_eq!(send.body, body.replace("gw", "metergate").replace("01}", r#"01,"ttl":864000}"#));
    assert_eq!(header(&send, "signature"), api().signature(&[], &send.body, NOW));
    // Computed with Python's hmac.
    let query = api().query("a b", "42", NOW);
    assert!(query.url.ends_with("?commandId=42&deviceId=a+b&productId=10000001"));
    assert_eq!(header(&query, "signature"), "VyEHik8+9mgHotMXhTcpvHj7Dyo=");
    assert!(!format!("{send:?} {:?}", api()).contains("masterkey"));
}

#[test]
fn an_answer_says_whether_the_command_may_have_been_taken() {
    let taken =
        json!({ "code": 0, "result": { "commandId": "42", "commandStatus": "指令已保存" } });
    let answer = Api::parse_sent(200, taken.to_string().as_bytes()).unwrap();
    assert_eq!((answer.id.as_deref(), answer.progress), (Some("42"), Progress::Queued));
    for (status, body, error) in [
        (200, r#"{"code":8802,"msg":"no"}"#, AnswerError::Refused(Text::of("8802: no"))),
        (
            401,
            r#"{"error_code":"401","error_desc":"sign"}"#,
            AnswerError::Refused(Text::of("401: sign")),
        ),
        (404, "<html>", AnswerError::Refused(text!("HTTP status 404", "HTTP 状态码 404"))),
        (504, r#"{"code":504}"#, AnswerError::Unclear(504)),
        (200, "<html>", AnswerError::Unclear(200)),
        (200, r#"{"code":0}"#, AnswerError::Unclear(200)),
    ] {
        assert_eq!(Api::parse_sent(status, body.as_bytes()), Err(error));
    }
}

#[test]
fn only_the_whole_secret_matches() {
    let matches =
        ["long secret", "long secre", ""].map(|it| Secret::new("long secret").matches(it));
    assert_eq!(matches, [true, false, false]);
    assert!(!Secret::new("").matches(""));
}
