use metergate_core::protocol::FrameFields;
use metergate_core::protocol::decode::{Decoded, Failure, Hints, marked_frame};
use metergate_core::protocol::frame_words::Labels;
use metergate_dlt376::{AddressWidth, Afn, Frame, FrameError, Label, Part, Unit};
use metergate_text::Text;

use crate::drivers::{cjt188, dlt645};

const LABELS: Labels = &[
    ("protocolId", Text::fixed("Protocol id", "协议标识")),
    ("startsExchange", Text::fixed("Starts an exchange (PRM)", "来自启动站（PRM）")),
    ("addressBytes", Text::fixed("Bytes of the terminal number", "终端地址字节数")),
    ("terminalHex", Text::fixed("Terminal number in hex", "终端地址（十六进制）")),
    ("master", Text::fixed("Master (MSA)", "主站地址（MSA）")),
    ("group", Text::fixed("Group address", "组地址")),
    ("afn", Text::fixed("AFN", "应用层功能码 AFN")),
    ("sequence", Text::fixed("Sequence number", "帧序号")),
    ("first", Text::fixed("First frame (FIR)", "首帧（FIR）")),
    ("last", Text::fixed("Last frame (FIN)", "末帧（FIN）")),
    ("wantsConfirm", Text::fixed("Wants a confirm (CON)", "要求确认（CON）")),
    ("password", Text::fixed("PW", "消息认证码 PW")),
    ("importantCounter", Text::fixed("Important events (EC1)", "重要事件计数器 EC1")),
    ("ordinaryCounter", Text::fixed("Ordinary events (EC2)", "一般事件计数器 EC2")),
    ("frameCounter", Text::fixed("Tp: frame counter", "时间标签：帧计数")),
    ("sentAt", Text::fixed("Tp: sent on day, at", "时间标签：发送日、时刻")),
    (
        "allowedDelayMinutes",
        Text::fixed("Tp: allowed delay, minutes", "时间标签：允许延时（分钟）"),
    ),
    ("units", Text::fixed("Unit", "数据单元")),
    ("pn", Text::fixed("Measuring point (pn)", "测量点 pn")),
    ("fn", Text::fixed("Item (Fn)", "信息类 Fn")),
    ("label", Text::fixed("Time label", "数据时标")),
    ("frozenAt", Text::fixed("Frozen at", "冻结时刻")),
    ("stepMinutes", Text::fixed("Minutes between points", "冻结间隔（分钟）")),
    ("readTime", Text::fixed("Meter read at", "抄表时间")),
    ("points", Text::fixed("Point", "曲线点")),
    ("records", Text::fixed("Record", "记录")),
    ("name", Text::fixed("Kind", "类型")),
    ("hex", Text::fixed("Bytes", "原始字节")),
    ("forwarded", Text::fixed("Forwarded frame", "转发报文")),
];

const AFNS: &[(u8, Text)] = &[
    (0x00, Text::fixed("0x00, confirm or deny", "0x00 确认/否认")),
    (0x01, Text::fixed("0x01, reset", "0x01 复位")),
    (0x02, Text::fixed("0x02, link test", "0x02 链路接口检测")),
    (0x03, Text::fixed("0x03, relay station", "0x03 中继站命令")),
    (0x04, Text::fixed("0x04, set parameters", "0x04 设置参数")),
    (0x05, Text::fixed("0x05, control", "0x05 控制命令")),
    (0x06, Text::fixed("0x06, authentication", "0x06 身份认证")),
    (0x08, Text::fixed("0x08, cascaded report", "0x08 级联终端上报")),
    (0x09, Text::fixed("0x09, configuration and version", "0x09 终端配置及版本")),
    (0x0A, Text::fixed("0x0A, query parameters", "0x0A 查询参数")),
    (0x0B, Text::fixed("0x0B, task data", "0x0B 任务数据")),
    (0x0C, Text::fixed("0x0C, current data", "0x0C 1 类数据")),
    (0x0D, Text::fixed("0x0D, history", "0x0D 2 类数据")),
    (0x0E, Text::fixed("0x0E, events", "0x0E 3 类数据")),
    (0x0F, Text::fixed("0x0F, file transfer", "0x0F 文件传输")),
    (0x10, Text::fixed("0x10, forwarding", "0x10 数据转发")),
];

/// By AFN and Fn, those whose values do not speak for them.
const ITEMS: &[(u8, u16, Text)] = &[
    (0x00, 1, Text::fixed("all confirmed", "全部确认")),
    (0x00, 2, Text::fixed("all denied", "全部否认")),
    (0x00, 3, Text::fixed("confirmed by identifier", "按数据单元确认")),
    (0x00, 4, Text::fixed("authentication failed", "安全认证失败")),
    (0x01, 1, Text::fixed("restart", "硬件初始化")),
    (0x01, 2, Text::fixed("erase data", "数据区初始化")),
    (0x01, 3, Text::fixed("factory reset", "参数及全体数据区初始化")),
    (0x01, 4, Text::fixed("erase all but the way to the master", "除通信参数外初始化")),
    (0x02, 1, Text::fixed("login", "登录")),
    (0x02, 2, Text::fixed("logout", "退出登录")),
    (0x02, 3, Text::fixed("heartbeat", "心跳")),
    (0x04, 10, Text::fixed("meter archive", "电表档案")),
    (0x05, 29, Text::fixed("allow reports", "允许主动上报")),
    (0x05, 31, Text::fixed("set the clock", "对时")),
    (0x05, 37, Text::fixed("forbid reports", "禁止主动上报")),
    (0x0A, 10, Text::fixed("meter archive", "电表档案")),
    (0x0E, 1, Text::fixed("important events", "重要事件")),
    (0x0E, 2, Text::fixed("ordinary events", "一般事件")),
    (0x10, 1, Text::fixed("transparent forwarding", "透明转发")),
];

pub(super) fn decode(bytes: &[u8], hints: Hints) -> Option<Decoded> {
    let width =
        hints.address_bytes.map(|it| if it == 4 { AddressWidth::Four } else { AddressWidth::Two });
    let lengths_agree = |bare: &[u8]| {
        bare.get(1..3).is_some_and(|length| bare.get(3..5) == Some(length) && length != [0, 0])
    };
    marked_frame(bytes, "dlt376", 5, lengths_agree, |bare| explain(bare, width))
}

/// Without a `width`, whichever makes sense of the frame is taken.
fn explain(bytes: &[u8], width: Option<AddressWidth>) -> Result<(FrameFields, usize), Failure> {
    let decoded = Frame::decode(bytes, width.unwrap_or_default());
    let (frame, length) = decoded.map_err(|error| failure(error, bytes))?;
    let is_understood =
        |frame: &Frame| frame.units().undecoded.is_none() && !frame.units().units.is_empty();
    let wide = Frame::decode(bytes, AddressWidth::Four).ok().map(|(frame, _)| frame);
    let wide = wide
        .filter(|wide| width.is_none() && frame.units().units.is_empty() && is_understood(wide));
    Ok((describe(&wide.unwrap_or(frame)), length))
}

fn failure(error: FrameError, bytes: &[u8]) -> Failure {
    let (check, offset) = match error {
        FrameError::Incomplete => ("length", bytes.len()),
        FrameError::Start { offset } => ("start", offset),
        FrameError::LengthsDiffer => ("length", 3),
        FrameError::ProtocolId => ("protocol id", 1),
        FrameError::Length => ("length", 1),
        FrameError::End { offset } => ("end", offset),
        FrameError::Checksum { offset, .. } => ("checksum", offset),
    };
    Failure { protocol: "dlt376", check, offset, message: Text::of(error) }
}

fn describe(frame: &Frame) -> FrameFields {
    let decoded = frame.units();
    let (direction, way) = match frame.control.is_uplink() {
        true => ("up", Text::fixed("from the terminal", "上行，终端发出")),
        false => ("down", Text::fixed("from the master", "下行，主站发出")),
    };
    FrameFields::new(LABELS)
        .text("protocol", "dlt376")
        .number("protocolId", frame.protocol_id)
        .meaning(frame.is_2005_edition().then_some(Text::fixed("the 2005 edition", "2005 版")))
        .hex("control", [frame.control.0])
        .text("direction", direction)
        .meaning(way)
        .flag("startsExchange", frame.control.starts_exchange())
        .text("address", frame.terminal)
        .text("terminalHex", format_args!("{:04X}", frame.terminal.number))
        .number("addressBytes", frame.width as u8)
        .number("master", frame.master >> 1)
        .flag("group", frame.master & 1 == 1)
        .number("afn", frame.afn.0)
        .meaning(AFNS.iter().find(|(afn, _)| *afn == frame.afn.0).map(|it| it.1.clone()))
        .number("sequence", frame.sequence.number())
        .flag("first", frame.sequence.is_first())
        .flag("last", frame.sequence.is_last())
        .flag("wantsConfirm", frame.sequence.wants_confirm())
        .maybe(frame.password, |sheet, password| sheet.hex("password", password))
        .maybe(frame.event_counters, |sheet, [important, ordinary]| {
            sheet.number("importantCounter", important).number("ordinaryCounter", ordinary)
        })
        .maybe(frame.time_label, |sheet, [counter, second, minute, hour, day, delay]| {
            let sent = format_args!("{day:02X}T{hour:02X}:{minute:02X}:{second:02X}");
            sheet
                .number("frameCounter", counter)
                .text("sentAt", sent)
                .number("allowedDelayMinutes", delay)
        })
        .maybe(decoded.undecoded, |sheet, it| {
            sheet.hex("undecoded", it.bytes).text("reason", it.reason)
        })
        .list("units", decoded.units.iter().map(|unit| describe_unit(frame.afn, unit)))
}

fn describe_unit(afn: Afn, unit: &Unit) -> FrameFields {
    let meaning = ITEMS.iter().find(|(known, item, _)| (*known, *item) == (afn.0, unit.item));
    let sheet = FrameFields::new(LABELS)
        .number("pn", unit.pn)
        .number("fn", unit.item)
        .meaning(meaning.map(|it| it.2.clone()));
    let sheet = match unit.label {
        Some(Label::Curve { start, minutes, points }) => {
            let point = |(at, values)| FrameFields::new(LABELS).text("frozenAt", at).values(values);
            let sheet =
                sheet.text("label", start).number("stepMinutes", minutes).number("count", points);
            return sheet.list("points", unit.frozen().into_iter().map(point));
        }
        Some(label @ Label::Day(day)) => {
            sheet.text("label", day).text("frozenAt", label.instant(0))
        }
        Some(label @ Label::Month(month)) => {
            sheet.text("label", month.strftime("%Y-%m")).text("frozenAt", label.instant(0))
        }
        None => sheet,
    };
    let record = |part: &Part| {
        let sheet = FrameFields::new(LABELS).text("name", part.name).values(part.values.clone());
        // An archive's entry holds the meter's password.
        sheet.maybe((afn == Afn::EVENTS).then_some(&part.bytes), |sheet, bytes| {
            sheet.hex("hex", bytes)
        })
    };
    let forwarded = unit.forwarded().filter(|bytes| !bytes.is_empty());
    sheet
        .maybe(unit.read_time, |sheet, time| sheet.text("readTime", time.strftime("%FT%H:%M")))
        .values(unit.values.clone())
        .list("records", unit.parts.iter().map(record))
        .list("forwarded", forwarded.as_deref().map(explain_forwarded))
}

fn explain_forwarded(bytes: &[u8]) -> FrameFields {
    let is_dlt645 =
        (0..bytes.len()).any(|at| metergate_dlt645::Frame::decode(&bytes[at..]).is_ok());
    let of_cjt188 = cjt188::decode::explain_forwarded(bytes).filter(|_| !is_dlt645);
    of_cjt188.unwrap_or_else(|| dlt645::decode::explain_forwarded(bytes))
}
