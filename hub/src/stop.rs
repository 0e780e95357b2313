//! How the hub's threads wait, try again and end.

use std::fmt::Display;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

const WAKE: Duration = Duration::from_millis(20);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Five minutes of the longest pauses.
const ATTEMPTS_PER_LOG: u64 = 60;

#[derive(Clone, Default)]
pub(crate) struct Stop(CancellationToken);

#[derive(Debug, thiserror::Error)]
#[error("the hub is stopping")]
pub(crate) struct Stopped;

impl Stop {
    pub(crate) fn request(&self) {
        self.0.cancel();
    }

    pub(crate) async fn requested(&self) {
        self.0.cancelled().await;
    }

    pub(crate) fn check(&self) -> Result<(), Stopped> {
        if self.0.is_cancelled() { Err(Stopped) } else { Ok(()) }
    }

    pub(crate) fn rest(&self, pause: Duration) -> Result<(), Stopped> {
        let end = Instant::now() + pause;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check()?;
            std::thread::sleep(left.min(WAKE));
        }
        self.check()
    }

    /// Tries until it works.
    pub(crate) fn retry<T>(
        &self,
        what: impl Display,
        mut attempt: impl FnMut() -> anyhow::Result<T>,
    ) -> Result<T, Stopped> {
        let (mut failures, mut pause) = (Failures::default(), FIRST_PAUSE);
        loop {
            match attempt() {
                Ok(done) => {
                    failures.end(&what);
                    return Ok(done);
                }
                Err(error) => failures.note(&what, error),
            }
            self.rest(pause)?;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

/// Logs a failure that repeats, ever more rarely.
#[derive(Default)]
pub(crate) struct Failures(u64);

impl Failures {
    pub(crate) fn note(&mut self, what: impl Display, error: impl Display) {
        self.0 += 1;
        if self.0.is_power_of_two() || self.0.is_multiple_of(ATTEMPTS_PER_LOG) {
            tracing::warn!(attempt = self.0, "cannot {what}: {error:#}");
        }
    }

    pub(crate) fn end(&mut self, what: impl Display) {
        if let failed @ 1.. = std::mem::take(&mut self.0) {
            tracing::info!(attempt = failed + 1, "can {what} again");
        }
    }
}
