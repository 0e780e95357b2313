//! Delivers commands' results from their outbox in the journal, where each stays until its ack.
//!
//! It has a producer of its own, so that neither a backlog nor a missing topic holds up the other.

use anyhow::ensure;
use metergate_core::command::outbox::{OUTBOX, waiting};
use metergate_journal::{Journal, NoteChange};

use super::producer::{Connector, Message};
use super::{IDLE_WAKE, Stopped, Uplink};

const BATCH_BYTES: usize = 256 << 10;

pub(super) struct ResultPublisher {
    pub(super) connector: Connector,
    pub(super) topic: String,
    pub(super) journal: Journal,
    pub(super) uplink: Uplink,
}

impl ResultPublisher {
    pub(super) fn run(self) {
        self.journal.follow();
        let mut acked_through = String::new();
        let session = || self.session(&mut acked_through);
        self.uplink.keep_sending(&self.topic, "results wait in the journal", session);
    }

    /// Returns `Ok` only when it is time to stop.
    fn session(&self, acked_through: &mut String) -> anyhow::Result<()> {
        let notes = self.journal.notes();
        let mut producer = self.connector.connect(|_| {
            let is_done =
                self.uplink.stop_by().is_some() && waiting(&notes, acked_through, 1)?.is_empty();
            ensure!(!is_done, Stopped);
            Ok(self.uplink.has_time()?)
        })?;
        for number in 0.. {
            let is_stopping = self.uplink.stop_by().is_some();
            let batch = waiting(&notes, acked_through, BATCH_BYTES)?;
            let Some((last, _)) = batch.last() else {
                if is_stopping {
                    break;
                }
                self.uplink.report_topic(&self.topic, None);
                producer.poll().failure.map_or(Ok(()), Err)?;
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
            producer.await_acks(|_| Ok(self.uplink.has_time()?))?;
            acked_through.clone_from(last);
            let acked = batch.into_iter().map(|(position, _)| NoteChange::delete(OUTBOX, position));
            self.journal.force_append(Vec::new(), acked.collect());
        }
        Ok(())
    }
}
