//! DL/T 698.45, as a client sees it. No I/O and no clock.
//!
//! A [`Deframer`] cuts bytes into [`Frame`]s, and a [`Joiner`] makes one message of their fragments.
//! An [`Apdu`] is that message, and [`objects`] turns its [`Data`] into named values.

mod address;
mod apdu;
mod cursor;
mod data;
mod deframer;
mod fragment;
mod frame;
mod identifier;
pub mod objects;
mod passwords;
mod query;
mod refusal;
mod request;
mod results;
mod row;
pub mod terminal;

pub use address::{Address, AddressError, Reach, Server};
pub use apdu::{Apdu, Body, LinkTest, Terms, TimeTag, Wrapper};
pub use cursor::{DecodeError, MAX_DEPTH, Problem};
pub use data::{Data, Interval};
pub use deframer::Deframer;
pub use fragment::{Fragment, Joined, Joiner, MAX_APDU_BYTES, Place};
pub use frame::{Control, Frame, FrameError};
pub use identifier::{Column, Oad};
pub use passwords::{hide_passwords, hide_passwords_in_message, hide_passwords_of_a_terminal};
pub use query::{Meters, Query, Rows};
pub use refusal::Dar;
pub use request::{Change, Proxy, Read, Request, confirm_link_test, confirm_report};
pub use results::{Record, Results};
pub use row::{EventRow, Freeze, Row, Store, absorb};

#[cfg(test)]
mod properties;
#[cfg(test)]
mod vectors;
