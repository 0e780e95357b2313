//! Gathers what librdkafka tells a producer.

use std::time::Duration;

use metergate_kafka::ClientError;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientContext, Message as _};
use serde::Deserialize;

use super::undelivered::Undelivered;
use super::window::BatchNumber;

/// What has happened since the last poll.
#[derive(Default)]
pub(super) struct Reports {
    /// One entry for each message acked.
    pub(super) acked: Vec<BatchNumber>,
    /// A message failed for good, or the producer did.
    pub(super) failure: Option<anyhow::Error>,
    /// A connection failed, and librdkafka goes on trying.
    pub(super) trouble: Option<ClientError>,
    /// All that the producer has sent, once a second if there is a `max_bandwidth`.
    pub(super) wire_bytes: Option<u64>,
    events: usize,
}

#[derive(Default)]
pub(super) struct Collector(Mutex<Reports>);

impl Collector {
    /// Never waits.
    pub(super) fn drain(producer: &BaseProducer<Self>) -> Reports {
        let reports = &producer.context().0;
        loop {
            let before = reports.lock().events;
            producer.poll(Duration::ZERO);
            if reports.lock().events == before {
                return std::mem::take(&mut *reports.lock());
            }
        }
    }
}

impl ClientContext for Collector {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.lock().events += 1;
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn stats_raw(&self, json: &[u8]) {
        #[derive(Deserialize)]
        struct Statistics {
            tx_bytes: u64,
        }
        let mut reports = self.0.lock();
        reports.events += 1;
        reports.wire_bytes = serde_json::from_slice(json).ok().map(|it: Statistics| it.tx_bytes);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut reports = self.0.lock();
        reports.events += 1;
        // That summary comes after the error which names the cause.
        let code = error.rdkafka_error_code();
        if code != Some(RDKafkaErrorCode::AllBrokersDown) {
            reports.trouble = Some(ClientError { code, reason: reason.to_owned() });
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
                let failure = || Undelivered::new(message.topic(), error, batch).into();
                reports.failure.get_or_insert_with(failure);
            }
        }
    }
}
