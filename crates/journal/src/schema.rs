//! The journal's tables and format version. `docs/explanation/journal.md` explains them.

use std::fmt::Display;

use anyhow::ensure;
use metergate_text::text;
use rusqlite::Connection;

use crate::damage::Damaged;
use crate::saved::Saved;

pub const FORMAT: i64 = 2;
/// A binary on trial goes on in the format that it finds, so that the one before it can take over
/// again. So a new format must keep the one before it in this list, and migrate only after the trial.
pub const WRITABLE_FORMATS: &[i64] = &[FORMAT];
pub(crate) const PAGE_BYTES: u64 = 4096;
/// "MGJL".
const APPLICATION_ID: i64 = 0x4D47_4A4C;
/// The table for unacked starts and gaps whose own segment was dropped.
pub(crate) const KEPT: u64 = 0;

/// `None` if the file holds no journal yet. One that this version cannot read is an error.
pub(crate) fn format(connection: &Connection) -> anyhow::Result<Option<i64>> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let (application, format) = (pragma("application_id")?, pragma("user_version")?);
    if application == 0 && pragma("schema_version")? == 0 {
        return Ok(None);
    }
    ensure!(
        application == APPLICATION_ID && format > 0,
        Damaged(text!("it is not a metergate journal", "不是 metergate 的缓存文件"))
    );
    refuse_newer(format).map(|()| Some(format))
}

pub(crate) fn refuse_newer(format: i64) -> anyhow::Result<()> {
    ensure!(
        format <= FORMAT,
        text!(
            "it has format {format}, and this version reads up to format {FORMAT}: install a newer metergate",
            "其格式版本为 {format}，本程序最高支持 {FORMAT}：请安装更新的 metergate"
        )
    );
    Ok(())
}

pub(crate) fn create(connection: &Connection, first_seq: u64) -> anyhow::Result<()> {
    connection.execute_batch(&format!(
        "PRAGMA application_id = {APPLICATION_ID};
         CREATE TABLE label (
             id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL UNIQUE, last_segment INTEGER NOT NULL);
         CREATE TABLE segment (first_seq INTEGER PRIMARY KEY);"
    ))?;
    add_format_2(connection, Saved::default())?;
    create_table(connection, KEPT)?;
    Ok(create_segment(connection, first_seq)?)
}

pub(crate) fn migrate_from_1(connection: &Connection) -> anyhow::Result<()> {
    let mut saved = Saved::load(connection)?;
    // Format 1 did not count the acked rows that it deleted from the oldest segment.
    let oldest: u64 =
        connection.query_one("SELECT min(first_seq) FROM segment", [], |row| row.get(0))?;
    let sql = format!("SELECT coalesce(min(seq) - 1, ?1) FROM record_{oldest}");
    let deleted: u64 = connection.query_one(&sql, [saved.checkpoint], |row| row.get(0))?;
    saved.dropped_through = saved.dropped_through.max(deleted.min(saved.checkpoint));
    connection.execute_batch("DROP TABLE state")?;
    add_format_2(connection, saved)
}

fn add_format_2(connection: &Connection, saved: Saved) -> anyhow::Result<()> {
    connection.execute_batch(
        "PRAGMA user_version = 2;
         CREATE TABLE state (sealed TEXT NOT NULL);
         INSERT INTO state VALUES ('');
         CREATE TABLE IF NOT EXISTS note (
             space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (space, key));
         ALTER TABLE note ADD COLUMN crc;",
    )?;
    Ok(Saved { format: 2, ..saved }.save(connection)?)
}

pub(crate) fn count_kept(connection: &Connection) -> rusqlite::Result<u64> {
    let sql = format!("SELECT count(*) FROM record_{KEPT}");
    connection.prepare_cached(&sql)?.query_one([], |row| row.get(0))
}

pub(crate) fn create_segment(connection: &Connection, first_seq: u64) -> rusqlite::Result<()> {
    connection.execute("INSERT INTO segment VALUES (?1)", [first_seq])?;
    create_table(connection, first_seq)
}

pub(crate) fn create_table(connection: &Connection, segment: impl Display) -> rusqlite::Result<()> {
    connection.execute_batch(&format!(
        "CREATE TABLE record_{segment} (seq INTEGER PRIMARY KEY, kind, run, origin, shape, ts, body, crc)"
    ))
}
