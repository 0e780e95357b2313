use std::fmt;
use std::str::FromStr;

use metergate_text::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edition {
    Y2007,
    Y1997,
}

impl Edition {
    pub fn year(self) -> u16 {
        match self {
            Self::Y2007 => 2007,
            Self::Y1997 => 1997,
        }
    }

    fn identifier_length(self) -> usize {
        match self {
            Self::Y2007 => 4,
            Self::Y1997 => 2,
        }
    }
}

/// DI, written high byte first: `00010000` in the 2007 edition, `9010` in that of 1997.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataId {
    pub edition: Edition,
    pub code: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("is not a data identifier: write 8 hex digits such as \"02800002\", or 4 for a 1997 meter", "不是数据标识：请写 8 位十六进制数，如 \"02800002\"；1997 版电表写 4 位"))]
pub struct DataIdError;

impl DataId {
    /// The identifier at the start of a frame's data, and the rest.
    pub(crate) fn split(edition: Edition, data: &[u8]) -> Option<(Self, &[u8])> {
        let (bytes, rest) = data.split_at_checked(edition.identifier_length())?;
        let code = bytes.iter().rev().fold(0, |code, byte| code << 8 | u32::from(*byte));
        Some((Self { edition, code }, rest))
    }

    pub(crate) fn to_wire(self) -> Vec<u8> {
        self.code.to_le_bytes()[..self.edition.identifier_length()].to_vec()
    }
}

impl FromStr for DataId {
    type Err = DataIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = hex::decode(text).map_err(|_| DataIdError)?;
        bytes.reverse();
        let whole = |edition| Self::split(edition, &bytes).filter(|(_, rest)| rest.is_empty());
        Ok(whole(Edition::Y2007).or(whole(Edition::Y1997)).ok_or(DataIdError)?.0)
    }
}

impl fmt::Display for DataId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:01$X}", self.code, 2 * self.edition.identifier_length())
    }
}
