//! The gateway's own time, and whether it can be believed.

use std::time::Duration;

use nix::libc;
use nix::time::ClockId;

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    /// Counts as synced whatever the kernel says.
    pub(crate) trusted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) unix_ms: i64,
    /// Since boot. It never steps, so a wrong `unix_ms` can be worked out again from it.
    pub(crate) boot_ms: u64,
    pub(crate) synced: bool,
}

impl Clock {
    pub(crate) fn now(self) -> Stamp {
        // Asked first: a sync in between must not vouch for the time before its step.
        let synced = self.trusted || kernel_is_synced();
        let since_boot = ClockId::CLOCK_BOOTTIME.now().map(Duration::from).unwrap_or_default();
        Stamp { unix_ms: unix_ms(), boot_ms: since_boot.as_millis() as u64, synced }
    }
}

pub(crate) fn unix_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Tells which `boot_ms` values share an origin.
pub(crate) fn boot_id() -> Option<String> {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(text.trim().to_owned())
}

#[expect(unsafe_code, reason = "nix has no wrapper for adjtimex")]
fn kernel_is_synced() -> bool {
    // SAFETY: `timex` is plain integers, and with `modes` 0 the call only fills it in.
    let state = unsafe { libc::adjtimex(&mut std::mem::zeroed()) };
    state >= 0 && state != libc::TIME_ERROR
}
