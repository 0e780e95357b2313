//! The writing connection: numbers and stores entries, and keeps the files within `max_size`.
//!
//! After any error the store must be dropped, as what it remembers may be ahead of the file.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::ensure;
use bytesize::{KIB, MIB};
use metergate_telemetry::{Body, Event, Gap, Origin};
use rusqlite::Connection;
use serde_json::json;

use super::codec::{self, Entry, Kind};
use super::labels::{self, Interned, Label};
use super::schema::{self, KEPT, Saved};
use super::{Change, FILE_NAME, losses};
use crate::clock::{self, Clock};
use crate::config::{Gateway, JournalConfig, WhenFull};

const PAGE_BYTES: u64 = 4096;
const SHARED_MEMORY_BYTES: u64 = 32 * KIB;
const ROWS_PER_DELETE: u64 = 200;

/// How `max_size` is shared out.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The most that one commit takes from the queue.
    pub(super) commit_bytes: usize,
    wal_bytes: u64,
    segment_bytes: u64,
    /// Trimming starts here. The rest is headroom for the commits that cross this mark.
    data_pages: u64,
}

impl Budget {
    pub(super) fn of(max_size: u64) -> Self {
        let wal_bytes = (max_size / 8).clamp(320 * KIB, 8 * MIB);
        let commit_bytes = wal_bytes / 12;
        Self {
            commit_bytes: commit_bytes as usize,
            wal_bytes,
            segment_bytes: (max_size / 256).max(32 * KIB),
            // Two commits, whose rows may fill their pages only half.
            data_pages: (max_size - wal_bytes - SHARED_MEMORY_BYTES - 4 * commit_bytes)
                / PAGE_BYTES,
        }
    }
}

pub(super) struct Store {
    connection: Connection,
    gateway: Gateway,
    when_full: WhenFull,
    budget: Budget,
    saved: Saved,
    /// The first seq of each segment, oldest first. Never empty.
    segments: VecDeque<u64>,
    run: serde_json::Value,
    labels: SegmentLabels,
    last_event_seq: u64,
    last_gap_seq: u64,
    full: bool,
}

struct SegmentLabels {
    run: Option<Label>,
    origins: Interned<Origin>,
    shapes: Interned<[String]>,
}

impl SegmentLabels {
    fn new() -> Self {
        Self { run: None, origins: Interned::new(), shapes: Interned::new() }
    }
}

impl Store {
    /// Begins a new run, numbering above `used_seq` as well as above what the file holds.
    ///
    /// The run's first commit also makes durable whatever a crash left written but not synced.
    pub(super) fn open(
        gateway: &Gateway,
        config: JournalConfig,
        used_seq: u64,
    ) -> anyhow::Result<Self> {
        let budget = Budget::of(config.max_size);
        let connection = Connection::open(gateway.data_dir.join(FILE_NAME))?;
        let exists = schema::exists(&connection)?;
        configure(&connection, budget)?;
        connection.execute_batch("BEGIN IMMEDIATE")?;
        if !exists {
            schema::create(&connection)?;
        }
        schema::add_notes(&connection)?;
        let mut saved = Saved::load(&connection)?;
        saved.last_seq = saved.last_seq.max(used_seq);
        let run_id = format!("{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?);
        let previous = saved
            .run_id
            .replace(run_id.clone())
            .map(|id| json!({ "runId": id, "seq": saved.last_seq }));
        let segments = connection
            .prepare("SELECT first_seq FROM segment ORDER BY 1")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let mut store = Self {
            connection,
            gateway: gateway.clone(),
            when_full: config.when_full,
            budget,
            saved,
            segments,
            run: json!({ "tenantId": gateway.tenant, "gatewayId": gateway.id, "runId": run_id, "bootId": clock::boot_id() }),
            labels: SegmentLabels::new(),
            last_event_seq: 0,
            last_gap_seq: 0,
            full: false,
        };
        let start = Event::new(
            "start",
            &json!({ "previous": previous, "version": env!("CARGO_PKG_VERSION") }),
        );
        store
            .insert(&Entry { kind: Kind::Start, ..gateway_entry(gateway, &Body::Event(start)) })?;
        store.conclude(store.saved.checkpoint, true)?;
        Ok(store)
    }

    pub(super) fn last_seq(&self) -> u64 {
        self.saved.last_seq
    }

    pub(super) fn last_event_seq(&self) -> u64 {
        self.last_event_seq
    }

    pub(super) fn last_gap_seq(&self) -> u64 {
        self.last_gap_seq
    }

    /// As it is on disk.
    pub(super) fn checkpoint(&self) -> u64 {
        self.saved.checkpoint
    }

    /// Whether only unacked records are left to drop, and `when_full` forbids that.
    pub(super) fn is_full(&self) -> bool {
        self.full
    }

    pub(super) fn commit(
        &mut self,
        entries: &[Entry],
        changes: &[Change],
        acked: u64,
        save_checkpoint: bool,
    ) -> rusqlite::Result<()> {
        self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        entries.iter().try_for_each(|entry| self.insert(entry))?;
        changes.iter().try_for_each(|change| change.apply(&self.connection))?;
        self.conclude(acked, save_checkpoint)
    }

    fn conclude(&mut self, acked: u64, save_checkpoint: bool) -> rusqlite::Result<()> {
        let trimmed = self.trim(acked)?;
        if save_checkpoint || trimmed {
            self.saved.checkpoint = acked;
            self.saved.save(&self.connection)?;
        }
        self.connection.prepare_cached("COMMIT")?.execute([]).map(drop)
    }

    fn insert(&mut self, entry: &Entry) -> rusqlite::Result<()> {
        let seq = self.saved.last_seq + 1;
        if self.saved.segment_bytes >= self.budget.segment_bytes {
            schema::create_segment(&self.connection, seq)?;
            self.segments.push_back(seq);
            self.saved.segment_bytes = 0;
            self.saved.save(&self.connection)?;
            self.labels = SegmentLabels::new();
        }
        let (connection, segment) = (&self.connection, self.segments[self.segments.len() - 1]);
        let run = match self.labels.run {
            Some(run) => run,
            None => *self.labels.run.insert(labels::intern(connection, &self.run, segment)?),
        };
        let origin = self.labels.origins.label(connection, &entry.origin, segment)?;
        let shape = match &entry.names {
            Some(names) => self.labels.shapes.label(connection, names, segment)?,
            None => Label::default(),
        };
        let kind = entry.kind as i64;
        let crc = codec::row_crc(
            seq,
            kind,
            [run.crc, origin.crc, shape.crc],
            entry.ingest_ts,
            &entry.body,
        );
        connection
            .prepare_cached(&format!(
                "INSERT INTO record_{segment} VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"
            ))?
            .execute((
                seq,
                kind,
                run.id,
                origin.id,
                shape.id,
                entry.ingest_ts,
                &entry.body,
                crc.cast_signed(),
            ))?;
        self.saved.last_seq = seq;
        self.saved.segment_bytes += entry.size() as u64;
        if entry.kind != Kind::Reading {
            self.last_event_seq = seq;
        }
        if matches!(entry.kind, Kind::Gap | Kind::Start) {
            self.last_gap_seq = seq;
        }
        Ok(())
    }

    /// Makes room, oldest first and acked before unacked. Tells whether it removed anything.
    fn trim(&mut self, acked: u64) -> rusqlite::Result<bool> {
        let mut trimmed = false;
        self.full = false;
        while self.used_pages()? > self.budget.data_pages {
            let oldest = self.segments[0];
            match self.segments.get(1).map(|next| next - 1) {
                Some(last) if last <= acked => self.drop_oldest_segment(acked)?,
                _ if self.delete_acked(KEPT, acked)? || self.delete_acked(oldest, acked)? => {}
                Some(last) if self.when_full == WhenFull::DropOldest => {
                    self.give_up(oldest, last, acked)?
                }
                _ => {
                    self.full = self.when_full == WhenFull::Stop;
                    break;
                }
            }
            trimmed = true;
        }
        Ok(trimmed)
    }

    fn used_pages(&self) -> rusqlite::Result<u64> {
        let count =
            |sql| self.connection.prepare_cached(sql)?.query_one([], |row| row.get::<_, u64>(0));
        Ok(count("PRAGMA page_count")? - count("PRAGMA freelist_count")?)
    }

    fn delete_acked(&self, segment: u64, acked: u64) -> rusqlite::Result<bool> {
        let sql = format!(
            "DELETE FROM record_{segment} WHERE seq IN
             (SELECT seq FROM record_{segment} WHERE seq <= ?1 LIMIT {ROWS_PER_DELETE})"
        );
        Ok(self.connection.execute(&sql, [acked])? > 0)
    }

    /// Drops the oldest segment although it is not acked, and declares that.
    fn give_up(&mut self, segment: u64, last: u64, acked: u64) -> rusqlite::Result<()> {
        let keep = format!(
            "INSERT INTO record_{KEPT} SELECT * FROM record_{segment} WHERE kind IN (?1, ?2)"
        );
        self.connection.execute(&keep, [Kind::Gap as i64, Kind::Start as i64])?;
        let times =
            format!("SELECT min(ts), max(ts) FROM record_{segment} WHERE typeof(ts) = 'integer'");
        let (from_ts, to_ts) = self.connection.query_one(&times, [], |row| row.try_into())?;
        losses::note_segment(&self.connection, segment, acked, self.saved.last_seq + 1)?;
        self.drop_oldest_segment(acked)?;
        let gap = Gap {
            from_seq: segment.max(acked + 1),
            to_seq: last,
            reason: "journal_full".to_owned(),
            from_ts,
            to_ts,
        };
        self.insert(&gateway_entry(&self.gateway, &Body::Gap(gap)))
    }

    /// Dropping a table frees its pages without writing them, unlike deleting its rows.
    fn drop_oldest_segment(&mut self, acked: u64) -> rusqlite::Result<()> {
        let (oldest, next) = (self.segments[0], self.segments[1]);
        self.connection.execute_batch(&format!(
            "DROP TABLE record_{oldest};
             DELETE FROM segment WHERE first_seq = {oldest};
             DELETE FROM record_{KEPT} WHERE seq <= {acked};
             DELETE FROM label WHERE last_segment < {next}
                 AND id NOT IN (SELECT run FROM record_{KEPT} UNION SELECT origin FROM record_{KEPT});"
        ))?;
        self.segments.pop_front();
        self.saved.dropped_through = next - 1;
        Ok(())
    }

    /// The highest seq that was dropped, with a gap or after its ack.
    pub(super) fn dropped_through(&self) -> u64 {
        self.saved.dropped_through
    }
}

fn configure(connection: &Connection, budget: Budget) -> anyhow::Result<()> {
    connection.pragma_update(None, "page_size", PAGE_BYTES)?;
    let mode: String =
        connection.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get(0))?;
    ensure!(mode == "wal", "its filesystem does not support SQLite's write-ahead log");
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "wal_autocheckpoint", budget.wal_bytes / 2 / PAGE_BYTES)?;
    connection.pragma_update(None, "journal_size_limit", budget.wal_bytes)?;
    // A hardened service has no writable temporary directory.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    connection.pragma_update(None, "cache_size", -512)?;
    Ok(())
}

/// A record about the gateway itself.
pub(super) fn gateway_entry(gateway: &Gateway, body: &Body) -> Entry {
    let origin = Arc::new(Origin { device_id: gateway.id.clone(), ..Origin::default() });
    Entry::new(origin, Clock { trusted: gateway.trust_clock }.now(), None, body)
}
