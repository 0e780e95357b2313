//! Addresses. People write them high byte first, and the air carries them low byte first.

use std::fmt;
use std::str::FromStr;

use metergate_text::text;

/// Names a device, a join server or a radio.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Eui(pub u64);

/// Where a session's frames come from. Several devices may have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DevAddr(pub u32);

/// It leaves out the text, which may be a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("must be {_0} hex digits", "须为 {_0} 位十六进制数"))]
pub struct HexError(usize);

/// Labels and consoles put spaces, colons or dashes between the bytes.
pub(crate) fn from_hex<const N: usize>(text: &str) -> Result<[u8; N], HexError> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text.replace([' ', ':', '-'], ""), &mut bytes)
        .map_err(|_| HexError(2 * N))?;
    Ok(bytes)
}

impl FromStr for Eui {
    type Err = HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        from_hex(text).map(u64::from_be_bytes).map(Self)
    }
}

impl FromStr for DevAddr {
    type Err = HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        from_hex(text).map(u32::from_be_bytes).map(Self)
    }
}

impl fmt::Display for Eui {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl fmt::Display for DevAddr {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:08x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_and_case_do_not_matter_but_length_does() {
        assert_eq!("A8-40-41-00 00:00:00:01".parse(), Ok(Eui(0xA840_4100_0000_0001)));
        for text in ["", "1", "0102030g", "010203040", "一二三四"] {
            assert_eq!(text.parse::<DevAddr>(), Err(HexError(8)), "{text}");
        }
    }
}
