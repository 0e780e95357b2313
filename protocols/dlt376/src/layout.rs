//! What each item's unit holds. Supporting another item means adding a row here.

use crate::Afn;
use crate::format::{A7, A8, A9, A10, A11, A14, A22, A23, A25, A27, Format, POWER_FACTOR};
use crate::tariff;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Field {
    /// When the terminal last read the meter.
    ReadTime,
    /// M, which sizes the blocks that follow.
    TariffCount,
    /// The total under this name, then M tariffs as `_t1`, `_t2`, ...
    Block(&'static str, Format),
    /// A block in which each value is followed by its `_time`.
    Demands(&'static str),
    /// One value for each suffix of the name.
    Series(&'static str, &'static [&'static str], Format),
    /// Seven 16-bit words, as `_1` to `_7`.
    Words(&'static str),
    One(&'static str, Scalar),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar {
    Bcd(Format),
    /// A binary u8, up to this value.
    Byte(u8),
    /// A binary u16, where 0 means that it is not set.
    Ratio,
    Word,
    Ascii(usize),
    Hex(usize),
    Clock,
    TimeInYear,
    Date,
}

use Field::{Block, Demands, One, ReadTime, Series, TariffCount, Words};
use Scalar::{Ascii, Bcd, Byte, Clock, Date, Hex, Ratio};

const TOTAL_AND_PHASES: &[&str] = &["", "_a", "_b", "_c"];
const IMPORT: Field = Block("energy_import", A14);
const EXPORT: Field = Block("energy_export", A14);
const REACTIVE_IMPORT: Field = Block("reactive_energy_import", A11);
const REACTIVE_EXPORT: Field = Block("reactive_energy_export", A11);
const Q1: Field = Block("reactive_energy_q1", A11);
const Q2: Field = Block("reactive_energy_q2", A11);
const Q3: Field = Block("reactive_energy_q3", A11);
const Q4: Field = Block("reactive_energy_q4", A11);

const CURRENT_DATA: &[(u16, &[Field])] = &[
    (2, &[One("clock", Clock)]),
    (
        25,
        &[
            ReadTime,
            Series("active_power", TOTAL_AND_PHASES, A9),
            Series("reactive_power", TOTAL_AND_PHASES, A9),
            Series("power_factor", TOTAL_AND_PHASES, POWER_FACTOR),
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
            One("battery_minutes", Bcd(A27)),
            One("program_count", Bcd(A10)),
            One("program_time", Clock),
            One("meter_clear_count", Bcd(A10)),
            One("meter_clear_time", Clock),
            One("demand_clear_count", Bcd(A10)),
            One("demand_clear_time", Clock),
            One("event_clear_count", Bcd(A10)),
            One("event_clear_time", Clock),
            One("clock_set_count", Bcd(A10)),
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
    (
        167,
        &[
            ReadTime,
            One("purchase_count", Bcd(A8)),
            One("credit_remaining", Bcd(A14)),
            One("credit_purchased", Bcd(A14)),
            One("energy_remaining", Bcd(A11)),
            One("energy_overdrawn", Bcd(A11)),
            One("energy_purchased", Bcd(A11)),
            One("energy_credit_limit", Bcd(A11)),
            One("energy_alarm_level", Bcd(A11)),
            One("energy_in_fault", Bcd(A11)),
        ],
    ),
];

const PARAMETERS: &[(u16, &[Field])] = &[
    (21, &[One(tariff::SLOTS, Hex(tariff::SLOT_COUNT)), One(tariff::COUNT, Byte(48))]),
    (
        25,
        &[
            One("pt", Ratio),
            One("ct", Ratio),
            One("rated_voltage", Bcd(A7)),
            One("rated_current", Bcd(A22)),
            One("rated_load", Bcd(A23)),
            One("wiring", Byte(0x0F)),
        ],
    ),
];

const CONFIGURATION: &[(u16, &[Field])] = &[(
    1,
    &[
        One("vendor", Ascii(4)),
        One("model", Ascii(8)),
        One("software_version", Ascii(4)),
        One("software_date", Date),
        One("capacity_code", Ascii(11)),
        One("protocol_version", Ascii(4)),
        One("hardware_version", Ascii(4)),
        One("hardware_date", Date),
    ],
)];

/// The fields of an uplink unit. An item's number means something only together with its AFN.
pub(crate) fn layout(afn: Afn, item: u16) -> Option<&'static [Field]> {
    let table = match afn {
        Afn::CURRENT_DATA => CURRENT_DATA,
        Afn::PARAMETERS => PARAMETERS,
        Afn::CONFIGURATION => CONFIGURATION,
        _ => return None,
    };
    table.iter().find(|(known, _)| *known == item).map(|(_, fields)| *fields)
}
