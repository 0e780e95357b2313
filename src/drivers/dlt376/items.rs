//! Which units make up each item, and what commands a terminal takes.

use metergate_dlt376::Afn;

use super::port::Port;
use crate::terminal::{Abilities, Step, Unfit};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Source {
    pub(super) afn: Afn,
    pub(super) item: u16,
    /// Held for the terminal itself, at p0, and not for a measuring point.
    pub(super) of_terminal: bool,
    /// What is named as missing if it cannot be read.
    pub(super) point: &'static str,
    /// How the names of its values that belong to the item begin. The others are only journaled.
    pub(super) prefixes: &'static [&'static str],
}

impl Source {
    const fn only(self, prefixes: &'static [&'static str]) -> Self {
        Self { prefixes, ..self }
    }
}

const fn meter(afn: Afn, item: u16, point: &'static str) -> Source {
    Source { afn, item, of_terminal: false, point, prefixes: &[""] }
}

const fn terminal(afn: Afn, item: u16, point: &'static str) -> Source {
    Source { of_terminal: true, ..meter(afn, item, point) }
}

/// Other ways to get one item. The first unit of a family shows whether the terminal has it.
pub(super) type Families = &'static [&'static [Source]];

const CURRENT: Afn = Afn::CURRENT_DATA;
const TERMINAL_CLOCK: Source = terminal(CURRENT, 2, "clock");
const METER_CLOCK: Source = meter(CURRENT, 27, "meter_clock").only(&["meter_clock"]);

const ITEMS: &[(&str, Families)] = &[
    (
        "energy",
        &[
            &[
                meter(CURRENT, 129, "energy_import"),
                meter(CURRENT, 130, "reactive_energy_import"),
                meter(CURRENT, 131, "energy_export"),
                meter(CURRENT, 132, "reactive_energy_export"),
            ],
            &[meter(CURRENT, 33, "energy_import"), meter(CURRENT, 34, "energy_export")],
        ],
    ),
    ("instant", &[&[meter(CURRENT, 25, "active_power")]]),
    (
        "demand",
        &[&[meter(CURRENT, 145, "max_demand_import"), meter(CURRENT, 147, "max_demand_export")]],
    ),
    ("ratio", &[&[meter(Afn::PARAMETERS, 25, "ct").only(&["ct", "pt"])]]),
    ("tariff", &[&[terminal(Afn::PARAMETERS, 21, "tariff_t1").only(&["tariff_t"])]]),
    ("prepaid", &[&[meter(CURRENT, 167, "credit_remaining")]]),
    ("clock", &[&[TERMINAL_CLOCK, METER_CLOCK], &[METER_CLOCK]]),
    ("status", &[&[meter(CURRENT, 28, "status_word_1").only(&["status_word"])]]),
    ("version", &[&[terminal(Afn::CONFIGURATION, 1, "software_version")]]),
];

/// Empty for an item that the protocol does not have.
pub(super) fn families(item: &str) -> Families {
    ITEMS.iter().find(|(name, _)| *name == item).map_or(&[], |(_, families)| families)
}

impl Abilities for Port {
    fn usual_items(&self, device: usize) -> Vec<String> {
        let items = match self.terminal.meter(device) {
            Some(_) => ["energy", "instant"],
            None => ["clock", "version"],
        };
        items.map(String::from).into()
    }

    fn vet(&self, _: usize, step: &Step) -> Result<(), Unfit> {
        match step {
            Step::Read(_) | Step::SetClock => Ok(()),
            Step::Write(..) => Err(Unfit::Unsupported),
        }
    }
}
