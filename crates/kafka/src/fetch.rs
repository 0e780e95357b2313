//! Fetching that the rdkafka crate has no call for.
#![expect(unsafe_code, reason = "the rdkafka crate does not wrap these calls")]

use std::ffi::CString;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, ensure};
use metergate_text::text;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList, bindings as native};

use crate::Events;
use crate::request::{Owned, Request};

/// A consumer without a group. rdkafka's `assign` needs one, and a login that may not describe that
/// group asks for its coordinator twice a second, for ever.
pub(crate) struct Fetcher {
    /// These two are before the consumer, so that they are dropped first.
    pub(crate) request: Option<Request>,
    started: Vec<(Owned<native::rd_kafka_topic_t>, i32)>,
    pub(crate) consumer: BaseConsumer<Events>,
    wait: Option<Duration>,
}

// SAFETY: librdkafka lets any thread use a topic's handle, or a queue.
unsafe impl Send for Fetcher {}

impl Fetcher {
    /// The consumer must have no `group.id`.
    pub(crate) fn new(consumer: BaseConsumer<Events>) -> Self {
        Self { request: None, started: Vec::new(), consumer, wait: None }
    }

    /// Replaces `fetch.wait.max.ms`, from the next fetch on.
    pub(crate) fn set_wait(&mut self, wait: Duration) {
        if self.wait.replace(wait) == Some(wait) {
            return;
        }
        let value = format!("{}\0", wait.as_millis());
        // SAFETY: both strings end in a NUL. librdkafka does not offer to change a live client, but
        // this stores one aligned `int`, which its threads read anew for each fetch and never write.
        // Check that in `rd_kafka_broker_fetch_toppars` when librdkafka is upgraded.
        unsafe {
            let settings = native::rd_kafka_conf(self.consumer.client().native_ptr()).cast_mut();
            let (name, value) = (c"fetch.wait.max.ms".as_ptr(), value.as_ptr().cast());
            native::rd_kafka_conf_set(settings, name, value, [0].as_mut_ptr(), 1);
        }
    }

    /// The partition's messages come out of the consumer's `poll` from now on.
    pub(crate) fn start(&mut self, topic: &str, partition: i32, at: Offset) -> anyhow::Result<()> {
        let (client, name) = (self.consumer.client().native_ptr(), CString::new(topic)?);
        let at = at.to_raw().context(text!("the offset is negative", "偏移量为负"))?;
        let last_error = || RDKafkaErrorCode::from(unsafe { native::rd_kafka_last_error() });
        // SAFETY: the client outlives the topic's handle, which `drop` destroys after the stop.
        unsafe {
            let handle = native::rd_kafka_topic_new(client, name.as_ptr(), std::ptr::null_mut());
            ensure!(!handle.is_null(), last_error());
            let handle = Owned(handle, native::rd_kafka_topic_destroy);
            let queue =
                Owned(native::rd_kafka_queue_get_main(client), native::rd_kafka_queue_destroy);
            let outcome = native::rd_kafka_consume_start_queue(handle.0, partition, at, queue.0);
            ensure!(outcome == 0, last_error());
            self.started.push((handle, partition));
        }
        Ok(())
    }

    /// After the last message that was polled, and any transaction markers that follow it.
    pub(crate) fn next_offset(&self, topic: &str, partition: i32) -> Option<i64> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        // SAFETY: the client and the list are live, and the call only fills in the list.
        unsafe { native::rd_kafka_position(self.consumer.client().native_ptr(), list.ptr()) };
        list.find_partition(topic, partition)?.offset().to_raw().filter(|it| *it >= 0)
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        for (handle, partition) in &self.started {
            // SAFETY: the handle is live, and this partition was started on it.
            unsafe { native::rd_kafka_consume_stop(handle.0, *partition) };
        }
    }
}

/// The offsets that a partition held at the last fetch. It asks the broker nothing.
pub(crate) fn held_offsets(
    consumer: &BaseConsumer<Events>,
    topic: &str,
    partition: i32,
) -> Option<Range<i64>> {
    let (client, name) = (consumer.client().native_ptr(), CString::new(topic).ok()?);
    let (mut first, mut end) = (-1, -1);
    // SAFETY: the client is live, and the call only fills in the two numbers.
    unsafe {
        let (first, end) = (&raw mut first, &raw mut end);
        native::rd_kafka_get_watermark_offsets(client, name.as_ptr(), partition, first, end);
    }
    (end >= 0).then_some(first..end)
}
