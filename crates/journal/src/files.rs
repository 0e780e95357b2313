//! The journal's files in `data_dir`, and moving them so that a power cut finds one whole journal.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, bail};
use metergate_text::text;
use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid};

pub(crate) const DATABASE: &str = "journal.db";
pub(crate) const WAL: &str = "journal.db-wal";
const SHARED_MEMORY: &str = "journal.db-shm";
pub(crate) const MARK: &str = "journal.db-mark";
pub(crate) const SENT: &str = "journal.db-sent";
/// Left by a tool that has found damage.
pub(crate) const REPAIR_REQUEST: &str = "journal.db-repair";
/// A whole database that is to take the place of the present one.
const REPLACEMENT: &str = "journal.db-new";
/// Exists for as long as a salvage is unfinished.
pub(crate) const SALVAGE: &str = "salvage";
/// Holds the latest damaged database, and no earlier one.
pub(crate) const DAMAGED: &str = "damaged";

/// What the journal's files take together.
pub fn bytes_on_disk(data_dir: &Path) -> u64 {
    [DATABASE, WAL, SHARED_MEMORY, MARK, SENT].iter().map(|name| size(&data_dir.join(name))).sum()
}

/// 0 if there is no such file.
pub(crate) fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

/// While it lives, root makes its files as the owner of `data_dir` would, on this thread and on
/// those that it starts. So the service can open them later.
pub struct Impersonation(Uid, Gid);

impl Impersonation {
    pub fn of_owner(data_dir: &Path) -> Option<Self> {
        let owner = data_dir.metadata().ok().filter(|it| geteuid().is_root() && it.uid() != 0)?;
        let group = setfsgid(owner.gid().into());
        Some(Self(setfsuid(owner.uid().into()), group))
    }
}

impl Drop for Impersonation {
    fn drop(&mut self) {
        setfsuid(self.0);
        setfsgid(self.1);
    }
}

pub fn lock_directory(data_dir: &Path) -> anyhow::Result<File> {
    let path = data_dir.join("agent.lock");
    let lock = DirBuilder::new()
        .recursive(true)
        .mode(0o750)
        .create(data_dir)
        .and_then(|()| File::options().create(true).append(true).open(&path))
        .with_context(|| {
            text!(
                "cannot use the data_dir {data_dir}",
                "无法使用数据目录 {data_dir}",
                data_dir = data_dir.display()
            )
        })?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            bail!(text!(
                "another agent is already running on the data_dir {data_dir}",
                "已有另一个网关程序在使用数据目录 {data_dir}",
                data_dir = data_dir.display()
            ))
        }
        Err(TryLockError::Error(error)) => Err(error)
            .with_context(|| text!("cannot lock {path}", "无法锁定 {path}", path = path.display())),
    }
}

pub(crate) fn open_or_create(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Sets the present database aside, and puts the one at `path` in its place.
pub(crate) fn replace_database(data_dir: &Path, path: &Path) -> io::Result<()> {
    sync(path)?;
    fs::rename(path, data_dir.join(REPLACEMENT))?;
    sync(data_dir)?;
    finish_replacing(data_dir).map(drop)
}

/// Each step can be repeated after a power cut. Tells whether there was a replacement.
pub(crate) fn finish_replacing(data_dir: &Path) -> io::Result<bool> {
    if !data_dir.join(REPLACEMENT).try_exists()? {
        return Ok(false);
    }
    if_present(fs::remove_dir_all(data_dir.join(SALVAGE)))?;
    let aside = data_dir.join(DAMAGED);
    fs::create_dir_all(&aside)?;
    for name in [DATABASE, WAL] {
        if_present(fs::rename(data_dir.join(name), aside.join(name)))?;
    }
    for name in [SHARED_MEMORY, REPAIR_REQUEST] {
        if_present(fs::remove_file(data_dir.join(name)))?;
    }
    // The new database must never be found beside the old one's WAL.
    sync(data_dir)?;
    fs::rename(data_dir.join(REPLACEMENT), data_dir.join(DATABASE))?;
    sync(data_dir).map(|()| true)
}

/// Tells whether there was anything to discard.
pub(crate) fn discard_damaged(data_dir: &Path) -> bool {
    let aside = data_dir.join(DAMAGED);
    for name in [DATABASE, WAL] {
        // An idle reader that still has it open would keep its blocks from being freed.
        let _ = File::options().write(true).truncate(true).open(aside.join(name));
    }
    fs::remove_dir_all(aside).is_ok()
}

pub(crate) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
