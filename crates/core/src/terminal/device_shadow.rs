//! What is known of one of a terminal's devices.

use metergate_journal::Entry;
use metergate_text::{Text, text};

use super::deadband_filter::DeadbandFilter;
use super::latest::Latest;
use super::skew::Skew;
use crate::link::MISSES_UNTIL_OFFLINE;
use crate::metering::{Metering, Place};

/// Some concentrators read their meters only once a day.
const STALE_AFTER_MS: i64 = 26 * 3_600_000;

pub(super) struct DeviceShadow {
    pub(super) latest: Latest,
    pub(super) skew: Skew,
    pub(super) deadband_filter: Option<Box<DeadbandFilter>>,
    pub(super) metering: Metering,
    /// If its terminal has failed to read it.
    pub(super) outage: Option<Box<Outage>>,
    /// How old the reading was that its terminal last gave, if that was too old.
    stale_ms: Option<i64>,
}

pub(super) struct Outage {
    misses: u32,
    pub(super) reason: Text,
    pub(super) last_seen_ts: Option<i64>,
}

impl DeviceShadow {
    pub(super) fn load(place: Place<'_>) -> Self {
        let (latest, skew, metering) = (Latest::default(), Skew::default(), Metering::load(place));
        Self { latest, skew, metering, deadband_filter: None, outage: None, stale_ms: None }
    }

    /// If its terminal has failed to read it for long enough to call it offline.
    pub(super) fn lasting_outage(&self) -> Option<&Outage> {
        self.outage.as_deref().filter(|it| it.misses >= MISSES_UNTIL_OFFLINE)
    }

    pub(super) fn note_miss(&mut self, reason: Text) {
        let misses = self.outage.as_ref().map_or(0, |it| it.misses).saturating_add(1);
        self.outage = Some(Outage { misses, reason, last_seen_ts: self.latest.last_ts() }.into());
    }

    /// Takes out of a poll's entries the old readings that it has had before.
    pub(super) fn drop_stale_repeats(&mut self, device_id: &str, entries: &mut Vec<Entry>) {
        self.stale_ms = None;
        entries.retain(|entry| {
            let is_own = entry.is_live() && entry.origin().device_id == device_id;
            let Some(age) = stale_ms(entry).filter(|_| is_own) else { return true };
            self.stale_ms = Some(age);
            !self.latest.has(entry)
        });
    }

    pub(super) fn staleness(&self) -> Option<Text> {
        let days = self.stale_ms? / 86_400_000;
        Some(text!(
            "stale: its reading is over {days} d old, so the terminal no longer reads it, or has a wrong clock",
            "数据陈旧：示数是 {days} 天以前的，终端已抄不到此表，或终端时钟有误"
        ))
    }
}

/// Whether the device itself has dated it, not long ago.
pub(super) fn is_fresh(entry: &Entry) -> bool {
    entry.is_live() && entry.both_times().is_some() && stale_ms(entry).is_none()
}

fn stale_ms(entry: &Entry) -> Option<i64> {
    let (device_ts, gateway_ts) = entry.both_times()?;
    Some(gateway_ts.saturating_sub(device_ts)).filter(|age| *age > STALE_AFTER_MS)
}
