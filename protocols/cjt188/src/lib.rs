//! CJ/T 188, of water, heat and gas meters, as a master sees it. No I/O and no clock.
//!
//! A [`ReplyScanner`] finds the [`Frame`] that answers a request, and a meter's [`Dialect`] turns
//! that into named values in the standard units.

mod address;
mod frame;
mod identifier;
mod layouts;
mod request;
mod scanner;
mod status;
mod units;

pub use address::{Address, AddressError};
pub use frame::{Frame, FrameError, Subject};
pub use identifier::{ByteOrder, DataId};
pub use layouts::{Dialect, Energies, Layout, Readout, time};
pub use request::{Change, Read, Station, valve_order};
pub use scanner::ReplyScanner;
pub use status::{Status, Valve};
pub use units::{ENERGY_UNITS, VOLUME_UNITS};

#[cfg(test)]
mod tests;
#[cfg(test)]
mod vectors;
