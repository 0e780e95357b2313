//! A message that is too long for one frame, and is cut up by the link layer.

use crate::{Control, Frame, Server};

pub const MAX_APDU_BYTES: usize = 32 << 10;
const NUMBERS: u16 = 1 << 12;
const MAX_FRAGMENTS: u16 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    First,
    Last,
    Acknowledgement,
    Middle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragment<'a> {
    pub place: Place,
    pub number: u16,
    pub bytes: &'a [u8],
}

#[derive(Default)]
pub struct Joiner {
    bytes: Vec<u8>,
    /// The numbers of the first fragment and of the latest.
    numbers: Option<[u16; 2]>,
    /// Terminals may share a connection, and a report may come during a reply.
    sender: Option<(Server, Control)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Joined {
    Whole(Vec<u8>),
    /// The next fragment comes once this frame has been sent.
    Acknowledge(Frame),
    /// A repeat, or a part of a message whose other parts are missing.
    Nothing,
    TooLong,
}

impl Frame {
    pub fn fragment(&self) -> Option<Fragment<'_>> {
        let (head, bytes) =
            self.payload.split_first_chunk().filter(|_| self.control.is_fragment())?;
        let places = [Place::First, Place::Last, Place::Acknowledgement, Place::Middle];
        let head = u16::from_le_bytes(*head);
        Some(Fragment { place: places[usize::from(head >> 14)], number: head % NUMBERS, bytes })
    }
}

impl Joiner {
    /// A whole frame may come between two fragments, as a heartbeat does.
    pub fn take(&mut self, frame: &Frame) -> Joined {
        if !frame.control.is_fragment() {
            return Joined::Whole(frame.payload.clone());
        }
        let Some(Fragment { place, number, bytes }) = frame.fragment() else {
            return Joined::Nothing;
        };
        let head = (Place::Acknowledgement as u16) << 14 | number;
        let acknowledge = Joined::Acknowledge(frame.answer_as_fragment(head.to_le_bytes().into()));
        let sender = Some((frame.server, frame.control));
        let first = match (place, self.numbers.filter(|_| self.sender == sender)) {
            (Place::First, _) => {
                self.bytes.clear();
                number
            }
            // Its sender has missed the acknowledgement.
            (Place::Middle, Some([_, latest])) if number == latest => return acknowledge,
            (Place::Middle | Place::Last, Some([first, latest]))
                if number == (latest + 1) % NUMBERS =>
            {
                first
            }
            _ => return Joined::Nothing,
        };
        let count = (number + NUMBERS - first) % NUMBERS + 1;
        if self.bytes.len() + bytes.len() > MAX_APDU_BYTES || count > MAX_FRAGMENTS {
            *self = Self::default();
            return Joined::TooLong;
        }
        self.bytes.extend(bytes);
        (self.numbers, self.sender) = (Some([first, number]), sender);
        if place == Place::Last { Joined::Whole(std::mem::take(self).bytes) } else { acknowledge }
    }
}
