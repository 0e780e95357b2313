//! Reads messages again by their offsets.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::ensure;
use metergate_kafka::Events;
use metergate_text::text;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{ANSWER_TIMEOUT, Consumer, Place};
use crate::config::Kafka;
use crate::stop::Stop;

const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub(crate) struct Rereader(Consumer);

impl Rereader {
    pub(crate) fn new(config: &Kafka) -> anyhow::Result<Self> {
        let properties = [
            // librdkafka assigns nothing without one. It is neither joined nor committed to.
            ("group.id", &*config.realtime_group),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "50"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "4096"),
        ];
        Ok(Self(super::settings(config, &properties).create(Events::default())?))
    }

    /// Up to the end that the partition has now.
    pub(crate) fn read(
        &self,
        (topic, partition): &Place,
        offsets: RangeInclusive<i64>,
        stop: &Stop,
        mut take: impl FnMut(OwnedMessage) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (held_from, end) = self.0.fetch_watermarks(topic, *partition, ANSWER_TIMEOUT)?;
        let (mut next, last) = (held_from.max(*offsets.start()), (end - 1).min(*offsets.end()));
        let (mut list, mut heard) = (TopicPartitionList::new(), Instant::now());
        list.add_partition_offset(topic, *partition, Offset::Offset(next))?;
        self.0.assign(&list)?;
        while next <= last {
            stop.check()?;
            ensure!(
                heard.elapsed() < LONGEST_SILENCE,
                text!("the broker has stopped answering", "Kafka 不再应答")
            );
            match self.0.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    next = message.offset() + 1;
                    if offsets.contains(&message.offset()) {
                        take(message.detach())?;
                    }
                    heard = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(_))) => break,
                Some(Err(_)) | None => super::log_events(&self.0),
            }
        }
        Ok(self.0.unassign()?)
    }
}
