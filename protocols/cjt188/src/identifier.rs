use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataId(pub u16);

/// Of an identifier. Makers differ in it, but values are always low byte first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    LowFirst,
    HighFirst,
}

impl ByteOrder {
    pub const ALL: [Self; 2] = [Self::LowFirst, Self::HighFirst];

    pub fn name(self) -> &'static str {
        if self == Self::LowFirst { "low-first" } else { "high-first" }
    }

    #[must_use]
    pub fn other(self) -> Self {
        if self == Self::LowFirst { Self::HighFirst } else { Self::LowFirst }
    }
}

impl DataId {
    pub const CURRENT: Self = Self(0x901F);
    pub const ADDRESS: Self = Self(0x810A);
    pub const CLOCK: Self = Self(0xA015);
    pub const VALVE: Self = Self(0xA017);
    /// How many settlements a meter keeps.
    pub const MONTHS: u8 = 12;
    const LAST_MONTH: u16 = 0xD120;

    /// 1 is the latest.
    pub fn settlement(number: u8) -> Option<Self> {
        (1..=Self::MONTHS).contains(&number).then(|| Self(Self::LAST_MONTH + u16::from(number) - 1))
    }

    pub fn settlement_number(self) -> Option<u8> {
        (1..=Self::MONTHS).find(|number| Self::settlement(*number) == Some(self))
    }

    pub(crate) fn to_wire(self, order: ByteOrder) -> [u8; 2] {
        if order == ByteOrder::LowFirst { self.0.to_le_bytes() } else { self.0.to_be_bytes() }
    }

    /// The order shows in which byte names a class of identifiers.
    pub(crate) fn from_wire(bytes: [u8; 2]) -> (Self, ByteOrder) {
        match bytes.map(|it| matches!(it, 0x81 | 0x90..=0x93 | 0xA0 | 0xD1..=0xD4)) {
            [true, false] => (Self(u16::from_be_bytes(bytes)), ByteOrder::HighFirst),
            _ => (Self(u16::from_le_bytes(bytes)), ByteOrder::LowFirst),
        }
    }
}

impl fmt::Display for DataId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:04X}", self.0)
    }
}
