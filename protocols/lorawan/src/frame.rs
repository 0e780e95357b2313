//! PHY payloads. Decoding needs no key; checking the MIC and decrypting are steps of their own.

use metergate_text::text;

use crate::crypto::{Block, Mic, SessionKeys, same_mic};
use crate::{DevAddr, JoinRequest, Key};

/// A LoRa packet gives its length in one byte.
pub const MAX_FRAME_BYTES: usize = 255;
/// What is left of that for the application.
pub const MAX_PAYLOAD_BYTES: usize = 242;

pub(crate) const JOIN_REQUEST: u8 = 0x00;
pub(crate) const JOIN_ACCEPT: u8 = 0x20;
const UNCONFIRMED_UP: u8 = 0x40;
const UNCONFIRMED_DOWN: u8 = 0x60;
const CONFIRMED_UP: u8 = 0x80;
const CONFIRMED_DOWN: u8 = 0xA0;

// Bits of FCtrl.
pub(crate) const ADR: u8 = 0x80;
pub(crate) const ADR_ACK_REQ: u8 = 0x40;
pub(crate) const ACK: u8 = 0x20;
pub(crate) const PENDING: u8 = 0x10;
const OPTIONS_LENGTH: u8 = 0x0F;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    JoinRequest(JoinRequest),
    /// The bytes after the header, all of them encrypted.
    JoinAccept(Vec<u8>),
    Data(DataFrame),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataFrame {
    pub is_uplink: bool,
    pub is_confirmed: bool,
    pub dev_addr: DevAddr,
    /// The high half of FCtrl.
    pub(crate) flags: u8,
    /// The low 16 bits, which are all that travel.
    pub(crate) counter: u16,
    pub(crate) options: Vec<u8>,
    pub(crate) port: Option<u8>,
    pub(crate) ciphertext: Vec<u8>,
    pub(crate) mic: Mic,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("{}", text!("{_0:02X} does not begin a LoRaWAN 1.0 frame", "{_0:02X} 不是 LoRaWAN 1.0 的帧头"))]
    Header(u8),
    #[error("{}", text!("a LoRaWAN frame of this type cannot have {_0} bytes", "此类 LoRaWAN 帧不可能是 {_0} 字节"))]
    Length(usize),
    #[error("{}", text!("it has MAC commands both in its options and on port 0", "帧选项和端口 0 中同时带有 MAC 命令"))]
    CommandsTwice,
    #[error("{}", text!("it looks like a damaged DL/T 645 or 376.1 frame", "看起来是损坏的 DL/T 645 或 376.1 帧"))]
    MeterFrame,
}

impl Frame {
    pub fn decode(bytes: &[u8]) -> Result<Self, FrameError> {
        let wrong_length = FrameError::Length(bytes.len());
        match bytes {
            _ if bytes.len() > MAX_FRAME_BYTES => Err(wrong_length),
            [JOIN_REQUEST, rest @ ..] => {
                JoinRequest::decode(rest).map(Self::JoinRequest).ok_or(wrong_length)
            }
            [JOIN_ACCEPT, rest @ ..] if matches!(rest.len(), 16 | 32) => {
                Ok(Self::JoinAccept(rest.to_vec()))
            }
            [] | [JOIN_ACCEPT, ..] => Err(wrong_length),
            [UNCONFIRMED_UP | UNCONFIRMED_DOWN | CONFIRMED_UP | CONFIRMED_DOWN, ..] => {
                let frame = DataFrame::decode(bytes).ok_or(wrong_length)?;
                if frame.port == Some(0) && !frame.options.is_empty() {
                    return Err(FrameError::CommandsTwice);
                }
                Ok(Self::Data(frame))
            }
            [header, ..] => Err(FrameError::Header(*header)),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::JoinRequest(request) => request.encode(),
            Self::JoinAccept(rest) => [&[JOIN_ACCEPT], &rest[..]].concat(),
            Self::Data(frame) => frame.encode(),
        }
    }
}

impl DataFrame {
    /// Unconfirmed and empty, to be filled in and then sealed.
    pub(crate) fn new(is_uplink: bool, dev_addr: DevAddr) -> Self {
        Self {
            is_uplink,
            is_confirmed: false,
            dev_addr,
            flags: 0,
            counter: 0,
            options: Vec::new(),
            port: None,
            ciphertext: Vec::new(),
            mic: [0; 4],
        }
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (rest, &mic) = bytes.split_last_chunk()?;
        let (&[header, a, b, c, d, control, low, high], rest) = rest.split_first_chunk()?;
        let (options, rest) = rest.split_at_checked((control & OPTIONS_LENGTH).into())?;
        Some(Self {
            is_uplink: matches!(header, UNCONFIRMED_UP | CONFIRMED_UP),
            is_confirmed: matches!(header, CONFIRMED_UP | CONFIRMED_DOWN),
            dev_addr: DevAddr(u32::from_le_bytes([a, b, c, d])),
            flags: control & !OPTIONS_LENGTH,
            counter: u16::from_le_bytes([low, high]),
            options: options.to_vec(),
            port: rest.first().copied(),
            ciphertext: rest.get(1..).unwrap_or_default().to_vec(),
            mic,
        })
    }

    fn encode(&self) -> Vec<u8> {
        [&self.signed_part()[..], &self.mic].concat()
    }

    fn signed_part(&self) -> Vec<u8> {
        let mut bytes = vec![match (self.is_uplink, self.is_confirmed) {
            (true, false) => UNCONFIRMED_UP,
            (false, false) => UNCONFIRMED_DOWN,
            (true, true) => CONFIRMED_UP,
            (false, true) => CONFIRMED_DOWN,
        }];
        bytes.extend(self.dev_addr.0.to_le_bytes());
        bytes.push(self.flags | self.options.len() as u8);
        bytes.extend(self.counter.to_le_bytes());
        bytes.extend(&self.options);
        bytes.extend(self.port);
        bytes.extend(&self.ciphertext);
        bytes
    }

    pub(crate) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The lowest whole counter, from `last` up, that ends in the bits that travelled.
    pub(crate) fn counter_from(&self, last: Option<u32>) -> Option<u32> {
        let last = last.unwrap_or(0);
        last.checked_add(self.counter.wrapping_sub(last as u16).into())
    }

    pub(crate) fn is_signed(&self, network_key: &Key, counter: u32) -> bool {
        same_mic(self.mic, self.expected_mic(network_key, counter))
    }

    pub(crate) fn plaintext(&self, keys: &SessionKeys, counter: u32) -> Vec<u8> {
        self.ciphered(keys, counter, &self.ciphertext)
    }

    /// The finished frame, with `plaintext` encrypted.
    pub(crate) fn seal(mut self, keys: &SessionKeys, counter: u32, plaintext: &[u8]) -> Vec<u8> {
        self.counter = counter as u16;
        self.ciphertext = self.ciphered(keys, counter, plaintext);
        self.mic = self.expected_mic(&keys.network, counter);
        self.encode()
    }

    fn expected_mic(&self, network_key: &Key, counter: u32) -> Mic {
        let signed = self.signed_part();
        network_key.mic(&[&self.block(0x49, counter, signed.len() as u8), &signed])
    }

    fn ciphered(&self, keys: &SessionKeys, counter: u32, bytes: &[u8]) -> Vec<u8> {
        let key = if self.port == Some(0) { &keys.network } else { &keys.application };
        let stream = (1..=u8::MAX).flat_map(|index| key.encrypt(self.block(0x01, counter, index)));
        bytes.iter().zip(stream).map(|(byte, mask)| byte ^ mask).collect()
    }

    fn block(&self, tag: u8, counter: u32, last: u8) -> Block {
        let mut block = [0; 16];
        block[0] = tag;
        block[5] = u8::from(!self.is_uplink);
        block[6..10].copy_from_slice(&self.dev_addr.0.to_le_bytes());
        block[10..14].copy_from_slice(&counter.to_le_bytes());
        block[15] = last;
        block
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_fault_is_named() {
        for (text, error) in [
            ("", FrameError::Length(0)),
            ("4104030201000000aabbccdd", FrameError::Header(0x41)),
            ("e004030201000000aabbccdd", FrameError::Header(0xE0)),
            ("4004030201010000aabbccdd", FrameError::Length(12)),
            ("2004030201000000aabbccdd", FrameError::Length(12)),
            ("40040302010100000200aabbccdd", FrameError::CommandsTwice),
        ] {
            assert_eq!(Frame::decode(&hex::decode(text).unwrap()), Err(error), "{text}");
        }
        assert_eq!(Frame::decode(&[0x40; 256]), Err(FrameError::Length(256)));
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn what_decodes_encodes_to_the_same_bytes(kind in 0u8..8, rest in vec(any::<u8>(), 0..40)) {
            let bytes = [&[kind << 5], &rest[..]].concat();
            if let Ok(frame) = Frame::decode(&bytes) {
                prop_assert_eq!(frame.encode(), bytes);
            }
        }

        #[test]
        fn a_sealed_frame_opens_from_any_recent_counter(
            counter: u32, behind: u16, port: u8, plaintext in vec(any::<u8>(), 0..=MAX_PAYLOAD_BYTES),
        ) {
            let keys = SessionKeys { network: Key::new([1; 16]), application: Key::new([2; 16]) };
            let frame = DataFrame { port: Some(port), ..DataFrame::new(true, DevAddr(7)) };
            let frame = DataFrame::decode(&frame.seal(&keys, counter, &plaintext)).unwrap();
            let last = counter.saturating_sub(behind.into());
            prop_assert_eq!(frame.counter_from(Some(last)), Some(counter));
            prop_assert!(frame.is_signed(&keys.network, counter));
            prop_assert!(!frame.is_signed(&keys.network, counter ^ 0x1_0000));
            prop_assert_eq!(frame.plaintext(&keys, counter), plaintext);
        }
    }
}
