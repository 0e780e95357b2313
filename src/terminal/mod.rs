//! One actor per terminal: it runs one exchange at a time, on schedule, and knows no protocol.

mod schedule;
mod shadow;
#[cfg(test)]
mod tests;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::schedule::Schedule;
pub(crate) use self::shadow::{Reach, Shadow};
use crate::journal::{Entry, Journal};

/// Silent polls in a row after which a terminal is offline.
pub(crate) const MISSES_UNTIL_OFFLINE: u32 = 3;
/// How long after a start a terminal that dials in may take, before it is announced as offline.
const FIRST_LOGIN_GRACE: Duration = Duration::from_mins(15);
const FIRST_RESTART_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_RESTART_PAUSE: Duration = Duration::from_mins(5);

/// A protocol's part of a terminal.
pub(crate) trait Driver: Send {
    fn jobs(&self) -> Vec<Job>;

    /// Runs the job with this index in [`Driver::jobs`].
    fn poll(&mut self, job: usize) -> impl Future<Output = Poll> + Send;
}

/// Something that is read at an interval.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    /// An index into the shadow's devices.
    pub(crate) device: usize,
    pub(crate) interval: Duration,
}

pub(crate) struct Poll {
    pub(crate) entries: Vec<Entry>,
    pub(crate) contact: Contact,
    /// For `status`: why some or all of the values are missing.
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contact {
    Answered,
    /// The poll is owed, and is tried again soon.
    Silent,
    /// Says nothing about whether the terminal is there.
    Inconclusive,
}

/// Runs a terminal for ever, with a new driver after each panic.
pub(crate) async fn supervise<D: Driver>(
    shadow: Arc<Shadow>,
    journal: Journal,
    mut new_driver: impl FnMut() -> D,
) {
    let mut pause = FIRST_RESTART_PAUSE;
    loop {
        let started = Instant::now();
        let Err(_panic) = AssertUnwindSafe(async { act(new_driver(), &shadow, &journal).await })
            .catch_unwind()
            .await;
        if started.elapsed() > LONGEST_RESTART_PAUSE {
            pause = FIRST_RESTART_PAUSE;
        }
        tracing::error!("{}: restarting in {pause:?} after a panic", shadow.name());
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_RESTART_PAUSE);
    }
}

async fn act(
    mut driver: impl Driver,
    shadow: &Shadow,
    journal: &Journal,
) -> std::convert::Infallible {
    let jobs = driver.jobs();
    let mut schedule = Schedule::new(jobs.iter().map(|job| job.interval), Instant::now());
    let mut misses = 0;
    if timeout(FIRST_LOGIN_GRACE, shadow.reachable()).await.is_err() {
        shadow.lost("has not logged in");
    }
    loop {
        let Some((job, due)) = schedule.next() else { return std::future::pending().await };
        sleep_until(due).await;
        shadow.reachable().await;
        let poll = driver.poll(job).await;
        schedule.done(job, poll.contact == Contact::Silent, Instant::now());
        match poll.contact {
            Contact::Answered => {
                misses = 0;
                shadow.heard();
            }
            Contact::Silent => misses += 1,
            Contact::Inconclusive => {}
        }
        if misses >= MISSES_UNTIL_OFFLINE && shadow.reach() == Reach::Polled {
            misses = MISSES_UNTIL_OFFLINE;
            shadow.lost(poll.problem.as_deref().unwrap_or("no reply"));
        }
        shadow.set_problem(jobs[job].device, job, poll.problem);
        if !poll.entries.is_empty() {
            journal.append(poll.entries).await;
        }
    }
}
