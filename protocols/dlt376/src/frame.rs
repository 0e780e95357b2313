use metergate_text::text;

use crate::field::take;
use crate::{AddressWidth, TerminalAddress};

pub(crate) const START: u8 = 0x68;
const END: u8 = 0x16;
const EDITION_2005: u8 = 1;
/// `68 L L 68`.
pub(crate) const HEADER_LENGTH: usize = 6;

/// PW. The 2005 edition has only its first two bytes.
pub type Password = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// 1 for the 2005 edition, 2 for the later ones.
    pub protocol_id: u8,
    pub control: Control,
    pub terminal: TerminalAddress,
    pub width: AddressWidth,
    /// A3: the master's address above the group flag.
    pub master: u8,
    pub afn: Afn,
    pub sequence: Sequence,
    /// Identifiers and their units, without the fields below.
    pub data: Vec<u8>,
    pub password: Option<Password>,
    pub event_counters: Option<[u8; 2]>,
    pub time_label: Option<[u8; 6]>,
}

/// The application function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Afn(pub u8);

impl Afn {
    pub const CONFIRM: Self = Self(0x00);
    pub(crate) const RESET: Self = Self(0x01);
    pub const LINK_TEST: Self = Self(0x02);
    pub const SET_PARAMETERS: Self = Self(0x04);
    pub const CONTROL: Self = Self(0x05);
    pub const CONFIGURATION: Self = Self(0x09);
    pub const PARAMETERS: Self = Self(0x0A);
    pub const CURRENT_DATA: Self = Self(0x0C);
    pub const HISTORY: Self = Self(0x0D);
    pub const EVENTS: Self = Self(0x0E);
    pub const FORWARD: Self = Self(0x10);

    pub(crate) fn takes_password(self) -> bool {
        matches!(self.0, 0x01 | 0x04 | 0x05 | 0x06 | 0x0F | 0x10)
    }
}

/// The control byte. Its function code is not exposed: terminals disagree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control(pub u8);

impl Control {
    /// DIR.
    pub fn is_uplink(self) -> bool {
        self.0 & 0x80 != 0
    }

    /// PRM.
    pub fn starts_exchange(self) -> bool {
        self.0 & 0x40 != 0
    }

    /// ACD.
    fn has_event_counters(self) -> bool {
        self.is_uplink() && self.0 & 0x20 != 0
    }
}

/// The SEQ byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence(pub u8);

impl Sequence {
    pub(crate) const TIME_LABEL: u8 = 0x80;
    /// FIR and FIN.
    pub(crate) const SINGLE: u8 = 0x60;
    pub(crate) const CONFIRM: u8 = 0x10;

    /// FIR.
    pub fn is_first(self) -> bool {
        self.0 & 0x40 != 0
    }

    /// FIN.
    pub fn is_last(self) -> bool {
        self.0 & 0x20 != 0
    }

    /// CON.
    pub fn wants_confirm(self) -> bool {
        self.0 & Self::CONFIRM != 0
    }

    pub fn number(self) -> u8 {
        self.0 & 0x0F
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("{}", text!("the frame is cut short", "帧不完整"))]
    Incomplete,
    #[error("{}", text!("the start byte is not 68", "起始符不是 68"))]
    Start { offset: usize },
    #[error("{}", text!("the two lengths differ", "两个长度域不一致"))]
    LengthsDiffer,
    #[error("{}", text!("the protocol id is 0", "协议标识为 0"))]
    ProtocolId,
    #[error("{}", text!("the length leaves no room for the fields that the frame announces", "长度不足以容纳帧中声明的字段"))]
    Length,
    #[error("{}", text!("the last byte is not 16", "结束符不是 16"))]
    End { offset: usize },
    #[error("{}", text!("the checksum should be {expected:02X}", "校验码应为 {expected:02X}"))]
    Checksum { offset: usize, expected: u8 },
}

impl Frame {
    /// Whether the bytes begin with a header, and with a control byte that a terminal has sent.
    pub fn starts(bytes: &[u8]) -> bool {
        matches!(*bytes, [0x68, a, b, c, d, 0x68, control, ..] if (a, b) == (c, d) && Control(control).is_uplink())
    }

    /// The frame at the start of `bytes`, and how many bytes it takes.
    pub fn decode(bytes: &[u8], width: AddressWidth) -> Result<(Self, usize), FrameError> {
        let (protocol_id, length) = decode_header(bytes)?;
        let offset = HEADER_LENGTH + length;
        let Some([body @ .., sum, end]) = bytes.get(HEADER_LENGTH..offset + 2) else {
            return Err(FrameError::Incomplete);
        };
        if *end != END {
            return Err(FrameError::End { offset: offset + 1 });
        }
        if *sum != checksum(body) {
            return Err(FrameError::Checksum { offset, expected: checksum(body) });
        }
        Ok((Self::decode_body(body, protocol_id, width).ok_or(FrameError::Length)?, offset + 2))
    }

    fn decode_body(mut data: &[u8], protocol_id: u8, width: AddressWidth) -> Option<Self> {
        let [control, region @ ..] = take::<3>(&mut data)?;
        let number = padded(data.split_off(..width as usize)?);
        let [master, afn, sequence] = take(&mut data)?;
        let (control, afn) = (Control(control), Afn(afn));
        let mut take_last = |is_present: bool, length: usize| match is_present {
            true => data.split_off(data.len().checked_sub(length)?..).map(Some),
            false => Some(None),
        };
        let time_label = take_last(sequence & Sequence::TIME_LABEL != 0, 6)?.map(padded);
        let event_counters = take_last(control.has_event_counters(), 2)?.map(padded);
        let has_password = !control.is_uplink() && afn.takes_password();
        let password = take_last(has_password, password_length(protocol_id))?.map(padded);
        Some(Self {
            protocol_id,
            control,
            terminal: TerminalAddress {
                region: u16::from_le_bytes(region),
                number: u32::from_le_bytes(number),
            },
            width,
            master,
            afn,
            sequence: Sequence(sequence),
            data: data.to_vec(),
            password,
            event_counters,
            time_label,
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut body = vec![self.control.0];
        body.extend(self.terminal.region.to_le_bytes());
        body.extend(&self.terminal.number.to_le_bytes()[..self.width as usize]);
        body.extend([self.master, self.afn.0, self.sequence.0]);
        body.extend(&self.data);
        body.extend(self.password.iter().flatten().take(password_length(self.protocol_id)));
        body.extend(self.event_counters.iter().flatten());
        body.extend(self.time_label.iter().flatten());
        let [low, high] = ((body.len() as u16) << 2 | u16::from(self.protocol_id)).to_le_bytes();
        [&[START, low, high, low, high, START], &body[..], &[checksum(&body), END]].concat()
    }

    pub fn is_2005_edition(&self) -> bool {
        self.protocol_id == EDITION_2005
    }
}

/// The protocol id, and the length from the control byte to the end of the auxiliary fields.
pub(crate) fn decode_header(bytes: &[u8]) -> Result<(u8, usize), FrameError> {
    let is_wrong = |offset: &usize| bytes.get(*offset).is_some_and(|byte| *byte != START);
    if let Some(offset) = [0, HEADER_LENGTH - 1].into_iter().find(is_wrong) {
        return Err(FrameError::Start { offset });
    }
    match *bytes.first_chunk::<HEADER_LENGTH>().ok_or(FrameError::Incomplete)? {
        [_, low, high, again @ .., _] if [low, high] != again => Err(FrameError::LengthsDiffer),
        [_, low, ..] if low & 3 == 0 => Err(FrameError::ProtocolId),
        [_, low, high, ..] => Ok((low & 3, usize::from(u16::from_le_bytes([low, high]) >> 2))),
    }
}

fn password_length(protocol_id: u8) -> usize {
    if protocol_id == EDITION_2005 { 2 } else { size_of::<Password>() }
}

fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

fn checksum(body: &[u8]) -> u8 {
    body.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}
