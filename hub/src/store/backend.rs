//! What a kind of database must do to hold history. `conformance.rs` holds each kind to it.

use super::rows;
use crate::record::Reading;
use std::collections::HashSet;

/// The last time that nanoseconds in 64 bits can hold is a little later.
pub(crate) const END_OF_TIME: i64 = 9_000_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Table {
    Polls,
    /// A device's own history. It has one row to a point and a time.
    Frozen,
    Events,
    Gaps,
    /// What consumption is worked out from.
    Closings,
    /// The hub's own state.
    Notes,
}

/// The first five fields are its key.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Row {
    pub(crate) tenant: String,
    pub(crate) device: String,
    pub(crate) ts: i64,
    pub(crate) name: String,
    /// Below a million.
    pub(crate) slot: u64,
    /// JSON.
    pub(crate) body: String,
    /// A sample's value, for the user's own queries. It is not read back.
    pub(crate) number: Option<f64>,
}

/// An empty list lets all pass.
#[derive(Clone, Copy)]
pub(crate) struct Range<'a> {
    pub(crate) tenant: &'a str,
    pub(crate) devices: &'a [String],
    pub(crate) names: &'a [String],
    pub(crate) from: i64,
    /// Not included.
    pub(crate) to: i64,
    /// Only this many of the earliest rows, in the order of time.
    pub(crate) limit: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteError {
    /// At least one of the rows will never be taken.
    #[error("{0}")]
    Refused(String),
    /// Likewise, because the database keeps nothing of that age.
    #[error("{0}")]
    TooOld(String),
    /// Anything else, and anything in doubt.
    #[error("{0:#}")]
    Unavailable(anyhow::Error),
}

/// Readings, and the time of the last row if the limit was reached.
pub(crate) type Found = (Vec<Reading>, Option<i64>);

pub(crate) trait Backend: Send + Sync {
    /// Creates what is missing. It is called first, and again after any failure.
    fn prepare(&self) -> anyhow::Result<()>;

    /// Each replaces the row with its key, and no key comes twice. After an error, any may be stored.
    fn put(&self, table: Table, rows: &[Row]) -> Result<(), WriteError>;

    fn get(&self, table: Table, range: Range<'_>) -> anyhow::Result<Vec<Row>>;

    /// Each tenant and device that has rows there. It may name more.
    fn devices(&self, table: Table) -> anyhow::Result<Vec<(String, String)>>;

    fn remove_polls(&self, tenant: &str, device: &str, before: i64) -> anyhow::Result<()>;

    /// Whether one row, with an empty name, holds all of a poll's points. Then `put` must add the
    /// new points to those of the row that it replaces.
    fn packs_polls(&self) -> bool {
        false
    }

    /// Into `Polls` or `Frozen`.
    fn write(&self, table: Table, readings: &[Reading]) -> Result<(), WriteError> {
        self.put(table, &rows::of_readings(table, readings, self.packs_polls()))
    }

    fn read(&self, table: Table, range: Range<'_>) -> anyhow::Result<Found> {
        let is_packed = table == Table::Polls && self.packs_polls();
        let found =
            self.get(table, if is_packed { Range { names: &[], ..range } } else { range })?;
        let cut = range.cut(found.iter().map(|it| it.ts));
        let mut readings =
            found.into_iter().map(Row::into_reading).collect::<Result<Vec<_>, _>>()?;
        let names = HashSet::<_>::from_iter(range.names);
        for reading in readings.iter_mut().filter(|_| is_packed && !range.names.is_empty()) {
            reading.points.retain(|it| names.contains(&it.name));
        }
        Ok((readings, cut))
    }
}

impl Table {
    pub(crate) const ALL: [Self; 6] =
        [Self::Notes, Self::Closings, Self::Frozen, Self::Polls, Self::Events, Self::Gaps];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Polls => "polls",
            Self::Frozen => "frozen",
            Self::Events => "events",
            Self::Gaps => "gaps",
            Self::Closings => "closings",
            Self::Notes => "notes",
        }
    }
}

impl<'a> Range<'a> {
    /// Everything of these devices.
    pub(crate) fn of(tenant: &'a str, devices: &'a [String]) -> Self {
        Self { tenant, devices, names: &[], from: 0, to: END_OF_TIME, limit: None }
    }

    pub(crate) fn between(self, from: i64, to: i64) -> Self {
        Self { from: from.clamp(0, END_OF_TIME), to: to.clamp(0, END_OF_TIME), ..self }
    }

    /// From the times of the rows that came: the last, if there may be more.
    pub(super) fn cut(self, times: impl ExactSizeIterator<Item = i64>) -> Option<i64> {
        self.limit.filter(|limit| times.len() >= *limit).and(times.max())
    }

    /// As SQL, for a database with no parameters. `columns` are those of tenant, device and name.
    pub(super) fn conditions(self, columns: [&str; 3], literal: fn(&str) -> String) -> String {
        let mut sql = format!("{} = {}", columns[0], literal(self.tenant));
        for (column, wanted) in [(columns[1], self.devices), (columns[2], self.names)] {
            if !wanted.is_empty() {
                sql += &format!(
                    " AND {column} IN ({})",
                    Vec::from_iter(wanted.iter().map(|it| literal(it))).join(",")
                );
            }
        }
        sql
    }

    pub(super) fn order(self, column: &str) -> String {
        self.limit.map(|limit| format!(" ORDER BY {column} LIMIT {limit}")).unwrap_or_default()
    }
}

impl From<anyhow::Error> for WriteError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(error)
    }
}
