//! DL/T 645, 2007 and 1997, as a master sees it. No I/O and no clock.
//!
//! A [`ReplyScanner`] finds the [`Frame`] that answers a request, and the [`Layout`] that the
//! catalogue has for its [`DataId`] turns the bytes into named values.

mod address;
pub mod bcd;
mod catalogue;
mod change;
mod change_fields;
mod format;
mod frame;
mod identifier;
mod named;
mod passthrough;
mod passwords;
mod refusal;
mod scanner;
pub mod tariff;

pub use address::{Address, AddressError};
pub use catalogue::{Layout, WrongLength};
pub use change::{Change, Credentials, RelayCode, Setting};
pub use format::Format;
pub use frame::{Frame, FrameError, Function, Message, Read};
pub use identifier::{DataId, DataIdError, Edition};
pub use named::{Lookup, Named};
pub use passthrough::Passthrough;
pub use passwords::hide_passwords;
pub use refusal::Refusal;
pub use scanner::ReplyScanner;

#[cfg(test)]
mod control_vectors;
#[cfg(test)]
mod vectors;
