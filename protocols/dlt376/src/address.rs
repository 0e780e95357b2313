use std::fmt;
use std::str::FromStr;

use metergate_text::text;

/// A terminal's identity, written `4403-7`: the region, then the terminal number in decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TerminalAddress {
    /// A1. Meant to be BCD, but other digits occur, so it is shown as hex.
    pub region: u16,
    /// A2, which is binary.
    pub number: u32,
}

/// The bytes of A2. Nothing in a frame says which it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressWidth {
    #[default]
    Two = 2,
    /// A provincial variant.
    Four = 4,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("is not a terminal address: write the region's 4 digits, a hyphen, and the terminal number, from 1, in decimal, as in \"4403-7\"", "不是终端地址：请写 4 位行政区划码、连字符和十进制终端号（从 1 起），如 \"4403-7\""))]
pub struct AddressError;

impl FromStr for TerminalAddress {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (region, number) = text.split_once('-').ok_or(AddressError)?;
        let four_digits = region.len() == 4 && region.bytes().all(|byte| byte.is_ascii_hexdigit());
        match (u16::from_str_radix(region, 16), number.parse()) {
            (Ok(region), Ok(number @ 1..)) if four_digits => Ok(Self { region, number }),
            _ => Err(AddressError),
        }
    }
}

impl fmt::Display for TerminalAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:04X}-{}", self.region, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_hex_and_the_number_decimal() {
        assert_eq!("0171-2082".parse(), Ok(TerminalAddress { region: 0x0171, number: 0x0822 }));
        assert_eq!("7a12-007".parse::<TerminalAddress>().unwrap().to_string(), "7A12-7");
        for text in ["4403", "171-1", "4403-0", "4403-4294967296", "4403-1A", "+403-1"] {
            assert_eq!(text.parse::<TerminalAddress>(), Err(AddressError), "{text}");
        }
    }
}
