//! Takes one captured frame apart, without the request or reply that goes with it.

use metergate_text::text;

use crate::framing::{ASCII_END, ASCII_START, CRC, MBAP_LENGTH, lrc};
use crate::{Register, Table};

const SHORTEST_RTU: usize = 4;

#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    /// Only on TCP.
    pub transaction: Option<u16>,
    pub unit: u8,
    pub function: u8,
    pub content: Content,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Content {
    ReadRequest {
        start: Register,
        count: u16,
    },
    /// Bits come as 0 or 1, with the padding of their last byte.
    ReadReply(Vec<u16>),
    /// For a single value, this is also the reply.
    Write {
        start: Register,
        values: Vec<u16>,
    },
    WriteReply {
        start: Register,
        count: u16,
    },
    Exception(u8),
    Other(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("{}", text!("the frame is cut short", "帧不完整"))]
    Incomplete,
    #[error("{}", text!("the TCP header says that {stated} bytes follow it", "TCP 报文头声明其后有 {stated} 字节"))]
    Length { offset: usize, stated: u16 },
    #[error("{}", text!("the CRC should be {low:02X} {high:02X}", "CRC 应为 {low:02X} {high:02X}", low = expected[0], high = expected[1]))]
    Crc { offset: usize, expected: [u8; 2] },
    #[error("{}", text!("the LRC should be {expected:02X}", "LRC 应为 {expected:02X}"))]
    Lrc { offset: usize, expected: u8 },
}

impl Frame {
    /// `None` unless `bytes` are a colon and hex digits. The line's end may be left off.
    pub fn decode_ascii(bytes: &[u8]) -> Option<Result<Self, FrameError>> {
        let digits = bytes.strip_prefix(ASCII_START)?;
        let digits = digits.strip_suffix(ASCII_END).unwrap_or(digits);
        digits.iter().all(u8::is_ascii_hexdigit).then(|| {
            let bytes = hex::decode(digits).map_err(|_| FrameError::Incomplete)?;
            let Some((check, body @ [unit, function, data @ ..])) = bytes.split_last() else {
                return Err(FrameError::Incomplete);
            };
            match lrc(body) {
                expected if expected == *check => Ok(Self::new(None, *unit, *function, data)),
                expected => Err(FrameError::Lrc { offset: 1 + 2 * body.len(), expected }),
            }
        })
    }

    /// `bytes` is exactly one RTU or TCP frame.
    pub fn decode(bytes: &[u8]) -> Result<Self, FrameError> {
        let (body, crc) = bytes
            .split_last_chunk()
            .filter(|_| bytes.len() >= SHORTEST_RTU)
            .ok_or(FrameError::Incomplete)?;
        let expected = CRC.checksum(body).to_le_bytes();
        match (bytes, body) {
            (_, [unit, function, data @ ..]) if *crc == expected => {
                Ok(Self::new(None, *unit, *function, data))
            }
            // An RTU read of a register at 0 begins alike, and is 8 bytes long.
            (&[high, low, 0, 0, 0, stated, unit, function, ref data @ ..], _)
                if !data.is_empty() =>
            {
                if usize::from(stated) != bytes.len() - MBAP_LENGTH {
                    return Err(FrameError::Length {
                        offset: MBAP_LENGTH - 2,
                        stated: stated.into(),
                    });
                }
                Ok(Self::new(Some(u16::from_be_bytes([high, low])), unit, function, data))
            }
            _ => Err(FrameError::Crc { offset: body.len(), expected }),
        }
    }

    fn new(transaction: Option<u16>, unit: u8, function: u8, data: &[u8]) -> Self {
        let content = content(function, data).unwrap_or_else(|| Content::Other(data.to_vec()));
        Self { transaction, unit, function: function & 0x7F, content }
    }
}

fn content(function: u8, data: &[u8]) -> Option<Content> {
    let table = match (function, data) {
        (0x80.., [code]) => return Some(Content::Exception(*code)),
        (0x01 | 0x05 | 0x0F, _) => Table::Coil,
        (0x02, _) => Table::Discrete,
        (0x03 | 0x06 | 0x10, _) => Table::Holding,
        (0x04, _) => Table::Input,
        _ => return None,
    };
    let counted = |bytes: &[u8]| {
        let (_, bytes) =
            bytes.split_first().filter(|(count, rest)| usize::from(**count) == rest.len())?;
        let (words, odd) = bytes.as_chunks();
        let bits = bytes.iter().flat_map(|byte| (0..8).map(move |bit| u16::from(byte >> bit & 1)));
        match table.holds_bits() {
            true => Some(Vec::from_iter(bits)),
            false => {
                odd.is_empty().then(|| words.iter().copied().map(u16::from_be_bytes).collect())
            }
        }
    };
    let Some((&[high, low, second @ ..], rest)) =
        data.split_first_chunk::<4>().filter(|(_, rest)| function > 4 || rest.is_empty())
    else {
        return counted(data).filter(|_| function <= 4).map(Content::ReadReply);
    };
    let (start, count) =
        (Register { table, offset: u16::from_be_bytes([high, low]) }, u16::from_be_bytes(second));
    Some(match (function, rest) {
        (..=4, _) => Content::ReadRequest { start, count },
        (0x05, []) => Content::Write { start, values: vec![u16::from(count != 0)] },
        (0x06, []) => Content::Write { start, values: vec![count] },
        (0x0F | 0x10, []) => Content::WriteReply { start, count },
        (0x0F | 0x10, _) => {
            Content::Write { start, values: counted(rest)?.get(..count.into())?.to_vec() }
        }
        _ => return None,
    })
}
