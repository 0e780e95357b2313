//! The gateway's own time, and whether it can be believed.

mod sync;
#[cfg(all(target_env = "musl", target_pointer_width = "32"))]
pub mod wide;

use std::sync::LazyLock;
use std::time::Duration;

use nix::time::ClockId;
use serde::{Deserialize, Serialize};

use self::sync::KernelClock;

/// 2020 began then. A time before that is from a clock that was never set.
pub const FIRST_PLAUSIBLE_MS: i64 = 1_577_836_800_000;
/// A smaller change of the clock is only its drift.
pub const LEAST_STEP_MS: i64 = 2000;

#[derive(Clone, Copy)]
pub struct Clock {
    /// Counts as synced whatever the kernel says.
    pub trusted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub unix_ms: i64,
    /// Since boot. It never steps, so a wrong `unix_ms` can be worked out again from it.
    pub boot_ms: u64,
    pub synced: bool,
}

impl Stamp {
    /// Whether the wall clock has gone on from `then` without a step, for less than `limit`.
    pub fn follows(self, then: Self, limit: Duration) -> bool {
        self.boot_ts().abs_diff(then.boot_ts()) <= LEAST_STEP_MS as u64
            && Duration::from_millis(self.boot_ms.saturating_sub(then.boot_ms)) < limit
    }

    /// When the box booted, by this reading of the clock.
    pub fn boot_ts(self) -> i64 {
        self.unix_ms.saturating_sub_unsigned(self.boot_ms)
    }
}

/// Notices that the wall clock was set back. librdkafka's timed waits go by that clock, so a client
/// may then sleep for as long as the step, and must be replaced.
pub struct StepWatch(i64);

impl Default for StepWatch {
    fn default() -> Self {
        Self(Self::boot_ts())
    }
}

impl StepWatch {
    pub fn has_stepped_back(&mut self) -> bool {
        let now = Self::boot_ts();
        std::mem::replace(&mut self.0, now) - now > LEAST_STEP_MS
    }

    fn boot_ts() -> i64 {
        Clock { trusted: true }.now().boot_ts()
    }
}

/// A time that is stored, and compared after a restart or a reboot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Moment {
    pub unix_ms: i64,
    pub synced: bool,
    boot_ms: u64,
    boot_id: Option<String>,
}

impl Moment {
    /// `None` if no clock can vouch for it.
    pub fn age(&self, now: &Self) -> Option<Duration> {
        if self.boot_id.is_some() && self.boot_id == now.boot_id {
            now.boot_ms.checked_sub(self.boot_ms).map(Duration::from_millis)
        } else {
            self.by_wall_clock(now).filter(|_| now.synced)
        }
    }

    /// A guess that errs on the young side, if the age is not known.
    pub fn least_age(&self, now: &Self) -> Duration {
        let guess =
            || self.by_wall_clock(now).unwrap_or_default().max(Duration::from_millis(now.boot_ms));
        self.age(now).unwrap_or_else(guess)
    }

    /// A sync in between may have stepped the clock by decades.
    fn by_wall_clock(&self, now: &Self) -> Option<Duration> {
        let elapsed = now.unix_ms.checked_sub(self.unix_ms)?.try_into().ok()?;
        (self.synced == now.synced).then(|| Duration::from_millis(elapsed))
    }
}

impl Clock {
    pub fn moment(self) -> Moment {
        let Stamp { unix_ms, boot_ms, synced } = self.now();
        Moment { unix_ms, synced, boot_ms, boot_id: boot_id() }
    }

    pub fn now(self) -> Stamp {
        // Asked first: a sync in between must not vouch for the time before its step.
        let kernel = (!self.trusted).then(KernelClock::read).flatten();
        let since_boot = ClockId::CLOCK_BOOTTIME.now().map(Duration::from).unwrap_or_default();
        let boot_ms = since_boot.as_millis() as u64;
        let now = Stamp { unix_ms: unix_ms(), boot_ms, synced: self.trusted };
        kernel.map_or(now, |kernel| Stamp { synced: kernel.is_synced(now), ..now })
    }
}

pub fn unix_ms() -> i64 {
    #[cfg(all(target_env = "musl", target_pointer_width = "32"))]
    return wide::unix_ms();
    #[cfg(not(all(target_env = "musl", target_pointer_width = "32")))]
    jiff::Timestamp::now().as_millisecond()
}

/// Tells which `boot_ms` values share an origin.
pub fn boot_id() -> Option<String> {
    static ID: LazyLock<Option<String>> = LazyLock::new(|| {
        Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
    });
    ID.clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moment(boot: &str, boot_s: u64, unix_s: i64, synced: bool) -> Moment {
        Moment {
            unix_ms: unix_s * 1000,
            synced,
            boot_ms: boot_s * 1000,
            boot_id: Some(boot.into()),
        }
    }

    #[test]
    fn an_age_needs_one_boot_or_two_synced_clocks() {
        let (in_1970, synced) = (moment("a", 10, 10, false), moment("a", 30, 1_800_000_000, true));
        let seconds = Duration::from_secs;
        assert_eq!(in_1970.age(&synced), Some(seconds(20)));
        assert_eq!(synced.age(&moment("b", 5, 1_800_000_090, true)), Some(seconds(90)));
        assert_eq!(synced.age(&moment("b", 5, 1_800_000_090, false)), None);
        assert_eq!(in_1970.age(&moment("b", 15, 15, false)), None);
        assert_eq!(in_1970.least_age(&moment("b", 5, 1_800_000_090, true)), seconds(5));
    }
}
