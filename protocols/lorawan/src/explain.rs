//! What can be said of a frame without its keys.

use metergate_telemetry::{Number, Value, Values};

use crate::frame::{ACK, ADR, ADR_ACK_REQ, PENDING};
use crate::{DataFrame, Frame, FrameError, mac};

/// How far in a meter frame's start bytes can lie, after its wake-up bytes and a little noise.
const METER_HEADER_BYTES: usize = 16;

impl Frame {
    /// As [`Frame::decode`], for bytes of unknown origin. Only a key proves a frame to be LoRaWAN,
    /// so this also refuses about one true frame in 1,400 that has a meter frame's marks by chance.
    pub fn recognise(bytes: &[u8]) -> Result<Self, FrameError> {
        let frame = Self::decode(bytes)?;
        if resembles_meter_frame(bytes) { Err(FrameError::MeterFrame) } else { Ok(frame) }
    }

    /// Its name in the standard, in snake case.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::JoinRequest(_) => "join_request",
            Self::JoinAccept(_) => "join_accept",
            Self::Data(frame) => match (frame.is_confirmed, frame.is_uplink) {
                (false, true) => "unconfirmed_up",
                (false, false) => "unconfirmed_down",
                (true, true) => "confirmed_up",
                (true, false) => "confirmed_down",
            },
        }
    }

    /// In the order of the wire. `fcnt` is the low 16 bits of the counter.
    pub fn fields(&self) -> Values {
        let fields = match self {
            Self::JoinRequest(request) => vec![
                ("join_eui", Value::Text(request.join_eui.to_string())),
                ("dev_eui", Value::Text(request.dev_eui.to_string())),
                ("dev_nonce", integer(request.dev_nonce)),
                ("mic", bytes(&request.mic)),
            ],
            Self::JoinAccept(sealed) => vec![("encrypted", bytes(sealed))],
            Self::Data(frame) => data_fields(frame),
        };
        Values(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

fn data_fields(frame: &DataFrame) -> Vec<(&'static str, Value)> {
    let third = if frame.is_uplink { ("adr_ack_req", ADR_ACK_REQ) } else { ("pending", PENDING) };
    let mut fields = vec![("dev_addr", Value::Text(frame.dev_addr.to_string()))];
    for (name, flag) in [("adr", ADR), ("ack", ACK), third] {
        fields.push((name, Value::Bool(frame.has(flag))));
    }
    fields.push(("fcnt", integer(frame.counter)));
    if !frame.options.is_empty() {
        let (commands, unknown) = mac::split(&frame.options, frame.is_uplink);
        let named = commands.iter().map(|it| format!("{} {}", it.name, hex::encode(it.body)));
        let mut words: Vec<_> = named.map(|text| text.trim_end().to_owned()).collect();
        words.extend((!unknown.is_empty()).then(|| format!("unknown {}", hex::encode(unknown))));
        fields.push(("fopts", bytes(&frame.options)));
        fields.push(("mac_commands", Value::Text(words.join(", "))));
    }
    if let Some(port) = frame.port {
        fields.extend([("fport", integer(port.into())), ("encrypted", bytes(&frame.ciphertext))]);
    }
    fields.push(("mic", bytes(&frame.mic)));
    fields
}

fn integer(number: u16) -> Value {
    Value::Number(Number::integer(number.into()))
}

fn bytes(bytes: &[u8]) -> Value {
    Value::Text(hex::encode(bytes))
}

/// Such a frame has two start bytes and an end byte. Any two of those marks give it away, as do
/// its wake-up bytes and the doubled length of 376.1.
fn resembles_meter_frame(bytes: &[u8]) -> bool {
    let head = bytes.get(..METER_HEADER_BYTES).unwrap_or(bytes);
    let mut starts = (0..head.len()).filter(|at| head[*at] == 0x68);
    starts.any(|at| {
        bytes.ends_with(&[0x16])
            || [5, 7].iter().any(|apart| bytes.get(at + apart) == Some(&0x68))
            || matches!(head[..at], [.., 0xFE, 0xFE])
            || matches!(head[..at], [.., a, b, c, d] if (a, b) == (c, d) && a & 3 != 0)
    })
}
