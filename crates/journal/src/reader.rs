//! Reads records back, and notices the ones that cannot be trusted.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use anyhow::bail;
use metergate_telemetry::Record;
use metergate_text::text;
use rusqlite::Connection;

use crate::damage::Damaged;
use crate::read_connection::{DamageSignal, ReadConnection};
use crate::rows::{Head, Rows};
use crate::saved::Saved;
use crate::schema::{self, KEPT};
use crate::spans::{self, HOLES};

const CACHE_KIB: i64 = 256;

pub struct Reader {
    reading: ReadConnection,
    /// With the generation of the database whose labels it has cached.
    rows: (u64, Rows),
}

impl Reader {
    pub(crate) fn new(watch: Arc<DamageSignal>) -> Self {
        Self { reading: ReadConnection::new(watch, CACHE_KIB), rows: (0, Rows::new()) }
    }

    /// Hands over the records of `seqs` in order, until `take` has had enough. They must all be
    /// committed. `take` must not wait: an open read keeps the write-ahead log from being reused.
    ///
    /// Gives the seq up to which every record was handed over, or is acked or named in a gap.
    /// Damage is an error, and has the writer salvage the journal.
    pub fn read(
        &mut self,
        seqs: RangeInclusive<u64>,
        take: impl FnMut(Record) -> ControlFlow<()>,
    ) -> anyhow::Result<u64> {
        let mut through = 0;
        self.scan(seqs, &mut through, |_| true, take).map(|()| through)
    }

    /// As [`Reader::read`], for the records that are `wanted`. `through` also holds after an error.
    pub(crate) fn scan(
        &mut self,
        seqs: RangeInclusive<u64>,
        through: &mut u64,
        wanted: impl Fn(&Head<'_>) -> bool,
        mut take: impl FnMut(Record) -> ControlFlow<()>,
    ) -> anyhow::Result<()> {
        let (first, last) = seqs.into_inner();
        *through = first - 1;
        self.reading.with(|connection, generation| {
            if self.rows.0 != generation {
                self.rows = (generation, Rows::new());
            }
            let snapshot = connection.unchecked_transaction()?;
            self.rows.1.begin_snapshot();
            let Saved { dropped_through, kept_rows, .. } = Saved::stored(&snapshot)?;
            if first <= dropped_through && schema::count_kept(&snapshot)? != kept_rows {
                bail!(Damaged(text!("a start or a gap is missing", "缺少启动记录或丢失声明")));
            }
            for segment in [KEPT].into_iter().chain(segments(&snapshot, first, last)?) {
                let mut select = snapshot.prepare_cached(&format!(
                    "SELECT * FROM record_{segment} WHERE seq > ?1 AND seq <= ?2 ORDER BY seq"
                ))?;
                let mut rows = select.query([*through, last])?;
                while let Some(row) = rows.next()? {
                    let head = self.rows.1.head(&snapshot, row)?;
                    let head = head.filter(|head| head.seq > *through);
                    let head = head.ok_or_else(|| unreadable(*through + 1))?;
                    let seq = head.seq;
                    skip_to(&snapshot, through, seq, dropped_through)?;
                    let record =
                        wanted(&head).then(|| head.record().ok_or_else(|| unreadable(seq)));
                    let flow = record.transpose()?.map(&mut take);
                    *through = seq;
                    if flow.is_some_and(|flow| flow.is_break()) {
                        return Ok(());
                    }
                }
            }
            skip_to(&snapshot, through, last + 1, dropped_through)
        })
    }
}

fn segments(connection: &Connection, first: u64, last: u64) -> rusqlite::Result<Vec<u64>> {
    let sql = "SELECT first_seq FROM segment WHERE first_seq <= ?2 AND first_seq >=
               coalesce((SELECT max(first_seq) FROM segment WHERE first_seq <= ?1), 0) ORDER BY 1";
    connection.prepare_cached(sql)?.query_map([first, last], |row| row.get(0))?.collect()
}

/// Fails unless it is known why nothing lies between `through` and `seq`.
fn skip_to(
    connection: &Connection,
    through: &mut u64,
    seq: u64,
    dropped_through: u64,
) -> anyhow::Result<()> {
    *through = dropped_through.clamp(*through, (seq - 1).max(*through));
    while *through + 1 < seq {
        let next = *through + 1;
        let hole = spans::next(connection, HOLES, next)?.filter(|it| it.seqs().contains(&next));
        *through = hole.ok_or_else(|| unreadable(next))?.to_seq.min(seq - 1);
    }
    Ok(())
}

fn unreadable(seq: u64) -> Damaged {
    Damaged(text!("record {seq} is missing, or fails its CRC", "记录 {seq} 缺失或 CRC 校验失败"))
}
