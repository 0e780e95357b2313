//! Walks a frame's data. Units carry no length, so the walk ends at the first thing not understood.

use jiff::civil::DateTime;
use metergate_telemetry::Number;

use crate::format::{Format, minute_time};
use crate::layout::{Field, layout};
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
    pub values: Vec<(String, Option<Number>)>,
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
    let number = |rest: &mut &[u8], format: Format| {
        rest.split_off(..format.length).map(|bytes| format.decode(bytes))
    };
    let mut tariffs = 0;
    for field in fields {
        match *field {
            Field::ReadTime => unit.read_time = minute_time(rest.split_off(..5)?.try_into().ok()?),
            Field::TariffCount => {
                tariffs = rest.split_off_first().copied().filter(|count| *count <= MAX_TARIFFS)?
            }
            Field::Block(name, format) => {
                unit.values.push((name.to_owned(), number(rest, format)?));
                for tariff in 1..=tariffs {
                    unit.values.push((format!("{name}_t{tariff}"), number(rest, format)?));
                }
            }
            Field::Series(name, suffixes, format) => {
                for suffix in suffixes {
                    unit.values.push((format!("{name}{suffix}"), number(rest, format)?));
                }
            }
        }
    }
    Some(())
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
            [("energy_import".to_owned(), Some(Number::new(123_456, -4)))]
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
            item_group in prop::sample::select(&[3u8, 4, 16]),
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
