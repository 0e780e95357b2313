//! Rations the time that dead terminals take from the live ones on the same bus.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// All the dead terminals together get one part in this many of the bus's time.
const SHARE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Probes {
    /// Fair, so the dead take turns.
    turn: tokio::sync::Mutex<()>,
    closed_until: Mutex<Option<Instant>>,
    live: AtomicUsize,
}

impl Probes {
    /// Waits until a dead terminal may be tried. Hold the result while trying.
    pub(crate) async fn turn(&self) -> impl Send {
        let turn = self.turn.lock().await;
        let closed_until = *self.closed_until.lock();
        if let Some(until) = closed_until {
            sleep_until(until).await;
        }
        turn
    }

    /// Notes that trying a dead terminal kept the bus for this long.
    pub(crate) fn wasted(&self, cost: Duration) {
        if self.live.load(Ordering::Relaxed) > 0 {
            *self.closed_until.lock() =
                Some(Instant::now() + (cost * (SHARE - 1)).min(LONGEST_PAUSE));
        }
    }
}

/// Counts a terminal among its bus's live ones for as long as it exists.
pub(crate) struct Standing(Arc<Probes>);

impl Standing {
    pub(crate) fn live(probes: &Arc<Probes>) -> Self {
        probes.live.fetch_add(1, Ordering::Relaxed);
        Self(probes.clone())
    }
}

impl Drop for Standing {
    fn drop(&mut self) {
        self.0.live.fetch_sub(1, Ordering::Relaxed);
    }
}
