//! From January 2038, 32-bit musl fails the call that the standard library makes, which then panics.

use std::ffi::c_int;

use metergate_support::clock::wide::{self, WideTime};
use nix::libc::{clockid_t, timespec};

/// For the times of log lines and HTTP headers, which stop at the last second that fits.
#[unsafe(no_mangle)]
extern "C" fn __wrap_clock_gettime(clock: clockid_t, time: &mut timespec) -> c_int {
    let mut now = WideTime::default();
    let outcome = wide::clock_gettime(clock, &mut now);
    (time.tv_sec, time.tv_nsec) = (now.seconds.min(i32::MAX.into()) as _, now.nanoseconds);
    outcome
}
