//! Sends records for a tool, apart from any agent and its checkpoint.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use metergate_text::{Text, text};

use super::isolate_rejected::LONGEST_RUN;
use super::pacer::Pacer;
use super::producer::{Connector, Message, Producer};
use super::reports::Reports;
use super::timestamps::MOST_REFUSALS;
use super::undelivered::Undelivered;
use crate::kafka::Kafka;

/// A person is waiting, so a broker that is silent for this long ends the work.
const PATIENCE: Duration = Duration::from_secs(30);
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct Resender {
    connector: Connector,
    /// `None` until there is something to send, and after a failure.
    producer: Option<Producer>,
    pacer: Pacer,
    /// Each with its seq, topic, key and value.
    batch: Vec<(u64, String, String, Vec<u8>)>,
    batch_bytes: usize,
    batches: usize,
    rejected_in_a_row: usize,
    pub(crate) acked: u64,
    pub(crate) rejected: u64,
}

impl Resender {
    pub(crate) fn new(config: &Kafka) -> Self {
        Self {
            connector: Connector::new(config),
            producer: None,
            pacer: Pacer::new(config.max_bandwidth),
            batch: Vec::new(),
            batch_bytes: 0,
            batches: 0,
            rejected_in_a_row: 0,
            acked: 0,
            rejected: 0,
        }
    }

    pub(crate) fn use_topics_of(&mut self, config: &Kafka) -> anyhow::Result<()> {
        if config.record_topics() != self.connector.topics {
            self.flush()?;
            self.connector = self.connector.for_topics(config.record_topics());
            self.producer = None;
        }
        Ok(())
    }

    pub(crate) fn send(&mut self, seq: u64, message: Message<'_>) -> anyhow::Result<()> {
        self.batch_bytes += message.value.len();
        self.batch.push((seq, message.topic.to_owned(), message.key, message.value));
        let is_full = self.batch_bytes >= BATCH_BYTES.min(self.pacer.batch_bytes());
        if is_full { self.flush() } else { Ok(()) }
    }

    /// Waits until everything is acked. A record that the broker rejects alone is named and skipped.
    pub(crate) fn flush(&mut self) -> anyhow::Result<()> {
        let (seqs, (topics, contents)): (Vec<_>, (Vec<_>, Vec<_>)) = self
            .batch
            .drain(..)
            .map(|(seq, topic, key, value)| (seq, (topic, (key, value))))
            .unzip();
        let messages = topics.iter().zip(contents);
        let messages: Vec<_> =
            messages.map(|(topic, (key, value))| Message { topic, key, value }).collect();
        self.batch_bytes = 0;
        if messages.is_empty() || self.deliver(&messages)?.is_none() {
            return Ok(());
        }
        // What is left of the batch must not be counted among the acks that follow.
        self.producer = None;
        for (seq, alone) in seqs.iter().zip(messages.chunks(1)) {
            if let Some(rejection) = self.deliver(alone)? {
                tracing::warn!("seq {seq} is skipped: {rejection}");
                (self.rejected, self.rejected_in_a_row) =
                    (self.rejected + 1, self.rejected_in_a_row + 1);
                let run = text!(
                    "the broker rejects {LONGEST_RUN} records in a row",
                    "Kafka 连续拒收 {LONGEST_RUN} 条记录"
                );
                ensure!(self.rejected_in_a_row < LONGEST_RUN, self.so_far().because(run));
            }
        }
        Ok(())
    }

    /// `None` once all are acked.
    fn deliver(&mut self, messages: &[Message<'_>]) -> anyhow::Result<Option<Undelivered>> {
        let is_for_its_time =
            |it: &anyhow::Error| it.downcast_ref().is_some_and(Undelivered::blames_the_timestamp);
        let mut outcome = self.attempt(messages);
        for _ in 0..MOST_REFUSALS {
            if outcome.as_ref().is_err_and(is_for_its_time) {
                self.producer = None;
                outcome = self.attempt(messages);
            }
        }
        let rejection = Undelivered::of_a_record(outcome).with_context(|| self.so_far())?;
        if rejection.is_none() {
            (self.acked, self.rejected_in_a_row) = (self.acked + messages.len() as u64, 0);
        }
        Ok(rejection)
    }

    fn attempt(&mut self, messages: &[Message<'_>]) -> anyhow::Result<()> {
        let Self { connector, producer, pacer, batches, .. } = self;
        while !pacer.allows() {
            std::thread::sleep(Duration::from_millis(50));
        }
        let (mut last_activity, mut trouble) = (Instant::now(), None);
        let mut go_on = |reports: Reports| {
            trouble = reports.trouble.or(trouble.take());
            last_activity = if reports.acked.is_empty() { last_activity } else { Instant::now() };
            let cause = || trouble.as_ref().map(|it| crate::kafka::explain(&connector.config, it));
            let silence = || text!("the broker does not answer", "Kafka 无应答");
            ensure!(last_activity.elapsed() < PATIENCE, cause().unwrap_or_else(silence));
            Ok(())
        };
        let producer = match producer {
            Some(producer) => producer,
            None => {
                pacer.begin_producer();
                producer.insert(connector.connect(&mut go_on)?)
            }
        };
        pacer.charge(messages.iter().map(|message| message.value.len()).sum());
        *batches += 1;
        producer.send(*batches, messages)?;
        producer.await_acks(|reports| {
            pacer.heed(&reports);
            go_on(reports)
        })
    }

    fn so_far(&self) -> Text {
        text!(
            "stopped after {acked} records were acked",
            "已中止，此前已确认 {acked} 条记录",
            acked = self.acked
        )
    }
}
