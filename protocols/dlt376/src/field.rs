//! The kinds of field that layouts are made of, and how each is read.

use std::net::Ipv4Addr;

use metergate_dlt645::bcd::{self, Bcd};
use metergate_telemetry::{Number, Value};

use crate::layouts::{self, A23};
use crate::{Identifier, Lookup, Part, Unit};

/// One per half hour is the most that a tariff table can name.
const MAX_TARIFFS: u8 = 48;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Field {
    ReadTime,
    /// M, which sizes the blocks that follow.
    TariffCount,
    /// The total under this name, then M tariffs as `_t1`, `_t2`, ...
    Block(&'static str, Bcd),
    /// A block in which each value is followed by its `_time`.
    Demands(&'static str),
    /// M prices, and no total.
    Prices,
    /// One value for each suffix of the name.
    Series(&'static str, &'static [&'static str], Bcd),
    /// Seven 16-bit words, as `_1` to `_7`.
    Words(&'static str),
    One(&'static str, Scalar),
    /// A binary number of this many bytes, cut into fields: name, lowest bit, width.
    Packed(usize, &'static [(&'static str, u8, u8, Meaning)]),
    /// Bytes that are not to be published.
    Secret(usize),
    /// As many as the byte in front says.
    CountedSecret,
    /// Parts of this name and these fields.
    Repeat(Count, &'static str, &'static [Field]),
    /// Event records: as many as the pointers before them say, or all that there are.
    Events {
        by_pointers: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Count {
    /// In a binary number of this many bytes, in front. `FF` in a single byte stands for none.
    Prefix(usize),
    ToTheEnd,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Meaning {
    /// The number, plus this.
    Plus(u8),
    Flag,
    /// An empty choice is no value.
    Choice(&'static [&'static str]),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar {
    Decimal(Bcd),
    /// Binary, of this many bytes.
    Binary(usize),
    /// A binary u8, up to this value.
    Byte(u8),
    /// A binary u16, where 0 means that it is not set.
    Ratio,
    Word,
    /// `00` off, `11` on.
    Switch,
    /// A.3, in yuan.
    Price,
    Ascii(usize),
    Hex(usize),
    CountedHex(Count),
    /// A.12.
    MeterAddress,
    /// A DL/T 645 identifier in four bytes.
    DataId,
    /// DA and DT, as `p3 F25`.
    Subject,
    Ip,
    /// A.1.
    Clock,
    /// A.15.
    MinuteTime,
    /// A.17.
    TimeInYear,
    /// A.20.
    Date,
    /// A.19.
    TimeOfDay,
    /// A.18, in which day 0 is every day.
    DayAndTime,
    /// A count, and that many pairs of A.19.
    Windows,
    /// 32 bits, in hex.
    Mask,
    /// What `55` stands for, and what `AA` does.
    Either(&'static str, &'static str),
}

/// Reads `fields` off the front of `rest`. `None` if the data runs out.
pub(crate) fn fill(unit: &mut Unit, fields: &[Field], rest: &mut &[u8]) -> Option<()> {
    let mut tariffs = 0;
    for field in fields {
        let block = |name: &'static str| {
            let by_tariff = (1..=tariffs).map(move |tariff| format!("{name}_t{tariff}"));
            std::iter::once(name.to_owned()).chain(by_tariff)
        };
        let mut read = |name, scalar: Scalar| {
            unit.values.push((name, scalar.read(rest)?));
            Some(())
        };
        match *field {
            Field::ReadTime => {
                unit.read_time = bcd::minute_time(take(rest)?);
                unit.is_undated = unit.read_time.is_none();
            }
            Field::TariffCount => {
                tariffs = rest.split_off_first().copied().filter(|count| *count <= MAX_TARIFFS)?
            }
            Field::Block(name, format) => {
                block(name).try_for_each(|name| read(name, Scalar::Decimal(format)))?
            }
            Field::Demands(name) => block(name).try_for_each(|name| {
                read(name.clone(), Scalar::Decimal(A23))?;
                read(name + "_time", Scalar::TimeInYear)
            })?,
            Field::Prices => block("price").skip(1).try_for_each(|it| read(it, Scalar::Price))?,
            Field::Series(name, suffixes, format) => suffixes
                .iter()
                .try_for_each(|suffix| read(format!("{name}{suffix}"), Scalar::Decimal(format)))?,
            Field::Words(name) => {
                (1..=7).try_for_each(|word| read(format!("{name}_{word}"), Scalar::Word))?
            }
            Field::One(name, scalar) => read(name.to_owned(), scalar)?,
            Field::Packed(length, parts) => {
                let all = binary(rest.split_off(..length)?);
                unit.values.extend(parts.iter().map(|(name, lowest, width, meaning)| {
                    ((*name).to_owned(), meaning.of(all >> lowest & ((1 << width) - 1)))
                }));
            }
            Field::Secret(length) => drop(rest.split_off(..length)?),
            Field::CountedSecret => {
                let [length] = take(rest)?;
                rest.split_off(..usize::from(length))?;
            }
            Field::Repeat(count, name, fields) => repeat(unit, count.read(rest)?, rest, |rest| {
                let mut part = Unit::default();
                fill(&mut part, fields, rest).map(|()| (name, part))
            })?,
            Field::Events { by_pointers } => {
                let pointer = |name| unit.values.integer::<u8>(name);
                let count = pointer("end")?.wrapping_sub(pointer("start")?).into();
                repeat(unit, by_pointers.then_some(count), rest, event)?;
            }
        }
    }
    Some(())
}

fn repeat(
    unit: &mut Unit,
    count: Option<usize>,
    rest: &mut &[u8],
    read: impl Fn(&mut &[u8]) -> Option<(&'static str, Unit)>,
) -> Option<()> {
    while count.map_or_else(|| !is_padding(rest), |count| unit.parts.len() < count) {
        let before = *rest;
        let (name, Unit { values, .. }) = read(rest)?;
        let bytes = before[..before.len() - rest.len()].to_vec();
        unit.parts.push(Part { name, bytes, values });
    }
    Some(())
}

/// Always advances by Le, and decodes the body only by a layout of exactly that length.
fn event(rest: &mut &[u8]) -> Option<(&'static str, Unit)> {
    let [code, length] = take(rest).filter(|[code, _]| *code != 0)?;
    let body = rest.split_off(..usize::from(length))?;
    let (name, bodies) = layouts::event(code);
    let decoded = bodies.iter().find_map(|fields| {
        let (mut unit, mut body) = (Unit::default(), body);
        fill(&mut unit, fields, &mut body).filter(|()| body.is_empty()).map(|()| unit)
    });
    let mut unit = decoded.unwrap_or_default();
    unit.values.insert(0, ("erc".to_owned(), Some(integer(code.into()))));
    Some((name, unit))
}

impl Count {
    /// The inner `None` means to the end.
    fn read(self, rest: &mut &[u8]) -> Option<Option<usize>> {
        let Self::Prefix(length) = self else { return Some(None) };
        let bytes = rest.split_off(..length)?;
        Some(Some(if bytes == [0xFF] { 0 } else { binary(bytes) as usize }))
    }
}

impl Meaning {
    fn of(self, bits: u64) -> Option<Value> {
        match self {
            Self::Plus(more) => Some(integer(bits + u64::from(more))),
            Self::Flag => Some(Value::Bool(bits != 0)),
            Self::Choice(choices) => {
                let choice = choices.get(bits as usize).filter(|choice| !choice.is_empty())?;
                Some(choice.parse().map_or_else(|_| Value::Text((*choice).into()), Value::Number))
            }
        }
    }
}

impl Scalar {
    /// The outer `None` means that the data ran out, and the inner that the field has no value.
    pub(crate) fn read(self, rest: &mut &[u8]) -> Option<Option<Value>> {
        let word = |bytes: [u8; 2]| Some(binary(&bytes)).filter(|_| !bcd::is_filler(&bytes));
        let text = |text: &dyn std::fmt::Display| Value::Text(text.to_string());
        Some(match self {
            Self::Decimal(format) => {
                format.decode(rest.split_off(..format.length)?).map(Value::Number)
            }
            Self::Binary(length) => Some(integer(binary(rest.split_off(..length)?))),
            Self::Byte(greatest) => {
                take(rest).map(|[byte]| (byte <= greatest).then(|| integer(byte.into())))?
            }
            Self::Ratio => word(take(rest)?).filter(|ratio| *ratio > 0).map(integer),
            Self::Word => word(take(rest)?).map(integer),
            Self::Switch => take(rest)
                .map(|[byte]| matches!(byte, 0 | 0x11).then_some(Value::Bool(byte > 0)))?,
            Self::Price => {
                let [low, middle, high, top] = take(rest)?;
                let (sign, is_yuan) = ((top & 0x10) << 3, top & 0x40 != 0);
                let format = Bcd::new(4, if is_yuan { 0 } else { 3 }).signed();
                format.decode(&[low, middle, high, sign | top & 0x0F]).map(Value::Number)
            }
            Self::Ascii(length) => bcd::ascii(rest.split_off(..length)?).map(Value::Text),
            Self::Hex(length) => {
                let bytes = rest.split_off(..length)?;
                (!bcd::is_filler(bytes)).then(|| Value::Text(hex::encode_upper(bytes)))
            }
            Self::CountedHex(count) => {
                let length = count.read(rest)?.unwrap_or(rest.len());
                Some(Value::Text(hex::encode_upper(rest.split_off(..length)?)))
            }
            Self::MeterAddress => bcd::digits(rest.split_off(..6)?).map(Value::Text),
            Self::DataId => Some(text(&format_args!("{:08X}", u32::from_le_bytes(take(rest)?)))),
            Self::Subject => Some(text(&Identifier(take(rest)?))),
            Self::Ip => Some(text(&Ipv4Addr::from(take::<4>(rest)?))),
            Self::Clock => {
                let mut bytes: [u8; 6] = take(rest)?;
                // The weekday is not checked: terminals leave it out or get it wrong.
                bytes[4] &= 0x1F;
                bcd::second_time(bytes).map(|time| text(&time))
            }
            Self::MinuteTime => {
                bcd::minute_time(take(rest)?).map(|time| text(&time.strftime("%FT%H:%M")))
            }
            Self::TimeInYear => bcd::time_in_year(take(rest)?).map(Value::Text),
            Self::TimeOfDay => Some(text(&high_first(&take::<2>(rest)?))),
            Self::DayAndTime => take(rest).map(|[minute, hour, day]| {
                Some(text(&format_args!("{day:02X}T{}", high_first(&[minute, hour]))))
            })?,
            Self::Windows => {
                let [count] = take(rest)?;
                let windows = rest.split_off(..4 * usize::from(count))?.chunks(4);
                Some(text(
                    &Vec::from_iter(
                        windows
                            .map(|it| format!("{}-{}", high_first(&it[..2]), high_first(&it[2..]))),
                    )
                    .join(","),
                ))
            }
            Self::Mask => Some(text(&format_args!("{:08X}", u32::from_le_bytes(take(rest)?)))),
            Self::Either(first, second) => match take(rest)? {
                [0x55] => Some(text(&first)),
                [0xAA] => Some(text(&second)),
                _ => None,
            },
            Self::Date => bcd::date(take(rest)?).map(|date| text(&date)),
        })
    }
}

pub(crate) fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

pub(crate) fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// As `18:30`.
fn high_first(pairs: &[u8]) -> String {
    Vec::from_iter(pairs.iter().rev().map(|it| format!("{it:02X}"))).join(":")
}

fn binary(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

fn integer(value: u64) -> Value {
    Value::Number(Number::integer(value.into()))
}
