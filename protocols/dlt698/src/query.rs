//! Which rows and columns of a record are asked for.

use std::fmt;

use jiff::civil::DateTime;

use crate::cursor::{Cursor, Problem, Result, write_list, write_time};
use crate::data::skip_region;
use crate::identifier::Listed;
use crate::{Address, Column, Data, Interval, Oad};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub oad: Oad,
    pub rows: Rows,
    /// Empty for all.
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rows {
    All,
    Equal(Oad, Data),
    /// From, until, and the step.
    Range(Oad, Box<[Data; 3]>),
    /// Of a terminal: `by` is 6 for the time begun, 7 for the time stored, and 8 for the time read.
    Collected {
        by: u8,
        times: [Option<DateTime>; 2],
        step: Interval,
        meters: Meters,
    },
    /// 1 is the latest.
    Back(u8),
    Latest(u8, Meters),
    /// With its choice, as on the wire.
    Other(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Meters {
    All,
    Addresses(Vec<Address>),
    /// By their index in the archive.
    Indexes(Vec<u16>),
    /// With its choice, as on the wire.
    Other(Vec<u8>),
}

impl Query {
    pub(crate) fn read(cursor: &mut Cursor<'_>) -> Result<Self> {
        Ok(Self {
            oad: cursor.oad()?,
            rows: Rows::read(cursor)?,
            columns: cursor.list(Column::read)?,
        })
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        self.oad.write(out);
        self.rows.write(out);
        write_list(&self.columns, out, Column::write);
    }
}

impl Rows {
    pub(crate) fn read(cursor: &mut Cursor<'_>) -> Result<Self> {
        let range = |it: &mut Cursor<'_>| {
            let oad = it.oad()?;
            Ok(Self::Range(oad, [Data::read(it)?, Data::read(it)?, Data::read(it)?].into()))
        };
        let start = cursor.offset;
        Ok(match cursor.byte()? {
            0 => Self::All,
            1 => Self::Equal(cursor.oad()?, Data::read(cursor)?),
            2 => range(cursor)?,
            3 => {
                cursor.list(range)?;
                Self::Other(cursor.since(start).to_vec())
            }
            4 | 5 => {
                cursor.time()?;
                Meters::read(cursor)?;
                Self::Other(cursor.since(start).to_vec())
            }
            by @ 6..=8 => Self::Collected {
                by,
                times: [cursor.time()?, cursor.time()?],
                step: cursor.interval()?,
                meters: Meters::read(cursor)?,
            },
            9 => Self::Back(cursor.byte()?),
            10 => Self::Latest(cursor.byte()?, Meters::read(cursor)?),
            other => return cursor.fail(Problem::Unknown(other)),
        })
    }

    pub fn selector(&self) -> u8 {
        match self {
            Self::All => 0,
            Self::Equal(..) => 1,
            Self::Range(..) => 2,
            Self::Collected { by, .. } => *by,
            Self::Back(_) => 9,
            Self::Latest(..) => 10,
            Self::Other(bytes) => bytes.first().copied().unwrap_or_default(),
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(self.selector());
        match self {
            Self::All => {}
            Self::Equal(oad, value) => {
                oad.write(out);
                value.write(out);
            }
            Self::Range(oad, bounds) => {
                oad.write(out);
                bounds.iter().for_each(|it| it.write(out));
            }
            Self::Collected { times, step, meters, .. } => {
                times.iter().for_each(|time| write_time(*time, out));
                step.write(out);
                meters.write(out);
            }
            Self::Back(number) => out.push(*number),
            Self::Latest(count, meters) => {
                out.push(*count);
                meters.write(out);
            }
            Self::Other(bytes) => out.extend(bytes.iter().skip(1)),
        }
    }
}

impl Meters {
    pub(crate) fn read(cursor: &mut Cursor<'_>) -> Result<Self> {
        let start = cursor.offset;
        match cursor.byte()? {
            0 => {}
            1 => return Ok(Self::All),
            2 => _ = cursor.octets()?,
            3 => {
                if let Some(addresses) = cursor.list(Cursor::address)?.into_iter().collect() {
                    return Ok(Self::Addresses(addresses));
                }
            }
            4 => return cursor.list(Cursor::word).map(Self::Indexes),
            5..=7 => drop(cursor.list(skip_region)?),
            other => return cursor.fail(Problem::Unknown(other)),
        }
        Ok(Self::Other(cursor.since(start).to_vec()))
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::All => out.push(1),
            Self::Addresses(addresses) => {
                out.push(3);
                write_list(addresses, out, Address::write);
            }
            Self::Indexes(indexes) => {
                out.push(4);
                write_list(indexes, out, |index, out| out.extend(index.to_be_bytes()));
            }
            Self::Other(bytes) => out.extend(bytes),
        }
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => formatter.write_str("*"),
            Self::Equal(oad, value) => write!(formatter, "{oad} = {value}"),
            Self::Range(oad, it) => write!(formatter, "{oad} = {} .. {} / {}", it[0], it[1], it[2]),
            Self::Collected { times, step, meters, .. } => {
                let [from, until] = times.map(Data::Time);
                write!(formatter, "{from} .. {until} / {step}, {meters}")
            }
            Self::Back(number) => write!(formatter, "n = {number}"),
            Self::Latest(count, meters) => write!(formatter, "n = {count}, {meters}"),
            Self::Other(bytes) => formatter.write_str(&hex::encode_upper(bytes)),
        }
    }
}

impl fmt::Display for Meters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => formatter.write_str("*"),
            Self::Addresses(addresses) => write!(formatter, "[{}]", Listed(addresses)),
            Self::Indexes(indexes) => write!(formatter, "#[{}]", Listed(indexes)),
            Self::Other(bytes) => formatter.write_str(&hex::encode_upper(bytes)),
        }
    }
}
