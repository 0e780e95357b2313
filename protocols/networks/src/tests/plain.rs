use super::{uplink, values};
use crate::*;

fn mapping(topic: &str) -> Mapping {
    let (time_field, id_field) = (Some("meta.ts".into()), Some("seq".into()));
    Mapping { topic: topic.into(), time_field, id_field, ..Mapping::default() }
}

fn point(name: &str, field: &str, scale: &str) -> MappedPoint {
    MappedPoint { name: name.into(), field: field.into(), scale: scale.parse().ok() }
}

#[test]
fn without_points_all_but_the_envelope_is_taken() {
    let feed = Feed::plain(mapping("site/+/{device}/#")).unwrap();
    assert_eq!(feed.filters(), ["site/+/+/#"]);
    let parse = |topic, body: &str| feed.parse(topic, body.as_bytes()).unwrap().remove(0);
    for time in ["1700000000.5", "1700000000500", r#""2023-11-15T06:13:20.5+08:00""#] {
        let event = parse("site/a/m1", &format!(r#"{{"meta":{{"ts":{time}}},"t":1.50}}"#));
        assert_eq!((event.time, &event.addresses[0][..]), (Some(1_700_000_000_500), "m1"));
        assert_eq!((values(&event), event.key.is_some()), (r#"{"t":1.50}"#.into(), true));
    }
    for time in ["12", r#""2023-11-15 06:13:20""#] {
        let event = parse("site/a/m1/x", &format!(r#"{{"meta":{{"ts":{time}}},"t":1}}"#));
        assert_eq!((event.time, event.key), (None, None));
    }
    let key = |topic| parse(topic, r#"{"seq":1,"t":1}"#).key.unwrap();
    assert_ne!(key("site/a/m1"), key("site/a/m2"));
    assert!(matches!(parse("site/a/m1", r#"{"seq":1}"#).kind, Kind::Undecoded(_)));
    assert_eq!(parse("site/a", "?").kind, Kind::Ignored);
}

#[test]
fn points_are_picked_and_scaled_in_each_message_of_a_batch() {
    let feed = Feed::plain(Mapping {
        device_field: Some("sn".into()),
        payload_field: Some(("raw".into(), Encoding::Hex)),
        points: vec![point("active_power", "p.1", "0.001"), point("door", "a.b", "")],
        ..mapping("all")
    });
    let body = br#"[{"sn":7,"p":[0,"1234"],"a.b":true},{"sn":"x","p":[0,"n/a"],"raw":"AA"}]"#;
    let events = feed.as_ref().unwrap().parse("all", body).unwrap();
    assert_eq!(values(&events[0]), r#"{"active_power":1.234,"door":true}"#);
    assert_eq!([&events[0].addresses[0], &events[1].addresses[0]], ["7", "x"]);
    assert_eq!((uplink(&events[1]).left_out, &uplink(&events[1]).payload), (1, &Some(vec![0xAA])));
    assert_eq!(feed.unwrap().parse("all", b"{}"), Err(MessageError::Field("device")));

    let bare =
        Mapping { address: Some("m".into()), points: vec![point("t", "", "")], ..mapping("#") };
    assert_eq!(
        values(&Feed::plain(bare).unwrap().parse("a/b", b"21.50").unwrap()[0]),
        r#"{"t":21.50}"#
    );
}

#[test]
fn a_mapping_is_checked_once() {
    for topic in ["", "a/#/{device}", "a+/{device}", "m-{device}", "{id}"] {
        assert_eq!(Feed::plain(mapping(topic)), Err(FeedError::Topic), "{topic}");
    }
    for topic in ["a/+", "{device}/{device}"] {
        assert_eq!(Feed::plain(mapping(topic)), Err(FeedError::Device), "{topic}");
    }
    let twice =
        Mapping { points: vec![point("t", "a", ""), point("t", "b", "")], ..mapping("{device}") };
    assert_eq!(Feed::plain(twice), Err(FeedError::Point("t".into())));
}
