//! Where the actor serves commands, between its polls' exchanges.

use super::shared_reads::SharedReads;
use std::time::Duration;

use metergate_journal::Journal;
use tokio::time::Instant;
use tracing::Instrument;

use super::queue::{Request, Turn};
use super::{Driver, Fault, Outcome, PointValues, Shadow, Terminal, Work};

/// A command that has had the terminal this long lets a poll that is due go before its next item.
const SLICE: Duration = Duration::from_secs(5);

pub struct CommandServer<'a> {
    terminal: &'a Terminal,
    journal: &'a Journal,
    turn: Option<Turn>,
    shared_reads: SharedReads,
    heard: bool,
    /// A poll will soon show whether the terminal is there.
    is_polled: bool,
}

impl<'a> CommandServer<'a> {
    pub(super) fn new(terminal: &'a Terminal, journal: &'a Journal, is_polled: bool) -> Self {
        Self {
            terminal,
            journal,
            turn: None,
            shared_reads: SharedReads::default(),
            heard: false,
            is_polled,
        }
    }

    /// Resolves once there is something to serve. Commands wait while the terminal is offline.
    pub(super) async fn wanted(&self) {
        let Terminal { shadow, queue, .. } = self.terminal;
        while self.turn.is_none() {
            if queue.is_empty() {
                queue.arrived.notified().await;
            } else if self.may_call_next() {
                return;
            } else {
                tokio::select! {
                    () = shadow.heard_from() => {}
                    () = queue.arrived.notified() => {}
                }
            }
        }
    }

    /// After a start it is not known yet whether the terminal is online.
    fn may_call_next(&self) -> bool {
        let Terminal { shadow, queue, .. } = self.terminal;
        shadow.is_online() || !(shadow.is_offline() || (self.is_polled && queue.is_next_held()))
    }

    /// Serves one command, if any is waiting, until it ends or has had its slice.
    pub async fn serve(&mut self, driver: &mut impl Driver) {
        let Terminal { shadow, queue, .. } = self.terminal;
        if self.turn.is_none() && self.may_call_next() {
            self.turn = queue.call_next();
        }
        let started = Instant::now();
        while let Some(turn) = self.turn.as_mut().filter(|_| started.elapsed() < SLICE) {
            let Some(Request { work, reply, span }) = turn.requests.recv().await else {
                self.turn = None;
                if queue.is_empty() {
                    self.shared_reads = SharedReads::default();
                }
                return;
            };
            if reply.is_closed() {
                continue;
            }
            let (began, mut item) = (Instant::now(), None);
            match &work {
                Work::Read(name)
                    if let Some(shared) = self.shared_reads.find(turn.device, name, turn.came) =>
                {
                    let _ = reply.send(Ok(shared));
                    continue;
                }
                Work::Read(name) => item = Some(name.clone()).filter(|_| !queue.is_empty()),
                _ => self.shared_reads = SharedReads::default(),
            }
            let mut outcome = if shadow.is_offline() {
                Fault::Offline.into()
            } else {
                // Boxed, or every poll that can serve a command would be as large.
                let run = async {
                    match work {
                        Work::Read(item) => driver.read(turn.device, &item).await,
                        Work::Refetch(from_ts) => {
                            shadow.ask_refetch(turn.device, from_ts);
                            Outcome {
                                result: Ok(PointValues::default()),
                                entries: Vec::new(),
                                heard: false,
                            }
                        }
                        Work::Change(change, permit) => {
                            driver.change(turn.device, &change, permit).await
                        }
                    }
                };
                Box::pin(run.instrument(span)).await
            };
            if let (Some(item), Ok(values)) = (item, &outcome.result) {
                self.shared_reads.add(turn.device, item, began, values.clone());
            }
            if outcome.heard {
                shadow.heard();
                self.heard = true;
            }
            shadow.remember(&mut outcome.entries);
            self.journal.force_append(outcome.entries, Vec::new());
            // A command that was cancelled meanwhile needs no answer.
            let _ = reply.send(outcome.result);
        }
    }

    pub(super) fn shadow(&self) -> &Shadow {
        &self.terminal.shadow
    }

    /// Whether a command has had an answer since the last call.
    pub(super) fn take_heard(&mut self) -> bool {
        std::mem::take(&mut self.heard)
    }
}
