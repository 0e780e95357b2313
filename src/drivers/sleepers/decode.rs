use metergate_lorawan::Frame;
use metergate_payload::Profile;
use metergate_text::Text;

use crate::protocol::FrameFields;
use crate::protocol::decode::{Decoded, Failure, Hints, Likeness};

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
    let mut sheet = FrameFields::default().text("protocol", "lorawan").text("type", frame.kind());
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
    let time = |ts| jiff::Timestamp::from_millisecond(ts).unwrap_or_default();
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
    let head = FrameFields::default().maybe(unread, |sheet, unread| sheet.hex("undecoded", unread));
    let stored = stored.into_iter().map(|reading| sheet(FrameFields::default(), reading));
    Ok(present.into_iter().fold(head, sheet).list("stored", stored))
}

pub(super) fn decode(bytes: &[u8], _: Hints) -> Option<Decoded> {
    Some(Decoded { likeness: Likeness::Plausible, outcome: Ok(explain(bytes)?) })
}
