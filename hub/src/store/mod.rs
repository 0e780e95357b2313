//! Where history goes, and where it is read from.

mod backend;
pub(crate) mod conformance;
mod freezes;
mod influx;
mod iotdb;
mod notes;
mod postgres;
mod rows;
mod sqlite;
mod tags;
mod tdengine;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use metergate_telemetry::points::is_frozen;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use self::backend::Backend;
pub(crate) use self::backend::{END_OF_TIME, Range, Row, Table, WriteError};
pub(crate) use self::notes::{Note, Space};
pub(crate) use self::rows::json;
use crate::config::{History, StoreChoice};
use crate::record::{Head, Reading, VOID};

/// In one query. Some databases parse a long list slowly.
pub(crate) const DEVICES_AT_ONCE: usize = 250;
const NAMES_AT_ONCE: usize = 1000;
const USUAL_REACH_MS: i64 = 600_000;
const MAX_ROWS_AROUND: usize = 100_000;
const HOUR_MS: i64 = 3_600_000;

pub(crate) struct Store {
    backend: Box<dyn Backend>,
    is_prepared: AtomicBool,
    preparing: Mutex<()>,
}

/// Some points of a record's device, within so many ms of it. No names means all.
pub(crate) struct Near<'a> {
    pub(crate) head: &'a Head,
    pub(crate) reach_ms: i64,
    pub(crate) names: Vec<&'a String>,
}

/// All that there is before `next`.
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// Where the rest begins, if there may be more.
    pub(crate) next: Option<i64>,
}

impl Store {
    /// It checks the settings, and connects to nothing yet.
    pub(crate) fn new(config: &History, runtime: &Handle) -> anyhow::Result<Self> {
        let backend: Box<dyn Backend> = match config.store()? {
            StoreChoice::Sqlite(path) => Box::new(sqlite::Sqlite::new(path)),
            StoreChoice::Postgres(it) => Box::new(postgres::Postgres::new(it, runtime)?),
            StoreChoice::Influx(it) => {
                Box::new(influx::Influx::new(it, config.max_points_per_write)?)
            }
            StoreChoice::Iotdb(it) => Box::new(iotdb::Iotdb::new(it)?),
            StoreChoice::Tdengine(it) => Box::new(tdengine::Tdengine::new(it)?),
        };
        Ok(Self { backend, is_prepared: false.into(), preparing: Mutex::default() })
    }

    fn call<T, E: From<anyhow::Error>>(
        &self,
        call: impl FnOnce(&dyn Backend) -> Result<T, E>,
    ) -> Result<T, E> {
        if !self.is_prepared.load(Ordering::Acquire) {
            let _alone = self.preparing.lock();
            if !self.is_prepared.load(Ordering::Acquire) {
                self.backend.prepare()?;
                self.is_prepared.store(true, Ordering::Release);
            }
        }
        call(&*self.backend).inspect_err(|_| self.prepare_again())
    }

    pub(crate) fn prepare_again(&self) {
        self.is_prepared.store(false, Ordering::Release);
    }

    pub(crate) fn put(&self, table: Table, rows: Vec<Row>) -> Result<(), WriteError> {
        if rows.is_empty() { Ok(()) } else { self.call(|it| it.put(table, &rows::distinct(rows))) }
    }

    pub(crate) fn get(&self, table: Table, range: Range<'_>) -> anyhow::Result<Vec<Row>> {
        self.call(|it| it.get(table, range))
    }

    pub(crate) fn page(&self, table: Table, range: Range<'_>) -> anyhow::Result<Page<Row>> {
        let get = |range: Range<'_>| {
            let rows = self.get(table, range)?;
            let cut = range.cut(rows.iter().map(|it| it.ts));
            Ok((rows, cut))
        };
        let mut page = whole_milliseconds(range, get, |it| it.ts)?;
        page.items.sort_by(|a, b| {
            (a.ts, &a.device, &a.name, a.slot).cmp(&(b.ts, &b.device, &b.name, b.slot))
        });
        Ok(page)
    }

    /// Writing a record again changes nothing. A frozen point keeps one sample to an instant.
    pub(crate) fn write(&self, readings: &[Reading]) -> Result<(), WriteError> {
        if !readings.iter().flat_map(|it| &it.points).any(|it| is_frozen(&it.name)) {
            return self.replace(Table::Polls, readings);
        }
        let [polls, frozen] = [false, true].map(|wanted| {
            let parts = readings.iter().map(|it| it.only(|point| is_frozen(&point.name) == wanted));
            Vec::from_iter(parts.filter(|it| !it.points.is_empty()))
        });
        let stored = self.around(
            Table::Frozen,
            frozen.iter().map(|it| Near {
                head: &it.head,
                reach_ms: 0,
                names: it.points.iter().map(|it| &it.name).collect(),
            }),
        )?;
        self.replace(Table::Frozen, &freezes::changes(stored, frozen))?;
        self.replace(Table::Polls, &polls)
    }

    /// With no regard to what is there.
    pub(crate) fn replace(&self, table: Table, readings: &[Reading]) -> Result<(), WriteError> {
        if readings.is_empty() { Ok(()) } else { self.call(|it| it.write(table, readings)) }
    }

    /// Of `Polls` or `Frozen`, in no order. InfluxDB may give several for one frozen sample.
    pub(crate) fn read(&self, table: Table, range: Range<'_>) -> anyhow::Result<Page<Reading>> {
        let mut page = whole_milliseconds(
            range,
            |range| self.call(|it| it.read(table, range)),
            |it| it.head.source_ts,
        )?;
        page.items.retain(|it| !it.head.has_clock(VOID) && !it.points.is_empty());
        Ok(page)
    }

    /// Like `read`, with only the frozen samples that stand.
    pub(crate) fn samples(&self, table: Table, range: Range<'_>) -> anyhow::Result<Page<Reading>> {
        let page = self.read(table, range)?;
        Ok(if table == Table::Frozen {
            Page { items: freezes::changes(Vec::new(), page.items), ..page }
        } else {
            page
        })
    }

    /// At least what is wanted. Where that reaches over a span of time, a great many rows may be cut short.
    pub(crate) fn around<'a>(
        &self,
        table: Table,
        wanted: impl Iterator<Item = Near<'a>>,
    ) -> anyhow::Result<Vec<Reading>> {
        let mut groups = BTreeMap::<_, BTreeMap<&String, Vec<Near<'a>>>>::new();
        for it in wanted {
            groups
                .entry((&it.head.tenant_id, it.head.source_ts / HOUR_MS, it.reach_ms))
                .or_default()
                .entry(&it.head.device_id)
                .or_default()
                .push(it);
        }
        let mut found = Vec::new();
        for ((tenant, _, reach), devices) in groups {
            let at_once =
                (DEVICES_AT_ONCE as i64 * USUAL_REACH_MS / reach.max(USUAL_REACH_MS)).max(1);
            for devices in Vec::from_iter(devices).chunks(at_once as usize) {
                let (ids, wanted) = (Vec::from_iter(devices.iter().map(|it| it.0.clone())), || {
                    devices.iter().flat_map(|it| &it.1)
                });
                let times = || wanted().map(|it| it.head.source_ts);
                let range = Range::of(tenant, &ids).between(
                    times().min().unwrap_or(0) - reach,
                    times().max().unwrap_or(0) + reach + 1,
                );
                let names = Vec::from_iter(
                    BTreeSet::from_iter(wanted().flat_map(|it| &it.names))
                        .into_iter()
                        .map(|it| it.to_string()),
                );
                // With no names, a chunk stands for all of them.
                for names in names.chunks(NAMES_AT_ONCE).chain(names.is_empty().then_some(&[][..]))
                {
                    found.extend(
                        self.read(
                            table,
                            Range { names, limit: (reach > 0).then_some(MAX_ROWS_AROUND), ..range },
                        )?
                        .items,
                    );
                }
            }
        }
        Ok(found)
    }

    pub(crate) fn devices(&self, table: Table) -> anyhow::Result<Vec<(String, String)>> {
        self.call(|it| it.devices(table))
    }

    pub(crate) fn remove_polls(
        &self,
        tenant: &str,
        device: &str,
        before: i64,
    ) -> anyhow::Result<()> {
        self.call(|it| it.remove_polls(tenant, device, before))
    }
}

/// A database gives the rows of one millisecond in any order, so a page ends between two.
fn whole_milliseconds<T>(
    range: Range<'_>,
    get: impl Fn(Range<'_>) -> anyhow::Result<(Vec<T>, Option<i64>)>,
    ts: fn(&T) -> i64,
) -> anyhow::Result<Page<T>> {
    Ok(match get(range)? {
        (items, None) => Page { items, next: None },
        (_, Some(cut)) if cut == range.from => {
            Page { items: get(Range { to: cut + 1, limit: None, ..range })?.0, next: Some(cut + 1) }
        }
        (mut items, Some(cut)) => {
            items.retain(|it| ts(it) < cut);
            Page { items, next: Some(cut) }
        }
    })
}
