//! Version 2 of the packet forwarder's protocol, for either end.

mod json;

use metergate_text::text;

use crate::{Eui, Packet, Transmission};

/// The most that UDP carries, and so the size of the buffer to receive into.
pub const MAX_DATAGRAM_BYTES: usize = 65_535;
const VERSION: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datagram {
    /// Chosen by the sender, and repeated in the acknowledgement.
    pub token: u16,
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    PushData {
        radio: Eui,
        packets: Vec<Packet>,
        /// Entries with a bad CRC, which is mostly noise.
        corrupt: usize,
        /// Entries that could not be read, or were over the limit.
        unreadable: usize,
        has_statistics: bool,
    },
    PushAck,
    /// Its source address is where this radio takes a `PullResp`.
    PullData {
        radio: Eui,
    },
    PullAck,
    PullResp(Transmission),
    /// `error` is why the radio will not transmit, such as `TOO_LATE`.
    TxAck {
        radio: Eui,
        error: Option<String>,
    },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DatagramError {
    #[error("{}", text!("a datagram of this type cannot have {_0} bytes", "此类数据报不可能是 {_0} 字节"))]
    Length(usize),
    #[error("{}", text!("it has protocol version {_0}, and only 2 is served", "协议版本为 {_0}，仅支持版本 2"))]
    Version(u8),
    #[error("{}", text!("{_0:02X} is not a datagram type", "{_0:02X} 不是有效的数据报类型"))]
    Type(u8),
    #[error("{}", text!("its JSON is not valid, or lacks a field", "其 JSON 无效或缺少字段"))]
    Json,
}

impl Datagram {
    pub fn decode(bytes: &[u8]) -> Result<Self, DatagramError> {
        let wrong_length = || DatagramError::Length(bytes.len());
        let (&[version, high, low, kind], rest) = bytes
            .split_first_chunk()
            .filter(|_| bytes.len() <= MAX_DATAGRAM_BYTES)
            .ok_or_else(wrong_length)?;
        if version != VERSION {
            return Err(DatagramError::Version(version));
        }
        let addressed = rest
            .split_first_chunk()
            .map(|(radio, body)| (Eui(u64::from_be_bytes(*radio)), body))
            .ok_or_else(wrong_length);
        let message = match kind {
            0 => addressed.map(|(radio, body)| json::read_push(radio, body))?,
            1 => Some(Message::PushAck),
            2 => Some(Message::PullData { radio: addressed?.0 }),
            3 => json::read_transmission(rest).map(Message::PullResp),
            4 => Some(Message::PullAck),
            5 => addressed.map(|(radio, body)| json::read_tx_ack(radio, body))?,
            _ => return Err(DatagramError::Type(kind)),
        };
        let message = message.ok_or(DatagramError::Json)?;
        Ok(Self { token: u16::from_be_bytes([high, low]), message })
    }

    pub fn encode(&self) -> Vec<u8> {
        let (kind, radio, body) = match &self.message {
            Message::PushData { radio, packets, .. } => (0, Some(radio), json::push(packets)),
            Message::PushAck => (1, None, String::new()),
            Message::PullData { radio } => (2, Some(radio), String::new()),
            Message::PullResp(transmission) => (3, None, json::transmission(transmission)),
            Message::PullAck => (4, None, String::new()),
            Message::TxAck { radio, error } => (5, Some(radio), json::tx_ack(error.as_deref())),
        };
        let [high, low] = self.token.to_be_bytes();
        let mut bytes = vec![VERSION, high, low, kind];
        bytes.extend(radio.iter().flat_map(|radio| radio.0.to_be_bytes()));
        bytes.extend(body.bytes());
        bytes
    }

    /// What a server sends back at once, to the address that this came from.
    pub fn acknowledgement(&self) -> Option<Vec<u8>> {
        let message = match self.message {
            Message::PushData { .. } => Message::PushAck,
            Message::PullData { .. } => Message::PullAck,
            _ => return None,
        };
        Some(Self { token: self.token, message }.encode())
    }
}

impl Message {
    /// A forwarder's report of one packet.
    pub fn push(packet: Packet) -> Self {
        let (radio, packets) = (packet.radio, vec![packet]);
        Self::PushData { radio, packets, corrupt: 0, unreadable: 0, has_statistics: false }
    }
}

#[cfg(test)]
mod tests {
    use metergate_telemetry::Number;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::DataRate;

    fn decode(kind: u8, body: &str) -> Result<Message, DatagramError> {
        let bytes = [&[2, 0, 0, kind], &[0; 8][..], body.as_bytes()].concat();
        Datagram::decode(&bytes).map(|datagram| datagram.message)
    }

    #[test]
    fn one_odd_entry_does_not_cost_the_others() {
        let fsk = r#"{"tmst":0,"freq":868.8,"stat":1,"datr":50000,"rssi":-70,"data":"qg"}"#;
        let cut = r#"{"tmst":0,"freq":868.8,"stat":1,"datr":50000,"size":2,"data":"qg"}"#;
        let body = format!(r#"{{"rxpk":[7,{{"stat":-1}},{cut},{fsk}],"stat":{{"ackr":null}}}}"#);
        let Ok(Message::PushData { packets, corrupt: 1, unreadable: 2, .. }) = decode(0, &body)
        else {
            panic!("{:?}", decode(0, &body));
        };
        assert_eq!(packets[0].rate, DataRate::Fsk { bits_per_second: 50_000 });
        assert_eq!((packets[0].snr, &packets[0].frame[..]), (None, &[0xAA][..]));
    }

    #[test]
    fn a_radio_has_many_ways_to_agree() {
        for body in [
            "",
            "{\"txpk_ack\":{}}\0",
            r#"{"txpk_ack":{"error":""}}"#,
            r#"{"txpk_ack":{"warn":"TX_POWER","value":14}}"#,
        ] {
            assert_eq!(decode(5, body), Ok(Message::TxAck { radio: Eui(0), error: None }));
        }
        assert_eq!(decode(5, "{"), Err(DatagramError::Json));
    }

    #[test]
    fn a_transmission_has_all_that_the_forwarder_insists_on() {
        let rate = DataRate::lora(12, 125);
        let transmission = Transmission {
            tmst: 0,
            frequency_hz: 869_525_000,
            rate,
            power_dbm: 27,
            frame: vec![1],
        };
        let bytes = Datagram { token: 0x1234, message: Message::PullResp(transmission) }.encode();
        assert_eq!(bytes[..4], [2, 0x12, 0x34, 3]);
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&bytes[4..]).unwrap(),
            serde_json::json!({"txpk": {
                "imme": false, "tmst": 0, "freq": 869.525, "rfch": 0, "powe": 27, "modu": "LORA",
                "datr": "SF12BW125", "codr": "4/5", "ipol": true, "ncrc": true, "size": 1,
                "data": "AQ==",
            }})
        );
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn every_message_reads_back(
            token: u16, radio: u64, tmst: u32, frequency_hz: u32, tenths: i16,
            frame in vec(any::<u8>(), 0..=255),
        ) {
            let (radio, rate) = (Eui(radio), DataRate::lora(9, 125));
            let (rssi, snr) = (Some(Number::integer(-80)), Some(Number::new(tenths.into(), -1)));
            let packet = Packet { radio, tmst, frequency_hz, rate, rssi, snr, frame: frame.clone() };
            for message in [
                Message::push(packet),
                Message::PullData { radio },
                Message::PullResp(Transmission { tmst, frequency_hz, rate, power_dbm: 14, frame }),
                Message::TxAck { radio, error: Some("TOO_LATE".into()) },
            ] {
                let datagram = Datagram { token, message };
                let bytes = datagram.encode();
                prop_assert!(Datagram::decode(&bytes[..bytes.len() - 1]).is_err());
                prop_assert_eq!(Datagram::decode(&bytes), Ok(datagram));
            }
        }
    }
}
