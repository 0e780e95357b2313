//! The hub's producer, for dead letters and commands.

use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};

use super::Callbacks;
use crate::config::Kafka;

const QUEUE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Outbox(FutureProducer<Callbacks>);

impl Outbox {
    pub(crate) fn new(config: &Kafka) -> anyhow::Result<Self> {
        let properties = [
            ("acks", "all"),
            // Keeps the order through retries, without idempotence's fatal errors.
            ("max.in.flight.requests.per.connection", "1"),
            ("message.timeout.ms", "10000"),
            ("partitioner", "murmur2_random"),
            ("topic.metadata.propagation.max.ms", "3000"),
        ];
        super::client(config, &properties).map(Self)
    }

    /// Gives the offset that the broker acked. After an error the message may be stored or not.
    pub(crate) async fn send(
        &self,
        topic: &str,
        key: &[u8],
        headers: &[(&str, &str)],
        value: &[u8],
    ) -> Result<i64, KafkaError> {
        let headers = headers.iter().fold(OwnedHeaders::new(), |headers, (key, value)| {
            headers.insert(Header { key, value: Some(*value) })
        });
        let record = FutureRecord::to(topic).key(key).payload(value).headers(headers);
        let delivery = self.0.send(record, QUEUE_TIMEOUT).await;
        delivery.map(|it| it.offset).map_err(|(error, _)| error)
    }
}
