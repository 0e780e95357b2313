//! What the shadow makes of its devices' readings on their way to the journal.

use std::collections::BTreeMap;

use metergate_journal::Entry;
use metergate_telemetry::Body;
use metergate_text::{Text, text};
use serde_json::json;

use super::Shadow;
use crate::link::ExchangeCounts;
use crate::metering::Place;
use crate::terminal::device_shadow::{DeviceShadow, is_fresh};
use crate::terminal::{Contact, Edition, PointValues, Sample};

impl Shadow {
    /// Gives each reading its meter and ratio, checks it, and keeps a live one as the latest.
    pub fn remember(&self, entries: &mut [Entry]) {
        self.for_each(entries, |place, shadow, entry| {
            shadow.metering.take(place, entry, false);
            if entry.is_live() {
                shadow.latest.add(entry);
                // The next poll must be compared with this, and not with the poll before.
                shadow.deadband_filter = None;
            }
            if is_fresh(entry) {
                end_outage(place, shadow);
            }
            if let Some(event) = shadow.skew.check(entry) {
                let (origin, now) = (entry.origin().clone(), self.context.clock.now());
                let event = Entry::new(origin, now, None, &Body::Event(event));
                self.context.journal.force_append(vec![event], Vec::new());
            }
        });
    }

    /// As [`Shadow::remember`], for what a refill has fetched.
    pub(in crate::terminal) fn take_history(&self, entries: &mut [Entry]) {
        self.for_each(entries, |place, shadow, entry| shadow.metering.take(place, entry, true));
    }

    /// As [`Shadow::remember`], for a poll. Gives what is worth journaling.
    pub(in crate::terminal) fn sift(
        &self,
        device: usize,
        job: usize,
        mut entries: Vec<Entry>,
    ) -> Vec<Entry> {
        let (id, deadbands) = (self.devices[device].id(), &self.devices[device].deadbands);
        let filter = self.with(device, |_, shadow| {
            shadow.drop_stale_repeats(id, &mut entries);
            shadow.deadband_filter.take()
        });
        self.remember(&mut entries);
        if deadbands.by_point.is_empty() {
            return entries;
        }
        let (own, others): (_, Vec<_>) =
            entries.into_iter().partition(|it| it.origin().device_id == id);
        let mut filter = filter.unwrap_or_default();
        let news = filter.sift(job, own, deadbands);
        self.with(device, |_, shadow| shadow.deadband_filter = Some(filter));
        [others, news].concat()
    }

    pub fn latest(&self, device: usize, seen: Edition) -> BTreeMap<String, Sample> {
        self.with(device, |_, shadow| shadow.latest.samples(seen))
    }

    pub(in crate::terminal) fn count(&self, device: usize, counts: ExchangeCounts) {
        self.with(device, |place, shadow| shadow.metering.count(place, counts));
    }

    pub(in crate::terminal) fn check_ratios(&self, device: usize, ratios: &PointValues) {
        let points = ratios.points.iter().filter_map(|it| Some((&it.name[..], it.value.as_ref()?)));
        self.with(device, |place, shadow| {
            shadow.metering.note_self_description(place, points);
            shadow.metering.flush(place, &place.device.origin);
        });
    }

    /// How far the terminal's clock is ahead of a synced one.
    pub(in crate::terminal) fn note_clock(&self, ahead_ms: i64) {
        for device in 0..self.devices.len() {
            self.with(device, |place, shadow| shadow.metering.note_clock(place, ahead_ms));
        }
    }

    /// Whether the terminal, which has answered, could read this device.
    pub(in crate::terminal) fn note_meter(
        &self,
        device: usize,
        contact: Contact,
        cause: Option<&Text>,
    ) {
        match contact {
            Contact::Inconclusive => {}
            Contact::Answered => self.with(device, end_outage),
            Contact::Silent => self.with(device, |place, shadow| {
                let was_offline = shadow.lasting_outage().is_some();
                let reason =
                    text!("its terminal answers, but cannot read it", "终端在线，但抄不到此表");
                shadow.note_miss(cause.map_or(reason.clone(), |cause| reason.because(cause)));
                if let Some(outage) = shadow.lasting_outage().filter(|_| !was_offline) {
                    tracing::warn!("{} is offline: {}", place.device.id(), outage.reason);
                    announce(
                        place,
                        "offline",
                        &json!({ "reason": outage.reason, "lastSeenTs": outage.last_seen_ts }),
                    );
                }
            }),
        }
    }

    fn with<T>(&self, device: usize, act: impl FnOnce(Place<'_>, &mut DeviceShadow) -> T) -> T {
        let place = Place { device: &self.devices[device], context: &self.context };
        act(place, &mut self.state.lock().devices[device])
    }

    /// Those of its own devices.
    fn for_each(
        &self,
        entries: &mut [Entry],
        mut act: impl FnMut(Place<'_>, &mut DeviceShadow, &mut Entry),
    ) {
        for entry in entries {
            if let Some(device) =
                self.devices.iter().position(|it| it.id() == entry.origin().device_id)
            {
                self.with(device, |place, shadow| act(place, shadow, entry));
            }
        }
    }
}

fn end_outage(place: Place<'_>, shadow: &mut DeviceShadow) {
    if shadow.lasting_outage().is_some() {
        announce(place, "online", &json!({}));
    }
    shadow.outage = None;
}

fn announce(Place { device, context }: Place<'_>, name: &str, detail: &serde_json::Value) {
    context
        .journal
        .force_append(vec![context.event(device.origin.clone(), name, detail)], Vec::new());
}
