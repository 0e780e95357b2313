//! Where partitions end, and how far a group has come.

use anyhow::Context;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::{Offset, TopicPartitionList};

use super::{ANSWER_TIMEOUT, Consumer, Role};
use crate::config::{Kafka, Topic};

/// It asks about a group without joining it.
pub(crate) struct Offsets {
    consumer: Consumer,
    topics: Vec<Topic>,
}

impl Offsets {
    pub(crate) fn new(config: &Kafka, role: Role) -> anyhow::Result<Self> {
        let properties = [("group.id", role.group(config)), ("enable.auto.commit", "false")];
        Ok(Self { consumer: super::client(config, &properties)?, topics: role.topics(config) })
    }

    pub(crate) fn partitions_of(&self, topic: &Topic) -> anyhow::Result<usize> {
        Ok(partitions(&self.consumer, std::slice::from_ref(topic))?.count())
    }

    pub(crate) fn lag(&self) -> anyhow::Result<i64> {
        let list = partitions(&self.consumer, &self.topics);
        // Nothing else takes this client's events, which log why a broker does not answer.
        while self.consumer.poll(std::time::Duration::from_millis(10)).is_some() {}
        let list = list?;
        let first = edges(&self.consumer, &list, Offset::Beginning)?;
        let ends = edges(&self.consumer, &list, Offset::End)?;
        let committed = self.committed(list)?;
        let behind = ends.elements().into_iter().map(|end| {
            let at = |list| offset_in(list, end.topic(), end.partition());
            (at(&ends) - at(&committed).max(at(&first))).max(0)
        });
        Ok(behind.sum())
    }

    /// Fixes where a new group begins, so that what arrives while it is still joining is read.
    pub(crate) fn begin_at_the_ends(&self) -> anyhow::Result<()> {
        let list = partitions(&self.consumer, &self.topics)?;
        let mut new = TopicPartitionList::new();
        for it in
            self.committed(list)?.elements().iter().filter(|it| it.offset() == Offset::Invalid)
        {
            new.add_partition(it.topic(), it.partition());
        }
        if new.count() > 0 {
            self.consumer.commit(&edges(&self.consumer, &new, Offset::End)?, CommitMode::Sync)?;
        }
        Ok(())
    }

    fn committed(&self, list: TopicPartitionList) -> anyhow::Result<TopicPartitionList> {
        if list.count() == 0 {
            return Ok(list);
        }
        self.consumer.committed_offsets(list, ANSWER_TIMEOUT).context("cannot read its offsets")
    }
}

/// Of those of the topics that exist, and that this login may see.
pub(super) fn partitions(
    consumer: &Consumer,
    topics: &[Topic],
) -> anyhow::Result<TopicPartitionList> {
    let metadata = consumer.fetch_metadata(None, ANSWER_TIMEOUT).context("no broker answers")?;
    let mut list = TopicPartitionList::new();
    for found in metadata.topics().iter().filter(|it| topics.iter().any(|t| t.covers(it.name()))) {
        for partition in found.partitions() {
            list.add_partition(found.name(), partition.id());
        }
    }
    Ok(list)
}

/// Each partition's offset at its beginning or its end.
pub(super) fn edges(
    consumer: &Consumer,
    list: &TopicPartitionList,
    edge: Offset,
) -> anyhow::Result<TopicPartitionList> {
    let mut list = list.clone();
    if list.count() == 0 {
        return Ok(list);
    }
    list.set_all_offsets(edge)?;
    let edges = consumer.offsets_for_times(list, ANSWER_TIMEOUT)?;
    edges.elements().iter().try_for_each(|edge| edge.error())?;
    Ok(edges)
}

/// 0 if it has none.
pub(super) fn offset_in(list: &TopicPartitionList, topic: &str, partition: i32) -> i64 {
    list.find_partition(topic, partition).and_then(|it| it.offset().to_raw()).unwrap_or(0).max(0)
}
