//! DL/T 645, 2007 and 1997, as a master sees it. No I/O and no clock.
//!
//! A [`ReplyScanner`] finds the [`Frame`] that answers a request, and the [`Layout`] that the
//! catalogue has for its [`DataId`] turns the bytes into named values.

mod address;
pub mod bcd;
mod catalogue;
mod format;
mod frame;
mod identifier;
mod named;
mod passwords;
mod scanner;
pub mod tariff;

pub use address::{Address, AddressError};
pub use catalogue::{Layout, WrongLength};
pub use format::Format;
pub use frame::{Frame, FrameError, Function, Message, Read, Refusal};
pub use identifier::{DataId, DataIdError, Edition};
pub use named::{Lookup, Named};
pub use passwords::hide_passwords;
pub use scanner::ReplyScanner;

#[cfg(test)]
mod vectors;
