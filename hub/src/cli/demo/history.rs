//! A simulated gateway's past, hour by hour.

use jiff::tz::TimeZone;
use metergate_consumption::midnights_around;
use metergate_support::clock::unix_ms;
use metergate_telemetry::Values;
use serde_json::json;

use super::gateway::{Fault, Gateway};
use super::meter::{Trouble, decimal};
use super::site::{DAY_MS, HOUR_MS};

/// Before that, fewer polls are simulated, so that the demo starts within seconds.
const HOURLY_FOR_MS: i64 = 8 * DAY_MS;
const OLD_POLLS_EVERY_MS: i64 = 4 * HOUR_MS;
const LOST_FOR_MS: i64 = 7 * HOUR_MS;

impl Gateway {
    pub(super) fn live_through(&mut self, first_ts: i64, timezone: &TimeZone) {
        let (now, mut refetched) = (unix_ms(), Vec::new());
        self.counted_ts = first_ts;
        for ts in (first_ts..self.unheard_since().unwrap_or(now)).step_by(HOUR_MS as usize) {
            let (kept, hours) = (self.unsent.len(), (ts - first_ts) / HOUR_MS);
            self.count_until(ts, hours % (5 * 24) == 19);
            self.have_troubles(ts);
            self.check_alarms(ts);
            if now - ts < HOURLY_FOR_MS || ts % OLD_POLLS_EVERY_MS == 0 {
                self.poll(ts);
            }
            if matches!(self.fault, Fault::LostRecords(from) if (from..from + LOST_FOR_MS).contains(&ts))
            {
                self.unsent.truncate(kept);
            }
            for (at, frozen_ts, register) in
                Vec::from_iter(refetched.extract_if(.., |(at, ..): &mut (usize, i64, f64)| {
                    !self.meters[*at].is_silent(ts)
                }))
            {
                self.freeze(at, [frozen_ts, ts], register);
            }
            if midnights_around(ts, timezone)[0] == ts {
                refetched.extend(self.close_the_day(ts));
            }
        }
    }

    fn have_troubles(&mut self, ts: i64) {
        for at in 0..self.meters.len() {
            let meter = &mut self.meters[at];
            let (name, detail) = match meter.trouble {
                Trouble::Swap(when) if when == ts => {
                    let previous = meter.number.clone();
                    meter.replace();
                    ("meter_changed", json!({ "previous": previous, "current": meter.number }))
                }
                Trouble::Silence(from, _) if from == ts => {
                    ("offline", json!({ "reason": "no reply", "lastSeenTs": ts - HOUR_MS }))
                }
                Trouble::Silence(_, to) if to == ts => ("online", json!({})),
                _ => continue,
            };
            self.event(self.meters[at].id, ts, name, &detail);
        }
    }

    /// Gives the freezes that are to be fetched again.
    fn close_the_day(&mut self, ts: i64) -> Vec<(usize, i64, f64)> {
        let mut later = Vec::new();
        for at in 0..self.meters.len() {
            let meter = &self.meters[at];
            let (register, is_silent) = (meter.register, meter.is_silent(ts));
            let is_misread =
                matches!(meter.trouble, Trouble::Misread(times) if times.contains(&ts));
            if !is_silent {
                self.freeze(at, [ts, ts + 1000], register - if is_misread { 0.2 } else { 0.0 });
            }
            later.extend((is_silent || is_misread).then_some((at, ts, register)));
        }
        later
    }

    fn freeze(&mut self, at: usize, times: [i64; 2], register: f64) {
        let point = format!("day_end_{}", self.meters[at].total());
        self.reading(at, times, Values(vec![(point, decimal(register, 2))]));
    }
}
