//! The durable log of records, and the only SQL in the agent.
//!
//! - One thread writes. It numbers records as it commits them, so a seq that anyone has seen is
//!   durable and is never given out again.
//! - A record leaves the file only once it is acked, or together with the commit of a gap that
//!   names it. An unacked start or gap never leaves.
//! - A damaged file is replaced by what can be read of it, and the rest is named in gaps.
//! - A record that has left the box always has the same bytes.

mod census;
mod codec;
mod damage;
mod files;
mod flash;
mod gauge;
mod labels;
mod losses;
mod newer;
mod notes;
mod options;
mod read_connection;
mod reader;
mod rows;
mod salvage;
mod saved;
mod schema;
mod segments;
mod sent;
mod shared;
mod spans;
mod state_loss;
mod store;
mod store_supervisor;
#[cfg(test)]
mod tests;
mod view;
mod volume;
mod writer;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::Context;
use metergate_support::clock::Clock;
use metergate_telemetry::{Body, Gap, Record};
use metergate_text::{Text, text};
use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot};

pub use self::codec::{Entry, Times};
pub use self::damage::is_damage;
pub use self::files::{Impersonation, bytes_on_disk, lock_directory};
pub use self::newer::{is_newer, set_aside_if_newer};
pub use self::schema::{FORMAT, WRITABLE_FORMATS};

use self::flash::FlashMeter;
pub use self::flash::FlashWrites;
pub use self::gauge::JournalHealth;
pub use self::losses::Spans;
pub use self::notes::{NoteChange, Notes, Space};
pub use self::options::{Options, Owner, WhenFull};
use self::read_connection::DamageSignal;
pub use self::reader::Reader;
pub use self::rows::Head;
use self::shared::{Shared, State};
pub use self::state_loss::StateLoss;
pub use self::view::{View, request_salvage, standing_on_disk};
use self::volume::Budget;
use self::writer::Writer;

/// A handle for adding records and following the commits.
#[derive(Clone)]
pub struct Journal(Arc<Shared>);

/// Keeps other agents out of the data directory for as long as it lives.
pub struct Ownership {
    pub writer: JoinHandle<anyhow::Result<()>>,
    pub lock: File,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub last_seq: u64,
    pub acked_seq: u64,
    /// The newest record that is not a reading.
    pub last_event_seq: u64,
    /// The newest gap, or this run's start, which stands for any gap before it.
    pub last_gap_seq: u64,
}

impl Progress {
    pub fn backlog(self) -> u64 {
        self.last_seq.saturating_sub(self.acked_seq)
    }
}

/// Records, and the changes to notes that must be committed with them.
#[derive(Default)]
pub struct Batch {
    pub entries: Vec<Entry>,
    pub changes: Vec<NoteChange>,
}

impl Batch {
    pub fn extend(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.changes.extend(other.changes);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}", text!("the journal is not taking records", "本地缓存暂不接收记录"))]
pub struct Refused;

/// Resolves to `Ok` once the entries are on disk.
pub type Receipt = oneshot::Receiver<()>;

impl Journal {
    /// Opens or creates the journal, and commits this run's `start` event.
    pub fn open(gateway: &Owner, config: Options) -> anyhow::Result<(Self, Ownership)> {
        // The writer keeps this identity, and makes all later files.
        let _owner = files::Impersonation::of_owner(&gateway.data_dir);
        let lock = files::lock_directory(&gateway.data_dir)?;
        let (journal, writer) = Self::with_writer(gateway, config)?;
        let writer =
            std::thread::Builder::new().name("journal".to_owned()).spawn(|| writer.run())?;
        Ok((journal, Ownership { writer, lock }))
    }

    /// A journal that commits on the runtime's clock, which a test can pause.
    #[cfg(any(test, feature = "test-util"))]
    pub fn on_runtime(gateway: &Owner, config: Options) -> anyhow::Result<Self> {
        let (journal, mut writer) = Self::with_writer(gateway, config)?;
        let shared = journal.0.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(std::time::Duration::from_millis(25)).await;
                if shared.state.lock().queued_since.is_some() {
                    writer.work();
                }
            }
        });
        Ok(journal)
    }

    fn with_writer(gateway: &Owner, config: Options) -> anyhow::Result<(Self, Writer)> {
        let watch = DamageSignal::new(&gateway.data_dir);
        let shared = Arc::new(Shared {
            gateway: gateway.clone(),
            config,
            budget: Budget::new(config.max_size, &gateway.data_dir),
            state: Mutex::default(),
            wake_writer: Condvar::new(),
            room_changed: Notify::new(),
            followers: Mutex::default(),
            notes: Notes::new(watch.clone()).into(),
            watch,
            sent: Arc::default(),
            flash: FlashMeter::new(&gateway.data_dir).into(),
        });
        let writer = Writer::start(shared.clone()).with_context(|| {
            text!(
                "cannot open {database}",
                "无法打开 {database}",
                database = gateway.data_dir.join(files::DATABASE).display()
            )
        })?;
        Ok((Self(shared), writer))
    }

    /// Queues entries for the next group commit, waiting for as long as there is no room. If a stop
    /// or a reload cuts the wait short, they are queued all the same.
    pub async fn append(&self, entries: Vec<Entry>) {
        struct QueuedOnDrop<'a>(&'a Journal, Vec<Entry>);
        impl Drop for QueuedOnDrop<'_> {
            fn drop(&mut self) {
                self.0.force_append(std::mem::take(&mut self.1), Vec::new());
            }
        }
        let _entries = QueuedOnDrop(self, entries);
        self.room().await;
    }

    /// As [`Journal::append`], but does not wait.
    pub fn try_append(&self, entries: Vec<Entry>) -> Result<(), Refused> {
        let mut state = self.0.state.lock();
        self.0.has_room(&state).then(|| self.0.enqueue(&mut state, entries)).ok_or(Refused)
    }

    /// Waits until there is room, for a caller that then reads notes and calls
    /// [`Journal::force_append`] with no `await` in between.
    pub async fn room(&self) {
        self.when(|state| self.0.has_room(state).then_some(())).await;
    }

    /// As [`Journal::room`], for a source that can bring a great deal at once.
    pub async fn room_for_bulk(&self) {
        let limit = self.0.budget.commit_bytes;
        self.when(|state| (self.0.has_room(state) && state.queued_bytes < limit).then_some(()))
            .await;
    }

    /// As [`Journal::room`], but waits only while the writer is busy, not if it refuses.
    pub async fn room_soon(&self) -> Result<(), Refused> {
        self.when(|state| match state.closed || state.refusal.is_some() {
            true => Some(Err(Refused)),
            false => self.0.has_room(state).then_some(Ok(())),
        })
        .await
    }

    /// Queues entries and changes for one and the same commit, even if the journal is full or
    /// failing. For finishing what was begun while it had room: the caller bounds how much that is.
    pub fn force_append(&self, entries: Vec<Entry>, changes: Vec<NoteChange>) {
        if !(entries.is_empty() && changes.is_empty()) {
            let mut state = self.0.state.lock();
            self.0.enqueue_changes(&mut state, changes);
            self.0.enqueue(&mut state, entries);
        }
    }

    /// As [`Journal::force_append`].
    pub fn commit(&self, batch: Batch) {
        self.force_append(batch.entries, batch.changes);
    }

    /// As [`Journal::commit`], after [`Journal::room_for_bulk`]. It takes no room from other sources.
    pub fn commit_bulk(&self, batch: Batch) {
        let mut state = self.0.state.lock();
        let before = state.queued_bytes;
        self.0.enqueue_changes(&mut state, batch.changes);
        self.0.enqueue(&mut state, batch.entries);
        state.bulk_bytes += state.queued_bytes - before;
    }

    /// Whether the journal could hold these at all.
    pub fn could_hold(&self, entries: &[Entry]) -> bool {
        entries.iter().map(|it| it.worst_size() as u64).sum::<u64>() <= self.max_size() / 2
    }

    /// Asks for a prompt commit of everything queued so far. If that fails, it stays queued.
    pub fn sync(&self) -> Receipt {
        self.0.enqueue_urgent(&mut self.0.state.lock(), Vec::new())
    }

    /// Resolves once the writer has been round its loop, whether or not it could write. A salvage
    /// counts as an answer for as long as it takes.
    pub async fn writer_answers(&self) {
        let turns = || self.0.state.lock().turns;
        let before = turns();
        while turns() == before && self.0.watch.damage().is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            self.0.wake_writer.notify_one();
        }
    }

    pub fn notes(&self) -> Notes {
        Notes::new(self.0.watch.clone())
    }

    /// For what a start cannot do without. If `read` meets damage, it runs again after the salvage.
    pub fn despite_damage<T>(
        &self,
        mut read: impl FnMut() -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        match read() {
            Err(error) if is_damage(&error) => {
                self.0.watch.await_salvage();
                read()
            }
            outcome => outcome,
        }
    }

    /// Commits a gap with changes, even into a full journal, and blocks until they are on disk.
    pub fn declare(&self, gap: Gap, changes: Vec<NoteChange>) -> Result<(), Refused> {
        let entry = store::gateway_entry(&self.0.gateway, &Body::Gap(gap));
        let receipt = {
            let mut state = self.0.state.lock();
            if state.finished || state.is_failing {
                return Err(Refused);
            }
            self.0.enqueue_changes(&mut state, changes);
            self.0.enqueue_urgent(&mut state, vec![entry])
        };
        receipt.blocking_recv().map_err(|_| Refused)
    }

    pub fn gap_time(&self, lost: &Record) -> Option<i64> {
        store::gap_time(&self.0.gateway, lost.clock, lost.ingest_ts)
    }

    /// Call it before records up to `seq` are read for sending, so that their times stay as they
    /// are read. False if a repair of their times is about to be committed.
    pub fn settle_times(&self, seq: u64) -> bool {
        let (awaits_sync, can_repair) = {
            let state = self.0.state.lock();
            (state.awaits_sync, !state.is_failing && !state.finished)
        };
        if !awaits_sync {
            return true;
        } else if can_repair && (Clock { trusted: self.0.gateway.trust_clock }).now().synced {
            drop(self.sync());
            return false;
        }
        if let Some(Err(error)) = self.0.sent.lock().as_mut().map(|sent| sent.raise(seq)) {
            tracing::debug!("cannot write {}: {error}", files::SENT);
        }
        true
    }

    /// By device, the seq of its newest reading that was committed since the last call.
    pub fn take_newest(&self) -> HashMap<String, u64> {
        self.0.state.lock().newest.replace(HashMap::new()).unwrap_or_default()
    }

    pub fn health(&self) -> JournalHealth {
        let damage = self.0.watch.damage();
        let damage = damage.map(|cause| {
            text!(
                "it is damaged, and a salvage is under way or waits for room: {cause}",
                "已损坏，正在抢救或等待磁盘空间：{cause}"
            )
        });
        let state = self.0.state.lock();
        let problem = state.refusal.clone().or(damage);
        JournalHealth { problem, ..state.gauge.health(state.progress.acked_seq) }
    }

    /// `None` if the kernel does not count them.
    pub fn flash_writes(&self) -> Option<FlashWrites> {
        self.0.flash.lock().writes(Instant::now())
    }

    pub fn max_size(&self) -> u64 {
        self.0.config.max_size
    }

    /// `max_size`, or half of the disk if that is less.
    pub fn capacity(&self) -> u64 {
        self.0.budget.capacity
    }

    /// Moves the checkpoint. It is saved within seconds; a stale one only causes resends.
    pub fn acknowledge(&self, seq: u64) {
        let mut state = self.0.state.lock();
        state.progress.acked_seq = state.progress.acked_seq.max(seq);
        self.0.wake_writer.notify_one();
    }

    pub fn progress(&self) -> Progress {
        self.0.state.lock().progress
    }

    pub fn refusal(&self) -> Option<Text> {
        self.0.state.lock().refusal.clone()
    }

    /// Has the calling thread unparked after each commit.
    pub fn follow(&self) {
        let mut followers = self.0.followers.lock();
        // A reload may have replaced it.
        followers.retain(|thread| thread.name() != std::thread::current().name());
        followers.push(std::thread::current());
    }

    pub fn reader(&self) -> Reader {
        Reader::new(self.0.watch.clone())
    }

    /// Has no room for anybody from now on.
    pub fn close(&self) {
        self.0.state.lock().closed = true;
    }

    /// Lets the writer save the checkpoint and end.
    pub fn finish(&self) {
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
