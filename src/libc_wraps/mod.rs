//! Stands in for calls of the C library, for all code in the binary. `build.rs` names them.
#![expect(unsafe_code, reason = "these are called from C and from the standard library")]

#[cfg(narrow_time)]
mod clock;
mod names;

#[cfg(narrow_time)]
pub(crate) use self::clock::unix_ms;
