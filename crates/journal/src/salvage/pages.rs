//! Finds rows in the pages of a database and its WAL without SQLite, which gives up on whatever
//! lies under a damaged page or after a damaged frame. What it finds may be stale or wrong, so
//! only a row that passes its own CRC counts. The layout is that of sqlite.org/fileformat.html.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::fcntl::{FallocateFlags, fallocate};

use crate::schema::PAGE_BYTES;

const PAGE: usize = PAGE_BYTES as usize;
const WAL_HEADER: u64 = 32;
const WAL_SALT_AT: u64 = 16;
const FRAME_HEADER: u64 = 24;
const TABLE_LEAF: u8 = 0x0D;
const INDEX_LEAF: u8 = 0x0A;
const INDEX_INTERIOR: u8 = 0x02;
/// Far above any record, label or note.
const MAX_PAYLOAD: usize = 16 << 20;

/// It changes each time that the WAL begins again.
type Salt = [u8; 8];

#[derive(Debug, PartialEq)]
pub(super) enum Field<'a> {
    Null,
    Integer(i64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

/// A page of the database, or a frame of its WAL. Both count from 0.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Page(u32),
    Frame(u32),
}

pub(super) struct Pages {
    database: Option<File>,
    wal: Option<File>,
    /// By page number, its newest frame since the WAL last began again.
    newest_frames: HashMap<u32, u32>,
}

impl Pages {
    pub(super) fn new(database: Option<File>, wal: Option<File>) -> Self {
        let mut pages = Self { database, wal, newest_frames: HashMap::new() };
        let headers = (0..pages.frames()).filter_map(|frame| {
            let header: [u8; FRAME_HEADER as usize] = read(&pages.wal, frame_offset(frame))?;
            Some((frame, u32::from_be_bytes(*header.first_chunk()?), *header[8..].first_chunk()?))
        });
        let headers: Vec<(u32, u32, Salt)> = headers.collect();
        // The WAL's own header and its first frames have the current one, but any may be damaged.
        let salts = read(&pages.wal, WAL_SALT_AT).into_iter().chain(headers.iter().map(|it| it.2));
        let mut seen = HashSet::new();
        let current =
            salts.filter(|salt| *salt != Salt::default()).find(|salt| !seen.insert(*salt));
        let newest = headers.iter().filter(|it| Some(it.2) == current).map(|it| (it.1, it.0));
        pages.newest_frames = newest.collect();
        pages
    }

    pub(super) fn places(&self) -> impl Iterator<Item = Place> + use<> {
        let pages = (length(&self.database).div_ceil(PAGE_BYTES)) as u32;
        (0..pages).map(Place::Page).chain((0..self.frames()).map(Place::Frame))
    }

    /// Hands over each row with its rowid, and each index entry without one. With each come the
    /// other pages that it was read from.
    pub(super) fn rows(
        &self,
        place: Place,
        mut take: impl FnMut(Option<i64>, &[Field<'_>], &[Place]),
    ) {
        let Some(page) = self.page(place) else { return };
        let (kind, cells) = (page[0], usize::from(u16::from_be_bytes([page[3], page[4]])));
        let pointers = match kind {
            TABLE_LEAF | INDEX_LEAF => &page[8..],
            INDEX_INTERIOR => &page[12..],
            _ => return,
        };
        for pointer in pointers.as_chunks().0.iter().take(cells) {
            let cell = page.get(usize::from(u16::from_be_bytes(*pointer))..);
            self.cell(kind, cell.unwrap_or_default(), &mut take);
        }
    }

    /// Gives the page's block back to the disk, where the filesystem can do that.
    pub(super) fn release(&self, place: Place) {
        if let (Place::Page(index), Some(file)) = (place, &self.database) {
            let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            let _ = fallocate(file, punch, (u64::from(index) * PAGE_BYTES) as _, PAGE as _);
        }
    }

    fn cell(
        &self,
        kind: u8,
        mut cell: &[u8],
        take: &mut impl FnMut(Option<i64>, &[Field<'_>], &[Place]),
    ) -> Option<()> {
        cell.split_off(..if kind == INDEX_INTERIOR { 4 } else { 0 })?;
        let length = usize::try_from(varint(&mut cell)?).ok().filter(|it| *it <= MAX_PAYLOAD)?;
        let rowid = if kind == TABLE_LEAF { Some(varint(&mut cell)?.cast_signed()) } else { None };
        let local = cell.split_off(..local_length(kind, length))?;
        if local.len() == length {
            return fields(local).map(|fields| take(rowid, &fields, &[]));
        }
        // Which version of an overflow page belongs to this version of the cell is not known.
        let next = u32::from_be_bytes(*cell.first_chunk()?);
        for through_wal in [true, false] {
            if let Some((payload, chain)) = self.overflow(local, length, next, through_wal) {
                fields(&payload).inspect(|fields| take(rowid, fields, &chain));
            }
        }
        Some(())
    }

    fn overflow(
        &self,
        local: &[u8],
        length: usize,
        mut next: u32,
        wal: bool,
    ) -> Option<(Vec<u8>, Vec<Place>)> {
        let (mut payload, mut chain) = (local.to_vec(), Vec::new());
        while payload.len() < length {
            let frame = self.newest_frames.get(&next).filter(|_| wal).copied().map(Place::Frame);
            let place = frame.unwrap_or(Place::Page(next.checked_sub(1)?));
            let page = self.page(place)?;
            chain.push(place);
            let (link, content) = page.split_first_chunk()?;
            payload.extend(content.iter().take(length - payload.len()));
            next = u32::from_be_bytes(*link);
        }
        Some((payload, chain))
    }

    fn page(&self, place: Place) -> Option<[u8; PAGE]> {
        match place {
            Place::Page(index) => read(&self.database, u64::from(index) * PAGE_BYTES),
            Place::Frame(index) => read(&self.wal, frame_offset(index) + FRAME_HEADER),
        }
    }

    fn frames(&self) -> u32 {
        (length(&self.wal).saturating_sub(WAL_HEADER).div_ceil(FRAME_HEADER + PAGE_BYTES)) as u32
    }
}

fn frame_offset(index: u32) -> u64 {
    WAL_HEADER + u64::from(index) * (FRAME_HEADER + PAGE_BYTES)
}

fn length(file: &Option<File>) -> u64 {
    file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |file| file.len())
}

/// With zeros past the file's end. `None` where the disk cannot be read.
fn read<const N: usize>(file: &Option<File>, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.as_ref()?.read_at(&mut bytes, offset).ok().map(|_| bytes)
}

/// How much of a payload is in its own page.
fn local_length(kind: u8, length: usize) -> usize {
    let most = if kind == TABLE_LEAF { PAGE - 35 } else { (PAGE - 12) * 64 / 255 - 23 };
    let least = (PAGE - 12) * 32 / 255 - 23;
    if length <= most {
        return length;
    }
    Some(least + (length - least) % (PAGE - 4)).filter(|it| *it <= most).unwrap_or(least)
}

fn fields(payload: &[u8]) -> Option<Vec<Field<'_>>> {
    let (mut types, mut values) =
        payload.split_at_checked(varint(&mut { payload })?.try_into().ok()?)?;
    varint(&mut types)?;
    let mut fields = Vec::with_capacity(8);
    while !types.is_empty() {
        fields.push(match varint(&mut types)? {
            0 => Field::Null,
            size @ 1..=6 => {
                let bytes = values.split_off(..[1, 2, 3, 4, 6, 8][size as usize - 1])?;
                let sign = i64::from(bytes[0].cast_signed() >> 7);
                Field::Integer(bytes.iter().fold(sign, |value, it| value << 8 | i64::from(*it)))
            }
            constant @ (8 | 9) => Field::Integer(constant as i64 - 8),
            sized @ 12.. => {
                let bytes = values.split_off(..usize::try_from((sized - 12) / 2).ok()?)?;
                if sized % 2 == 0 { Field::Blob(bytes) } else { Field::Text(bytes) }
            }
            _ => return None,
        });
    }
    Some(fields)
}

/// SQLite's own: big-endian, and its ninth byte counts whole.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        value = value << 7 | u64::from(byte & 0x7F);
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value << 8 | u64::from(*bytes.split_off_first()?))
}
