//! The dead-letter topic: what could not be stored, and why.

use futures_util::future::join_all;
use metergate_support::clock::unix_ms;
use rdkafka::Message;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::OwnedMessage;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::kafka::Outbox;
use crate::message::Fault;
use crate::metrics::METRICS;
use crate::stop::{Stop, Stopped};

/// Of a message that is too large to be copied whole.
const EXCERPT_BYTES: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeadLetter {
    /// The same whenever this message is read again.
    pub(crate) id: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    ts: i64,
    topic: String,
    partition: i32,
    offset: i64,
    key: String,
    /// If only these of its points are meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) points: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<String>,
    /// In its place, if it is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_hex: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

impl DeadLetter {
    pub(crate) fn new(message: &OwnedMessage, fault: &Fault, points: Vec<String>) -> Self {
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let bytes = message.payload().unwrap_or_default();
        let payload = str::from_utf8(bytes).ok();
        let key = String::from_utf8_lossy(message.key().unwrap_or_default());
        Self {
            id: format!("{topic}:{partition}:{offset}:{}", fault.reason),
            reason: fault.reason.to_owned(),
            message: fault.cause.clone(),
            ts: unix_ms(),
            topic: topic.to_owned(),
            partition,
            offset,
            key: key[..key.floor_char_boundary(2 * EXCERPT_BYTES)].to_owned(),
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

    fn truncate(&mut self) {
        for text in [&mut self.payload, &mut self.payload_hex].into_iter().flatten() {
            text.truncate(text.floor_char_boundary(EXCERPT_BYTES));
        }
        (self.points, self.truncated) = (Vec::new(), true);
    }
}

pub(crate) struct DeadLetters {
    pub(crate) outbox: Outbox,
    pub(crate) topic: String,
    pub(crate) runtime: Handle,
}

impl DeadLetters {
    /// Returns once the broker has them all.
    pub(crate) fn post(&self, letters: &[DeadLetter], stop: &Stop) -> Result<(), Stopped> {
        let Some(first) = letters.first() else { return Ok(()) };
        let mut waiting = Vec::from_iter(letters);
        stop.retry(format_args!("write to the DLQ, {}", self.topic), || {
            let outcomes = self.runtime.block_on(join_all(waiting.iter().map(|it| self.send(it))));
            let mut failed = outcomes.iter().map(Result::is_err);
            waiting.retain(|_| failed.next().unwrap_or(true));
            outcomes.into_iter().collect::<anyhow::Result<()>>()
        })?;
        tracing::warn!(
            count = letters.len(),
            "put on the DLQ, first {}: {}",
            first.id,
            first.message.replace(char::is_control, " ")
        );
        Ok(())
    }

    async fn send(&self, letter: &DeadLetter) -> anyhow::Result<()> {
        let send = async |letter: &DeadLetter| {
            let headers = [("id", &*letter.id), ("reason", &*letter.reason)];
            // By the record's own key, so that a replay has each device's letters in order.
            let (key, json) = (letter.key.as_bytes(), serde_json::to_vec(letter)?);
            anyhow::Ok(self.outbox.send(&self.topic, key, &headers, &json).await)
        };
        match send(letter).await? {
            Err(error)
                if error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge) =>
            {
                let mut excerpt = letter.clone();
                excerpt.truncate();
                send(&excerpt).await?
            }
            outcome => outcome,
        }?;
        METRICS.dead_letters.with_label_values(&[&letter.reason]).inc();
        Ok(())
    }
}
