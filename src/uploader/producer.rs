//! librdkafka, set up so that an ack means what the journal takes it to mean.

use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use metergate_kafka::Settings;
use metergate_support::clock::{Clock, StepWatch};
use metergate_telemetry::{Body, Record};
use metergate_text::text;
use parking_lot::Mutex;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::reports::{Collector, Reports};
use super::timestamps::Timestamps;
use super::undelivered::Undelivered;
use super::window::BatchNumber;
use crate::kafka;
use crate::kafka::Kafka;

const PROPERTIES: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    ("partitioner", "murmur2_random"),
    ("compression.codec", "zstd"),
    ("message.timeout.ms", "0"),
    // The uploader's window is the real bound. These only have to be larger.
    ("queue.buffering.max.kbytes", "16384"),
    ("queue.buffering.max.messages", "1000000"),
];
/// How often librdkafka sends a request that the broker refuses, as for too few replicas. Left to
/// itself it would go on for ever, name no cause, and keep to no `max_bandwidth`.
pub(super) const SENDS: u8 = 3;
/// librdkafka sets zstd up anew for each request. At the usual level that clears 768 KiB of tables.
const ZSTD_LEVEL: (&str, &str) = ("compression.level", "1");
/// Of one request, before compression. Small enough to pass a slow link within the socket's
/// timeout. On a long one it sets the pace, as only five are out at once.
const REQUEST_BYTES: usize = 384 << 10;
/// With no ack for this much longer than the socket's timeout, the producer is given up. It can
/// stall for good, as on a topic that was deleted and made again.
const STALL_MARGIN: Duration = Duration::from_secs(10);
/// A producer that fails to connect is replaced after this, and so reads its certificates again.
const RECONNECT_AFTER: Duration = Duration::from_secs(20);
const METADATA_TIMEOUT: Duration = Duration::from_secs(15);
const METADATA_RETRY: Duration = Duration::from_millis(500);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(5);
/// How long another producer's first timestamp in a topic can go unnoticed.
const TIMESTAMP_INTERVAL: Duration = Duration::from_hours(1);
const TIMESTAMP_RETRY: Duration = Duration::from_mins(1);
/// `trust_clock` is the user's word, and only a time server's counts here.
const CLOCK: Clock = Clock { trusted: false };

type Client = BaseProducer<Collector>;
/// A topic with its highest timestamp, or why that is not known.
type Found = (String, anyhow::Result<Option<i64>>);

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

/// Makes one producer after another, for some topics.
pub(super) struct Connector {
    pub(super) config: Kafka,
    pub(super) topics: Vec<String>,
    pub(super) request_bytes: usize,
    /// Beyond those of every producer.
    pub(super) properties: &'static [(&'static str, &'static str)],
    timestamps: Arc<Mutex<Timestamps>>,
}

impl Connector {
    pub(super) fn new(config: &Kafka) -> Self {
        let (config, topics) = (config.clone(), config.record_topics());
        Self {
            config,
            topics,
            request_bytes: REQUEST_BYTES,
            properties: &[],
            timestamps: Arc::default(),
        }
    }

    /// What either of the two learns about the box's clock serves both.
    pub(super) fn for_topics(&self, topics: Vec<String>) -> Self {
        Self { topics, timestamps: self.timestamps.clone(), ..Self::new(&self.config) }
    }

    /// Waits until a broker has described the topics, or `go_on` fails. It is told of each pause.
    pub(super) fn connect(
        &self,
        mut go_on: impl FnMut(Reports) -> anyhow::Result<()>,
    ) -> anyhow::Result<Producer> {
        loop {
            let (mut producer, mut has_failed) = (self.producer()?, false);
            let (answer, asked) = (producer.look_up(None)?, Instant::now());
            while !has_failed || asked.elapsed() < RECONNECT_AFTER {
                match answer.try_recv() {
                    Ok(found) => {
                        producer.observe(found?);
                        // A broker that failed before this one answered is of no concern.
                        producer.poll().failure.map_or(Ok(()), Err)?;
                        return Ok(producer);
                    }
                    Err(mpsc::TryRecvError::Empty) => {}
                    Err(_) => bail!(text!("the topics could not be looked up", "无法查询主题")),
                }
                let mut reports = producer.poll();
                reports.failure.take().map_or(Ok(()), Err)?;
                has_failed |= reports.trouble.is_some();
                go_on(reports)?;
                super::pause_for_acks(asked);
            }
        }
    }

    pub(super) fn producer(&self) -> anyhow::Result<Producer> {
        let (config, retries) = (&self.config, (SENDS - 1).to_string());
        let request_bytes = self.request_bytes.to_string();
        let statistics = if config.max_bandwidth.is_some() { "1000" } else { "0" };
        let own = [
            ("batch.size", request_bytes.as_str()),
            ("message.send.max.retries", &retries),
            ("statistics.interval.ms", statistics),
        ];
        let mut properties = [PROPERTIES, self.properties, &own].concat();
        let is_zstd = !Settings::sets(&config.properties, "compression.codec");
        properties.extend(is_zstd.then_some(ZSTD_LEVEL));
        Ok(Producer {
            client: Arc::new(kafka::settings(config, &properties).create(Collector::default())?),
            id: getrandom::u64().map_err(anyhow::Error::msg)?,
            topics: self.topics.clone(),
            clock: StepWatch::default(),
            timestamps: self.timestamps.clone(),
            refusals: 0,
            next_look: Instant::now(),
            unacked: 0,
            last_progress: Instant::now(),
            stall_limit: kafka::socket_timeout(config) + STALL_MARGIN,
        })
    }
}

/// The producer has had no ack for too long. The cause is unknown, or was reported as a trouble.
#[derive(Debug, thiserror::Error)]
#[error("{}", text!("the broker has acked nothing for {_0} s", "Kafka 已有 {_0} 秒未确认任何记录", _0 = _0.as_secs()))]
pub(super) struct Stalled(pub(super) Duration);

pub(super) struct Producer {
    client: Arc<Client>,
    /// Makes batch ids unique across producers.
    id: u64,
    topics: Vec<String>,
    clock: StepWatch,
    timestamps: Arc<Mutex<Timestamps>>,
    /// Of timestamps, when the last was chosen.
    refusals: usize,
    /// When the topics' timestamps have to be looked up again.
    next_look: Instant,
    unacked: usize,
    /// The last ack, or the send that ended an idle spell.
    last_progress: Instant,
    stall_limit: Duration,
}

impl Producer {
    /// About once an hour it waits for the broker, for some seconds at most.
    pub(super) fn send(
        &mut self,
        batch: BatchNumber,
        messages: &[Message<'_>],
    ) -> anyhow::Result<()> {
        if Instant::now() >= self.next_look {
            match self.look_up(Some(QUESTION_TIMEOUT))?.recv_timeout(QUESTION_TIMEOUT) {
                Ok(found) => self.observe(found?),
                Err(_) => self.next_look = Instant::now() + TIMESTAMP_RETRY,
            }
        }
        if self.unacked == 0 {
            self.last_progress = Instant::now();
        }
        let (batch_id, now) = (format!("{:016x}-{batch}", self.id), CLOCK.now());
        let timestamps = self.timestamps.lock();
        self.refusals = timestamps.refusals(now);
        for message in messages {
            let headers = OwnedHeaders::new_with_capacity(1)
                .insert(Header { key: "batchId", value: Some(&batch_id) });
            let record = BaseRecord::with_opaque_to(message.topic, batch)
                .key(&message.key)
                .payload(&message.value)
                .timestamp(timestamps.choose(message.topic, now))
                .headers(headers);
            let failed = |(error, _)| Undelivered::new(message.topic, &error, batch);
            self.client.send(record).map_err(failed)?;
            self.unacked += 1;
        }
        Ok(())
    }

    /// Never waits.
    pub(super) fn poll(&mut self) -> Reports {
        let mut reports = Collector::drain(&self.client);
        if !reports.acked.is_empty() {
            self.unacked = self.unacked.saturating_sub(reports.acked.len());
            self.last_progress = Instant::now();
        }
        let refusal = reports.failure.as_ref().and_then(|it| it.downcast_ref::<Undelivered>());
        if let Some(refusal) = refusal {
            // It will not be waited for, though the producer may be used on.
            self.unacked = 0;
            if refusal.blames_the_timestamp() {
                self.timestamps.lock().refuse(self.refusals, CLOCK.now());
            }
        }
        if let Some((_, reason)) = self.client.client().fatal_error() {
            reports.failure = Some(anyhow!(reason));
        } else if self.clock.has_stepped_back() {
            reports.failure = Some(anyhow!(text!(
                "the clock was set back, so the producer starts anew",
                "时钟被回拨，正在重建 Kafka 连接"
            )));
        } else if self.unacked > 0 && self.last_progress.elapsed() > self.stall_limit {
            reports.failure.get_or_insert_with(|| Stalled(self.stall_limit).into());
        }
        reports
    }

    /// Waits until all that was sent is acked, or `go_on` fails. It is told of each pause.
    pub(super) fn await_acks(
        &mut self,
        mut go_on: impl FnMut(Reports) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let sent = Instant::now();
        loop {
            let mut reports = self.poll();
            reports.failure.take().map_or(Ok(()), Err)?;
            let outcome = go_on(reports);
            if self.unacked == 0 {
                return Ok(());
            }
            outcome?;
            super::pause_for_acks(sent);
        }
    }

    /// The answer tells whether a broker is there.
    pub(super) fn ping(&self) -> anyhow::Result<mpsc::Receiver<bool>> {
        let topic = self.topics[0].clone();
        self.ask(move |client| {
            Some(
                metergate_kafka::ping(client.upgrade()?.client(), &topic, QUESTION_TIMEOUT).is_ok(),
            )
        })
    }

    /// Without a `timeout` the answer comes once a broker has described the topics, however long
    /// that takes.
    fn look_up(
        &self,
        timeout: Option<Duration>,
    ) -> anyhow::Result<mpsc::Receiver<Result<Vec<Found>, Undelivered>>> {
        let topics = self.topics.clone();
        self.ask(move |client| topics.into_iter().map(|it| look_up(client, it, timeout)).collect())
    }

    fn observe(&mut self, found: Vec<Found>) {
        self.next_look = Instant::now() + TIMESTAMP_INTERVAL;
        for (topic, newest) in found {
            match newest {
                Ok(newest) => self.timestamps.lock().observe(&topic, newest, CLOCK.now()),
                Err(error) => {
                    tracing::debug!("the timestamps of {topic} are not known: {error:#}");
                    self.next_look = Instant::now() + TIMESTAMP_RETRY;
                }
            }
        }
    }

    /// librdkafka can only ask blocking, and past a step of the clock for hours.
    fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Weak<Client>) -> Option<T> + Send + 'static,
    ) -> anyhow::Result<mpsc::Receiver<T>> {
        let (client, (sender, answer)) = (Arc::downgrade(&self.client), mpsc::channel());
        let asker = std::thread::current();
        std::thread::Builder::new().name("topics".to_owned()).spawn(move || {
            question(&client).map(|it| sender.send(it));
            asker.unpark();
        })?;
        Ok(answer)
    }
}

/// `None` if the time is up, or the producer has been dropped.
fn look_up(
    client: &Weak<Client>,
    topic: String,
    timeout: Option<Duration>,
) -> Option<Result<Found, Undelivered>> {
    loop {
        let producer = client.upgrade()?;
        let metadata =
            producer.client().fetch_metadata(Some(&topic), timeout.unwrap_or(METADATA_TIMEOUT));
        if let Some(described) = metadata.as_ref().ok().and_then(|it| it.topics().first()) {
            if let Some(code) = described.error() {
                return Some(Err(Undelivered { topic, code: code.into(), batch: 0 }));
            }
            let (client, count) = (producer.client(), described.partitions().len() as i32);
            let newest = metergate_kafka::newest_timestamp(client, &topic, count, QUESTION_TIMEOUT);
            return Some(Ok((topic, newest)));
        }
        drop(producer);
        timeout.is_none().then(|| std::thread::sleep(METADATA_RETRY))?;
    }
}
