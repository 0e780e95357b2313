//! Spares a device the requests that keep failing.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

/// What fails this often in a row is left out for a while.
pub(super) const STRIKES: u8 = 3;
const REST: Duration = Duration::from_hours(1);

/// How often in a row each request has failed, and when last.
pub(super) struct FailureCounts<K>(HashMap<K, (u8, Instant)>);

impl<K> Default for FailureCounts<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash> FailureCounts<K> {
    pub(super) fn is_resting(&self, key: &K) -> bool {
        self.0.get(key).is_some_and(|(failure_counts, last)| {
            *failure_counts >= STRIKES && last.elapsed() < REST
        })
    }

    pub(super) fn add(&mut self, key: K) {
        let failure_counts = self.0.get(&key).map_or(0, |(failure_counts, _)| *failure_counts);
        self.0.insert(key, (failure_counts.saturating_add(1), Instant::now()));
    }

    pub(super) fn rest(&mut self, key: K) {
        self.0.insert(key, (STRIKES, Instant::now()));
    }

    pub(super) fn forgive(&mut self, key: &K) {
        self.0.remove(key);
    }
}
