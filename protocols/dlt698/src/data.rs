//! The values that carry their type with them.

use std::fmt;

use jiff::civil::DateTime;

use crate::cursor::{Cursor, Problem, Result, write_length, write_list, write_octets, write_time};
use crate::identifier::Listed;
use crate::{Address, Column, Meters, Oad, Rows};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    Null,
    Array(Vec<Data>),
    Structure(Vec<Data>),
    Bool(bool),
    /// How many, and their bytes.
    Bits(usize, Vec<u8>),
    /// With the tag of its type.
    Integer(u8, i128),
    Octets(Vec<u8>),
    Text(String),
    /// `None` if there is no such time.
    Time(Option<DateTime>),
    Oad(Oad),
    Interval(Interval),
    Address(Option<Address>),
    /// A power of ten, and the code of a unit.
    Scaler(i8, u8),
    Column(Column),
    Meters(Meters),
    /// A type that no value is taken from: its tag, and its bytes.
    Other(u8, Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// From 0 for seconds to 5 for years.
    pub unit: u8,
    pub count: u16,
}

/// The size of an integer type, and whether it is signed.
fn integer_type(tag: u8) -> Option<(usize, bool)> {
    Some(match tag {
        0x0F | Data::U8 | Data::ENUM => (1, tag == 0x0F),
        Data::I16 | Data::U16 => (2, tag == Data::I16),
        Data::I32 | Data::U32 => (4, tag == Data::I32),
        0x14 | 0x15 => (8, tag == 0x14),
        _ => return None,
    })
}

impl Data {
    pub const I32: u8 = 0x05;
    pub const U32: u8 = 0x06;
    pub const I16: u8 = 0x10;
    pub const U8: u8 = 0x11;
    pub const U16: u8 = 0x12;
    pub const ENUM: u8 = 0x16;

    pub(crate) fn read(cursor: &mut Cursor<'_>) -> Result<Self> {
        let (tag, start) = (cursor.byte()?, cursor.offset);
        if let Some((size, is_signed)) = integer_type(tag) {
            let bytes = cursor.take(size)?;
            let sign = -i128::from(is_signed && bytes[0] >= 0x80);
            let number = bytes.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte));
            return Ok(Self::Integer(tag, number));
        }
        Ok(match tag {
            0x00 => Self::Null,
            0x01 => Self::Array(cursor.nested(|it| it.list(Self::read))?),
            0x02 => Self::Structure(cursor.nested(|it| it.list(Self::read))?),
            0x03 => Self::Bool(cursor.byte()? != 0),
            0x04 => {
                let count = cursor.length()?;
                Self::Bits(count, cursor.take(count.div_ceil(8))?.to_vec())
            }
            0x09 => Self::Octets(cursor.octets()?.to_vec()),
            0x0A | 0x0C => Self::Text(String::from_utf8_lossy(cursor.octets()?).into_owned()),
            0x19 => Self::Time(cursor.fine_time()?),
            0x1C => Self::Time(cursor.time()?),
            0x51 => Self::Oad(cursor.oad()?),
            0x52 => Self::Column(Column::Record(cursor.oad()?, cursor.list(Cursor::oad)?)),
            0x54 => Self::Interval(cursor.interval()?),
            0x55 => Self::Address(cursor.address()?),
            0x59 => Self::Scaler(cursor.byte()?.cast_signed(), cursor.byte()?),
            0x5B => Self::Column(Column::read(cursor)?),
            0x5C => Self::Meters(cursor.nested(Meters::read)?),
            _ => {
                skip(tag, cursor)?;
                Self::Other(tag, cursor.since(start).to_vec())
            }
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(match self {
            Self::Null => 0x00,
            Self::Array(_) => 0x01,
            Self::Structure(_) => 0x02,
            Self::Bool(_) => 0x03,
            Self::Bits(..) => 0x04,
            Self::Octets(_) => 0x09,
            Self::Text(_) => 0x0C,
            Self::Time(_) => 0x1C,
            Self::Oad(_) => 0x51,
            Self::Interval(_) => 0x54,
            Self::Address(_) => 0x55,
            Self::Scaler(..) => 0x59,
            Self::Column(_) => 0x5B,
            Self::Meters(_) => 0x5C,
            Self::Integer(tag, _) | Self::Other(tag, _) => *tag,
        });
        match self {
            Self::Null => {}
            Self::Array(items) | Self::Structure(items) => write_list(items, out, Self::write),
            Self::Bool(state) => out.push((*state).into()),
            Self::Bits(count, bytes) => {
                write_length(*count, out);
                out.extend(bytes);
            }
            Self::Integer(tag, number) => {
                let size = integer_type(*tag).map_or(0, |(size, _)| size);
                out.extend(&number.to_be_bytes()[16 - size..]);
            }
            Self::Octets(bytes) => write_octets(bytes, out),
            Self::Text(text) => write_octets(text.as_bytes(), out),
            Self::Time(time) => write_time(*time, out),
            Self::Oad(oad) => oad.write(out),
            Self::Interval(interval) => interval.write(out),
            Self::Address(Some(address)) => address.write(out),
            Self::Address(None) => out.push(0),
            Self::Scaler(exponent, unit) => out.extend([exponent.cast_unsigned(), *unit]),
            Self::Column(column) => column.write(out),
            Self::Meters(meters) => meters.write(out),
            Self::Other(_, bytes) => out.extend(bytes),
        }
    }

    /// Of any width. `None` for the highest value of a wide unsigned type, which is filler.
    pub fn integer(&self) -> Option<i128> {
        let Self::Integer(tag, number) = *self else { return None };
        let (size, is_signed) = integer_type(tag)?;
        (is_signed || size == 1 || number != (1 << (8 * size)) - 1).then_some(number)
    }

    pub fn time(&self) -> Option<DateTime> {
        if let Self::Time(time) = self { *time } else { None }
    }

    /// Terminals give a meter's address as a TSA or as octets.
    pub fn address(&self) -> Option<Address> {
        match self {
            Self::Address(address) => *address,
            Self::Octets(bytes) => Address::new(bytes),
            _ => None,
        }
    }

    /// Bit 0 is the top bit of the first byte.
    pub fn bit(&self, number: usize) -> Option<bool> {
        let Self::Bits(count, bytes) = self else { return None };
        Some(bytes.get(number / 8).filter(|_| number < *count)? << (number % 8) >= 0x80)
    }

    /// Empty unless it is an array or a structure.
    pub fn items(&self) -> &[Self] {
        if let Self::Array(items) | Self::Structure(items) = self { items } else { &[] }
    }
}

/// No type has a length of its own, so each must be known to be passed over.
fn skip(tag: u8, cursor: &mut Cursor<'_>) -> Result<()> {
    let size = match tag {
        0x50 => 2,
        0x1B => 3,
        0x17 | 0x53 => 4,
        0x1A | 0x5F => 5,
        0x18 => 8,
        0x56 | 0x57 => cursor.length()?,
        0x58 => return cursor.nested(skip_region),
        0x5A => return cursor.nested(Rows::read).map(drop),
        0x5D | 0x5E => {
            cursor.take(4)?;
            cursor.octets()?;
            if tag == 0x5E { cursor.length()? } else { 0 }
        }
        0x60 => return cursor.list(Column::read).map(drop),
        _ => return cursor.fail(Problem::Unknown(tag)),
    };
    cursor.take(size).map(drop)
}

pub(crate) fn skip_region(cursor: &mut Cursor<'_>) -> Result<()> {
    cursor.byte()?;
    Data::read(cursor)?;
    Data::read(cursor).map(drop)
}

impl Interval {
    /// In a selector, it leaves no row out.
    pub const NONE: Self = Self::seconds(0);

    pub const fn seconds(count: u16) -> Self {
        Self { unit: 0, count }
    }

    pub const fn minutes(count: u16) -> Self {
        Self { unit: 1, count }
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        out.push(self.unit);
        out.extend(self.count.to_be_bytes());
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = ["s", "min", "h", "d", "mo", "a"].get(usize::from(self.unit)).unwrap_or(&"?");
        write!(formatter, "{} {unit}", self.count)
    }
}

/// Unscaled, and the same in every language.
impl fmt::Display for Data {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null | Self::Time(None) | Self::Address(None) => formatter.write_str("null"),
            Self::Array(items) | Self::Structure(items) => write!(formatter, "[{}]", Listed(items)),
            Self::Bool(state) => state.fmt(formatter),
            Self::Bits(count, _) => (0..*count)
                .filter_map(|number| self.bit(number))
                .try_for_each(|bit| u8::from(bit).fmt(formatter)),
            Self::Integer(_, number) => number.fmt(formatter),
            Self::Octets(bytes) | Self::Other(_, bytes) => {
                formatter.write_str(&hex::encode_upper(bytes))
            }
            Self::Text(text) => formatter.write_str(&text.replace(char::is_control, "\u{FFFD}")),
            Self::Time(Some(time)) => time.fmt(formatter),
            Self::Oad(oad) => oad.fmt(formatter),
            Self::Interval(interval) => interval.fmt(formatter),
            Self::Address(Some(address)) => address.fmt(formatter),
            Self::Scaler(exponent, unit) => write!(formatter, "[{exponent}, {unit}]"),
            Self::Column(column) => column.fmt(formatter),
            Self::Meters(meters) => meters.fmt(formatter),
        }
    }
}
