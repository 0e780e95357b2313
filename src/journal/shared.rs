//! The queue for the next commit, and all else that the handles share with the writer.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot};

use super::gauge::Gauge;
use super::read_connection::DamageSignal;
use super::sent::Sent;
use super::volume::Budget;
use super::{Entry, NoteChange, Notes, Progress, Receipt};
use crate::config::{Gateway, JournalConfig};

pub(super) struct Shared {
    pub(super) gateway: Gateway,
    pub(super) config: JournalConfig,
    pub(super) budget: Budget,
    pub(super) state: Mutex<State>,
    pub(super) wake_writer: Condvar,
    pub(super) room_changed: Notify,
    pub(super) followers: Mutex<Vec<Thread>>,
    pub(super) notes: Mutex<Notes>,
    pub(super) watch: Arc<DamageSignal>,
    pub(super) sent: Arc<Mutex<Option<Sent>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) queue: Vec<Entry>,
    pub(super) changes: Vec<NoteChange>,
    /// The changes that the writer has taken, until they can be read from the file.
    pub(super) committing: Arc<[NoteChange]>,
    pub(super) queued_bytes: usize,
    /// The part of that which does not count against polls and reports.
    pub(super) bulk_bytes: usize,
    pub(super) queued_since: Option<Instant>,
    pub(super) waiters: Vec<oneshot::Sender<()>>,
    pub(super) progress: Progress,
    /// Why nothing new is taken: the journal is full, or cannot be written.
    pub(super) refusal: Option<String>,
    pub(super) is_failing: bool,
    /// Some records have a time that a sync of the clock would repair.
    pub(super) awaits_sync: bool,
    pub(super) gauge: Gauge,
    /// How often the writer has looked for work.
    pub(super) turns: u64,
    /// By device, the seq of its newest reading since this was last taken, once anyone has asked.
    pub(super) newest: Option<HashMap<String, u64>>,
    /// No more entries are taken.
    pub(super) closed: bool,
    /// The writer is to save the checkpoint and end.
    pub(super) finished: bool,
}

impl Shared {
    pub(super) fn has_room(&self, state: &State) -> bool {
        !state.closed
            && state.refusal.is_none()
            && state.queued_bytes - state.bulk_bytes < self.budget.commit_bytes
    }

    pub(super) fn enqueue(&self, state: &mut State, entries: Vec<Entry>) {
        state.queued_bytes += entries.iter().map(Entry::worst_size).sum::<usize>();
        state.queue.extend(entries);
        if state.queued_since.is_none() || self.is_crowded(state) {
            state.queued_since.get_or_insert_with(Instant::now);
            self.wake_writer.notify_one();
        }
    }

    pub(super) fn enqueue_changes(&self, state: &mut State, changes: Vec<NoteChange>) {
        state.queued_bytes += changes.iter().map(NoteChange::size).sum::<usize>();
        state.changes.extend(changes);
    }

    pub(super) fn enqueue_urgent(&self, state: &mut State, entries: Vec<Entry>) -> Receipt {
        let (waiter, receipt) = oneshot::channel();
        self.enqueue(state, entries);
        state.waiters.push(waiter);
        self.wake_writer.notify_one();
        receipt
    }

    pub(super) fn is_crowded(&self, state: &State) -> bool {
        state.queued_bytes >= self.budget.commit_bytes / 2
    }
}
