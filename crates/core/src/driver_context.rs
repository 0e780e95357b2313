//! What every driver needs of its surroundings.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use metergate_journal::{Entry, Journal};
use metergate_support::clock::Clock;
use metergate_telemetry::{Body, Event, Origin};
use parking_lot::Mutex;

use crate::closings::Closings;
use crate::link::{Lines, LinkStatuses, LoginSpacing, Ports, Taps, UnknownTerminals};
use crate::settings::{Device, Gateway};
use crate::shapes::Shapes;

/// A device's clock may be a little ahead, and its reading as old as a round of its meters.
const JUST_PASSED_MS: std::ops::Range<i64> = -5 * 60_000..2 * 3_600_000;

#[derive(Clone)]
pub struct DriverContext {
    pub journal: Journal,
    pub clock: Clock,
    /// Of the devices' own clocks.
    pub timezone: TimeZone,
    pub unknown_terminals: Arc<UnknownTerminals>,
    pub link_statuses: Arc<LinkStatuses>,
    pub lines: Arc<Lines>,
    pub ports: Arc<Ports>,
    pub taps: Arc<Taps>,
    pub shapes: Arc<Shapes>,
    /// The devices with `enabled = false`, which no terminal has, and a report still needs.
    pub disabled: Arc<Mutex<Arc<[Device]>>>,
    pub(crate) closings: Arc<Closings>,
    pub(crate) login_spacing: Arc<LoginSpacing>,
    /// While the last good configuration runs in place of a refused one.
    pub withholds_changes: Arc<AtomicBool>,
    /// For records that are about no device.
    pub gateway: Arc<Origin>,
}

impl DriverContext {
    pub fn new(gateway: &Gateway, journal: Journal) -> Self {
        let unknown_terminals = Arc::<UnknownTerminals>::default();
        Self {
            closings: Closings::new(journal.clone(), gateway.timezone.clone()).into(),
            journal,
            clock: Clock { trusted: gateway.trust_clock },
            timezone: gateway.timezone.clone(),
            lines: Arc::new(Lines::new(unknown_terminals.clone())),
            unknown_terminals,
            link_statuses: Arc::default(),
            ports: Arc::default(),
            taps: Arc::default(),
            shapes: Arc::default(),
            disabled: Arc::default(),
            login_spacing: Arc::default(),
            withholds_changes: Arc::default(),
            gateway: gateway.owner().origin(),
        }
    }

    /// Of this moment, by the gateway's clock.
    pub fn event(&self, origin: Arc<Origin>, name: &str, detail: &serde_json::Value) -> Entry {
        Entry::new(origin, self.clock.now(), None, &Body::Event(Event::new(name, detail)))
    }

    /// An hour comes twice when summer time ends. A time is in the second if that has just passed.
    pub fn unix_ms(&self, device_time: DateTime) -> Option<i64> {
        let times = self.timezone.to_ambiguous_timestamp(device_time);
        let [first, second] =
            [times.compatible().ok()?, times.later().ok()?].map(|it| it.as_millisecond());
        let is_recent = || JUST_PASSED_MS.contains(&(self.clock.now().unix_ms - second));
        Some(if first != second && is_recent() { second } else { first })
    }

    /// Since midnight, on the gateway's clock.
    pub(crate) fn time_of_day(&self) -> Duration {
        let now = self.local(metergate_support::clock::unix_ms());
        now.duration_since(now.start_of_day()).unsigned_abs()
    }

    pub fn local(&self, unix_ms: i64) -> DateTime {
        self.timezone.to_datetime(Timestamp::from_millisecond(unix_ms).unwrap_or_default())
    }

    /// What a right clock on a device shows now, if the gateway's own is right.
    pub fn local_now(&self) -> DateTime {
        self.local(self.clock.now().unix_ms)
    }

    /// To the nearest second. `None` unless the gateway's clock is fit to set others by.
    pub fn time_to_set(&self) -> Option<DateTime> {
        let now = self.clock.now();
        let time = self.local((now.unix_ms + 500) / 1000 * 1000);
        (now.synced && (2000..2100).contains(&time.year())).then_some(time)
    }

    /// How far a device's clock, which has just been read, is ahead of the gateway's.
    pub fn drift(&self, device_time: DateTime) -> SignedDuration {
        device_time.duration_since(self.local_now())
    }
}
