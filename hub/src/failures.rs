//! What keeps failing: logged ever more rarely, and listed for the health routes.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};

use metergate_support::clock::unix_ms;
use parking_lot::Mutex;
use serde::Serialize;

/// Five minutes of the longest pauses.
const ATTEMPTS_PER_LOG: u64 = 60;

static PROBLEMS: Mutex<BTreeMap<u64, Problem>> = Mutex::new(BTreeMap::new());
static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// Anyone may see it, so the cause is only in the log.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Problem {
    /// The name of the thread.
    pub(crate) part: String,
    cannot: &'static str,
    since_ts: i64,
}

pub(crate) fn problems() -> Vec<Problem> {
    PROBLEMS.lock().values().cloned().collect()
}

pub(crate) struct Failures {
    what: &'static str,
    count: u64,
    id: u64,
}

impl Failures {
    /// `what` follows "cannot".
    pub(crate) fn of(what: &'static str) -> Self {
        Self { what, count: 0, id: 0 }
    }

    pub(crate) fn note(&mut self, error: impl Display) {
        self.count += 1;
        if self.count == 1 {
            let part = std::thread::current().name().unwrap_or_default().to_owned();
            self.id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
            PROBLEMS
                .lock()
                .insert(self.id, Problem { part, cannot: self.what, since_ts: unix_ms() });
        }
        if self.count.is_power_of_two() || self.count.is_multiple_of(ATTEMPTS_PER_LOG) {
            tracing::warn!(attempt = self.count, "cannot {}: {error:#}", self.what);
        }
    }

    pub(crate) fn end(&mut self) {
        if let failed @ 1.. = std::mem::take(&mut self.count) {
            PROBLEMS.lock().remove(&self.id);
            tracing::info!(attempt = failed + 1, "can {} again", self.what);
        }
    }

    /// Notes a failure, or the end of them.
    pub(crate) fn judge<T>(&mut self, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.note(error)).inspect(|_| self.end()).ok()
    }
}

impl Drop for Failures {
    fn drop(&mut self) {
        if self.count > 0 {
            PROBLEMS.lock().remove(&self.id);
        }
    }
}
