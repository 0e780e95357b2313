use std::fmt;
use std::str::FromStr;

use metergate_text::text;

const MAX_BYTES: usize = 16;
const USUAL_BYTES: usize = 6;
const WILDCARD: u8 = 0xAA;

/// The digits of a meter or a terminal, high byte first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    bytes: [u8; MAX_BYTES],
    length: u8,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("is not a DL/T 698.45 address: write its digits, of which there are usually 12 and at most 32", "不是 DL/T 698.45 地址：请写其数字，通常为 12 位，最多 32 位"))]
pub struct AddressError;

/// Whom a frame is for, or from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Server {
    pub reach: Reach,
    pub logical: u8,
    pub address: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Single,
    Wildcard,
    Group,
    Broadcast,
}

impl Address {
    /// `None` unless there are 1 to 16.
    pub fn new(high_first: &[u8]) -> Option<Self> {
        let mut bytes = [0; MAX_BYTES];
        bytes.get_mut(..high_first.len())?.copy_from_slice(high_first);
        (!high_first.is_empty()).then_some(Self { bytes, length: high_first.len() as u8 })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    /// With as many leading zeros as make 12 digits, so that one number has one form.
    #[must_use]
    pub fn padded(self) -> Self {
        let significant = self.bytes().iter().skip_while(|byte| **byte == 0).count();
        let (mut bytes, length) = ([0; MAX_BYTES], significant.max(USUAL_BYTES));
        bytes[length - significant..length]
            .copy_from_slice(&self.bytes()[self.bytes().len() - significant..]);
        Self { bytes, length: length as u8 }
    }

    /// As a TSA, without its tag.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.length + 1, self.length - 1]);
        out.extend(self.bytes());
    }
}

impl FromStr for Address {
    type Err = AddressError;

    /// A short number is padded with zeros. An F may fill the last byte.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_suffix(['F', 'f']).unwrap_or(text);
        if digits.is_empty() || !digits.bytes().all(|it| it.is_ascii_digit()) {
            return Err(AddressError);
        }
        let width = text.len().next_multiple_of(2).min(2 * MAX_BYTES + 2);
        let bytes = hex::decode(format!("{text:0>width$}")).map_err(|_| AddressError)?;
        Self::new(&bytes).map(Self::padded).ok_or(AddressError)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes().iter().try_for_each(|byte| write!(formatter, "{byte:02X}"))
    }
}

impl Server {
    pub fn single(address: Address) -> Self {
        Self { reach: Reach::Single, logical: 0, address }
    }

    /// Every meter whose address ends with these bytes, of which there are at most six.
    pub fn ending_with(ending: &[u8]) -> Self {
        let (mut bytes, length) = ([0; MAX_BYTES], USUAL_BYTES as u8);
        bytes[..USUAL_BYTES].fill(WILDCARD);
        bytes[..USUAL_BYTES].iter_mut().rev().zip(ending.iter().rev()).for_each(|it| *it.0 = *it.1);
        Self { reach: Reach::Wildcard, logical: 0, address: Address { bytes, length } }
    }

    pub fn broadcast() -> Self {
        let address = Address::new(&[WILDCARD]).expect("it has one byte");
        Self { reach: Reach::Broadcast, logical: 0, address }
    }

    pub(crate) fn flags(&self) -> u8 {
        (self.reach as u8) << 6 | (self.logical & 3) << 4 | (self.address.length - 1)
    }

    pub(crate) fn from_flags(flags: u8, address: Address) -> Self {
        let reaches = [Reach::Single, Reach::Wildcard, Reach::Group, Reach::Broadcast];
        Self { reach: reaches[usize::from(flags >> 6)], logical: flags >> 4 & 3, address }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_number_has_one_form() {
        let short = Address::new(&[0x12, 0x34, 0x56, 0x78]).unwrap();
        assert_eq!("12345678".parse(), Ok(short.padded()));
        assert_eq!("0000000161".parse::<Address>().unwrap().to_string(), "000000000161");
        assert_eq!("1234567890123".parse::<Address>().unwrap().to_string(), "01234567890123");
        for text in ["", "F", "AAAAAAAAAAAA", "4403-7", "一", &"1".repeat(33), &"1".repeat(70_000)]
        {
            assert_eq!(text.parse::<Address>(), Err(AddressError), "{text}");
        }
    }
}
