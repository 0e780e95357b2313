//! Flags a device whose times are far from the gateway's. Its records keep those times.

use std::time::Duration;

use metergate_journal::Entry;
use metergate_support::clock::FIRST_PLAUSIBLE_MS;
use metergate_telemetry::Event;
use serde_json::json;
use tokio::time::Instant;

const GREATEST_LEAD_MS: i64 = 10 * 60_000;
/// A concentrator's reading is as old as its last round of the meters.
const GREATEST_LAG_MS: i64 = 2 * 3_600_000;
const REMINDER: Duration = Duration::from_hours(24);

#[derive(Default)]
pub(super) struct Skew {
    flagged: Option<Instant>,
}

impl Skew {
    /// Gives an event at most once a day.
    pub(super) fn check(&mut self, entry: &Entry) -> Option<Event> {
        let (device_ts, gateway_ts) = entry.both_times()?;
        let ahead_ms = device_ts.saturating_sub(gateway_ts);
        // History and events may be of any age, but not from before any meter was made.
        let is_behind = match entry.is_live() {
            true => ahead_ms < -GREATEST_LAG_MS,
            false => device_ts < FIRST_PLAUSIBLE_MS,
        };
        let is_news = gateway_ts >= FIRST_PLAUSIBLE_MS
            && (is_behind || ahead_ms > GREATEST_LEAD_MS)
            && self.flagged.is_none_or(|flagged| flagged.elapsed() >= REMINDER);
        is_news.then(|| {
            self.flagged = Some(Instant::now());
            Event::new("clock_skew", &json!({ "deviceTs": device_ts, "aheadMs": ahead_ms }))
        })
    }
}
