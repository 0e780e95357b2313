//! The journal's tables and format version. `docs/journal.md` explains them.

use anyhow::{bail, ensure};
use rusqlite::Connection;

const FORMAT_VERSION: i64 = 1;
/// "MGJL".
const APPLICATION_ID: i64 = 0x4D47_4A4C;
/// The table for unacked starts and gaps whose own segment was dropped.
pub(super) const KEPT: u64 = 0;

/// Whether the file holds a journal yet. One that this version cannot read is an error.
pub(super) fn exists(connection: &Connection) -> anyhow::Result<bool> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let (application, version) = (pragma("application_id")?, pragma("user_version")?);
    if application == 0 && pragma("schema_version")? == 0 {
        return Ok(false);
    }
    if application != APPLICATION_ID {
        bail!("it is not a metergate journal");
    }
    ensure!(
        version == FORMAT_VERSION,
        "it has format {version}, and this version reads format {FORMAT_VERSION}: install a newer metergate"
    );
    Ok(true)
}

pub(super) fn create(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(&format!(
        "PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = {FORMAT_VERSION};
         CREATE TABLE state (
             checkpoint INTEGER NOT NULL, last_seq INTEGER NOT NULL, dropped_through INTEGER NOT NULL,
             segment_bytes INTEGER NOT NULL, run_id TEXT);
         INSERT INTO state VALUES (0, 0, 0, 0, NULL);
         CREATE TABLE label (
             id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL UNIQUE, last_segment INTEGER NOT NULL);
         CREATE TABLE segment (first_seq INTEGER PRIMARY KEY);"
    ))?;
    create_table(connection, KEPT)?;
    create_segment(connection, 1)
}

/// A file is whole without this table, and versions that do not know it leave it alone.
pub(super) fn add_notes(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(
        "CREATE TABLE IF NOT EXISTS note (
             space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (space, key))",
    )
}

pub(super) fn create_segment(connection: &Connection, first_seq: u64) -> rusqlite::Result<()> {
    connection.execute("INSERT INTO segment VALUES (?1)", [first_seq])?;
    create_table(connection, first_seq)
}

fn create_table(connection: &Connection, segment: u64) -> rusqlite::Result<()> {
    connection.execute_batch(&format!(
        "CREATE TABLE record_{segment} (seq INTEGER PRIMARY KEY, kind, run, origin, shape, ts, body, crc)"
    ))
}

/// The row of `state`. It is saved every few seconds, and with every drop.
#[derive(Clone, Default)]
pub(super) struct Saved {
    pub(super) checkpoint: u64,
    pub(super) last_seq: u64,
    /// A row missing at or below this seq was acked, or is named in a gap.
    pub(super) dropped_through: u64,
    /// Roughly what the newest segment holds.
    pub(super) segment_bytes: u64,
    pub(super) run_id: Option<String>,
}

impl Saved {
    /// With `last_seq` brought up to the newest row.
    pub(super) fn load(connection: &Connection) -> rusqlite::Result<Self> {
        let newest: u64 =
            connection.query_one("SELECT max(first_seq) FROM segment", [], |row| row.get(0))?;
        let sql = format!(
            "SELECT checkpoint, max(last_seq, coalesce((SELECT max(seq) FROM record_{newest}), 0)),
                    dropped_through, segment_bytes, run_id FROM state"
        );
        connection.query_one(&sql, [], |row| {
            Ok(Self {
                checkpoint: row.get(0)?,
                last_seq: row.get(1)?,
                dropped_through: row.get(2)?,
                segment_bytes: row.get(3)?,
                run_id: row.get(4)?,
            })
        })
    }

    pub(super) fn save(&self, connection: &Connection) -> rusqlite::Result<()> {
        let sql = "UPDATE state SET checkpoint = ?1, last_seq = ?2, dropped_through = ?3, segment_bytes = ?4, run_id = ?5";
        let values = (
            self.checkpoint,
            self.last_seq,
            self.dropped_through,
            self.segment_bytes,
            &self.run_id,
        );
        connection.prepare_cached(sql)?.execute(values).map(drop)
    }
}
