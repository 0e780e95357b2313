//! A member of one of the two consumer groups.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use metergate_kafka::{Cursors, Events, Position};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{ANSWER_TIMEOUT, Consumer};
use crate::config::{Kafka, Topic};
use crate::message::ingest_ts;
use crate::metrics::METRICS;
use crate::stop::{Failures, Stop};

const MAX_BATCH_MESSAGES: usize = 2000;
const MAX_BATCH_BYTES: usize = 1 << 20;
const IDLE_WAKE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Realtime,
    Persistence,
}

impl Role {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Realtime => "realtime",
            Self::Persistence => "persistence",
        }
    }

    pub(super) fn group(self, config: &Kafka) -> &str {
        match self {
            Self::Realtime => &config.realtime_group,
            Self::Persistence => &config.persistence_group,
        }
    }

    pub(super) fn topics(self, config: &Kafka) -> Vec<Topic> {
        let status = config.status_topic.iter().filter(|_| self == Self::Realtime);
        [&config.raw_topic].into_iter().chain(&config.event_topic).chain(status).cloned().collect()
    }

    /// How long a batch waits for more, once it has begun.
    fn linger(self) -> Duration {
        Duration::from_millis(if self == Self::Realtime { 10 } else { 100 })
    }
}

pub(crate) struct Group {
    config: Kafka,
    role: Role,
    consumer: Consumer,
    /// For the persistence group. The realtime group wants only what is newest.
    cursors: Option<Cursors>,
    /// Setting it replaces the client, as a topic that was made again calls for.
    pub(crate) must_rejoin: Arc<AtomicBool>,
    has_rebalanced: bool,
    commit_failures: Failures,
}

impl Group {
    pub(crate) fn join(config: &Kafka, role: Role) -> anyhow::Result<Self> {
        Ok(Self {
            config: config.clone(),
            role,
            consumer: Self::subscribe(config, role)?,
            cursors: (role == Role::Persistence).then(Cursors::default),
            must_rejoin: Arc::default(),
            has_rebalanced: false,
            commit_failures: Failures::default(),
        })
    }

    fn subscribe(config: &Kafka, role: Role) -> anyhow::Result<Consumer> {
        let is_realtime = role == Role::Realtime;
        let properties = [
            ("group.id", role.group(config)),
            ("auto.offset.reset", if is_realtime { "latest" } else { "earliest" }),
            ("enable.auto.commit", if is_realtime { "true" } else { "false" }),
            ("auto.commit.interval.ms", "1000"),
            // How long a killed instance's partitions go unread.
            ("session.timeout.ms", "10000"),
            ("heartbeat.interval.ms", "1000"),
            ("fetch.wait.max.ms", "50"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "16384"),
        ];
        let consumer: Consumer = super::settings(config, &properties).create(Events::default())?;
        let topics = Vec::from_iter(role.topics(config).iter().map(Topic::subscription));
        consumer.subscribe(&Vec::from_iter(topics.iter().map(String::as_str)))?;
        Ok(consumer)
    }

    /// Waits for at least one message.
    pub(crate) fn next_batch(&mut self, stop: &Stop) -> anyhow::Result<Vec<OwnedMessage>> {
        let (mut batch, mut bytes, mut end) = (Vec::new(), 0, None::<Instant>);
        while batch.len() < MAX_BATCH_MESSAGES && bytes < MAX_BATCH_BYTES {
            let wait = match end {
                Some(end) if end <= Instant::now() => break,
                Some(end) => end.saturating_duration_since(Instant::now()),
                None => stop.check().map(|()| IDLE_WAKE)?,
            };
            if end.is_none() && self.must_rejoin.swap(false, Ordering::Relaxed) {
                let what = self.describe("rejoin");
                self.consumer = stop.retry(what, || Self::subscribe(&self.config, self.role))?;
                self.cursors.as_mut().map(std::mem::take);
            }
            match self.poll(wait)? {
                Some(message) => {
                    end.get_or_insert_with(|| Instant::now() + self.role.linger());
                    bytes += message.payload().map_or(0, <[u8]>::len);
                    batch.push(message);
                }
                None if end.is_none() => self.report(&[]),
                None => {}
            }
        }
        self.report(&batch);
        Ok(batch)
    }

    fn poll(&mut self, wait: Duration) -> anyhow::Result<Option<OwnedMessage>> {
        self.cursors.iter_mut().for_each(|cursors| cursors.seek(&self.consumer));
        let message = match self.consumer.poll(wait) {
            Some(Ok(message)) => Some(message.detach()),
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(error)?,
            Some(Err(_)) | None => {
                super::log_events(&self.consumer);
                None
            }
        };
        if self.consumer.context().take_rebalance() {
            self.has_rebalanced = true;
            if let Err(error) = self.load_positions() {
                super::log_error(format_args!("{}: {error}", self.describe("no offsets for")));
                self.must_rejoin.store(true, Ordering::Relaxed);
            }
        }
        let Some(cursors) = &mut self.cursors else { return Ok(message) };
        cursors.steer(&self.consumer);
        let is_trusted = !self.must_rejoin.load(Ordering::Relaxed);
        Ok(message.filter(|message| is_trusted && cursors.accept(message)))
    }

    /// Of the partitions that this instance has now.
    fn load_positions(&mut self) -> Result<(), KafkaError> {
        let Some(cursors) = &mut self.cursors else { return Ok(()) };
        *cursors = Cursors::default();
        let assigned = self.consumer.assignment()?;
        if assigned.count() == 0 {
            return Ok(());
        }
        for it in self.consumer.committed_offsets(assigned, ANSWER_TIMEOUT)?.elements() {
            it.error()?;
            if let Offset::Offset(next) = it.offset() {
                cursors.resume(it.topic(), it.partition(), Position::stored(next, it.metadata()));
            }
        }
        Ok(())
    }

    /// Since the last call.
    pub(crate) fn has_rebalanced(&mut self) -> bool {
        std::mem::take(&mut self.has_rebalanced)
    }

    /// Of the batch that was last given. If it fails, as in a rebalance, that is only read again.
    pub(crate) fn commit(&mut self, batch: &[OwnedMessage]) {
        match self.commit_positions(batch) {
            Ok(()) => self.commit_failures.end(self.describe("commit for")),
            Err(error) => self.commit_failures.note(self.describe("commit for"), error),
        }
    }

    fn commit_positions(&self, batch: &[OwnedMessage]) -> Result<(), KafkaError> {
        let mut offsets = TopicPartitionList::new();
        let read = HashSet::<_>::from_iter(batch.iter().map(|it| (it.topic(), it.partition())));
        for (topic, partition) in read {
            if let Some(position) =
                self.cursors.as_ref().and_then(|it| it.position(topic, partition))
                && let Some(next) = position.next_offset()
            {
                let mut entry = offsets.add_partition(topic, partition);
                entry.set_offset(Offset::Offset(next))?;
                entry.set_metadata(position.to_string());
            }
        }
        if offsets.count() == 0 { Ok(()) } else { self.consumer.commit(&offsets, CommitMode::Sync) }
    }

    fn report(&self, batch: &[OwnedMessage]) {
        let partitions = self.consumer.assignment().map_or(0, |assigned| assigned.count());
        METRICS.partitions.with_label_values(&[self.role.name()]).set(partitions as i64);
        let stamped = batch.iter().filter_map(|message| message.timestamp().to_millis()).min();
        // Gateways give their messages no timestamp.
        let first = || batch.first().map(|it| ingest_ts(it.payload().unwrap_or_default()));
        METRICS.hold(self.role.name(), stamped.or_else(first));
    }

    fn describe(&self, doing: &str) -> String {
        format!("{doing} the {} group", self.role.name())
    }
}
