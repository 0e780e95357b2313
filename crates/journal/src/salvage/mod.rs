//! Builds a new database from whatever can be read of a damaged one, and puts it in its place.
//!
//! Seqs and identities stay. A salvage that a power cut ends is begun again, with what it had
//! written as one more source.

mod copy;
mod pages;
mod room;
mod survey;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::ensure;
use metergate_support::Notice;
use metergate_telemetry::{Body, Event, Gap};
use metergate_text::text;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::copy::Copy;
use self::pages::Pages;
use self::room::Room;
pub(super) use self::room::fits;
use self::survey::{Found, Survey};
use super::notes::{self, NoteChange, Space};
use super::read_connection::open_read_only;
use super::saved::Saved;
use super::spans::REPAIRS;
use super::volume::{Budget, Disk};
use super::{files, schema};

const FINDINGS: Space = "journal.salvage";
/// How often the walk over the notes may fail before it gives up on the rest.
const MAX_NOTE_PROBES: i64 = 4096;

/// What a salvage leaves in the new database, for the next run to declare.
#[derive(Serialize, Deserialize)]
pub(super) struct Findings {
    cause: String,
    records: u64,
    pub(super) gaps: Vec<Gap>,
}

impl Findings {
    pub(super) fn take(connection: &Connection) -> anyhow::Result<Option<Self>> {
        let Some(text) = notes::get(connection, FINDINGS, "")? else { return Ok(None) };
        NoteChange::delete(FINDINGS, "").apply(connection)?;
        Ok(Some(serde_json::from_str(&text)?))
    }

    fn leave(&self, connection: &Connection) -> rusqlite::Result<()> {
        NoteChange::json(FINDINGS, "", self).apply(connection)
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Body> {
        let detail = json!({ "cause": self.cause, "salvaged": self.records, "lost": self.lost() });
        let event = Body::Event(Event::new("journal_salvaged", &detail));
        self.gaps.iter().cloned().map(Body::Gap).chain([event])
    }

    fn lost(&self) -> u64 {
        self.gaps.iter().map(|gap| gap.to_seq - gap.from_seq + 1).sum()
    }
}

pub(super) struct Salvage<'a> {
    pub(super) data_dir: &'a Path,
    pub(super) budget: Budget,
    pub(super) cause: &'a str,
    pub(super) mark: &'a Saved,
    /// The mark is the running writer's own, so any row above it is of a commit that failed.
    pub(super) is_mark_exact: bool,
    /// The database and its WAL, if they are open already.
    pub(super) open_files: Option<[File; 2]>,
}

impl Salvage<'_> {
    pub(super) fn run(mut self) -> anyhow::Result<()> {
        tracing::warn!("the journal is damaged, and is being salvaged: {}", self.cause);
        files::discard_damaged(self.data_dir);
        let (mut sources, folder) = (vec![self.damaged()?], self.data_dir.join(files::SALVAGE));
        fs::create_dir_all(&folder)?;
        files::sync(self.data_dir)?;
        for unfinished in fs::read_dir(&folder)? {
            let file = open(&unfinished?.path())?;
            // Pages of the old file may be freed for what this holds.
            file.as_ref().map(File::sync_all).transpose()?;
            sources.push(Pages::new(file, None));
        }
        let target = folder.join(format!("{:016x}.db", getrandom::u64().unwrap_or_default()));
        let survey = Survey::of(sources);
        let mut room = Room::new(&survey, &target);
        let outcome = self.copy(&mut room).and_then(|findings| {
            files::replace_database(self.data_dir, &target)?;
            Ok(findings)
        });
        if outcome.is_err() && !room.has_released {
            let _ = fs::remove_file(&target);
        }
        let findings = outcome?;
        let (salvaged, lost) = (findings.records, findings.lost());
        Notice::new(
            "journal_salvaged",
            text!(
                "the journal was salvaged: {salvaged} records are kept, and {lost} lost",
                "缓存曾损坏，已抢救：保留 {salvaged} 条记录，丢失 {lost} 条"
            ),
            text!(
                "Check the power supply and the card. Replace the card if this happens again.",
                "请检查供电和存储卡。如再次发生，请更换存储卡。"
            ),
        )
        .raise();
        Ok(())
    }

    /// What was allocated ahead of its files goes back to the disk, for the copy.
    fn damaged(&mut self) -> io::Result<Pages> {
        let [database, wal] = match self.open_files.take() {
            Some(open_files) => open_files.map(Some),
            None => [
                open(&self.data_dir.join(files::DATABASE))?,
                open(&self.data_dir.join(files::WAL))?,
            ],
        };
        for file in database.iter().chain(&wal) {
            // A file that cannot be changed can still be read.
            let _ = file.metadata().and_then(|it| file.set_len(it.len()));
        }
        Ok(Pages::new(database, wal))
    }

    fn copy(&self, room: &mut Room<'_>) -> anyhow::Result<Findings> {
        let old = open_read_only(self.data_dir).ok();
        // This lets SQLite read a file that is shorter than its header says.
        old.as_ref().map(|old| old.pragma_update(None, "writable_schema", true));
        let stored = old.as_ref().and_then(|old| Saved::stored(old).ok());
        let (mut saved, acked) = self.health(stored);
        let free = Disk::of(self.data_dir)?.free;
        ensure!(
            fits(free) || room.make_first(saved.checkpoint)?,
            text!("the disk is full", "磁盘已满")
        );
        if free < room.survey.leaves.len() as u64 * schema::PAGE_BYTES + self.budget.wal_bytes {
            saved.dropped_through = saved.dropped_through.max(saved.checkpoint);
        }
        let mut copy = Copy::create(room.target, self.budget, saved, acked)?;
        let last_seq = if self.is_mark_exact { self.mark.last_seq } else { u64::MAX };
        copy_records(&mut copy, room, last_seq)?;
        for (_, repair) in room.survey.repairs.range(..=last_seq) {
            repair.save(&copy.connection, REPAIRS)?;
        }
        if let Some(old) = &old {
            copy_notes(old, &copy, room)?;
        }
        copy.finish(self.cause)
    }

    /// What is known of the old database, and how far the broker has acked.
    fn health(&self, stored: Option<Saved>) -> (Saved, u64) {
        let (mark, stored) = (self.mark, stored.as_ref().unwrap_or(self.mark));
        let newer = if stored.last_seq > mark.last_seq { stored } else { mark };
        let acked = mark.checkpoint.max(stored.checkpoint);
        let unsent_gaps = newer.unsent_gaps.filter(|gaps| gaps.newest_seq > acked);
        let saved = Saved {
            // A file that was put here from elsewhere must not inherit the mark's acks.
            checkpoint: if self.is_mark_exact { acked } else { stored.checkpoint },
            dropped_through: if self.is_mark_exact { mark } else { stored }.dropped_through,
            unsent_gaps,
            ..newer.clone()
        };
        (saved, acked)
    }
}

fn open(path: &Path) -> io::Result<Option<File>> {
    files::if_present(File::options().read(true).write(true).open(path))
}

fn copy_records(copy: &mut Copy, room: &mut Room<'_>, last_seq: u64) -> anyhow::Result<()> {
    let (survey, mut pending) = (room.survey, BTreeMap::<u64, Vec<Found>>::new());
    for (index, leaf) in survey.leaves.iter().enumerate() {
        let mut highest = 0;
        let places = survey.records(*leaf, |seq, found| {
            highest = highest.max(seq);
            let rivals = pending.entry(seq).or_default();
            if rivals.iter().all(|rival| rival.run != found.run) {
                rivals.push(found);
            }
        });
        room.note_read(leaf.source, highest, places);
        let next = survey.leaves.get(index + 1).map_or(u64::MAX, |next| next.first_seq);
        while let Some(entry) = pending.first_entry().filter(|entry| *entry.key() < next) {
            let (seq, rivals) = entry.remove_entry();
            if seq > last_seq || !room.make(copy, rivals[0].entry.size())? {
                return Ok(());
            }
            copy.add(seq, rivals)?;
        }
    }
    Ok(())
}

/// Through SQLite, since a stale or deleted note could run a command twice.
fn copy_notes(old: &Connection, copy: &Copy, room: &mut Room<'_>) -> anyhow::Result<()> {
    let mut after = 0i64;
    for probe in 0..MAX_NOTE_PROBES {
        let Ok(mut select) = old.prepare_cached("SELECT *, rowid FROM note WHERE rowid > ?1")
        else {
            break;
        };
        let mut rows = select.query([after])?;
        loop {
            let row = match rows.next() {
                Ok(Some(row)) => row,
                Ok(None) => return Ok(()),
                Err(_) => break,
            };
            after = row.get("rowid").unwrap_or(after).max(after);
            if let Some([space, key, value]) = notes::intact(row)
                && !space.starts_with("journal.")
            {
                if !room.make(copy, key.len() + value.len())? {
                    return Ok(());
                }
                notes::put(&copy.connection, &space, &key, &value)?;
            }
        }
        after = after.saturating_add(1 + probe / 16);
    }
    Ok(())
}
