//! What each identifier holds. Supporting another means adding a row here.

use std::ops::RangeInclusive;

use metergate_text::text;

use self::Spread::{Frozen, Numbered, One, Phases, Table, Tariffs, TotalAndPhases};
use crate::Format::{
    Ascii, Bits, Date, DayAndHour, Demand, DemandTime, Digits, MinuteTime, Period, Time, Zone,
};
use crate::bcd::Bcd;
use crate::{DataId, Edition, Format, Named};

/// How one row's identifiers go on from its first. All but `One` also have a block.
#[derive(Clone, Copy)]
enum Spread {
    One,
    /// The total, then `_t1`, ... In 2007 the last byte picks a past settlement day.
    Tariffs,
    /// `_a` to `_c`.
    Phases,
    TotalAndPhases,
    /// `_1` up to this, in the last place.
    Numbered(u8),
    /// One identifier holds the total and every tariff, and its last byte picks the freeze.
    Frozen,
    /// One identifier holds every entry, and this many identifiers follow one another.
    Table(u32),
}

type Row = (u32, &'static str, Format, Spread);

const fn unsigned(length: usize, decimals: i16) -> Format {
    Format::Number(Bcd::new(length, decimals))
}

const fn signed(length: usize, decimals: i16) -> Format {
    Format::Number(Bcd::new(length, decimals).signed())
}

const ENERGY: Format = unsigned(4, 2);
const POWER: Format = signed(3, 4);
const POWER_FACTOR: Format = Format::Number(Bcd::POWER_FACTOR);
const DEMAND: Bcd = Bcd::new(3, 4);
const TABLE_ENTRIES: u8 = 14;
const SETTLEMENT_DAYS: u32 = 12;

const ROWS_2007: &[Row] = &[
    (0x0000_0000, "energy_combined", signed(4, 2), Tariffs),
    (0x0001_0000, "energy_import", ENERGY, Tariffs),
    (0x0002_0000, "energy_export", ENERGY, Tariffs),
    // The two combined registers, which DL/T 376.1 too calls forward and reverse.
    (0x0003_0000, "reactive_energy_import", signed(4, 2), Tariffs),
    (0x0004_0000, "reactive_energy_export", signed(4, 2), Tariffs),
    (0x0005_0000, "reactive_energy_q1", ENERGY, Tariffs),
    (0x0006_0000, "reactive_energy_q2", ENERGY, Tariffs),
    (0x0007_0000, "reactive_energy_q3", ENERGY, Tariffs),
    (0x0008_0000, "reactive_energy_q4", ENERGY, Tariffs),
    (0x0009_0000, "apparent_energy_import", ENERGY, Tariffs),
    (0x000A_0000, "apparent_energy_export", ENERGY, Tariffs),
    (0x0015_0000, "energy_import_a", ENERGY, One),
    (0x0029_0000, "energy_import_b", ENERGY, One),
    (0x003D_0000, "energy_import_c", ENERGY, One),
    (0x0090_0100, "energy_remaining", ENERGY, One),
    (0x0090_0101, "energy_overdrawn", ENERGY, One),
    (0x0090_0200, "credit_remaining", ENERGY, One),
    (0x0090_0201, "credit_overdrawn", ENERGY, One),
    (0x0101_0000, "max_demand_import", Demand(DEMAND), Tariffs),
    (0x0102_0000, "max_demand_export", Demand(DEMAND), Tariffs),
    (0x0103_0000, "reactive_max_demand_import", Demand(DEMAND.signed()), Tariffs),
    (0x0104_0000, "reactive_max_demand_export", Demand(DEMAND.signed()), Tariffs),
    (0x0201_0000, "voltage", unsigned(2, 1), Phases),
    (0x0202_0000, "current", signed(3, 3), Phases),
    (0x0203_0000, "active_power", POWER, TotalAndPhases),
    (0x0204_0000, "reactive_power", POWER, TotalAndPhases),
    (0x0205_0000, "apparent_power", POWER, TotalAndPhases),
    (0x0206_0000, "power_factor", POWER_FACTOR, TotalAndPhases),
    (0x0207_0000, "phase_angle", unsigned(2, 1), Phases),
    (0x0280_0001, "current_n", signed(3, 3), One),
    (0x0280_0002, "frequency", unsigned(2, 2), One),
    (0x0280_0003, "mean_active_power", POWER, One),
    (0x0280_0004, "active_demand", POWER, One),
    (0x0280_0005, "reactive_demand", POWER, One),
    (0x0280_0006, "apparent_demand", POWER, One),
    (0x0280_0007, "temperature", signed(2, 1), One),
    (0x0280_0008, "battery_voltage", unsigned(2, 2), One),
    (0x0280_0009, "reading_battery_voltage", unsigned(2, 2), One),
    (0x0280_000A, "battery_minutes", unsigned(4, 0), One),
    (0x0280_000B, "step_price", unsigned(4, 4), One),
    (0x0330_0D00, "cover_open_count", unsigned(3, 0), One),
    (0x0332_0201, "energy_purchase_count", unsigned(2, 0), One),
    (0x0332_0601, "energy_purchased", ENERGY, One),
    (0x0333_0201, "purchase_count", unsigned(2, 0), One),
    (0x0333_0601, "credit_purchased", ENERGY, One),
    (0x0400_0101, "date", Date, One),
    (0x0400_0102, "time", Time, One),
    (0x0400_0201, "zone_count", unsigned(1, 0), One),
    (0x0400_0202, "table_count", unsigned(1, 0), One),
    (0x0400_0203, "period_count", unsigned(1, 0), One),
    (0x0400_0204, "tariff_count", unsigned(1, 0), One),
    (0x0400_0306, "ct", unsigned(3, 0), One),
    (0x0400_0307, "pt", unsigned(3, 0), One),
    (0x0400_0401, "address", Digits(6), One),
    (0x0400_0402, "meter_number", Digits(6), One),
    (0x0400_0404, "nameplate_voltage", Ascii(6), One),
    (0x0400_0405, "nameplate_current", Ascii(6), One),
    (0x0400_0406, "nameplate_max_current", Ascii(6), One),
    (0x0400_0407, "accuracy_class", Ascii(4), One),
    (0x0400_0409, "pulse_constant", unsigned(3, 0), One),
    (0x0400_040B, "model", Ascii(10), One),
    (0x0400_040D, "protocol_version", Ascii(16), One),
    (0x0400_0500, "status_word", Bits(2), Numbered(7)),
    (0x0400_0B00, "settlement_day", DayAndHour, Numbered(3)),
    (0x0401_0000, "zone", Zone, Table(1)),
    (0x0401_0001, "period", Period, Table(8)),
    (0x0402_0000, "zone", Zone, Table(1)),
    (0x0402_0001, "period", Period, Table(8)),
    (0x0405_0100, "price", unsigned(4, 4), Numbered(63)),
    (0x0405_0200, "second_price", unsigned(4, 4), Numbered(63)),
    (0x0480_0001, "software_version", Ascii(32), One),
    (0x0480_0002, "hardware_version", Ascii(32), One),
    (0x0480_0003, "vendor", Ascii(32), One),
    (0x0506_0000, "freeze_time", MinuteTime, Frozen),
    (0x0506_0100, "energy_import", ENERGY, Frozen),
    (0x0506_0200, "energy_export", ENERGY, Frozen),
    (0x0506_0300, "reactive_energy_import", signed(4, 2), Frozen),
    (0x0506_0400, "reactive_energy_export", signed(4, 2), Frozen),
    (0x0506_0500, "reactive_energy_q1", ENERGY, Frozen),
    (0x0506_0600, "reactive_energy_q2", ENERGY, Frozen),
    (0x0506_0700, "reactive_energy_q3", ENERGY, Frozen),
    (0x0506_0800, "reactive_energy_q4", ENERGY, Frozen),
    (0x0506_0900, "max_demand_import", Demand(DEMAND), Frozen),
    (0x0506_0A00, "max_demand_export", Demand(DEMAND), Frozen),
    (0x1D00_0001, "trip_count", unsigned(3, 0), One),
];

const ROWS_1997: &[Row] = &[
    (0x9010, "energy_import", ENERGY, Tariffs),
    (0x9020, "energy_export", ENERGY, Tariffs),
    (0x9110, "reactive_energy_import", ENERGY, Tariffs),
    (0x9120, "reactive_energy_export", ENERGY, Tariffs),
    (0x9130, "reactive_energy_q1", ENERGY, Tariffs),
    (0x9140, "reactive_energy_q4", ENERGY, Tariffs),
    (0x9150, "reactive_energy_q2", ENERGY, Tariffs),
    (0x9160, "reactive_energy_q3", ENERGY, Tariffs),
    (0xA010, "max_demand_import", Format::Number(DEMAND), Tariffs),
    (0xA020, "max_demand_export", Format::Number(DEMAND), Tariffs),
    (0xB010, "max_demand_import", DemandTime, Tariffs),
    (0xB020, "max_demand_export", DemandTime, Tariffs),
    (0xB610, "voltage", unsigned(2, 0), Phases),
    (0xB620, "current", unsigned(2, 2), Phases),
    (0xB630, "active_power", unsigned(3, 4), TotalAndPhases),
    (0xB640, "reactive_power", unsigned(2, 2), TotalAndPhases),
    (0xB650, "power_factor", POWER_FACTOR, TotalAndPhases),
    (0xC010, "date", Date, One),
    (0xC011, "time", Time, One),
    (0xC020, "meter_status", Bits(1), One),
    (0xC021, "supply_status", Bits(1), One),
    (0xC030, "pulse_constant", unsigned(3, 0), One),
    (0xC032, "meter_number", Digits(6), One),
    (0xC117, "settlement_day_1", DayAndHour, One),
    (0xC310, "zone_count", unsigned(1, 0), One),
    (0xC311, "table_count", unsigned(1, 0), One),
    (0xC312, "period_count", unsigned(1, 0), One),
    (0xC313, "tariff_count", unsigned(1, 0), One),
    (0xC320, "zone", Zone, Numbered(TABLE_ENTRIES)),
    (0xC330, "period", Period, Numbered(TABLE_ENTRIES)),
];

/// The names and the format of what one identifier holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// A block may stop short of its last names.
    names: Vec<String>,
    pub format: Format,
    /// A 1997 block may end with `AA`.
    may_be_terminated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("the value has the wrong length", "数据长度错误"))]
pub struct WrongLength;

impl Layout {
    pub fn single(name: String, format: Format) -> Self {
        Self { names: vec![name], format, may_be_terminated: false }
    }

    /// `None` for an identifier that the catalogue does not have.
    pub fn of(id: DataId) -> Option<Self> {
        let (rows, (code, period)) = match id.edition {
            Edition::Y2007 => (ROWS_2007, present_2007(id.code)),
            Edition::Y1997 => (ROWS_1997, present_1997(id.code)),
        };
        rows.iter().find_map(|&(first, stem, format, spread)| {
            let suffixes = spread.suffixes(id.edition, code.checked_sub(first)?)?;
            let period = match spread {
                Frozen if period.is_empty() && format != MinuteTime => "day_end_",
                _ => &period,
            };
            let count = if format == MinuteTime { 1 } else { suffixes.len() };
            let names = suffixes.iter().take(count).map(|it| format!("{period}{stem}{it}"));
            let may_be_terminated = id.edition == Edition::Y1997 && count > 1;
            Some(Self { names: names.collect(), format, may_be_terminated })
        })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Named, WrongLength> {
        let length = self.format.length();
        let bytes = match bytes {
            [items @ .., 0xAA] if self.may_be_terminated && items.len() % length == 0 => items,
            _ => bytes,
        };
        if !(length..=length * self.names.len()).contains(&bytes.len()) {
            return Err(WrongLength);
        }
        let items = self.names.iter().zip(bytes.chunks(length.max(1)));
        let values: Option<Vec<_>> = items.map(|(name, it)| self.format.decode(name, it)).collect();
        Ok(values.ok_or(WrongLength)?.concat())
    }
}

/// The identifier of the same quantity now, and what goes before the name of this one.
fn present_2007(code: u32) -> (u32, String) {
    match code.to_be_bytes().map(u32::from) {
        [0 | 1, ..=0x0A, _, day @ 1..=SETTLEMENT_DAYS] => (code - day, format!("settled_{day}_")),
        [5, 0, ..] => (code | 0x0006_0000, "timed_freeze_".to_owned()),
        _ => (code, String::new()),
    }
}

fn present_1997(code: u32) -> (u32, String) {
    match code {
        0x9400..0x9600 => (code - 0x400, "settled_1_".to_owned()),
        // Day tables 2 to 8 are laid out as the first.
        0xC340..0xC3B0 => (0xC330 | code & 0xF, String::new()),
        _ => (code, String::new()),
    }
}

impl Spread {
    /// Of the names that the identifier this far after the row's first holds, if it is the row's.
    fn suffixes(self, edition: Edition, offset: u32) -> Option<Vec<String>> {
        let (stride, block, last_tariff) = match (edition, self) {
            (Edition::Y2007, Numbered(_)) => (1, 0xFF, 0),
            (Edition::Y2007, _) => (0x100, 0xFF, 63),
            (Edition::Y1997, _) => (1, 0xF, 14),
        };
        let pick = |all: RangeInclusive<u32>| match offset / stride {
            _ if !offset.is_multiple_of(stride) => None,
            place if place == block => Some(all),
            place => all.contains(&place).then_some(place..=place),
        };
        let places = match self {
            One => (offset == 0).then_some(0..=0),
            Tariffs => pick(0..=last_tariff),
            Phases => pick(1..=3),
            TotalAndPhases => pick(0..=3),
            Numbered(last) => pick(1..=last.into()),
            Frozen => (1..0xFF).contains(&offset).then_some(0..=last_tariff),
            Table(count) => (offset < count).then_some(1..=TABLE_ENTRIES.into()),
        };
        let suffix = |place: u32| match self {
            _ if place == 0 => String::new(),
            Phases | TotalAndPhases => format!("_{}", char::from(b'a' + place as u8 - 1)),
            Tariffs | Frozen => format!("_t{place}"),
            One | Numbered(_) | Table(_) => format!("_{place}"),
        };
        Some(places?.map(suffix).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn layout(id: &str) -> Option<Layout> {
        Layout::of(id.parse().unwrap())
    }

    #[test]
    fn identifiers_give_the_names_of_the_contract() {
        for (id, first_names) in [
            ("00010300", &["energy_import_t3"][..]),
            ("0002FF00", &["energy_export", "energy_export_t1"]),
            ("0001000C", &["settled_12_energy_import"]),
            ("0201FF00", &["voltage_a", "voltage_b", "voltage_c"]),
            ("0206FF00", &["power_factor", "power_factor_a"]),
            ("040005FF", &["status_word_1", "status_word_2"]),
            ("05060203", &["day_end_energy_export", "day_end_energy_export_t1"]),
            ("05000101", &["timed_freeze_energy_import"]),
            ("9141", &["reactive_energy_q4_t1"]),
            ("9550", &["settled_1_reactive_energy_q2"]),
            ("C3A2", &["period_2"]),
        ] {
            assert_eq!(layout(id).unwrap().names()[..first_names.len()], *first_names, "{id}");
        }
        for id in ["02010000", "02010400", "0001000D", "00014000", "05060100", "B610", "B634"] {
            assert_eq!(layout(id), None, "{id}");
        }
    }

    #[test]
    fn a_value_of_the_wrong_length_gives_nothing() {
        for (id, length) in
            [("00010000", 5), ("00010000", 8), ("0001FF00", 0), ("0001FF00", 9), ("0201FF00", 8)]
        {
            assert_eq!(layout(id).unwrap().decode(&vec![0; length]), Err(WrongLength), "{id}");
        }
        assert_eq!(layout("9010").unwrap().decode(&[0, 0, 0, 0, 0xAA]), Err(WrongLength));
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn any_bytes_give_distinct_names_or_nothing(
            row in 0..ROWS_2007.len(),
            offset in prop::sample::select(&[0u32, 1, 0xFF, 0x100, 0xFF00]),
            bytes in prop::collection::vec(prop_oneof![0u8..0x13, any::<u8>()], 0..40),
        ) {
            let layout = Layout::of(DataId { edition: Edition::Y2007, code: ROWS_2007[row].0 + offset });
            if let Some(Ok(values)) = layout.map(|layout| layout.decode(&bytes)) {
                let names: std::collections::HashSet<_> = values.iter().map(|(name, _)| name).collect();
                prop_assert!(!values.is_empty() && names.len() == values.len());
            }
        }
    }
}
