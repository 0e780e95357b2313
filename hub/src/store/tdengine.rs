//! History in TDengine 3, through the REST interface of its taosAdapter.
//!
//! Each table is a supertable, with a subtable to a series. A row's slot is the nanoseconds of its
//! time, since TDengine keeps one row to a subtable and a time.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, ensure};
use metergate_text::text;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use twox_hash::XxHash3_128;
use ureq::Agent;

use super::{Backend, Range, Row, Table, WriteError, tags};
use crate::config;
use crate::http_client::{agent, base_url, basic_login, excerpt};

const COLUMNS: [&str; 3] = ["`tenant`", "`device`", "`name`"];
/// A row has 64 KiB, and a statement 1 MiB.
const MAX_BODY_BYTES: usize = 65_000;
const STATEMENT_BYTES: usize = 800_000;
const MAX_ANSWER_BYTES: u64 = 256 << 20;
const TIME_OUT_OF_RANGE: i64 = 0x060B;
const NS_PER_MS: i64 = 1_000_000;

pub(super) struct Tdengine {
    agent: Agent,
    url: String,
    login: String,
    database: String,
}

#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{}", text!("TDengine answers {code:#06x}: {said}", "TDengine 返回 {code:#06x}：{said}", said = excerpt(desc)))]
struct Answer {
    code: i64,
    #[serde(default)]
    desc: String,
    data: Option<Box<RawValue>>,
}

impl Tdengine {
    pub(super) fn new(config: &config::Server) -> anyhow::Result<Self> {
        Ok(Self {
            agent: agent(config::timeout(config.timeout)),
            url: base_url(&config.url, "history.tdengine", 6041)? + "/rest/sql",
            login: basic_login(&config.user, &config.password),
            database: config.database()?,
        })
    }

    /// A failure usually comes with the status 200, and only `code` tells.
    fn sql<T: DeserializeOwned>(&self, sql: &str) -> anyhow::Result<Vec<T>> {
        let request = self.agent.post(&self.url).header("Authorization", &self.login);
        let mut answer =
            request.send(sql).context(text!("TDengine does not answer", "TDengine 无应答"))?;
        let text = answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string()?;
        match serde_json::from_str(&text) {
            Ok(Answer { code: 0, data: Some(data), .. }) => Ok(serde_json::from_str(data.get())?),
            Ok(failure) => Err(failure.into()),
            Err(_) => Err(anyhow!(text!(
                "TDengine answers {status}: {said}",
                "TDengine 返回 {status}：{said}",
                status = answer.status(),
                said = excerpt(&text)
            ))),
        }
    }

    fn execute(&self, sql: &str) -> anyhow::Result<()> {
        self.sql::<IgnoredAny>(sql).map(drop)
    }

    fn table(&self, name: &str) -> String {
        format!("`{}`.`{name}`", self.database)
    }

    fn insert(&self, parts: &str) -> Result<(), WriteError> {
        self.execute(&format!("INSERT INTO{parts}")).map_err(|error| match error.downcast_ref() {
            Some(Answer { code: TIME_OUT_OF_RANGE, .. }) => WriteError::TooOld(error.to_string()),
            _ => error.into(),
        })
    }
}

impl Backend for Tdengine {
    fn prepare(&self) -> anyhow::Result<()> {
        let database = &self.database;
        let found: Vec<(String,)> = self.sql(&format!(
            "SELECT `precision` FROM information_schema.ins_databases WHERE name = '{database}'"
        ))?;
        match found.first() {
            Some((precision,)) => {
                ensure!(
                    precision == "ns",
                    text!(
                        "the database {database} must have PRECISION 'ns'",
                        "数据库 {database} 须设为 PRECISION 'ns'"
                    )
                )
            }
            None => self.execute(&format!(
                "CREATE DATABASE IF NOT EXISTS `{database}` PRECISION 'ns' KEEP 36500"
            ))?,
        }
        Table::ALL.into_iter().try_for_each(|table| {
            self.execute(&format!(
                "CREATE STABLE IF NOT EXISTS {} (`ts` TIMESTAMP, `value` DOUBLE, `body` VARCHAR({MAX_BODY_BYTES})) \
                 TAGS (`tenant` VARCHAR(1024), `device` VARCHAR(1024), `name` VARCHAR(1024))",
                self.table(table.name())
            ))
        })
    }

    fn put(&self, table: Table, rows: &[Row]) -> Result<(), WriteError> {
        if rows.iter().any(|it| it.body.len() > MAX_BODY_BYTES) {
            return Err(WriteError::Refused(format!(
                "TDengine holds {MAX_BODY_BYTES} bytes in a row"
            )));
        }
        let mut by_series = BTreeMap::<_, Vec<_>>::new();
        rows.iter().for_each(|it| {
            by_series.entry([&it.tenant, &it.device, &it.name]).or_default().push(it)
        });
        let mut parts = String::new();
        for (series, rows) in by_series {
            let series = series.map(|it| tags::literal(it)).join(",");
            let subtable = self.table(&format!(
                "{}_{:032x}",
                table.name(),
                XxHash3_128::oneshot(series.as_bytes())
            ));
            for (at, Row { ts, slot, number, body, .. }) in rows.into_iter().enumerate() {
                if parts.len() > STATEMENT_BYTES {
                    self.insert(&std::mem::take(&mut parts))?;
                }
                if at == 0 || parts.is_empty() {
                    parts += &format!(
                        " {subtable} USING {} TAGS ({series}) VALUES",
                        self.table(table.name())
                    );
                }
                let number = number.map_or("NULL".to_owned(), |it| format!("{it:?}"));
                let body = body.replace('\\', r"\\").replace('\'', r"\'");
                parts += &format!(" ({},{number},'{body}')", ts * NS_PER_MS + *slot as i64);
            }
        }
        self.insert(&parts)
    }

    fn get(&self, table: Table, range: Range<'_>) -> anyhow::Result<Vec<Row>> {
        let found: Vec<(String, String, i64, String)> = self.sql(&format!(
            "SELECT `device`, `name`, CAST(`ts` AS BIGINT), `body` FROM {} WHERE {} AND `ts` >= {} AND `ts` < {}{}",
            self.table(table.name()),
            range.conditions(COLUMNS, tags::literal),
            range.from * NS_PER_MS,
            range.to * NS_PER_MS,
            range.order("`ts`"),
        ))?;
        Ok(Vec::from_iter(found.into_iter().map(|(device, name, ns, body)| Row {
            tenant: range.tenant.to_owned(),
            device: tags::decode(&device),
            name: tags::decode(&name),
            ts: ns / NS_PER_MS,
            slot: (ns % NS_PER_MS) as u64,
            body,
            number: None,
        })))
    }

    fn devices(&self, table: Table) -> anyhow::Result<Vec<(String, String)>> {
        let found: Vec<(String, String)> = self.sql(&format!(
            "SELECT DISTINCT `tenant`, `device` FROM {}",
            self.table(table.name())
        ))?;
        Ok(found
            .iter()
            .map(|(tenant, device)| (tags::decode(tenant), tags::decode(device)))
            .collect())
    }

    /// DELETE takes only a time as its condition, so it goes to each subtable.
    fn remove_polls(&self, tenant: &str, device: &str, before: i64) -> anyhow::Result<()> {
        let conditions = Range::of(tenant, &[device.to_owned()]).conditions(COLUMNS, tags::literal);
        let subtables: Vec<(String,)> = self.sql(&format!(
            "SELECT DISTINCT TBNAME FROM {} WHERE {conditions}",
            self.table("polls")
        ))?;
        subtables.iter().try_for_each(|(name,)| {
            self.execute(&format!(
                "DELETE FROM {} WHERE `ts` < {}",
                self.table(name),
                before * NS_PER_MS
            ))
        })
    }
}
