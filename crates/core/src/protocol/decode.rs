//! What a protocol makes of one pasted frame.

use metergate_text::{Text, text};

use super::{FrameFields, frame_words};

pub const WAKE_UP: u8 = 0xFE;
const START: u8 = 0x68;
const END: u8 = 0x16;

#[derive(Clone, Copy, Default)]
pub struct Hints {
    /// Of a terminal's number. By default, whichever fits.
    pub address_bytes: Option<u8>,
    /// The two below are what a water or heat meter's frames do not tell of themselves.
    pub unit_first: bool,
    pub cooling_first: bool,
}

pub struct Decoded {
    pub likeness: Likeness,
    pub outcome: Result<FrameFields, Failure>,
}

/// The protocol that the bytes are most like explains them, or is blamed for them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// Its frames have no marks, so any bytes could be a damaged one.
    Possible,
    /// It parses, but nothing in it can be checked.
    Plausible,
    /// It is damaged, and has this many of the protocol's marks.
    Marked(usize),
    Checked,
    MarkedAndChecked,
}

/// Why the bytes are not a frame.
pub struct Failure {
    pub protocol: &'static str,
    pub check: &'static str,
    /// From 0, counting every byte that was given.
    pub offset: usize,
    pub message: Text,
}

impl Failure {
    pub fn describe(&self) -> Text {
        let Self { protocol, check, offset, message } = self;
        if *protocol == "payload" {
            return text!("the profile does not fit: {message}", "与 profile 不符：{message}");
        }
        let check = frame_words::check(check);
        text!(
            "not a valid {protocol} frame: the {check} check fails at offset {offset}: {message}",
            "不是有效的 {protocol} 报文：偏移 {offset} 处{check}检查未通过：{message}"
        )
    }
}

/// For frames that follow wake-up bytes, and have 68 at their start and at `second_start`, and 16 at
/// their end. `explain` also gives the length of the frame that it has found.
pub fn marked_frame(
    bytes: &[u8],
    protocol: &'static str,
    second_start: usize,
    has_valid_length: impl FnOnce(&[u8]) -> bool,
    explain: impl FnOnce(&[u8]) -> Result<(FrameFields, usize), Failure>,
) -> Option<Decoded> {
    let skipped = bytes.iter().take_while(|byte| **byte == WAKE_UP).count();
    let bare = &bytes[skipped..];
    let outcome = explain(bare).and_then(|(fields, length)| match bare.len() - length {
        0 => Ok(fields),
        more => {
            let message = text!(
                "{more} more bytes follow the frame; give one frame at a time",
                "帧后还有 {more} 字节，请一次只给一帧"
            );
            Err(Failure { protocol, check: "length", offset: length, message })
        }
    });
    let starts_at = |at| bare.get(at) == Some(&START);
    let marks =
        [starts_at(0), starts_at(second_start), has_valid_length(bare), bare.last() == Some(&END)];
    let likeness = match marks.into_iter().filter(|mark| *mark).count() {
        _ if outcome.is_ok() => Likeness::MarkedAndChecked,
        ..2 if !starts_at(0) => return None,
        count => Likeness::Marked(count),
    };
    let outcome =
        outcome.map_err(|failure| Failure { offset: skipped + failure.offset, ..failure });
    Some(Decoded { likeness, outcome })
}
