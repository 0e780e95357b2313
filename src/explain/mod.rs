//! Explains one pasted frame, of whichever protocol it turns out to be.

mod dlt376;
mod dlt645;
mod frame_fields;
mod lorawan;
mod modbus;
mod words;

use metergate_dlt376::AddressWidth;

pub(crate) use self::frame_fields::FrameFields;
pub(crate) use self::lorawan::payload;
use crate::language::Language;

const WAKE_UP: u8 = 0xFE;
const START: u8 = 0x68;

/// Why the bytes are not a frame.
pub(crate) struct Failure {
    pub(crate) protocol: &'static str,
    pub(crate) check: &'static str,
    /// From 0, counting every byte that was given.
    pub(crate) offset: usize,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn describe(&self, language: Language) -> String {
        let Self { protocol, check, offset, message } = self;
        let message = language.translate(message);
        if *protocol == "payload" {
            return format!(
                "{}{message}",
                language.pick("the profile does not fit: ", "与 profile 不符：")
            );
        }
        language.pick(
            format!("not a valid {protocol} frame: the {check} check fails at offset {offset}: {message}"),
            format!("不是有效的 {protocol} 报文：偏移 {offset} 处{}检查未通过（{check}: {message}）", words::check(check)),
        )
    }
}

/// Without a `width`, whichever makes sense of a DL/T 376.1 frame is taken.
pub(crate) fn explain(bytes: &[u8], width: Option<AddressWidth>) -> Result<FrameFields, Failure> {
    let skipped = bytes.iter().take_while(|byte| **byte == WAKE_UP).count();
    let bare = &bytes[skipped..];
    let placed = |failure: Failure| Failure { offset: skipped + failure.offset, ..failure };
    let whole = |protocol, (sheet, length): (FrameFields, usize)| match bare.len() - length {
        0 => Ok(sheet),
        more => {
            let message = format!("{more} more bytes follow the frame; give one frame at a time");
            Err(Failure { protocol, check: "length", offset: length, message })
        }
    };
    let as_376 = dlt376::explain(bare, width).and_then(|it| whole("dlt376", it)).map_err(placed);
    let as_645 = dlt645::explain(bare).and_then(|it| whole("dlt645", it)).map_err(placed);
    // A damaged frame is blamed on the protocol whose marks it has the most of.
    let count = |marks: &[bool]| marks.iter().filter(|mark| **mark).count();
    let (starts_at, ends) = (|at| bare.get(at) == Some(&START), bare.last() == Some(&0x16));
    let lengths_agree =
        bare.get(1..3).is_some_and(|length| bare.get(3..5) == Some(length) && length != [0, 0]);
    let length_fits = bare.get(9).is_some_and(|length| usize::from(*length) + 12 == bare.len());
    let like_376 = count(&[starts_at(0), starts_at(5), lengths_agree, ends]);
    let like_645 = count(&[starts_at(0), starts_at(7), length_fits, ends]);
    match (as_376, as_645, modbus::explain(bytes)) {
        (Ok(sheet), ..) | (_, Ok(sheet), _) | (.., Ok(sheet)) => Ok(sheet),
        (.., Err(failure)) if like_376.max(like_645) < 2 && !starts_at(0) => {
            lorawan::explain(bytes).ok_or(failure)
        }
        (Err(failure), ..) if like_376 >= like_645 => Err(failure),
        (_, Err(failure), _) => Err(failure),
    }
}
