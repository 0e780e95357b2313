//! State that other parts keep in the journal's file, so that it commits together with records.
//! The journal does not know what any of it means.

use std::ops::ControlFlow;
use std::path::Path;

use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Journal;
use super::reader::open_read_only;

/// Keeps one part's keys apart from another's.
pub(crate) type Space = &'static str;

#[derive(Clone)]
pub(crate) struct Change {
    space: Space,
    key: String,
    value: Option<String>,
}

impl Change {
    pub(crate) fn put(space: Space, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { space, key: key.into(), value: Some(value.into()) }
    }

    pub(crate) fn json(space: Space, key: impl Into<String>, value: &impl Serialize) -> Self {
        let text = serde_json::to_string(value).expect("notes have string keys and finite numbers");
        Self::put(space, key, text)
    }

    pub(crate) fn delete(space: Space, key: impl Into<String>) -> Self {
        Self { space, key: key.into(), value: None }
    }

    pub(super) fn size(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, String::len)
    }

    pub(super) fn apply(&self, connection: &Connection) -> rusqlite::Result<()> {
        const PUT: &str =
            "INSERT INTO note VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3";
        const DELETE: &str = "DELETE FROM note WHERE space = ?1 AND key = ?2";
        match &self.value {
            Some(value) => connection.prepare_cached(PUT)?.execute((self.space, &self.key, value)),
            None => connection.prepare_cached(DELETE)?.execute((self.space, &self.key)),
        }
        .map(drop)
    }
}

impl Journal {
    /// A JSON note as it will be once everything that is queued has been committed.
    ///
    /// One that cannot be read counts as absent. That makes its owner repeat work, not skip it.
    pub(crate) fn note<T: DeserializeOwned>(&self, space: Space, key: &str) -> Option<T> {
        let queued = {
            let state = self.0.state.lock();
            let mut changes = state.committing.iter().chain(&state.changes);
            changes.rfind(|it| it.space == space && it.key == key).map(|it| it.value.clone())
        };
        let stored = || self.0.notes.lock().get(space, key).inspect_err(unreadable).ok()?;
        serde_json::from_str(&queued.unwrap_or_else(stored)?).ok()
    }

    /// The committed notes whose keys go on from `prefix`, with any changes that are queued.
    pub(crate) fn notes_under<T: DeserializeOwned>(
        &self,
        space: Space,
        prefix: &str,
    ) -> Vec<(String, T)> {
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
pub(crate) struct Notes(Connection);

impl Notes {
    pub(super) fn open(data_dir: &Path) -> rusqlite::Result<Self> {
        let connection = open_read_only(data_dir)?;
        connection.pragma_update(None, "cache_size", -64)?;
        Ok(Self(connection))
    }

    pub(crate) fn get(&self, space: Space, key: &str) -> anyhow::Result<Option<String>> {
        let sql = "SELECT value FROM note WHERE space = ?1 AND key = ?2";
        Ok(self.0.prepare_cached(sql)?.query_one((space, key), |row| row.get(0)).optional()?)
    }

    /// Hands over the keys above `after` in rising order, with their values.
    pub(crate) fn ascend(
        &self,
        space: Space,
        after: &str,
        take: impl FnMut(String, String) -> ControlFlow<()>,
    ) -> anyhow::Result<()> {
        let sql = "SELECT key, value FROM note WHERE space = ?1 AND key > ?2 ORDER BY key";
        self.walk(sql, space, after, take)
    }

    /// Hands over the keys below `before` in falling order, with their values.
    pub(crate) fn descend(
        &self,
        space: Space,
        before: &str,
        take: impl FnMut(String, String) -> ControlFlow<()>,
    ) -> anyhow::Result<()> {
        let sql = "SELECT key, value FROM note WHERE space = ?1 AND key < ?2 ORDER BY key DESC";
        self.walk(sql, space, before, take)
    }

    fn walk(
        &self,
        sql: &str,
        space: Space,
        from: &str,
        mut take: impl FnMut(String, String) -> ControlFlow<()>,
    ) -> anyhow::Result<()> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query((space, from))?;
        while let Some(row) = rows.next()?
            && take(row.get(0)?, row.get(1)?).is_continue()
        {}
        Ok(())
    }
}
