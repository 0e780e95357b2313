//! Sends records for a tool, apart from any agent and its checkpoint.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::inquiry::LONGEST_RUN;
use super::pacer::Pacer;
use super::producer::{Message, Producer, REQUEST_BYTES, Undelivered};
use crate::config::Kafka;

/// A person is waiting, so a broker that is silent for this long ends the work.
const PATIENCE: Duration = Duration::from_secs(30);
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct Resender {
    config: Kafka,
    producer: Producer,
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
    pub(crate) fn new(config: &Kafka) -> anyhow::Result<Self> {
        Ok(Self {
            config: config.clone(),
            producer: Producer::new(config, REQUEST_BYTES)?,
            pacer: Pacer::new(config.max_bandwidth),
            batch: Vec::new(),
            batch_bytes: 0,
            batches: 0,
            rejected_in_a_row: 0,
            acked: 0,
            rejected: 0,
        })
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
        if self.deliver(&messages)?.is_none() {
            return Ok(());
        }
        // What is left of the batch must not be counted among the acks that follow.
        self.producer = Producer::new(&self.config, REQUEST_BYTES)?;
        self.pacer.begin_producer();
        for (seq, alone) in seqs.iter().zip(messages.chunks(1)) {
            if let Some(rejection) = self.deliver(alone)? {
                tracing::warn!("seq {seq} is skipped: {rejection}");
                (self.rejected, self.rejected_in_a_row) =
                    (self.rejected + 1, self.rejected_in_a_row + 1);
                let run = format!("the broker rejects {LONGEST_RUN} records in a row");
                ensure!(self.rejected_in_a_row < LONGEST_RUN, "{}: {run}", self.so_far());
            }
        }
        Ok(())
    }

    /// `None` once all are acked.
    fn deliver(&mut self, messages: &[Message<'_>]) -> anyhow::Result<Option<Undelivered>> {
        let Self { producer, pacer, batches, .. } = self;
        while !pacer.allows() {
            std::thread::sleep(Duration::from_millis(50));
        }
        pacer.charge(messages.iter().map(|message| message.value.len()).sum());
        *batches += 1;
        let (mut last_activity, mut trouble) = (Instant::now(), None);
        let sent = producer.send(*batches, messages).map_err(anyhow::Error::from);
        let acked = sent.and_then(|()| {
            producer.await_acks(messages.len(), |reports| {
                pacer.heed(&reports);
                trouble = reports.trouble.or(trouble.take());
                last_activity =
                    if reports.acked.is_empty() { last_activity } else { Instant::now() };
                let cause = trouble.as_deref().unwrap_or("the broker does not answer");
                ensure!(last_activity.elapsed() < PATIENCE, "{cause}");
                Ok(())
            })
        });
        let rejection = Undelivered::of_a_record(acked).with_context(|| self.so_far())?;
        if rejection.is_none() {
            (self.acked, self.rejected_in_a_row) = (self.acked + messages.len() as u64, 0);
        }
        Ok(rejection)
    }

    fn so_far(&self) -> String {
        format!("stopped after {} records were acked", self.acked)
    }
}
