use metergate_core::protocol::FrameFields;
use metergate_core::protocol::decode::{Decoded, Failure, Hints, Likeness};
use metergate_core::protocol::frame_words::Labels;
use metergate_lorawan::Frame;
use metergate_payload::{Profile, Time};
use metergate_text::Text;

const LABELS: Labels = &[
    ("type", Text::fixed("Type", "帧类型")),
    ("joinEui", Text::fixed("JoinEUI", "入网服务器 JoinEUI")),
    ("devEui", Text::fixed("DevEUI", "设备编号 DevEUI")),
    ("devNonce", Text::fixed("DevNonce", "入网随机数 DevNonce")),
    ("devAddr", Text::fixed("DevAddr", "设备地址 DevAddr")),
    ("adr", Text::fixed("ADR", "自适应速率 ADR")),
    ("ack", Text::fixed("ACK", "确认 ACK")),
    ("adrAckReq", Text::fixed("ADRACKReq", "请求下行 ADRACKReq")),
    ("fPending", Text::fixed("FPending", "还有下行 FPending")),
    ("fCnt", Text::fixed("FCnt, low 16 bits", "帧计数 FCnt（低 16 位）")),
    ("fOpts", Text::fixed("FOpts", "帧选项 FOpts")),
    ("macCommands", Text::fixed("MAC commands", "MAC 命令")),
    ("fPort", Text::fixed("FPort", "端口 FPort")),
    ("encrypted", Text::fixed("Encrypted", "密文")),
    ("mic", Text::fixed("MIC", "校验码 MIC")),
    ("verified", Text::fixed("MIC verified", "MIC 已校验")),
    ("stored", Text::fixed("Stored reading", "历史记录")),
    ("storedAt", Text::fixed("Taken at", "采集时间")),
    ("leftOut", Text::fixed("A value is left out", "有值被舍弃")),
    ("clock", Text::fixed("Its clock", "设备时钟")),
];

/// The crate's name for each field, and ours.
const KEYS: [(&str, &str); 14] = [
    ("join_eui", "joinEui"),
    ("dev_eui", "devEui"),
    ("dev_nonce", "devNonce"),
    ("dev_addr", "devAddr"),
    ("adr", "adr"),
    ("ack", "ack"),
    ("adr_ack_req", "adrAckReq"),
    ("pending", "fPending"),
    ("fcnt", "fCnt"),
    ("fopts", "fOpts"),
    ("mac_commands", "macCommands"),
    ("fport", "fPort"),
    ("encrypted", "encrypted"),
    ("mic", "mic"),
];

/// Without its keys a frame has no check, so this is only for bytes that are nothing else.
fn explain(bytes: &[u8]) -> Option<FrameFields> {
    let frame = Frame::recognise(bytes).ok()?;
    let mut sheet = FrameFields::new(LABELS).text("protocol", "lorawan").text("type", frame.kind());
    for (name, value) in frame.fields().0 {
        let (_, key) = KEYS.iter().find(|(known, _)| *known == name)?;
        sheet = sheet.field(key, value);
    }
    Some(sheet.flag("verified", false).meaning(Text::fixed("that takes the keys", "校验需要密钥")))
}

/// A sensor's own bytes, once they are decrypted.
pub(crate) fn payload(
    profile: &Profile,
    port: Option<u8>,
    bytes: &[u8],
) -> Result<FrameFields, Failure> {
    let decoded = profile.decode(port, bytes).map_err(|error| Failure {
        protocol: "payload",
        check: "profile",
        offset: 0,
        message: Text::of(&error),
    })?;
    let time = |time| match time {
        Time::UnixMs(ms) => jiff::Timestamp::from_millisecond(ms).unwrap_or_default().to_string(),
        Time::Local(time) => time.to_string(),
    };
    let sheet = |sheet: FrameFields, reading: metergate_payload::Reading| {
        let units =
            reading.values.0.iter().map(|(name, _)| profile.unit(name).unwrap_or_default().into());
        let units = units.collect();
        sheet
            .maybe(reading.stored_at, |sheet, ts| sheet.text("storedAt", time(ts)))
            .maybe(reading.clock, |sheet, ts| sheet.text("clock", time(ts)))
            .values(reading.values.0.into_iter().map(|(name, value)| (name, Some(value))).collect())
            .units(units)
    };
    let (stored, present): (Vec<_>, Vec<_>) =
        decoded.readings.into_iter().partition(|reading| reading.stored_at.is_some());
    let unread = Some(&bytes[bytes.len() - decoded.unread..]).filter(|it| !it.is_empty());
    let head =
        FrameFields::new(LABELS).maybe(unread, |sheet, unread| sheet.hex("undecoded", unread));
    let head = head.maybe(decoded.left_out, |sheet, why| sheet.flag("leftOut", true).meaning(why));
    let stored = stored.into_iter().map(|reading| sheet(FrameFields::new(LABELS), reading));
    Ok(present.into_iter().fold(head, sheet).list("stored", stored))
}

pub(super) fn decode(bytes: &[u8], _: Hints) -> Option<Decoded> {
    Some(Decoded { likeness: Likeness::Plausible, outcome: Ok(explain(bytes)?) })
}
