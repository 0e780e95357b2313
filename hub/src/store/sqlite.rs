//! History in one file, for a hub that runs alone.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use metergate_text::text;
use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior, params};

use super::{Backend, Range, Row, Table, WriteError, json};

/// They are only ever added to. `user_version` counts those that were applied.
const MIGRATIONS: &[&str] = &[include_str!("../../migrations/sqlite/0001_history.sql")];
/// Another process, such as `dlq replay`, may be writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_IDLE_READERS: usize = 8;
const ROWS_PER_DELETE: usize = 10_000;

pub(super) struct Sqlite {
    path: PathBuf,
    writer: Mutex<Option<Connection>>,
    readers: Mutex<Vec<Connection>>,
}

impl Sqlite {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, writer: Mutex::default(), readers: Mutex::default() }
    }

    fn connect(&self) -> anyhow::Result<Connection> {
        let connection = Connection::open(&self.path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // Offsets are committed after a write, so it must be on the disk by then.
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")?;
        Ok(connection)
    }

    fn open(&self) -> anyhow::Result<Connection> {
        self.path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut connection = self.connect()?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 16384;
             PRAGMA journal_size_limit = 134217728",
        )?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let applied: usize =
            transaction.pragma_query_value(None, "user_version", |it| it.get(0))?;
        ensure!(
            applied <= MIGRATIONS.len(),
            text!("a newer hub has written it", "它是更新版本的 hub 写入的")
        );
        for (migration, version) in MIGRATIONS.iter().zip(1..).skip(applied) {
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", version)?;
        }
        transaction.commit()?;
        Ok(connection)
    }

    fn writing<T>(
        &self,
        write: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> anyhow::Result<T> {
        let mut writer = self.writer.lock();
        let transaction = writer
            .as_mut()
            .context(text!("it is not open", "数据库未打开"))?
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        let outcome = write(&transaction)?;
        transaction.commit()?;
        Ok(outcome)
    }

    fn reading<T>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> anyhow::Result<T> {
        let idle = self.readers.lock().pop();
        let connection = idle.map_or_else(|| self.connect(), Ok)?;
        let outcome = read(&connection)?;
        let mut readers = self.readers.lock();
        readers.push(connection);
        readers.truncate(MAX_IDLE_READERS);
        Ok(outcome)
    }
}

impl Backend for Sqlite {
    fn prepare(&self) -> anyhow::Result<()> {
        self.readers.lock().clear();
        *self.writer.lock() = Some(self.open().with_context(|| {
            text!("cannot open {path}", "无法打开 {path}", path = self.path.display())
        })?);
        Ok(())
    }

    fn put(&self, table: Table, rows: &[Row]) -> Result<(), WriteError> {
        let body = if table == Table::Polls { "json_patch(body, ?6)" } else { "?6" };
        let sql = format!(
            "INSERT INTO history_{} VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET body = {body} WHERE body <> ?6",
            table.name()
        );
        Ok(self.writing(|connection| {
            let mut insert = connection.prepare_cached(&sql)?;
            rows.iter().try_for_each(|it| {
                insert
                    .execute(params![it.tenant, it.device, it.ts, it.name, it.slot, it.body])
                    .map(drop)
            })
        })?)
    }

    fn get(&self, table: Table, range: Range<'_>) -> anyhow::Result<Vec<Row>> {
        let among = |column, wanted: &[String], parameter| match wanted {
            [] => format!("{parameter} IS NOT NULL"),
            // This form lets the index give the order.
            [_] => format!("{column} = {parameter} ->> 0"),
            _ => format!("{column} IN (SELECT value FROM json_each({parameter}))"),
        };
        let sql = format!(
            "SELECT device, ts, name, slot, body FROM history_{} WHERE tenant = ?1 AND {} AND {} AND ts >= ?4 AND ts < ?5{}",
            table.name(),
            among("device", range.devices, "?2"),
            among("+name", range.names, "?3"),
            range.order("ts"),
        );
        let parameters =
            params![range.tenant, json(&range.devices), json(&range.names), range.from, range.to];
        self.reading(|connection| {
            let row = |it: &rusqlite::Row<'_>| {
                let (device, ts, name, slot, body) = it.try_into()?;
                Ok(Row {
                    tenant: range.tenant.to_owned(),
                    device,
                    ts,
                    name,
                    slot,
                    body,
                    number: None,
                })
            };
            connection.prepare_cached(&sql)?.query_map(parameters, row)?.collect()
        })
    }

    /// From one device to the next in the index, which DISTINCT would read whole.
    fn devices(&self, table: Table) -> anyhow::Result<Vec<(String, String)>> {
        let first = |condition| {
            format!(
                "SELECT * FROM (SELECT tenant, device FROM history_{} WHERE {condition} ORDER BY 1, 2 LIMIT 1)",
                table.name()
            )
        };
        let sql = format!(
            "{} UNION ALL {} LIMIT 1",
            first("tenant = ?1 AND device > ?2"),
            first("tenant > ?1")
        );
        self.reading(|connection| {
            let (mut select, mut found) =
                (connection.prepare(&sql)?, Vec::<(String, String)>::new());
            loop {
                let last = found.last().cloned().unwrap_or_default();
                let Some(next) = select.query_map(last, |it| it.try_into())?.next() else {
                    return Ok(found);
                };
                found.push(next?);
            }
        })
    }

    /// In parts, so that new records are stored in between.
    fn remove_polls(&self, tenant: &str, device: &str, before: i64) -> anyhow::Result<()> {
        let sql = "DELETE FROM history_polls WHERE rowid IN
                   (SELECT rowid FROM history_polls WHERE tenant = ? AND device = ? AND ts < ? LIMIT ?)";
        while self
            .writing(|it| it.execute(sql, params![tenant, device, before, ROWS_PER_DELETE]))?
            == ROWS_PER_DELETE
        {}
        Ok(())
    }

    fn packs_polls(&self) -> bool {
        true
    }
}
