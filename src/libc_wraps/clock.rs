//! Reads a clock that is past January 2038 on 32-bit musl, where Rust's seconds have 32 bits.
//!
//! musl fails the narrow call then, and the standard library panics.

use std::ffi::c_int;

use nix::libc::{CLOCK_REALTIME, clockid_t, timespec};

/// For little-endian targets.
#[derive(Default)]
#[repr(C)]
struct WideTime {
    seconds: i64,
    nanoseconds: i32,
    padding: i32,
}

unsafe extern "C" {
    safe fn __clock_gettime64(clock: clockid_t, time: &mut WideTime) -> c_int;
}

pub(crate) fn unix_ms() -> i64 {
    let mut now = WideTime::default();
    __clock_gettime64(CLOCK_REALTIME, &mut now);
    now.seconds.saturating_mul(1000).saturating_add((now.nanoseconds / 1_000_000).into())
}

/// For the times of log lines and HTTP headers, which stop at the last second that fits.
#[unsafe(no_mangle)]
extern "C" fn __wrap_clock_gettime(clock: clockid_t, time: &mut timespec) -> c_int {
    let mut now = WideTime::default();
    let outcome = __clock_gettime64(clock, &mut now);
    (time.tv_sec, time.tv_nsec) = (now.seconds.min(i32::MAX.into()) as _, now.nanoseconds);
    outcome
}
