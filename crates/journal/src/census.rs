//! What a closed segment holds, so that a full journal can choose what to give up without a search.

use std::collections::HashMap;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::codec::{Kind, REFILLABLE, ROW_OVERHEAD};
use crate::notes::{self, NoteChange, Space};

/// By the segment's first seq.
const SPACE: Space = "journal.census";
const HEAVIEST: usize = 8;
/// A device floods if it has written a quarter of the latest two segments.
const FLOOD_SHARE: u64 = 4;
const LATEST_SEGMENTS: usize = 2;
/// A segment is rewritten only if that frees an eighth of it.
const WORTHWHILE_SHARE: u64 = 8;

/// In bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Census {
    pub(crate) total: u64,
    pub(crate) frozen: u64,
    /// Live readings and events.
    pub(crate) ordinary: u64,
    /// The origins that have most of those, by their labels.
    heaviest: Vec<(i64, u64)>,
    /// No earlier segment uses this label or a later one.
    pub(crate) first_label: Option<i64>,
}

/// For SQL: a row that is no gap, no start and no frozen history.
pub(crate) fn is_ordinary() -> String {
    let kinds = [Kind::Reading as i64, Kind::Event as i64];
    format!("(kind IN ({}, {}) AND substr(body, 1, 1) < x'{REFILLABLE:02x}')", kinds[0], kinds[1])
}

impl Census {
    /// Counts the segment's rows, and saves the result.
    pub(crate) fn take(
        connection: &Connection,
        segment: u64,
        first_label: Option<i64>,
    ) -> rusqlite::Result<Self> {
        let mut census = Self { first_label, ..Self::default() };
        let mut select = connection.prepare(&format!(
            "SELECT coalesce(CAST(origin AS INTEGER), 0), {} IS TRUE, kind IS {},
                    CAST(total(length(body) + {ROW_OVERHEAD}) AS INTEGER)
             FROM record_{segment} GROUP BY 1, 2, 3",
            is_ordinary(),
            Kind::Reading as i64,
        ))?;
        let mut by_origin = HashMap::<i64, u64>::new();
        for group in select.query_map([], |row| <(i64, bool, bool, u64)>::try_from(row))? {
            let (origin, is_ordinary, is_reading, bytes) = group?;
            census.total += bytes;
            if is_ordinary {
                census.ordinary += bytes;
                *by_origin.entry(origin).or_default() += bytes;
            } else if is_reading {
                census.frozen += bytes;
            }
        }
        census.heaviest.extend(by_origin);
        census.heaviest.sort_by_key(|(origin, bytes)| (std::cmp::Reverse(*bytes), *origin));
        census.heaviest.truncate(HEAVIEST);
        NoteChange::json(SPACE, segment.to_string(), &census).apply(connection).map(|()| census)
    }

    pub(crate) fn saved(connection: &Connection, segment: u64) -> anyhow::Result<Option<Self>> {
        let text = notes::get(connection, SPACE, &segment.to_string())?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub(crate) fn forget(connection: &Connection, segment: u64) -> rusqlite::Result<()> {
        NoteChange::delete(SPACE, segment.to_string()).apply(connection)
    }

    pub(crate) fn bytes_of(&self, origins: &[i64]) -> u64 {
        self.heaviest.iter().filter(|it| origins.contains(&it.0)).map(|it| it.1).sum()
    }

    pub(crate) fn is_worth_thinning(&self, bytes: u64) -> bool {
        bytes > 0 && bytes * WORTHWHILE_SHARE >= self.total
    }
}

/// The origins that are filling the journal now, and hold more of it than any other. Oldest first.
pub(crate) fn flooders<'a>(
    segments: impl DoubleEndedIterator<Item = &'a Census> + Clone,
) -> Vec<i64> {
    let latest = segments.clone().rev().take(LATEST_SEGMENTS);
    let latest_total: u64 = latest.clone().map(|it| it.total).sum();
    let is_flooding = |origin: i64| {
        FLOOD_SHARE * latest.clone().map(|it| it.bytes_of(&[origin])).sum::<u64>() >= latest_total
    };
    let mut held = HashMap::<i64, u64>::new();
    for (origin, bytes) in segments.flat_map(|it| &it.heaviest) {
        *held.entry(*origin).or_default() += bytes;
    }
    let (flooding, others): (Vec<_>, Vec<_>) = held.into_iter().partition(|it| is_flooding(it.0));
    let most = |origins: &[(i64, u64)]| origins.iter().map(|it| it.1).max().unwrap_or(0);
    let least = most(&others).max(most(&flooding) / 2);
    flooding.into_iter().filter(|it| it.1 > least).map(|it| it.0).collect()
}
