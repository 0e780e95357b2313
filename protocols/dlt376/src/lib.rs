//! DL/T 376.1 (Q/GDW 376.1) as a master station sees it. No I/O and no clock.
//!
//! Bytes go through a [`Deframer`] to become [`Frame`]s, whose data [`Frame::units`] turns into
//! named values by the tables in `layouts/`.

mod address;
mod archive;
mod deframer;
mod field;
mod frame;
mod identifier;
mod label;
mod layouts;
mod link;
mod passwords;
mod query;
mod tariff;
mod unit;
mod walk;

pub use metergate_dlt645::Lookup;

pub use address::{AddressError, AddressWidth, TerminalAddress};
pub use archive::ArchiveRecord;
pub use deframer::Deframer;
pub use frame::{Afn, Control, Frame, FrameError, Password, Sequence};
pub use identifier::{Identifier, MAX_PN};
pub use label::{CURVE_STEPS, Label};
pub use layouts::{POWER_EVENT, curves};
pub use link::{ConfirmStyle, LinkTest, Peer, Verdict};
pub use passwords::hide_passwords;
pub use query::{Change, MeterPort, Query, Request};
pub use unit::{Part, Unit};
pub use walk::{Decoded, Undecoded};

#[cfg(test)]
mod vectors;

#[cfg(test)]
fn peer() -> Peer {
    Peer { address: "4403-7".parse().unwrap(), width: AddressWidth::Two, protocol_id: 2 }
}

#[cfg(test)]
fn uplink(afn: Afn, data: Vec<u8>) -> Frame {
    Frame { control: Control(0x88), afn, data, ..peer().frame(&Query::archive(&[]), 0, &[0; 16]) }
}
