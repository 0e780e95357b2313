//! The share of its time for which a line has been taken.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Long enough to even out polls that are an hour apart.
const WINDOW: Duration = Duration::from_hours(1);
const STEP: Duration = Duration::from_mins(5);

pub(super) struct Load {
    busy: Duration,
    /// What `busy` was at times at least a step apart, the oldest first. Never empty.
    samples: VecDeque<(Instant, Duration)>,
}

impl Load {
    pub(super) fn new() -> Self {
        Self { busy: Duration::ZERO, samples: [(Instant::now(), Duration::ZERO)].into() }
    }

    /// From 0 to 1, over about the last hour.
    pub(super) fn share(&mut self) -> f64 {
        self.add(Duration::ZERO);
        let (since, busy_then) = self.samples[0];
        let elapsed = since.elapsed().max(Duration::from_millis(1));
        (self.busy - busy_then).div_duration_f64(elapsed).min(1.0)
    }

    fn add(&mut self, busy: Duration) {
        let now = Instant::now();
        self.busy += busy;
        if self.samples.back().is_some_and(|(at, _)| now - *at >= STEP) {
            self.samples.push_back((now, self.busy));
        }
        while self.samples.get(1).is_some_and(|(at, _)| now - *at >= WINDOW) {
            self.samples.pop_front();
        }
    }
}

/// A lock's guard, whose lifetime counts towards a load.
pub(super) struct Counted<'a, G> {
    guard: G,
    load: &'a Mutex<Load>,
    since: Instant,
}

impl<'a, G> Counted<'a, G> {
    pub(super) fn new(guard: G, load: &'a Mutex<Load>) -> Self {
        Self { guard, load, since: Instant::now() }
    }
}

impl<G> Drop for Counted<'_, G> {
    fn drop(&mut self) {
        self.load.lock().add(self.since.elapsed());
    }
}

impl<G: Deref> Deref for Counted<'_, G> {
    type Target = G::Target;

    fn deref(&self) -> &Self::Target {
        &self.guard
    }
}

impl<G: DerefMut> DerefMut for Counted<'_, G> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.guard
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_follows_the_last_hour() {
        let load = Mutex::new(Load::new());
        for busy_seconds in [45, 6] {
            for _ in 0..70 {
                let turn = Counted::new((), &load);
                advance(Duration::from_secs(busy_seconds)).await;
                drop(turn);
                advance(Duration::from_secs(60 - busy_seconds)).await;
            }
            assert!((load.lock().share() - busy_seconds as f64 / 60.0).abs() < 0.01);
        }
        assert!(load.lock().samples.len() <= 14);
    }
}
