//! Chooses a message's Kafka timestamp, so that no clock of a box can shorten or prevent its stay.
//!
//! Kafka ages a segment by its highest timestamp, or by the broker's own clock if it has none. So
//! messages go without one. But a single timestamp from another producer rules its whole segment,
//! and would take later messages with it. On such a topic they carry the best time that is known.

use std::collections::HashMap;
use std::time::Duration;

use metergate_support::clock::{FIRST_PLAUSIBLE_MS, Stamp};

/// Kafka's word for no timestamp.
const NONE: i64 = -1;
const HOUR_MS: i64 = 3_600_000;
/// Kafka 4 refuses a time that is over an hour ahead. Each refusal takes more off the box's clock.
/// After these the clock is left out, and after one more the timestamp.
const SETBACK_HOURS: [i64; 6] = [0, 1, 2, 4, 8, 16];
pub(super) const MOST_REFUSALS: usize = SETBACK_HOURS.len() + 1;
const REFUSALS_KEPT: Duration = Duration::from_hours(24);

/// What the producers have learnt. It outlasts each of them.
#[derive(Default)]
pub(super) struct Timestamps {
    /// The topics that hold a timestamp.
    stamped: HashMap<String, Newest>,
    /// How many choices the broker has refused, and when it last did.
    refusals: Option<(usize, Stamp)>,
}

#[derive(Clone, Copy)]
struct Newest {
    unix_ms: i64,
    /// When the box booted at the earliest, if that timestamp was not in the future.
    boot_ts: i64,
}

impl Timestamps {
    /// `newest` is the topic's highest timestamp.
    pub(super) fn observe(&mut self, topic: &str, newest: Option<i64>, now: Stamp) {
        let before = self.stamped.remove(topic);
        let Some(unix_ms) = newest else { return };
        // The time that has passed since an earlier look still counts.
        let earlier = before.filter(|it| it.unix_ms <= unix_ms).map(|it| it.boot_ts);
        let boot_ts = Stamp { unix_ms, ..now }.boot_ts().max(earlier.unwrap_or(i64::MIN));
        self.stamped.insert(topic.to_owned(), Newest { unix_ms, boot_ts });
    }

    /// They count for one setting of the clock.
    pub(super) fn refusals(&self, now: Stamp) -> usize {
        self.refusals.filter(|(_, then)| now.follows(*then, REFUSALS_KEPT)).map_or(0, |it| it.0)
    }

    /// The broker has refused what was chosen after this many refusals. Several producers may say so.
    pub(super) fn refuse(&mut self, refusals_then: usize, now: Stamp) {
        self.refusals = Some((self.refusals(now).max(refusals_then + 1), now));
    }

    pub(super) fn choose(&self, topic: &str, now: Stamp) -> i64 {
        let Some(newest) = self.stamped.get(topic) else { return NONE };
        // librdkafka takes 0 for the box's own time.
        let at_least = newest.boot_ts.saturating_add_unsigned(now.boot_ms).max(1);
        match self.refusals(now) {
            // One producer that is far ahead must not take the whole fleet with it.
            0 if now.synced && now.unix_ms >= FIRST_PLAUSIBLE_MS => now.unix_ms,
            MOST_REFUSALS.. => NONE,
            count => SETBACK_HOURS
                .get(count)
                .map_or(at_least, |hours| at_least.max(now.unix_ms - hours * HOUR_MS)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000_000;

    /// A box that booted at `NOW`, and whose clock is off by `error_ms`.
    fn clock(boot_ms: i64, error_ms: i64, synced: bool) -> Stamp {
        Stamp { unix_ms: NOW + boot_ms + error_ms, boot_ms: boot_ms as u64, synced }
    }

    #[test]
    fn a_topic_without_timestamps_gets_none_from_any_clock() {
        let mut timestamps = Timestamps::default();
        timestamps.observe("raw", Some(NOW), clock(0, 0, true));
        timestamps.observe("raw", None, clock(0, 0, true));
        assert_eq!(timestamps.choose("raw", clock(5, 0, true)), NONE);
    }

    #[test]
    fn a_box_in_1970_counts_on_from_the_newest_timestamp() {
        let (mut timestamps, at) = (Timestamps::default(), |ms| clock(ms, -NOW, false));
        timestamps.observe("raw", Some(NOW), at(100));
        timestamps.observe("raw", Some(NOW), at(5000));
        assert_eq!(timestamps.choose("raw", at(9000)), NOW + 8900);
        timestamps.observe("raw", Some(NOW + 9990), at(10_000));
        assert_eq!(timestamps.choose("raw", at(11_000)), NOW + 10_990);
    }

    #[test]
    fn a_fast_clock_ends_at_a_time_that_kafka_takes_and_no_older_than_the_topic() {
        for (hours, synced) in [(2, true), (8, false), (13, false), (90_000, true)] {
            let (mut timestamps, now) = (Timestamps::default(), clock(0, hours * HOUR_MS, synced));
            timestamps.observe("raw", Some(NOW - 5 * HOUR_MS), now);
            while timestamps.choose("raw", now) > NOW + HOUR_MS {
                timestamps.refuse(timestamps.refusals(now), now);
            }
            assert!(timestamps.choose("raw", now) >= NOW - 5 * HOUR_MS);
            assert_eq!(timestamps.choose("raw", clock(7, 0, true)), NOW + 7);
        }
    }
}
