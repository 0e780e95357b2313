//! Makes room: oldest first, and acked before unacked.

use metergate_telemetry::{Body, Gap};

use super::{Store, gap_time, gateway_entry};
use crate::config::WhenFull;
use crate::journal::codec::Kind;
use crate::journal::damage::Damaged;
use crate::journal::rows::Rows;
use crate::journal::schema::{KEPT, PAGE_BYTES};
use crate::journal::{losses, spans};

const ROWS_PER_DELETE: u64 = 200;

impl Store {
    pub(super) fn trim(&mut self, acked: u64, trim_bytes: u64) -> anyhow::Result<()> {
        self.is_full = false;
        loop {
            let used = self.size()?.checked_sub(self.pragma("PRAGMA freelist_count")? * PAGE_BYTES);
            self.used_bytes =
                used.ok_or_else(|| Damaged("it has more free pages than pages".into()))?;
            if self.used_bytes <= trim_bytes {
                return Ok(());
            }
            let oldest = self.segments.firsts[0];
            match self.segments.firsts.get(1).map(|next| next - 1) {
                Some(last) if last <= acked => self.drop_oldest_segment(acked)?,
                _ if self.delete_acked(KEPT, acked)? || self.delete_acked(oldest, acked)? => {}
                Some(last) if self.when_full == WhenFull::DropOldest => {
                    self.give_up(oldest, last, acked)?
                }
                _ => {
                    self.is_full = true;
                    return Ok(());
                }
            }
            self.must_save = true;
        }
    }

    fn delete_acked(&mut self, segment: u64, acked: u64) -> rusqlite::Result<bool> {
        let sql = format!(
            "SELECT max(seq) FROM (SELECT seq FROM record_{segment} WHERE seq <= ?1 LIMIT {ROWS_PER_DELETE})"
        );
        let last: Option<u64> = self.connection.query_one(&sql, [acked], |row| row.get(0))?;
        let Some(last) = last else { return Ok(false) };
        self.saved.dropped_through = self.saved.dropped_through.max(last);
        Ok(self.delete_through(segment, last)? > 0)
    }

    fn delete_through(&mut self, segment: u64, seq: u64) -> rusqlite::Result<u64> {
        let sql = format!("DELETE FROM record_{segment} WHERE seq <= ?1");
        let deleted = self.connection.execute(&sql, [seq])? as u64;
        if segment == KEPT {
            self.saved.kept_rows = self.saved.kept_rows.saturating_sub(deleted);
        }
        Ok(deleted)
    }

    /// Drops the oldest segment although it is not acked, and declares that.
    fn give_up(&mut self, segment: u64, last: u64, acked: u64) -> anyhow::Result<()> {
        let keep = format!(
            "INSERT INTO record_{KEPT} SELECT * FROM record_{segment} WHERE kind IN (?1, ?2)"
        );
        let kept = self.connection.execute(&keep, [Kind::Gap as i64, Kind::Start as i64])?;
        self.saved.kept_rows += kept as u64;
        let from_seq = segment.max(acked + 1);
        let time_of_first = |order| {
            let sql =
                format!("SELECT * FROM record_{segment} WHERE seq >= ?1 ORDER BY seq {order}");
            let mut select = self.connection.prepare(&sql)?;
            let mut rows = select.query([from_seq])?;
            let head = rows.next()?.map(|row| Rows::new().head(&self.connection, row));
            anyhow::Ok(
                head.transpose()?
                    .flatten()
                    .and_then(|it| gap_time(&self.gateway, it.clock, it.ingest_ts)),
            )
        };
        let (from_ts, to_ts) = (time_of_first("ASC")?, time_of_first("DESC")?);
        losses::note_segment(&self.connection, segment, acked, self.saved.last_seq + 1)?;
        self.drop_oldest_segment(acked)?;
        let gap = Gap { from_seq, to_seq: last, reason: "journal_full".to_owned(), from_ts, to_ts };
        Ok(self.insert(&gateway_entry(&self.gateway, &Body::Gap(gap)))?)
    }

    /// Dropping a table frees its pages without writing them, unlike deleting its rows.
    fn drop_oldest_segment(&mut self, acked: u64) -> rusqlite::Result<()> {
        let (oldest, next) = (self.segments.firsts[0], self.segments.firsts[1]);
        self.delete_through(KEPT, acked)?;
        self.connection.execute_batch(&format!(
            "DROP TABLE record_{oldest};
             DELETE FROM segment WHERE first_seq = {oldest};
             DELETE FROM label WHERE last_segment < {next}
                 AND id NOT IN (SELECT run FROM record_{KEPT} UNION SELECT origin FROM record_{KEPT});"
        ))?;
        self.segments.firsts.pop_front();
        self.saved.dropped_through = next - 1;
        spans::forget(&self.connection, acked.min(next - 1))
    }
}
