//! Current data and history: AFN 0C and 0D.

use metergate_dlt645::bcd::Bcd;

use super::{A7, A8, A9, A10, A11, A13, A14, A25, A27, Layout, Table, row};
use crate::field::Field::{self, Block, Demands, One, ReadTime, Series, TariffCount, Words};
use crate::field::Scalar::{Binary, Clock, Decimal, MinuteTime, Switch};

const TOTAL_AND_PHASES: &[&str] = &["", "_a", "_b", "_c"];
const IMPORT: Field = Block("energy_import", A14);
const EXPORT: Field = Block("energy_export", A14);
const REACTIVE_IMPORT: Field = Block("reactive_energy_import", A11);
const REACTIVE_EXPORT: Field = Block("reactive_energy_export", A11);
const Q1: Field = Block("reactive_energy_q1", A11);
const Q2: Field = Block("reactive_energy_q2", A11);
const Q3: Field = Block("reactive_energy_q3", A11);
const Q4: Field = Block("reactive_energy_q4", A11);
const RELAY: Field = One("relay_closed", Switch);

pub(super) const CURRENT_DATA: Table = &[
    (2, &[One("clock", Clock)]),
    (7, &[One("important_counter", Binary(1)), One("ordinary_counter", Binary(1))]),
    (
        25,
        &[
            ReadTime,
            Series("active_power", TOTAL_AND_PHASES, A9),
            Series("reactive_power", TOTAL_AND_PHASES, A9),
            Series("power_factor", TOTAL_AND_PHASES, Bcd::POWER_FACTOR),
            Series("voltage", &["_a", "_b", "_c"], A7),
            Series("current", &["_a", "_b", "_c", "_n"], A25),
            Series("apparent_power", TOTAL_AND_PHASES, A9),
        ],
    ),
    (
        27,
        &[
            ReadTime,
            One("meter_clock", Clock),
            One("battery_minutes", Decimal(A27)),
            One("program_count", Decimal(A10)),
            One("program_time", Clock),
            One("meter_clear_count", Decimal(A10)),
            One("meter_clear_time", Clock),
            One("demand_clear_count", Decimal(A10)),
            One("demand_clear_time", Clock),
            One("event_clear_count", Decimal(A10)),
            One("event_clear_time", Clock),
            One("clock_set_count", Decimal(A10)),
            One("clock_set_time", Clock),
        ],
    ),
    (28, &[ReadTime, Words("status_changed"), Words("status_word")]),
    (33, &[ReadTime, TariffCount, IMPORT, REACTIVE_IMPORT, Q1, Q4]),
    (34, &[ReadTime, TariffCount, EXPORT, REACTIVE_EXPORT, Q2, Q3]),
    (129, &[ReadTime, TariffCount, IMPORT]),
    (130, &[ReadTime, TariffCount, REACTIVE_IMPORT]),
    (131, &[ReadTime, TariffCount, EXPORT]),
    (132, &[ReadTime, TariffCount, REACTIVE_EXPORT]),
    (133, &[ReadTime, TariffCount, Q1]),
    (134, &[ReadTime, TariffCount, Q2]),
    (135, &[ReadTime, TariffCount, Q3]),
    (136, &[ReadTime, TariffCount, Q4]),
    (145, &[ReadTime, TariffCount, Demands("max_demand_import")]),
    (146, &[ReadTime, TariffCount, Demands("reactive_max_demand_import")]),
    (147, &[ReadTime, TariffCount, Demands("max_demand_export")]),
    (148, &[ReadTime, TariffCount, Demands("reactive_max_demand_export")]),
    (161, &[ReadTime, RELAY, One("relay_on_time", MinuteTime), One("relay_off_time", MinuteTime)]),
    (161, &[ReadTime, RELAY, One("relay_on_time", Clock), One("relay_off_time", Clock)]),
    (
        167,
        &[
            ReadTime,
            One("purchase_count", Decimal(A8)),
            One("credit_remaining", Decimal(A14)),
            One("credit_purchased", Decimal(A14)),
            One("energy_remaining", Decimal(A11)),
            One("energy_overdrawn", Decimal(A11)),
            One("energy_purchased", Decimal(A11)),
            One("energy_credit_limit", Decimal(A11)),
            One("energy_alarm_level", Decimal(A11)),
            One("energy_in_fault", Decimal(A11)),
        ],
    ),
];

/// The items of AFN 0D that freeze an item of AFN 0C: by day, by month (0 for none), and that item.
const FREEZES: &[(u16, u16, u16)] = &[
    (1, 17, 33),
    (2, 18, 34),
    (161, 177, 129),
    (162, 178, 130),
    (163, 179, 131),
    (164, 180, 132),
    (185, 0, 145),
    (210, 215, 167),
];

const CURVES: &[(u16, &str, Bcd)] = &[
    (81, "active_power", A9),
    (82, "active_power_a", A9),
    (83, "active_power_b", A9),
    (84, "active_power_c", A9),
    (85, "reactive_power", A9),
    (86, "reactive_power_a", A9),
    (87, "reactive_power_b", A9),
    (88, "reactive_power_c", A9),
    (89, "voltage_a", A7),
    (90, "voltage_b", A7),
    (91, "voltage_c", A7),
    (92, "current_a", A25),
    (93, "current_b", A25),
    (94, "current_c", A25),
    (95, "current_n", A25),
    (97, "interval_energy_import", A13),
    (98, "interval_reactive_energy_import", A13),
    (99, "interval_energy_export", A13),
    (100, "interval_reactive_energy_export", A13),
    (101, "energy_import", A11),
    (102, "reactive_energy_import", A11),
    (103, "energy_export", A11),
    (104, "reactive_energy_export", A11),
    (105, "power_factor", Bcd::POWER_FACTOR),
    (106, "power_factor_a", Bcd::POWER_FACTOR),
    (107, "power_factor_b", Bcd::POWER_FACTOR),
    (108, "power_factor_c", Bcd::POWER_FACTOR),
    (145, "reactive_energy_q1", A11),
    (146, "reactive_energy_q4", A11),
    (147, "reactive_energy_q2", A11),
    (148, "reactive_energy_q3", A11),
];

/// Each quantity that has a curve, with its item.
pub fn curves() -> impl Iterator<Item = (&'static str, u16)> {
    CURVES.iter().map(|(item, name, _)| (*name, *item))
}

pub(super) fn history(item: u16, is_uplink: bool) -> Option<Layout> {
    if let Some((_, name, format)) = CURVES.iter().find(|(known, ..)| *known == item) {
        return Some(Layout::Curve(is_uplink.then_some((name, *format))));
    }
    let (day, _, current) =
        FREEZES.iter().find(|(day, month, _)| [*day, *month].contains(&item))?;
    let fields = if is_uplink { row(CURRENT_DATA, *current, 0)? } else { &[] };
    Some(if item == *day { Layout::Day(fields) } else { Layout::Month(fields) })
}
