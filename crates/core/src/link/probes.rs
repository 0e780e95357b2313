//! Rations the time that dead terminals take from the live ones on the same bus.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Silent polls in a row after which a terminal is offline.
pub const MISSES_UNTIL_OFFLINE: u32 = 3;

/// All the dead terminals together get one part in this many of the bus's time.
const SHARE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Probes {
    /// Fair, so the dead take turns.
    turn: tokio::sync::Mutex<()>,
    closed_until: Mutex<Option<Instant>>,
    live: AtomicUsize,
}

impl Probes {
    /// Waits until a dead terminal may be tried. Hold the result while trying.
    pub async fn turn(&self) -> impl Send {
        let turn = self.turn.lock().await;
        let closed_until = *self.closed_until.lock();
        if let Some(until) = closed_until {
            sleep_until(until).await;
        }
        turn
    }

    /// Notes that trying a dead terminal kept the bus for this long.
    fn wasted(&self, cost: Duration) {
        if self.live.load(Ordering::Relaxed) > 0 {
            *self.closed_until.lock() =
                Some(Instant::now() + (cost * (SHARE - 1)).min(LONGEST_PAUSE));
        }
    }
}

/// Whether one terminal counts among its bus's live ones, or its dead.
pub struct Liveness {
    probes: Arc<Probes>,
    is_live: bool,
    misses: u32,
}

impl Liveness {
    pub fn new(probes: Arc<Probes>) -> Self {
        Self { probes, is_live: false, misses: 0 }
    }

    pub fn is_dead(&self) -> bool {
        self.misses >= MISSES_UNTIL_OFFLINE
    }

    /// `cost` is how long the bus was kept if it did not answer.
    pub fn note(&mut self, answered: bool, cost: Duration) {
        self.misses = if answered { 0 } else { self.misses.saturating_add(1) };
        if answered || self.is_dead() {
            self.set_live(answered);
        }
        if self.is_dead() {
            self.probes.wasted(cost);
        }
    }

    fn set_live(&mut self, is_live: bool) {
        match (std::mem::replace(&mut self.is_live, is_live), is_live) {
            (false, true) => self.probes.live.fetch_add(1, Ordering::Relaxed),
            (true, false) => self.probes.live.fetch_sub(1, Ordering::Relaxed),
            _ => return,
        };
    }
}

impl Drop for Liveness {
    fn drop(&mut self) {
        self.set_live(false);
    }
}
