//! A member of one of the two consumer groups.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::Consumer;
use crate::config::{Kafka, Topic};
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
    role: Role,
    consumer: Consumer,
    read_failures: Failures,
    commit_failures: Failures,
}

impl Group {
    pub(crate) fn join(config: &Kafka, role: Role) -> anyhow::Result<Self> {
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
        let consumer: Consumer = super::client(config, &properties)?;
        let topics = Vec::from_iter(role.topics(config).iter().map(Topic::subscription));
        consumer.subscribe(&Vec::from_iter(topics.iter().map(String::as_str)))?;
        let (read_failures, commit_failures) = Default::default();
        Ok(Self { role, consumer, read_failures, commit_failures })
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
            match self.consumer.poll(wait) {
                Some(Ok(message)) => {
                    end.get_or_insert_with(|| Instant::now() + self.role.linger());
                    bytes += message.payload_len();
                    batch.push(message.detach());
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(error)?,
                Some(Err(error)) => self.read_failures.note(self.describe("read for"), error),
                None if end.is_none() => self.report(&[]),
                None => {}
            }
        }
        self.read_failures.end(self.describe("read for"));
        self.report(&batch);
        Ok(batch)
    }

    /// Since the last call.
    pub(crate) fn has_rebalanced(&self) -> bool {
        self.consumer.context().has_rebalanced.swap(false, Ordering::Relaxed)
    }

    /// If it fails, as in a rebalance, the batch is only read again.
    pub(crate) fn commit(&mut self, batch: &[OwnedMessage]) {
        let last = batch.iter().map(|it| ((it.topic(), it.partition()), it.offset()));
        let mut offsets = TopicPartitionList::new();
        let committed = HashMap::<_, _>::from_iter(last)
            .into_iter()
            .try_for_each(|((topic, partition), last)| {
                offsets.add_partition_offset(topic, partition, Offset::Offset(last + 1))
            })
            .and_then(|()| self.consumer.commit(&offsets, CommitMode::Sync));
        match committed {
            Ok(()) => self.commit_failures.end(self.describe("commit for")),
            Err(error) => self.commit_failures.note(self.describe("commit for"), error),
        }
    }

    fn report(&self, batch: &[OwnedMessage]) {
        let partitions = self.consumer.assignment().map_or(0, |assigned| assigned.count());
        METRICS.partitions.with_label_values(&[self.role.name()]).set(partitions as i64);
        let oldest = batch.iter().filter_map(|message| message.timestamp().to_millis()).min();
        METRICS.hold(self.role.name(), oldest);
    }

    fn describe(&self, doing: &str) -> String {
        format!("{doing} the {} group", self.role.name())
    }
}
