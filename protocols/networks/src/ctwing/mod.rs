//! China Telecom's CTWing, from public documentation and not tried against the operator.

mod api;

use metergate_text::text;

use crate::event::{detail, key};
use crate::json::Json;
use crate::{Event, Kind, MessageError, Progress, Uplink, points};
pub use api::Api;

/// A push is not signed, so check the secret in its URL first. An empty one, as from a console
/// that probes the address, is an event to ignore.
pub fn parse_push(body: &[u8], product_id: Option<u64>) -> Result<Event, MessageError> {
    if body.trim_ascii().is_empty() {
        return Ok(Event::ignored());
    }
    let json = Json::parse_object(body)?;
    let (kind, content) = match json["messageType"].text() {
        Some("dataReport") => (report(&json["payload"]), &json["payload"]),
        Some("eventReport") => (alert(&json), &json["eventContent"]),
        Some("commandResponse") => (news(&json)?, &json["result"]),
        _ => return Ok(Event::ignored()),
    };
    if product_id.is_some() && json["productId"].integer() != product_id {
        return Err(MessageError::OtherProduct);
    }
    let device_id = json["deviceId"].id().ok_or(MessageError::Field("deviceId"))?;
    let names = ["messageType", "deviceId", "timestamp", "serviceId", "eventType", "taskId"];
    let parts = names.map(|name| json[name].id().unwrap_or_default());
    let time = json["timestamp"].time();
    let is_unique = time.is_some() || json["taskId"].id().is_some();
    Ok(Event {
        addresses: [device_id.clone()]
            .into_iter()
            .chain(json["IMEI"].or(&json["imei"]).id())
            .collect(),
        route: Some(device_id),
        time,
        key: is_unique.then(|| key(&[parts.join("\n").as_bytes(), content.to_string().as_bytes()])),
        kind: kind.dated(&json["timestamp"]),
    })
}

fn report(payload: &Json) -> Kind {
    match &payload["APPdata"] {
        _ if !payload.is_object() => {
            Kind::Undecoded(text!("its payload is not an object", "载荷不是 JSON 对象"))
        }
        Json::Null => Kind::Uplink(Uplink::of_values(payload["serviceData"].or(payload))),
        data => data.base64().map_or(
            Kind::Undecoded(text!("its APPdata is not base64", "APPdata 不是 base64")),
            |bytes| {
                Kind::Uplink(Uplink {
                    payload: Some(bytes).filter(|it| !it.is_empty()),
                    ..Uplink::default()
                })
            },
        ),
    }
}

fn alert(json: &Json) -> Kind {
    let name = match json["eventType"].integer() {
        Some(1) => "information",
        Some(2) => "warning",
        Some(3) => "fault",
        _ => "event",
    };
    let mut flat = points::Flat::default();
    flat.add("service_id", &json["serviceId"].id().map_or(Json::Null, Json::Text));
    flat.add(if json["eventContent"].is_object() { "" } else { "content" }, &json["eventContent"]);
    Kind::Alert { name: name.into(), values: flat.finish().0 }
}

fn news(json: &Json) -> Result<Kind, MessageError> {
    let (code, text) = (&json["result"]["resultCode"], &json["result"]["resultDetail"]);
    let id = json["taskId"].id().ok_or(MessageError::Field("taskId"))?;
    Ok(Kind::Downlink { ids: vec![id], progress: progress(code), detail: detail(&[code, text]) })
}

/// From a push's result code, or from the API's status in words or as a number.
fn progress(state: &Json) -> Progress {
    match state.id().as_deref().unwrap_or_default() {
        "指令已保存" | "1" => Progress::Queued,
        "指令已发送" | "2" | "SENT" => Progress::Transmitted,
        "指令已送达" | "3" | "DELIVERED" => Progress::Received,
        "指令已完成" | "4" | "COMPLETED" | "SUCCESSFUL" => Progress::Received,
        "指令已取消" | "6" => Progress::Cancelled,
        "指令发送失败" | "999" | "FAILED" | "TIMEOUT" => Progress::Unconfirmed,
        "EXPIRED" => Progress::Expired,
        _ => Progress::Unknown,
    }
}
