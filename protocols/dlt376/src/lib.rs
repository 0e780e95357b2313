//! DL/T 376.1 (Q/GDW 376.1) as a master station sees it. No I/O and no clock.
//!
//! Bytes go through a [`Deframer`] to become [`Frame`]s, whose data [`decode_units`] turns into
//! named values by the tables in `layout.rs`.

mod address;
mod deframer;
mod format;
mod frame;
mod identifier;
mod layout;
mod link;
mod tariff;
mod units;

pub use address::{AddressError, TerminalAddress};
pub use deframer::Deframer;
pub use frame::{Afn, Control, Frame, FrameError, Password, Sequence};
pub use identifier::{Identifier, MAX_PN};
pub use link::{LinkTest, Verdict};
pub use units::{Decoded, Undecoded, Unit, decode_units};

#[cfg(test)]
mod vectors;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, ..Default::default() }
}
