//! Reads topics up to where they end at present.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use metergate_kafka::Events;
use metergate_text::{Text, text};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::kafka::Kafka;

const NOT_ALLOWED: RDKafkaErrorCode = RDKafkaErrorCode::TopicAuthorizationFailed;
const POLL: Duration = Duration::from_millis(200);

pub(super) struct Source {
    config: Kafka,
    consumer: BaseConsumer<Events>,
    patience: Duration,
}

/// The offsets of one partition from `next` to before `end`.
#[derive(Clone)]
pub(super) struct Stretch {
    pub(super) topic: String,
    partition: i32,
    pub(super) next: i64,
    pub(super) end: i64,
}

impl Source {
    /// It gives up on a broker that is silent for `patience`.
    pub(super) fn new(config: &Kafka, patience: Duration) -> anyhow::Result<Self> {
        let properties = [
            // librdkafka needs one to assign partitions. The group is never joined.
            ("group.id", "metergate-audit"),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "8192"),
        ];
        let consumer = crate::kafka::settings(config, &properties).create(Events::default())?;
        Ok(Self { config: config.clone(), consumer, patience })
    }

    /// All that the topics hold.
    pub(super) fn stretches(&self, topics: &[String]) -> anyhow::Result<Vec<Stretch>> {
        let mut stretches = Vec::new();
        for topic in topics {
            let metadata = self.consumer.fetch_metadata(Some(topic), self.patience);
            let metadata = metadata.map_err(|error| self.unreachable(error))?;
            let described = metadata
                .topics()
                .first()
                .context(text!("the broker described no topic", "Kafka 未返回主题信息"))?;
            if let Some(error) = described.error() {
                bail!(text!(
                    "topic {topic}: {error}",
                    "主题 {topic}：{error}",
                    error = RDKafkaErrorCode::from(error)
                ));
            }
            for partition in described.partitions().iter().map(|it| it.id()) {
                stretches.push(self.bounds(topic, partition)?);
            }
        }
        Ok(stretches)
    }

    /// What has been added to a partition since.
    pub(super) fn after(&self, stretch: &Stretch) -> anyhow::Result<Stretch> {
        Ok(Stretch { next: stretch.end, ..self.bounds(&stretch.topic, stretch.partition)? })
    }

    /// Hands over each message with the index of its stretch.
    pub(super) fn read(
        &self,
        stretches: &[Stretch],
        mut take: impl FnMut(usize, &BorrowedMessage<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let unread = stretches.iter().enumerate().filter(|(_, it)| it.next < it.end);
        let mut unread: HashMap<_, _> =
            unread.map(|(index, it)| ((it.topic.as_str(), it.partition), index)).collect();
        let mut assignment = TopicPartitionList::new();
        for (&(topic, partition), &index) in &unread {
            assignment.add_partition_offset(
                topic,
                partition,
                Offset::Offset(stretches[index].next),
            )?;
        }
        self.consumer.assign(&assignment)?;
        let mut last_activity = Instant::now();
        while !unread.is_empty() {
            match self.consumer.poll(POLL) {
                Some(Ok(message)) => {
                    let found = unread.get_key_value(&(message.topic(), message.partition()));
                    let Some((_, &index)) = found else { continue };
                    let Stretch { topic, partition, end, .. } = &stretches[index];
                    if message.offset() < *end {
                        take(index, &message)?;
                    }
                    if message.offset() + 1 >= *end {
                        unread.remove(&(topic.as_str(), *partition));
                    }
                    last_activity = Instant::now();
                }
                // The last offsets may hold no message, as after a transaction's marker.
                Some(Err(KafkaError::PartitionEOF(ended))) => {
                    let positions = self.consumer.position()?;
                    unread.retain(|&(topic, partition), index| {
                        let at = positions.find_partition(topic, partition).map(|it| it.offset());
                        partition != ended
                            || at.and_then(Offset::to_raw) < Some(stretches[*index].end)
                    });
                }
                Some(Err(error)) if error.rdkafka_error_code() == Some(NOT_ALLOWED) => {
                    bail!(text!(
                        "{NOT_ALLOWED}; this login needs Read on the topic",
                        "{NOT_ALLOWED}；此账号需要该主题的 Read 权限"
                    ));
                }
                Some(Err(_)) | None => {}
            }
            ensure!(
                last_activity.elapsed() < self.patience,
                self.unreachable(text!("it is silent", "无应答"))
            );
        }
        Ok(self.consumer.unassign()?)
    }

    fn bounds(&self, topic: &str, partition: i32) -> anyhow::Result<Stretch> {
        let bounds = self.consumer.fetch_watermarks(topic, partition, self.patience);
        let (next, end) = bounds.map_err(|error| self.unreachable(error))?;
        Ok(Stretch { topic: topic.to_owned(), partition, next, end })
    }

    fn unreachable(&self, error: impl std::fmt::Display) -> anyhow::Error {
        // Polling is what runs the callback.
        (0..8).for_each(|_| drop(self.consumer.poll(Duration::ZERO)));
        let first = self.consumer.context().take_error();
        // The group is never joined, so no right to it is needed.
        let first = first.filter(|it| it.code != Some(RDKafkaErrorCode::GroupAuthorizationFailed));
        let cause = first.map_or(Text::of(&error), |it| crate::kafka::explain(&self.config, &it));
        anyhow::anyhow!(text!("cannot read from the broker: {cause}", "无法从 Kafka 读取：{cause}"))
    }
}
