//! Frees the disk of pages that have been copied, when there is no room for both databases.

use std::path::Path;

use bytesize::{KIB, MIB};
use rangemap::RangeInclusiveSet;

use super::copy::Copy;
use super::pages::Place;
use super::survey::Survey;
use crate::files;
use crate::volume::Disk;

/// The disk is looked at after this much has been copied.
const STEP_BYTES: usize = 24 << 10;
/// Pages are freed well before the room ends, so that a salvage can begin again after a power cut.
const WANTED_ROOM: u64 = MIB;
const LEAST_ROOM: u64 = 96 * KIB;

pub(crate) fn fits(free: u64) -> bool {
    free >= LEAST_ROOM
}

pub(super) struct Room<'a> {
    pub(super) survey: &'a Survey,
    pub(super) target: &'a Path,
    /// Each page with the highest seq in it, and its source.
    read: Vec<(u64, u16, Place)>,
    unchecked_bytes: usize,
    /// The target then holds the only copy of some records.
    pub(super) has_released: bool,
}

impl<'a> Room<'a> {
    pub(super) fn new(survey: &'a Survey, target: &'a Path) -> Self {
        Self { survey, target, read: Vec::new(), unchecked_bytes: 0, has_released: false }
    }

    pub(super) fn note_read(&mut self, source: u16, highest_seq: u64, places: Vec<Place>) {
        self.read.extend(places.into_iter().map(|place| (highest_seq, source, place)));
    }

    /// Frees the old file of what is acked, or is in an unfinished copy. Tells whether that is enough.
    pub(super) fn make_first(&self, acked: u64) -> anyhow::Result<bool> {
        let (survey, mut safe) = (self.survey, RangeInclusiveSet::from([0..=acked]));
        for leaf in survey.leaves.iter().filter(|leaf| leaf.source > 0) {
            survey.records(*leaf, |seq, _| safe.insert(seq..=seq));
        }
        for leaf in survey.leaves.iter().filter(|leaf| leaf.source == 0) {
            let mut is_safe = safe.contains(&leaf.first_seq);
            let places = survey.records(*leaf, |seq, _| is_safe &= safe.contains(&seq));
            places
                .into_iter()
                .filter(|_| is_safe)
                .for_each(|place| survey.sources[0].release(place));
        }
        self.is_enough(0)
    }

    /// False if nothing more can be copied. What is left is then declared lost.
    pub(super) fn make(&mut self, copy: &Copy, bytes: usize) -> anyhow::Result<bool> {
        self.unchecked_bytes += bytes;
        if self.unchecked_bytes < STEP_BYTES {
            return Ok(true);
        }
        self.unchecked_bytes = 0;
        copy.flush()?;
        if Disk::of(self.target)?.free >= WANTED_ROOM + bytes as u64 {
            return Ok(true);
        }
        files::sync(self.target)?;
        self.target.parent().map(files::sync).transpose()?;
        for (_, source, place) in self.read.extract_if(.., |page| page.0 <= copy.through()) {
            self.survey.sources[usize::from(source)].release(place);
            self.has_released = true;
        }
        self.is_enough(bytes)
    }

    fn is_enough(&self, bytes: usize) -> anyhow::Result<bool> {
        let free = Disk::of(self.target.parent().unwrap_or(self.target))?.free;
        Ok(fits(free.saturating_sub(bytes as u64)))
    }
}
