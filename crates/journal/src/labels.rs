//! What many rows share (the run, the origin, the point names) is stored once, as JSON, by id.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A miss costs the writer a page, and a reader only a look-up.
const MAX_INTERNED: usize = 16_384;
const MAX_RESOLVED: usize = 1024;

#[derive(Clone, Copy, Default)]
pub(crate) struct Label {
    pub(crate) id: i64,
    pub(crate) crc: u32,
    /// It has just been stored for the first time.
    pub(crate) is_new: bool,
}

/// Stores the label if it is new, and marks it as needed by `segment`.
fn intern(
    connection: &Connection,
    value: &(impl Serialize + ?Sized),
    segment: u64,
) -> rusqlite::Result<Label> {
    let text = serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    let sql = "INSERT INTO label (text, last_segment) VALUES (?1, ?2)
               ON CONFLICT (text) DO UPDATE SET last_segment = ?2 RETURNING id";
    let before = connection.last_insert_rowid();
    let id = connection.prepare_cached(sql)?.query_one((&text, segment), |row| row.get(0))?;
    Ok(Label {
        id,
        crc: crc32fast::hash(text.as_bytes()),
        is_new: connection.last_insert_rowid() != before,
    })
}

/// The table and its index begin side by side, and without them no row can be read. A salvage
/// also finds this copy, which is made later and so lies elsewhere.
/// It copies about `most_bytes` at most, so that a full journal has room. The rest follow later.
pub(crate) fn back_up(connection: &Connection, most_bytes: usize) -> rusqlite::Result<()> {
    connection.execute_batch(
        "CREATE TABLE IF NOT EXISTS label_copy (id INTEGER PRIMARY KEY, text, last_segment);
         DELETE FROM label_copy WHERE id NOT IN (SELECT id FROM label);",
    )?;
    let copy = "INSERT INTO label_copy SELECT * FROM label WHERE id IN (
        SELECT id FROM (SELECT id, sum(length(text)) OVER (ORDER BY id) - length(text) AS before
                        FROM label WHERE id NOT IN (SELECT id FROM label_copy))
        WHERE before < ?1)";
    connection.execute(copy, [most_bytes]).map(drop)
}

/// What a list of point names can take at most: in the table, in its copy, and in the index, which
/// gives an entry of over 1 KB a page of its own.
pub(crate) fn stored_size(names: &[String]) -> usize {
    6 * names.iter().map(|name| name.len() + 3).sum::<usize>()
}

/// The labels that the newest segment already has.
pub(crate) struct Interned<T: ?Sized>(HashMap<Arc<T>, Label>);

impl<T: Serialize + Hash + Eq + ?Sized> Interned<T> {
    pub(crate) fn new() -> Self {
        Self(HashMap::new())
    }

    pub(crate) fn label(
        &mut self,
        connection: &Connection,
        value: &Arc<T>,
        segment: u64,
    ) -> rusqlite::Result<Label> {
        if let Some(label) = self.0.get(value) {
            return Ok(*label);
        }
        if self.0.len() >= MAX_INTERNED {
            self.0.clear();
        }
        let label = intern(connection, value, segment)?;
        self.0.insert(value.clone(), Label { is_new: false, ..label });
        Ok(label)
    }
}

/// Labels that were read back, each with the CRC of its text.
pub(crate) struct Resolved<T>(HashMap<i64, (T, u32)>);

impl<T: DeserializeOwned + Clone> Resolved<T> {
    pub(crate) fn new() -> Self {
        Self(HashMap::new())
    }

    /// `None` if the label is missing or is not a `T`.
    pub(crate) fn get(
        &mut self,
        connection: &Connection,
        id: i64,
    ) -> rusqlite::Result<Option<(T, u32)>> {
        if let Some(found) = self.0.get(&id) {
            return Ok(Some(found.clone()));
        }
        let mut select =
            connection.prepare_cached("SELECT CAST(text AS BLOB) FROM label WHERE id = ?1")?;
        let text: Option<Vec<u8>> = select.query_one([id], |row| row.get(0)).optional()?;
        let found = text.and_then(|text| {
            Some((serde_json::from_slice::<T>(&text).ok()?, crc32fast::hash(&text)))
        });
        if self.0.len() >= MAX_RESOLVED {
            self.0.clear();
        }
        self.0.extend(found.clone().map(|found| (id, found)));
        Ok(found)
    }
}
