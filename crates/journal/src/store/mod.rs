//! The writing connection: one run's life, in which it numbers and stores entries.
//!
//! After any error the store must be dropped, as what it remembers may be ahead of the file.

mod give_up;
mod trim;

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use metergate_support::Notice;
use metergate_support::clock::{self, Clock};
use metergate_telemetry::{Body, ClockState, Event, Run};
use metergate_text::text;
use nix::unistd::{AccessFlags, access};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, MAIN_DB};
use serde_json::json;

use super::census::Census;
use super::codec::{Entry, Kind};
use super::damage::Damaged;
use super::salvage::Findings;
use super::saved::{Saved, UnsentGaps};
use super::schema::{self, PAGE_BYTES};
use super::segments::Segments;
use super::spans::{REPAIRS, Span};
use super::volume::{Budget, Limits};
use super::{NoteChange, StateLoss, files, losses};
use crate::options::{Owner, WhenFull};

const OPENING_BYTES: u64 = 64 * PAGE_BYTES;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a checkpoint waits for readers. Ours hold a snapshot for milliseconds.
const READER_PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Store {
    connection: Connection,
    gateway: Owner,
    when_full: WhenFull,
    budget: Budget,
    run: Arc<Run>,
    segments: Segments,
    segment_limit: u64,
    saved: Saved,
    /// `saved` has a change that must be in the next commit.
    must_save: bool,
    /// What opens the run, until its first commit.
    opening: Vec<Entry>,
    /// Of the latest commit's first entry.
    pub(super) first_entry_seq: u64,
    pub(super) last_event_seq: u64,
    pub(super) last_gap_seq: u64,
    /// Nothing is left that may be dropped.
    pub(super) is_full: bool,
    pub(super) used_bytes: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Commit<'a> {
    pub(super) entries: &'a [Entry],
    pub(super) changes: &'a [NoteChange],
    pub(super) acked: u64,
    /// In the database too, and not only in the mark.
    pub(super) saves_checkpoint: bool,
    /// If the clock has been synced: how far records have left the box, and when it booted.
    pub(super) repair: Option<(u64, i64)>,
}

impl Commit<'_> {
    fn bytes(&self) -> u64 {
        let entries = self.entries.iter().map(Entry::worst_size);
        entries.chain(self.changes.iter().map(NoteChange::size)).sum::<usize>() as u64
    }
}

impl Store {
    /// Prepares a new run, which begins with the first commit. That commit also makes durable
    /// whatever a crash left written but not synced.
    pub(super) fn open(
        gateway: &Owner,
        when_full: WhenFull,
        budget: Budget,
        mark: &Saved,
        is_mark_original: bool,
    ) -> anyhow::Result<Self> {
        let path = gateway.data_dir.join(files::DATABASE);
        if files::size(&path) == 0 {
            // SQLite would delete the WAL beside it.
            Saved::default().reaches(mark)?;
        }
        let connection = Connection::open(&path)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let format = schema::format(&connection)?;
        // SQLite takes one byte of the header to forbid writing.
        ensure!(
            !connection.is_readonly(MAIN_DB)? || access(&path, AccessFlags::W_OK).is_err(),
            Damaged(text!("its header forbids writing", "文件头禁止写入"))
        );
        let found = format.map(|_| Saved::load(&connection)).transpose()?;
        found.unwrap_or_default().reaches(mark)?;
        configure(&connection, budget)?;
        connection.execute_batch("BEGIN IMMEDIATE")?;
        match format {
            None => schema::create(&connection, 1)?,
            Some(1) => schema::migrate_from_1(&connection)?,
            Some(_) => {}
        }
        let run = Run {
            tenant_id: gateway.tenant.clone(),
            gateway_id: gateway.id.clone(),
            run_id: format!("{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?),
        };
        let (before, findings) = (Saved::load(&connection)?, Findings::take(&connection)?);
        // A salvage has weighed the mark's acks, and may have given a foreign file the mark's run.
        let before = if findings.is_some() { before } else { before.with_acks_of(mark) };
        let is_same_boot = before.boot_id.is_some() && before.boot_id == clock::boot_id();
        let mut opening = vec![start(gateway, &before)];
        if let Some(findings) = &findings {
            opening.extend(findings.records().map(|body| gateway_entry(gateway, &body)));
            if !findings.gaps.is_empty() {
                losses::damage(before.last_seq).apply(&connection)?;
            }
        }
        let is_restored = before.has_dated_mark && !is_mark_original;
        if is_restored {
            Notice::new(
                "journal_restored",
                text!(
                    "the journal is a copy, as after a restore: waiting changes are not sent",
                    "缓存是复制或恢复而来的，其中等待执行的控制和写入任务不再下发"
                ),
                text!(
                    "See `metergate tasks`, and send again those that are still wanted.",
                    "请用 `metergate tasks` 查看，仍需要的请重新下发。"
                ),
            )
            .raise();
        }
        if format.is_none() || findings.is_some() || is_restored {
            let at = Clock { trusted: gateway.trust_clock }.moment();
            StateLoss { id: run.run_id.clone(), at, is_new_storage: format.is_none() }
                .save(&connection)?;
        }
        Ok(Self {
            segments: Segments::load(&connection)?,
            connection,
            gateway: gateway.clone(),
            when_full,
            budget,
            saved: Saved {
                run_id: Some(run.run_id.clone()),
                gateway_id: Some(gateway.id.clone()),
                boot_id: clock::boot_id(),
                has_dated_mark: true,
                unrepaired_from: before.unrepaired_from.filter(|_| is_same_boot),
                unsynced_boots: if is_same_boot {
                    before.unsynced_boots.clone()
                } else {
                    Vec::new()
                },
                ..before
            },
            run: Arc::new(run),
            segment_limit: 0,
            must_save: true,
            opening,
            first_entry_seq: 0,
            last_event_seq: 0,
            last_gap_seq: 0,
            is_full: false,
            used_bytes: u64::MAX,
        })
    }

    /// Its checkpoint is that of the latest commit, which may be only in the mark.
    pub(super) fn saved(&self) -> &Saved {
        &self.saved
    }

    /// Of all pages, the free ones and those that are only in the WAL included.
    pub(super) fn size(&self) -> rusqlite::Result<u64> {
        Ok(self.pragma("PRAGMA page_count")? * PAGE_BYTES)
    }

    pub(super) fn commit(&mut self, commit: Commit<'_>, limits: Limits) -> anyhow::Result<()> {
        if self.connection.is_autocommit() {
            // Half of the WAL is always free, which is only enough for commits of the usual size.
            if commit.bytes() > limits.wal_bytes / 8 {
                self.checkpoint("RESTART")?;
            }
            self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        }
        // A page that the disk has no room for could never leave the WAL.
        // A run must be able to begin even in a file that is over its limit.
        let least = if self.opening.is_empty() { PAGE_BYTES } else { self.size()? + OPENING_BYTES };
        let pages = limits.database_bytes.max(least) / PAGE_BYTES;
        self.connection.pragma_update(None, "max_page_count", pages)?;
        let acked = commit.acked.max(self.saved.checkpoint);
        self.saved.unsent_gaps.take_if(|gaps| gaps.newest_seq <= acked);
        self.segment_limit = self.budget.segment_bytes(self.used_bytes.min(self.size()?));
        std::mem::take(&mut self.opening).iter().try_for_each(|entry| self.insert(entry))?;
        // The headroom is for commits of the usual size. Rows may fill their pages only half.
        let trim_bytes = limits.database_bytes.saturating_sub(2 * commit.bytes());
        let trim_bytes = trim_bytes.clamp(limits.trim_bytes / 8, limits.trim_bytes);
        if self.used_bytes > trim_bytes {
            self.trim(acked, trim_bytes)?;
        }
        self.first_entry_seq = self.saved.last_seq + 1;
        commit.entries.iter().try_for_each(|entry| self.insert(entry))?;
        commit.changes.iter().try_for_each(|change| change.apply(&self.connection))?;
        if let Some((sent_through, boot_ts)) = commit.repair {
            self.repair_times(sent_through, boot_ts)?;
        }
        self.trim(acked, limits.trim_bytes)?;
        self.saved.checkpoint = acked;
        if std::mem::take(&mut self.must_save) || commit.saves_checkpoint {
            self.saved.save(&self.connection)?;
        }
        self.connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    }

    /// Copies the WAL into the database once it holds a lap. Tells whether it did.
    pub(super) fn checkpoint_if_due(&self, lap_bytes: u64) -> rusqlite::Result<bool> {
        let (frames, copied): (i64, i64) = self
            .connection
            .prepare_cached("PRAGMA wal_checkpoint(NOOP)")?
            .query_one([], |row| Ok((row.get(1)?, row.get(2)?)))?;
        if frames <= copied || frames as u64 * PAGE_BYTES < lap_bytes {
            return Ok(false);
        }
        self.checkpoint("RESTART").map(|()| true)
    }

    /// Leaves everything in the database itself, so that a copy of that one file is whole.
    pub(super) fn empty_wal(&self) -> rusqlite::Result<()> {
        self.checkpoint("TRUNCATE")
    }

    /// Writes a copy that has no free pages.
    pub(super) fn compact_into(&self, path: &std::path::Path) -> rusqlite::Result<()> {
        self.connection.execute("VACUUM INTO ?1", [path.to_string_lossy()]).map(drop)
    }

    fn checkpoint(&self, mode: &str) -> rusqlite::Result<()> {
        self.connection.busy_timeout(READER_PATIENCE)?;
        self.connection.pragma_update(None, "wal_checkpoint", mode)?;
        self.connection.busy_timeout(BUSY_TIMEOUT)
    }

    fn insert(&mut self, entry: &Entry) -> rusqlite::Result<()> {
        let seq = self.saved.last_seq + 1;
        if self.saved.segment_bytes >= self.segment_limit {
            self.begin_segment()?;
        }
        let segment = self.segments.newest();
        self.saved.segment_bytes +=
            self.segments.insert(&self.connection, segment, (&self.run, seq), entry)?;
        self.saved.last_seq = seq;
        if !entry.is_synced() {
            self.must_save |= self.saved.note_unsynced(seq, entry.boot_ts());
        }
        if entry.kind != Kind::Reading {
            self.last_event_seq = seq;
        }
        if matches!(entry.kind, Kind::Gap | Kind::Start) {
            self.last_gap_seq = seq;
        }
        if let Some(gap) = entry.gap() {
            self.saved.unsent_gaps = Some(UnsentGaps::with(self.saved.unsent_gaps, &gap, seq));
            self.must_save = true;
        }
        Ok(())
    }

    fn begin_segment(&mut self) -> rusqlite::Result<()> {
        (self.saved.segment_bytes, self.must_save) = (0, true);
        let closed = self.segments.newest();
        // While the broker keeps up, nothing will have to be chosen from it.
        if self.saved.checkpoint < closed {
            Census::take(&self.connection, closed, self.segments.first_label)?;
        }
        self.segments.begin(&self.connection, self.saved.last_seq + 1, self.budget.commit_bytes)
    }

    /// The rows stay as they are. Readers apply the repair, so it costs the same for any backlog.
    fn repair_times(&mut self, sent_through: u64, boot_ts: i64) -> rusqlite::Result<()> {
        let Some(first) = self.saved.unrepaired_from else { return Ok(()) };
        let from_seq =
            Some(first.max(sent_through.saturating_add(1))).filter(|it| *it <= self.saved.last_seq);
        let steps = std::mem::take(&mut self.saved.unsynced_boots).into_iter();
        let steps = Vec::from_iter(
            steps.map(|(seq, it)| json!({ "fromSeq": seq, "stepMs": boot_ts.saturating_sub(it) })),
        );
        let detail = json!({ "bootTs": boot_ts, "correctedFromSeq": from_seq, "steps": steps });
        let event = Body::Event(Event::new("clock_synced", &detail));
        self.insert(&gateway_entry(&self.gateway, &event))?;
        (self.saved.unrepaired_from, self.must_save) = (None, true);
        let Some(from_seq) = from_seq else { return Ok(()) };
        Span { from_seq, to_seq: self.saved.last_seq, boot_ts: Some(boot_ts) }
            .save(&self.connection, REPAIRS)
    }

    fn pragma(&self, sql: &str) -> rusqlite::Result<u64> {
        self.connection.prepare_cached(sql)?.query_one([], |row| row.get(0))
    }
}

fn configure(connection: &Connection, budget: Budget) -> anyhow::Result<()> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.pragma_update(None, "page_size", PAGE_BYTES)?;
    let mode: String =
        connection.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get(0))?;
    ensure!(
        mode == "wal",
        text!(
            "its filesystem does not support SQLite's write-ahead log",
            "所在文件系统不支持 SQLite 的预写日志"
        )
    );
    connection.pragma_update(None, "synchronous", "FULL")?;
    // SQLite's own checkpoints hide their errors, a failed sync among them.
    connection.pragma_update(None, "wal_autocheckpoint", 0)?;
    connection.pragma_update(None, "journal_size_limit", budget.wal_bytes)?;
    // A hardened service has no writable temporary directory.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    connection.pragma_update(None, "cache_size", -512)?;
    connection.pragma_update(None, "cell_size_check", true)?;
    Ok(())
}

fn start(gateway: &Owner, before: &Saved) -> Entry {
    let previous = before.run_id.as_ref().map(|run_id| {
        let mut previous = json!({ "runId": run_id, "seq": before.last_seq });
        // As on a cloned image that was given an id of its own.
        if let Some(other) = before.gateway_id.as_ref().filter(|id| **id != gateway.id) {
            previous["gatewayId"] = json!(other);
        }
        previous
    });
    let detail = json!({ "previous": previous, "version": env!("CARGO_PKG_VERSION") });
    let start = gateway_entry(gateway, &Body::Event(Event::new("start", &detail)));
    Entry { kind: Kind::Start, ..start }
}

/// A record about the gateway itself.
pub(super) fn gateway_entry(gateway: &Owner, body: &Body) -> Entry {
    Entry::new(gateway.origin(), Clock { trusted: gateway.trust_clock }.now(), None, body)
}

/// A gap's own `clock` must hold for its `fromTs` and `toTs` too, or they are left out.
pub(super) fn gap_time(gateway: &Owner, clock: ClockState, ingest_ts: i64) -> Option<i64> {
    let is_synced_now = Clock { trusted: gateway.trust_clock }.now().synced;
    (clock != ClockState::Unsynced || !is_synced_now).then_some(ingest_ts)
}
