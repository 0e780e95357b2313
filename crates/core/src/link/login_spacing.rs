//! Spreads the first polls of terminals that log in at once, as after an outage of the carrier.
//!
//! Polled all at once, they would each hold a poll's memory, and their confirms would wait behind the polls.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const SPACING: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct LoginSpacing {
    latest_turn: Mutex<Option<Instant>>,
}

impl LoginSpacing {
    /// When a terminal that logs in now is first polled. One whose last turn is still to come keeps
    /// it, so that logging in again and again delays no other.
    pub(crate) fn turn(&self, own_last: Instant) -> Instant {
        let (mut latest, now) = (self.latest_turn.lock(), Instant::now());
        if own_last > now {
            return own_last;
        }
        let turn = latest.map_or(now, |it| now.max(it + SPACING));
        *latest.insert(turn)
    }
}
