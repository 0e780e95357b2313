//! Where partitions end, and how far a group has come.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use metergate_kafka::{Events, Right, Settings, TopicIds, describe};
use metergate_text::{Text, text};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::{ANSWER_TIMEOUT, Consumer, Role};
use crate::config::{Kafka, Topic};

const GROUP_REFUSED: RDKafkaErrorCode = RDKafkaErrorCode::GroupAuthorizationFailed;

/// A topic and a partition.
pub(crate) type Place = (String, i32);

pub(crate) struct Reach {
    /// The first offset that the group has yet to commit, of those that the partition holds.
    pub(crate) next: i64,
    pub(crate) end: i64,
    pub(crate) has_committed: bool,
}

impl Reach {
    pub(crate) fn lag(&self) -> i64 {
        (self.end - self.next).max(0)
    }
}

/// It asks about a group without joining it.
pub(crate) struct Offsets {
    consumer: Consumer,
    group: String,
    topics: Vec<Topic>,
}

impl Offsets {
    pub(crate) fn new(config: &Kafka, role: Role) -> anyhow::Result<Self> {
        let properties = [("group.id", role.group(config)), ("enable.auto.commit", "false")];
        let consumer = super::settings(config, &properties).create(Events::default())?;
        Ok(Self { consumer, group: role.group(config).to_owned(), topics: role.topics(config) })
    }

    pub(crate) fn partitions_of(&self, topic: &Topic) -> anyhow::Result<usize> {
        Ok(self.partitions(std::slice::from_ref(topic))?.count())
    }

    /// The topics of this name on which the broker says that the login lacks the right.
    pub(crate) fn lacking(&self, topic: &Topic, right: Right) -> anyhow::Result<Vec<String>> {
        let names = topic_names(&self.partitions(std::slice::from_ref(topic))?);
        let described = describe(self.consumer.client(), &names, ANSWER_TIMEOUT)?;
        let described =
            names.into_iter().zip(described.into_iter().collect::<Result<Vec<_>, _>>()?);
        Ok(described.filter(|(_, it)| it.allows(right) == Some(false)).map(|it| it.0).collect())
    }

    /// Whether one of the group's topics was deleted and made again since `ids` last saw it.
    pub(crate) fn has_remade_topic(&self, ids: &mut TopicIds) -> anyhow::Result<bool> {
        let names = topic_names(&self.partitions(&self.topics)?);
        let described = describe(self.consumer.client(), &names, ANSWER_TIMEOUT)?;
        let found =
            names.iter().zip(&described).filter_map(|(name, it)| Some((name, it.as_ref().ok()?)));
        Ok(found.filter(|(name, description)| ids.is_remade(name, description)).count() > 0)
    }

    pub(crate) fn reaches(&self) -> anyhow::Result<BTreeMap<Place, Reach>> {
        let list = self.partitions(&self.topics)?;
        let first = edges(&self.consumer, &list, Offset::Beginning)?;
        let ends = edges(&self.consumer, &list, Offset::End)?;
        let committed = self.committed(list)?;
        let [first, ends, committed] = [first, ends, committed].map(|it| offsets(&it));
        let reach = |(place, end): (Place, i64)| {
            let [first, committed] =
                [&first, &committed].map(|it| it.get(&place).copied().unwrap_or(0));
            (place, Reach { next: committed.max(first), end, has_committed: committed > 0 })
        };
        Ok(ends.into_iter().map(reach).collect())
    }

    /// Fails if the group has a member that is not this hub's last run. A broker need not tell.
    pub(crate) fn check_alone(&self, config: &Kafka) -> anyhow::Result<()> {
        let own = config
            .sole_client_id
            .as_deref()
            .filter(|_| !Settings::sets(&config.properties.0, "client.id"));
        if let Some(own) = own
            && let Ok(list) =
                self.consumer.fetch_group_list(Some(&self.group), Duration::from_secs(2))
        {
            let mut members = list
                .groups()
                .iter()
                .filter(|it| it.name() == self.group)
                .flat_map(|it| it.members());
            ensure!(members.all(|it| it.client_id() == own), super::group::SECOND_HUB);
        }
        Ok(())
    }

    /// Fixes where a new group begins, so that what arrives while it is still joining is read.
    pub(crate) fn begin_at_the_ends(&self) -> anyhow::Result<()> {
        let list = self.partitions(&self.topics)?;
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

    fn partitions(&self, topics: &[Topic]) -> anyhow::Result<TopicPartitionList> {
        let list = partitions(&self.consumer, topics);
        // Nothing else takes this client's events, which say why a broker does not answer.
        while self.consumer.poll(Duration::from_millis(10)).is_some() {}
        match (list, self.consumer.context().take_error()) {
            (Err(error), Some(cause)) => {
                bail!(text!("{error}: {cause}", "{error}：{cause}", cause = Text::of(cause)))
            }
            (list, _) => list,
        }
    }

    fn committed(&self, list: TopicPartitionList) -> anyhow::Result<TopicPartitionList> {
        if list.count() == 0 {
            return Ok(list);
        }
        let committed = self.consumer.committed_offsets(list, ANSWER_TIMEOUT);
        // A refusal to name the group's coordinator shows as a timeout, and as an event.
        let events = std::iter::from_fn(|| self.consumer.poll(Duration::from_millis(10)));
        let mut errors = committed.clone().err().into_iter().chain(events.filter_map(Result::err));
        if committed.is_err() && errors.any(|it| it.rdkafka_error_code() == Some(GROUP_REFUSED)) {
            bail!(text!(
                "this login needs Read on the group {group}",
                "此账号须有消费组 {group} 的 Read 权限",
                group = self.group
            ));
        }
        committed.context(text!("cannot read its offsets", "无法读取消费位移"))
    }
}

/// Of those of the topics that exist, and that this login may see.
pub(super) fn partitions(
    consumer: &Consumer,
    topics: &[Topic],
) -> anyhow::Result<TopicPartitionList> {
    let metadata = consumer
        .fetch_metadata(None, ANSWER_TIMEOUT)
        .context(text!("no broker answers", "没有 Kafka 节点应答"))?;
    let mut list = TopicPartitionList::new();
    for found in metadata.topics().iter().filter(|it| topics.iter().any(|t| t.covers(it.name()))) {
        for partition in found.partitions() {
            list.add_partition(found.name(), partition.id());
        }
    }
    Ok(list)
}

pub(super) fn topic_names(list: &TopicPartitionList) -> Vec<String> {
    let mut names = Vec::from_iter(list.elements().iter().map(|it| it.topic().to_owned()));
    names.dedup();
    names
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

pub(super) fn places(list: &TopicPartitionList) -> BTreeSet<Place> {
    offsets(list).into_keys().collect()
}

/// 0 for one that has none.
pub(super) fn offsets(list: &TopicPartitionList) -> BTreeMap<Place, i64> {
    list.elements()
        .iter()
        .map(|it| {
            ((it.topic().to_owned(), it.partition()), it.offset().to_raw().unwrap_or(0).max(0))
        })
        .collect()
}

/// 0 if it has none.
pub(super) fn offset_in(list: &TopicPartitionList, topic: &str, partition: i32) -> i64 {
    list.find_partition(topic, partition).and_then(|it| it.offset().to_raw()).unwrap_or(0).max(0)
}
