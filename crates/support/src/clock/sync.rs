//! Whether a time server keeps the clock, by what its daemon leaves in the kernel.
//!
//! The kernel's own flag will not do. chrony clears it only with `rtcsync`, busybox ntpd only for a
//! second, and ntpsec as soon as it starts, with no server at all.

use std::time::Duration;

use nix::libc;
use parking_lot::Mutex;

use super::Stamp;

/// The error bound of a clock that nothing keeps. A step sets it too, and clears the offset.
const UNKNOWN_ERROR_US: i64 = 16_000_000;
/// ntpd's estimate at its start. It means seconds.
const NTPD_START_ERROR_US: i64 = 16;
/// As long as the kernel takes to give up on a daemon that has lost its server.
const CORRECTION_KEPT: Duration = Duration::from_secs(32_000);

/// What `adjtimex` tells.
#[derive(Clone, Copy)]
pub(super) struct KernelClock {
    is_flagged_unsynced: bool,
    /// A daemon has turned the kernel's phase-locked loop on.
    has_loop: bool,
    max_error_us: i64,
    estimated_error_us: i64,
    is_correcting: bool,
}

impl KernelClock {
    #[expect(unsafe_code, reason = "nix has no wrapper for adjtimex")]
    #[allow(clippy::useless_conversion, reason = "the fields' width differs between targets")]
    pub(super) fn read() -> Option<Self> {
        // SAFETY: `timex` is plain integers, and with `modes` 0 the call only fills it in.
        let (state, timex) = unsafe {
            let mut timex: libc::timex = std::mem::zeroed();
            (libc::adjtimex(&mut timex), timex)
        };
        (state >= 0).then(|| Self {
            is_flagged_unsynced: state == libc::TIME_ERROR,
            has_loop: timex.status & libc::STA_PLL != 0,
            max_error_us: timex.maxerror.into(),
            estimated_error_us: timex.esterror.into(),
            is_correcting: timex.offset != 0,
        })
    }

    /// `now` is read after the kernel's state.
    pub(super) fn is_synced(self, now: Stamp) -> bool {
        static LAST_CORRECTION: Mutex<Option<Stamp>> = Mutex::new(None);
        self.judge(now, &mut LAST_CORRECTION.lock())
    }

    fn judge(self, now: Stamp, last_correction: &mut Option<Stamp>) -> bool {
        if self.is_correcting {
            *last_correction = Some(now);
        }
        // Corrections are the only sign of busybox, and one may be 0, or run out before the next.
        if self.has_loop && last_correction.is_some_and(|then| now.follows(then, CORRECTION_KEPT)) {
            return true;
        }
        let is_ntpd_start = self.has_loop && self.estimated_error_us == NTPD_START_ERROR_US;
        let has_error_bound = (1..UNKNOWN_ERROR_US).contains(&self.max_error_us);
        !is_ntpd_start && (!self.is_flagged_unsynced || has_error_bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_correction_vouches_for_the_clock_until_it_is_stepped_or_long_left_alone() {
        let busybox = |is_correcting| KernelClock {
            is_flagged_unsynced: true,
            has_loop: true,
            max_error_us: UNKNOWN_ERROR_US,
            estimated_error_us: UNKNOWN_ERROR_US,
            is_correcting,
        };
        let at = |second: u64, step_ms: i64| Stamp {
            unix_ms: 1_800_000_000_000 + 1000 * second as i64 + step_ms,
            boot_ms: 1000 * second,
            synced: false,
        };
        let last = &mut None;
        assert!(!busybox(false).judge(at(1, 0), last));
        assert!(busybox(true).judge(at(2, 0), last));
        assert!(busybox(false).judge(at(3600, 0), last));
        assert!(!busybox(false).judge(at(3600, -60_000), last));
        assert!(!busybox(false).judge(at(40_000, 0), last));
    }
}
