//! What could not be stored, and why.

use metergate_support::clock::unix_ms;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use serde::{Deserialize, Serialize};

use crate::message::Fault;
use crate::record::Head;

/// Its letter stands for the device's later records in that partition too.
pub(crate) const UNKNOWN_POINT: &str = "unknown_point";
/// Of a message that is too large to be copied whole.
const EXCERPT_BYTES: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeadLetter {
    /// The same whenever this message is read again.
    pub(crate) id: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) ts: i64,
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    /// For an unknown point: where a replay begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) from_offset: Option<i64>,
    pub(crate) key: String,
    /// As the record says, unless it is on another gateway's topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tenant_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gateway_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) device_id: Option<String>,
    /// If only these of its points are meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) points: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<String>,
    /// In its place, if it is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_hex: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) truncated: bool,
}

impl DeadLetter {
    pub(crate) fn new(
        message: &OwnedMessage,
        head: Option<&Head>,
        fault: &Fault,
        points: Vec<String>,
    ) -> Self {
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let bytes = message.payload().unwrap_or_default();
        let payload = str::from_utf8(bytes).ok();
        Self {
            id: format!("{topic}:{partition}:{offset}:{}", fault.reason),
            reason: fault.reason.to_owned(),
            message: fault.cause.clone(),
            ts: unix_ms(),
            topic: topic.to_owned(),
            partition,
            offset,
            from_offset: None,
            key: key_of(message),
            tenant_id: head.map(|it| it.tenant_id.clone()),
            gateway_id: head.map(|it| it.gateway_id.clone()),
            device_id: head.map(|it| it.device_id.clone()),
            points,
            payload: payload.map(str::to_owned),
            payload_hex: payload.is_none().then(|| hex::encode(bytes)),
            truncated: false,
        }
    }

    /// `None` if the letter does not have all of it, or it is no text.
    pub(crate) fn payload(&self) -> Option<&str> {
        self.payload.as_deref().filter(|_| !self.truncated)
    }

    pub(super) fn truncate(&mut self) {
        for text in [&mut self.payload, &mut self.payload_hex].into_iter().flatten() {
            text.truncate(text.floor_char_boundary(EXCERPT_BYTES));
        }
        (self.points, self.truncated) = (Vec::new(), true);
    }
}

/// As a letter has it.
pub(crate) fn key_of(message: &impl Message) -> String {
    let key = String::from_utf8_lossy(message.key().unwrap_or_default());
    key[..key.floor_char_boundary(2 * EXCERPT_BYTES)].to_owned()
}
