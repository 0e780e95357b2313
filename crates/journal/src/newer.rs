//! A journal that a bundle's binary has left in a later format than this one reads.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::files::{DATABASE, Impersonation, size};
use crate::schema::FORMAT;

pub fn is_newer(data_dir: &Path) -> bool {
    let _owner = Impersonation::of_owner(data_dir);
    matches!(open_newer(data_dir), Ok(Some(_)))
}

fn open_newer(data_dir: &Path) -> rusqlite::Result<Option<(Connection, i64)>> {
    let path = data_dir.join(DATABASE);
    if size(&path) == 0 {
        return Ok(None);
    }
    let connection = Connection::open(&path)?;
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let format: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok((format > FORMAT).then_some((connection, format)))
}

/// Gives the place where it is kept. The mark stays, so the next start declares what was not sent,
/// and goes on with the seqs. The caller must hold the directory's lock.
pub fn set_aside_if_newer(data_dir: &Path) -> anyhow::Result<Option<PathBuf>> {
    let (_owner, path) = (Impersonation::of_owner(data_dir), data_dir.join(DATABASE));
    let Some((connection, format)) = open_newer(data_dir)? else { return Ok(None) };
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    drop(connection);
    let free = (1..)
        .map(|it| data_dir.join(format!("journal-format-{format}-{it}.db")))
        .find(|it| !it.exists());
    let kept = free.unwrap_or_default();
    fs::rename(&path, &kept)?;
    File::open(data_dir)?.sync_all()?;
    Ok(Some(kept))
}
