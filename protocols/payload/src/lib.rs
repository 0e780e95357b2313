//! Sensor payloads, decoded by the byte layout that a profile declares. No I/O and no clock.
//!
//! [`Profile::parse`] checks a file once. After that a payload gives [`Reading`]s or a
//! [`DecodeError`], never some of each: half a match usually means the wrong profile.

mod checksum;
mod downlink;
mod field;
mod file;
mod layout;
mod profile;
mod time;

pub use downlink::{Downlink, WriteError};
pub use file::{MAX_PROFILE_BYTES, ProfileError};
pub use layout::{DecodeError, Decoded, MAX_PAYLOAD_BYTES, Reading};
pub use profile::Profile;
pub use time::Time;

#[cfg(test)]
mod tests;
