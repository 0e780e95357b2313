use metergate_cjt188::{DataId, Dialect, Energies, Frame, Status, Subject, time, valve_order};
use metergate_core::protocol::FrameFields;
use metergate_core::protocol::decode::{Decoded, Failure, Hints, WAKE_UP, marked_frame};
use metergate_core::protocol::frame_words::Labels;
use metergate_telemetry::Value;
use metergate_text::{Text, text};

use super::meter_reader::joined;
use crate::drivers::dlt645::decode::failure;

const LABELS: Labels = &[
    ("type", Text::fixed("Meter type", "仪表类型")),
    ("identifier", Text::fixed("Identifier", "数据标识")),
    ("identifierOrder", Text::fixed("Its byte order", "数据标识字节顺序")),
    ("serial", Text::fixed("Serial number (SER)", "序号（SER）")),
    ("refused", Text::fixed("Error reply", "异常应答")),
    ("status", Text::fixed("Status", "状态")),
    ("valve", Text::fixed("Valve, if it has one", "阀门（如有）")),
    ("leftOut", Text::fixed("Values left out", "有数值被略去")),
    ("data", Text::fixed("Data", "数据")),
];

pub(super) fn decode(bytes: &[u8], hints: Hints) -> Option<Decoded> {
    let length_fits =
        |bare: &[u8]| bare.get(10).is_some_and(|length| usize::from(*length) + 13 == bare.len());
    // It has no second start byte, so a known type stands in for that mark.
    let type_code = bytes.iter().skip_while(|byte| **byte == WAKE_UP).nth(1);
    let has_type = type_code.is_some_and(|it| meter_type(*it).is_some());
    let explain = |bare: &[u8]| explain(bare, hints);
    marked_frame(bytes, "cjt188", 0, length_fits, explain)
        .filter(|it| has_type || it.outcome.is_ok())
}

/// `None` unless the bytes that another protocol carries are one of these frames.
pub(in crate::drivers) fn explain_forwarded(bytes: &[u8]) -> Option<FrameFields> {
    decode(bytes, Hints::default())?.outcome.ok()
}

fn explain(bytes: &[u8], hints: Hints) -> Result<(FrameFields, usize), Failure> {
    let (frame, length) = Frame::decode(bytes).map_err(|error| failure("cjt188", error, bytes))?;
    let dialect = Dialect {
        unit_first: hints.unit_first,
        energies: if hints.cooling_first { Energies::CoolingThenHeat } else { Energies::Heat },
        ..Dialect::default()
    };
    Ok((describe(&frame, dialect), length))
}

fn meter_type(code: u8) -> Option<Text> {
    Some(match code {
        0x10..=0x19 => text!("water", "水表"),
        0x20..=0x29 => text!("heat or cooling", "热量表或冷量表"),
        0x30..=0x39 => text!("gas", "燃气表"),
        0x40..=0x49 => text!("other", "其他仪表"),
        0xAA => text!("any", "任意类型"),
        _ => return None,
    })
}

fn describe(frame: &Frame, dialect: Dialect) -> FrameFields {
    let (function, meaning) = match frame.function() {
        _ if frame.is_vendors_own() => ("vendor", text!("the maker's own", "厂商自定义")),
        Frame::READ => ("read", text!("read data", "读数据")),
        Frame::READ_ADDRESS => ("read-address", text!("read the address", "读地址")),
        Frame::WRITE => ("write", text!("write data", "写数据")),
        _ => ("other", text!("not a read", "非读取命令")),
    };
    let (direction, way) = match frame.is_reply() {
        true => ("up", text!("from the meter", "仪表应答")),
        false => ("down", text!("from the master", "主站请求")),
    };
    let sheet = FrameFields::new(LABELS)
        .text("protocol", "cjt188")
        .hex("type", [frame.type_code])
        .meaning(meter_type(frame.type_code))
        .text("address", frame.address)
        .hex("control", [frame.control])
        .text("direction", direction)
        .meaning(way)
        .text("function", function)
        .meaning(meaning)
        .hex("data", &frame.data);
    let Some(subject) = frame.subject() else { return sheet.flag("refused", frame.is_refusal()) };
    let sheet = sheet
        .text("identifier", subject.id)
        .text("identifierOrder", subject.order.name())
        .number("serial", subject.serial);
    let is_plain = !frame.is_encrypted() && !frame.is_vendors_own();
    match (frame.function(), subject.value) {
        (_, []) => sheet,
        (Frame::WRITE, &[low, high]) if is_plain && frame.is_reply() => {
            with_status(sheet, Status(u16::from_le_bytes([low, high])))
        }
        (Frame::WRITE, _) if is_plain && let Some((name, value)) = written(subject) => {
            sheet.values(vec![(name.to_owned(), value.map(Value::Text))])
        }
        _ => match dialect.read(frame) {
            Ok(readout) => sheet
                .maybe(readout.status, with_status)
                .maybe(joined(readout.doubts), |sheet, why| {
                    sheet.flag("leftOut", true).meaning(why.clone()).text("reason", why)
                })
                .values(readout.values),
            Err(reason) => {
                sheet.hex("undecoded", subject.value).meaning(reason.clone()).text("reason", reason)
            }
        },
    }
}

fn with_status(sheet: FrameFields, status: Status) -> FrameFields {
    let sheet = sheet.hex("status", status.0.to_le_bytes()).meaning(status.text(false));
    sheet.maybe(status.valve(), |sheet, it| sheet.text("valve", it.name()).meaning(it.text()))
}

fn written(subject: Subject<'_>) -> Option<(&'static str, Option<String>)> {
    match (subject.id, subject.value) {
        (DataId::VALVE, [code]) => {
            let order = valve_order(*code).map(|it| it.name().to_owned());
            Some(("valve_command", order.or_else(|| Some(format!("vendor-{code:02X}")))))
        }
        (DataId::CLOCK, bytes) => {
            Some(("clock", time(bytes.try_into().ok()?).map(|it| it.to_string())))
        }
        _ => None,
    }
}
