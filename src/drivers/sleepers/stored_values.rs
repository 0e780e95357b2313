//! A sleeper's latest values. They outlive a restart, since it may not speak again for a day.

use std::time::Duration;

use metergate_core::terminal::PointValues;
use metergate_journal::{NoteChange, Space};
use metergate_support::clock::Moment;
use metergate_telemetry::{Value, Values};
use serde::{Deserialize, Serialize};

use super::node::Node;

const SPACE: Space = "sleeper.latest";
/// The note is rewritten with every report, so older ones give way beyond these.
const MAX_VALUES: usize = 128;
const MAX_TEXT_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredValues {
    /// None of this holds for another device that is given the same id.
    source: Option<String>,
    /// Newest first. A point is only in the newest report that had it.
    reports: Vec<Report>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    values: Values,
    /// By the network's clock.
    time: Option<i64>,
    received: Moment,
    is_aside: bool,
}

impl StoredValues {
    pub(super) fn open(node: &Node) -> Self {
        let source = node.config.device.origin.source.clone();
        let kept = node.context.journal.note::<Self>(SPACE, node.id());
        kept.filter(|kept| kept.source == source).unwrap_or(Self { source, reports: Vec::new() })
    }

    pub(super) fn save(&self, device_id: &str) -> NoteChange {
        NoteChange::json(SPACE, device_id, self)
    }

    pub(super) fn add(
        &mut self,
        values: &Values,
        time: Option<i64>,
        received: Moment,
        is_aside: bool,
    ) {
        // A time in our own future would hide every report after it.
        let is_newer = |kept: &&Report| {
            kept.time.zip(time).is_some_and(|(its, new)| its > new && its <= received.unix_ms)
        };
        let place = self.reports.iter().take_while(is_newer).count();
        self.reports.insert(place, Report { values: values.clone(), time, received, is_aside });
        let (mut names, mut text_bytes) = (std::collections::HashSet::new(), 0);
        self.reports.retain_mut(|report| {
            let has_room = names.len() < MAX_VALUES;
            report.values.0.retain(|(name, value)| {
                let is_newest = has_room && names.insert(name.clone());
                let (Value::Text(text), true) = (value, is_newest) else { return is_newest };
                text_bytes += text.len();
                text_bytes <= MAX_TEXT_BYTES
            });
            !report.values.is_empty()
        });
    }

    pub(super) fn names(&self) -> Vec<String> {
        let values = self.reports.iter().flat_map(|report| &report.values.0);
        values.map(|(name, _)| name.clone()).take(MAX_VALUES).collect()
    }

    /// From the newest report that has the item. `instant` is all of it.
    pub(super) fn recall(self, item: &str, now: &Moment) -> Option<PointValues> {
        let is_wanted = |name: &str| match item {
            "instant" => true,
            "energy" => name.contains("energy") || name == "volume",
            _ => name == item,
        };
        self.reports.into_iter().find_map(|Report { values, time, received, is_aside }| {
            if is_aside && item == "instant" {
                return None;
            }
            let wanted = values.0.into_iter().filter(|(name, _)| is_wanted(name));
            let point_values = PointValues::of(wanted.map(|(name, value)| (name, Some(value))));
            let age = received.age(now);
            let on_its_way = time.map_or(0, |time| received.unix_ms.saturating_sub(time).max(0));
            // The gateway's clock may have been set since.
            let reckoned = age.filter(|_| !received.synced && now.synced);
            let received_ts =
                reckoned.map_or(received.unix_ms, |it| now.unix_ms - it.as_millis() as i64);
            point_values.has_values().then(|| PointValues {
                source_ts: Some(time.unwrap_or(received_ts)),
                age: age.map(|age| age + Duration::from_millis(on_its_way as u64)),
                ..point_values
            })
        })
    }
}
