//! Resolves every name that the box's other programs do.
//!
//! musl asks all name servers at once and takes the first answer, so a carrier's "no such name" can
//! beat the private server that has it. It also knows nothing of mDNS and the like.

use std::ffi::{CStr, CString, c_char, c_int};
use std::net::IpAddr;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::libc::{AI_NUMERICHOST, addrinfo};

unsafe extern "C" {
    fn __real_getaddrinfo(
        name: *const c_char,
        service: *const c_char,
        hints: *const addrinfo,
        found: *mut *mut addrinfo,
    ) -> c_int;
}

/// # Safety
/// As for `getaddrinfo`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    found: *mut *mut addrinfo,
) -> c_int {
    // SAFETY: the arguments are the caller's, or a C string that outlives the call.
    unsafe {
        let outcome = __real_getaddrinfo(name, service, hints, found);
        let wants_digits = hints.as_ref().is_some_and(|it| it.ai_flags & AI_NUMERICHOST != 0);
        if outcome == 0 || name.is_null() || wants_digits {
            return outcome;
        }
        ask_the_system(CStr::from_ptr(name))
            .map_or(outcome, |address| __real_getaddrinfo(address.as_ptr(), service, hints, found))
    }
}

/// One address, in digits. Several take turns, and IPv6 is for a name that has nothing else.
fn ask_the_system(name: &CStr) -> Option<CString> {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    let answer =
        Command::new("getent").args(["ahosts", "--", name.to_str().ok()?]).output().ok()?;
    let lines = str::from_utf8(&answer.stdout).ok()?.lines().filter(|it| it.contains("STREAM"));
    let addresses = lines.filter_map(|it| it.split_whitespace().next()?.parse::<IpAddr>().ok());
    let (v4, v6): (Vec<_>, Vec<_>) = addresses.partition(IpAddr::is_ipv4);
    let addresses = if v4.is_empty() { v6 } else { v4 };
    let turn = TURN.fetch_add(1, Ordering::Relaxed).checked_rem(addresses.len())?;
    CString::new(addresses[turn].to_string()).ok()
}
