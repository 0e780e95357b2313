pub use metergate_dlt645::FrameError;

use crate::{Address, ByteOrder, DataId};

const WAKE_UP: u8 = 0xFE;
const START: u8 = 0x68;
const END: u8 = 0x16;
const HEADER_LENGTH: usize = 11;
pub(crate) const LONGEST_FRAME: usize = HEADER_LENGTH + 255 + 2;

const REPLY: u8 = 0x80;
const ERROR: u8 = 0x40;
const VENDOR: u8 = 0x20;
const ENCRYPTED: u8 = 0x08;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// A reply need not have its request's.
    pub type_code: u8,
    pub address: Address,
    pub control: u8,
    /// At most 255 bytes.
    pub data: Vec<u8>,
}

/// The data of any frame but a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject<'a> {
    pub id: DataId,
    pub order: ByteOrder,
    /// SER, which the master chooses, and most meters send back.
    pub serial: u8,
    pub value: &'a [u8],
}

impl Frame {
    pub const READ: u8 = 0x01;
    pub const READ_ADDRESS: u8 = 0x03;
    pub const WRITE: u8 = 0x04;

    /// The frame at the start of `bytes`, which has no wake-up bytes, and how long it is.
    pub fn decode(bytes: &[u8]) -> Result<(Self, usize), FrameError> {
        if bytes.first().is_some_and(|first| *first != START) {
            return Err(FrameError::Start { offset: 0 });
        }
        let &[_, type_code, ref address @ .., control, length] =
            bytes.first_chunk::<HEADER_LENGTH>().ok_or(FrameError::Incomplete)?;
        let offset = HEADER_LENGTH + usize::from(length);
        match bytes.get(..offset + 2) {
            Some([.., end]) if *end != END => Err(FrameError::End { offset: offset + 1 }),
            Some([body @ .., sum, _]) if *sum != checksum(body) => {
                Err(FrameError::Checksum { offset, expected: checksum(body) })
            }
            Some(whole) => {
                let data = whole[HEADER_LENGTH..offset].to_vec();
                Ok((Self { type_code, address: Address(*address), control, data }, whole.len()))
            }
            None => Err(FrameError::Incomplete),
        }
    }

    pub fn encode(&self, wake_up_bytes: u8) -> Vec<u8> {
        let sizes = [self.control, self.data.len() as u8];
        let body = [&[START, self.type_code][..], &self.address.0, &sizes, &self.data].concat();
        [&vec![WAKE_UP; wake_up_bytes.into()], &body[..], &[checksum(&body), END]].concat()
    }

    pub fn is_reply(&self) -> bool {
        self.control & REPLY != 0
    }

    /// Whatever its data, on which sources disagree.
    pub fn is_refusal(&self) -> bool {
        self.is_reply() && self.control & ERROR != 0
    }

    pub fn is_vendors_own(&self) -> bool {
        self.control & VENDOR != 0
    }

    pub fn is_encrypted(&self) -> bool {
        self.control & ENCRYPTED != 0 && !self.is_vendors_own()
    }

    pub fn is_of_a_gas_meter(&self) -> bool {
        (0x30..=0x39).contains(&self.type_code)
    }

    /// The control code without its flags.
    pub fn function(&self) -> u8 {
        self.control & !(REPLY | ERROR | VENDOR | ENCRYPTED)
    }

    pub fn subject(&self) -> Option<Subject<'_>> {
        self.leading_subject().filter(|_| !self.is_refusal())
    }

    fn leading_subject(&self) -> Option<Subject<'_>> {
        let (&[first, second, serial], value) = self.data.split_first_chunk()?;
        let (id, order) = DataId::from_wire([first, second]);
        Some(Subject { id, order, serial, value })
    }

    /// Whether this is from the meter that `request` went to, about what it asked.
    pub fn answers(&self, request: &Self) -> bool {
        let [ours, asked] = [self, request].map(|it| it.subject().map(|subject| subject.id));
        self.is_reply()
            && (self.is_refusal() || (ours.is_some() && ours == asked))
            && self.function() == request.function()
            && (self.address == request.address || request.address == Address::ANY)
            && !self.address.has_wildcard()
    }

    /// Whether it has the request's SER. A refusal has that first, or else after the identifier.
    pub fn echoes(&self, request: &Self) -> bool {
        let Some(asked) = request.subject() else { return false };
        match self.leading_subject().filter(|it| it.id == asked.id) {
            Some(subject) => subject.serial == asked.serial,
            None => self.is_refusal() && self.data.first() == Some(&asked.serial),
        }
    }
}

fn checksum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}
