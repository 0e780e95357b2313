//! Frames from outside the project, read from `../shared/vectors` beside the clone.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use serde_json::{Value, json};

use crate::objects::{self, Named, Scalers};
use crate::*;

/// Each with its name, its bytes, its frame and what is expected of it.
fn for_each_vector(mut check: impl FnMut(&str, &[u8], Frame, &Value)) {
    let Some(vectors) = metergate_test_support::vectors("dlt698") else { return };
    assert!(vectors.len() > 50);
    for vector in vectors {
        let (name, expect) = (vector["name"].as_str().unwrap(), &vector["expect"]);
        let bytes = hex::decode(vector["hex"].as_str().unwrap()).unwrap();
        let bare = &bytes[expect["preamble"].as_u64().unwrap() as usize..];
        let (frame, length) = Frame::decode(bare).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!((&frame.encode()[..], length), (bare, bare.len()), "{name}");
        check(name, bare, frame, expect);
    }
}

#[test]
fn every_frame_gives_its_fields_and_values() {
    for_each_vector(|name, _, frame, expect| {
        let mut found = json!({
            "control": frame.control.0,
            "address": frame.server.address.to_string(),
            "address_type": frame.server.reach as u8,
            "logical": frame.server.logical,
            "client": frame.client,
            "payload": hex::encode_upper(&frame.payload),
        });
        if let Some(Fragment { place, number, .. }) = frame.fragment() {
            found["fragment_type"] = ["first", "last", "ack", "middle"][place as usize].into();
            found["fragment_number"] = number.into();
        }
        found
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, it)| assert_eq!(*it, expect[key], "{name}"));
        if !frame.control.is_fragment() {
            let apdu =
                Apdu::decode(&frame.payload).unwrap_or_else(|error| panic!("{name}: {error}"));
            let mut expected = expect["apdu"].get("inner").unwrap_or(&expect["apdu"]).clone();
            for key in ["random", "mac"].into_iter().filter(|key| expect["apdu"].get(key).is_some())
            {
                expected[key] = expect["apdu"][key].clone();
            }
            expected.as_object_mut().unwrap().remove("service");
            assert_has(&describe(&apdu), &expected, name);
        }
    });
}

/// Whatever is expected must be there. Of the values, there must be no others.
fn assert_has(found: &Value, expected: &Value, path: &str) {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) if !path.ends_with("values") => {
            fields
                .iter()
                .for_each(|(key, it)| assert_has(&found[key], it, &format!("{path}.{key}")));
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_has(ours, theirs, path));
        }
        _ => assert_eq!(found, expected, "{path}"),
    }
}

fn describe(apdu: &Apdu) -> Value {
    let mut found = body(&apdu.body);
    (found["piid"], found["choice"]) = (apdu.number().into(), apdu.choice.into());
    (found["priority"], found["acd"]) =
        ((apdu.piid >> 7).into(), u8::from(apdu.has_events_waiting()).into());
    if let Some(TimeTag { sent, validity }) = apdu.time_tag {
        found["time_tag"] = json!({ "time": data(&Data::Time(sent)), "delay": interval(validity) });
    }
    match &apdu.wrapper {
        Some(Wrapper::Random(bytes)) => found["random"] = hex::encode_upper(bytes).into(),
        Some(Wrapper::Mac(bytes)) => found["mac"] = hex::encode_upper(bytes).into(),
        None => {}
    }
    found
}

fn body(of: &Body) -> Value {
    let fine = |time: &Option<DateTime>| time.map(|it| format!("{it:.3}"));
    let terms = |it: &Terms, key: &str, last: &u8| {
        json!({ "version": it.version, "max_send": it.max_send, "max_receive": it.max_receive,
            "window": it.window, "max_apdu": it.max_apdu, "timeout_s": it.timeout_seconds, key: last })
    };
    match of {
        Body::LinkTest { kind, period_seconds, time } => json!({
            "type": format!("{kind:?}").to_lowercase(), "heartbeat_s": period_seconds, "time": fine(time),
        }),
        Body::LinkConfirm { result, times } => json!({ "result": result,
            "request_time": fine(&times[0]), "received_time": fine(&times[1]), "reply_time": fine(&times[2]),
        }),
        Body::Connect { terms: it, mechanism } => terms(it, "mechanism", mechanism),
        Body::Connected { terms: it, result } => terms(it, "result", result),
        Body::Get(oads) | Body::ReportConfirm(oads) => json!({ "oads": texts(oads) }),
        Body::GetRecords(queries) => json!({ "query": query(&queries[0]) }),
        Body::Got(it) | Body::Report(it) => results(it),
        Body::Block { is_last, number, results: it } => {
            let mut found = results(it.as_ref().unwrap());
            (found["last"], found["block"]) = ((*is_last).into(), (*number).into());
            found
        }
        Body::Change(it) => json!({ "omd": it[0].0.to_string(), "data": data(&it[0].1) }),
        Body::Proxy(targets) => {
            json!({ "targets": Vec::from_iter(targets.iter().map(|(meter, it)| {
            json!({ "address": meter.unwrap().to_string(), "results": body(it)["results"] })
        })) })
        }
        Body::Error(code) => json!({ "error": code }),
        _ => json!({}),
    }
}

fn query(query: &Query) -> Value {
    let mut rows = match &query.rows {
        Rows::Equal(oad, value) => json!({ "oad": oad.to_string(), "value": data(value) }),
        Rows::Collected { times: [start, end], step, meters: it, .. } => json!({
            "start": data(&Data::Time(*start)), "end": data(&Data::Time(*end)),
            "step": interval(*step), "meters": meters(it),
        }),
        Rows::Latest(count, it) => json!({ "last": count, "meters": meters(it) }),
        _ => json!({}),
    };
    rows["selector"] = query.rows.selector().into();
    json!({ "oad": query.oad.to_string(), "rows": rows, "columns": Vec::from_iter(query.columns.iter().map(column)) })
}

fn results(results: &Results) -> Value {
    let scalers = Scalers::default();
    let value = |(oad, it): &(Oad, Result<Data, Dar>)| match it {
        Ok(it) => {
            let values = named(objects::values(*oad, it, &scalers).unwrap_or_default());
            json!({ "oad": oad.to_string(), "data": data(it), "values": values })
        }
        Err(refusal) => json!({ "oad": oad.to_string(), "dar": refusal.0 }),
    };
    let record = |record: &Record| {
        let rows = record.sorted_rows(&scalers).zip(record.rows.iter().flatten()).map(|(row, cells)| {
            let frozen = row.freezes.into_iter().flat_map(|it| it.values).collect();
            json!({ "data": Vec::from_iter(cells.iter().map(data)), "values": named([row.labels, row.live, frozen].concat()) })
        });
        let columns = Vec::from_iter(record.columns.iter().map(column));
        json!({ "oad": record.oad.to_string(), "columns": columns, "rows": Vec::from_iter(rows) })
    };
    json!({
        "results": Vec::from_iter(results.values.iter().map(value)),
        "records": Vec::from_iter(results.records.iter().map(record)),
    })
}

fn named(values: Named) -> BTreeMap<String, Option<String>> {
    values.into_iter().map(|(name, it)| (name, it.map(|it| it.to_string()))).collect()
}

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn interval(it: Interval) -> String {
    format!("{}:{}", ["second", "minute", "hour", "day"][usize::from(it.unit)], it.count)
}

fn column(it: &Column) -> Value {
    match it {
        Column::Plain(oad) => oad.to_string().into(),
        Column::Record(oad, columns) => {
            json!({ "oad": oad.to_string(), "columns": texts(columns) })
        }
    }
}

fn meters(it: &Meters) -> Value {
    match it {
        Meters::All => "all".into(),
        Meters::Addresses(addresses) => json!({ "addresses": texts(addresses) }),
        Meters::Indexes(indexes) => json!({ "indexes": indexes }),
        Meters::Other(_) => Value::Null,
    }
}

fn data(it: &Data) -> Value {
    match it {
        Data::Null | Data::Time(None) => Value::Null,
        Data::Array(items) | Data::Structure(items) => items.iter().map(data).collect(),
        Data::Bool(state) => (*state).into(),
        Data::Integer(_, number) => (*number as i64).into(),
        Data::Column(it) => column(it),
        Data::Meters(it) => meters(it),
        other => other.to_string().into(),
    }
}

#[test]
fn a_frame_is_found_byte_by_byte_and_never_with_a_byte_changed() {
    for_each_vector(|name, bytes, frame, _| {
        let mut deframer = Deframer::default();
        let found = bytes.iter().find_map(|byte| {
            deframer.push(&[*byte]);
            deframer.next_frame()
        });
        assert_eq!(found, Some(frame), "{name}");
        for at in 0..bytes.len() {
            let mut changed = bytes.to_vec();
            changed[at] ^= 0x10;
            assert!(Frame::decode(&changed).is_err(), "{name} at {at}");
        }
    });
}

#[test]
fn requests_and_confirms_are_built_as_real_masters_build_them() {
    let (mut payloads, mut built) = (BTreeMap::new(), 0);
    for_each_vector(|name, _, frame, _| {
        payloads.insert(name.to_owned(), frame.payload.clone());
        let Ok(apdu) = Apdu::decode(&frame.payload) else { return };
        let read = match apdu.body {
            Body::Get(oads) if apdu.choice == 1 => Read::Values(oads),
            Body::GetRecords(mut queries) => Read::Records(queries.remove(0)),
            _ => return,
        };
        let random =
            apdu.wrapper.map(|(Wrapper::Random(it) | Wrapper::Mac(it))| it.try_into().unwrap());
        let mut expected = frame.payload;
        // We never ask for priority.
        expected[2] &= if random.is_none() { 0x3F } else { 0xFF };
        assert_eq!(read.request(apdu.piid, random).bytes, expected, "{name}");
        built += 1;
    });
    let Some(report) = payloads.get("report-curve") else { return };
    assert!(built >= 8);
    let report = Apdu::decode(report).unwrap();
    let Body::Report(results) = &report.body else { unreachable!() };
    assert_eq!(confirm_report(&report, results), payloads["report-confirm"]);
    let broadcast = Change::broadcast_time("2021-07-22T09:26:00".parse().unwrap());
    assert_eq!(broadcast.request(4).bytes, payloads["broadcast-time-2021"]);
    let confirm =
        confirm_link_test(&payloads["login-4g"], "2025-04-11T09:12:39.44".parse().unwrap(), true);
    assert_eq!(confirm[3..23], payloads["login-confirm-client-a0"][3..23]);
}

#[test]
fn fragments_are_joined_and_acknowledged() {
    let (mut joiner, mut joined, mut acknowledgement) = (Joiner::default(), Vec::new(), None);
    for_each_vector(|name, _, frame, _| match name {
        "fragment-ack" => acknowledgement = Some(frame.payload),
        _ if frame.control.is_fragment() => joined.push(joiner.take(&frame)),
        _ => {}
    });
    let Some(acknowledgement) = acknowledgement else { return };
    assert!(
        matches!(&joined[..], [Joined::Acknowledge(first), Joined::Acknowledge(_), Joined::Whole(all)]
        if first.payload == acknowledgement && all.len() == 8)
    );
}

#[test]
fn a_real_archive_is_understood_and_loses_its_passwords() {
    for_each_vector(|name, bytes, _, _| {
        let mut hidden = bytes.to_vec();
        hide_passwords(&mut hidden);
        assert_eq!(hidden != bytes, name == "archive-add-nine", "{name}");
        let apdu = Apdu::decode(&Frame::decode(&hidden).unwrap().0.payload);
        if let (Ok(Body::Change(mut it)), "archive-add-nine") = (apdu.map(|it| it.body), name) {
            let values = vec![(terminal::ARCHIVE, Ok(it.remove(0).1))];
            let archive = terminal::archive(&Results { values, records: Vec::new() }).unwrap();
            assert_eq!((archive.len(), archive[0].index, archive[0].baud), (9, 2, Some(2400)));
            assert_eq!(archive[0].address.to_string(), "000009410902");
        }
    });
}
