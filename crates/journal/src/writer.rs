//! The thread that decides when to commit, and tells the others what came of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use metergate_support::{Notice, Throttle};
use metergate_text::{Text, text};
use tokio::sync::oneshot;

use crate::options::WhenFull;
use crate::store::Commit;
use crate::store_supervisor::{Open, StoreSupervisor};
use crate::{Entry, NoteChange, Shared, State};

/// Commits that someone waits on are this far apart at least, so that a crowd shares its syncs.
const URGENT_SPACING: Duration = Duration::from_millis(25);
/// A group commit starts this much early, so that its syncs end within `commit_interval`.
const SYNC_ALLOWANCE: Duration = Duration::from_millis(50);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
/// From this age on it is saved with any commit, which is cheaper than a commit of its own.
const CHECKPOINT_RIPENESS: Duration = Duration::from_millis(3800);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How soon a sync of the clock, or damage that a reader found, is acted on.
const CHORE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Writer {
    shared: Arc<Shared>,
    supervisor: StoreSupervisor,
    last_commit: Instant,
    last_save: Instant,
    acked_at_last_commit: u64,
    log: Throttle,
}

struct Work {
    entries: Vec<Entry>,
    changes: Arc<[NoteChange]>,
    waiters: Vec<oneshot::Sender<()>>,
    acked: u64,
    is_last: bool,
}

impl Writer {
    /// Makes the run's first commit.
    pub(crate) fn start(shared: Arc<Shared>) -> anyhow::Result<Self> {
        let Shared { gateway, config, budget, watch, sent, .. } = &*shared;
        let mut supervisor =
            StoreSupervisor::new(gateway, config.when_full, *budget, watch.clone(), sent.clone())?;
        supervisor.commit(Commit::default())?;
        supervisor.shrink()?;
        let now = Instant::now();
        let (last_commit, last_save, log) = (now, now, Throttle::default());
        let mut writer =
            Self { shared, supervisor, last_commit, last_save, acked_at_last_commit: 0, log };
        writer.publish(&[]);
        Ok(writer)
    }

    pub(crate) fn run(mut self) -> anyhow::Result<()> {
        loop {
            self.wait_until_due();
            if let Some(last_outcome) = self.work() {
                return last_outcome;
            }
        }
    }

    /// Commits what is queued. Gives the outcome if that was the last commit.
    pub(crate) fn work(&mut self) -> Option<anyhow::Result<()>> {
        let work = self.take_work();
        let outcome = self.commit(&work);
        (self.last_commit, self.acked_at_last_commit) = (Instant::now(), work.acked);
        match &outcome {
            Ok(()) => {
                self.publish(&work.entries);
                for waiter in work.waiters {
                    // Whoever stopped waiting needs no answer.
                    let _ = waiter.send(());
                }
                if let Err(error) = self.supervisor.tidy(work.is_last) {
                    self.put_back(Vec::new(), Vec::new(), &error);
                }
            }
            Err(error) => self.put_back(work.entries, work.changes.to_vec(), error),
        }
        work.is_last.then_some(outcome)
    }

    fn wait_until_due(&self) {
        let mut next_look = self.last_commit + CHORE_INTERVAL;
        let mut state = self.shared.state.lock();
        loop {
            state.turns += 1;
            let (due, now) = (self.due(&state), Instant::now());
            if due.is_some_and(|due| due <= now) {
                return;
            } else if now >= next_look {
                let has_chores =
                    || self.supervisor.open().is_some() && self.supervisor.has_chores();
                if parking_lot::MutexGuard::unlocked(&mut state, has_chores) {
                    return;
                }
                next_look = now + CHORE_INTERVAL;
            } else {
                self.shared
                    .wake_writer
                    .wait_until(&mut state, due.unwrap_or(next_look).min(next_look));
            }
        }
    }

    fn take_work(&self) -> Work {
        let mut state = self.shared.state.lock();
        (state.queued_bytes, state.bulk_bytes, state.queued_since) = (0, 0, None);
        self.shared.room_changed.notify_waiters();
        state.committing = std::mem::take(&mut state.changes).into();
        Work {
            entries: std::mem::take(&mut state.queue),
            changes: state.committing.clone(),
            waiters: std::mem::take(&mut state.waiters),
            acked: state.progress.acked_seq,
            is_last: state.finished,
        }
    }

    fn due(&self, state: &State) -> Option<Instant> {
        let now = Some(self.last_commit);
        let Some(Open { store, .. }) = self.supervisor.open() else {
            return if state.finished { now } else { Some(self.last_commit + RETRY_INTERVAL) };
        };
        let interval = self.shared.config.commit_interval;
        let acks_may_make_room =
            store.is_full && state.progress.acked_seq > self.acked_at_last_commit;
        if state.finished || self.shared.is_crowded(state) {
            return now;
        }
        let urgent = !state.waiters.is_empty() || acks_may_make_room;
        let is_unsaved = state.progress.acked_seq > store.saved().checkpoint;
        let times = [
            urgent.then(|| self.last_commit + URGENT_SPACING),
            state.queued_since.map(|since| since + interval - SYNC_ALLOWANCE.min(interval / 10)),
            // Room on the disk may have come back.
            store.is_full.then(|| self.last_commit + RETRY_INTERVAL),
            (is_unsaved && state.queued_since.is_none())
                .then(|| self.last_save + CHECKPOINT_INTERVAL),
        ];
        times.into_iter().flatten().min()
    }

    fn commit(&mut self, work: &Work) -> anyhow::Result<()> {
        let saved = |supervisor: &StoreSupervisor| {
            supervisor
                .open()
                .map(|open| (open.store.saved().checkpoint, open.store.saved().dropped_through))
        };
        let (checkpoint, dropped_before) = saved(&self.supervisor).unwrap_or((0, u64::MAX));
        let save_is_due =
            work.acked > checkpoint && self.last_save.elapsed() >= CHECKPOINT_RIPENESS;
        let commit = Commit {
            entries: &work.entries,
            changes: &work.changes,
            acked: work.acked,
            saves_checkpoint: save_is_due || work.is_last,
            repair: None,
        };
        self.supervisor
            .commit(commit)
            .context(text!("cannot write the journal", "无法写入本地缓存"))?;
        if save_is_due {
            self.last_save = Instant::now();
        }
        if saved(&self.supervisor)
            .is_some_and(|(_, dropped)| dropped > dropped_before.max(work.acked))
        {
            self.log.raise(Notice::new("records_dropped", text!("the journal is full: its oldest records were dropped unsent, and declared in a gap", "缓存已满：最早的记录未上传即被丢弃，并已声明丢失"), text!("Mend the uplink. For longer outages, raise max_size or poll less often.", "请恢复上行。要撑过更久的断网，请调大 max_size 或降低采集频率。")));
        }
        Ok(())
    }

    fn publish(&mut self, committed: &[Entry]) {
        let Some(Open { store, limits, .. }) = self.supervisor.open() else { return };
        let refusal = store.is_full.then(|| {
            let cause = match (limits.is_disk_short, self.shared.config.when_full) {
                (true, _) => text!("the disk is full", "磁盘已满"),
                (false, WhenFull::Stop) => text!(
                    "the journal is full and when_full is \"stop\"",
                    "本地缓存已满，且 when_full 为 \"stop\""
                ),
                (false, WhenFull::DropOldest) => text!(
                    "the journal is full of unsent gaps and commands",
                    "本地缓存已被未发送的丢失声明和任务记录占满"
                ),
            };
            text!(
                "{cause}: collecting resumes once acks or the disk make room",
                "{cause}：上传确认或磁盘腾出空间后将恢复采集"
            )
        });
        refusal.iter().for_each(|refusal| self.log.warn(refusal));
        let (saved, mut state) = (store.saved(), self.shared.state.lock());
        state.progress.last_seq = saved.last_seq;
        state.progress.acked_seq = state.progress.acked_seq.max(saved.checkpoint);
        state.progress.last_event_seq = store.last_event_seq;
        state.progress.last_gap_seq = store.last_gap_seq;
        state.awaits_sync = saved.unrepaired_from.is_some();
        state.gauge.note(saved, store.used_bytes, *limits, committed);
        if let Some(newest) = &mut state.newest {
            let readings = (store.first_entry_seq..).zip(committed).filter(|it| it.1.is_live());
            newest.extend(readings.map(|(seq, entry)| (entry.origin.device_id.clone(), seq)));
        }
        (state.committing, state.refusal, state.is_failing) = (Arc::default(), refusal, false);
        drop(state);
        self.shared.room_changed.notify_waiters();
        self.shared.followers.lock().iter().for_each(std::thread::Thread::unpark);
    }

    /// The entries get another try, but those who waited on them are told of the failure.
    fn put_back(
        &mut self,
        mut entries: Vec<Entry>,
        mut changes: Vec<NoteChange>,
        error: &anyhow::Error,
    ) {
        self.log.warn(format_args!("{error:#}"));
        let mut state = self.shared.state.lock();
        (state.refusal, state.is_failing) = (Some(Text::of(error)), true);
        state.waiters.clear();
        entries.append(&mut state.queue);
        changes.append(&mut state.changes);
        (state.queued_bytes, state.bulk_bytes) = (0, 0);
        self.shared.enqueue_changes(&mut state, changes);
        self.shared.enqueue(&mut state, entries);
        self.shared.room_changed.notify_waiters();
    }
}
