//! Tells two peers with one name from one peer that has redialled.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::Instant;

/// A peer whose link has died replaces its own connection once. Two peers keep replacing each other.
const TAKEOVERS_IN_A_CONFLICT: usize = 3;
pub const CONFLICT_WINDOW: Duration = Duration::from_mins(15);

/// When a connection that was still open was replaced, with both peers.
#[derive(Default)]
pub struct Takeovers(VecDeque<(Instant, [SocketAddr; 2])>);

impl Takeovers {
    pub fn note(&mut self, previous: SocketAddr, current: SocketAddr) {
        if self.0.len() == TAKEOVERS_IN_A_CONFLICT {
            self.0.pop_front();
        }
        self.0.push_back((Instant::now(), [previous, current]));
    }

    /// The peers that have taken turns. Empty unless that is a conflict, and a new one since the
    /// last call.
    pub fn take_rivals(&mut self) -> Vec<SocketAddr> {
        let mut rivals = Vec::new();
        if self.0.len() == TAKEOVERS_IN_A_CONFLICT
            && self.0[TAKEOVERS_IN_A_CONFLICT - 1].0 - self.0[0].0 < CONFLICT_WINDOW
        {
            rivals.extend(self.0.iter().flat_map(|it| it.1));
            self.0.pop_front();
        }
        rivals.sort();
        rivals.dedup();
        rivals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn redials_that_are_far_apart_are_no_conflict() {
        for (minutes, is_conflict) in [(1, true), (8, false)] {
            let mut takeovers = Takeovers::default();
            for port in 1..4 {
                assert_eq!(takeovers.take_rivals(), []);
                takeovers.note(([10, 0, 0, 1], port).into(), ([10, 0, 0, 1], port + 1).into());
                tokio::time::sleep(Duration::from_mins(minutes)).await;
            }
            assert_eq!(takeovers.take_rivals().len(), if is_conflict { 4 } else { 0 });
            assert_eq!(takeovers.take_rivals(), []);
        }
    }
}
