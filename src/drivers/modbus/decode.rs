use metergate_core::protocol::FrameFields;
use metergate_core::protocol::decode::{Decoded, Failure, Hints, Likeness};
use metergate_core::protocol::frame_words::Labels;
use metergate_modbus::{Content, Frame, FrameError};
use metergate_telemetry::{Number, Value};
use metergate_text::Text;

const LABELS: Labels = &[
    ("transaction", Text::fixed("Transaction", "事务号")),
    ("unit", Text::fixed("Unit", "从站地址")),
    ("exception", Text::fixed("Exception", "异常码")),
];

const FUNCTIONS: &[(u8, Text)] = &[
    (0x01, Text::fixed("read coils", "读线圈")),
    (0x02, Text::fixed("read discrete inputs", "读离散输入")),
    (0x03, Text::fixed("read holding registers", "读保持寄存器")),
    (0x04, Text::fixed("read input registers", "读输入寄存器")),
    (0x05, Text::fixed("write a coil", "写单个线圈")),
    (0x06, Text::fixed("write a register", "写单个寄存器")),
    (0x0F, Text::fixed("write coils", "写多个线圈")),
    (0x10, Text::fixed("write registers", "写多个寄存器")),
    (0x16, Text::fixed("mask a register", "屏蔽写寄存器")),
];
const EXCEPTIONS: &[(u8, Text)] = &[
    (0x01, Text::fixed("illegal function", "非法功能")),
    (0x02, Text::fixed("illegal data address", "非法数据地址")),
    (0x03, Text::fixed("illegal data value", "非法数据值")),
    (0x04, Text::fixed("device failure", "设备故障")),
    (0x05, Text::fixed("accepted, not finished", "已接受，尚未完成")),
    (0x06, Text::fixed("device busy", "设备忙")),
    (0x0A, Text::fixed("gateway path unavailable", "网关路径不可用")),
    (0x0B, Text::fixed("no reply behind the gateway", "网关后的设备无应答")),
];

fn explain(bytes: &[u8], ascii: Option<Result<Frame, FrameError>>) -> Result<FrameFields, Failure> {
    let serial = if ascii.is_some() { "modbus-ascii" } else { "modbus-rtu" };
    let frame = ascii.unwrap_or_else(|| Frame::decode(bytes));
    let Frame { transaction, unit, function, content } = frame.map_err(|error| {
        let (protocol, check, offset) = match error {
            FrameError::Incomplete => (serial, "length", bytes.len()),
            FrameError::Length { offset, .. } => ("modbus-tcp", "length", offset),
            FrameError::Crc { offset, .. } => (serial, "crc", offset),
            FrameError::Lrc { offset, .. } => (serial, "lrc", offset),
        };
        Failure { protocol, check, offset, message: Text::of(error) }
    })?;
    let meaning =
        |table: &[(u8, Text)], code| table.iter().find(|it| it.0 == code).map(|it| it.1.clone());
    // Only the device's point table says what its registers mean.
    let numbered = |values: Vec<u16>| {
        let named = |(index, value): (usize, u16)| {
            (format!("+{index}"), Some(Value::Number(Number::integer(value.into()))))
        };
        values.into_iter().enumerate().map(named).collect()
    };
    let sheet = FrameFields::new(LABELS)
        .text("protocol", if transaction.is_some() { "modbus-tcp" } else { serial })
        .maybe(transaction, |sheet, transaction| sheet.number("transaction", transaction))
        .number("unit", unit)
        .number("function", function)
        .meaning(meaning(FUNCTIONS, function));
    Ok(match content {
        Content::ReadRequest { start, count } | Content::WriteReply { start, count } => {
            sheet.text("start", start).number("count", count)
        }
        Content::ReadReply(values) => sheet.values(numbered(values)),
        Content::Write { start, values } => sheet.text("start", start).values(numbered(values)),
        Content::Exception(code) => {
            sheet.number("exception", code).meaning(meaning(EXCEPTIONS, code))
        }
        Content::Other(data) => sheet.hex("undecoded", data),
    })
}

pub(super) fn decode(bytes: &[u8], _: Hints) -> Option<Decoded> {
    let ascii = Frame::decode_ascii(bytes);
    // The colon, and nothing but hex digits.
    let damaged = if ascii.is_some() { Likeness::Marked(2) } else { Likeness::Possible };
    let outcome = explain(bytes, ascii);
    Some(Decoded { likeness: if outcome.is_ok() { Likeness::Checked } else { damaged }, outcome })
}
