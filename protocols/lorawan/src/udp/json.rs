//! The JSON bodies of the datagrams.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use metergate_telemetry::{Number, Value};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::{DataRate, Eui, MAX_FRAME_BYTES, Message, Packet, Transmission};

/// The reference forwarder fetches at most this many at a time.
const MAX_PACKETS: usize = 255;
const MAX_ERROR_CHARS: usize = 32;

#[derive(Deserialize)]
struct Push<'a> {
    #[serde(borrow)]
    rxpk: Option<Vec<&'a RawValue>>,
    stat: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Crc {
    stat: i8,
}

/// An `rxpk` entry or a `txpk`.
#[derive(Deserialize)]
struct Entry {
    tmst: u32,
    freq: Value,
    datr: Value,
    size: Option<usize>,
    data: String,
    powe: Option<u8>,
    rssi: Option<Value>,
    lsnr: Option<Value>,
    rsig: Option<Vec<Antenna>>,
}

#[derive(Deserialize)]
struct Antenna {
    rssic: Option<Value>,
    lsnr: Option<Value>,
}

pub(super) fn read_push(radio: Eui, body: &[u8]) -> Option<Message> {
    let push: Push<'_> = serde_json::from_slice(trimmed(body)).ok()?;
    let entries = push.rxpk.unwrap_or_default();
    let (mut packets, mut corrupt) = (Vec::new(), 0);
    for entry in entries.iter().take(MAX_PACKETS) {
        match serde_json::from_str(entry.get()) {
            Ok(Crc { stat: 1 }) => packets.extend(read_packet(radio, entry.get())),
            Ok(_) => corrupt += 1,
            Err(_) => {}
        }
    }
    let (unreadable, has_statistics) =
        (entries.len() - packets.len() - corrupt, push.stat.is_some());
    Some(Message::PushData { radio, packets, corrupt, unreadable, has_statistics })
}

fn read_packet(radio: Eui, text: &str) -> Option<Packet> {
    let entry: Entry = serde_json::from_str(text).ok()?;
    let Transmission { tmst, frequency_hz, rate, frame, .. } = entry.transmission()?;
    let antennas = entry.rsig.iter().flatten().map(|it| (number(&it.rssic), number(&it.lsnr)));
    let (rssi, snr) = antennas
        .max_by_key(|(rssi, snr)| crate::gather::quality(*rssi, *snr))
        .unwrap_or((number(&entry.rssi), number(&entry.lsnr)));
    Some(Packet { radio, tmst, frequency_hz, rate, rssi, snr, frame })
}

pub(super) fn read_transmission(body: &[u8]) -> Option<Transmission> {
    #[derive(Deserialize)]
    struct Body {
        txpk: Entry,
    }
    serde_json::from_slice::<Body>(trimmed(body)).ok()?.txpk.transmission()
}

pub(super) fn read_tx_ack(radio: Eui, body: &[u8]) -> Option<Message> {
    let body: serde_json::Value = match trimmed(body) {
        [] => serde_json::Value::Null,
        body => serde_json::from_slice(body).ok()?,
    };
    let error = body["txpk_ack"]["error"].as_str().filter(|it| !matches!(*it, "" | "NONE"));
    // It goes into the log, and anyone can send one.
    let printable = |text: &str| {
        text.chars().filter(char::is_ascii_graphic).take(MAX_ERROR_CHARS).collect::<String>()
    };
    Some(Message::TxAck { radio, error: error.map(printable) })
}

impl Entry {
    fn transmission(&self) -> Option<Transmission> {
        let whole = |value: &Value, exponent| match value {
            Value::Number(it) => it.rounded_quotient(Number::new(1, exponent))?.try_into().ok(),
            _ => None,
        };
        let rate = match &self.datr {
            Value::Text(text) => DataRate::parse_lora(text)?,
            other => DataRate::Fsk { bits_per_second: whole(other, 0)? },
        };
        let frame = BASE64.decode(&self.data).ok()?;
        if frame.len() > MAX_FRAME_BYTES || self.size.is_some_and(|size| size != frame.len()) {
            return None;
        }
        let (frequency_hz, power_dbm) = (whole(&self.freq, -6)?, self.powe.unwrap_or(0));
        Some(Transmission { tmst: self.tmst, frequency_hz, rate, power_dbm, frame })
    }
}

fn number(value: &Option<Value>) -> Option<Number> {
    value.as_ref()?.number()
}

/// Forwarders written in C may send the end of their string too.
fn trimmed(body: &[u8]) -> &[u8] {
    body.strip_suffix(&[0]).unwrap_or(body)
}

pub(super) fn push(packets: &[Packet]) -> String {
    let entry = |packet: &Packet| {
        let signal: String = [("rssi", packet.rssi), ("lsnr", packet.snr)]
            .iter()
            .filter_map(|(name, number)| Some(format!(r#""{name}":{},"#, (*number)?)))
            .collect();
        let common = common(packet.tmst, packet.frequency_hz, packet.rate, &packet.frame);
        format!(r#"{{"chan":0,"stat":1,{signal}{common}}}"#)
    };
    format!(r#"{{"rxpk":[{}]}}"#, packets.iter().map(entry).collect::<Vec<_>>().join(","))
}

/// Devices listen with inverted polarity, and expect no CRC.
pub(super) fn transmission(transmission: &Transmission) -> String {
    let Transmission { tmst, frequency_hz, rate, power_dbm, frame } = transmission;
    let common = common(*tmst, *frequency_hz, *rate, frame);
    format!(r#"{{"txpk":{{"imme":false,"powe":{power_dbm},"ipol":true,"ncrc":true,{common}}}}}"#)
}

pub(super) fn tx_ack(error: Option<&str>) -> String {
    json!({ "txpk_ack": { "error": error.unwrap_or("NONE") } }).to_string()
}

fn common(tmst: u32, frequency_hz: u32, rate: DataRate, frame: &[u8]) -> String {
    let modulation = match rate {
        DataRate::Lora { .. } => format!(r#""modu":"LORA","datr":"{rate}","codr":"4/5""#),
        DataRate::Fsk { bits_per_second } => format!(r#""modu":"FSK","datr":{bits_per_second}"#),
    };
    let (mhz, size, data) =
        (Number::new(frequency_hz.into(), -6), frame.len(), BASE64.encode(frame));
    format!(r#""tmst":{tmst},"freq":{mhz},"rfch":0,{modulation},"size":{size},"data":"{data}""#)
}
