//! What the journal has had of one series of one device. It is a note, committed with the records.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use metergate_journal::{Entry, NoteChange, Space, Spans};
use metergate_telemetry::{Body, Reading, Value};
use serde::{Deserialize, Serialize};

use super::digests::Digests;
use super::runs::Runs;
use super::{Frozen, Offer, Series, Source};
use crate::driver_context::DriverContext;

const SPACE: Space = "history";
/// A time before this year is from a clock that has lost its battery.
pub(super) const FIRST_PLAUSIBLE_YEAR: i16 = 2020;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SeriesProgress {
    /// The mark: every slot before it was journaled, or declared missing, or is in `missing`.
    pub(super) next: Option<i64>,
    /// A device without a store was never meant to give the slots up to this one.
    pub(super) watched_since: i64,
    /// Not yet declared, as the slots after them may join them.
    pub(super) missing: Option<Missing>,
    /// It has no mark yet, and is not to fetch its horizon.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) begins_at_latest: bool,
    /// Until the mark has caught up, it may lie beyond the horizon.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_refetching: bool,
    damage_seen: u64,
    /// By point name.
    journaled: BTreeMap<String, Runs>,
    digests: BTreeMap<String, Digests>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Missing {
    pub(super) first: i64,
    pub(super) last: i64,
    pub(super) reason: String,
    /// Empty if the slots have nothing at all.
    pub(super) points: Vec<String>,
}

impl SeriesProgress {
    pub(super) fn open(context: &DriverContext, device_id: &str, series: Series) -> Self {
        let new = || Self { damage_seen: context.journal.last_damage(), ..Self::default() };
        context.journal.note(SPACE, &key(device_id, series)).unwrap_or_else(new)
    }

    pub(super) fn save(&self, device_id: &str, series: Series) -> NoteChange {
        NoteChange::json(SPACE, key(device_id, series), self)
    }

    pub(super) fn has_any(&self, slot: i64) -> bool {
        self.journaled.values().any(|runs| runs.contains(slot))
    }

    pub(super) fn has(&self, point: &str, slot: i64) -> bool {
        self.journaled.get(point).is_some_and(|runs| runs.contains(slot))
    }

    pub(super) fn has_since(&self, point: &str, slot: i64) -> bool {
        self.journaled.get(point).is_some_and(|runs| runs.reaches(slot))
    }

    /// One record for each instant, oldest first, with the values that are new.
    pub(super) fn admit(
        &mut self,
        context: &DriverContext,
        mut frozen: Vec<Frozen>,
        offer: Offer,
    ) -> Vec<Entry> {
        frozen.retain_mut(|frozen| self.keep_new(context, frozen, offer));
        frozen.sort_by_key(|frozen| frozen.at);
        frozen.dedup_by(|later, earlier| {
            let is_new = |(name, _): &(String, _)| earlier.values.iter().all(|it| it.0 != *name);
            let joins = (later.at, later.source) == (earlier.at, earlier.source)
                && later.values.iter().all(is_new);
            if joins {
                earlier.values.append(&mut later.values);
            }
            joins
        });
        frozen.into_iter().map(|frozen| entry(context, frozen)).collect()
    }

    /// Tells whether anything is left.
    fn keep_new(&mut self, context: &DriverContext, frozen: &mut Frozen, offer: Offer) -> bool {
        frozen.values.retain(|(_, value)| value.is_some());
        let is_ahead = context.drift(frozen.at) > SignedDuration::from_hours(24);
        // Noting a wrong clock's instant would later hide the values that really belong to it.
        if frozen.at.year() < FIRST_PLAUSIBLE_YEAR || (is_ahead && context.clock.now().synced) {
            return !frozen.values.is_empty() && offer != Offer::PushedAgain;
        }
        let slot = frozen.series.slot_of(frozen.at);
        let may_be_correction = |(name, value): &(String, Option<Value>)| {
            let differs = || self.digests.get(name)?.differs(slot, value.as_ref()?);
            self.has(name, slot) && differs().unwrap_or(offer != Offer::Fetched)
        };
        let is_revised =
            frozen.source != Source::Poll && frozen.values.iter().any(may_be_correction);
        frozen.values.retain(|(name, _)| is_revised || !self.has(name, slot));
        for (name, value) in frozen.values.iter().filter_map(|it| Some((&it.0, it.1.as_ref()?))) {
            let runs = self.journaled.entry(name.clone()).or_default();
            if !runs.contains(slot) {
                runs.insert(slot, frozen.step);
            }
            let digests = self.digests.entry(name.clone()).or_default();
            digests.set(slot, frozen.step, value, frozen.series.remembered());
        }
        !frozen.values.is_empty()
    }

    /// Moves the mark back over what the journal has dropped unsent.
    pub(super) fn rewind(&mut self, context: &DriverContext, series: Series, lost: &Spans) {
        for (name, span) in lost {
            if let Some(runs) = self.journaled.get_mut(name) {
                let [first, last] = span.map(|ts| series.slot_of(context.local(ts)));
                runs.remove(first, last);
                self.next = self.next.map(|next| next.min(first));
            }
        }
    }

    pub(super) fn forget_from(&mut self, slot: i64) {
        self.journaled.values_mut().for_each(|runs| runs.remove(slot, i64::from(i32::MAX)));
        self.next = Some(self.next.map_or(slot, |next| next.min(slot)));
        self.is_refetching = true;
    }

    /// Starts over after damage, since any record may have been among those lost.
    pub(super) fn heed_damage(&mut self, last_damage: u64) -> bool {
        let is_news = last_damage > self.damage_seen;
        if is_news {
            *self =
                Self { damage_seen: last_damage, missing: self.missing.take(), ..Self::default() };
        }
        is_news
    }
}

pub(super) fn key(device_id: &str, series: Series) -> String {
    format!("{device_id}:{}", series.name())
}

fn entry(context: &DriverContext, frozen: Frozen) -> Entry {
    let (names, values): (Vec<_>, _) = frozen.values.into_iter().unzip();
    let reading = Reading { names: names.into(), values };
    match (frozen.source, context.unix_ms(frozen.at)) {
        (Source::Store(read_time), Some(ts)) => {
            let read_ts = read_time.and_then(|time| context.unix_ms(time));
            Entry::frozen(frozen.origin, frozen.stamp, ts, read_ts, reading)
        }
        _ => Entry::new(frozen.origin, frozen.stamp, None, &Body::Reading(reading)),
    }
}
