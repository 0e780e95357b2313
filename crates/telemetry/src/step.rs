//! One item of an action, as a driver gets it.

use crate::{Control, DayTable, Downlink, RelayOrder, Value, ValveOrder};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// An item such as `energy`, or a point's name.
    Read(String),
    Change(Change),
    /// No driver gets this one: the terminal fetches its history again from then on.
    Refetch(i64),
}

/// A driver refuses every kind that it does not name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Write(String, Value),
    /// By a means that needs no meter's password.
    SetClock,
    /// What `SetClock` becomes where the device and the caller both allow it.
    WriteClock,
    Downlink(Downlink),
    Relay(RelayOrder),
    Valve(ValveOrder),
    SetTariff(DayTable),
    Freeze,
    Passthrough(Vec<u8>),
    ApplyArchive {
        replaces: bool,
    },
}

impl Step {
    pub fn item(&self) -> &str {
        match self {
            Self::Read(item) | Self::Change(Change::Write(item, _)) => item,
            Self::Change(Change::SetClock) => "clock",
            Self::Change(change) => change.control().map_or("downlink", Control::name),
            Self::Refetch(_) => "history",
        }
    }

    pub fn change(&self) -> Option<&Change> {
        if let Self::Change(change) = self { Some(change) } else { None }
    }
}

impl Change {
    /// What it needs on every device.
    pub fn control(&self) -> Option<Control> {
        match self {
            Self::Write(..) | Self::SetClock | Self::Downlink(_) => None,
            Self::WriteClock => Some(Control::Clock),
            Self::Relay(_) => Some(Control::Relay),
            Self::Valve(_) => Some(Control::Valve),
            Self::SetTariff(_) => Some(Control::Tariff),
            Self::Freeze => Some(Control::Freeze),
            Self::Passthrough(_) => Some(Control::Passthrough),
            Self::ApplyArchive { .. } => Some(Control::Archive),
        }
    }
}
