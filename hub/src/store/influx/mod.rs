//! History in InfluxDB 1, 2 and 3: line protocol in, and InfluxQL out.

mod client;
mod fields;
mod lines;
mod queries;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering};

use metergate_support::clock::unix_ms;
use parking_lot::Mutex;

use self::client::Client;
use self::fields::Fields;
use super::backend::Found;
use super::notes::{RELEASED_UNTIL, fact};
use super::{Backend, Range, Row, Table, WriteError};
use crate::config;
use crate::record::Reading;

/// The first release stored samples of up to ten minutes ahead.
const RELEASED_LEAD_MS: i64 = 600_000;
const POINTS_A_QUERY: usize = 10;

pub(super) struct Influx {
    client: Client,
    lines_per_write: usize,
    fields: Mutex<Fields>,
    released_until: AtomicI64,
}

impl Influx {
    pub(super) fn new(config: &config::Influx, lines_per_write: usize) -> anyhow::Result<Self> {
        Ok(Self {
            client: Client::new(config)?,
            lines_per_write,
            fields: Mutex::default(),
            released_until: 0.into(),
        })
    }

    fn post(&self, lines: &[String]) -> Result<(), WriteError> {
        lines.chunks(self.lines_per_write).try_for_each(|lines| self.client.write(&lines.concat()))
    }

    fn tag_values(&self, table: Table, tag: &str, conditions: &str) -> anyhow::Result<Vec<String>> {
        let found = self.client.query(&format!(
            "SHOW TAG VALUES FROM {} WITH KEY = \"{tag}\" WHERE {conditions}",
            lines::measurement(table)
        ))?;
        Ok(BTreeSet::from_iter(
            found.iter().flat_map(|it| it.rows()).filter_map(|it| it.tag("value")),
        )
        .into_iter()
        .collect())
    }

    fn load_fields(&self) -> anyhow::Result<()> {
        let found = self.client.query("SHOW FIELD KEYS FROM telemetry")?;
        let pairs = found
            .iter()
            .flat_map(|it| it.rows())
            .filter_map(|it| Some((it.text("fieldKey")?, it.text("fieldType")?)));
        *self.fields.lock() = Fields::new(pairs);
        Ok(())
    }
}

impl Backend for Influx {
    fn prepare(&self) -> anyhow::Result<()> {
        self.load_fields()?;
        let mut note = fact(RELEASED_UNTIL, &0);
        let until = match self
            .get(Table::Notes, Range::of(&note.tenant, &[note.device.clone()]))?
            .first()
        {
            Some(found) => found.parse()?,
            None if self.fields.lock().is_empty() => 0,
            None => unix_ms() + RELEASED_LEAD_MS,
        };
        // Written each time, so that it outlasts a retention policy.
        note.body = until.to_string();
        self.put(Table::Notes, &[note])?;
        self.released_until.store(until, Ordering::Relaxed);
        Ok(())
    }

    fn put(&self, table: Table, rows: &[Row]) -> Result<(), WriteError> {
        self.post(
            &rows
                .iter()
                .map(|row| lines::of_row(table, row))
                .collect::<anyhow::Result<Vec<_>>>()?,
        )
    }

    fn get(&self, table: Table, range: Range<'_>) -> anyhow::Result<Vec<Row>> {
        queries::rows(table, range.tenant, &self.client.query(&queries::select(table, range, "*"))?)
    }

    fn devices(&self, table: Table) -> anyhow::Result<Vec<(String, String)>> {
        let mut all = Vec::new();
        for tenant in self.tag_values(table, "tenantId", "time >= 0")? {
            let devices = self.tag_values(
                table,
                "deviceId",
                &queries::conditions(table, Range::of(&tenant, &[])),
            )?;
            all.extend(devices.into_iter().map(|device| (tenant.clone(), device)));
        }
        Ok(all)
    }

    fn remove_polls(&self, tenant: &str, device: &str, before: i64) -> anyhow::Result<()> {
        let devices = [device.to_owned()];
        let conditions =
            queries::conditions(Table::Polls, Range::of(tenant, &devices).between(0, before));
        self.client.query(&format!("DELETE FROM telemetry WHERE {conditions}")).map(drop)
    }

    fn write(&self, table: Table, readings: &[Reading]) -> Result<(), WriteError> {
        let until = self.released_until.load(Ordering::Relaxed);
        let attempt = || {
            let lines = lines::of_readings(table, readings, &mut self.fields.lock(), until);
            self.post(&lines)
        };
        match attempt() {
            // Another hub may have given a field its type meanwhile.
            Err(WriteError::Refused(cause)) if cause.contains("type") => {
                self.load_fields()?;
                attempt()
            }
            outcome => outcome,
        }
    }

    /// A query costs its series times its fields, and `*` would bring in every tenant's fields.
    fn read(&self, table: Table, range: Range<'_>) -> anyhow::Result<Found> {
        let stored = range
            .names
            .is_empty()
            .then(|| self.tag_values(table, "point", &queries::conditions(table, range)))
            .transpose()?;
        let (mut all, mut first_cut) = (Vec::new(), None);
        for names in stored.as_deref().unwrap_or(range.names).chunks(POINTS_A_QUERY) {
            // What lies beyond a cut would be dropped anyway.
            let range = Range { names, to: first_cut.map_or(range.to, |it: i64| it + 1), ..range };
            let found =
                self.client.query(&queries::select(table, range, &fields::columns(names)))?;
            let readings = queries::readings(range.tenant, &found, &self.fields.lock())?;
            first_cut = range.cut(readings.iter().map(|it| it.head.source_ts)).or(first_cut);
            all.extend(readings);
        }
        Ok((all, first_cut))
    }
}
