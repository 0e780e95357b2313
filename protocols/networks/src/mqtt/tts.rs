//! The Things Stack 3.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::json;

use super::{Downlink, Publish, RadioUplink, Receipts, eui, hex_or_base64, is_level};
use crate::event::{detail, key};
use crate::json::Json;
use crate::{Event, Kind, MessageError, Progress};

const MAX_IDS: usize = 32;
const OWN_ID_PREFIX: &str = "metergate:";

/// Each topic's end, and the member that its body has.
const MESSAGES: [(&str, &str); 7] = [
    ("up", "uplink_message"),
    ("join", "join_accept"),
    ("down/queued", "downlink_queued"),
    ("down/sent", "downlink_sent"),
    ("down/ack", "downlink_ack"),
    ("down/nack", "downlink_nack"),
    ("down/failed", "downlink_failed"),
];

pub(super) struct Topic<'a> {
    user: &'a str,
    pub(super) device_id: &'a str,
    end: &'a str,
}

impl<'a> Topic<'a> {
    pub(super) fn parse(topic: &'a str) -> Option<Self> {
        let (user, rest) = topic.strip_prefix("v3/")?.split_once("/devices/")?;
        let (device_id, end) = rest.split_once('/')?;
        (is_level(user) && is_level(device_id)).then_some(Self { user, device_id, end })
    }
}

pub(super) fn filters(user: &str) -> Vec<String> {
    MESSAGES.map(|(end, _)| format!("v3/{user}/devices/+/{end}")).into()
}

pub(super) fn route(user: &str, device_id: &str) -> String {
    format!("v3/{user}/devices/{device_id}/down/push")
}

pub(super) fn parse(topic: &str, body: &[u8]) -> Result<Event, MessageError> {
    let Some(Topic { user, device_id, end }) = Topic::parse(topic) else {
        return Ok(Event::ignored());
    };
    let Some((_, member)) = MESSAGES.iter().find(|(known, _)| *known == end) else {
        return Ok(Event::ignored());
    };
    let json = Json::parse_object(body)?;
    let (device, message) = (&json["end_device_ids"], &json[*member]);
    if !message.is_object() {
        return Err(MessageError::Field(member));
    }
    if device["device_id"].text().is_some_and(|named| named != device_id) {
        return Err(MessageError::OtherDevice);
    }
    let kind = match end {
        "up" => RadioUplink {
            port: &message["f_port"],
            data: &message["frm_payload"],
            object: &message["decoded_payload"],
            dev_addr: &device["dev_addr"],
            counter: &message["f_cnt"],
            frequency: &message["settings"]["frequency"],
            radios: message["rx_metadata"].items(),
            is_encrypted: message["app_s_key"].is_object(),
        }
        .kind(),
        "join" => Kind::Join { dev_addr: hex_or_base64(&device["dev_addr"], 4) },
        _ => news(end, &json, message),
    };
    let received_at = message["received_at"].or(&json["received_at"]);
    let (time, kind) = (received_at.time(), kind.dated(received_at));
    let is_unique = time.is_some()
        || !json["correlation_ids"].items().is_empty()
        || !message["f_cnt"].is_null();
    Ok(Event {
        addresses: device["dev_eui"]
            .text()
            .and_then(eui)
            .into_iter()
            .chain([device_id.into()])
            .collect(),
        route: Some(route(user, device_id)),
        time,
        key: is_unique.then(|| key(&[topic.as_bytes(), json.to_string().as_bytes()])),
        kind,
    })
}

fn news(end: &str, json: &Json, message: &Json) -> Kind {
    let downlink = message["downlink"].or(message);
    let is_last_attempt = downlink["confirmed_retry"]["max_attempts"].integer() == Some(1);
    let progress = match end {
        "down/sent" => Progress::Transmitted,
        "down/ack" => Progress::Received,
        "down/nack" if is_last_attempt => Progress::Unconfirmed,
        "down/failed" => Progress::Failed,
        // A server that does not know the limit on attempts queues it again after a nack.
        _ => Progress::Queued,
    };
    let ids = downlink["correlation_ids"].or(&json["correlation_ids"]).items();
    // Ours goes first, so that the limit cannot cut it off.
    let (mut ids, others): (Vec<_>, Vec<_>) =
        ids.iter().filter_map(Json::id).partition(|id| id.starts_with(OWN_ID_PREFIX));
    ids.extend(others);
    ids.truncate(MAX_IDS);
    let error = &message["error"];
    Kind::Downlink { ids, progress, detail: detail(&[&error["name"], &error["message_format"]]) }
}

pub(super) fn downlink(route: &str, downlink: &Downlink<'_>) -> Option<Publish> {
    Topic::parse(route).filter(|topic| topic.end == "down/push")?;
    // The server limits an id to 100 characters.
    let id = format!("{OWN_ID_PREFIX}{}", key(&[downlink.id.as_bytes()]));
    let mut entry = json!({
        "f_port": downlink.port,
        "frm_payload": BASE64.encode(downlink.payload),
        "confirmed": downlink.is_confirmed,
        "priority": "NORMAL",
        "correlation_ids": [id],
    });
    if downlink.is_confirmed {
        // Left to itself the server repeats it, whether or not that is safe. It counts from the
        // `attempt` that it is given, so without one it would make two.
        entry["confirmed_retry"] = json!({ "attempt": 1, "max_attempts": 1 });
    }
    let body = json!({ "downlinks": [entry] }).to_string();
    Some(Publish { topic: route.to_owned(), body, receipts: Receipts::ById(id) })
}
