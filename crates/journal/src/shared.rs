//! The queue for the next commit, and all else that the handles share with the writer.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Instant;

use metergate_text::Text;
use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot};

use crate::flash::FlashMeter;
use crate::gauge::Gauge;
use crate::options::{Options, Owner};
use crate::read_connection::DamageSignal;
use crate::sent::Sent;
use crate::volume::Budget;
use crate::{Entry, NoteChange, Notes, Progress, Receipt};

pub(crate) struct Shared {
    pub(crate) gateway: Owner,
    pub(crate) config: Options,
    pub(crate) budget: Budget,
    pub(crate) state: Mutex<State>,
    pub(crate) wake_writer: Condvar,
    pub(crate) room_changed: Notify,
    pub(crate) followers: Mutex<Vec<Thread>>,
    pub(crate) notes: Mutex<Notes>,
    pub(crate) watch: Arc<DamageSignal>,
    pub(crate) sent: Arc<Mutex<Option<Sent>>>,
    pub(crate) flash: Mutex<FlashMeter>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) queue: Vec<Entry>,
    pub(crate) changes: Vec<NoteChange>,
    /// The changes that the writer has taken, until they can be read from the file.
    pub(crate) committing: Arc<[NoteChange]>,
    pub(crate) queued_bytes: usize,
    /// The part of that which does not count against polls and reports.
    pub(crate) bulk_bytes: usize,
    pub(crate) queued_since: Option<Instant>,
    pub(crate) waiters: Vec<oneshot::Sender<()>>,
    pub(crate) progress: Progress,
    /// Why nothing new is taken: the journal is full, or cannot be written.
    pub(crate) refusal: Option<Text>,
    pub(crate) is_failing: bool,
    /// Some records have a time that a sync of the clock would repair.
    pub(crate) awaits_sync: bool,
    pub(crate) gauge: Gauge,
    /// How often the writer has looked for work.
    pub(crate) turns: u64,
    /// By device, the seq of its newest reading since this was last taken, once anyone has asked.
    pub(crate) newest: Option<HashMap<String, u64>>,
    /// No more entries are taken.
    pub(crate) closed: bool,
    /// The writer is to save the checkpoint and end.
    pub(crate) finished: bool,
}

impl Shared {
    pub(crate) fn has_room(&self, state: &State) -> bool {
        !state.closed
            && state.refusal.is_none()
            && state.queued_bytes - state.bulk_bytes < self.budget.commit_bytes
    }

    pub(crate) fn enqueue(&self, state: &mut State, entries: Vec<Entry>) {
        state.queued_bytes += entries.iter().map(Entry::worst_size).sum::<usize>();
        state.queue.extend(entries);
        if state.queued_since.is_none() || self.is_crowded(state) {
            state.queued_since.get_or_insert_with(Instant::now);
            self.wake_writer.notify_one();
        }
    }

    pub(crate) fn enqueue_changes(&self, state: &mut State, changes: Vec<NoteChange>) {
        state.queued_bytes += changes.iter().map(NoteChange::size).sum::<usize>();
        state.changes.extend(changes);
    }

    pub(crate) fn enqueue_urgent(&self, state: &mut State, entries: Vec<Entry>) -> Receipt {
        let (waiter, receipt) = oneshot::channel();
        self.enqueue(state, entries);
        state.waiters.push(waiter);
        self.wake_writer.notify_one();
        receipt
    }

    pub(crate) fn is_crowded(&self, state: &State) -> bool {
        state.queued_bytes >= self.budget.commit_bytes / 2
    }
}
