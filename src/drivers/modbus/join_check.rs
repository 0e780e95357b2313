//! Whether a read across a gap has given each point its own registers.
//!
//! A device may answer such a read without complaint, and yet close the gap up or fill the rest
//! of its reply with blanks. Either fault reaches the last part, so the evidence must be there.

use metergate_consumption::total_of;
use metergate_modbus::{Block, Point};

use super::scales::Replies;
use super::sweep::Sweep;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    Agrees,
    Contradicts,
    /// The values are blank, or move too fast to be compared.
    Lacking,
}

/// `replies` are those to the parts before the joined read, to that read, and to the parts after it.
pub(super) fn compare(sweep: &Sweep, parts: &[Block], replies: [&Replies; 3]) -> Evidence {
    let of_point = |index: &usize| {
        let point = &sweep.points[*index];
        let is_total = sweep.names.get(*index).is_some_and(|name| total_of(name).is_some());
        match replies.map(|it| it.words_of(point)) {
            [Some(before), Some(joined), Some(after)] => {
                compare_point(point, is_total, [before, joined, after])
            }
            _ => Evidence::Lacking,
        }
    };
    let shows = |part: &Block, evidence| part.members.iter().map(of_point).any(|it| it == evidence);
    if parts.iter().any(|part| shows(part, Evidence::Contradicts)) {
        Evidence::Contradicts
    } else if parts.last().is_some_and(|part| shows(part, Evidence::Agrees)) {
        Evidence::Agrees
    } else {
        Evidence::Lacking
    }
}

fn compare_point(point: &Point, is_total: bool, words: [&[u16]; 3]) -> Evidence {
    let [before, joined, after] = words;
    let is_blank = |words: &[u16]| [0, 0xFFFF].iter().any(|it| words.iter().all(|word| word == it));
    if joined == before || joined == after {
        return if is_blank(joined) { Evidence::Lacking } else { Evidence::Agrees };
    } else if before == after || (is_blank(joined) && !is_blank(before) && !is_blank(after)) {
        return Evidence::Contradicts;
    }
    match words.map(|it| point.decode(it)?.number()) {
        [Some(before), Some(joined), Some(after)] if is_total && after.exceeds(before) => {
            let is_between = joined.exceeds(before) && after.exceeds(joined);
            if is_between { Evidence::Agrees } else { Evidence::Contradicts }
        }
        _ => Evidence::Lacking,
    }
}
