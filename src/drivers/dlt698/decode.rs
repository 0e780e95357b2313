//! What `decode` and `trace` show of a frame.

use metergate_core::protocol::FrameFields;
use metergate_core::protocol::decode::{Decoded, Failure, Hints, marked_frame};
use metergate_core::protocol::frame_words::Labels;
use metergate_dlt698::objects::{self, Scalers};
use metergate_dlt698::{
    Apdu, Body, Dar, Data, Frame, FrameError, LinkTest, Oad, Place, Query, Reach, Record, Results,
    Terms, Wrapper, hide_passwords_in_message,
};
use metergate_text::{Text, text};

use crate::drivers::dlt645;

const LABELS: Labels = &[
    ("addressType", Text::fixed("Address type", "地址类型")),
    ("logicalAddress", Text::fixed("Logical address", "逻辑地址")),
    ("client", Text::fixed("Client's address", "客户机地址")),
    ("scrambled", Text::fixed("Scrambled", "扰码")),
    ("fragment", Text::fixed("Fragment", "分帧")),
    ("fragmentNumber", Text::fixed("Fragment's number", "分帧序号")),
    ("service", Text::fixed("Service", "服务")),
    ("number", Text::fixed("Number (PIID)", "服务序号（PIID）")),
    ("eventsWaiting", Text::fixed("Events are waiting", "有事件待读")),
    ("random", Text::fixed("Random number", "随机数")),
    ("mac", Text::fixed("MAC, not verified", "MAC（未校验）")),
    ("type", Text::fixed("Type", "类型")),
    ("heartbeatSeconds", Text::fixed("Heartbeat period in s", "心跳周期（秒）")),
    ("time", Text::fixed("Time", "时间")),
    ("receivedTime", Text::fixed("Received at", "收到时间")),
    ("replyTime", Text::fixed("Answered at", "响应时间")),
    ("result", Text::fixed("Result", "结果")),
    ("mechanism", Text::fixed("Authentication", "认证方式")),
    ("maxSend", Text::fixed("Longest frame sent", "发送帧最大尺寸")),
    ("maxReceive", Text::fixed("Longest frame received", "接收帧最大尺寸")),
    ("maxApdu", Text::fixed("Longest message", "最大 APDU 尺寸")),
    ("timeoutSeconds", Text::fixed("Timeout in s", "超时时间（秒）")),
    ("block", Text::fixed("Block", "分帧序号")),
    ("last", Text::fixed("Last block", "末帧")),
    ("items", Text::fixed("Item", "数据项")),
    ("oad", Text::fixed("Object", "对象标识")),
    ("item", Text::fixed("Quantity", "名称")),
    ("data", Text::fixed("Data", "数据")),
    ("dar", Text::fixed("Result code", "结果码")),
    ("selector", Text::fixed("Selector", "选择方法")),
    ("selection", Text::fixed("Rows", "行选择")),
    ("columns", Text::fixed("Columns", "列")),
    ("rows", Text::fixed("Row", "记录")),
    ("meters", Text::fixed("Meter", "电表")),
    ("port", Text::fixed("Port", "端口")),
    ("forwarded", Text::fixed("Forwarded frame", "转发的报文")),
    ("error", Text::fixed("Error", "错误")),
    ("followOn", Text::fixed("Follow-on report", "跟随上报")),
    ("timeTag", Text::fixed("Time tag", "时间标签")),
    ("validFor", Text::fixed("Valid for", "允许传输延时")),
];

pub(super) fn decode(bytes: &[u8], _: Hints) -> Option<Decoded> {
    let length_fits = |bare: &[u8]| matches!(*bare, [_, low, high, ..] if usize::from(u16::from_le_bytes([low, high])) + 2 == bare.len());
    // It has no second 68, and a header with the right checksum is as good a mark.
    let bare = &bytes[bytes.iter().take_while(|it| **it == 0xFE).count()..];
    let second_mark = if Frame::starts(bare) { 0 } else { usize::MAX };
    marked_frame(bytes, "dlt698", second_mark, length_fits, explain)
}

fn explain(bytes: &[u8]) -> Result<(FrameFields, usize), Failure> {
    let (frame, length) = Frame::decode(bytes).map_err(|error| {
        let (check, offset) = match error {
            FrameError::Incomplete => ("length", bytes.len()),
            FrameError::Start => ("start", 0),
            FrameError::Length => ("length", 1),
            FrameError::End { offset } => ("end", offset),
            FrameError::HeaderChecksum { offset, .. } | FrameError::Checksum { offset, .. } => {
                ("checksum", offset)
            }
        };
        Failure { protocol: "dlt698", check, offset, message: Text::of(error) }
    })?;
    Ok((describe(frame), length))
}

fn describe(mut frame: Frame) -> FrameFields {
    hide_passwords_in_message(&mut frame.payload);
    let (direction, way) = match frame.control.is_from_server() {
        true => ("up", text!("from the meter or terminal", "电表或终端发出")),
        false => ("down", text!("from the master", "主站发出")),
    };
    let reach = match frame.server.reach {
        Reach::Single => None,
        Reach::Wildcard => Some(("wildcard", text!("whoever matches", "通配地址"))),
        Reach::Group => Some(("group", text!("a group", "组地址"))),
        Reach::Broadcast => Some(("broadcast", text!("everyone", "广播地址"))),
    };
    let sheet = FrameFields::new(LABELS)
        .text("protocol", "dlt698")
        .text("address", frame.server.address)
        .maybe(reach, |sheet, (name, meaning)| sheet.text("addressType", name).meaning(meaning))
        .maybe(Some(frame.server.logical).filter(|it| *it != 0), |sheet, it| {
            sheet.number("logicalAddress", it)
        })
        .number("client", frame.client)
        .hex("control", [frame.control.0])
        .text("direction", direction)
        .meaning(way)
        .maybe(frame.control.is_scrambled().then_some(true), |sheet, it| {
            sheet.flag("scrambled", it)
        });
    if let Some(fragment) = frame.fragment() {
        let (place, meaning) = match fragment.place {
            Place::First => ("first", text!("more follow", "起始帧")),
            Place::Middle => ("middle", text!("more follow", "中间帧")),
            Place::Last => ("last", text!("the message is whole", "最后帧")),
            Place::Acknowledgement => ("ack", text!("send the next", "确认帧")),
        };
        let sheet = sheet.text("fragment", place).meaning(meaning);
        return sheet.number("fragmentNumber", fragment.number).hex("data", fragment.bytes);
    }
    match Apdu::decode(&frame.payload) {
        Ok(apdu) => message(sheet, &apdu),
        Err(error) => sheet.hex("undecoded", &frame.payload).text("reason", error),
    }
}

fn message(sheet: FrameFields, apdu: &Apdu) -> FrameFields {
    let (name, meaning) = match apdu.service & 0x7F {
        0x01 => ("link", text!("login, heartbeat or logout", "登录、心跳或退出登录")),
        0x02 => ("connect", text!("begin an association", "建立应用连接")),
        0x03 | 0x04 => ("release", text!("end the association", "断开应用连接")),
        0x05 => ("get", text!("read", "读取")),
        0x06 => ("set", text!("write", "设置")),
        0x07 => ("action", text!("carry out a method", "操作")),
        0x08 => ("report", text!("sent unasked", "上报")),
        0x09 => ("proxy", text!("for a meter behind a terminal", "代理")),
        0x10 => ("security", text!("the security wrapper", "安全传输")),
        0x6E => ("error", text!("the request was not taken", "异常响应")),
        _ => ("other", text!("not a known service", "未知的服务")),
    };
    let mut sheet = sheet.text("service", name).meaning(meaning).number("number", apdu.number());
    if apdu.has_events_waiting() {
        sheet = sheet.flag("eventsWaiting", true);
    }
    sheet = match &apdu.wrapper {
        Some(Wrapper::Random(random)) => sheet.hex("random", random),
        Some(Wrapper::Mac(mac)) => sheet.hex("mac", mac),
        None => sheet,
    };
    body(sheet, &apdu.body)
        .maybe(apdu.time_tag, |sheet, it| {
            sheet.text("timeTag", Data::Time(it.sent)).text("validFor", it.validity)
        })
        .list("followOn", results(&apdu.follow_on))
}

fn body(sheet: FrameFields, body_of: &Body) -> FrameFields {
    match body_of {
        Body::LinkTest { kind, period_seconds, time } => {
            let (name, meaning) = match kind {
                LinkTest::Login => ("login", text!("it comes online", "登录")),
                LinkTest::Heartbeat => ("heartbeat", text!("it is still there", "心跳")),
                LinkTest::Logout => ("logout", text!("it goes offline", "退出登录")),
            };
            sheet
                .text("type", name)
                .meaning(meaning)
                .number("heartbeatSeconds", *period_seconds)
                .text("time", Data::Time(*time))
        }
        Body::LinkConfirm { result, times } => {
            let [sent, received, answered] = times.map(Data::Time);
            sheet
                .number("result", *result)
                .text("time", sent)
                .text("receivedTime", received)
                .text("replyTime", answered)
        }
        Body::Connect { terms: it, mechanism } => terms(sheet, it).number("mechanism", *mechanism),
        Body::Connected { terms: it, result } => terms(sheet, it).number("result", *result),
        Body::Get(oads) | Body::ReportConfirm(oads) => sheet.list(
            "items",
            oads.iter().map(|oad| {
                subject(*oad).maybe(objects::of_oad(*oad), |sheet, it| sheet.text("item", it.stem))
            }),
        ),
        Body::GetRecords(queries) => sheet.list("items", queries.iter().map(query)),
        Body::GetBlockAfter(block) => sheet.number("block", *block),
        Body::Got(found) | Body::Report(found) => sheet.list("items", results(found)),
        Body::Block { is_last, number, results: found } => {
            let sheet = sheet.number("block", *number).flag("last", *is_last);
            match found {
                Ok(found) => sheet.list("items", results(found)),
                Err(refusal) => verdict(sheet, *refusal),
            }
        }
        Body::Change(changes) => {
            sheet.list("items", changes.iter().map(|(oad, data)| subject(*oad).text("data", data)))
        }
        Body::Changed(verdicts) => {
            sheet.list("items", verdicts.iter().map(|(oad, it)| verdict(subject(*oad), *it)))
        }
        Body::Proxy(meters) => sheet.list(
            "meters",
            meters.iter().map(|(meter, inner)| {
                body(FrameFields::new(LABELS).text("address", Data::Address(*meter)), inner)
            }),
        ),
        Body::Forward { port, frame: Ok(frame) } => {
            let mut frame = frame.clone();
            metergate_dlt645::hide_passwords(&mut frame);
            sheet.text("port", port).list("forwarded", [dlt645::decode::explain_forwarded(&frame)])
        }
        Body::Forward { port, frame: Err(refusal) } => verdict(sheet.text("port", port), *refusal),
        Body::Error(code) => sheet.number("error", *code),
        Body::Refused(refusal) => verdict(sheet, *refusal),
        Body::Encrypted => sheet.text(
            "reason",
            text!("it is encrypted with the utility's keys", "已用电力公司的密钥加密"),
        ),
        Body::Other(bytes) => sheet.hex("undecoded", bytes),
    }
}

fn subject(oad: Oad) -> FrameFields {
    FrameFields::new(LABELS).text("oad", oad)
}

fn verdict(sheet: FrameFields, verdict: Dar) -> FrameFields {
    sheet.number("dar", verdict.0).meaning(Text::of(verdict))
}

fn terms(sheet: FrameFields, terms: &Terms) -> FrameFields {
    let sheet = sheet.number("maxSend", terms.max_send).number("maxReceive", terms.max_receive);
    sheet.number("maxApdu", terms.max_apdu).number("timeoutSeconds", terms.timeout_seconds)
}

fn listed(items: &[impl ToString]) -> String {
    Vec::from_iter(items.iter().map(ToString::to_string)).join(", ")
}

fn query(query: &Query) -> FrameFields {
    let sheet = subject(query.oad).number("selector", query.rows.selector());
    sheet.text("selection", &query.rows).text("columns", listed(&query.columns))
}

fn results(results: &Results) -> Vec<FrameFields> {
    let values = results.values.iter().map(|(oad, found)| match found {
        Ok(data) => subject(*oad)
            .text("data", data)
            .values(objects::values(*oad, data, &Scalers::default()).unwrap_or_default()),
        Err(refusal) => verdict(subject(*oad), *refusal),
    });
    values.chain(results.records.iter().map(record)).collect()
}

fn record(record: &Record) -> FrameFields {
    let (sheet, scalers) =
        (subject(record.oad).text("columns", listed(&record.columns)), Scalers::default());
    let cells = match &record.rows {
        Ok(cells) => cells,
        Err(refusal) => return verdict(sheet, *refusal),
    };
    let rows = record.sorted_rows(&scalers).zip(cells).map(|(row, cells)| {
        let frozen = row.freezes.into_iter().flat_map(|it| it.values).collect();
        FrameFields::new(LABELS)
            .text("data", listed(cells))
            .values([row.labels, row.live, frozen].concat())
    });
    sheet.list("rows", rows)
}
