//! The new database of a salvage: takes the records in order, and keeps account of the missing.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use metergate_telemetry::{Gap, Run};
use rangemap::RangeInclusiveSet;
use rusqlite::Connection;

use super::Findings;
use super::survey::Found;
use crate::codec::Kind;
use crate::saved::Saved;
use crate::schema::{self, KEPT, PAGE_BYTES};
use crate::segments::Segments;
use crate::spans::{HOLES, Span};
use crate::volume::Budget;

/// Beyond this many, the last range grows over the rows between them. Those are still sent.
const MAX_RANGES: usize = 1000;

pub(super) struct Copy {
    pub(super) connection: Connection,
    budget: Budget,
    segments: Segments,
    saved: Saved,
    /// The broker has every record up to here, or a gap for it, but for what `saved.unsent_gaps` spans.
    acked: u64,
    /// The newest record so far, and its run.
    through: u64,
    run: Option<Arc<Run>>,
    ended_runs: HashSet<Arc<Run>>,
    holes: RangeInclusiveSet<u64>,
    undeclared: RangeInclusiveSet<u64>,
    records: u64,
    bytes: u64,
}

impl Copy {
    /// Of the rows up to `saved.dropped_through`, only unacked starts and gaps are copied.
    pub(super) fn create(
        path: &Path,
        budget: Budget,
        saved: Saved,
        acked: u64,
    ) -> anyhow::Result<Self> {
        let connection = Connection::open(path)?;
        // It is synced whole before it is used, and after a power cut it is only carved.
        connection.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;
             BEGIN"
        ))?;
        schema::create(&connection, saved.dropped_through + 1)?;
        Ok(Self {
            segments: Segments::load(&connection)?,
            connection,
            budget,
            saved: Saved { format: schema::FORMAT, segment_bytes: 0, kept_rows: 0, ..saved },
            acked,
            through: 0,
            run: None,
            ended_runs: HashSet::new(),
            holes: RangeInclusiveSet::new(),
            undeclared: RangeInclusiveSet::new(),
            records: 0,
            bytes: 0,
        })
    }

    pub(super) fn through(&self) -> u64 {
        self.through
    }

    /// A commit that a crash cut short can leave rows whose seqs the next run used again.
    pub(super) fn add(&mut self, seq: u64, rivals: Vec<Found>) -> rusqlite::Result<()> {
        let live = rivals.into_iter().filter(|found| !self.ended_runs.contains(&found.run));
        let rank = |it: &Found| (it.entry.kind == Kind::Start, Some(&it.run) != self.run.as_ref());
        let Some(Found { run, entry }) = live.max_by_key(rank) else { return Ok(()) };
        self.ended_runs.extend(self.run.replace(run.clone()).filter(|before| *before != run));
        let is_dropped = seq <= self.saved.dropped_through;
        let is_kept = seq > self.saved.checkpoint && matches!(entry.kind, Kind::Gap | Kind::Start);
        // A dropped row that is found in a free page needs its gap like any other.
        self.miss_up_to(if is_dropped && !is_kept { seq } else { seq - 1 });
        self.through = seq;
        if let Some(gap) = entry.gap().filter(|gap| gap.from_seq <= gap.to_seq) {
            self.undeclared.remove(gap.from_seq..=gap.to_seq);
        }
        let table = if !is_dropped {
            if self.saved.segment_bytes >= self.budget.segment_bytes(self.bytes) {
                self.segments.begin(&self.connection, seq, self.budget.commit_bytes)?;
                self.saved.segment_bytes = 0;
            }
            self.saved.segment_bytes += entry.size() as u64;
            self.segments.newest()
        } else if is_kept {
            self.saved.kept_rows += 1;
            KEPT
        } else {
            return Ok(());
        };
        (self.records, self.bytes) = (self.records + 1, self.bytes + entry.size() as u64);
        self.segments.insert(&self.connection, table, (&run, seq), &entry).map(drop)
    }

    pub(super) fn flush(&self) -> rusqlite::Result<()> {
        self.connection.execute_batch("COMMIT; BEGIN")
    }

    pub(super) fn finish(mut self, cause: &str) -> anyhow::Result<Findings> {
        if let Some(run) = self.run.as_ref().filter(|_| self.through > self.saved.last_seq) {
            self.saved.last_seq = self.through;
            self.saved.run_id = Some(run.run_id.clone());
            self.saved.gateway_id = Some(run.gateway_id.clone());
        }
        self.miss_up_to(self.saved.last_seq);
        if let Some(gaps) = self.saved.unsent_gaps.filter(|gaps| gaps.to_seq < self.acked) {
            self.undeclared.remove(gaps.to_seq + 1..=self.acked);
        }
        for hole in self.holes.iter() {
            Span { from_seq: *hole.start(), to_seq: *hole.end(), boot_ts: None }
                .save(&self.connection, HOLES)?;
        }
        let gap = |seqs: &RangeInclusive<u64>| Gap {
            from_seq: *seqs.start(),
            to_seq: *seqs.end(),
            reason: "damaged".to_owned(),
            from_ts: None,
            to_ts: None,
        };
        let gaps = self.undeclared.iter().map(gap).collect();
        let findings = Findings { cause: cause.to_owned(), records: self.records, gaps };
        findings.leave(&self.connection)?;
        self.saved.save(&self.connection)?;
        self.connection.execute_batch("COMMIT")?;
        Ok(findings)
    }

    fn miss_up_to(&mut self, last: u64) {
        // The checkpoint passes records once their gap is committed, and that gap may be lost too.
        let vouched =
            self.saved.unsent_gaps.map_or(self.acked, |it| self.acked.min(it.from_seq - 1));
        for (ranges, floor) in
            [(&mut self.holes, self.saved.dropped_through), (&mut self.undeclared, vouched)]
        {
            let first = self.through.max(floor) + 1;
            if first <= last {
                let joined = ranges.last().filter(|_| ranges.len() >= MAX_RANGES);
                ranges.insert(joined.map_or(first, |range| *range.start())..=last);
            }
        }
    }
}
