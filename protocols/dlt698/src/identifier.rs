use std::fmt;

use crate::cursor::{Cursor, Problem, Result, write_list};

/// An object, one of its attributes or methods, and an index that is 0 for the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Oad(pub u32);

/// Of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Plain(Oad),
    /// A row of another record, such as a meter's daily freeze, with its own columns.
    Record(Oad, Vec<Oad>),
}

impl Oad {
    pub const fn new(object: u16, attribute: u8, index: u8) -> Self {
        Self((object as u32) << 16 | (attribute as u32) << 8 | index as u32)
    }

    pub fn object(self) -> u16 {
        (self.0 >> 16) as u16
    }

    /// With its top three bits, which are set for a value that an event has kept.
    pub fn attribute(self) -> u8 {
        (self.0 >> 8) as u8
    }

    pub fn index(self) -> u8 {
        self.0 as u8
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.0.to_be_bytes());
    }
}

impl Column {
    pub(crate) fn read(cursor: &mut Cursor<'_>) -> Result<Self> {
        match cursor.byte()? {
            0 => cursor.oad().map(Self::Plain),
            1 => Ok(Self::Record(cursor.oad()?, cursor.list(Cursor::oad)?)),
            other => cursor.fail(Problem::Unknown(other)),
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let (Self::Plain(oad) | Self::Record(oad, _)) = self;
        out.push(matches!(self, Self::Record(..)).into());
        oad.write(out);
        if let Self::Record(_, columns) = self {
            write_list(columns, out, Oad::write);
        }
    }
}

impl fmt::Display for Oad {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:08X}", self.0)
    }
}

impl fmt::Display for Column {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(oad) => oad.fmt(formatter),
            Self::Record(oad, columns) => write!(formatter, "{oad}[{}]", Listed(columns)),
        }
    }
}

/// With commas between.
pub(crate) struct Listed<'a, T>(pub(crate) &'a [T]);

impl<T: fmt::Display> fmt::Display for Listed<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut items = self.0.iter().enumerate();
        items.try_for_each(|(at, it)| write!(formatter, "{}{it}", if at == 0 { "" } else { ", " }))
    }
}
