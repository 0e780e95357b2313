//! The thread that decides when to commit, and starts over after a failed commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::oneshot;

use super::store::Store;
use super::{Change, Entry, Shared, State};
use crate::throttle::Throttle;

/// Commits that someone waits on are this far apart at least, so that a crowd shares its syncs.
const URGENT_SPACING: Duration = Duration::from_millis(25);
/// A group commit starts this much early, so that its sync ends within `commit_interval`.
const SYNC_ALLOWANCE: Duration = Duration::from_millis(50);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const FULL: &str =
    "the journal is full and when_full is \"stop\": collecting resumes once the broker acks";

pub(super) struct Writer {
    shared: Arc<Shared>,
    /// `None` after a failure.
    store: Option<Store>,
    last_commit: Instant,
    last_save: Instant,
    acked_at_last_commit: u64,
    log: Throttle,
}

struct Work {
    entries: Vec<Entry>,
    changes: Arc<[Change]>,
    waiters: Vec<oneshot::Sender<()>>,
    acked: u64,
    last_seq: u64,
    is_last: bool,
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, store: Store) -> Self {
        let now = Instant::now();
        let mut writer = Self {
            shared,
            store: Some(store),
            last_commit: now,
            last_save: now,
            acked_at_last_commit: 0,
            log: Throttle::default(),
        };
        writer.publish();
        writer
    }

    pub(super) fn run(mut self) -> anyhow::Result<()> {
        loop {
            self.wait_until_due();
            if let Some(last_outcome) = self.work() {
                return last_outcome;
            }
        }
    }

    /// Commits what is queued. Gives the outcome if that was the last commit.
    pub(super) fn work(&mut self) -> Option<anyhow::Result<()>> {
        let work = self.take_work();
        let outcome = self.commit(&work);
        (self.last_commit, self.acked_at_last_commit) = (Instant::now(), work.acked);
        match &outcome {
            Ok(()) => {
                self.publish();
                for waiter in work.waiters {
                    // Whoever stopped waiting needs no answer.
                    let _ = waiter.send(());
                }
            }
            Err(error) => self.put_back(work.entries, work.changes.to_vec(), error),
        }
        work.is_last.then_some(outcome)
    }

    fn wait_until_due(&self) {
        let mut state = self.shared.state.lock();
        loop {
            match self.due(&state) {
                Some(due) if due <= Instant::now() => break,
                Some(due) => drop(self.shared.wake_writer.wait_until(&mut state, due)),
                None => self.shared.wake_writer.wait(&mut state),
            }
        }
    }

    fn take_work(&self) -> Work {
        let mut state = self.shared.state.lock();
        (state.queued_bytes, state.queued_since) = (0, None);
        self.shared.room_changed.notify_waiters();
        state.committing = std::mem::take(&mut state.changes).into();
        Work {
            entries: std::mem::take(&mut state.queue),
            changes: state.committing.clone(),
            waiters: std::mem::take(&mut state.waiters),
            acked: state.progress.acked_seq,
            last_seq: state.progress.last_seq,
            is_last: state.finished,
        }
    }

    fn due(&self, state: &State) -> Option<Instant> {
        let now = Some(self.last_commit);
        let Some(store) = &self.store else {
            return if state.finished { now } else { Some(self.last_commit + RETRY_INTERVAL) };
        };
        let interval = self.shared.config.commit_interval;
        let acks_may_make_room =
            store.is_full() && state.progress.acked_seq > self.acked_at_last_commit;
        if state.finished || self.shared.is_crowded(state) {
            now
        } else if !state.waiters.is_empty() || acks_may_make_room {
            Some(self.last_commit + URGENT_SPACING)
        } else if let Some(since) = state.queued_since {
            Some(since + interval - SYNC_ALLOWANCE.min(interval / 10))
        } else {
            (state.progress.acked_seq > store.checkpoint())
                .then(|| self.last_save + CHECKPOINT_INTERVAL)
        }
    }

    /// A sync that failed once proves nothing by succeeding later, so a failure ends the run.
    fn commit(&mut self, work: &Work) -> anyhow::Result<()> {
        let mut store = match self.store.take() {
            Some(store) => store,
            None => Store::open(&self.shared.gateway, self.shared.config, work.last_seq)
                .context("cannot reopen the journal")?,
        };
        let save_is_due =
            work.acked > store.checkpoint() && self.last_save.elapsed() >= CHECKPOINT_INTERVAL;
        let dropped_before = store.dropped_through();
        store
            .commit(&work.entries, &work.changes, work.acked, save_is_due || work.is_last)
            .context("cannot write the journal")?;
        if save_is_due {
            self.last_save = Instant::now();
        }
        if store.dropped_through() > dropped_before.max(work.acked) {
            self.log.warn("the journal is full: its oldest records were dropped unsent, and declared in a gap");
        }
        self.store = Some(store);
        Ok(())
    }

    fn publish(&mut self) {
        let Some(store) = &self.store else { return };
        let mut state = self.shared.state.lock();
        state.progress.last_seq = store.last_seq();
        state.progress.last_event_seq = store.last_event_seq();
        state.progress.last_gap_seq = store.last_gap_seq();
        state.committing = Arc::default();
        state.refusal = store.is_full().then(|| FULL.to_owned());
        drop(state);
        if store.is_full() {
            self.log.warn(FULL);
        }
        self.shared.room_changed.notify_waiters();
        self.shared.followers.lock().iter().for_each(std::thread::Thread::unpark);
    }

    /// The entries get another try, but those who waited on them are told of the failure.
    fn put_back(
        &mut self,
        mut entries: Vec<Entry>,
        mut changes: Vec<Change>,
        error: &anyhow::Error,
    ) {
        self.log.warn(format_args!("{error:#}"));
        let mut state = self.shared.state.lock();
        state.refusal = Some(format!("{error:#}"));
        state.waiters.clear();
        entries.append(&mut state.queue);
        changes.append(&mut state.changes);
        state.queued_bytes = 0;
        self.shared.enqueue_changes(&mut state, changes);
        self.shared.enqueue(&mut state, entries);
        self.shared.room_changed.notify_waiters();
    }
}
