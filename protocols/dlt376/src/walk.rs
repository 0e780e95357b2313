//! Walks a frame's data. Units carry no length, so the walk ends at the first thing not understood.

use metergate_text::{Text, text};

use crate::field::{Scalar, fill, is_padding, take};
use crate::layouts::{Layout, VARIANTS, layout};
use crate::{Frame, Identifier, Label, Unit};

/// How far back to look for an identifier that a short unit has swallowed.
const MAX_OVERRUN: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decoded {
    pub units: Vec<Unit>,
    pub undecoded: Option<Undecoded>,
}

/// The data from the first identifier that gave no units to the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undecoded {
    pub bytes: Vec<u8>,
    pub reason: Text,
}

const WRONG_LENGTH: Text = Text::fixed("wrong length", "长度错误");

type Walked<'a> = Result<(Vec<Unit>, &'a [u8]), Text>;

impl Frame {
    pub fn units(&self) -> Decoded {
        let mut decoded = Decoded::default();
        let mut rest = &self.data[..];
        while !is_padding(rest) {
            match self.decode_identifier(rest) {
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

    /// All the units of one identifier, or none: a misfit anywhere may have shifted each of them.
    fn decode_identifier<'a>(&self, data: &'a [u8]) -> Walked<'a> {
        let fits = |(_, rest): &(_, &[u8])| is_padding(rest) || self.walks(rest).next().is_some();
        if let Some(walked) = self.walks(data).find(fits) {
            return Ok(walked);
        }
        // What follows is not understood. Either it is an unknown item, or these units had the
        // wrong length and the walk has lost its footing.
        let (units, rest) = self.walk(data, 0)?;
        let end = data.len() - rest.len();
        let ran_into_next = (end.saturating_sub(MAX_OVERRUN).max(1)..end)
            .any(|start| self.walks(&data[start..]).any(|(_, after)| after.len() < rest.len()));
        let both = data.first_chunk().zip(rest.first_chunk());
        let could_follow =
            |(this, next): (&_, &_)| Identifier(*next).could_follow(Identifier(*this));
        if both.is_some_and(could_follow) && !ran_into_next {
            Ok((units, rest))
        } else {
            Err(WRONG_LENGTH)
        }
    }

    fn walks<'a>(&self, data: &'a [u8]) -> impl Iterator<Item = (Vec<Unit>, &'a [u8])> {
        (0..VARIANTS).filter_map(|variant| self.walk(data, variant).ok())
    }

    fn walk<'a>(&self, mut rest: &'a [u8], variant: usize) -> Walked<'a> {
        let mut units = Vec::new();
        for (pn, item) in Identifier(take(&mut rest).ok_or(WRONG_LENGTH)?).pairs() {
            let layout =
                layout(self, item, variant).ok_or(text!("unsupported item", "不支持的数据项"))?;
            let mut unit = Unit { pn, item, ..Unit::default() };
            read(&mut unit, layout, &mut rest).ok_or(WRONG_LENGTH)?;
            let needs_label = !matches!(layout, Layout::Plain(_))
                && unit.values.iter().any(|(_, value)| value.is_some());
            if needs_label && unit.label.is_none() {
                return Err(text!("invalid time label", "数据时标无效"));
            }
            units.push(unit);
        }
        if units.is_empty() {
            Err(text!("malformed identifier", "数据单元标识有误"))
        } else {
            Ok((units, rest))
        }
    }
}

fn read(unit: &mut Unit, layout: Layout, rest: &mut &[u8]) -> Option<()> {
    let prefix = match layout {
        Layout::Plain(fields) => return fill(unit, fields, rest),
        Layout::Day(fields) => {
            unit.label = Label::day(take(rest)?);
            fill(unit, fields, rest).map(|()| "day_end_")?
        }
        Layout::Month(fields) => {
            unit.label = Label::month(take(rest)?);
            fill(unit, fields, rest).map(|()| "month_end_")?
        }
        Layout::Curve(quantity) => {
            let label @ [.., points] = take::<7>(rest)?;
            unit.label = Label::curve(label);
            for (name, format) in (0..points).filter_map(|_| quantity) {
                unit.values.push((name.to_owned(), Scalar::Decimal(format).read(rest)?));
            }
            "curve_"
        }
    };
    unit.values.iter_mut().for_each(|(name, _)| name.insert_str(0, prefix));
    Some(())
}

#[cfg(test)]
mod tests {
    use metergate_telemetry::{Number, Value};
    use proptest::prelude::*;

    use super::*;
    use crate::{Afn, Lookup, uplink};

    /// p1 F129, read on 2026-03-01 at 08:15, no tariffs, 12.3456 kWh.
    const ENERGY: [u8; 15] =
        [1, 1, 1, 0x10, 0x15, 0x08, 0x01, 0x03, 0x26, 0, 0x56, 0x34, 0x12, 0, 0];

    fn decode(parts: &[&[u8]]) -> Decoded {
        uplink(Afn::CURRENT_DATA, parts.concat()).units()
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

    #[test]
    fn the_relay_is_read_in_both_its_lengths() {
        let head = [&Identifier::single(1, 161).0[..], &ENERGY[4..9], &[0x11]].concat();
        for (time, expected) in [
            (&[0x30, 0x18, 0x02, 0x03, 0x25][..], "2025-03-02T18:30"),
            (&[0x07, 0x30, 0x18, 0x02, 0xE3, 0x25], "2025-03-02T18:30:07"),
        ] {
            let values = &decode(&[&head, time, time]).units[0].values;
            assert_eq!(values.parse("relay_closed"), Some(true));
            assert_eq!(values.parse::<String>("relay_off_time").unwrap(), expected);
        }
    }

    #[test]
    fn history_with_values_needs_a_label() {
        let data = [&Identifier::single(1, 161).0[..], &[0xEE; 3], &ENERGY[4..]].concat();
        let decoded = uplink(Afn::HISTORY, data).units();
        assert_eq!(decoded.undecoded.unwrap().reason.to_string(), "invalid time label");
    }

    #[test]
    fn events_are_found_whatever_the_pointers_say() {
        for end in [0, 1, 2, 9] {
            let data = [&[0, 0, 1, 0, 5, 0, 0, end][..], &[60, 1, 7], &[14, 2, 1, 1]].concat();
            let parts = uplink(Afn::EVENTS, data).units().units.remove(0).parts;
            let found: Vec<_> = parts.iter().map(|part| (part.name, part.values.len())).collect();
            assert_eq!(found, [("undecoded", 1), ("power_off", 1)]);
        }
    }

    #[test]
    fn the_2005_edition_is_not_read_by_later_layouts() {
        let frame = Frame { protocol_id: 1, ..uplink(Afn::CURRENT_DATA, ENERGY.to_vec()) };
        assert_eq!(frame.units().undecoded.unwrap().bytes, ENERGY);
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn any_data_is_either_decoded_or_handed_back(
            afn in prop::sample::select(&[0u8, 0x0A, 0x0C, 0x0D, 0x0E, 0x10]),
            point_mask: u8,
            item_mask in prop_oneof![1u8..3, any::<u8>()],
            item_group in prop::sample::select(&[0u8, 1, 3, 4, 10, 16, 18, 20]),
            tail in prop::collection::vec(prop_oneof![0u8..4, any::<u8>()], 0..200),
        ) {
            let data = [&[point_mask, 1, item_mask, item_group], &tail[..]].concat();
            let decoded = uplink(Afn(afn), data.clone()).units();
            match decoded.undecoded {
                Some(undecoded) => prop_assert!(data.ends_with(&undecoded.bytes)),
                None => prop_assert!(!decoded.units.is_empty()),
            }
        }
    }
}
