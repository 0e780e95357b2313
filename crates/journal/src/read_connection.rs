//! A read-only connection that follows the journal through a salvage, and reports damage.

use std::cell::{Ref, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use metergate_text::{Text, text};
use parking_lot::{Condvar, Mutex};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::damage::is_damage;
use crate::files;

/// What the readers of one process and its writer know in common.
pub(crate) struct DamageSignal {
    pub(crate) data_dir: PathBuf,
    state: Mutex<Condition>,
    replaced: Condvar,
}

#[derive(Default)]
struct Condition {
    /// Counts the times that the database was replaced.
    generation: u64,
    damage: Option<Text>,
}

impl DamageSignal {
    pub(crate) fn new(data_dir: &Path) -> Arc<Self> {
        let (state, replaced) = Default::default();
        Arc::new(Self { data_dir: data_dir.to_owned(), state, replaced })
    }

    pub(crate) fn generation(&self) -> u64 {
        self.state.lock().generation
    }

    pub(crate) fn damage(&self) -> Option<Text> {
        self.state.lock().damage.clone()
    }

    /// Damage to a database that has been replaced since is old news.
    pub(crate) fn report(&self, generation: u64, cause: Text) {
        let mut state = self.state.lock();
        if state.generation == generation {
            state.damage.get_or_insert(cause);
        }
    }

    pub(crate) fn note_replacement(&self) {
        let mut state = self.state.lock();
        *state = Condition { generation: state.generation + 1, damage: None };
        self.replaced.notify_all();
    }

    pub(crate) fn await_salvage(&self) {
        self.replaced.wait_while(&mut self.state.lock(), |state| state.damage.is_some());
    }
}

pub(crate) struct ReadConnection {
    watch: Arc<DamageSignal>,
    cache_kib: i64,
    open: RefCell<Option<(u64, Connection)>>,
}

impl ReadConnection {
    pub(crate) fn new(watch: Arc<DamageSignal>, cache_kib: i64) -> Self {
        Self { watch, cache_kib, open: RefCell::default() }
    }

    /// `read` also gets the database's generation. It may use this connection again.
    pub(crate) fn with<T>(
        &self,
        read: impl FnOnce(&Connection, u64) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut generation = self.watch.generation();
        let outcome = self.connect(generation).and_then(|open| {
            generation = open.0;
            read(&open.1, generation)
        });
        if let Err(error) = &outcome
            && is_damage(error)
        {
            self.watch.report(generation, Text::of(error));
        }
        outcome
    }

    fn connect(&self, generation: u64) -> anyhow::Result<Ref<'_, (u64, Connection)>> {
        if let Ok(mut open) = self.open.try_borrow_mut()
            && open.as_ref().is_none_or(|(known, _)| *known != generation)
        {
            let connection = open_read_only(&self.watch.data_dir)?;
            connection.pragma_update(None, "cache_size", -self.cache_kib)?;
            *open = Some((generation, connection));
        }
        Ok(Ref::map(self.open.borrow(), |open| open.as_ref().expect("it was opened above")))
    }
}

pub(crate) fn open_read_only(data_dir: &Path) -> anyhow::Result<Connection> {
    let path = data_dir.join(files::DATABASE);
    // SQLite would take an empty file for a new database, and delete the WAL beside it.
    anyhow::ensure!(
        path.metadata()?.len() > 0,
        super::damage::Damaged(text!("it is empty", "内容为空"))
    );
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.pragma_update(None, "cell_size_check", true)?;
    Ok(connection)
}
