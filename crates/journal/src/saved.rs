//! Where the journal stands. It is kept twice: in the database, and in the mark beside it.
//!
//! SQLite takes a damaged or missing WAL for a shorter one, and says nothing. Only the mark, which
//! is synced after each commit and before anyone learns of it, shows that commits are gone.
//! The checkpoint moves in the mark first, since that costs one block and a commit costs three.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use metergate_support::clock::LEAST_STEP_MS;
use metergate_telemetry::Gap;
use metergate_text::text;
use rusqlite::Connection;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::damage::Damaged;
use crate::rows::Rows;
use crate::{files, schema};

/// The mark has two slots, written in turn, so that a torn write leaves the other.
const SLOT_BYTES: usize = 4096;
pub(crate) const MARK_BYTES: u64 = 2 * SLOT_BYTES as u64;
const MAX_CLOCK_STEPS: usize = 4;
/// A slot is written twice, and some filesystems keep whole seconds.
const WRITE_TIME_MS: i64 = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Saved {
    pub(crate) format: i64,
    pub(crate) checkpoint: u64,
    pub(crate) last_seq: u64,
    /// A row missing at or below this seq was acked, or is named in a gap.
    pub(crate) dropped_through: u64,
    /// How many starts and gaps are held at or below it. No hole would show that one is missing.
    pub(crate) kept_rows: u64,
    /// Roughly what the newest segment holds.
    pub(crate) segment_bytes: u64,
    pub(crate) run_id: Option<String>,
    pub(crate) gateway_id: Option<String>,
    pub(crate) boot_id: Option<String>,
    /// The first record of this boot whose time a sync of the clock could still repair.
    pub(crate) unrepaired_from: Option<u64>,
    /// From each of these seqs on, the unsynced clock put the boot at this time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unsynced_boots: Vec<(u64, i64)>,
    pub(crate) unsent_gaps: Option<UnsentGaps>,
    /// Its mark holds its own [`FileTimes`].
    pub(crate) has_dated_mark: bool,
}

/// Spans all that the unacked gaps name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UnsentGaps {
    pub(crate) from_seq: u64,
    pub(crate) to_seq: u64,
    /// Of the gap itself.
    pub(crate) newest_seq: u64,
}

impl UnsentGaps {
    pub(crate) fn with(earlier: Option<Self>, gap: &Gap, seq: u64) -> Self {
        Self {
            from_seq: earlier.map_or(gap.from_seq, |it| it.from_seq.min(gap.from_seq)),
            to_seq: earlier.map_or(gap.to_seq, |it| it.to_seq.max(gap.to_seq)),
            newest_seq: seq,
        }
    }
}

impl Saved {
    /// For a record with an unsynced time. Tells whether anything has changed.
    pub(crate) fn note_unsynced(&mut self, seq: u64, boot_ts: i64) -> bool {
        self.unrepaired_from.get_or_insert(seq);
        let boots = &mut self.unsynced_boots;
        let has_stepped =
            boots.last().is_none_or(|it| it.1.abs_diff(boot_ts) > LEAST_STEP_MS as u64);
        if has_stepped {
            boots.drain(..boots.len().saturating_sub(MAX_CLOCK_STEPS - 1));
            boots.push((seq, boot_ts));
        }
        has_stepped
    }

    /// With the mark's acks, unless the database was put here from elsewhere.
    pub(crate) fn with_acks_of(self, mark: &Self) -> Self {
        let acked = if mark.run_id == self.run_id { mark.checkpoint } else { 0 };
        Self { checkpoint: self.checkpoint.max(acked.min(self.last_seq)), ..self }
    }

    /// As it was saved, which is with every change but those of `last_seq` and the checkpoint.
    pub(crate) fn stored(connection: &Connection) -> anyhow::Result<Self> {
        let mut select = connection.prepare_cached("SELECT * FROM state")?;
        let saved = select.query_one([], |row| match row.as_ref().column_count() {
            1 => Ok(unseal(row.get_ref(0)?.as_bytes()?)),
            _ => Ok(Some(Self {
                format: 1,
                checkpoint: row.get(0)?,
                last_seq: row.get(1)?,
                dropped_through: row.get(2)?,
                segment_bytes: row.get(3)?,
                run_id: row.get(4)?,
                kept_rows: schema::count_kept(connection)?,
                ..Self::default()
            })),
        })?;
        Ok(saved.ok_or_else(|| {
            Damaged(text!("its checkpoint fails its CRC", "上传进度的 CRC 校验失败"))
        })?)
    }

    /// With `last_seq` brought up to the newest row.
    pub(crate) fn load(connection: &Connection) -> anyhow::Result<Self> {
        let saved = Self::stored(connection)?;
        let segment: u64 =
            connection.query_one("SELECT max(first_seq) FROM segment", [], |row| row.get(0))?;
        let sql = format!("SELECT * FROM record_{segment} ORDER BY seq DESC LIMIT 1");
        let mut select = connection.prepare(&sql)?;
        let mut rows = select.query([])?;
        let Some(row) = rows.next()? else { return Ok(saved) };
        let newest = Rows::new().head(connection, row)?;
        let newest = newest.ok_or_else(|| {
            Damaged(text!("its newest record fails its CRC", "最新记录的 CRC 校验失败"))
        })?;
        Ok(Self { last_seq: saved.last_seq.max(newest.seq), ..saved })
    }

    pub(crate) fn save(&self, connection: &Connection) -> rusqlite::Result<()> {
        connection.prepare_cached("UPDATE state SET sealed = ?1")?.execute([seal(self)]).map(drop)
    }

    /// Fails if the database ends before what the mark has seen committed.
    pub(crate) fn reaches(&self, mark: &Self) -> Result<(), Damaged> {
        let (held, committed) = (self.last_seq, mark.last_seq);
        match held >= committed {
            true => Ok(()),
            false => Err(Damaged(text!(
                "it ends at seq {held}, but {committed} was committed",
                "记录止于序号 {held}，但此前已提交到 {committed}"
            ))),
        }
    }

    /// The default if there is no mark, or none that can be read.
    pub(crate) fn marked(data_dir: &Path) -> Self {
        let slots = slots::<Self>(data_dir);
        slots.max_by_key(|it| (it.last_seq, it.checkpoint)).unwrap_or_default()
    }
}

fn slots<T: DeserializeOwned>(data_dir: &Path) -> impl Iterator<Item = T> {
    (0..2).filter_map(|index| {
        let (file, mut bytes) = (File::open(data_dir.join(files::MARK)).ok()?, [0; SLOT_BYTES]);
        file.read_exact_at(&mut bytes, (index * SLOT_BYTES) as u64).ok()?;
        unseal(&bytes)
    })
}

#[derive(Serialize, Deserialize)]
struct Slot<S> {
    #[serde(flatten)]
    saved: S,
    /// `None` for a moment, until the write has set them.
    #[serde(deserialize_with = "Option::deserialize")]
    times: Option<FileTimes>,
}

/// In Unix ms. The kernel alone sets these, so no copy of a file has them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileTimes {
    born: Option<u64>,
    changed_ms: i64,
}

impl FileTimes {
    fn of(file: &Metadata) -> Self {
        let born = file.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        let changed_ms = file.ctime().saturating_mul(1000) + file.ctime_nsec() / 1_000_000;
        Self { born: born.map(|it| it.as_millis() as u64), changed_ms }
    }
}

pub(crate) struct Mark {
    file: File,
    writes: u64,
}

impl Mark {
    /// False if the file is gone, or is not the one that the agent wrote, as after a restore.
    pub(crate) fn is_original(data_dir: &Path) -> bool {
        let Ok(file) = data_dir.join(files::MARK).metadata() else { return false };
        let now = FileTimes::of(&file);
        let holds = |then: FileTimes| {
            then.born.zip(now.born).is_none_or(|(then, now)| then == now)
                && now.changed_ms <= then.changed_ms.saturating_add(WRITE_TIME_MS)
        };
        slots::<Slot<Saved>>(data_dir).any(|slot| slot.times.is_none_or(holds))
    }

    pub(crate) fn open(data_dir: &Path) -> io::Result<Self> {
        let file = files::open_or_create(&data_dir.join(files::MARK))?;
        if file.metadata()?.len() != MARK_BYTES {
            // Later writes then need no new block, which a full disk would refuse.
            file.write_all_at(&[b' '; MARK_BYTES as usize], 0)?;
            file.set_len(MARK_BYTES)?;
            file.sync_all()?;
            files::sync(data_dir)?;
        }
        Ok(Self { file, writes: 0 })
    }

    pub(crate) fn write(&mut self, saved: &Saved) -> io::Result<()> {
        debug_assert_eq!(saved.format, schema::FORMAT);
        self.writes += 1;
        let write = |times| {
            let mut slot = seal(&Slot { saved, times }).into_bytes();
            slot.resize(SLOT_BYTES, b' ');
            self.file.write_all_at(&slot, self.writes % 2 * SLOT_BYTES as u64)
        };
        write(None)?;
        write(Some(FileTimes::of(&self.file.metadata()?)))?;
        self.file.sync_data()
    }
}

/// JSON behind its CRC-32 in hex.
pub(crate) fn seal(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("it has string keys and finite numbers");
    format!("{:08x}{json}", crc32fast::hash(json.as_bytes()))
}

pub(crate) fn unseal<T: DeserializeOwned>(sealed: &[u8]) -> Option<T> {
    let (crc, json) = sealed.trim_ascii_end().split_at_checked(8)?;
    let is_intact = crc == format!("{:08x}", crc32fast::hash(json)).as_bytes();
    is_intact.then(|| serde_json::from_slice(json).ok())?
}
