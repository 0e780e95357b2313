//! Reads a clock that is past January 2038 on 32-bit musl, where Rust's seconds have 32 bits.
#![expect(unsafe_code, reason = "the libc crate does not declare this call")]

use std::ffi::c_int;

use nix::libc::{CLOCK_REALTIME, clockid_t};

/// For little-endian targets.
#[derive(Default)]
#[repr(C)]
pub struct WideTime {
    pub seconds: i64,
    pub nanoseconds: i32,
    padding: i32,
}

unsafe extern "C" {
    #[link_name = "__clock_gettime64"]
    pub safe fn clock_gettime(clock: clockid_t, time: &mut WideTime) -> c_int;
}

pub(super) fn unix_ms() -> i64 {
    let mut now = WideTime::default();
    clock_gettime(CLOCK_REALTIME, &mut now);
    now.seconds.saturating_mul(1000).saturating_add((now.nanoseconds / 1_000_000).into())
}
