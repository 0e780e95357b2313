//! A sleeper's latest values. They outlive a restart, since it may not speak again for a day.

use std::time::Duration;

use metergate_telemetry::Values;
use serde::{Deserialize, Serialize};

use crate::clock::Moment;
use crate::journal::{Change, Space};
use crate::site::Site;
use crate::terminal::Findings;

const SPACE: Space = "sleeper.latest";
/// The note is rewritten with every report, so older ones give way beyond these.
const MAX_REPORTS: usize = 16;
const MAX_VALUES: usize = 128;

/// Newest first. A point is only in the newest report that had it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memory(Vec<Report>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    values: Values,
    /// By the network's clock.
    time: Option<i64>,
    received: Moment,
}

impl Memory {
    pub(super) fn open(site: &Site, device_id: &str) -> Self {
        site.journal.note(SPACE, device_id).unwrap_or_default()
    }

    pub(super) fn save(&self, device_id: &str) -> Change {
        Change::json(SPACE, device_id, self)
    }

    pub(super) fn add(&mut self, values: &Values, time: Option<i64>, received: Moment) {
        // A time in our own future would hide every report after it.
        let is_newer = |kept: &&Report| {
            kept.time.zip(time).is_some_and(|(its, new)| its > new && its <= received.unix_ms)
        };
        let place = self.0.iter().take_while(is_newer).count();
        self.0.insert(place, Report { values: values.clone(), time, received });
        let mut names = std::collections::HashSet::new();
        self.0.retain_mut(|report| {
            let has_room = names.len() < MAX_VALUES;
            report.values.0.retain(|(name, _)| has_room && names.insert(name.clone()));
            !report.values.is_empty()
        });
        self.0.truncate(MAX_REPORTS);
    }

    pub(super) fn names(&self) -> Vec<String> {
        let values = self.0.iter().flat_map(|report| &report.values.0);
        values.map(|(name, _)| name.clone()).take(MAX_VALUES).collect()
    }

    /// From the newest report that has the item. `instant` is all of it.
    pub(super) fn recall(self, item: &str, now: &Moment) -> Option<Findings> {
        let is_wanted = |name: &str| match item {
            "instant" => true,
            "energy" => name.contains("energy") || name == "volume",
            _ => name == item,
        };
        self.0.into_iter().find_map(|Report { values, time, received }| {
            let wanted = values.0.into_iter().filter(|(name, _)| is_wanted(name));
            let findings = Findings::of(wanted.map(|(name, value)| (name, Some(value))));
            let age = received.age(now);
            let on_its_way = time.map_or(0, |time| received.unix_ms.saturating_sub(time).max(0));
            // The gateway's clock may have been set since.
            let reckoned = age.filter(|_| !received.synced && now.synced);
            let received_ts =
                reckoned.map_or(received.unix_ms, |it| now.unix_ms - it.as_millis() as i64);
            findings.has_values().then(|| Findings {
                source_ts: Some(time.unwrap_or(received_ts)),
                age: age.map(|age| age + Duration::from_millis(on_its_way as u64)),
                ..findings
            })
        })
    }
}
