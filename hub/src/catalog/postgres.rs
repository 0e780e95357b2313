//! The catalog's tables.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::postgres::{Connector, migrate};
use anyhow::{Context, bail, ensure};
use metergate_text::text;
use parking_lot::Mutex;
use serde_json::json;
use tokio::runtime::Handle;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::Entries;
use crate::config::Span;

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_catalog.sql"),
    include_str!("../../migrations/0002_gateways.sql"),
];
const TABLES: [&str; 5] =
    ["models", "model_points", "devices", "device_overrides", "catalog_revision"];
/// A catalog of the first release works without it.
const GATEWAYS: &str = "trusted_gateways";
const TIMEOUT: Duration = Duration::from_secs(3);
/// So that a database that hangs does not cost each lookup its timeout.
const COOLDOWN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) enum Lookup {
    Device,
    Tenant,
    Model,
    Gateways,
}

macro_rules! interval {
    () => {
        "(extract(epoch FROM CASE WHEN sample_interval < '0' THEN '0' ELSE sample_interval END)
            * 1000)::bigint || 'ms'"
    };
}

/// Through `to_jsonb`, a column that only the second migration adds is null without it.
macro_rules! devices {
    ($condition:literal) => {
        concat!(
            "SELECT coalesce(json_agg(json_build_object(
                'id', id, 'tenant', tenant, 'gateway', gateway, 'model', model,
                'name', to_jsonb(d) -> 'name', 'groups', to_jsonb(d) -> 'groups', 'overrides', (
                    SELECT coalesce(json_object_agg(point, json_build_object(
                        'enabled', enabled, 'unit', unit, 'interval', ",
            interval!(),
            ")), '{}') FROM device_overrides o WHERE o.device = d.id AND o.tenant = d.tenant
            ))), '[]')::text FROM devices d WHERE ",
            $condition
        )
    };
}

impl Lookup {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Tenant => "tenant",
            Self::Model => "model",
            Self::Gateways => "gateways",
        }
    }

    /// Each gives the JSON of the entries that the file would have.
    fn query(self) -> &'static str {
        match self {
            Self::Device => devices!("id = $1"),
            Self::Tenant => devices!("tenant = $1"),
            Self::Model => concat!(
                "SELECT json_build_object('points', coalesce(json_object_agg(point,
                    json_build_object('type', type, 'enabled', to_jsonb(p) -> 'enabled',
                    'unit', unit, 'interval', ",
                interval!(),
                ")), '{}'))::text FROM model_points p WHERE model = $1"
            ),
            Self::Gateways => {
                "SELECT coalesce(json_agg(json_build_array(tenant, gateway)), '[]')::text
                 FROM (SELECT DISTINCT tenant, gateway FROM devices) pairs"
            }
        }
    }
}

pub(crate) struct Database {
    connector: Connector,
    runtime: Handle,
    client: Mutex<Option<Arc<Client>>>,
    timed_out_at: Mutex<Option<Instant>>,
}

impl Database {
    pub(crate) fn new(url: &str, runtime: &Handle) -> anyhow::Result<Self> {
        let connector = Connector::new(url, "[catalog] `postgres`")?;
        let (client, timed_out_at) = Default::default();
        Ok(Self { connector, runtime: runtime.clone(), client, timed_out_at })
    }

    /// Fails if any lookup could.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        for table in TABLES {
            ensure!(
                self.has(table)?,
                text!(
                    "PostgreSQL has no table {table}: run `metergate-hub catalog migrate`, or check the search_path",
                    "PostgreSQL 中没有表 {table}，请运行 `metergate-hub catalog migrate`，或检查 search_path"
                )
            );
        }
        // In any other, one message with a foreign id would fail its lookup for ever.
        let encoding = self.text("SELECT current_setting($1)", "server_encoding")?;
        ensure!(
            ["UTF8", "SQL_ASCII"].contains(&&*encoding),
            text!(
                "the database's encoding is {encoding}, and must be UTF8",
                "数据库的编码是 {encoding}，须为 UTF8"
            )
        );
        [Lookup::Device, Lookup::Model].into_iter().try_for_each(|it| self.fetch(it, "").map(drop))
    }

    pub(super) fn revision(&self) -> anyhow::Result<String> {
        self.text("SELECT revision::text FROM catalog_revision", "")
    }

    pub(super) fn fetch(&self, lookup: Lookup, key: &str) -> anyhow::Result<String> {
        let found = self.text(lookup.query(), key)?;
        let trusted = "SELECT coalesce(json_object_agg(id, json_build_object('tenant', tenant, 'model', model)), '{}')::text
                       FROM trusted_gateways";
        Ok(match lookup {
            Lookup::Gateways if self.has(GATEWAYS)? => {
                format!("[{found},{}]", self.text(trusted, "")?)
            }
            Lookup::Gateways => format!("[{found},{{}}]"),
            _ => found,
        })
    }

    fn has(&self, table: &str) -> anyhow::Result<bool> {
        Ok(self.text("SELECT (to_regclass($1) IS NOT NULL)::text", table)? == "true")
    }

    fn text(&self, query: &str, parameter: &str) -> anyhow::Result<String> {
        if self.timed_out_at.lock().is_some_and(|at| at.elapsed() < COOLDOWN) {
            bail!(text!("PostgreSQL does not answer", "PostgreSQL 无应答"));
        }
        let ask = async {
            let open = self.client.lock().clone().filter(|client| !client.is_closed());
            let client = match open {
                Some(client) => client,
                None => Arc::new(self.connector.connect().await?),
            };
            *self.client.lock() = Some(client.clone());
            let rows = client.query_typed(query, &[(&parameter, Type::TEXT)]).await?;
            Ok(rows
                .first()
                .context(text!(
                    "the table catalog_revision is empty",
                    "表 catalog_revision 是空的"
                ))?
                .try_get(0)?)
        };
        let answer = self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, ask).await });
        answer.unwrap_or_else(|_| {
            (*self.client.lock(), *self.timed_out_at.lock()) = (None, Some(Instant::now()));
            bail!(text!("PostgreSQL does not answer", "PostgreSQL 无应答"))
        })
    }

    /// Gives how many migrations it applied.
    pub(crate) fn migrate(&self) -> anyhow::Result<usize> {
        self.runtime.block_on(async {
            migrate(&mut self.connector.connect().await?, "catalog_migrations", MIGRATIONS).await
        })
    }

    /// Makes the tables equal to `entries`, in one transaction.
    pub(crate) fn replace(&self, entries: &Entries) -> anyhow::Result<()> {
        let is_migrated = self.has(GATEWAYS)?;
        ensure!(
            is_migrated || !entries.has_later_keys(),
            text!(
                "the tables are too old for this catalog: run `metergate-hub catalog migrate`",
                "表结构太旧，存不下这份目录，请运行 `metergate-hub catalog migrate`"
            )
        );
        let interval =
            |span: Option<Span>| span.map(|it| format!("{} seconds", it.0.as_secs_f64()));
        let models = entries.models.keys().map(|name| json!({ "name": name }));
        let points = entries.models.iter().flat_map(|(model, entry)| {
            entry.points.iter().map(move |(point, it)| {
                json!({ "model": model, "point": point, "type": it.kind.name(), "enabled": it.enabled, "unit": it.unit,
                        "sample_interval": interval(it.interval) })
            })
        });
        let devices = entries.devices().map(|(id, it)| {
            json!({ "id": id, "tenant": it.tenant, "gateway": it.gateway, "model": it.model,
                "name": it.name, "groups": it.groups })
        });
        let overrides = entries.devices().flat_map(|(id, device)| {
            device.overrides.iter().map(move |(point, it)| {
                json!({ "device": id, "tenant": device.tenant, "point": point, "unit": it.unit,
                        "enabled": it.enabled, "sample_interval": interval(it.interval) })
            })
        });
        let gateways = entries
            .gateways
            .iter()
            .map(|(id, it)| json!({ "id": id, "tenant": it.tenant, "model": it.model }));
        let rows: [serde_json::Value; 4] =
            [models.collect(), points.collect(), devices.collect(), overrides.collect()];
        let later = is_migrated.then(|| (GATEWAYS, gateways.collect()));
        self.runtime.block_on(async {
            let mut client = self.connector.connect().await?;
            let transaction = client.transaction().await?;
            // Not TRUNCATE: a lookup must see the old catalog meanwhile, and never an empty one.
            let more = if is_migrated { "DELETE FROM trusted_gateways;" } else { "" };
let clear = format!("LOCK devices IN EXCLUSIVE MODE; {more} DELETE FROM devices; DELETE FROM models");
transaction.batch_execute(&clear).await?;
            for (table, rows) in TABLES.into_iter().zip(rows).chain(later) {
                let insert = format!(
                    "INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::text::json)"
                );
                transaction.execute(&insert, &[&rows.to_string() as &(dyn ToSql + Sync)]).await?;
            }
            Ok(transaction.commit().await?)
        })
    }
}
