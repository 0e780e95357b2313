//! What each item's unit holds. Supporting another item means adding a row to a table.

mod events;
mod readings;
mod settings;

use metergate_dlt645::bcd::Bcd;

pub use self::events::POWER_EVENT;
pub(crate) use self::events::event;
pub use self::readings::curves;
use crate::field::Field;
use crate::{Afn, Frame};

// The number formats of the standard's appendix A.
const A7: Bcd = Bcd::new(2, 1);
const A8: Bcd = Bcd::new(2, 0);
const A9: Bcd = Bcd::new(3, 4).signed();
const A10: Bcd = Bcd::new(3, 0);
const A11: Bcd = Bcd::new(4, 2);
const A13: Bcd = Bcd::new(4, 4);
const A14: Bcd = Bcd::new(5, 4);
const A22: Bcd = Bcd::new(1, 1);
pub(crate) const A23: Bcd = Bcd::new(3, 4);
const A25: Bcd = Bcd::new(3, 3).signed();
const A27: Bcd = Bcd::new(4, 0);

/// Where terminals differ, an item has a second row, which is tried if the first does not fit.
type Table = &'static [(u16, &'static [Field])];
pub(crate) const VARIANTS: usize = 2;

#[derive(Clone, Copy)]
pub(crate) enum Layout {
    Plain(&'static [Field]),
    Day(&'static [Field]),
    Month(&'static [Field]),
    /// No quantity in a request, which is only the label.
    Curve(Option<(&'static str, Bcd)>),
}

/// An item's number means something only together with the frame's AFN, direction and edition.
pub(crate) fn layout(frame: &Frame, item: u16, variant: usize) -> Option<Layout> {
    let is_uplink = frame.control.is_uplink();
    let table = match (frame.afn, is_uplink) {
        (Afn::CONFIRM, _) => settings::CONFIRMS,
        (Afn::LINK_TEST, _) => settings::LINK_TESTS,
        (Afn::CURRENT_DATA, true) if frame.is_2005_edition() => settings::CURRENT_DATA_2005,
        _ if frame.is_2005_edition() => return None,
        (Afn::HISTORY, _) => return readings::history(item, is_uplink),
        (Afn::CURRENT_DATA, true) => readings::CURRENT_DATA,
        (Afn::SET_PARAMETERS, false) | (Afn::PARAMETERS, true) => settings::PARAMETERS,
        (Afn::CONFIGURATION, true) => settings::CONFIGURATION,
        (Afn::EVENTS, true) => events::REPLIES,
        (Afn::EVENTS, false) => events::REQUESTS,
        (Afn::FORWARD, true) => settings::FORWARD_REPLIES,
        (Afn::FORWARD, false) => settings::FORWARD_REQUESTS,
        (Afn::RESET, false) => settings::RESETS,
        (Afn::CONTROL, false) => settings::CONTROLS,
        (Afn::PARAMETERS, false) if item == 10 => settings::ARCHIVE_QUERY,
        (Afn::PARAMETERS | Afn::CONFIGURATION | Afn::CURRENT_DATA, false) => {
            return Some(Layout::Plain(&[]));
        }
        _ => return None,
    };
    row(table, item, variant).map(Layout::Plain)
}

fn row(table: Table, item: u16, variant: usize) -> Option<&'static [Field]> {
    let rows = table.iter().filter(|(known, _)| *known == item);
    rows.take(variant + 1).last().map(|(_, fields)| *fields)
}
