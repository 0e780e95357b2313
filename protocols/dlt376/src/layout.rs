//! What each item's unit holds. Supporting another item means adding a row here.

use crate::Afn;
use crate::format::{A7, A9, A11, A14, A25, Format, POWER_FACTOR};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Field {
    /// When the terminal last read the meter.
    ReadTime,
    /// M, which sizes the blocks that follow.
    TariffCount,
    /// The total under this name, then M tariffs as `_t1`, `_t2`, ...
    Block(&'static str, Format),
    /// One value for each suffix of the name.
    Series(&'static str, &'static [&'static str], Format),
}

use Field::{Block, ReadTime, Series, TariffCount};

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
];

/// The fields of an uplink unit. An item's number means something only together with its AFN.
pub(crate) fn layout(afn: Afn, item: u16) -> Option<&'static [Field]> {
    let table = match afn {
        Afn::CURRENT_DATA => CURRENT_DATA,
        _ => return None,
    };
    table.iter().find(|(known, _)| *known == item).map(|(_, fields)| *fields)
}
