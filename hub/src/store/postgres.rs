//! History in PostgreSQL, with or without TimescaleDB.

use metergate_consumption::midnight;
use metergate_text::text;
use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::anyhow;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::{Backend, Range, Row, Table, WriteError};
use crate::config;
use crate::postgres::{Connector, LOCK, migrate};

const MIGRATIONS: &[&str] = &[include_str!("../../migrations/postgres/0001_history.sql")];
const MAX_IDLE_CLIENTS: usize = 8;
/// For what goes through a device's whole past.
const LONG_TIMEOUT: Duration = Duration::from_mins(30);

pub(super) struct Postgres {
    connector: Connector,
    runtime: Handle,
    timeout: Duration,
    idle: Mutex<Vec<Client>>,
    /// The monthly partitions that are known to exist. `None` if TimescaleDB makes them.
    partitions: Mutex<Option<HashSet<String>>>,
}

impl Postgres {
    pub(super) fn new(config: &config::Postgres, runtime: &Handle) -> anyhow::Result<Self> {
        let (connector, (idle, partitions)) =
            (Connector::new(&config.url, "[history.postgres] `url`")?, Default::default());
        Ok(Self {
            connector,
            runtime: runtime.clone(),
            timeout: config::timeout(config.timeout),
            idle,
            partitions,
        })
    }

    fn run<T>(
        &self,
        timeout: Duration,
        job: impl AsyncFnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let idle = self.idle.lock().pop().filter(|it| !it.is_closed());
        let run = async {
            let mut client = match idle {
                Some(client) => client,
                None => self.connector.connect().await?,
            };
            let outcome = job(&mut client).await?;
            let mut idle = self.idle.lock();
            idle.push(client);
            idle.truncate(MAX_IDLE_CLIENTS);
            Ok(outcome)
        };
        let outcome = self.runtime.block_on(async { tokio::time::timeout(timeout, run).await });
        outcome.unwrap_or_else(|_| {
            Err(anyhow!(text!("PostgreSQL does not answer", "PostgreSQL 无应答")))
        })
    }

    fn add_partitions(&self, table: Table, rows: &[Row]) -> anyhow::Result<()> {
        let mut partitions = self.partitions.lock();
        let Some(known) = partitions.as_mut().filter(|_| has_samples(table)) else { return Ok(()) };
        for day in BTreeSet::from_iter(rows.iter().map(|it| it.ts / 86_400_000)) {
            let month = TimeZone::UTC
                .to_datetime(Timestamp::from_second(day * 86_400)?)
                .date()
                .first_of_month();
            let [from, to] =
                [month, month.checked_add(1.month())?].map(|it| midnight(it, &TimeZone::UTC));
            let parent = format!("history_{}", table.name());
            let name = format!("{parent}_{}", month.strftime("%Y_%m"));
            if !known.contains(&name) {
                let sql = format!(
                    "{LOCK}; CREATE TABLE IF NOT EXISTS {name} PARTITION OF {parent} FOR VALUES FROM ({from}) TO ({to})"
                );
                self.run(self.timeout, async |client| Ok(client.batch_execute(&sql).await?))?;
                known.insert(name);
            }
        }
        Ok(())
    }
}

impl Backend for Postgres {
    fn prepare(&self) -> anyhow::Result<()> {
        self.idle.lock().clear();
        let is_partitioned: bool = self.run(self.timeout, async |client| {
            migrate(client, "history_migrations", MIGRATIONS).await?;
            let sql = "SELECT relkind = 'p' FROM pg_class WHERE oid = 'history_polls'::regclass";
            Ok(client.query_one(sql, &[]).await?.try_get(0)?)
        })?;
        *self.partitions.lock() = is_partitioned.then(HashSet::new);
        Ok(())
    }

    fn put(&self, table: Table, rows: &[Row]) -> Result<(), WriteError> {
        self.add_partitions(table, rows)?;
        let body = match table {
            Table::Polls => {
                "jsonb_set(excluded.body, '{points}', (old.body -> 'points') || (excluded.body -> 'points'))"
            }
            _ => "excluded.body",
        };
        let sql = format!(
            "INSERT INTO history_{} AS old
             SELECT tenant, device, ts, name, slot, body::{} FROM unnest($1, $2, $3, $4, $5, $6) AS new (tenant, device, ts, name, slot, body)
             ORDER BY 1, 2, 3, 4, 5
             ON CONFLICT (tenant, device, ts, name, slot) DO UPDATE SET body = {body} WHERE old.body::text <> excluded.body::text",
            table.name(),
            if has_samples(table) { "jsonb" } else { "text" },
        );
        let texts = |text: fn(&Row) -> &str| Vec::from_iter(rows.iter().map(text));
        let (tenants, devices, names) =
            (texts(|it| &it.tenant), texts(|it| &it.device), texts(|it| &it.name));
        let (times, slots): (Vec<_>, Vec<_>) =
            rows.iter().map(|it| (it.ts, it.slot as i32)).unzip();
        let bodies = Vec::from_iter(rows.iter().map(|it| without_nul(&it.body)));
        let outcome = self.run(self.timeout, async |client| {
            let parameters = [
                (&tenants as _, Type::TEXT_ARRAY),
                (&devices as _, Type::TEXT_ARRAY),
                (&times as _, Type::INT8_ARRAY),
                (&names as _, Type::TEXT_ARRAY),
                (&slots as _, Type::INT4_ARRAY),
                (&bodies as _, Type::TEXT_ARRAY),
            ];
            Ok(client.query_typed(&sql, &parameters).await.map(drop)?)
        });
        outcome.map_err(|error| {
            match error.downcast_ref().and_then(tokio_postgres::Error::as_db_error) {
                // The class "data exception".
                Some(cause) if cause.code().code().starts_with("22") => {
                    WriteError::Refused(cause.message().to_owned())
                }
                _ => error.into(),
            }
        })
    }

    fn get(&self, table: Table, range: Range<'_>) -> anyhow::Result<Vec<Row>> {
        let among = |column, wanted: &[String], parameter| match wanted {
            [] => String::new(),
            // This form lets the index give the order.
            [_] => format!(" AND {column} = {parameter}[1]"),
            _ => format!(" AND {column} = ANY({parameter})"),
        };
        let sql = format!(
            "SELECT device, ts, name, slot, body::text FROM history_{} WHERE tenant = $1 AND ts >= $4 AND ts < $5{}{}{}",
            table.name(),
            among("device", range.devices, "$2"),
            among("name", range.names, "$3"),
            range.order("ts"),
        );
        let rows = self.run(self.timeout, async |client| {
            let parameters = [
                (&range.tenant as _, Type::TEXT),
                (&range.devices as _, Type::TEXT_ARRAY),
                (&range.names as _, Type::TEXT_ARRAY),
                (&range.from as _, Type::INT8),
                (&range.to as _, Type::INT8),
            ];
            Ok(client.query_typed(&sql, &parameters).await?)
        })?;
        let row = |it: &tokio_postgres::Row| {
            let (device, ts, name, slot) =
                (it.try_get(0)?, it.try_get(1)?, it.try_get(2)?, it.try_get::<_, i32>(3)? as u64);
            Ok(Row {
                tenant: range.tenant.to_owned(),
                device,
                ts,
                name,
                slot,
                body: with_nul(it.try_get(4)?),
                number: None,
            })
        };
        rows.iter().map(row).collect()
    }

    /// From one device to the next in the index, which DISTINCT would read whole.
    fn devices(&self, table: Table) -> anyhow::Result<Vec<(String, String)>> {
        let select = format!("SELECT tenant, device FROM history_{} t", table.name());
        let sql = format!(
            "WITH RECURSIVE found AS (({select} ORDER BY 1, 2 LIMIT 1) UNION ALL SELECT next.* FROM found, LATERAL
             ({select} WHERE (t.tenant, t.device) > (found.tenant, found.device) ORDER BY 1, 2 LIMIT 1) next) TABLE found"
        );
        let rows = self.run(LONG_TIMEOUT, async |client| Ok(client.query(&sql, &[]).await?))?;
        rows.iter().map(|it| Ok((it.try_get(0)?, it.try_get(1)?))).collect()
    }

    fn remove_polls(&self, tenant: &str, device: &str, before: i64) -> anyhow::Result<()> {
        let sql = "DELETE FROM history_polls WHERE tenant = $1 AND device = $2 AND ts < $3";
        self.run(LONG_TIMEOUT, async |client| {
            Ok(client.execute(sql, &[&tenant, &device, &before]).await.map(drop)?)
        })
    }

    fn packs_polls(&self) -> bool {
        true
    }
}

fn has_samples(table: Table) -> bool {
    matches!(table, Table::Polls | Table::Frozen)
}

/// jsonb cannot hold U+0000, so U+0001 serves as an escape.
fn without_nul(json: &str) -> String {
    json.replace(r"\u0001", r"\u0001\u0001").replace(r"\u0000", r"\u0001\u0002")
}

fn with_nul(json: &str) -> String {
    if !json.contains('\\') {
        return json.to_owned();
    }
    Vec::from_iter(json.split(r"\u0001\u0001").map(|it| it.replace(r"\u0001\u0002", r"\u0000")))
        .join(r"\u0001")
}
