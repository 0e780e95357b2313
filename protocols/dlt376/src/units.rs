//! Walks a frame's data. Units carry no length, so the walk ends at the first thing not understood.

use jiff::civil::DateTime;
use metergate_telemetry::{Number, Value};

use crate::format::{self, A23};
use crate::layout::{Field, Scalar, layout};
use crate::{Afn, Identifier};

/// One per half hour is the most that a tariff table can name.
const MAX_TARIFFS: u8 = 48;
/// How far back to look for an identifier that a short unit has swallowed.
const MAX_OVERRUN: usize = 128;

/// One item of one measuring point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub pn: u16,
    pub item: u16,
    /// In the terminal's local time.
    pub read_time: Option<DateTime>,
    /// Every field of the layout under its published name; `None` where the terminal has no data.
    pub values: Vec<(String, Option<Value>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decoded {
    pub units: Vec<Unit>,
    pub undecoded: Option<Undecoded>,
}

/// The data from the first identifier that gave no units to the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undecoded {
    pub bytes: Vec<u8>,
    pub reason: &'static str,
}

const WRONG_LENGTH: &str = "wrong length";

pub fn decode_units(afn: Afn, data: &[u8]) -> Decoded {
    let mut decoded = Decoded::default();
    let mut rest = data;
    while !is_padding(rest) {
        match decode_identifier(afn, rest) {
            Ok((units, after)) => {
                decoded.units.extend(units);
                rest = after;
            }
            Err(reason) => {
                decoded.undecoded = Some(Undecoded { bytes: rest.to_vec(), reason });
                break;
            }
        }
    }
    decoded
}

fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

/// All the units of one identifier, or none: a misfit anywhere may have shifted each of them.
fn decode_identifier(afn: Afn, data: &[u8]) -> Result<(Vec<Unit>, &[u8]), &'static str> {
    let (identifier, units, rest) = walk(afn, data)?;
    if is_padding(rest) || walk(afn, rest).is_ok() {
        return Ok((units, rest));
    }
    // What follows is not understood. Either it is an unknown item, or these units had the wrong
    // length and the walk has lost its footing.
    let end = data.len() - rest.len();
    let ran_into_next = (end.saturating_sub(MAX_OVERRUN).max(1)..end)
        .any(|start| walk(afn, &data[start..]).is_ok_and(|(_, _, after)| after.len() < rest.len()));
    let next = rest.first_chunk().map(|next| Identifier(*next));
    if next.is_some_and(|next| next.could_follow(identifier)) && !ran_into_next {
        Ok((units, rest))
    } else {
        Err(WRONG_LENGTH)
    }
}

fn walk(afn: Afn, data: &[u8]) -> Result<(Identifier, Vec<Unit>, &[u8]), &'static str> {
    let (identifier, mut rest) = data.split_first_chunk().ok_or(WRONG_LENGTH)?;
    let identifier = Identifier(*identifier);
    let mut units = Vec::new();
    for (pn, item) in identifier.pairs() {
        let fields = layout(afn, item).ok_or("unsupported item")?;
        let mut unit = Unit { pn, item, read_time: None, values: Vec::new() };
        fill(&mut unit, fields, &mut rest).ok_or(WRONG_LENGTH)?;
        units.push(unit);
    }
    if units.is_empty() { Err("malformed identifier") } else { Ok((identifier, units, rest)) }
}

fn fill(unit: &mut Unit, fields: &[Field], rest: &mut &[u8]) -> Option<()> {
    let mut tariffs = 0;
    for field in fields {
        let block = |name: &'static str| {
            let by_tariff = (1..=tariffs).map(move |tariff| format!("{name}_t{tariff}"));
            std::iter::once(name.to_owned()).chain(by_tariff)
        };
        let mut read = |name, scalar| {
            unit.values.push((name, decode_scalar(scalar, rest)?));
            Some(())
        };
        match *field {
            Field::ReadTime => unit.read_time = format::minute_time(take(rest)?),
            Field::TariffCount => {
                tariffs = rest.split_off_first().copied().filter(|count| *count <= MAX_TARIFFS)?
            }
            Field::Block(name, format) => {
                block(name).try_for_each(|name| read(name, Scalar::Bcd(format)))?
            }
            Field::Demands(name) => block(name).try_for_each(|name| {
                read(name.clone(), Scalar::Bcd(A23))?;
                read(name + "_time", Scalar::TimeInYear)
            })?,
            Field::Series(name, suffixes, format) => suffixes
                .iter()
                .try_for_each(|suffix| read(format!("{name}{suffix}"), Scalar::Bcd(format)))?,
            Field::Words(name) => {
                (1..=7).try_for_each(|word| read(format!("{name}_{word}"), Scalar::Word))?
            }
            Field::One(name, scalar) => read(name.to_owned(), scalar)?,
        }
    }
    Some(())
}

/// The outer `None` means that the data ran out, and the inner that the field has no value.
fn decode_scalar(scalar: Scalar, rest: &mut &[u8]) -> Option<Option<Value>> {
    let integer = |value: u16| Value::Number(Number::integer(value.into()));
    let word = |bytes| Some(u16::from_le_bytes(bytes)).filter(|_| !is_filler(&bytes));
    Some(match scalar {
        Scalar::Bcd(format) => format.decode(rest.split_off(..format.length)?).map(Value::Number),
        Scalar::Byte(greatest) => {
            take(rest).map(|[byte]| (byte <= greatest).then(|| integer(byte.into())))?
        }
        Scalar::Ratio => word(take(rest)?).filter(|ratio| *ratio > 0).map(integer),
        Scalar::Word => word(take(rest)?).map(integer),
        Scalar::Ascii(length) => format::ascii(rest.split_off(..length)?).map(Value::Text),
        Scalar::Hex(length) => {
            let bytes = rest.split_off(..length)?;
            (!is_filler(bytes)).then(|| Value::Text(hex::encode_upper(bytes)))
        }
        Scalar::Clock => format::second_time(take(rest)?).map(|time| Value::Text(time.to_string())),
        Scalar::TimeInYear => format::time_in_year(take(rest)?).map(Value::Text),
        Scalar::Date => format::date(take(rest)?).map(|date| Value::Text(date.to_string())),
    })
}

fn is_filler(bytes: &[u8]) -> bool {
    [0xEE, 0xFF, 0xEF, 0xFE].iter().any(|filler| bytes.iter().all(|byte| byte == filler))
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// p1 F129, read on 2026-03-01 at 08:15, no tariffs, 12.3456 kWh.
    const ENERGY: [u8; 15] =
        [1, 1, 1, 0x10, 0x15, 0x08, 0x01, 0x03, 0x26, 0, 0x56, 0x34, 0x12, 0, 0];

    fn decode(parts: &[&[u8]]) -> Decoded {
        decode_units(Afn::CURRENT_DATA, &parts.concat())
    }

    #[test]
    fn trailing_zeros_are_ignored() {
        let decoded = decode(&[&ENERGY, &[0; 7]]);
        assert_eq!(decoded.undecoded, None);
        assert_eq!(
            decoded.units[0].values,
            [("energy_import".to_owned(), Some(Value::Number(Number::new(123_456, -4))))]
        );
    }

    #[test]
    fn a_unit_of_the_wrong_length_gives_nothing() {
        for parts in [
            &[&ENERGY[..14]][..],
            &[&ENERGY, &[0xEE]],
            &[&ENERGY, &[0xEE; 5]],
            &[&ENERGY, &[0x00, 0x97, 0x32, 0x00, 0x00]],
            &[&ENERGY[..14], &ENERGY],
            &[&ENERGY[..13], &ENERGY],
            &[&ENERGY[..12], &ENERGY],
            &[&ENERGY[..11], &ENERGY],
        ] {
            let decoded = decode(parts);
            assert_eq!(decoded.units, []);
            assert_eq!(decoded.undecoded.unwrap().bytes, parts.concat());
        }
    }

    #[test]
    fn units_before_an_unknown_item_are_kept() {
        let unknown = [1, 1, 0x80, 0x1D, 9, 9];
        let decoded = decode(&[&ENERGY, &unknown, &ENERGY]);
        assert_eq!(decoded.units.len(), 1);
        assert_eq!(decoded.undecoded.unwrap().bytes, [&unknown[..], &ENERGY].concat());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_data_is_either_decoded_or_handed_back(
            point_mask: u8,
            item_mask: u8,
            item_group in prop::sample::select(&[0u8, 3, 4, 16, 18, 20]),
            tail in prop::collection::vec(prop_oneof![0u8..4, any::<u8>()], 0..200),
        ) {
            let data = [&[point_mask, 1, item_mask, item_group], &tail[..]].concat();
            let decoded = decode(&[&data]);
            match decoded.undecoded {
                Some(undecoded) => prop_assert!(data.ends_with(&undecoded.bytes)),
                None => prop_assert!(!decoded.units.is_empty()),
            }
        }
    }
}
