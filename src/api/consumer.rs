//! Reads every partition of the command topic, on a thread of its own since librdkafka blocks.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use tokio::sync::mpsc;

use crate::config::Kafka;
use crate::throttle::Throttle;

const POLL: Duration = Duration::from_millis(500);
const METADATA_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);
/// How soon a partition that was added is read.
const METADATA_REFRESH: Duration = Duration::from_mins(1);
const READ_AHEAD: usize = 4;

#[derive(Clone)]
pub(super) struct Reader {
    pub(super) config: Kafka,
    pub(super) topic: String,
    /// librdkafka needs one to assign partitions. The group is never joined.
    pub(super) group: String,
    /// Where each partition goes on, if anything of it has been handed over.
    pub(super) offsets: std::collections::HashMap<i32, i64>,
}

impl Reader {
    /// The thread ends when nobody takes the messages any more.
    pub(super) fn spawn(&self) -> std::io::Result<mpsc::Receiver<OwnedMessage>> {
        let (reader, (sender, messages)) = (self.clone(), mpsc::channel(READ_AHEAD));
        std::thread::Builder::new()
            .name("commands".to_owned())
            .spawn(move || reader.run(&sender))?;
        Ok(messages)
    }

    fn run(mut self, messages: &mpsc::Sender<OwnedMessage>) {
        let mut log = Throttle::default();
        while !messages.is_closed() {
            if let Err(error) = self.session(messages, &mut log) {
                log.warn(format_args!("cannot read commands from {}: {error:#}", self.topic));
                std::thread::sleep(RETRY);
            }
        }
    }

    fn session(
        &mut self,
        messages: &mpsc::Sender<OwnedMessage>,
        log: &mut Throttle,
    ) -> anyhow::Result<()> {
        let properties = [
            ("group.id", self.group.as_str()),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "1000"),
            ("queued.max.messages.kbytes", "1024"),
            ("fetch.queue.backoff.ms", "100"),
        ];
        let consumer: BaseConsumer<Quiet> = crate::kafka::client(&self.config, &properties, Quiet)?;
        let (mut assigned, mut next_refresh) = (BTreeSet::new(), Instant::now());
        while !messages.is_closed() {
            if Instant::now() >= next_refresh {
                let refreshed = self.assign(&consumer, &mut assigned);
                next_refresh =
                    Instant::now() + if refreshed.is_ok() { METADATA_REFRESH } else { RETRY };
                if let Err(error) = refreshed {
                    log.warn(format_args!("cannot read commands from {}: {error:#}", self.topic));
                }
            }
            match consumer.poll(POLL) {
                Some(Ok(message)) => {
                    self.offsets.insert(message.partition(), message.offset() + 1);
                    let _ = messages.blocking_send(message.detach());
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => bail!(error),
                Some(Err(error)) => {
                    log.warn(format_args!("reading commands from {}: {error}", self.topic))
                }
                None => {}
            }
        }
        Ok(())
    }

    fn assign(
        &self,
        consumer: &BaseConsumer<Quiet>,
        assigned: &mut BTreeSet<i32>,
    ) -> anyhow::Result<()> {
        let metadata = consumer.fetch_metadata(Some(&self.topic), METADATA_TIMEOUT)?;
        let topic = metadata.topics().first().context("the broker did not describe it")?;
        if let Some(error) = topic.error() {
            bail!(RDKafkaErrorCode::from(error));
        }
        let partitions: BTreeSet<i32> =
            topic.partitions().iter().map(|partition| partition.id()).collect();
        anyhow::ensure!(!partitions.is_empty(), "it has no partitions");
        if partitions != *assigned {
            let mut list = TopicPartitionList::new();
            for partition in &partitions {
                let offset = self
                    .offsets
                    .get(partition)
                    .map_or(Offset::Beginning, |next| Offset::Offset(*next));
                list.add_partition_offset(&self.topic, *partition, offset)?;
            }
            consumer.assign(&list)?;
            tracing::info!(
                "reading commands from {} partitions of {}",
                partitions.len(),
                self.topic
            );
            *assigned = partitions;
        }
        Ok(())
    }
}

/// Errors come out of `poll` as well, where they are throttled.
struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {reason}");
    }
}

impl ConsumerContext for Quiet {}
