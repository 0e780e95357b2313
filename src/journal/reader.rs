//! Reads records back on a read-only connection, and notices the ones that cannot be trusted.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use metergate_telemetry::{ClockState, Origin, PointNames, Record, Run};
use rusqlite::{Connection, OpenFlags, Row};

use super::labels::Resolved;
use super::schema::{self, KEPT, Saved};
use super::{FILE_NAME, Progress, codec};

pub(crate) struct Reader {
    connection: Connection,
    labels: Labels,
}

struct Labels {
    runs: Resolved<Arc<Run>>,
    origins: Resolved<Arc<Origin>>,
    shapes: Resolved<PointNames>,
}

/// How far a read got.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Scanned {
    /// Every seq up to here was handed over, is already named in a gap, or is in `lost`.
    pub(crate) through: u64,
    /// Rows that are damaged, or missing for no known reason.
    pub(crate) lost: Vec<RangeInclusive<u64>>,
}

impl Scanned {
    /// Notes that nothing readable lies between `through` and `seq`.
    fn skip_to(&mut self, seq: u64, dropped_through: u64) {
        let lost = self.through.max(dropped_through) + 1..=seq - 1;
        if !lost.is_empty() {
            self.lost.push(lost);
        }
        self.through = seq - 1;
    }
}

impl Reader {
    pub(super) fn open(data_dir: &Path) -> anyhow::Result<Self> {
        let connection = open_read_only(data_dir)?;
        connection.pragma_update(None, "cache_size", -256)?;
        Ok(Self {
            connection,
            labels: Labels {
                runs: Resolved::new(),
                origins: Resolved::new(),
                shapes: Resolved::new(),
            },
        })
    }

    /// Hands over the records of `seqs` in order, until `take` has had enough. They must all be
    /// committed. `take` must not wait: an open read keeps the write-ahead log from being reused.
    pub(crate) fn read(
        &mut self,
        seqs: RangeInclusive<u64>,
        mut take: impl FnMut(Record) -> ControlFlow<()>,
    ) -> anyhow::Result<Scanned> {
        let (first, last) = seqs.into_inner();
        let snapshot = self.connection.transaction()?;
        let dropped_through = snapshot
            .prepare_cached("SELECT dropped_through FROM state")?
            .query_one([], |row| row.get(0))?;
        let segments: Vec<u64> = snapshot
            .prepare_cached(
                "SELECT first_seq FROM segment WHERE first_seq <= ?2 AND first_seq >=
                 coalesce((SELECT max(first_seq) FROM segment WHERE first_seq <= ?1), 0) ORDER BY 1",
            )?
            .query_map([first, last], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let mut scanned = Scanned { through: first - 1, lost: Vec::new() };
        for segment in [KEPT].into_iter().chain(segments) {
            let mut select = snapshot.prepare_cached(&format!(
                "SELECT * FROM record_{segment} WHERE seq > ?1 AND seq <= ?2 ORDER BY seq"
            ))?;
            let mut rows = select.query([scanned.through, last])?;
            while let Some(row) = rows.next()? {
                let Some(record) = self.labels.record(&snapshot, row)? else {
                    if segment == KEPT {
                        // The gap that a drop declared covers it already.
                        tracing::warn!("a start or gap record in the journal is damaged");
                    }
                    continue;
                };
                scanned.skip_to(record.seq, dropped_through);
                scanned.through = record.seq;
                if take(record).is_break() {
                    return Ok(scanned);
                }
            }
        }
        scanned.skip_to(last + 1, dropped_through);
        Ok(scanned)
    }
}

impl Labels {
    /// `None` if the row, or a label of it, is damaged.
    fn record(
        &mut self,
        connection: &Connection,
        row: &Row<'_>,
    ) -> rusqlite::Result<Option<Record>> {
        let Ok((seq, kind, run, origin, shape, ingest_ts, body, crc)) =
            <(u64, i64, i64, i64, i64, i64, Vec<u8>, i32)>::try_from(row)
        else {
            return Ok(None);
        };
        let (Some(run), Some(origin)) =
            (self.runs.get(connection, run)?, self.origins.get(connection, origin)?)
        else {
            return Ok(None);
        };
        let (names, names_crc) =
            if shape == 0 { None } else { self.shapes.get(connection, shape)? }.unzip();
        if codec::row_crc(seq, kind, [run.1, origin.1, names_crc.unwrap_or(0)], ingest_ts, &body)
            != crc.cast_unsigned()
        {
            return Ok(None);
        }
        Ok(codec::decode(kind, names, ingest_ts, &body).map(|decoded| Record {
            run: run.0,
            seq,
            origin: origin.0,
            device_ts: decoded.device_ts,
            read_ts: decoded.read_ts,
            ingest_ts,
            clock: if decoded.synced { ClockState::Synced } else { ClockState::Unsynced },
            body: decoded.body,
        }))
    }
}

/// For when no agent is running. A journal that does not exist yet is empty.
pub(crate) fn figures_on_disk(data_dir: &Path) -> anyhow::Result<Progress> {
    let path = data_dir.join(FILE_NAME);
    let load = || -> anyhow::Result<Saved> {
        if !path.try_exists()? {
            return Ok(Saved::default());
        }
        let mut connection = open_read_only(data_dir)?;
        let snapshot = connection.transaction()?;
        Ok(if schema::exists(&snapshot)? { Saved::load(&snapshot)? } else { Saved::default() })
    };
    let saved = load().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Progress { last_seq: saved.last_seq, acked_seq: saved.checkpoint, ..Progress::default() })
}

pub(super) fn open_read_only(data_dir: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(
        data_dir.join(FILE_NAME),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )
}
