//! The check that a meter puts near the end of its frames.

use crc::{Algorithm, Crc, NoTable};

use crate::DecodeError;
use crate::field::Field;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Checksum {
    pub(crate) method: Method,
    /// The first byte that it covers. The last is the one before it.
    pub(crate) from: usize,
    /// Its size and order.
    pub(crate) field: Field,
    /// How many bytes follow it.
    pub(crate) after: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Method {
    Sum8,
    Sum16,
    Xor8,
    Crc16Modbus,
    Crc16Xmodem,
    Crc16CcittFalse,
    Crc16Kermit,
    Crc16X25,
}

impl Method {
    fn of(self, bytes: &[u8]) -> u64 {
        let crc = |it: &'static Algorithm<u16>| Crc::<u16, NoTable>::new(it).checksum(bytes).into();
        match self {
            Self::Sum8 | Self::Sum16 => bytes.iter().copied().map(u64::from).sum(),
            Self::Xor8 => bytes.iter().fold(0, |all, byte| all ^ byte).into(),
            Self::Crc16Modbus => crc(&crc::CRC_16_MODBUS),
            Self::Crc16Xmodem => crc(&crc::CRC_16_XMODEM),
            Self::Crc16CcittFalse => crc(&crc::CRC_16_IBM_3740),
            Self::Crc16Kermit => crc(&crc::CRC_16_KERMIT),
            Self::Crc16X25 => crc(&crc::CRC_16_IBM_SDLC),
        }
    }
}

impl Checksum {
    /// Its own bytes, and those that follow it.
    pub(crate) fn tail(&self) -> usize {
        self.field.size + self.after
    }

    /// What must follow these bytes of a frame.
    pub(crate) fn bytes(&self, before: &[u8]) -> Vec<u8> {
        let covered = before.get(self.from..).unwrap_or_default();
        self.field.bytes(self.method.of(covered) & self.field.own_bits.mask())
    }

    pub(crate) fn verify(&self, before: &[u8], tail: &[u8]) -> Result<(), DecodeError> {
        let expected = self.bytes(before);
        if tail.starts_with(&expected) {
            return Ok(());
        }
        let found = hex::encode_upper(tail.get(..expected.len()).unwrap_or(tail));
        Err(DecodeError::Checksum { found, expected: hex::encode_upper(expected) })
    }
}
