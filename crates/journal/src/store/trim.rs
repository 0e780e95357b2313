//! Makes room: oldest first, and acked before unacked.

use metergate_text::text;

use super::Store;
use crate::census::Census;
use crate::damage::Damaged;
use crate::options::WhenFull;
use crate::schema::{KEPT, PAGE_BYTES};
use crate::spans;

const ROWS_PER_DELETE: u64 = 200;

impl Store {
    pub(super) fn trim(&mut self, acked: u64, trim_bytes: u64) -> anyhow::Result<()> {
        self.is_full = false;
        loop {
            let used = self.size()?.checked_sub(self.pragma("PRAGMA freelist_count")? * PAGE_BYTES);
            self.used_bytes = used.ok_or_else(|| {
                Damaged(text!("it has more free pages than pages", "空闲页数多于总页数"))
            })?;
            if self.used_bytes <= trim_bytes {
                return Ok(());
            }
            let oldest = self.segments.firsts[0];
            match self.segments.firsts.get(1).map(|next| next - 1) {
                Some(last) if last <= acked => self.drop_oldest_segment(acked)?,
                _ if self.delete_acked(KEPT, acked)? || self.delete_acked(oldest, acked)? => {}
                Some(_) if self.when_full == WhenFull::DropOldest => self.give_up(acked)?,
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

    /// Dropping a table frees its pages without writing them, unlike deleting its rows.
    pub(super) fn drop_oldest_segment(&mut self, acked: u64) -> rusqlite::Result<()> {
        let (oldest, next) = (self.segments.firsts[0], self.segments.firsts[1]);
        self.delete_through(KEPT, acked)?;
        self.connection.execute_batch(&format!(
            "DROP TABLE record_{oldest};
             DELETE FROM segment WHERE first_seq = {oldest};
             DELETE FROM label WHERE last_segment < {next}
                 AND id NOT IN (SELECT run FROM record_{KEPT} UNION SELECT origin FROM record_{KEPT});"
        ))?;
        Census::forget(&self.connection, oldest)?;
        self.segments.firsts.pop_front();
        self.saved.dropped_through = next - 1;
        spans::forget(&self.connection, acked.min(next - 1))
    }
}
