use super::{beijing, uplink, values};
use crate::*;

fn mapping(topic: &str) -> Mapping {
    let (time_field, id_field) = (Some("meta.ts".into()), Some("seq".into()));
    Mapping { topic: topic.into(), time_field, id_field, ..Mapping::default() }
}

fn point(name: &str, field: &str, scale: &str) -> MappedPoint {
    MappedPoint {
        name: name.into(),
        field: field.into(),
        scale: scale.parse().ok(),
        bounds: Default::default(),
    }
}

#[test]
fn without_points_all_but_the_envelope_is_taken() {
    let feed = Feed::plain(mapping("site/+/{device}/#")).unwrap();
    assert_eq!(feed.filters(), ["site/+/+/#"]);
    let parse = |topic, body: &str| feed.parse(topic, body.as_bytes(), &beijing).unwrap().remove(0);
    for time in ["1700000000.5", "1700000000500", r#""2023-11-15T06:13:20.5+08:00""#] {
        let event = parse("site/a/m1", &format!(r#"{{"meta":{{"ts":{time}}},"t":1.50}}"#));
        assert_eq!((event.time, &event.addresses[0][..]), (Some(1_700_000_000_500), "m1"));
        assert_eq!((values(&event), event.key.is_some()), (r#"{"t":1.50}"#.into(), true));
    }
    for time in ["12", r#""11/12/2023 06:13:20""#] {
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
    let events = feed.as_ref().unwrap().parse("all", body, &beijing).unwrap();
    assert_eq!(values(&events[0]), r#"{"active_power":1.234,"door":true}"#);
    assert_eq!([&events[0].addresses[0], &events[1].addresses[0]], ["7", "x"]);
    assert_eq!((uplink(&events[1]).left_out, &uplink(&events[1]).payload), (1, &Some(vec![0xAA])));
    assert_eq!(feed.unwrap().parse("all", b"{}", &beijing), Err(MessageError::Field("device")));

    let bare =
        Mapping { address: Some("m".into()), points: vec![point("t", "", "")], ..mapping("#") };
    assert_eq!(
        values(&Feed::plain(bare).unwrap().parse("a/b", b"21.50", &beijing).unwrap()[0]),
        r#"{"t":21.50}"#
    );
}

#[test]
fn a_mapping_is_checked_once() {
    for topic in
        ["", "a/#/{device}", "a+/{device}", "m-{device}", "{id}", "{device}/{point}/{point}"]
    {
        assert_eq!(Feed::plain(mapping(topic)), Err(FeedError::Topic), "{topic}");
    }
    for topic in ["a/+", "{device}/{device}"] {
        assert_eq!(Feed::plain(mapping(topic)), Err(FeedError::Device), "{topic}");
    }
    let twice =
        Mapping { points: vec![point("t", "a", ""), point("t", "b", "")], ..mapping("{device}") };
    assert_eq!(Feed::plain(twice), Err(FeedError::Point("t".into())));
}

fn read(mapping: Mapping, topic: &str, body: &str) -> String {
    let events = Feed::plain(mapping).unwrap().parse(topic, body.as_bytes(), &beijing);
    let text = |event: &Event| match &event.kind {
        Kind::Uplink(uplink) => values(event) + &"!".repeat(uplink.left_out),
        Kind::Undecoded(_) => "undecoded".into(),
        _ => "ignored".into(),
    };
    events.map_or("refused".into(), |it| Vec::from_iter(it.iter().map(text)).join(" "))
}

#[test]
fn a_level_of_the_topic_names_the_body() {
    for (body, expected) in [
        (" 231.40\r\n", r#"{"u":231.40}"#),
        ("+007.5", r#"{"u":7.5}"#),
        ("ON", r#"{"u":"ON"}"#),
        ("[1,2]", r#"{"u_0":1,"u_1":2}"#),
        (r#"{"value":1,"seq":4,"q":true}"#, r#"{"u":1,"u_q":true}"#),
        ("nan", "undecoded"),
        ("", "ignored"),
        (r#"{"value":23"#, "refused"),
    ] {
        assert_eq!(read(mapping("{device}/{point}"), "m/u", body), expected, "{body}");
    }
    let points = vec![point("power", "w", "0.001"), point("t", "air.t", ""), point("u", "v", "")];
    for (topic, body, expected) in [
        ("m/w", "1500", r#"{"power":1.500}"#),
        ("m/air", r#"{"t":20,"w":9,"v":1}"#, r#"{"t":20}"#),
        ("m/u", r#"{"v":230}"#, r#"{"u":230}"#),
        ("m/wh", "7", "ignored"),
    ] {
        let mapping = Mapping { points: points.clone(), ..mapping("{device}/{point}") };
        assert_eq!(read(mapping, topic, body), expected, "{topic}");
    }
}

#[test]
fn an_entry_of_a_list_is_picked_by_what_it_holds() {
    let list = r#"[{"id":"a.b","v":1,"ok":false},{"id":7,"v":2,"ok":true},{"id":"c","v":3},{"id":"c","v":4}]"#;
    let nested = format!(r#"{{"d":{{"list":{list},"P[W]":5}}}}"#);
    for (field, body, expected) in [
        ("d.list[id=a.b].v", &nested[..], r#"{"p":1}"#),
        ("d.list[id='7'][ok=true].v", &nested, r#"{"p":2}"#),
        ("d.list[2].v", &nested, r#"{"p":3}"#),
        ("d.P[W]", &nested, r#"{"p":5}"#),
        ("[id=7].v", list, r#"{"p":2}"#),
        ("d.list[id=c].v", &nested, "{}!"),
        ("d.list[id=a.b][ok=true].v", &nested, "undecoded"),
        ("d.list[id=a.v", &nested, "undecoded"),
    ] {
        let mapping = Mapping { points: vec![point("p", field, "")], ..mapping("{device}") };
        assert_eq!(read(mapping, "m", body), expected, "{field}");
    }
}

#[test]
fn a_time_without_an_offset_is_local() {
    let feed = Feed::plain(mapping("{device}")).unwrap();
    let parse = |time: &str| {
        let body = format!(r#"{{"meta":{{"ts":"{time}"}},"t":1}}"#);
        let event = feed.parse("m", body.as_bytes(), &beijing).unwrap().remove(0);
        matches!(event.kind, Kind::Uplink(_)).then_some(event.time)
    };
    for time in [
        "2023-11-15T06:13:20",
        "2023-11-15 06:13:20.000",
        "2023/11/15 6:13:20",
        "20231115061320",
        "2023-11-14T23:13:20+01:00",
    ] {
        assert_eq!(parse(time), Some(Some(1_700_000_000_000)), "{time}");
    }
    assert_eq!(parse("1970-01-01T00:00:12"), Some(None));
    for time in ["2023-11-15", "23-11-15 06:13:20", "2023-11-15 06:13:20 PM", "2023-02-30 06:13:20"]
    {
        assert_eq!(parse(time), None, "{time}");
    }
}

#[test]
fn a_standard_name_of_a_quantity_takes_only_a_number() {
    for (body, expected) in [
        (r#"{"voltage":"unavailable","current_a":"12,5","frequency":50}"#, r#"{"frequency":50}!!"#),
        (r#"{"model":"M3","state":"unavailable"}"#, r#"{"model":"M3","state":"unavailable"}"#),
        (r#"{"voltage":"230.1"}"#, r#"{"voltage":"230.1"}"#),
        (r#"{"voltage":true}"#, "undecoded"),
    ] {
        assert_eq!(read(mapping("{device}"), "m", body), expected, "{body}");
    }
}

#[test]
fn a_time_may_be_compact_or_have_its_zone_apart() {
    let time = |text: &str| {
        let mapping = Mapping { time_field: Some("t".into()), ..mapping("{device}") };
        let body = format!(r#"{{"t":"{text}","v":1}}"#);
        Feed::plain(mapping).unwrap().parse("m", body.as_bytes(), &beijing).unwrap()[0].time
    };
    let noon = time("2026-07-01T12:00:00+08:00").unwrap();
    for text in ["2026-07-01 06:00:00 +02:00", "2026/07/01 04:00 UTC", "202607011200"] {
        assert_eq!(time(text), Some(noon), "{text}");
    }
    assert_eq!(time("20260701120000123"), Some(noon + 123));
    for text in ["260701120000", "200701120000", "2026-07-01 12:00:00 CST"] {
        assert_eq!(time(text), None, "{text}");
    }
}
