//! librdkafka, set up so that an ack means what the journal takes it to mean.

use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use anyhow::anyhow;
use metergate_telemetry::{Body, Record};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientContext, Message as _};
use serde::Deserialize;

use super::window::BatchNumber;
use crate::clock::StepWatch;
use crate::config::Kafka;

const PROPERTIES: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    ("partitioner", "murmur2_random"),
    ("compression.codec", "zstd"),
    // An outage of any length must not fail a message.
    ("message.timeout.ms", "0"),
    // The uploader's window is the real bound. These only have to be larger.
    ("queue.buffering.max.kbytes", "16384"),
    ("queue.buffering.max.messages", "1000000"),
];
/// librdkafka sets zstd up anew for each request. At the usual level that clears 768 KiB of tables.
const ZSTD_LEVEL: (&str, &str) = ("compression.level", "1");
/// Of one request, before compression. Small enough to pass a slow link within the socket's
/// timeout. On a long one it sets the pace, as only five are out at once.
pub(super) const REQUEST_BYTES: usize = 384 << 10;
const METADATA_TIMEOUT: Duration = Duration::from_secs(15);
const METADATA_RETRY: Duration = Duration::from_millis(500);

pub(crate) struct Message<'a> {
    pub(crate) topic: &'a str,
    pub(crate) key: String,
    pub(crate) value: Vec<u8>,
}

impl<'a> Message<'a> {
    pub(crate) fn of(record: &Record, config: &'a Kafka, likely_bytes: usize) -> Self {
        let mut value = Vec::with_capacity(likely_bytes);
        record.write_json(&mut value);
        let topic = config.topic_for(matches!(record.body, Body::Reading(_)));
        Self { topic, key: record.key(), value }
    }
}

/// A message that will not be delivered. It may have been stored all the same.
#[derive(Debug, thiserror::Error)]
#[error("topic {topic}: {code}{}", advice(*code))]
pub(super) struct Undelivered {
    topic: String,
    code: RDKafkaErrorCode,
    pub(super) batch: BatchNumber,
}

impl Undelivered {
    fn new(topic: &str, error: &KafkaError, batch: BatchNumber) -> Self {
        let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown);
        Self { topic: topic.to_owned(), code, batch }
    }

    /// Sets apart a failure whose cause may lie in a record.
    pub(super) fn of_a_record(outcome: anyhow::Result<()>) -> anyhow::Result<Option<Self>> {
        match outcome.map_err(anyhow::Error::downcast::<Self>) {
            Ok(()) => Ok(None),
            Err(Ok(rejection)) if rejection.blames_a_record() => Ok(Some(rejection)),
            Err(Ok(failure)) => Err(failure.into()),
            Err(Err(error)) => Err(error),
        }
    }

    /// Whether the cause may lie in this record, or in another of its request.
    pub(super) fn blames_a_record(&self) -> bool {
        use RDKafkaErrorCode::*;
        self.blames_the_size()
            || matches!(self.code, InvalidRecord | InvalidMessage | InvalidDifferentRecord)
    }

    pub(super) fn blames_the_size(&self) -> bool {
        use RDKafkaErrorCode::*;
        matches!(self.code, MessageSizeTooLarge | MessageBatchTooLarge | InvalidMessageSize)
    }
}

fn advice(code: RDKafkaErrorCode) -> &'static str {
    use RDKafkaErrorCode::*;
    match code {
        UnknownTopicOrPartition | UnknownTopic => "; the topic must be created",
        TopicAuthorizationFailed => "; this login needs Write on the topic",
        InvalidTimestamp => {
            "; set the gateway's clock, or give the topic message.timestamp.type=LogAppendTime"
        }
        _ => "",
    }
}

/// What has happened since the last poll.
#[derive(Default)]
pub(super) struct Reports {
    /// One entry for each message acked.
    pub(super) acked: Vec<BatchNumber>,
    /// A message failed for good, or the producer did.
    pub(super) failure: Option<anyhow::Error>,
    /// A connection failed, and librdkafka goes on trying.
    pub(super) trouble: Option<String>,
    /// All that the producer has sent, once a second if there is a `max_bandwidth`.
    pub(super) wire_bytes: Option<u64>,
    events: usize,
}

pub(super) struct Producer {
    inner: Arc<BaseProducer<Collector>>,
    /// Makes batch ids unique across producers.
    id: u64,
    clock: StepWatch,
}

impl Producer {
    pub(super) fn new(config: &Kafka, request_bytes: usize) -> anyhow::Result<Self> {
        let request_bytes = request_bytes.to_string();
        let statistics = if config.max_bandwidth.is_some() { "1000" } else { "0" };
        let own = [("batch.size", request_bytes.as_str()), ("statistics.interval.ms", statistics)];
        let mut properties = [PROPERTIES, &own].concat();
        properties.extend((!crate::kafka::sets(config, "compression.codec")).then_some(ZSTD_LEVEL));
        let inner = Arc::new(crate::kafka::client(config, &properties, Collector::default())?);
        let id = getrandom::u64().map_err(anyhow::Error::msg)?;
        Ok(Self { inner, id, clock: StepWatch::new() })
    }

    /// The answer comes once a broker has described the topics, however long that takes.
    pub(super) fn look_up(
        &self,
        topics: Vec<String>,
    ) -> anyhow::Result<mpsc::Receiver<Result<(), Undelivered>>> {
        let (producer, (sender, answer)) = (Arc::downgrade(&self.inner), mpsc::channel());
        let asker = std::thread::current();
        // librdkafka can only do this blocking, and past a step of the clock for hours.
        std::thread::Builder::new().name("topics".to_owned()).spawn(move || {
            let _ = sender.send(topics.iter().try_for_each(|topic| look_up(&producer, topic)));
            asker.unpark();
        })?;
        Ok(answer)
    }

    pub(super) fn send(
        &self,
        batch: BatchNumber,
        messages: &[Message<'_>],
    ) -> Result<(), Undelivered> {
        let batch_id = format!("{:016x}-{batch}", self.id);
        for message in messages {
            let headers = OwnedHeaders::new_with_capacity(1)
                .insert(Header { key: "batchId", value: Some(&batch_id) });
            let record = BaseRecord::with_opaque_to(message.topic, batch)
                .key(&message.key)
                .payload(&message.value)
                .headers(headers);
            let failed = |(error, _)| Undelivered::new(message.topic, &error, batch);
            self.inner.send(record).map_err(failed)?;
        }
        Ok(())
    }

    /// Never waits.
    pub(super) fn poll(&mut self) -> Reports {
        let reports = &self.inner.context().0;
        loop {
            let before = reports.lock().events;
            self.inner.poll(Duration::ZERO);
            if reports.lock().events == before {
                break;
            }
        }
        let mut reports = std::mem::take(&mut *reports.lock());
        if let Some((_, reason)) = self.inner.client().fatal_error() {
            reports.failure = Some(anyhow!(reason));
        } else if self.clock.has_stepped_back() {
            reports.failure = Some(anyhow!("the clock was set back, so the producer starts anew"));
        }
        reports
    }

    /// Waits until this many messages are acked, or `go_on` fails. It is told of each pause.
    pub(super) fn await_acks(
        &mut self,
        mut unacked: usize,
        mut go_on: impl FnMut(Reports) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let sent = std::time::Instant::now();
        loop {
            let mut reports = self.poll();
            reports.failure.take().map_or(Ok(()), Err)?;
            unacked -= reports.acked.len();
            let outcome = go_on(reports);
            if unacked == 0 {
                return Ok(());
            }
            outcome?;
            super::pause_for_acks(sent);
        }
    }
}

fn look_up(producer: &Weak<BaseProducer<Collector>>, topic: &str) -> Result<(), Undelivered> {
    while let Some(producer) = producer.upgrade() {
        if let Ok(metadata) = producer.client().fetch_metadata(Some(topic), METADATA_TIMEOUT) {
            let code = metadata.topics().first().and_then(|it| it.error()).map(Into::into);
            let failed = |code| Err(Undelivered { topic: topic.to_owned(), code, batch: 0 });
            return code.map_or(Ok(()), failed);
        }
        drop(producer);
        std::thread::sleep(METADATA_RETRY);
    }
    Ok(())
}

#[derive(Default)]
struct Collector(Mutex<Reports>);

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
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            reports.trouble = Some(crate::kafka::explain(&error, reason));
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
