//! The link layer's frame. Its header is low byte first, unlike the message in it.

use std::ops::Range;

use crc::{CRC_16_IBM_SDLC, Crc};
use metergate_text::text;

use crate::{Address, Server};

pub(crate) const START: u8 = 0x68;
const END: u8 = 0x16;
const WAKE_UP: [u8; 4] = [0xFE; 4];
const MAX_LENGTH: usize = 0x3FFF;
/// Added to each byte of a scrambled message.
pub(crate) const SCRAMBLE: u8 = 0x33;
static CHECK: Crc<u16> = Crc::<u16>::new(&CRC_16_IBM_SDLC);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control(pub u8);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub control: Control,
    pub server: Server,
    pub client: u8,
    /// Never scrambled here.
    pub payload: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("{}", text!("the frame is cut short", "报文不完整"))]
    Incomplete,
    #[error("{}", text!("expected 68", "应为 68"))]
    Start,
    #[error("{}", text!("no frame can have this length", "报文不可能是此长度"))]
    Length,
    #[error("{}", text!("the header's bytes give {expected:04X}", "按帧头计算应为 {expected:04X}", expected = .expected.swap_bytes()))]
    HeaderChecksum { offset: usize, expected: u16 },
    #[error("{}", text!("the bytes give {expected:04X}", "按报文计算应为 {expected:04X}", expected = .expected.swap_bytes()))]
    Checksum { offset: usize, expected: u16 },
    #[error("{}", text!("expected 16", "应为 16"))]
    End { offset: usize },
}

impl Control {
    pub const REQUEST: Self = Self(0x43);
    pub const LINK_TEST: Self = Self(0x81);
    const FROM_SERVER: u8 = 0x80;
    const CLIENT_BEGAN: u8 = 0x40;
    const FRAGMENT: u8 = 0x20;
    const SCRAMBLED: u8 = 0x08;

    pub fn is_from_server(self) -> bool {
        self.0 & Self::FROM_SERVER != 0
    }

    /// In a server's frame.
    pub fn answers_a_client(self) -> bool {
        self.0 & Self::CLIENT_BEGAN != 0
    }

    pub fn is_fragment(self) -> bool {
        self.0 & Self::FRAGMENT != 0
    }

    pub fn is_scrambled(self) -> bool {
        self.0 & Self::SCRAMBLED != 0
    }
}

impl Frame {
    /// With its length. Bytes may follow it.
    pub fn decode(bytes: &[u8]) -> Result<(Self, usize), FrameError> {
        let payload = payload_range(bytes)?;
        let (offset, length) = (payload.end, payload.end + 3);
        let bytes = bytes.get(..length).ok_or(FrameError::Incomplete)?;
        if bytes[length - 1] != END {
            return Err(FrameError::End { offset: length - 1 });
        }
        let expected = checksum(&bytes[..offset]);
        if bytes[offset..offset + 2] != expected.to_le_bytes() {
            return Err(FrameError::Checksum { offset, expected });
        }
        let (control, client_at) = (Control(bytes[3]), payload.start - 3);
        let digits = Vec::from_iter(bytes[5..client_at].iter().rev().copied());
        let address = Address::new(&digits).expect("the flags give 1 to 16 bytes");
        let added = if control.is_scrambled() { SCRAMBLE } else { 0 };
        let payload = bytes[payload].iter().map(|byte| byte.wrapping_sub(added)).collect();
        let server = Server::from_flags(bytes[4], address);
        Ok((Self { control, server, client: bytes[client_at], payload }, length))
    }

    /// Whether the bytes begin with a valid header.
    pub fn starts(bytes: &[u8]) -> bool {
        payload_range(bytes).is_ok()
    }

    pub fn starts_from_a_server(bytes: &[u8]) -> bool {
        Self::starts(bytes) && Control(bytes[3]).is_from_server()
    }

    pub fn encode(&self) -> Vec<u8> {
        let digits = self.server.address.bytes();
        let [low, high] = ((9 + digits.len() + self.payload.len()) as u16).to_le_bytes();
        let mut bytes = vec![START, low, high, self.control.0, self.server.flags()];
        bytes.extend(digits.iter().rev().chain([&self.client]));
        bytes.extend(checksum(&bytes).to_le_bytes());
        let added = if self.control.is_scrambled() { SCRAMBLE } else { 0 };
        bytes.extend(self.payload.iter().map(|byte| byte.wrapping_add(added)));
        bytes.extend(checksum(&bytes).to_le_bytes());
        bytes.push(END);
        bytes
    }

    /// As it goes on an RS-485 bus.
    pub fn encode_after_wake_up(&self) -> Vec<u8> {
        [&WAKE_UP[..], &self.encode()].concat()
    }

    pub fn request(server: Server, payload: Vec<u8>) -> Self {
        Self { control: Control::REQUEST, server, client: 0, payload }
    }

    /// From the other side, in the same exchange.
    #[must_use]
    pub fn answer(&self, payload: Vec<u8>) -> Self {
        let flags = (self.control.0 ^ Control::FROM_SERVER) & !Control::SCRAMBLED;
        Self { control: Control(flags & !Control::FRAGMENT), payload, ..*self }
    }

    pub(crate) fn answer_as_fragment(&self, payload: Vec<u8>) -> Self {
        let answer = self.answer(payload);
        Self { control: Control(answer.control.0 | Control::FRAGMENT), ..answer }
    }
}

/// Of a frame's bytes from its 68 on.
pub(crate) fn checksum(bytes: &[u8]) -> u16 {
    CHECK.checksum(&bytes[1..])
}

/// By the header alone, which has a checksum of its own.
pub(crate) fn payload_range(bytes: &[u8]) -> Result<Range<usize>, FrameError> {
    let (length, flags) = match *bytes {
        [START, low, high, _, flags, ..] => (usize::from(u16::from_le_bytes([low, high])), flags),
        [] | [START, ..] => return Err(FrameError::Incomplete),
        _ => return Err(FrameError::Start),
    };
    let offset = 7 + usize::from(flags & 0x0F);
    if !(offset + 3..=MAX_LENGTH).contains(&length) {
        return Err(FrameError::Length);
    }
    let found = bytes.get(offset..offset + 2).ok_or(FrameError::Incomplete)?;
    match checksum(&bytes[..offset]) {
        expected if found == expected.to_le_bytes() => Ok(offset + 2..length - 1),
        expected => Err(FrameError::HeaderChecksum { offset, expected }),
    }
}
