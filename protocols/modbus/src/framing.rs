//! The three wrappings of a unit's address and a PDU.

use crc::{CRC_16_MODBUS, Crc};

use crate::query::reply_pdu_length;

pub(crate) const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_MODBUS);
pub(crate) const ASCII_START: &[u8] = b":";
pub(crate) const ASCII_END: &[u8] = b"\r\n";
/// The transaction id, the protocol id and the length.
pub(crate) const MBAP_LENGTH: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Rtu,
    Ascii,
    /// Also over UDP.
    Tcp,
}

/// The first bytes of a reply, which tell its length.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) transaction: Option<u16>,
    pub(crate) unit: u8,
    pub(crate) function: u8,
    pub(crate) second_byte: u8,
    /// Of the whole frame.
    pub(crate) length: usize,
}

pub(crate) enum NoHead {
    CutShort,
    Noise,
}

impl Framing {
    /// Only TCP's frames carry the transaction id.
    pub fn seal(self, transaction: u16, unit: u8, pdu: &[u8]) -> Vec<u8> {
        let body = [&[unit], pdu].concat();
        match self {
            Self::Rtu => [&body[..], &CRC.checksum(&body).to_le_bytes()].concat(),
            Self::Ascii => {
                let digits = hex::encode_upper([&body[..], &[lrc(&body)]].concat());
                [ASCII_START, digits.as_bytes(), ASCII_END].concat()
            }
            Self::Tcp => {
                let header = [transaction, 0, body.len() as u16].map(u16::to_be_bytes);
                [header.as_flattened(), &body].concat()
            }
        }
    }

    pub(crate) fn frame_length(self, pdu_length: usize) -> usize {
        match self {
            Self::Rtu => 1 + pdu_length + 2,
            Self::Ascii => ASCII_START.len() + 2 * (1 + pdu_length + 1) + ASCII_END.len(),
            Self::Tcp => MBAP_LENGTH + 1 + pdu_length,
        }
    }

    /// Of a reply that begins where `bytes` do.
    pub(crate) fn head(self, bytes: &[u8]) -> Result<Head, NoHead> {
        let (transaction, [unit, function, second_byte]) = match (self, bytes) {
            (Self::Rtu, &[unit, function, second, ..]) => (None, [unit, function, second]),
            (Self::Ascii, [b':', digits @ ..]) => {
                let (digits, mut head) = (digits.get(..6).ok_or(NoHead::CutShort)?, [0; 3]);
                hex::decode_to_slice(digits, &mut head).map_err(|_| NoHead::Noise)?;
                (None, head)
            }
            (Self::Tcp, &[high, low, 0, 0, 0, _, unit, function, second, ..]) => {
                (Some(u16::from_be_bytes([high, low])), [unit, function, second])
            }
            (Self::Ascii, [_, ..]) | (Self::Tcp, [_, _, _, _, _, _, _, _, _, ..]) => {
                return Err(NoHead::Noise);
            }
            _ => return Err(NoHead::CutShort),
        };
        let pdu_length = reply_pdu_length(function, second_byte).ok_or(NoHead::Noise)?;
        if self == Self::Tcp && usize::from(bytes[MBAP_LENGTH - 1]) != 1 + pdu_length {
            return Err(NoHead::Noise);
        }
        Ok(Head { transaction, unit, function, second_byte, length: self.frame_length(pdu_length) })
    }

    /// The PDU of a whole frame, unless that fails its check.
    pub(crate) fn open(self, frame: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Rtu => {
                let (body, crc) = frame.split_last_chunk()?;
                Some(body.get(1..).filter(|_| CRC.checksum(body).to_le_bytes() == *crc)?.into())
            }
            Self::Ascii => {
                let digits = frame.strip_prefix(ASCII_START)?.strip_suffix(ASCII_END)?;
                let bytes = hex::decode(digits).ok()?;
                let (check, body) = bytes.split_last()?;
                Some(body.get(1..).filter(|_| lrc(body) == *check)?.into())
            }
            Self::Tcp => Some(frame.get(MBAP_LENGTH + 1..)?.into()),
        }
    }
}

pub(crate) fn lrc(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum.wrapping_sub(*byte))
}
