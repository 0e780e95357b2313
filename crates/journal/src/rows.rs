//! Turns a stored row back into its record, if the row and its labels are intact.

use std::sync::Arc;

use metergate_telemetry::{Body, ClockState, Origin, PointNames, Record, Run};
use rusqlite::{Connection, Row};

use crate::codec::{self, Times};
use crate::labels::Resolved;
use crate::spans::{self, REPAIRS, Span};

pub(crate) struct Rows {
    runs: Resolved<Arc<Run>>,
    origins: Resolved<Arc<Origin>>,
    shapes: Resolved<PointNames>,
    /// The next repair, once it has been looked up in this snapshot.
    repair: Option<Option<Span>>,
}

/// A record whose body is not decoded yet.
pub struct Head<'a> {
    pub seq: u64,
    pub origin: Arc<Origin>,
    pub(crate) ingest_ts: i64,
    pub(crate) clock: ClockState,
    times: Times,
    run: Arc<Run>,
    kind: i64,
    names: Option<PointNames>,
    rest: &'a [u8],
}

impl Head<'_> {
    pub fn source_ts(&self) -> i64 {
        self.times.device_ts.unwrap_or(self.ingest_ts)
    }

    pub fn ingest_ts(&self) -> i64 {
        self.ingest_ts
    }

    /// `None` unless it is a reading.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    pub(crate) fn record(self) -> Option<Record> {
        let mut body = codec::decode_body(self.kind, self.names, self.rest)?;
        if let (Body::Gap(gap), ClockState::Corrected) = (&mut body, self.clock) {
            // They are by the clock that was wrong.
            (gap.from_ts, gap.to_ts) = (None, None);
        }
        Some(Record {
            run: self.run,
            seq: self.seq,
            origin: self.origin,
            device_ts: self.times.device_ts,
            read_ts: self.times.read_ts,
            ingest_ts: self.ingest_ts,
            clock: self.clock,
            body,
        })
    }
}

impl Rows {
    pub(crate) fn new() -> Self {
        let (runs, origins, shapes) = (Resolved::new(), Resolved::new(), Resolved::new());
        Self { runs, origins, shapes, repair: None }
    }

    /// Within a snapshot, rows must come in rising order.
    pub(crate) fn begin_snapshot(&mut self) {
        self.repair = None;
    }

    /// `None` if the row, or a label of it, is damaged.
    pub(crate) fn head<'a>(
        &mut self,
        connection: &Connection,
        row: &'a Row<'_>,
    ) -> anyhow::Result<Option<Head<'a>>> {
        let (Ok((seq, kind, run, origin, shape, ts)), Ok(body), Ok(crc)) = (
            <(u64, i64, i64, i64, i64, i64)>::try_from(row),
            row.get_ref(6)?.as_blob(),
            row.get::<_, i32>(7),
        ) else {
            return Ok(None);
        };
        let (Some((run, run_crc)), Some((origin, origin_crc))) =
            (self.runs.get(connection, run)?, self.origins.get(connection, origin)?)
        else {
            return Ok(None);
        };
        let (names, names_crc) =
            if shape == 0 { None } else { self.shapes.get(connection, shape)? }.unzip();
        let label_crcs = [run_crc, origin_crc, names_crc.unwrap_or(0)];
        let is_intact = codec::row_crc(seq, kind, label_crcs, ts, body) == crc.cast_unsigned();
        let Some((times, rest)) = codec::decode_times(ts, body).filter(|_| is_intact) else {
            return Ok(None);
        };
        let (clock, ingest_ts) = match times.synced {
            true => (ClockState::Synced, ts),
            false => self.boot_ts(connection, seq)?.map_or((ClockState::Unsynced, ts), |boot_ts| {
                (ClockState::Corrected, boot_ts.saturating_add_unsigned(times.boot_ms))
            }),
        };
        Ok(Some(Head { seq, origin, ingest_ts, clock, times, run, kind, names, rest }))
    }

    fn boot_ts(&mut self, connection: &Connection, seq: u64) -> anyhow::Result<Option<i64>> {
        if self.repair.is_none_or(|next| next.is_some_and(|repair| repair.to_seq < seq)) {
            self.repair = Some(spans::next(connection, REPAIRS, seq)?);
        }
        Ok(self.repair.flatten().filter(|it| it.from_seq <= seq).and_then(|it| it.boot_ts))
    }
}
