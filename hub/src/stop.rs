//! How the hub's threads wait, try again and end.

use crate::failures::Failures;
use std::time::{Duration, Instant};

use metergate_text::text;
use tokio_util::sync::CancellationToken;

const WAKE: Duration = Duration::from_millis(20);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(crate) struct Stop(CancellationToken);

#[derive(Debug, thiserror::Error)]
#[error("{}", text!("the hub is stopping", "hub 正在停止"))]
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

    /// Between rounds of upkeep, which is to take a fifth of the time at most.
    pub(crate) fn pace(&self, began: Instant, least: Duration) -> Result<(), Stopped> {
        self.rest((4 * began.elapsed()).clamp(least, least.max(LONGEST_PAUSE)))
    }

    /// Tries until it works.
    pub(crate) fn retry<T>(
        &self,
        what: &'static str,
        mut attempt: impl FnMut() -> anyhow::Result<T>,
    ) -> Result<T, Stopped> {
        let (mut failures, mut pause) = (Failures::of(what), FIRST_PAUSE);
        loop {
            if let Some(done) = failures.judge(attempt()) {
                return Ok(done);
            }
            self.rest(pause)?;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}
