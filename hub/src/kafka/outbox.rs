//! The hub's producer, for dead letters and commands.

use std::sync::Arc;
use std::time::Duration;

use metergate_kafka::Settings;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};

use crate::config::Kafka;

const QUEUE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Outbox {
    settings: Settings,
    producer: Mutex<Arc<FutureProducer<ErrorLog>>>,
}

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
        let settings = super::settings(config, &properties);
        Ok(Self { producer: Mutex::new(Arc::new(settings.create(ErrorLog)?)), settings })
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
        self.deliver(FutureRecord::to(topic).key(key).payload(value).headers(headers)).await
    }

    pub(crate) async fn send_to_first_partition(
        &self,
        topic: &str,
        key: &[u8],
        value: &[u8],
    ) -> Result<i64, KafkaError> {
        self.deliver(FutureRecord::to(topic).partition(0).key(key).payload(value)).await
    }

    async fn deliver(&self, record: FutureRecord<'_, [u8], [u8]>) -> Result<i64, KafkaError> {
        let producer = self.producer.lock().clone();
        let delivery = producer.send(record, QUEUE_TIMEOUT).await;
        let delivery = delivery.map(|it| it.offset).map_err(|(error, _)| error);
        let code = delivery.as_ref().err().and_then(KafkaError::rdkafka_error_code);
        if code.is_some_and(|code| code != RDKafkaErrorCode::MessageSizeTooLarge) {
            self.replace(&producer);
        }
        // Ending a producer blocks.
        if let Some(last) = Arc::into_inner(producer) {
            tokio::task::spawn_blocking(|| drop(last));
        }
        delivery
    }

    /// A producer can be stuck for good, as on a topic that was deleted and made again.
    fn replace(&self, failed: &Arc<FutureProducer<ErrorLog>>) {
        let mut current = self.producer.lock();
        if Arc::ptr_eq(&current, failed) {
            self.settings
                .create(ErrorLog)
                .map_or_else(super::log_error, |it| *current = Arc::new(it));
        }
    }
}

struct ErrorLog;

impl ClientContext for ErrorLog {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        super::log_error(reason);
    }
}
