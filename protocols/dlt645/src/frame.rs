use crate::Refusal;
use crate::change::RELAY;
use jiff::civil::DateTime;
use metergate_text::text;

use crate::{Address, DataId, Edition, bcd};

const WAKE_UP: u8 = 0xFE;
pub(crate) const START: u8 = 0x68;
const END: u8 = 0x16;
/// Added to every data byte on the wire.
pub(crate) const OFFSET: u8 = 0x33;
pub(crate) const SECOND_START_AT: usize = 7;
pub(crate) const HEADER_LENGTH: usize = 10;

const REPLY: u8 = 0x80;
const ERROR: u8 = 0x40;
const MORE: u8 = 0x20;
const BROADCAST_TIME: u8 = 0x08;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub address: Address,
    pub control: u8,
    /// Without the wire's offset. At most 255 bytes.
    pub data: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("{}", text!("the frame is cut short", "帧不完整"))]
    Incomplete,
    #[error("{}", text!("the start byte is not 68", "起始符不是 68"))]
    Start { offset: usize },
    #[error("{}", text!("the checksum should be {expected:02X}", "校验码应为 {expected:02X}"))]
    Checksum { offset: usize, expected: u8 },
    #[error("{}", text!("the last byte is not 16", "结束符不是 16"))]
    End { offset: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Read(Edition),
    ReadNext(Edition),
    ReadAddress,
    BroadcastTime,
    /// One that changes the meter, or is not known.
    Other(u8),
}

/// What a frame's data says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// `number` counts the follow-up frames of the 2007 edition.
    Request {
        id: DataId,
        number: Option<u8>,
    },
    Reply {
        id: DataId,
        number: Option<u8>,
        value: &'a [u8],
    },
    Refusal(Refusal),
    Address(Address),
    Time(Option<DateTime>),
    Other,
}

/// A frame that changes nothing, and so may be sent again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read(Frame);

impl Read {
    /// With `number` above 0, the request for that follow-up frame.
    pub fn new(address: Address, id: DataId, number: u8) -> Self {
        let is_2007 = id.edition == Edition::Y2007;
        let control = if is_2007 { 0x11 } else { 0x01 } + u8::from(number > 0);
        let number = Some(number).filter(|number| is_2007 && *number > 0);
        Self(Frame { address, control, data: id.to_wire().into_iter().chain(number).collect() })
    }
}

impl std::ops::Deref for Read {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.0
    }
}

impl Frame {
    /// Every meter on the bus hears it, and none answers. `None` outside the years 2000 to 2099.
    pub fn broadcast_time(time: DateTime) -> Option<Self> {
        let data = bcd::encode_time(time)?.to_vec();
        Some(Self { address: Address::BROADCAST, control: BROADCAST_TIME, data })
    }

    /// The frame at the start of `bytes`, which has no wake-up bytes, and how long it is.
    pub fn decode(bytes: &[u8]) -> Result<(Self, usize), FrameError> {
        let is_wrong = |offset: &usize| bytes.get(*offset).is_some_and(|byte| *byte != START);
        if let Some(offset) = [0, SECOND_START_AT].into_iter().find(is_wrong) {
            return Err(FrameError::Start { offset });
        }
        let &[_, ref address @ .., _, control, length] =
            bytes.first_chunk::<HEADER_LENGTH>().ok_or(FrameError::Incomplete)?;
        let offset = HEADER_LENGTH + usize::from(length);
        let Some([body @ .., sum, end]) = bytes.get(..offset + 2) else {
            return Err(FrameError::Incomplete);
        };
        if *end != END {
            return Err(FrameError::End { offset: offset + 1 });
        }
        if *sum != checksum(body) {
            return Err(FrameError::Checksum { offset, expected: checksum(body) });
        }
        let data = body[HEADER_LENGTH..].iter().map(|byte| byte.wrapping_sub(OFFSET)).collect();
        Ok((Self { address: Address(*address), control, data }, offset + 2))
    }

    /// With four wake-up bytes in front.
    pub fn encode(&self) -> Vec<u8> {
        let header = [&[START][..], &self.address.0, &[START, self.control, self.data.len() as u8]];
        let mut body = header.concat();
        body.extend(self.data.iter().map(|byte| byte.wrapping_add(OFFSET)));
        [&[WAKE_UP; 4], &body[..], &[checksum(&body), END]].concat()
    }

    pub fn is_reply(&self) -> bool {
        self.control & REPLY != 0
    }

    pub fn is_refusal(&self) -> bool {
        self.is_reply() && self.control & ERROR != 0
    }

    pub fn has_more(&self) -> bool {
        self.control & MORE != 0
    }

    pub fn function(&self) -> Function {
        match self.control & 0x1F {
            0x01 => Function::Read(Edition::Y1997),
            0x02 => Function::ReadNext(Edition::Y1997),
            0x11 => Function::Read(Edition::Y2007),
            0x12 => Function::ReadNext(Edition::Y2007),
            0x13 => Function::ReadAddress,
            BROADCAST_TIME => Function::BroadcastTime,
            other => Function::Other(other),
        }
    }

    pub fn message(&self) -> Message<'_> {
        let data = &self.data[..];
        let message = match (self.function(), data) {
            (_, [error]) if self.is_refusal() => Some(Message::Refusal(Refusal::Byte(*error))),
            (Function::Other(RELAY), [low, high]) if self.is_refusal() => {
                Some(Message::Refusal(Refusal::Word(u16::from_le_bytes([*low, *high]))))
            }
            _ if self.control & ERROR != 0 => None,
            (Function::ReadNext(Edition::Y2007), [data @ .., number]) => {
                self.reading(Edition::Y2007, data, Some(*number))
            }
            (Function::Read(edition) | Function::ReadNext(edition), _) => {
                self.reading(edition, data, None)
            }
            (Function::ReadAddress, _) => data.try_into().ok().map(Address).map(Message::Address),
            (Function::BroadcastTime, _) => {
                data.try_into().ok().map(bcd::second_time).map(Message::Time)
            }
            (Function::Other(_), _) => None,
        };
        message.unwrap_or(Message::Other)
    }

    fn reading<'a>(
        &self,
        edition: Edition,
        data: &'a [u8],
        number: Option<u8>,
    ) -> Option<Message<'a>> {
        let (id, value) = DataId::split(edition, data)?;
        Some(match self.is_reply() {
            true => Message::Reply { id, number, value },
            false => Message::Request { id, number },
        })
    }

    /// Whether this is from the meter that `request` went to, about what it asked.
    pub fn answers(&self, request: &Self) -> bool {
        let same_subject = match (self.message(), request.message()) {
            (Message::Reply { id, number, .. }, asked) => asked == Message::Request { id, number },
            (reply, _) => matches!(reply, Message::Refusal(_)),
        };
        same_subject
            && self.function() == request.function()
            && request.address.covers(self.address)
    }
}

pub(crate) fn checksum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}
