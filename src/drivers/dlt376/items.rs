//! Which units make up each item, and what commands a terminal takes.

use metergate_core::terminal::{Capabilities, InvalidStep};
use metergate_dlt376::Afn;
use metergate_telemetry::Change;
use metergate_telemetry::Control;
use metergate_telemetry::points::item_of;
use metergate_text::Text;

use super::terminal_channel::TerminalChannel;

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
    pub(super) const fn curve(item: u16) -> Self {
        history(item)
    }

    const fn only(self, prefixes: &'static [&'static str]) -> Self {
        Self { prefixes, ..self }
    }
}

const fn meter(afn: Afn, item: u16, point: &'static str) -> Source {
    Source { afn, item, of_terminal: false, point, prefixes: &[""] }
}

const fn history(item: u16) -> Source {
    meter(Afn::HISTORY, item, "")
}

const fn terminal(afn: Afn, item: u16, point: &'static str) -> Source {
    Source { of_terminal: true, ..meter(afn, item, point) }
}

/// Other ways to get one item. The first unit of a family shows whether the terminal has it.
pub(super) type Families = &'static [&'static [Source]];

const CURRENT: Afn = Afn::CURRENT_DATA;
pub(super) const TERMINAL_CLOCK: Source = terminal(CURRENT, 2, "clock");
pub(super) const RATIOS: Source = meter(Afn::PARAMETERS, 25, "ct").only(&["ct", "pt"]);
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
    ("ratio", &[&[RATIOS]]),
    ("tariff", &[&[terminal(Afn::PARAMETERS, 21, "tariff_t1").only(&["tariff_t"])]]),
    ("prepaid", &[&[meter(CURRENT, 167, "credit_remaining")]]),
    ("clock", &[&[TERMINAL_CLOCK, METER_CLOCK], &[METER_CLOCK]]),
    ("status", &[&[meter(CURRENT, 28, "status_word_1").only(&["status_word"])]]),
    ("version", &[&[terminal(Afn::CONFIGURATION, 1, "software_version")]]),
];

pub(super) const DAY_END: Families =
    &[&[history(161), history(162), history(163), history(164)], &[history(1), history(2)]];
pub(super) const MONTH_END: Families =
    &[&[history(177), history(178), history(179), history(180)], &[history(17), history(18)]];

/// Empty for what no terminal holds. A point is read with its item, and is given back too.
pub(super) fn families(name: &str) -> (Families, Option<&str>) {
    let of = |item| ITEMS.iter().find(|(known, _)| *known == item).map(|(_, families)| *families);
    match of(name) {
        Some(families) => (families, None),
        None => {
            (item_of(name).filter(|_| name != "frequency").and_then(of).unwrap_or(&[]), Some(name))
        }
    }
}

impl Capabilities for TerminalChannel {
    fn usual_items(&self, device: usize) -> Vec<String> {
        let items = match self.terminal.meter(device) {
            Some(meter) if let Some(config) = &meter.cjt188 => return config.usual_items(),
            Some(_) => ["energy", "instant"],
            None => ["clock", "version"],
        };
        items.map(String::from).into()
    }

    fn is_polled(&self, device: usize) -> bool {
        self.terminal.meter(device).is_some_and(|it| it.polling.names().next().is_some())
    }

    fn items(&self, device: usize) -> Vec<String> {
        if let Some(config) = self.terminal.cjt188(device) {
            return config.items();
        }
        self.terminal
            .meter(device)
            .map_or_else(|| self.usual_items(device), |it| it.polling.all_names())
    }

    fn unit(&self, device: usize, point: &str) -> Option<String> {
        if let Some(config) = self.terminal.cjt188(device) {
            return config.unit(point).map(String::from);
        }
        self.terminal.meter(device)?.polling.point(point)?.unit.clone()
    }

    fn survey(&self) -> Option<tokio::sync::oneshot::Receiver<()>> {
        (self.options.read_archive && !self.shadow.is_offline()).then(|| {
            self.archive_may_have_changed();
            self.archive.await_survey()
        })
    }

    fn validate(&self, device: usize, change: &Change) -> Result<(), InvalidStep> {
        self.validate_change(device, change)
    }

    fn needs(&self, device: usize, change: &Change) -> Vec<Control> {
        self.entries_needed(device, change)
    }

    fn password_mark(&self, device: usize, change: &Change) -> Option<u8> {
        self.terminal.meter(device)?.access.as_ref()?.password_mark(change)
    }

    fn preview(&self, device: usize, change: &Change) -> Vec<Text> {
        self.preview_change(device, change)
    }
}
