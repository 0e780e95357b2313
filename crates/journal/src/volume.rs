//! How much the journal may take of the disk, and holding some of it before it is needed.
//!
//! On a full disk SQLite can neither delete nor checkpoint. So blocks are allocated ahead, past the
//! ends of the database and the WAL, where no other program can take them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytesize::{KIB, MIB};
use metergate_text::text;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statvfs::statvfs;

use crate::damage::Damaged;
use crate::files;
use crate::saved::MARK_BYTES;
use crate::schema::PAGE_BYTES;

/// SQLite's shared memory, the mark, the record of what was sent, and the filesystem's own blocks.
const SMALL_FILES_BYTES: u64 = 32 * KIB + MARK_BYTES + PAGE_BYTES + EXTENT_BYTES;
/// The journal leaves a twentieth of the disk to the rest of the box, up to this.
const MOST_LEFT_FREE: u64 = 64 * MIB;
/// A file's count of blocks includes those that only describe it.
const EXTENT_BYTES: u64 = 16 * KIB;
/// For SQLite's shared memory and the other small files.
const OPENING_BYTES: u64 = 128 * KIB;
/// Each start writes this much once, and each lap ends in about 50 KiB of fixed costs.
const LONGEST_LAP: u64 = 1920 * KIB;

/// How `max_size` is shared out.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    /// The most that one commit takes from the queue.
    pub(crate) commit_bytes: usize,
    pub(crate) wal_bytes: u64,
    pub(crate) database_bytes: u64,
    largest_segment: u64,
    pub(crate) capacity: u64,
}

impl Budget {
    pub(crate) fn new(max_size: u64, data_dir: &Path) -> Self {
        let disk = Disk::of(data_dir).map_or(u64::MAX, |disk| disk.total);
        let wal_bytes = (max_size.min(disk) / 8).clamp(320 * KIB, 8 * MIB);
        Self {
            commit_bytes: (wal_bytes / 12) as usize,
            wal_bytes,
            database_bytes: max_size - wal_bytes - SMALL_FILES_BYTES,
            largest_segment: max_size / 256,
            capacity: max_size.min(disk / 2),
        }
    }

    /// Segments grow with the journal, so that a disk which fills early costs a small one.
    pub(crate) fn segment_bytes(self, used_bytes: u64) -> u64 {
        (used_bytes / 8).min(self.largest_segment).max(32 * KIB)
    }

    /// Two commits, whose rows may fill their pages only half.
    fn headroom(self) -> u64 {
        4 * self.commit_bytes as u64
    }
}

pub(crate) struct Disk {
    pub(crate) free: u64,
    total: u64,
}

impl Disk {
    #[allow(clippy::useless_conversion, reason = "their widths depend on the target")]
    pub(crate) fn of(directory: &Path) -> io::Result<Self> {
        let disk = statvfs(directory)?;
        let bytes = |blocks| u64::from(blocks) * u64::from(disk.fragment_size());
        Ok(Self { free: bytes(disk.blocks_available()), total: bytes(disk.blocks()) })
    }
}

/// What the next commit may use.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Trimming starts here. The rest is for the commits that cross this mark.
    pub(crate) trim_bytes: u64,
    pub(crate) database_bytes: u64,
    pub(crate) wal_bytes: u64,
    /// The disk sets them, not `max_size`.
    pub(crate) is_disk_short: bool,
}

impl Limits {
    /// How far the WAL is written before it begins again.
    pub(crate) fn lap_bytes(self) -> u64 {
        (self.wal_bytes / 2).min(LONGEST_LAP)
    }
}

/// It must outlive every connection: closing any descriptor of a database drops SQLite's locks.
pub(crate) struct Volume {
    data_dir: PathBuf,
    budget: Budget,
    database: File,
    wal: File,
    /// The most that the database has held. SQLite frees the unused part at each checkpoint.
    most_held: u64,
}

impl Volume {
    pub(crate) fn open(data_dir: &Path, budget: Budget) -> io::Result<Self> {
        let open = |name| File::options().read(true).write(true).open(data_dir.join(name));
        let (database, wal) = (open(files::DATABASE)?, open(files::WAL)?);
        Ok(Self { data_dir: data_dir.to_owned(), budget, most_held: 0, database, wal })
    }

    /// Allocates ahead of a database that has this many bytes in its pages, in or out of the WAL.
    pub(crate) fn claim(&mut self, size: u64) -> anyhow::Result<Limits> {
        let (budget, disk) = (self.budget, Disk::of(&self.data_dir)?);
        let (held, wal_held) = (held(&self.database)?, held(&self.wal)?);
        let wanted = (size + 2 * budget.headroom()).min(budget.database_bytes);
        let wal_lack = budget.wal_bytes.saturating_sub(wal_held + EXTENT_BYTES);
        let free = disk.free - wal_lack.min(disk.free / 2);
        let left_free = (disk.total / 20).min(MOST_LEFT_FREE);
        // A database that has just been made or salvaged has no free page to work in.
        let due = if self.most_held == 0 { size + 2 * budget.headroom() } else { self.most_held };
        let reach = (held + free.saturating_sub(left_free)).max(due.min(held + free));
        if reach < wanted && files::discard_damaged(&self.data_dir) {
            tracing::warn!("the disk is nearly full: the damaged journal was discarded");
            return self.claim(size);
        }
        let claim = wanted.min(reach);
        if held + EXTENT_BYTES + (claim.saturating_sub(size) / 8) < claim {
            allocate(&self.database, claim);
        }
        self.most_held = self.most_held.max(claim);
        let wal_bytes = (wal_held + EXTENT_BYTES + disk.free - free).min(budget.wal_bytes);
        if disk.free > free {
            allocate(&self.wal, wal_bytes);
        }
        let database_bytes = reach.max(size).min(budget.database_bytes);
        Ok(Limits {
            trim_bytes: database_bytes - budget.headroom().min(database_bytes / 4),
            database_bytes,
            wal_bytes,
            is_disk_short: database_bytes < budget.database_bytes,
        })
    }

    /// Lengthens the WAL with zeros, which SQLite takes for its end. A commit that had to do so
    /// would also sync the filesystem's own journal, and write nearly twice as much.
    pub(crate) fn grow_wal(&mut self, bytes: u64) -> io::Result<()> {
        let lack = bytes.saturating_sub(self.wal.seek(SeekFrom::End(0))?);
        io::copy(&mut io::repeat(0).take(lack), &mut self.wal).map(drop)
    }

    /// What is allocated ahead. A salvage frees it.
    pub(crate) fn spare(&self) -> u64 {
        let spare = |file: &File| held(file).ok()?.checked_sub(file.metadata().ok()?.len());
        [&self.database, &self.wal].into_iter().filter_map(spare).sum()
    }

    /// The database and its WAL, even if they have been unlinked.
    pub(crate) fn files(&self) -> io::Result<[File; 2]> {
        Ok([self.database.try_clone()?, self.wal.try_clone()?])
    }
}

/// On a full disk, gives back a little of what the WAL holds ahead, so that the journal can open.
pub(crate) fn make_way(data_dir: &Path) -> anyhow::Result<()> {
    let wal = files::if_present(File::options().write(true).open(data_dir.join(files::WAL)))?;
    if let Some(wal) = wal
        && Disk::of(data_dir)?.free < OPENING_BYTES
    {
        let kept = held(&wal)?.saturating_sub(OPENING_BYTES);
        wal.set_len(wal.metadata()?.len())?;
        wal.sync_all()?;
        allocate(&wal, kept);
    }
    Ok(())
}

fn held(file: &File) -> anyhow::Result<u64> {
    let file = file.metadata()?;
    anyhow::ensure!(
        file.nlink() > 0,
        Damaged(text!("one of its files was deleted", "其中一个文件已被删除"))
    );
    Ok((file.blocks() * 512).saturating_sub(EXTENT_BYTES).max(file.len()))
}

/// Where the filesystem cannot do this, a full disk fails commits until there is room again.
fn allocate(file: &File, bytes: u64) {
    if let Err(error) = fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes as _) {
        tracing::debug!("cannot allocate ahead of the journal: {error}");
    }
}
