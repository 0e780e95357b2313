//! How far records have left the box, by a send or an export. Their times are never repaired.
//!
//! It is not synced: a repair needs the same boot, and within one boot the kernel's cache is enough.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use crate::files;
use crate::saved::{seal, unseal};

const BYTES: usize = 32;

pub(crate) struct Sent {
    file: File,
    /// Stands in for the file if that cannot be written.
    through: u64,
}

/// Keeps everyone else from sending more, until it is dropped.
pub(crate) struct Hold<'a> {
    file: &'a File,
    pub(crate) through: u64,
}

impl Sent {
    /// For the agent. A missing record is taken to say that everything so far has left.
    pub(crate) fn create(data_dir: &Path, last_seq: u64, start_over: bool) -> io::Result<Self> {
        let file = files::open_or_create(&data_dir.join(files::SENT))?;
        // Whoever may read the journal may export it. Only the file's owner can say so.
        let _ = file.set_permissions(Permissions::from_mode(0o660));
        if start_over || read(&file).is_none() {
            write(&file, last_seq)?;
        }
        Ok(Self { file, through: 0 })
    }

    /// For a tool. `None` if there is no record, which the agent will take as it must.
    pub(crate) fn open(data_dir: &Path) -> io::Result<Option<Self>> {
        let file = File::options().read(true).write(true).open(data_dir.join(files::SENT));
        Ok(files::if_present(file)?.map(|file| Self { file, through: 0 }))
    }

    /// Call it before the records are read.
    pub(crate) fn raise(&mut self, seq: u64) -> io::Result<()> {
        if seq <= self.through {
            return Ok(());
        }
        self.through = seq;
        self.file.lock()?;
        let hold = self.held();
        write(&self.file, hold.through)
    }

    /// `None` while a tool is raising it.
    pub(crate) fn try_hold(&self) -> Option<Hold<'_>> {
        self.file.try_lock().ok().map(|()| self.held())
    }

    fn held(&self) -> Hold<'_> {
        Hold { file: &self.file, through: read(&self.file).unwrap_or(u64::MAX).max(self.through) }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn read(file: &File) -> Option<u64> {
    let mut bytes = [0; BYTES];
    file.read_exact_at(&mut bytes, 0).ok()?;
    unseal(&bytes)
}

fn write(file: &File, seq: u64) -> io::Result<()> {
    file.write_all_at(format!("{:BYTES$}", seal(&seq)).as_bytes(), 0)
}
