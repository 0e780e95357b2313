//! Drops unacked records from a full journal, each in the same commit as a gap that names it.
//!
//! A flooding device's own go first, then the oldest live readings and events, then frozen history.

use metergate_telemetry::{Body, Gap};
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use super::{Store, gap_time, gateway_entry};
use crate::census::{self, Census};
use crate::codec::Kind;
use crate::rows::Rows;
use crate::schema::{self, KEPT};
use crate::{losses, spans};

const ROWS_PER_MOVE: u64 = 200;

impl Store {
    /// There must be a closed segment, and no acked row in it.
    pub(super) fn give_up(&mut self, acked: u64) -> anyhow::Result<()> {
        let closed = self.segments.firsts.iter().take(self.segments.firsts.len() - 1);
        let saved = closed.map(|segment| Census::saved(&self.connection, *segment));
        let mut counted = saved.collect::<anyhow::Result<Vec<_>>>()?;
        let flooders = census::flooders(counted.iter().flatten());
        let is_flooded = |it: &Census| it.is_worth_thinning(it.bytes_of(&flooders));
        let flooded = counted.iter().position(|it| it.as_ref().is_some_and(is_flooded));
        let (from, origins) = flooded.map_or((0, None), |at| (at, Some(&flooders[..])));
        for (at, census) in counted.iter_mut().enumerate().skip(from) {
            let census = match census.take() {
                Some(census) => census,
                None => Census::take(&self.connection, self.segments.firsts[at], None)?,
            };
            let bytes = origins.map_or(census.ordinary, |origins| census.bytes_of(origins));
            if at == 0 && census.frozen == 0 && bytes == census.ordinary && bytes > 0 {
                break;
            } else if census.is_worth_thinning(bytes) {
                return self.thin(at, &census, bytes, origins);
            }
        }
        self.drop_unacked_segment(acked)
    }

    fn drop_unacked_segment(&mut self, acked: u64) -> anyhow::Result<()> {
        let (segment, next) = (self.segments.firsts[0], self.segments.firsts[1]);
        let keep = format!(
            "INSERT INTO record_{KEPT} SELECT * FROM record_{segment} WHERE kind IN (?1, ?2)"
        );
        let kept = self.connection.execute(&keep, [Kind::Gap as i64, Kind::Start as i64])?;
        self.saved.kept_rows += kept as u64;
        let gap = self.gap(segment, segment.max(acked + 1), next - 1)?;
        losses::note_segment(&self.connection, segment, acked, self.saved.last_seq + 1)?;
        self.drop_oldest_segment(acked)?;
        Ok(self.insert(&gateway_entry(&self.gateway, &Body::Gap(gap)))?)
    }

    /// Drops a segment's ordinary rows, or only those of `origins`. They take `bytes`.
    fn thin(
        &mut self,
        at: usize,
        census: &Census,
        bytes: u64,
        origins: Option<&[i64]>,
    ) -> anyhow::Result<()> {
        let (segment, next) = (self.segments.firsts[at], self.segments.firsts[at + 1]);
        let mut is_dropped = census::is_ordinary();
        if let Some(origins) = origins {
            let listed = Vec::from_iter(origins.iter().map(i64::to_string)).join(", ");
            is_dropped += &format!(" AND origin IN ({listed})");
        }
        let sql = format!("SELECT min(seq), max(seq) FROM record_{segment} WHERE {is_dropped}");
        let ends = self.connection.query_one(&sql, [], |row| row.try_into())?;
        let (Some(from_seq), Some(to_seq)) = ends else {
            // They were acked and deleted after the census.
            return Ok(Census::take(&self.connection, segment, census.first_label).map(drop)?);
        };
        let gap = self.gap(segment, from_seq, to_seq)?;
        // What is left joins the segment before if it fits, or their number would have no bound.
        let before = at.checked_sub(1).map(|it| self.segments.firsts[it]);
        let counted = before.map(|it| Census::saved(&self.connection, it)).transpose()?.flatten();
        let fits = |it: &Census| it.total + census.total - bytes <= self.segment_limit;
        let (home, first_label) = match before.zip(counted.filter(fits)) {
            Some((before, counted)) => {
                self.move_rows(segment, &before.to_string(), &is_dropped)?;
                self.connection.execute("DELETE FROM segment WHERE first_seq = ?1", [segment])?;
                self.segments.firsts.remove(at);
                Census::forget(&self.connection, segment)?;
                (before, counted.first_label)
            }
            None => {
                schema::create_table(&self.connection, "left")?;
                self.move_rows(segment, "left", &is_dropped)?;
                let rename = format!("ALTER TABLE record_left RENAME TO record_{segment}");
                self.connection.execute_batch(&rename)?;
                (segment, census.first_label)
            }
        };
        // Lists of point names that were made for this segment, and that no later one uses.
        let sql = format!(
            "DELETE FROM label WHERE id >= ?1 AND last_segment < ?2 AND text LIKE '[%'
                 AND id NOT IN (SELECT shape FROM record_{home} WHERE shape NOT NULL)"
        );
        self.connection.execute(&sql, (census.first_label, next))?;
        Census::take(&self.connection, home, first_label)?;
        spans::add_hole(&self.connection, from_seq, to_seq)?;
        Ok(self.insert(&gateway_entry(&self.gateway, &Body::Gap(gap)))?)
    }

    /// And drops the segment's table. Each row frees its room before it takes any.
    fn move_rows(&self, segment: u64, to: &str, is_dropped: &str) -> rusqlite::Result<()> {
        {
            let prepare = |sql: String| self.connection.prepare(&sql);
            let mut select = prepare(format!(
                "SELECT *, ({is_dropped}) IS TRUE FROM record_{segment} ORDER BY seq LIMIT {ROWS_PER_MOVE}"
            ))?;
            let mut delete = prepare(format!("DELETE FROM record_{segment} WHERE seq <= ?1"))?;
            let mut insert =
                prepare(format!("INSERT INTO record_{to} VALUES (?, ?, ?, ?, ?, ?, ?, ?)"))?;
            loop {
                let rows = select.query_map([], |row| {
                    let columns =
                        (0..8).map(|at| row.get(at)).collect::<Result<Vec<Value>, _>>()?;
                    Ok((columns, row.get::<_, bool>(8)?))
                });
                let rows = rows?.collect::<Result<Vec<_>, _>>()?;
                let Some((last, _)) = rows.last() else { break };
                delete.execute([&last[0]])?;
                for (columns, _) in rows.iter().filter(|(_, is_dropped)| !is_dropped) {
                    insert.execute(params_from_iter(columns))?;
                }
            }
        }
        self.connection.execute_batch(&format!("DROP TABLE record_{segment}"))
    }

    fn gap(&self, segment: u64, from_seq: u64, to_seq: u64) -> anyhow::Result<Gap> {
        let time_of_first = |order| {
            let mut select = self.connection.prepare(&format!(
                "SELECT * FROM record_{segment} WHERE seq BETWEEN ?1 AND ?2 ORDER BY seq {order}"
            ))?;
            let mut rows = select.query([from_seq, to_seq])?;
            let head = rows.next()?.map(|row| Rows::new().head(&self.connection, row));
            let head = head.transpose()?.flatten();
            anyhow::Ok(head.and_then(|it| gap_time(&self.gateway, it.clock, it.ingest_ts)))
        };
        let (from_ts, to_ts) = (time_of_first("ASC")?, time_of_first("DESC")?);
        Ok(Gap { from_seq, to_seq, reason: "journal_full".to_owned(), from_ts, to_ts })
    }
}
