//! librdkafka, set up so that an ack means what the journal takes it to mean.

use anyhow::Context;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientContext, Message as _};

use super::window::BatchNumber;
use crate::config::Kafka;

const PROPERTIES: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    ("partitioner", "murmur2_random"),
    ("compression.codec", "zstd"),
    // An outage of any length must not fail a message.
    ("message.timeout.ms", "0"),
    // Small enough to pass a slow link within the socket's timeout.
    ("batch.size", "262144"),
    // The uploader's window is the real bound. These only have to be larger.
    ("queue.buffering.max.kbytes", "16384"),
    ("queue.buffering.max.messages", "1000000"),
];

pub(super) struct Message<'a> {
    pub(super) topic: &'a str,
    pub(super) key: String,
    pub(super) value: Vec<u8>,
}

/// What has happened since the last poll.
#[derive(Default)]
pub(super) struct Reports {
    /// One entry for each message acked.
    pub(super) acked: Vec<BatchNumber>,
    /// A message failed for good, or the producer did.
    pub(super) failure: Option<String>,
    /// A connection failed, and librdkafka goes on trying.
    pub(super) trouble: Option<String>,
    events: usize,
}

pub(super) struct Producer {
    inner: BaseProducer<Collector>,
    /// Makes batch ids unique across producers.
    id: u64,
}

impl Producer {
    pub(super) fn new(config: &Kafka) -> anyhow::Result<Self> {
        let inner = crate::kafka::client(config, PROPERTIES, Collector::default())?;
        Ok(Self { inner, id: getrandom::u64().map_err(anyhow::Error::msg)? })
    }

    pub(super) fn send(&self, batch: BatchNumber, messages: &[Message<'_>]) -> anyhow::Result<()> {
        let batch_id = format!("{:016x}-{batch}", self.id);
        for message in messages {
            let headers = OwnedHeaders::new_with_capacity(1)
                .insert(Header { key: "batchId", value: Some(&batch_id) });
            let record = BaseRecord::with_opaque_to(message.topic, batch)
                .key(&message.key)
                .payload(&message.value)
                .headers(headers);
            self.inner
                .send(record)
                .map_err(|(error, _)| error)
                .with_context(|| format!("topic {}", message.topic))?;
        }
        Ok(())
    }

    /// Never waits.
    pub(super) fn poll(&self) -> Reports {
        let reports = &self.inner.context().0;
        loop {
            let before = reports.lock().events;
            self.inner.poll(std::time::Duration::ZERO);
            if reports.lock().events == before {
                break;
            }
        }
        let mut reports = std::mem::take(&mut *reports.lock());
        if let Some((_, reason)) = self.inner.client().fatal_error() {
            reports.failure = Some(reason);
        }
        reports
    }
}

#[derive(Default)]
struct Collector(Mutex<Reports>);

impl ClientContext for Collector {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.lock().events += 1;
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut reports = self.0.lock();
        reports.events += 1;
        // That summary comes after the error which names the cause.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            reports.trouble = Some(reason.to_owned());
        }
    }
}

impl ProducerContext for Collector {
    type DeliveryOpaque = BatchNumber;

    fn delivery(&self, result: &DeliveryResult<'_>, batch: BatchNumber) {
        let mut reports = self.0.lock();
        reports.events += 1;
        match result {
            Ok(_) => reports.acked.push(batch),
            Err((error, message)) => {
                reports
                    .failure
                    .get_or_insert_with(|| format!("topic {}: {error}", message.topic()));
            }
        }
    }
}
