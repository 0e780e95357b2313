use metergate_core::protocol::FrameFields;
use metergate_core::protocol::decode::{Decoded, Failure, Hints, WAKE_UP, marked_frame};
use metergate_core::protocol::frame_words::Labels;
use metergate_dlt645::{DataId, Frame, FrameError, Function, Layout, Message};
use metergate_text::{Text, text};

const LABELS: Labels = &[
    ("edition", Text::fixed("Edition", "版本")),
    ("more", Text::fixed("More frames follow", "有后续帧")),
    ("identifier", Text::fixed("Identifier", "数据标识")),
    ("item", Text::fixed("Item", "数据项")),
    ("frameNumber", Text::fixed("Follow-up frame", "后续帧序号")),
    ("error", Text::fixed("Error", "错误")),
    ("time", Text::fixed("Time", "时间")),
    ("meter", Text::fixed("Meter's address", "电表地址")),
    ("data", Text::fixed("Data", "数据")),
];

pub(super) fn decode(bytes: &[u8], _: Hints) -> Option<Decoded> {
    let length_fits =
        |bare: &[u8]| bare.get(9).is_some_and(|length| usize::from(*length) + 12 == bare.len());
    marked_frame(bytes, "dlt645", 7, length_fits, explain)
}

fn explain(bytes: &[u8]) -> Result<(FrameFields, usize), Failure> {
    let (frame, length) = Frame::decode(bytes).map_err(|error| failure("dlt645", error, bytes))?;
    Ok((describe(&frame), length))
}

pub(in crate::drivers) fn failure(
    protocol: &'static str,
    error: FrameError,
    bytes: &[u8],
) -> Failure {
    let (check, offset) = match error {
        FrameError::Incomplete => ("length", bytes.len()),
        FrameError::Start { offset } => ("start", offset),
        FrameError::End { offset } => ("end", offset),
        FrameError::Checksum { offset, .. } => ("checksum", offset),
    };
    Failure { protocol, check, offset, message: Text::of(error) }
}

/// The frame that carries it is valid whatever it holds, so a fault is only a field.
pub(in crate::drivers) fn explain_forwarded(bytes: &[u8]) -> FrameFields {
    let skipped = bytes.iter().take_while(|byte| **byte == WAKE_UP).count();
    match explain(&bytes[skipped..]) {
        Ok((sheet, _)) => sheet,
        Err(Failure { offset, message, .. }) => {
            let reason = format_args!("not DL/T 645 at its offset {}: {message}", skipped + offset);
            FrameFields::new(LABELS).hex("undecoded", bytes).text("reason", reason)
        }
    }
}

fn describe(frame: &Frame) -> FrameFields {
    let (function, meaning, edition) = match frame.function() {
        Function::Read(edition) => ("read", Text::fixed("read data", "读数据"), Some(edition)),
        Function::ReadNext(edition) => {
            ("read-next", Text::fixed("read on", "读后续数据"), Some(edition))
        }
        Function::ReadAddress => {
            ("read-address", Text::fixed("read the address", "读通信地址"), None)
        }
        Function::BroadcastTime => {
            ("broadcast-time", Text::fixed("set every clock", "广播校时"), None)
        }
        Function::Other(0x14) => ("write", Text::fixed("write data", "写数据"), None),
        Function::Other(0x16) => ("freeze", Text::fixed("freeze", "冻结"), None),
        Function::Other(0x1C) => {
            ("relay", Text::fixed("relay, alarm or keep-power", "跳合闸、报警、保电"), None)
        }
        Function::Other(_) => ("other", Text::fixed("not a read", "非读取命令"), None),
    };
    let (direction, way) = match frame.is_reply() {
        true => ("up", Text::fixed("from the meter", "电表应答")),
        false => ("down", Text::fixed("from the master", "主站请求")),
    };
    let sheet = FrameFields::new(LABELS)
        .text("protocol", "dlt645")
        .maybe(edition, |sheet, edition| sheet.number("edition", edition.year()))
        .text("address", frame.address)
        .hex("control", [frame.control])
        .text("direction", direction)
        .meaning(way)
        .text("function", function)
        .meaning(meaning)
        .flag("more", frame.has_more())
        .hex("data", &frame.data);
    let subject = |sheet: FrameFields, id: DataId, number: Option<u8>| {
        sheet
            .text("identifier", id)
            .maybe(number, |sheet, number| sheet.number("frameNumber", number))
    };
    match frame.message() {
        Message::Request { id, number } => {
            let first = Layout::of(id).and_then(|layout| layout.names().first().cloned());
            subject(sheet, id, number).maybe(first, |sheet, name| sheet.text("item", name))
        }
        Message::Reply { id, number, value } => {
            let is_whole = !frame.has_more() && matches!(frame.function(), Function::Read(_));
            let decoded = match Layout::of(id) {
                Some(layout) if is_whole => {
                    layout.decode(value).map_err(|_| text!("wrong length", "长度错误"))
                }
                Some(_) => Err(text!("one of several frames", "多帧应答中的一帧")),
                None => Err(text!("unknown identifier", "未知的数据标识")),
            };
            match (subject(sheet, id, number), decoded) {
                (sheet, Ok(values)) => sheet.values(values),
                (sheet, Err(reason)) => sheet.hex("undecoded", value).text("reason", reason),
            }
        }
        Message::Refusal(refusal) => sheet.number("error", refusal.code()).text("reason", refusal),
        Message::Address(address) => sheet.text("meter", address),
        Message::Time(time) => sheet.maybe(time, |sheet, time| sheet.text("time", time)),
        Message::Other => sheet.maybe(frame.change_fields(), |sheet, (id, fields)| {
            sheet.maybe(id, |sheet, id| subject(sheet, id, None)).values(fields)
        }),
    }
}
