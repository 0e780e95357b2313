//! Outside frames that change a meter, read from `../shared/vectors` beside the clone.

use metergate_telemetry::{DayTable, Values};
use serde_json::Value;

use crate::{Change, Credentials, Frame, Lookup, Message, Passthrough, RelayCode, Setting};

fn frames() -> Option<Vec<(String, Frame, Value)>> {
    let ours = metergate_test_support::vectors("control")?
        .into_iter()
        .filter(|it| it["protocol"] == "dlt645");
    let parse = |vector: Value| {
        let bytes = hex::decode(vector["hex"].as_str().unwrap()).unwrap();
        let bare = &bytes[vector["expect"]["preamble"].as_u64().unwrap() as usize..];
        let (frame, _) = Frame::decode(bare).unwrap();
        assert_eq!(&frame.encode()[4..], bare);
        (vector["name"].as_str().unwrap().to_owned(), frame, vector["expect"].clone())
    };
    Some(ours.map(parse).collect())
}

#[test]
fn every_frame_gives_its_values_but_the_password() {
    let Some(frames) = frames() else { return };
    assert!(frames.len() > 20);
    for (name, frame, expect) in frames {
        let (id, fields) = frame.change_fields().unwrap_or_default();
        assert_eq!(expect["di"].as_str(), id.map(|it| it.to_string()).as_deref(), "{name}");
        let text = |key: &str| fields.parse::<String>(key);
        for (key, expected) in expect["values"].as_object().unwrap() {
            let ours = match (&key[..], key.split_once('_'), frame.message()) {
                ("password" | "weekday", ..) => {
                    assert_eq!(text(key), None);
                    continue;
                }
                ("err", _, Message::Refusal(refusal)) => Some(refusal.code().to_string()),
                ("value", ..) => text("period_count"),
                ("day", ..) => text("settlement_day_1").map(|it| it[1..2].to_owned()),
                ("hour", ..) => text("settlement_day_1").map(|it| it[4..].to_owned()),
                (_, Some((part @ ("start" | "tariff"), index)), _) => {
                    text(&format!("period_{}_{part}", index.parse::<u8>().unwrap() + 1))
                }
                _ => text(key),
            };
            assert_eq!(ours.as_deref(), expected.as_str(), "{name} {key}");
        }
    }
}

#[test]
fn those_that_are_sent_are_built_to_the_same_bytes() {
    let Some(frames) = frames() else { return };
    let table = r#"{"tariff_t4":"22:00-08:00","tariff_t2":"08:00-12:00,18:00-22:00","tariff_t3":"12:00-18:00"}"#;
    let table = DayTable::parse(&serde_json::from_str::<Values>(table).unwrap()).unwrap();
    let mut built = 0;
    for (name, frame, expect) in frames {
        let bytes = |key: &str| {
            Some(
                hex::decode(expect["values"][key].as_str()?)
                    .unwrap()
                    .into_iter()
                    .rev()
                    .collect::<Vec<_>>(),
            )
        };
        let credentials = || Credentials {
            level: bytes("level").unwrap()[0],
            password: bytes("password").unwrap().try_into().unwrap(),
            operator: bytes("operator").unwrap().try_into().unwrap(),
        };
        let deadline = expect["values"]["valid_until"].as_str().map(|it| it.parse().unwrap());
        let relay = |code| Change::relay(frame.address, credentials(), code, deadline);
        let write = |setting| Change::write(frame.address, credentials(), &setting);
        let ours = match &name[..] {
            "allow-close-real" => relay(RelayCode::AllowClose),
            "allow-close-2099" => {
                Change::relay(frame.address, credentials(), RelayCode::AllowClose, None)
            }
            "close-direct" => relay(RelayCode::Close),
            "trip-level-00" | "trip-level-03" => relay(RelayCode::Trip),
            "write-period-count" => write(Setting::count(Setting::PERIOD_COUNT, 14)),
            "write-date" => write(Setting::date("2026-01-15".parse().unwrap())),
            "write-day-table" => write(Setting::day_table(0x0402_0001, &table, 5)),
            "freeze-now" => Change::freeze(frame.address),
            _ => {
                let is_passed = Passthrough::parse(&frame.encode()).is_ok();
                assert_eq!(is_passed, !frame.is_reply() && name != "clear-demand", "{name}");
                continue;
            }
        };
        assert_eq!(ours.encode(), frame.encode(), "{name}");
        built += 1;
    }
    assert_eq!(built, 9);
}
