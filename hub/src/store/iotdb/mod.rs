//! History in Apache IoTDB 2, in its table model.
//!
//! IoTDB keeps one row to a series and a millisecond. So the tag `n` counts the rows of one
//! millisecond, and a write first looks which of them are taken.

mod session;
mod wire;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, ensure};
use metergate_text::text;
use parking_lot::Mutex;

use self::session::{Column, Login, Refusal, Session};
use super::{Backend, DEVICES_AT_ONCE, Range, Row, Table, WriteError, tags};
use crate::config;

const COLUMNS: [&str; 3] = ["tenant", "device", "name"];
const MAX_IDLE_SESSIONS: usize = 8;
const ROWS_PER_TABLET: usize = 5000;
const LONGEST_BOUNDED_MS: i64 = 500 * 86_400_000;
/// Of series times ms, in one look at what is there.
const MAX_SERIES_MS: i64 = 200_000_000;
/// `OUT_OF_TTL`.
const TOO_OLD: i32 = 607;

pub(super) struct Iotdb {
    login: Login,
    database: String,
    timeout: Duration,
    idle: Mutex<Vec<Session>>,
}

impl Iotdb {
    pub(super) fn new(config: &config::Server) -> anyhow::Result<Self> {
        let address = config.url.trim_start_matches("iotdb://").trim_end_matches('/');
        let port = address.rsplit_once(':').and_then(|it| it.1.parse::<u16>().ok());
        ensure!(
            port.is_some() && !address.contains(['/', '@']),
            text!(
                "[history.iotdb] needs a `url` like iotdb://127.0.0.1:6667, with no login in it",
                "[history.iotdb] 的 `url` 应形如 iotdb://127.0.0.1:6667，且不含账号密码"
            )
        );
        let login = Login {
            address: address.to_owned(),
            user: config.user.to_string(),
            password: config.password.to_string(),
        };
        Ok(Self {
            login,
            database: config.database()?,
            timeout: config::timeout(config.timeout),
            idle: Mutex::default(),
        })
    }

    fn run<T>(&self, job: impl FnOnce(&mut Session) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let idle = self.idle.lock().pop();
        let open = || {
            let mut session = Session::open(&self.login, self.timeout)?;
            session.execute(&format!("USE \"{}\"", self.database)).map(|_| session)
        };
        let mut session = idle.map_or_else(open, Ok)?;
        let outcome = job(&mut session)?;
        let mut idle = self.idle.lock();
        idle.push(session);
        idle.truncate(MAX_IDLE_SESSIONS);
        Ok(outcome)
    }

    fn select(
        &self,
        table: Table,
        columns: &str,
        range: Range<'_>,
        more: &str,
    ) -> anyhow::Result<Vec<Vec<String>>> {
        let (mut conditions, Range { from, to, .. }) =
            (range.conditions(COLUMNS, tags::literal), range);
        // IoTDB lists every week between two bounds, so a long range keeps only one.
        if from > 0 {
            conditions += &format!(" AND time >= {from}");
        }
        if from == 0 || to - from < LONGEST_BOUNDED_MS {
            conditions += &format!(" AND time < {to}");
        }
        let sql = format!("SELECT {columns} FROM {} WHERE {conditions}{more}", table.name());
        self.run(|it| it.execute(&sql))
    }

    /// Each row's `n`: that of the stored row with its slot, or else the next free one.
    fn numbers(&self, table: Table, rows: &[Row]) -> anyhow::Result<Vec<usize>> {
        if matches!(table, Table::Frozen | Table::Notes) {
            return Ok(vec![0; rows.len()]);
        }
        let mut taken = HashMap::<_, HashMap<u64, usize>>::new();
        // By ranges, since IoTDB 2.0.12 leaves out rows after `time IN`.
        for close in close_together(rows) {
            let (tenant, ids) = (
                &close[0].tenant,
                Vec::from_iter(BTreeSet::from_iter(close.iter().map(|it| it.device.clone()))),
            );
            for ids in ids.chunks(DEVICES_AT_ONCE) {
                let range =
                    Range::of(tenant, ids).between(close[0].ts, close[close.len() - 1].ts + 1);
                for found in self.select(table, "device, name, time, slot, n", range, "")? {
                    let [device, name, ts, slot, n] = &found[..] else { continue };
                    let key = (tenant, tags::decode(device), tags::decode(name), ts.parse()?);
                    taken.entry(key).or_default().insert(slot.parse()?, n.parse()?);
                }
            }
        }
        Ok(Vec::from_iter(rows.iter().map(|row| {
            let slots = taken
                .entry((&row.tenant, row.device.clone(), row.name.clone(), row.ts))
                .or_default();
            let free = slots.values().max().map_or(0, |it| it + 1);
            *slots.entry(row.slot).or_insert(free)
        })))
    }
}

impl Backend for Iotdb {
    fn prepare(&self) -> anyhow::Result<()> {
        self.idle.lock().clear();
        let mut session = Session::open(&self.login, self.timeout)?;
        // A login that may not create the database can still use one.
        let use_it = format!("USE \"{}\"", self.database);
        if session.execute(&use_it).is_err() {
            session.execute(&format!("CREATE DATABASE IF NOT EXISTS \"{}\"", self.database))?;
            session.execute(&use_it)?;
        }
        let present = session.execute("SHOW TABLES")?;
        for table in Table::ALL
            .map(Table::name)
            .into_iter()
            .filter(|name| present.iter().all(|it| it.first().is_none_or(|it| it != name)))
        {
            session.execute(&format!(
                "CREATE TABLE IF NOT EXISTS {table} (tenant STRING TAG, device STRING TAG, name STRING TAG, n STRING TAG,
                 slot INT64 FIELD, value DOUBLE FIELD, body TEXT FIELD)"
            ))?;
        }
        Ok(())
    }

    fn put(&self, table: Table, rows: &[Row]) -> Result<(), WriteError> {
        for rows in rows.chunks(ROWS_PER_TABLET) {
            let tag = |text: fn(&Row) -> &str| {
                Column::Tag(rows.iter().map(|it| tags::encode(text(it))).collect())
            };
            let columns = [
                ("tenant", tag(|it| &it.tenant)),
                ("device", tag(|it| &it.device)),
                ("name", tag(|it| &it.name)),
                (
                    "n",
                    Column::Tag(self.numbers(table, rows)?.iter().map(usize::to_string).collect()),
                ),
                ("slot", Column::Long(rows.iter().map(|it| it.slot as i64).collect())),
                ("value", Column::Double(rows.iter().map(|it| it.number).collect())),
                ("body", Column::Text(rows.iter().map(|it| &*it.body).collect())),
            ];
            let times = Vec::from_iter(rows.iter().map(|it| it.ts));
            self.run(|it| it.insert(table.name(), &times, &columns)).map_err(
                |error| match error.downcast_ref() {
                    Some(Refusal { code: TOO_OLD, .. }) => WriteError::TooOld(error.to_string()),
                    _ => error.into(),
                },
            )?;
        }
        Ok(())
    }

    fn get(&self, table: Table, range: Range<'_>) -> anyhow::Result<Vec<Row>> {
        let row = |found: Vec<String>| {
            let [device, name, ts, slot, body] = found.try_into().ok().context(text!(
                "IoTDB gives other columns than were asked for",
                "IoTDB 返回的列与查询不符"
            ))?;
            let (tenant, device, name) =
                (range.tenant.to_owned(), tags::decode(&device), tags::decode(&name));
            Ok(Row {
                tenant,
                device,
                name,
                ts: ts.parse()?,
                slot: slot.parse()?,
                body,
                number: None,
            })
        };
        let found =
            self.select(table, "device, name, time, slot, body", range, &range.order("time"))?;
        found
            .into_iter()
            .map(row)
            .filter(|it| !it.as_ref().is_ok_and(|it| it.ts >= range.to))
            .collect()
    }

    fn devices(&self, table: Table) -> anyhow::Result<Vec<(String, String)>> {
        // It reads the series, and not their rows.
        let series = self.run(|it| it.execute(&format!("SHOW DEVICES FROM {}", table.name())))?;
        let pairs = series
            .iter()
            .filter_map(|it| Some((tags::decode(it.first()?), tags::decode(it.get(1)?))));
        Ok(BTreeSet::from_iter(pairs).into_iter().collect())
    }

    fn remove_polls(&self, tenant: &str, device: &str, before: i64) -> anyhow::Result<()> {
        let [tenant, device] = [tenant, device].map(tags::literal);
        let sql = format!(
            "DELETE FROM polls WHERE tenant = {tenant} AND device = {device} AND time < {before}"
        );
        self.run(|it| it.execute(&sql)).map(drop)
    }
}

/// Each is of one tenant, in the order of time, and short enough to read what lies between its rows.
fn close_together(rows: &[Row]) -> Vec<Vec<&Row>> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|it| (&it.tenant, it.ts));
    let (mut groups, mut series) = (Vec::<Vec<&Row>>::new(), HashSet::new());
    for row in rows {
        series.insert((&row.device, &row.name));
        let fits = |it: &&mut Vec<&Row>| {
            it[0].tenant == row.tenant && (row.ts - it[0].ts) * series.len() as i64 <= MAX_SERIES_MS
        };
        match groups.last_mut().filter(fits) {
            Some(group) => group.push(row),
            None => {
                series = HashSet::from([(&row.device, &row.name)]);
                groups.push(vec![row]);
            }
        }
    }
    groups
}
