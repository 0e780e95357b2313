//! Counts the reports that were not taken and that their terminal will not send again.

use std::time::Duration;

use metergate_support::clock;
use serde_json::json;
use tokio::time::Instant;

/// They are declared once no more have come for this long.
pub(super) const QUIET: Duration = Duration::from_secs(5);
const LONGEST_UNDECLARED: Duration = Duration::from_mins(10);

pub(super) struct Dropped {
    count: u64,
    /// The first and the latest, each also in Unix ms.
    times: [(Instant, i64); 2],
}

impl Dropped {
    pub(super) fn add(tally: &mut Option<Box<Self>>) {
        let now = (Instant::now(), clock::unix_ms());
        let dropped = tally.get_or_insert_with(|| Box::new(Self { count: 0, times: [now; 2] }));
        (dropped.count, dropped.times[1]) = (dropped.count + 1, now);
    }

    pub(super) fn is_due(&self) -> bool {
        self.times[1].0.elapsed() >= QUIET || self.times[0].0.elapsed() >= LONGEST_UNDECLARED
    }

    pub(super) fn detail(&self) -> serde_json::Value {
        json!({ "count": self.count, "fromTs": self.times[0].1, "toTs": self.times[1].1 })
    }
}
