//! Delivers commands' results from their outbox in the journal, where each stays until its ack.
//!
//! It has a producer of its own, so that neither a backlog nor a missing topic holds up the other.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::producer::{Message, Producer};
use super::{IDLE_WAKE, Uplink};
use crate::config::Kafka;
use crate::journal::{Change, Journal, Notes, Space};
use crate::throttle::Throttle;

const OUTBOX: Space = "result";
const BATCH_BYTES: usize = 256 << 10;
const RETRY: Duration = Duration::from_secs(2);

/// Results are sent in the order of their positions, which must rise. `key` has no line break.
pub(crate) fn post_result(position: String, key: &str, value: &str) -> Change {
    Change::put(OUTBOX, position, format!("{key}\n{value}"))
}

/// Whether at least this many bytes of results are waiting.
pub(crate) fn results_exceed(notes: &Notes, limit: usize) -> anyhow::Result<bool> {
    Ok(waiting(notes, "", limit)?.iter().map(|(_, text)| text.len()).sum::<usize>() >= limit)
}

fn waiting(notes: &Notes, after: &str, limit: usize) -> anyhow::Result<Vec<(String, String)>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    notes.ascend(OUTBOX, after, |position, text| {
        bytes += text.len();
        batch.push((position, text));
        if bytes < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(batch)
}

pub(super) struct Courier {
    pub(super) config: Kafka,
    pub(super) topic: String,
    pub(super) journal: Journal,
    pub(super) uplink: Uplink,
}

impl Courier {
    pub(super) fn run(self) {
        self.journal.follow();
        let (mut acked_through, mut log) = (String::new(), Throttle::default());
        while let Err(error) = self.session(&mut acked_through) {
            log.warn(format_args!("results wait in the journal: {error:#}"));
            let resume = Instant::now() + RETRY;
            while Instant::now() < resume {
                if self.uplink.stop_by().is_some() {
                    return;
                }
                std::thread::park_timeout(RETRY / 10);
            }
        }
    }

    /// Returns `Ok` only when it is time to stop.
    fn session(&self, acked_through: &mut String) -> anyhow::Result<()> {
        let (producer, notes) = (Producer::new(&self.config)?, self.journal.notes()?);
        for number in 0.. {
            let is_stopping = self.uplink.stop_by().is_some();
            let batch = waiting(&notes, acked_through, BATCH_BYTES)?;
            let Some((last, _)) = batch.last() else {
                if is_stopping {
                    break;
                }
                producer.poll();
                std::thread::park_timeout(10 * IDLE_WAKE);
                continue;
            };
            let messages = batch.iter().filter_map(|(_, text)| text.split_once('\n'));
            let messages: Vec<_> = messages
                .map(|(key, value)| Message {
                    topic: &self.topic,
                    key: key.to_owned(),
                    value: value.into(),
                })
                .collect();
            producer.send(number, &messages)?;
            if !self.await_acks(&producer, messages.len())? {
                break;
            }
            acked_through.clone_from(last);
            let acked = batch.into_iter().map(|(position, _)| Change::delete(OUTBOX, position));
            self.journal.insist(Vec::new(), acked.collect());
        }
        Ok(())
    }

    /// False if it is time to stop first.
    fn await_acks(&self, producer: &Producer, mut unacked: usize) -> anyhow::Result<bool> {
        let sent = Instant::now();
        while self.uplink.stop_by().is_none_or(|deadline| Instant::now() < deadline) {
            let reports = producer.poll();
            if let Some(failure) = reports.failure {
                anyhow::bail!(failure);
            }
            unacked -= reports.acked.len();
            if unacked == 0 {
                return Ok(true);
            }
            super::pause_for_acks(sent);
        }
        Ok(false)
    }
}
