//! ChirpStack 4, and the `json` and `json_v3` dialects of ChirpStack 3.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use metergate_telemetry::{Number, Value, Values};
use serde_json::json;

use super::{Downlink, Publish, RadioUplink, Receipts, eui, hex_or_base64, is_level};
use crate::event::{detail, digest, key};
use crate::json::Json;
use crate::{Event, Kind, MessageError, Progress};

pub(super) struct Topic<'a> {
    application: &'a str,
    pub(super) dev_eui: String,
    name: &'a str,
    /// From before 3.11, without the level `event` or `command`.
    is_old: bool,
}

impl<'a> Topic<'a> {
    pub(super) fn parse(topic: &'a str) -> Option<Self> {
        let (application, rest) = topic.strip_prefix("application/")?.split_once("/device/")?;
        let (dev_eui, rest) = rest.split_once('/')?;
        let (name, is_old) = (rest.strip_prefix("event/").unwrap_or(rest), !rest.contains('/'));
        is_level(application).then_some(Self { application, dev_eui: eui(dev_eui)?, name, is_old })
    }

    fn route(&self) -> String {
        let route = route(self.application, &self.dev_eui);
        if self.is_old { route.replace("/command/down", "/tx") } else { route }
    }
}

pub(super) fn filters(application: &str) -> Vec<String> {
    ["event/+", "+"].map(|end| format!("application/{application}/device/+/{end}")).into()
}

pub(super) fn route(application: &str, dev_eui: &str) -> String {
    format!("application/{application}/device/{dev_eui}/command/down")
}

pub(super) fn parse(topic: &str, body: &[u8]) -> Result<Event, MessageError> {
    let Some(topic) = Topic::parse(topic) else { return Ok(Event::ignored()) };
    let read: fn(&Json) -> Kind = match topic.name {
        "up" | "rx" => uplink,
        "join" => |json| Kind::Join { dev_addr: hex_or_base64(&json["devAddr"], 4) },
        "status" => status,
        "txack" => |json| news(&json["queueItemId"], Progress::Transmitted, String::new()),
        "ack" => receipt,
        "log" | "error" => problem,
        _ => return Ok(Event::ignored()),
    };
    let json = Json::parse_object(body)?;
    let named = json["deviceInfo"]["devEui"].or(&json["devEUI"]);
    if !named.is_null() && hex_or_base64(named, 8).as_ref() != Some(&topic.dev_eui) {
        return Err(MessageError::OtherDevice);
    }
    let radio_time = || json["rxInfo"].items().iter().find_map(|radio| radio["time"].time());
    let time = json["time"].or(&json["publishedAt"]).time().or_else(radio_time);
    // A counter starts again at each join, so the rest of the message has to match too.
    let is_unique = time.is_some() || !json["fCnt"].or(&json["queueItemId"]).is_null();
    let identity = json["deduplicationId"].id().or_else(|| is_unique.then(|| json.to_string()));
    let parts = |id: String| key(&[topic.dev_eui.as_bytes(), topic.name.as_bytes(), id.as_bytes()]);
    Ok(Event {
        route: Some(topic.route()),
        time,
        key: identity.map(parts),
        kind: read(&json).dated(json["time"].or(&json["publishedAt"])),
        addresses: vec![topic.dev_eui],
    })
}

fn uplink(json: &Json) -> Kind {
    let in_text = json["objectJSON"].text().filter(|text| !text.is_empty());
    let parsed = in_text.map(|text| Json::parse(text.as_bytes()));
    let mut kind = RadioUplink {
        port: &json["fPort"],
        data: &json["data"],
        object: parsed.iter().flatten().next().unwrap_or(&json["object"]),
        dev_addr: &json["devAddr"],
        counter: &json["fCnt"],
        frequency: &json["txInfo"]["frequency"],
        radios: json["rxInfo"].items(),
        is_encrypted: !json["joinServerContext"].members().is_empty(),
    }
    .kind();
    if let Kind::Uplink(uplink) = &mut kind {
        uplink.left_out += usize::from(matches!(parsed, Some(Err(_))));
        // This field came in the same release as the passing over of unknown ones.
        uplink.knows_expiry = json["rxInfo"].items().iter().any(|it| !it["nsTime"].is_null());
    }
    kind
}

fn status(json: &Json) -> Kind {
    let has_level =
        !json["externalPowerSource"].is_true() && !json["batteryLevelUnavailable"].is_true();
    let values = [
        ("battery_percent", json["batteryLevel"].number().filter(|_| has_level)),
        ("link_margin", json["margin"].integer_or_zero().map(Number::integer)),
    ];
    let named = |(name, number): (&str, Option<_>)| Some((name.into(), Value::Number(number?)));
    Kind::Status(Values(values.into_iter().filter_map(named).collect()))
}

fn receipt(json: &Json) -> Kind {
    let is_received = json["acknowledged"].is_true();
    let progress = if is_received { Progress::Received } else { Progress::Unconfirmed };
    news(&json["queueItemId"], progress, String::new())
}

fn problem(json: &Json) -> Kind {
    let (code, text) = (json["code"].or(&json["type"]), json["description"].or(&json["error"]));
    let id = &json["context"]["queue_item_id"];
    // After any other trouble the downlink may still be in the queue.
    match code.text() {
        Some("EXPIRED") => news(id, Progress::Expired, detail(&[code, text])),
        Some("DOWNLINK_PAYLOAD_SIZE" | "F_CNT_DOWN" | "DOWNLINK_FCNT") => {
            news(id, Progress::Failed, detail(&[code, text]))
        }
        _ => Kind::Problem { code: detail(&[code]), detail: detail(&[text]) },
    }
}

fn news(id: &Json, progress: Progress, detail: String) -> Kind {
    Kind::Downlink { ids: id.id().into_iter().collect(), progress, detail }
}

pub(super) fn downlink(route: &str, downlink: &Downlink<'_>) -> Option<Publish> {
    let topic = Topic::parse(route).filter(|topic| topic.route() == route)?;
    let data = BASE64.encode(downlink.payload);
    let mut body =
        json!({ "confirmed": downlink.is_confirmed, "fPort": downlink.port, "data": data });
    // Version 3 numbers its applications, and version 4 gives them UUIDs.
    let receipts = if topic.is_old || topic.application.bytes().all(|it| it.is_ascii_digit()) {
        Receipts::Anonymous
    } else {
        let id = uuid(&topic.dev_eui, downlink.id);
        body["devEui"] = json!(topic.dev_eui);
        body["id"] = json!(id);
        if let Some(Ok(time)) = downlink.expires_at.map(jiff::Timestamp::from_millisecond) {
            body["expiresAt"] = json!(time.to_string());
        }
        Receipts::ById(id)
    };
    Some(Publish { topic: route.to_owned(), body: body.to_string(), receipts })
}

/// The server takes only a UUID. This one is the same after a restart.
fn uuid(dev_eui: &str, id: &str) -> String {
    let mut bytes = digest(&[dev_eui.as_bytes(), id.as_bytes()]);
    (bytes[6], bytes[8]) = (0x40 | bytes[6] & 0x0F, 0x80 | bytes[8] & 0x3F);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}
