//! Reads every partition of some topics from its beginning, outside any group.

use std::collections::HashMap;
use std::time::Duration;

use metergate_kafka::{ClientError, Cursors, PartitionReader};
use rdkafka::Offset;
use rdkafka::message::OwnedMessage;

use super::ANSWER_TIMEOUT;
use super::offsets::{edges, offset_in, offsets, partitions, topic_names};
use crate::config::{Kafka, Topic};

const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Reader {
    reader: PartitionReader,
    topics: Vec<Topic>,
    /// Each partition that has yet to reach the end that it had at the first `discover`.
    behind: Option<Vec<(String, i32, i64)>>,
}

impl Reader {
    pub(crate) fn new(config: &Kafka, topics: Vec<Topic>) -> Self {
        let properties = [
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "4096"),
        ];
        let reader = PartitionReader::new(super::settings(config, &properties), Cursors::default());
        Self { reader, topics, behind: None }
    }

    /// Takes up the partitions that are new, and gives how many there are in all.
    pub(crate) fn discover(&mut self) -> anyhow::Result<usize> {
        let all = partitions(self.reader.consumer()?, &self.topics)?;
        if let Some(refused) = self.reader.follow(&topic_names(&all), ANSWER_TIMEOUT)?.pop() {
            return Err(refused.into());
        }
        if !self.has_caught_up() {
            let consumer = self.reader.consumer()?;
            let first = edges(consumer, &all, Offset::Beginning)?;
            let ends = edges(consumer, &all, Offset::End)?;
            let behind = self.behind.get_or_insert_with(|| {
                let all = all.elements().into_iter();
                all.map(|it| (it.topic().to_owned(), it.partition(), i64::MAX)).collect()
            });
            // A partition may have become shorter, at either end.
            behind.retain_mut(|(topic, partition, end)| {
                *end = offset_in(&ends, topic, *partition).min(*end);
                offset_in(&first, topic, *partition) < *end
            });
        }
        Ok(all.count())
    }

    /// By partition, for a reader of one topic.
    pub(crate) fn first_offsets(&mut self) -> anyhow::Result<HashMap<i32, i64>> {
        let consumer = self.reader.consumer()?;
        let first = edges(consumer, &partitions(consumer, &self.topics)?, Offset::Beginning)?;
        Ok(offsets(&first).into_iter().map(|(place, offset)| (place.1, offset)).collect())
    }

    pub(crate) fn has_caught_up(&mut self) -> bool {
        let Some(behind) = &mut self.behind else { return false };
        behind.retain(|(topic, partition, end)| self.reader.next_offset(topic, *partition) < *end);
        behind.is_empty()
    }

    pub(crate) fn poll(&mut self) -> Result<Option<OwnedMessage>, ClientError> {
        self.reader.poll(POLL)
    }
}
