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
    pub(super) fn turn(&self, own_last: Instant) -> Instant {
        let (mut latest, now) = (self.latest_turn.lock(), Instant::now());
        if own_last > now {
            return own_last;
        }
        let turn = latest.map_or(now, |it| now.max(it + SPACING));
        *latest.insert(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_is_spread_and_a_lone_terminal_does_not_wait() {
        let (spacing, start) = (LoginSpacing::default(), Instant::now());
        let turns = Vec::from_iter((0..5000).map(|_| spacing.turn(start)));
        assert_eq!((turns[0], turns[4999]), (start, start + 4999 * SPACING));
        assert_eq!(spacing.turn(turns[7]), turns[7]);
        assert_eq!(spacing.turn(start), start + 5000 * SPACING);
        tokio::time::advance(Duration::from_secs(6)).await;
        assert_eq!(spacing.turn(turns[7]), Instant::now());
    }
}
