//! Which requests a station may still answer, on a line whose replies carry no request number.
//!
//! A station answers in order, but a reply may be late without bound, lost or doubled. So a reply
//! is put down to the oldest request that it fits, and counts only if that is the one just sent.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// What an earlier run left unanswered is not known, and may hold markers of its own.
const MARKERS_AFTER_A_START: u8 = 4;
/// On a line that lags it may have left many.
const MARKERS_AFTER_A_BAD_START: u8 = 8;
/// Fewer bytes are noise, such as from a driver that turns off.
pub(super) const SHORTEST_FRAME: usize = 5;
const MAX_RUNS: usize = 64;
const MAX_RUN_LENGTH: u8 = 32;
const MAX_ALIKE: usize = 64;
const IGNORED_FOR: Duration = Duration::from_hours(1);

/// All that a reply shows of its request. A refusal shows only the function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub function: u8,
    pub subject: u64,
}

/// A request, and a frame that fits it.
#[derive(Clone, Copy)]
pub(super) struct Heard {
    pub(super) shape: Shape,
    /// Of the request's bytes, and of the frame's.
    pub(super) digests: [u32; 2],
    pub(super) length: usize,
    pub(super) is_refusal: bool,
    /// No ordinary request to this station could have brought the frame.
    pub(super) is_marker: bool,
}

pub(super) struct Outstanding {
    markers_needed: u8,
    /// Of the latest exchange, without an echo.
    bytes_heard: usize,
    has_lagged: bool,
    /// Oldest first, each with how often it was sent in a row.
    runs: VecDeque<(Shape, u8)>,
    /// It may come once more.
    last: Option<Heard>,
    /// Taken for a double, until its request gives the same again.
    suspect: Option<[u32; 2]>,
    /// Requests whose true reply has been the same as the one before it.
    alike: VecDeque<[u32; 2]>,
    answered_markers: Vec<Shape>,
    ignored_markers: Vec<(Shape, Instant)>,
    /// Each with the bytes that came in place of its reply.
    misread_markers: Vec<(Shape, usize)>,
}

impl Default for Outstanding {
    fn default() -> Self {
        Self {
            markers_needed: MARKERS_AFTER_A_START,
            bytes_heard: 0,
            has_lagged: false,
            runs: VecDeque::new(),
            last: None,
            suspect: None,
            alike: VecDeque::new(),
            answered_markers: Vec::new(),
            ignored_markers: Vec::new(),
            misread_markers: Vec::new(),
        }
    }
}

impl Outstanding {
    pub(super) fn note_sent(&mut self, shape: Shape) {
        match self.runs.back_mut() {
            Some((last, count)) if *last == shape => *count = MAX_RUN_LENGTH.min(*count + 1),
            _ => self.runs.push_back((shape, 1)),
        }
        if self.runs.len() > MAX_RUNS {
            self.runs.pop_front();
            self.markers_needed = MARKERS_AFTER_A_START;
        }
    }

    /// For the latest request, whose reply has come and is not judged on its own.
    pub(super) fn forget_latest(&mut self) {
        if let Some((_, count)) = self.runs.back_mut() {
            *count -= 1;
        }
        self.runs.retain(|(_, count)| *count > 0);
    }

    pub(super) fn note_bytes(&mut self, count: usize) {
        self.bytes_heard = count;
    }

    /// It counts once, or a station that is often late would never be trusted.
    pub(super) fn note_lag(&mut self) {
        if self.markers_needed > 0 && !std::mem::replace(&mut self.has_lagged, true) {
            self.markers_needed = MARKERS_AFTER_A_BAD_START;
        }
    }

    /// Tells whether the frame is certainly the reply to the latest request.
    pub(super) fn note_heard(&mut self, heard: Heard) -> bool {
        if self.bytes_heard >= heard.length + SHORTEST_FRAME {
            self.note_lag();
        }
        if heard.is_marker && !self.answered_markers.contains(&heard.shape) {
            self.answered_markers.push(heard.shape);
        }
        if self.last.replace(heard).is_some_and(|last| self.may_be_double(heard, last)) {
            (self.last, self.suspect) = (None, Some(heard.digests));
            return false;
        }
        self.markers_needed = self.markers_needed.saturating_sub(heard.is_marker.into());
        let fits = |(shape, _): &(Shape, u8)| match heard.is_refusal {
            true => shape.function == heard.shape.function,
            false => *shape == heard.shape,
        };
        let oldest = self.runs.iter().position(fits).filter(|_| self.markers_needed == 0);
        let Some(oldest) = oldest else { return false };
        self.runs.drain(..oldest);
        self.runs[0].1 -= 1;
        self.runs.retain(|(_, count)| *count > 0);
        if self.runs.is_empty() && self.suspect.take_if(|it| *it == heard.digests).is_some() {
            self.alike.truncate(MAX_ALIKE - 1);
            self.alike.push_front(heard.digests);
        }
        self.runs.is_empty()
    }

    fn may_be_double(&self, heard: Heard, last: Heard) -> bool {
        let is_alone = self.runs.len() == 1 && self.runs[0].1 == 1;
        let is_usual = heard.digests == last.digests || self.alike.contains(&heard.digests);
        heard.digests[1] == last.digests[1] && !(is_alone && is_usual)
    }

    /// Whether values in a reply of this shape could only be for the next request.
    pub(super) fn is_clear_for(&self, shape: Shape) -> bool {
        self.markers_needed == 0 && self.runs.iter().all(|it| it.0 != shape)
    }

    pub(super) fn owes(&self, function: u8) -> bool {
        self.runs.iter().any(|it| it.0.function == function)
    }

    /// A change cannot be asked again, so a refusal too must leave no doubt.
    pub(super) fn is_clear_for_change(&self, shape: Shape) -> bool {
        let is_like =
            |it: Heard| it.shape == shape || (it.is_refusal && it.shape.function == shape.function);
        self.markers_needed == 0 && !self.owes(shape.function) && !self.last.is_some_and(is_like)
    }

    /// The lowest is the best to send. `None` if it would bring nothing.
    pub(super) fn rank(&self, marker: Shape, was_refused: bool) -> Option<[bool; 3]> {
        let is_its = |it: &(Shape, Instant)| it.0 == marker && it.1.elapsed() < IGNORED_FOR;
        let is_useless =
            self.ignored_markers.iter().any(is_its) || (was_refused && self.markers_needed > 0);
        // After a start none is crossed off, and two can take turns.
        let counted = if self.markers_needed > 0 { 1 } else { MAX_RUNS };
        let is_owed = self.runs.iter().rev().take(counted).any(|it| it.0 == marker);
        (!is_useless).then(|| [was_refused, is_owed, !self.has_answered(marker)])
    }

    pub(super) fn owes_its_only_marker(&self) -> bool {
        matches!(self.answered_markers[..], [only] if self.runs.iter().any(|it| it.0 == only))
    }

    pub(super) fn has_answered(&self, marker: Shape) -> bool {
        self.answered_markers.contains(&marker)
    }

    /// It got no reply that fits, and the request after it did. A line that lags looks the same,
    /// but for the `strays` bytes in between: a device that misreads it sends as many each time.
    pub(super) fn note_unanswered(&mut self, marker: Shape, strays: usize) {
        self.answered_markers.retain(|it| *it != marker);
        self.ignored_markers.retain(|it| it.0 != marker);
        let is_as_before = self.misread_markers.contains(&(marker, strays));
        self.misread_markers.retain(|it| it.0 != marker);
        match strays == 0 || is_as_before {
            true => self.ignored_markers.push((marker, Instant::now())),
            false => self.misread_markers.push((marker, strays)),
        }
    }

    /// Those that seemed to be ignored may only have met a line that lagged.
    pub(super) fn retry_markers(&mut self) {
        self.ignored_markers.clear();
        self.misread_markers.clear();
    }

    /// The station may have been replaced by one that does not know this marker.
    pub(super) fn doubt_marker(&mut self, marker: Shape) {
        self.answered_markers.retain(|it| *it != marker);
    }

    /// Whether all that an earlier run left unanswered has come or been lost.
    pub(super) fn is_past_start(&self) -> bool {
        self.markers_needed == 0
    }

    /// For a reply that carries its request's number, for which no other can be mistaken.
    pub(super) fn note_nothing_owed(&mut self) {
        self.assume_all_lost();
        (self.last, self.suspect) = (None, None);
    }

    /// For a station that answers no marker, and for which only waiting is left.
    pub(super) fn assume_all_lost(&mut self) {
        self.markers_needed = 0;
        self.runs.clear();
    }
}
