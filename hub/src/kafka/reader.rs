//! Reads every partition of some topics from its beginning, outside any group.

use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, TopicPartitionList};

use super::Consumer;
use super::offsets::{edges, offset_in, partitions};
use crate::config::{Kafka, Topic};

const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Reader {
    consumer: Consumer,
    topics: Vec<Topic>,
    assigned: TopicPartitionList,
    /// Each partition that has yet to reach the end that it had when it was found.
    behind: Vec<(String, i32, i64)>,
}

impl Reader {
    pub(crate) fn new(config: &Kafka, topics: Vec<Topic>) -> anyhow::Result<Self> {
        let properties = [
            // librdkafka needs one to assign partitions. It is neither joined nor committed to.
            ("group.id", &*config.realtime_group),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "4096"),
        ];
        let consumer = super::client(config, &properties)?;
        Ok(Self { consumer, topics, assigned: TopicPartitionList::new(), behind: Vec::new() })
    }

    /// Takes up the partitions that are new, and gives how many there are in all.
    pub(crate) fn discover(&mut self) -> anyhow::Result<usize> {
        let mut new = TopicPartitionList::new();
        for it in partitions(&self.consumer, &self.topics)?.elements() {
            if self.assigned.find_partition(it.topic(), it.partition()).is_none() {
                new.add_partition_offset(it.topic(), it.partition(), Offset::Beginning)?;
            }
        }
        if new.count() > 0 {
            let first = edges(&self.consumer, &new, Offset::Beginning)?;
            let ends = edges(&self.consumer, &new, Offset::End)?;
            self.consumer.incremental_assign(&new)?;
            for it in new.elements() {
                let at = |list| offset_in(list, it.topic(), it.partition());
                self.assigned.add_partition(it.topic(), it.partition());
                if at(&first) < at(&ends) {
                    self.behind.push((it.topic().to_owned(), it.partition(), at(&ends)));
                }
            }
        }
        Ok(self.assigned.count())
    }

    pub(crate) fn has_caught_up(&mut self) -> bool {
        if !self.behind.is_empty()
            && let Ok(positions) = self.consumer.position()
        {
            self.behind.retain(|(topic, part, end)| offset_in(&positions, topic, *part) < *end);
        }
        self.behind.is_empty()
    }

    pub(crate) fn poll(&self) -> Result<Option<BorrowedMessage<'_>>, KafkaError> {
        self.consumer.poll(POLL).transpose()
    }
}
