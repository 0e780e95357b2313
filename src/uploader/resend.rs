//! Sends records for a tool, apart from any agent and its checkpoint.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::pacer::Pacer;
use super::producer::{Message, Producer, REQUEST_BYTES, Reports, Undelivered};
use crate::config::Kafka;

/// A person is waiting, so a broker that is silent for this long ends the work.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_BYTES_IN_FLIGHT: usize = 4 << 20;

pub(crate) struct Resender {
    producer: Producer,
    pacer: Pacer,
    unacked: usize,
    unacked_bytes: usize,
    batches: usize,
    pub(crate) acked: u64,
    last_activity: Instant,
    trouble: Option<String>,
}

impl Resender {
    pub(crate) fn new(config: &Kafka) -> anyhow::Result<Self> {
        Ok(Self {
            producer: Producer::new(config, REQUEST_BYTES)?,
            pacer: Pacer::new(config.max_bandwidth),
            unacked: 0,
            unacked_bytes: 0,
            batches: 0,
            acked: 0,
            last_activity: Instant::now(),
            trouble: None,
        })
    }

    pub(crate) fn send(&mut self, message: Message<'_>) -> anyhow::Result<()> {
        if self.unacked_bytes >= MAX_BYTES_IN_FLIGHT {
            self.flush()?;
        }
        while !self.pacer.allows() {
            self.wait()?;
        }
        if self.unacked == 0 {
            (self.batches, self.last_activity) = (self.batches + 1, Instant::now());
        }
        self.pacer.charge(message.value.len());
        self.unacked_bytes += message.value.len();
        let sent = self.producer.send(self.batches, &[message]);
        sent.map(|()| self.unacked += 1).with_context(|| self.so_far())
    }

    /// Gives the reason if the broker will not take this record.
    pub(crate) fn send_alone(&mut self, message: Message<'_>) -> anyhow::Result<Option<String>> {
        let Err(error) = self.send(message).and_then(|()| self.flush()) else { return Ok(None) };
        self.unacked = 0;
        let rejection = error.downcast_ref::<Undelivered>().filter(|it| it.blames_a_record());
        rejection.map(ToString::to_string).map(Some).ok_or(error)
    }

    /// Waits until everything is acked.
    pub(crate) fn flush(&mut self) -> anyhow::Result<()> {
        while self.unacked > 0 {
            self.wait()?;
        }
        self.unacked_bytes = 0;
        Ok(())
    }

    fn so_far(&self) -> String {
        format!("stopped after {} records were acked", self.acked)
    }

    fn wait(&mut self) -> anyhow::Result<()> {
        super::pause_for_acks(self.last_activity);
        let reports = self.producer.poll();
        self.pacer.heed(&reports);
        let Reports { acked, failure, trouble, .. } = reports;
        (self.unacked, self.acked) = (self.unacked - acked.len(), self.acked + acked.len() as u64);
        self.trouble = trouble.or(self.trouble.take());
        if !acked.is_empty() {
            (self.last_activity, self.trouble) = (Instant::now(), None);
        }
        if let Some(failure) = failure {
            return Err(failure.context(self.so_far()));
        }
        ensure!(
            self.unacked == 0 || self.last_activity.elapsed() < PATIENCE,
            "{}: {}",
            self.so_far(),
            self.trouble.as_deref().unwrap_or("the broker does not answer")
        );
        Ok(())
    }
}
