//! Keeps a store open: begins a new run after a failure, and salvages a damaged database first.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use metergate_support::clock::{Clock, Stamp};
use metergate_support::{Notice, Throttle};
use metergate_text::{Text, text};
use parking_lot::Mutex;

use crate::damage::is_damage;
use crate::options::{Owner, WhenFull};
use crate::read_connection::DamageSignal;
use crate::salvage::{self, Salvage};
use crate::saved::{Mark, Saved};
use crate::sent::Sent;
use crate::store::{Commit, Store};
use crate::volume::{self, Budget, Disk, Limits, Volume};
use crate::{files, schema};

/// A salvage rewrites the whole journal, so a disk that keeps failing gets them ever more rarely.
const FIRST_SALVAGE_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_SALVAGE_PAUSE: Duration = Duration::from_mins(10);

pub(crate) struct StoreSupervisor {
    gateway: Owner,
    when_full: WhenFull,
    budget: Budget,
    watch: Arc<DamageSignal>,
    sent: Arc<Mutex<Option<Sent>>>,
    /// `None` after a failure. It is dropped before the volume.
    open: Option<Open>,
    volume: Option<Volume>,
    /// As of the last commit, or of the mark on disk until there has been one.
    known: Saved,
    has_committed: bool,
    /// Why the database must not be opened again.
    condemned: Option<Text>,
    next_salvage: Instant,
    salvage_pause: Duration,
    log: Throttle,
}

pub(crate) struct Open {
    pub(crate) store: Store,
    pub(crate) limits: Limits,
    mark: Mark,
}

impl StoreSupervisor {
    pub(crate) fn new(
        gateway: &Owner,
        when_full: WhenFull,
        budget: Budget,
        watch: Arc<DamageSignal>,
        sent: Arc<Mutex<Option<Sent>>>,
    ) -> anyhow::Result<Self> {
        let known = Saved::marked(&gateway.data_dir);
        schema::refuse_newer(known.format)?;
        let is_unfinished = gateway.data_dir.join(files::SALVAGE).exists();
        Ok(Self {
            gateway: gateway.clone(),
            when_full,
            budget,
            watch,
            sent,
            open: None,
            volume: None,
            known,
            has_committed: false,
            condemned: is_unfinished
                .then(|| text!("an earlier salvage was cut short", "上次抢救被中断")),
            next_salvage: Instant::now(),
            salvage_pause: FIRST_SALVAGE_PAUSE,
            log: Throttle::default(),
        })
    }

    pub(crate) fn open(&self) -> Option<&Open> {
        self.open.as_ref()
    }

    /// Whether a commit has work to do even with nothing queued.
    pub(crate) fn has_chores(&self) -> bool {
        self.repair_stamp().is_some() || self.reported_damage().is_some()
    }

    pub(crate) fn commit(&mut self, commit: Commit<'_>) -> anyhow::Result<()> {
        self.known.checkpoint = self.known.checkpoint.max(commit.acked);
        if self.condemned.is_none() {
            self.condemned = self.reported_damage();
        }
        match self.attempt(commit) {
            Err(error) if self.condemn(&error) => self.attempt(commit),
            outcome => outcome,
        }
    }

    /// What can wait until those who waited on the commit have their answers.
    pub(crate) fn tidy(&mut self, is_last: bool) -> anyhow::Result<()> {
        let (Some(open), Some(volume)) = (&mut self.open, &mut self.volume) else { return Ok(()) };
        let mut checkpoint = || {
            if is_last {
                open.store.empty_wal()?;
            }
            if is_last || open.store.checkpoint_if_due(open.limits.lap_bytes())? {
                volume.claim(open.store.size()?)?;
            }
            anyhow::Ok(())
        };
        checkpoint()
            .context(text!("cannot checkpoint the journal", "无法完成本地缓存的检查点"))
            .inspect_err(|error| {
                self.open = None;
                self.condemn(error);
            })
    }

    /// A database that `max_size` was lowered under is trimmed by then, but still as long.
    pub(crate) fn shrink(&mut self) -> anyhow::Result<()> {
        let (data_dir, limit) = (self.gateway.data_dir.clone(), self.budget.database_bytes);
        let Some(Open { store, .. }) = &self.open else { return Ok(()) };
        if store.size()? <= limit || store.used_bytes > limit {
            return Ok(());
        }
        let copy = data_dir.join("journal.db-compact");
        files::if_present(fs::remove_file(&copy))?;
        if let Err(error) = store.compact_into(&copy) {
            Notice::new(
                "journal_not_shrunk",
                text!("cannot shrink the journal to max_size", "无法把缓存缩小到 max_size")
                    .because(error),
                text!(
                    "Make room on its disk, and restart the agent.",
                    "请腾出磁盘空间，再重启网关程序。"
                ),
            )
            .lasting()
            .raise();
            return Ok(files::if_present(fs::remove_file(&copy)).map(drop)?);
        }
        (self.open, self.volume) = (None, None);
        files::replace_database(&data_dir, &copy)?;
        files::discard_damaged(&data_dir);
        self.commit(Commit::default())
    }

    #[cfg(test)]
    pub(crate) fn allow_salvage(&mut self) {
        self.next_salvage = Instant::now();
    }

    fn attempt(&mut self, commit: Commit<'_>) -> anyhow::Result<()> {
        let mut open = match self.open.take().filter(|_| self.condemned.is_none()) {
            Some(open) => open,
            None => self.reopen()?,
        };
        let volume = self
            .volume
            .as_mut()
            .context(text!("the journal's files are not open", "本地缓存的文件未打开"))?;
        open.limits = volume.claim(open.store.size()?)?;
        let stamp = repair_stamp(&self.gateway, &open.store);
        let sent = stamp.map(|_| self.sent.lock());
        let hold = sent.as_ref().and_then(|sent| sent.as_ref()?.try_hold());
        let repair = hold.as_ref().zip(stamp).map(|(hold, stamp)| (hold.through, stamp.boot_ts()));
        open.store.commit(Commit { repair, ..commit }, open.limits)?;
        let saved = open.store.saved();
        let is_news = saved.last_seq != self.known.last_seq || commit.saves_checkpoint;
        self.known = Saved { checkpoint: commit.acked.max(saved.checkpoint), ..saved.clone() };
        self.has_committed = true;
        // The records are committed, so this failure must not have them stored again.
        if is_news && let Err(error) = open.mark.write(&self.known) {
            self.log.raise(Notice::new(
                "mark_not_written",
                text!("cannot write {file}", "无法写入 {file}", file = files::MARK).because(error),
                text!(
                    "Check the disk of data_dir for room and for errors (dmesg).",
                    "请检查 data_dir 所在磁盘的剩余空间和报错（dmesg）。"
                ),
            ));
        }
        self.open = Some(open);
        Ok(())
    }

    fn reopen(&mut self) -> anyhow::Result<Open> {
        let data_dir = self.gateway.data_dir.clone();
        if files::finish_replacing(&data_dir)? {
            self.note_replacement();
        }
        if self.condemned.is_some() {
            self.salvage().context(text!(
                "it is damaged, and cannot be salvaged yet",
                "已损坏，暂时无法抢救"
            ))?;
        }
        if self.volume.is_none() {
            volume::make_way(&data_dir)?;
        }
        let is_original = self.has_committed || Mark::is_original(&data_dir);
        let store =
            Store::open(&self.gateway, self.when_full, self.budget, &self.known, is_original)
                .map_err(name_unfit_filesystem)?;
        let mut sent = self.sent.lock();
        if sent.is_none() {
            let Saved { last_seq, unrepaired_from, .. } = *store.saved();
            *sent = Some(Sent::create(&data_dir, last_seq, unrepaired_from.is_none())?);
        }
        let mark = Mark::open(&data_dir)?;
        let volume = match &mut self.volume {
            Some(volume) => volume,
            none => none.insert(Volume::open(&data_dir, self.budget)?),
        };
        let limits = volume.claim(store.size()?)?;
        if let Err(error) = volume.grow_wal(limits.lap_bytes()) {
            tracing::debug!("cannot grow the WAL ahead: {error}");
        }
        Ok(Open { limits, store, mark })
    }

    fn salvage(&mut self) -> anyhow::Result<()> {
        let cause = self.condemned.clone().unwrap_or_default();
        ensure!(Instant::now() >= self.next_salvage, cause);
        if self.next_salvage.elapsed() > 6 * LONGEST_SALVAGE_PAUSE {
            self.salvage_pause = FIRST_SALVAGE_PAUSE;
        }
        self.watch.report(self.watch.generation(), cause.clone());
        let salvage = Salvage {
            data_dir: &self.gateway.data_dir,
            budget: self.budget,
            cause: &cause.to_string(),
            mark: &self.known,
            is_mark_exact: self.has_committed,
            open_files: self.volume.as_ref().map(Volume::files).transpose()?,
        };
        let outcome = salvage.run();
        self.next_salvage = Instant::now() + self.salvage_pause;
        self.salvage_pause = (2 * self.salvage_pause).min(LONGEST_SALVAGE_PAUSE);
        outcome.map(|()| self.note_replacement())
    }

    fn note_replacement(&mut self) {
        (self.condemned, self.volume) = (None, None);
        self.watch.note_replacement();
    }

    /// Tells whether the error is new damage.
    fn condemn(&mut self, error: &anyhow::Error) -> bool {
        let is_new = self.condemned.is_none() && is_damage(error);
        if is_new {
            self.condemned = Some(Text::of(error));
        }
        is_new
    }

    /// Damage that readers found waits for its turn and for room, as the store still works.
    fn reported_damage(&self) -> Option<Text> {
        let data_dir = &self.gateway.data_dir;
        let requested = || data_dir.join(files::REPAIR_REQUEST).exists();
        let cause = self.watch.damage().or_else(|| {
            requested().then(|| text!("a tool found damage", "命令行工具发现了损坏"))
        })?;
        let spare = self.volume.as_ref().map_or(0, Volume::spare);
        let has_room = Disk::of(data_dir).is_ok_and(|disk| salvage::fits(disk.free + spare));
        (has_room && Instant::now() >= self.next_salvage).then_some(cause)
    }

    fn repair_stamp(&self) -> Option<Stamp> {
        repair_stamp(&self.gateway, &self.open.as_ref()?.store)
    }
}

/// JFFS2 refuses the shared, writable map that the write-ahead log needs.
fn name_unfit_filesystem(error: anyhow::Error) -> anyhow::Error {
    let code = error.downcast_ref::<rusqlite::Error>().and_then(|it| it.sqlite_error());
    match code.map(|it| it.extended_code.get()) {
        Some(rusqlite::ffi::SQLITE_IOERR_SHMMAP) => error.context(
            text!("its filesystem cannot share a file in memory: put data_dir on ext4, UBIFS or F2FS, not JFFS2", "其文件系统不支持共享内存映射：请将 data_dir 放在 ext4、UBIFS 或 F2FS 上，不要用 JFFS2"),
        ),
        _ => error,
    }
}

/// The present, if the clock is synced and records wait for that.
fn repair_stamp(gateway: &Owner, store: &Store) -> Option<Stamp> {
    store.saved().unrepaired_from?;
    Some(Clock { trusted: gateway.trust_clock }.now()).filter(|now| now.synced)
}
