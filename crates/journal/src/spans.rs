//! Facts about ranges of seqs that the journal keeps for itself, as notes that never change.

use std::ops::{ControlFlow, RangeInclusive};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::notes::{self, NoteChange, Space};

/// Where rows may be missing: a salvage could not read them, or a full journal has dropped them from
/// among others. They are acked, or named in a gap.
pub(crate) const HOLES: Space = "journal.hole";
/// Rows whose unsynced times are repaired.
pub(crate) const REPAIRS: Space = "journal.repair";

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Span {
    pub(crate) from_seq: u64,
    pub(crate) to_seq: u64,
    /// For a repair: when the box booted, by the synced clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) boot_ts: Option<i64>,
}

impl Span {
    pub(crate) fn seqs(self) -> RangeInclusive<u64> {
        self.from_seq..=self.to_seq
    }

    pub(crate) fn save(self, connection: &Connection, space: Space) -> rusqlite::Result<()> {
        NoteChange::json(space, key(self.to_seq), &self).apply(connection)
    }
}

/// The first span that ends at or after `seq`. Those of one space do not overlap.
pub(crate) fn next(
    connection: &Connection,
    space: Space,
    seq: u64,
) -> anyhow::Result<Option<Span>> {
    let mut found = None;
    notes::walk(connection, notes::ASCENDING, space, &key(seq.saturating_sub(1)), |_, text| {
        found = serde_json::from_str(&text).ok();
        ControlFlow::Break(())
    })?;
    Ok(found)
}

/// It takes in the holes that it overlaps.
pub(crate) fn add_hole(connection: &Connection, from_seq: u64, to_seq: u64) -> anyhow::Result<()> {
    let mut hole = Span { from_seq, to_seq, boot_ts: None };
    while let Some(other) = next(connection, HOLES, from_seq)?.filter(|it| it.from_seq <= to_seq) {
        NoteChange::delete(HOLES, key(other.to_seq)).apply(connection)?;
        hole.from_seq = hole.from_seq.min(other.from_seq);
        hole.to_seq = hole.to_seq.max(other.to_seq);
    }
    Ok(hole.save(connection, HOLES)?)
}

/// Removes the spans that end at or before `seq`.
pub(crate) fn forget(connection: &Connection, seq: u64) -> rusqlite::Result<()> {
    let sql = "DELETE FROM note WHERE space IN (?1, ?2) AND key <= ?3";
    connection.execute(sql, (HOLES, REPAIRS, key(seq))).map(drop)
}

fn key(seq: u64) -> String {
    format!("{seq:016x}")
}
