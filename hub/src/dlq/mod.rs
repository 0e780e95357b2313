//! The dead-letter topic.

mod index;
mod letter;

use futures_util::future::join_all;
use rdkafka::error::RDKafkaErrorCode;
use tokio::runtime::Handle;

pub(crate) use self::index::{Filed, LetterIndex};
pub(crate) use self::letter::{DeadLetter, UNKNOWN_POINT, key_of};
use crate::kafka::Outbox;
use crate::metrics::METRICS;
use crate::stop::{Stop, Stopped};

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
        stop.retry("write to the DLQ", || {
            let outcomes = self.runtime.block_on(join_all(waiting.iter().map(|it| self.send(it))));
            let mut failed = outcomes.iter().map(Result::is_err);
            waiting.retain(|_| failed.next().unwrap_or(true));
            outcomes
                .into_iter()
                .collect::<anyhow::Result<()>>()
                .map_err(|it| it.context(self.topic.clone()))
        })?;
        // Its message may quote a value, which is not for the log.
        tracing::warn!(count = letters.len(), "put on the DLQ, first {}", first.id);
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
