//! A device's newest values. They are kept as the journal's compact entries, and decoded on demand.

use std::collections::BTreeMap;

use metergate_telemetry::Value;
use serde::Serialize;

use crate::journal::Entry;

/// Sets of points that are kept for one device. Polls make a few, and commands a few more.
const MAX_READINGS: usize = 32;

#[derive(Default)]
pub(super) struct Latest(Vec<Entry>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sample {
    value: Value,
    source_ts: i64,
}

impl Latest {
    pub(super) fn add(&mut self, reading: &Entry) {
        self.0.retain(|kept| kept.names() != reading.names());
        if self.0.len() == MAX_READINGS {
            self.0.remove(0);
        }
        self.0.push(reading.clone());
    }

    pub(super) fn samples(&self) -> BTreeMap<String, Sample> {
        let mut readings: Vec<_> = self.0.iter().filter_map(Entry::reading).collect();
        readings.sort_by_key(|(source_ts, _)| *source_ts);
        let mut samples = BTreeMap::new();
        for (source_ts, reading) in readings {
            for (name, value) in reading.points() {
                samples.insert(name.to_owned(), Sample { value: value.clone(), source_ts });
            }
        }
        samples
    }
}
