use std::fmt;
use std::str::FromStr;

use metergate_text::text;

const WILDCARD: u8 = 0xAA;

/// A meter's twelve digits, in wire order: low byte first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub [u8; 6]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("is not a meter address: write the 12 digits on the meter, other than the broadcast 999999999999; leading pairs may be the wildcard AA", "不是电表地址：请写电表上的 12 位数字，不能是广播地址 999999999999；高位字节可用通配符 AA"))]
pub struct AddressError;

impl Address {
    pub const BROADCAST: Self = Self([0x99; 6]);

    pub fn has_wildcard(self) -> bool {
        self.0.contains(&WILDCARD)
    }

    /// Whether a meter with the address `other` would take a request to this one as its own.
    pub fn covers(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(ours, theirs)| *ours == WILDCARD || *ours == theirs)
    }
}

impl FromStr for Address {
    type Err = AddressError;

    /// A short number is padded with zeros.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (padded, mut bytes) = (format!("{text:0>12}").to_uppercase(), [0; 6]);
        hex::decode_to_slice(&padded, &mut bytes).map_err(|_| AddressError)?;
        bytes.reverse();
        let is_decimal = padded.trim_start_matches("AA").bytes().all(|it| it.is_ascii_digit());
        let is_valid = is_decimal && !text.is_empty() && bytes != Self::BROADCAST.0;
        is_valid.then_some(Self(bytes)).ok_or(AddressError)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().rev().try_for_each(|byte| write!(formatter, "{byte:02X}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_go_low_byte_first_and_only_high_bytes_are_wild() {
        assert_eq!("202603000161".parse(), Ok(Address([0x61, 0x01, 0x00, 0x03, 0x26, 0x20])));
        assert_eq!("161".parse::<Address>().unwrap().to_string(), "000000000161");
        let wild: Address = "aaaaaaaa0161".parse().unwrap();
        assert!(wild.covers("202603000161".parse().unwrap()));
        assert!(!wild.covers("202603000162".parse().unwrap()));
        for text in ["", "999999999999", "0161AA", "AAA000000161", "1234567890123", "一"] {
            assert_eq!(text.parse::<Address>(), Err(AddressError), "{text}");
        }
    }
}
