//! Questions to the cluster that the rdkafka crate has no call for. Each works on any kind of client,
//! and needs only the right to describe the topic. The public ones block.
#![expect(unsafe_code, reason = "the rdkafka crate does not wrap these calls")]

use std::collections::BTreeSet;
use std::ffi::CString;
use std::iter::once;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use metergate_text::text;
use rdkafka::bindings::{self as native, rd_kafka_AclOperation_t as Operation};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use crate::request::{Answer, NO_ANSWER, Owned, Request};

/// In place of a time, it asks for the message with the highest timestamp.
const MAX_TIMESTAMP: i64 = -3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Right {
    Read = Operation::RD_KAFKA_ACL_OPERATION_READ as u32,
    Write = Operation::RD_KAFKA_ACL_OPERATION_WRITE as u32,
    DescribeConfigs = Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS as u32,
}

#[derive(PartialEq, Eq)]
pub struct Description {
    /// A topic that is deleted and made again has another. It is 0 before Kafka 2.8.
    pub id: [i64; 2],
    pub partitions: i32,
    /// The brokers that lead its partitions.
    pub(crate) leaders: BTreeSet<i32>,
    operations: Option<Vec<u32>>,
}

impl Description {
    /// Whether this login has the right. `None` if the broker does not tell.
    pub fn allows(&self, right: Right) -> Option<bool> {
        self.operations.as_ref().map(|operations| operations.contains(&(right as u32)))
    }
}

/// The broker has answered, and will not serve this topic.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", text!("topic {topic}: {code}", "主题 {topic}：{code}"))]
pub struct TopicError {
    pub topic: String,
    pub code: RDKafkaErrorCode,
}

/// One entry for each topic, in their order.
pub type Descriptions = Vec<Result<Description, TopicError>>;

/// No topic may come twice.
pub fn describe<C: ClientContext>(
    client: &Client<C>,
    topics: &[String],
    timeout: Duration,
) -> anyhow::Result<Descriptions> {
    let Some(first) = topics.first() else { return Ok(Vec::new()) };
    let broker = broker_to_ask(client, first, timeout)?;
    descriptions(topics, &ask_to_describe(client, broker, topics, timeout)?.wait()?)
}

/// It does not block. The request has to be dropped before the client.
pub(crate) fn ask_to_describe<C: ClientContext>(
    client: &Client<C>,
    broker: i32,
    topics: &[String],
    timeout: Duration,
) -> anyhow::Result<Request> {
    let names = topics.iter().map(|name| CString::new(&**name)).collect::<Result<Vec<_>, _>>()?;
    let mut pointers = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
    // SAFETY: librdkafka copies the names.
    unsafe {
        let collection = Owned(
            native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len()),
            native::rd_kafka_TopicCollection_destroy,
        );
        Request::send(client, timeout, |options, queue| {
            // These refuse only values that are out of range.
            native::rd_kafka_AdminOptions_set_broker(options, broker, [0].as_mut_ptr(), 1);
            native::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
            native::rd_kafka_DescribeTopics(client.native_ptr(), collection.0, options, queue);
        })
    }
}

/// Reads the answer to `ask_to_describe`.
pub(crate) fn descriptions(topics: &[String], answer: &Answer) -> anyhow::Result<Descriptions> {
    // SAFETY: all that is read belongs to `answer`, which outlives the reading. An answer without an
    // error is of the kind that was asked for.
    unsafe {
        let result = native::rd_kafka_event_DescribeTopics_result(answer.0);
        let described = array(|count| native::rd_kafka_DescribeTopics_result_topics(result, count));
        let described = described.unwrap_or_default();
        ensure!(
            described.len() == topics.len(),
            text!("the broker described no topic", "Kafka 未返回主题信息")
        );
        let read = |(topic, &described): (&String, _)| {
            let error = native::rd_kafka_TopicDescription_error(described);
            if !error.is_null() {
                let code = native::rd_kafka_error_code(error).into();
                return Err(TopicError { topic: topic.clone(), code });
            }
            let id = native::rd_kafka_TopicDescription_topic_id(described);
            let partitions =
                array(|count| native::rd_kafka_TopicDescription_partitions(described, count));
            let partitions = partitions.unwrap_or_default();
            let leaders =
                partitions.iter().map(|&it| native::rd_kafka_TopicPartitionInfo_leader(it));
            let leaders = leaders.filter(|it| !it.is_null()).map(|it| native::rd_kafka_Node_id(it));
            let operations = array(|count| {
                native::rd_kafka_TopicDescription_authorized_operations(described, count).cast()
            });
            Ok(Description {
                id: [
                    native::rd_kafka_Uuid_most_significant_bits(id),
                    native::rd_kafka_Uuid_least_significant_bits(id),
                ],
                partitions: partitions.len() as i32,
                leaders: leaders.filter(|id| *id >= 0).collect(),
                operations: operations.map(<[u32]>::to_vec),
            })
        };
        Ok(topics.iter().zip(described).map(read).collect())
    }
}

/// librdkafka would ask the controller. That takes one more connection, and not every cluster names
/// one.
fn broker_to_ask<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout: Duration,
) -> anyhow::Result<i32> {
    let cluster = client.fetch_metadata(Some(topic), timeout).ok().context(NO_ANSWER)?;
    let leaders = cluster.topics().iter().flat_map(|it| it.partitions()).map(|it| it.leader());
    let others = cluster.brokers().iter().map(|it| it.id());
    let mut choices = once(cluster.orig_broker_id()).chain(leaders).chain(others);
    choices
        .find(|id| *id >= 0)
        .context(text!("the cluster names no broker", "集群未给出任何 broker"))
}

/// The highest timestamp in the topic, in Unix ms. `None` if no message there has one.
pub fn newest_timestamp<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    partitions: i32,
    timeout: Duration,
) -> anyhow::Result<Option<i64>> {
    let mut list = TopicPartitionList::new();
    (0..partitions).for_each(|partition| _ = list.add_partition(topic, partition));
    // SAFETY: the list has `cnt` elements. `Offset` cannot express this value.
    unsafe {
        let list = &mut *list.ptr();
        (0..list.cnt as usize).for_each(|at| (*list.elems.add(at)).offset = MAX_TIMESTAMP);
    }
    Ok(list_timestamps(client, &list, timeout)?.into_iter().max().filter(|ts| *ts >= 0))
}

/// The smallest exchange that shows a broker at work: about 60 bytes each way.
pub fn ping<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout: Duration,
) -> anyhow::Result<()> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::End)?;
    list_timestamps(client, &list, timeout).map(drop)
}

fn list_timestamps<C: ClientContext>(
    client: &Client<C>,
    list: &TopicPartitionList,
    timeout: Duration,
) -> anyhow::Result<Vec<i64>> {
    // SAFETY: as in `descriptions`.
    unsafe {
        let answer = Request::send(client, timeout, |options, queue| {
            native::rd_kafka_ListOffsets(client.native_ptr(), list.ptr(), options, queue);
        })?
        .wait()?;
        let result = native::rd_kafka_event_ListOffsets_result(answer.0);
        let found = array(|count| native::rd_kafka_ListOffsets_result_infos(result, count));
        let read = |&found| {
            let partition = native::rd_kafka_ListOffsetsResultInfo_topic_partition(found);
            match RDKafkaErrorCode::from((*partition).err) {
                // librdkafka reports no error for a partition whose leader has not answered.
                RDKafkaErrorCode::NoError
                    if Offset::from_raw((*partition).offset) == Offset::Invalid =>
                {
                    bail!(NO_ANSWER)
                }
                RDKafkaErrorCode::NoError => {
                    Ok(native::rd_kafka_ListOffsetsResultInfo_timestamp(found))
                }
                code => Err(code.into()),
            }
        };
        found.unwrap_or_default().iter().map(read).collect()
    }
}

/// # Safety
/// `get` gives null, or an array that outlives `'a` and whose length it has stored.
unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *const T) -> Option<&'a [T]> {
    let mut count = 0;
    let first = get(&raw mut count);
    // SAFETY: by the caller's word.
    (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count) })
}
