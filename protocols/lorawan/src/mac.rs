//! MAC commands: an id and a body whose size only the id tells.

use metergate_telemetry::Number;

use crate::{DataRate, Reception};

const LINK_CHECK: u8 = 0x02;
const DEVICE_TIME: u8 = 0x0D;
/// The GPS epoch in Unix time, less the 18 leap seconds since.
const GPS_OFFSET_MS: i64 = (315_964_800 - 18) * 1000;

/// The id, then the name and body size in an uplink and in a downlink.
const COMMANDS: [(u8, [(&str, usize); 2]); 13] = [
    (LINK_CHECK, [("LinkCheckReq", 0), ("LinkCheckAns", 2)]),
    (0x03, [("LinkADRAns", 1), ("LinkADRReq", 4)]),
    (0x04, [("DutyCycleAns", 0), ("DutyCycleReq", 1)]),
    (0x05, [("RXParamSetupAns", 1), ("RXParamSetupReq", 4)]),
    (0x06, [("DevStatusAns", 2), ("DevStatusReq", 0)]),
    (0x07, [("NewChannelAns", 1), ("NewChannelReq", 5)]),
    (0x08, [("RXTimingSetupAns", 0), ("RXTimingSetupReq", 1)]),
    (0x09, [("TxParamSetupAns", 0), ("TxParamSetupReq", 1)]),
    (0x0A, [("DlChannelAns", 1), ("DlChannelReq", 4)]),
    (DEVICE_TIME, [("DeviceTimeReq", 0), ("DeviceTimeAns", 5)]),
    (0x10, [("PingSlotInfoReq", 1), ("PingSlotInfoAns", 0)]),
    (0x11, [("PingSlotChannelAns", 1), ("PingSlotChannelReq", 4)]),
    (0x13, [("BeaconFreqAns", 1), ("BeaconFreqReq", 3)]),
];

pub(crate) struct Command<'a> {
    id: u8,
    pub(crate) name: &'static str,
    pub(crate) body: &'a [u8],
}

/// The commands up to the first unknown or cut one, and the bytes from there on.
pub(crate) fn split(mut bytes: &[u8], is_uplink: bool) -> (Vec<Command<'_>>, &[u8]) {
    let mut commands = Vec::new();
    while let Some((&id, rest)) = bytes.split_first()
        && let Some((_, forms)) = COMMANDS.iter().find(|(known, _)| *known == id)
        && let (name, size) = forms[usize::from(!is_uplink)]
        && let Some((body, rest)) = rest.split_at_checked(size)
    {
        commands.push(Command { id, name, body });
        bytes = rest;
    }
    (commands, bytes)
}

/// One answer for each kind of request, however often it was made, so they always fit FOpts.
pub(crate) fn answers(requests: &[u8], reception: &Reception, unix_ms: Option<i64>) -> Vec<u8> {
    let (commands, _) = split(requests, true);
    let is_asked = |id| commands.iter().any(|command| command.id == id);
    let mut answers = Vec::new();
    if is_asked(LINK_CHECK) {
        let margin = margin_db(reception.packet.snr, reception.packet.rate);
        answers.extend([LINK_CHECK, margin.unwrap_or(0), reception.radios]);
    }
    if is_asked(DEVICE_TIME)
        && let Some(gps_ms) = unix_ms.and_then(|now| now.checked_sub(GPS_OFFSET_MS))
        && let Ok(seconds) = u32::try_from(gps_ms.div_euclid(1000))
    {
        answers.push(DEVICE_TIME);
        answers.extend(seconds.to_le_bytes());
        answers.push((gps_ms % 1000 * 256 / 1000) as u8);
    }
    answers
}

/// Above the weakest signal that can be demodulated: -7.5 dB at SF7, and 2.5 dB less for each step.
fn margin_db(snr: Option<Number>, rate: DataRate) -> Option<u8> {
    let DataRate::Lora { spreading, .. } = rate else { return None };
    let tenths = snr?.rounded_quotient(Number::new(1, -1))?;
    let margin = tenths.checked_add(25 * (i128::from(spreading) - 4))? / 10;
    Some(margin.clamp(0, 254) as u8)
}
