//! The durable log of records, and the only SQL in the agent.
//!
//! - One thread writes. It numbers records as it commits them, so a seq that anyone has seen is
//!   durable and is never given out again.
//! - A record leaves the file only once it is acked, or together with the commit of a gap that
//!   names it. An unacked start or gap never leaves.

mod codec;
mod labels;
mod losses;
mod notes;
mod reader;
mod schema;
mod store;
#[cfg(test)]
pub(crate) mod tests;
mod writer;

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{JoinHandle, Thread};
use std::time::Instant;

use anyhow::{Context, bail};
use metergate_telemetry::{Body, Gap};
use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot};

pub(crate) use self::codec::Entry;
pub(crate) use self::losses::Spans;
pub(crate) use self::notes::{Change, Notes, Space};
pub(crate) use self::reader::{Reader, figures_on_disk};
use self::store::{Budget, Store};
use self::writer::Writer;
use crate::config::{Gateway, JournalConfig};

const FILE_NAME: &str = "journal.db";

/// A handle for adding records and following the commits.
#[derive(Clone)]
pub(crate) struct Journal(Arc<Shared>);

/// Keeps other agents out of the data directory for as long as it lives.
pub(crate) struct Ownership {
    pub(crate) writer: JoinHandle<anyhow::Result<()>>,
    pub(crate) lock: File,
}

struct Shared {
    gateway: Gateway,
    config: JournalConfig,
    budget: Budget,
    state: Mutex<State>,
    wake_writer: Condvar,
    room_changed: Notify,
    followers: Mutex<Vec<Thread>>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct State {
    queue: Vec<Entry>,
    changes: Vec<Change>,
    /// The changes that the writer has taken, until they can be read from the file.
    committing: Arc<[Change]>,
    queued_bytes: usize,
    queued_since: Option<Instant>,
    waiters: Vec<oneshot::Sender<()>>,
    progress: Progress,
    /// Why nothing new is taken: the journal is full, or cannot be written.
    refusal: Option<String>,
    /// No more entries are taken.
    closed: bool,
    /// The writer is to save the checkpoint and end.
    finished: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub(crate) last_seq: u64,
    pub(crate) acked_seq: u64,
    /// The newest record that is not a reading.
    pub(crate) last_event_seq: u64,
    /// The newest gap, or this run's start, which stands for any gap before it.
    pub(crate) last_gap_seq: u64,
}

/// Records, and the changes to notes that must be committed with them.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) entries: Vec<Entry>,
    pub(crate) changes: Vec<Change>,
}

impl Batch {
    pub(crate) fn extend(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.changes.extend(other.changes);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the journal is not taking records")]
pub(crate) struct Refused;

/// Resolves to `Ok` once the entries are on disk.
pub(crate) type Receipt = oneshot::Receiver<()>;

impl Journal {
    /// Opens or creates the journal, and commits this run's `start` event.
    pub(crate) fn open(
        gateway: &Gateway,
        config: JournalConfig,
    ) -> anyhow::Result<(Self, Ownership)> {
        let lock = lock_directory(&gateway.data_dir)?;
        let (journal, writer) = Self::with_writer(gateway, config)?;
        let writer =
            std::thread::Builder::new().name("journal".to_owned()).spawn(|| writer.run())?;
        Ok((journal, Ownership { writer, lock }))
    }

    fn with_writer(gateway: &Gateway, config: JournalConfig) -> anyhow::Result<(Self, Writer)> {
        let store = Store::open(gateway, config, 0).with_context(|| {
            format!("cannot open {}", gateway.data_dir.join(FILE_NAME).display())
        })?;
        let progress = Progress {
            last_seq: store.last_seq(),
            acked_seq: store.checkpoint(),
            last_event_seq: store.last_seq(),
            last_gap_seq: store.last_gap_seq(),
        };
        let shared = Arc::new(Shared {
            gateway: gateway.clone(),
            config,
            budget: Budget::of(config.max_size),
            state: Mutex::new(State { progress, ..State::default() }),
            wake_writer: Condvar::new(),
            room_changed: Notify::new(),
            followers: Mutex::default(),
            notes: Notes::open(&gateway.data_dir).context("cannot read the journal")?.into(),
        });
        Ok((Self(shared.clone()), Writer::new(shared, store)))
    }

    /// Queues entries for the next group commit, waiting for as long as there is no room.
    pub(crate) async fn append(&self, entries: Vec<Entry>) {
        let mut entries = Some(entries);
        self.when(|state| {
            self.0
                .has_room(state)
                .then(|| self.0.enqueue(state, entries.take().unwrap_or_default()))
        })
        .await;
    }

    /// As [`Journal::append`], but does not wait.
    pub(crate) fn try_append(&self, entries: Vec<Entry>) -> Result<(), Refused> {
        let mut state = self.0.state.lock();
        self.0.has_room(&state).then(|| self.0.enqueue(&mut state, entries)).ok_or(Refused)
    }

    /// Waits until there is room, for a caller that then reads notes and calls
    /// [`Journal::insist`] with no `await` in between.
    pub(crate) async fn room(&self) {
        self.when(|state| self.0.has_room(state).then_some(())).await;
    }

    /// As [`Journal::room`], but waits only while the writer is busy, not if it refuses.
    pub(crate) async fn room_soon(&self) -> Result<(), Refused> {
        self.when(|state| match state.closed || state.refusal.is_some() {
            true => Some(Err(Refused)),
            false => self.0.has_room(state).then_some(Ok(())),
        })
        .await
    }

    /// Queues entries and changes for one and the same commit, even if the journal is full or
    /// failing. For finishing what was begun while it had room: the caller bounds how much that is.
    pub(crate) fn insist(&self, entries: Vec<Entry>, changes: Vec<Change>) {
        if !(entries.is_empty() && changes.is_empty()) {
            let mut state = self.0.state.lock();
            self.0.enqueue_changes(&mut state, changes);
            self.0.enqueue(&mut state, entries);
        }
    }

    /// As [`Journal::insist`].
    pub(crate) fn commit(&self, batch: Batch) {
        self.insist(batch.entries, batch.changes);
    }

    /// Asks for a prompt commit of everything queued so far. If that fails, it stays queued.
    pub(crate) fn sync(&self) -> Receipt {
        self.0.enqueue_urgent(&mut self.0.state.lock(), Vec::new())
    }

    pub(crate) fn notes(&self) -> anyhow::Result<Notes> {
        Notes::open(&self.0.gateway.data_dir).context("cannot read the journal")
    }

    /// Commits a gap over damaged records, even into a full journal, and blocks until it is on disk.
    pub(crate) fn declare(&self, gap: Gap) -> Result<(), Refused> {
        let damage = losses::damage(gap.to_seq);
        let entry = store::gateway_entry(&self.0.gateway, &Body::Gap(gap));
        let receipt = {
            let mut state = self.0.state.lock();
            if state.finished || state.queued_bytes > self.0.budget.commit_bytes {
                return Err(Refused);
            }
            self.0.enqueue_changes(&mut state, vec![damage]);
            self.0.enqueue_urgent(&mut state, vec![entry])
        };
        receipt.blocking_recv().map_err(|_| Refused)
    }

    /// Moves the checkpoint. It is saved within seconds; a stale one only causes resends.
    pub(crate) fn acknowledge(&self, seq: u64) {
        let mut state = self.0.state.lock();
        state.progress.acked_seq = state.progress.acked_seq.max(seq);
        self.0.wake_writer.notify_one();
    }

    pub(crate) fn progress(&self) -> Progress {
        self.0.state.lock().progress
    }

    pub(crate) fn refusal(&self) -> Option<String> {
        self.0.state.lock().refusal.clone()
    }

    /// Has the calling thread unparked after each commit.
    pub(crate) fn follow(&self) {
        self.0.followers.lock().push(std::thread::current());
    }

    pub(crate) fn reader(&self) -> anyhow::Result<Reader> {
        Reader::open(&self.0.gateway.data_dir)
    }

    /// Takes no more entries, and commits those that are queued.
    pub(crate) fn close(&self) -> Receipt {
        let mut state = self.0.state.lock();
        state.closed = true;
        self.0.enqueue_urgent(&mut state, Vec::new())
    }

    /// Lets the writer save the checkpoint and end.
    pub(crate) fn finish(&self) {
        let mut state = self.0.state.lock();
        (state.closed, state.finished) = (true, true);
        self.0.wake_writer.notify_one();
    }

    async fn when<T>(&self, mut attempt: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.0.room_changed.notified();
            if let Some(done) = attempt(&mut self.0.state.lock()) {
                return done;
            }
            changed.await;
        }
    }
}

impl Shared {
    fn has_room(&self, state: &State) -> bool {
        !state.closed && state.refusal.is_none() && state.queued_bytes < self.budget.commit_bytes
    }

    fn enqueue(&self, state: &mut State, entries: Vec<Entry>) {
        state.queued_bytes += entries.iter().map(Entry::size).sum::<usize>();
        state.queue.extend(entries);
        if state.queued_since.is_none() || self.is_crowded(state) {
            state.queued_since.get_or_insert_with(Instant::now);
            self.wake_writer.notify_one();
        }
    }

    fn enqueue_changes(&self, state: &mut State, changes: Vec<Change>) {
        state.queued_bytes += changes.iter().map(Change::size).sum::<usize>();
        state.changes.extend(changes);
    }

    fn enqueue_urgent(&self, state: &mut State, entries: Vec<Entry>) -> Receipt {
        let (waiter, receipt) = oneshot::channel();
        self.enqueue(state, entries);
        state.waiters.push(waiter);
        self.wake_writer.notify_one();
        receipt
    }

    fn is_crowded(&self, state: &State) -> bool {
        state.queued_bytes >= self.budget.commit_bytes / 2
    }
}

/// What the journal's files take together.
pub(crate) fn bytes_on_disk(data_dir: &Path) -> u64 {
    let size = |suffix| {
        data_dir.join(format!("{FILE_NAME}{suffix}")).metadata().map_or(0, |file| file.len())
    };
    ["", "-wal", "-shm"].into_iter().map(size).sum()
}

fn lock_directory(data_dir: &Path) -> anyhow::Result<File> {
    let path: PathBuf = data_dir.join("agent.lock");
    let lock = DirBuilder::new()
        .recursive(true)
        .mode(0o750)
        .create(data_dir)
        .and_then(|()| File::options().create(true).append(true).open(&path))
        .with_context(|| format!("cannot use the data_dir {}", data_dir.display()))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            bail!("another agent is already running on the data_dir {}", data_dir.display())
        }
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", path.display()))
        }
    }
}
