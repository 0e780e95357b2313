use std::fmt;
use std::str::FromStr;

use metergate_text::text;

const WILDCARD: u8 = 0xAA;

/// A meter's fourteen digits, in wire order: low byte first. Some real ones are not decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub [u8; 7]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("is not a meter address: write its 14 digits, without the wildcard AA; `metergate scan` finds them", "不是表地址：请写 14 位地址，不能含通配符 AA；可用 `metergate scan` 查找"))]
pub struct AddressError;

impl Address {
    /// Every meter on the bus answers it at once.
    pub const ANY: Self = Self([WILDCARD; 7]);

    pub fn has_wildcard(self) -> bool {
        self.0.contains(&WILDCARD)
    }
}

impl FromStr for Address {
    type Err = AddressError;

    /// A short number is padded with zeros.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 7];
        hex::decode_to_slice(format!("{text:0>14}"), &mut bytes).map_err(|_| AddressError)?;
        bytes.reverse();
        Some(Self(bytes)).filter(|it| !text.is_empty() && !it.has_wildcard()).ok_or(AddressError)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().rev().try_for_each(|byte| write!(formatter, "{byte:02X}"))
    }
}
