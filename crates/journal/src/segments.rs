//! Puts rows into the newest segment, with the labels that they share.

use std::collections::VecDeque;
use std::sync::Arc;

use metergate_telemetry::{Origin, Run};
use rusqlite::Connection;

use crate::codec::{self, Entry};
use crate::labels::{self, Interned, Label};
use crate::schema;

pub(crate) struct Segments {
    /// The first seq of each, oldest first. Never empty.
    pub(crate) firsts: VecDeque<u64>,
    /// The first list of names that this run has made for the newest segment.
    pub(crate) first_label: Option<i64>,
    runs: Interned<Run>,
    origins: Interned<Origin>,
    shapes: Interned<[String]>,
}

impl Segments {
    pub(crate) fn load(connection: &Connection) -> rusqlite::Result<Self> {
        let firsts = connection
            .prepare("SELECT first_seq FROM segment ORDER BY 1")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Self::of(firsts))
    }

    fn of(firsts: VecDeque<u64>) -> Self {
        Self {
            firsts,
            first_label: None,
            runs: Interned::new(),
            origins: Interned::new(),
            shapes: Interned::new(),
        }
    }

    pub(crate) fn newest(&self) -> u64 {
        self.firsts[self.firsts.len() - 1]
    }

    pub(crate) fn begin(
        &mut self,
        connection: &Connection,
        seq: u64,
        most_copied: usize,
    ) -> rusqlite::Result<()> {
        schema::create_segment(connection, seq)?;
        labels::back_up(connection, most_copied)?;
        self.firsts.push_back(seq);
        *self = Self::of(std::mem::take(&mut self.firsts));
        Ok(())
    }

    /// `table` is the newest segment, or the one for kept rows. Gives how many bytes it has added.
    pub(crate) fn insert(
        &mut self,
        connection: &Connection,
        table: u64,
        (run, seq): (&Arc<Run>, u64),
        entry: &Entry,
    ) -> rusqlite::Result<u64> {
        let segment = self.newest();
        let run = self.runs.label(connection, run, segment)?;
        let origin = self.origins.label(connection, &entry.origin, segment)?;
        let shape = match &entry.names {
            Some(names) => self.shapes.label(connection, names, segment)?,
            None => Label::default(),
        };
        let (kind, crcs) = (entry.kind as i64, [run.crc, origin.crc, shape.crc]);
        let crc = codec::row_crc(seq, kind, crcs, entry.ingest_ts, &entry.body).cast_signed();
        let sql = format!("INSERT INTO record_{table} VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)");
        let row = (seq, kind, run.id, origin.id, shape.id, entry.ingest_ts, &entry.body, crc);
        connection.prepare_cached(&sql)?.execute(row)?;
        self.first_label = self.first_label.or(shape.is_new.then_some(shape.id));
        let new_names = entry.names.as_deref().filter(|_| shape.is_new);
        Ok((entry.size() + new_names.map_or(0, labels::stored_size)) as u64)
    }
}
