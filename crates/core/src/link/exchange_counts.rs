//! How well a device has answered.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::status::LinkStats;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExchangeCounts {
    timeouts: u64,
    garbled: u64,
    /// How many replies took each time, in ms to two digits, rising.
    replies: Vec<(u32, u64)>,
}

impl ExchangeCounts {
    pub fn note_reply(&mut self, after: Duration) {
        let millis = after.as_millis().min(1 << 30) as u32;
        let coarseness = 10u32.pow(millis.checked_ilog10().unwrap_or(0).saturating_sub(1));
        self.count((millis - millis % coarseness, 1));
    }

    pub fn note_timeout(&mut self) {
        self.timeouts += 1;
    }

    pub fn note_garbled(&mut self) {
        self.garbled += 1;
    }

    pub fn add(&mut self, other: Self) {
        self.timeouts += other.timeouts;
        self.garbled += other.garbled;
        other.replies.into_iter().for_each(|it| self.count(it));
    }

    pub fn quickest_reply(&self) -> Option<Duration> {
        self.replies.first().map(|(millis, _)| Duration::from_millis((*millis).into()))
    }

    /// `None` if nothing was asked.
    pub(crate) fn stats(&self) -> Option<LinkStats> {
        let (timeouts, garbled, mut so_far) = (self.timeouts, self.garbled, 0);
        let replies: u64 = self.replies.iter().map(|it| it.1).sum();
        let median = self.replies.iter().find(|(_, count)| {
            so_far += count;
            2 * so_far >= replies
        });
        let requests = replies + timeouts + garbled;
        (requests > 0).then_some(LinkStats {
            requests,
            timeouts,
            garbled,
            median_ms: median.map(|it| it.0),
        })
    }

    fn count(&mut self, (millis, count): (u32, u64)) {
        match self.replies.binary_search_by_key(&millis, |it| it.0) {
            Ok(at) => self.replies[at].1 += count,
            Err(at) => self.replies.insert(at, (millis, count)),
        }
    }
}
