//! State that other parts keep in the journal's file, so that it commits together with records.
//! The journal does not know what any of it means.

use std::ops::ControlFlow;
use std::sync::Arc;

use metergate_text::text;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Journal;
use crate::damage::Damaged;
use crate::read_connection::{DamageSignal, ReadConnection};

const CACHE_KIB: i64 = 64;
pub(crate) const ASCENDING: &str = "SELECT * FROM note WHERE space = ?1 AND key > ?2 ORDER BY key";
const DESCENDING: &str = "SELECT * FROM note WHERE space = ?1 AND key < ?2 ORDER BY key DESC";
const NOTES_PER_SNAPSHOT: usize = 500;

/// Keeps one part's keys apart from another's. Those that begin with `journal.` are the journal's.
pub type Space = &'static str;

#[derive(Clone)]
pub struct NoteChange {
    space: Space,
    key: String,
    value: Option<String>,
}

impl NoteChange {
    pub fn put(space: Space, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { space, key: key.into(), value: Some(value.into()) }
    }

    pub fn json(space: Space, key: impl Into<String>, value: &impl Serialize) -> Self {
        let text = serde_json::to_string(value).expect("notes have string keys and finite numbers");
        Self::put(space, key, text)
    }

    pub fn delete(space: Space, key: impl Into<String>) -> Self {
        Self { space, key: key.into(), value: None }
    }

    pub(crate) fn size(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, String::len)
    }

    pub(crate) fn apply(&self, connection: &Connection) -> rusqlite::Result<()> {
        const DELETE: &str = "DELETE FROM note WHERE space = ?1 AND key = ?2";
        match &self.value {
            Some(value) => put(connection, self.space, &self.key, value),
            None => connection.prepare_cached(DELETE)?.execute((self.space, &self.key)).map(drop),
        }
    }
}

impl Journal {
    /// A JSON note as it will be once everything that is queued has been committed.
    ///
    /// One that cannot be read counts as absent. That makes its owner repeat work, not skip it.
    pub fn note<T: DeserializeOwned>(&self, space: Space, key: &str) -> Option<T> {
        self.try_note(space, key).inspect_err(unreadable).ok()?
    }

    /// As [`Journal::note`], for an owner to whom absent and unreadable are not the same.
    pub fn try_note<T: DeserializeOwned>(
        &self,
        space: Space,
        key: &str,
    ) -> anyhow::Result<Option<T>> {
        let queued = {
            let state = self.0.state.lock();
            let mut changes = state.committing.iter().chain(&state.changes);
            changes.rfind(|it| it.space == space && it.key == key).map(|it| it.value.clone())
        };
        let text = queued.map_or_else(|| self.0.notes.lock().get(space, key), Ok)?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    /// The first few committed notes whose keys are above `after`.
    pub fn notes_after(&self, space: Space, after: &str, count: usize) -> Vec<(String, String)> {
        let mut notes = Vec::new();
        let walked = self.0.notes.lock().ascend(space, after, |key, text| {
            notes.push((key, text));
            if notes.len() < count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        walked.unwrap_or_else(|error| unreadable(&error));
        notes
    }

    /// The committed notes whose keys go on from `prefix`, with any changes that are queued.
    pub fn notes_under<T: DeserializeOwned>(&self, space: Space, prefix: &str) -> Vec<(String, T)> {
        let mut keys = Vec::new();
        let walked = self.0.notes.lock().ascend(space, prefix, |key, _| {
            if !key.starts_with(prefix) {
                return ControlFlow::Break(());
            }
            keys.push(key);
            ControlFlow::Continue(())
        });
        walked.unwrap_or_else(|error| unreadable(&error));
        keys.into_iter().filter_map(|key| self.note(space, &key).map(|note| (key, note))).collect()
    }
}

fn unreadable(error: &anyhow::Error) {
    tracing::debug!("cannot read a note: {error:#}");
}

/// Reads what has been committed.
pub struct Notes(ReadConnection);

impl Notes {
    pub(crate) fn new(watch: Arc<DamageSignal>) -> Self {
        Self(ReadConnection::new(watch, CACHE_KIB))
    }

    pub fn get(&self, space: Space, key: &str) -> anyhow::Result<Option<String>> {
        self.0.with(|connection, _| get(connection, space, key))
    }

    /// Hands over the keys above `after` in rising order, with their values.
    pub fn ascend(
        &self,
        space: Space,
        after: &str,
        take: impl FnMut(String, String) -> ControlFlow<()>,
    ) -> anyhow::Result<()> {
        self.0.with(|connection, _| walk(connection, ASCENDING, space, after, take))
    }

    /// Hands over the keys below `before` in falling order, with their values.
    pub fn descend(
        &self,
        space: Space,
        before: &str,
        take: impl FnMut(String, String) -> ControlFlow<()>,
    ) -> anyhow::Result<()> {
        self.0.with(|connection, _| walk(connection, DESCENDING, space, before, take))
    }

    /// Fails at the first note that is damaged.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let sql = format!("SELECT *, rowid FROM note WHERE rowid > ?1 LIMIT {NOTES_PER_SNAPSHOT}");
        let mut after = Some(0i64);
        while let Some(rowid) = after.take() {
            self.0.with(|connection, _| {
                let mut select = connection.prepare_cached(&sql)?;
                let mut rows = select.query([rowid])?;
                while let Some(row) = rows.next()? {
                    intact(row).ok_or_else(damaged)?;
                    after = Some(row.get("rowid")?).filter(|next| *next > rowid);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

pub(crate) fn put(
    connection: &Connection,
    space: &str,
    key: &str,
    value: &str,
) -> rusqlite::Result<()> {
    let sql =
        "INSERT INTO note VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET value = ?3, crc = ?4";
    let crc = crc(space.as_bytes(), key.as_bytes(), value.as_bytes());
    connection.prepare_cached(sql)?.execute((space, key, value, crc)).map(drop)
}

pub(crate) fn get(
    connection: &Connection,
    space: Space,
    key: &str,
) -> anyhow::Result<Option<String>> {
    let mut select =
        connection.prepare_cached("SELECT * FROM note WHERE space = ?1 AND key = ?2")?;
    let found = select.query_one((space, key), |row| Ok(intact(row))).optional()?;
    Ok(found.map(|note| note.ok_or_else(damaged)).transpose()?.map(|[_, _, value]| value))
}

pub(crate) fn walk(
    connection: &Connection,
    sql: &str,
    space: Space,
    from: &str,
    mut take: impl FnMut(String, String) -> ControlFlow<()>,
) -> anyhow::Result<()> {
    let mut select = connection.prepare_cached(sql)?;
    let mut rows = select.query((space, from))?;
    while let Some(row) = rows.next()? {
        let [_, key, value] = intact(row).ok_or_else(damaged)?;
        if take(key, value).is_break() {
            break;
        }
    }
    Ok(())
}

/// Its space, key and value. A note that format 1 wrote has no CRC.
pub(crate) fn intact(row: &Row<'_>) -> Option<[String; 3]> {
    let (space, key, value) = <(String, String, String)>::try_from(row).ok()?;
    let stored = row.get::<_, Option<i64>>("crc").unwrap_or_default();
    let is_intact =
        stored.is_none_or(|it| it == crc(space.as_bytes(), key.as_bytes(), value.as_bytes()));
    is_intact.then_some([space, key, value])
}

pub(crate) fn crc(space: &[u8], key: &[u8], value: &[u8]) -> i64 {
    let mut hasher = crc32fast::Hasher::new();
    [space, b"\n", key, b"\n", value].iter().for_each(|part| hasher.update(part));
    hasher.finalize().cast_signed().into()
}

fn damaged() -> Damaged {
    Damaged(text!("a note fails its CRC", "一条附注的 CRC 校验失败"))
}
