//! What is inside a push.

use std::collections::BTreeMap;

use metergate_text::text;

use crate::event::{detail, digest, key};
use crate::json::Json;
use crate::points::{Flat, flatten};
use crate::{Event, Kind, MessageError, Progress, Uplink};

/// A query gives them by name, after CoAP's.
const REFUSALS: &[&str] = &[
    "BAD_REQUEST",
    "METHOD_NOT_ALLOWED",
    "NOT_ACCEPTABLE",
    "NOT_ALLOWED",
    "NOT_FOUND",
    "UNAUTHORIZED",
];

pub(super) fn events(
    message: &Json,
    payload_stream: Option<&str>,
    push_id: Option<&str>,
) -> Result<Vec<Event>, MessageError> {
    let (at, params) = (message["at"].time(), message["data"]["params"].members());
    let is_point = !message["ds_id"].is_null();
    let point = || data_point(message, payload_stream).dated(&message["at"]);
    let found = match (message["type"].integer(), message["notifyType"].text()) {
        (_, Some("property")) => properties(params),
        (_, Some("event")) => params.iter().map(alert).collect(),
        (Some(1), _) => vec![(at, point())],
        (None, _) if is_point => vec![(at, point())],
        (Some(7), _) => vec![(at, news(message)?)],
        _ => return Ok(vec![Event::ignored()]),
    };
    let names = ["dev_id", "imei", "dev_name", "deviceName"];
    let addresses: Vec<_> = names.iter().filter_map(|name| message[*name].id()).collect();
    if addresses.is_empty() {
        return Err(MessageError::Field("dev_id"));
    }
    let whole = digest(&[message.to_string().as_bytes()]);
    let (route, own_id) = (message["imei"].id(), message["data"]["id"].id());
    let event = |((time, kind), index): ((Option<i64>, Kind), u32)| {
        // A resend may have a new envelope, so that id counts only where the message has no mark.
        let has_mark = time.is_some() || matches!(kind, Kind::Downlink { .. });
        let mark = if has_mark { Some(String::new()) } else { push_id.map(str::to_owned) };
        let mark = mark.or_else(|| own_id.clone());
        let key = mark.map(|mark| key(&[&whole, mark.as_bytes(), &index.to_le_bytes()]));
        Event { addresses: addresses.clone(), route: route.clone(), time, key, kind }
    };
    Ok(found.into_iter().zip(0..).map(event).collect())
}

fn data_point(message: &Json, payload_stream: Option<&str>) -> Kind {
    let (Some(stream), value) = (message["ds_id"].id(), &message["value"]) else {
        return Kind::Undecoded(text!("it names no data stream", "未指明数据流"));
    };
    let listed = || value.items().iter().map(Json::integer).collect::<Option<Vec<u8>>>();
    let bytes = value.hex().or_else(listed).filter(|bytes| !bytes.is_empty());
    let payload = match payload_stream {
        Some(wanted) if wanted != stream => None,
        Some(_) if bytes.is_none() => {
            return Kind::Undecoded(text!("its value is not bytes", "其值不是字节数据"));
        }
        _ => bytes,
    };
    let (values, left_out) = flatten(&stream, value);
    Kind::Uplink(Uplink { payload, values, left_out, ..Uplink::default() })
}

/// Each property has its own time, and those of one time make one uplink.
fn properties(params: &[(String, Json)]) -> Vec<(Option<i64>, Kind)> {
    let mut by_time: BTreeMap<_, Flat> = BTreeMap::new();
    let mut undated = None;
    for (name, param) in params {
        if let kind @ Kind::Undecoded(_) = Kind::Uplink(Uplink::default()).dated(&param["time"]) {
            undated = Some((None, kind));
            continue;
        }
        let value = if param.is_object() { &param["value"] } else { param };
        by_time.entry(param["time"].time()).or_default().add(name, value);
    }
    let uplink = |(time, flat): (_, Flat)| {
        let (values, left_out) = flat.finish();
        (time, Kind::Uplink(Uplink { values, left_out, ..Uplink::default() }))
    };
    by_time.into_iter().map(uplink).chain(undated).collect()
}

fn alert((name, param): &(String, Json)) -> (Option<i64>, Kind) {
    let (values, _) =
        flatten(if param["value"].is_object() { "" } else { "value" }, &param["value"]);
    (param["time"].time(), Kind::Alert { name: detail(&[&Json::Text(name.clone())]), values })
}

fn news(message: &Json) -> Result<Kind, MessageError> {
    let id = message["cmd_id"].id().ok_or(MessageError::Field("cmd_id"))?;
    let (progress, detail) = state(message);
    Ok(Kind::Downlink { ids: vec![id], progress, detail })
}

/// From a push or from the answer to a query.
pub(super) fn state(command: &Json) -> (Progress, String) {
    let is_from_device = matches!(command["cmd_type"].integer(), Some(1 | 2));
    let confirmation = command["confirm_status"].id().map(|it| it.to_uppercase());
    let progress = match (command["send_status"].integer(), confirmation.as_deref()) {
        // While it is under way, a confirmation of 0 may only be the field's default.
        (Some(1), _) => Progress::Queued,
        (Some(3), _) if !is_from_device => Progress::Transmitted,
        (Some(2), _) => Progress::Cancelled,
        (Some(4), _) => Progress::Expired,
        (_, Some("5" | "TIMEOUT" | "TIME_OUT")) => Progress::Unconfirmed,
        // Neither a failed send nor a bad answer shows that the device did not get it.
        (Some(6 | 8), _) | (_, Some("4")) => Progress::Unconfirmed,
        (None | Some(3 | 5), Some("0" | "SUCCESS")) => Progress::Received,
        (_, Some("1" | "2" | "3" | "6" | "8" | "9")) => Progress::Failed,
        (_, Some(name)) if REFUSALS.contains(&name) => Progress::Failed,
        // The device answered, but not in a way that tells whether it obeyed.
        (_, Some(_)) => Progress::Unconfirmed,
        (None | Some(3 | 5), None) if is_from_device => Progress::Received,
        (Some(5), None) => Progress::Transmitted,
        _ => Progress::Unknown,
    };
    let labelled = ["send_status", "confirm_status"]
        .iter()
        .filter_map(|name| Some(format!("{name} {}", command[*name].id()?)));
    (progress, labelled.collect::<Vec<_>>().join(", "))
}
