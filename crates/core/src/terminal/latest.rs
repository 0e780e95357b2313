//! A device's newest values. They are kept as the journal's compact entries, and decoded on demand.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use metergate_journal::Entry;
use metergate_telemetry::Value;
use serde::Serialize;

/// Sets of points that are kept for one device. Polls make a few, and commands a few more.
const MAX_READINGS: usize = 32;

static EDITIONS: AtomicU64 = AtomicU64::new(0);

/// Rises with each reading of any device, so that one number tells what a watcher has seen.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edition(u64);

impl Edition {
    pub fn now() -> Self {
        Self(EDITIONS.load(Ordering::Relaxed))
    }
}

#[derive(Default)]
pub(super) struct Latest(Vec<(Edition, Entry)>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub value: Value,
    pub source_ts: i64,
    #[serde(skip)]
    edition: Edition,
}

impl Latest {
    pub(super) fn add(&mut self, reading: &Entry) {
        self.0.retain(|(_, kept)| kept.names() != reading.names());
        if self.0.len() == MAX_READINGS {
            self.0.remove(0);
        }
        self.0.reserve_exact(1);
        self.0.push((Edition(EDITIONS.fetch_add(1, Ordering::Relaxed) + 1), reading.clone()));
    }

    /// One that names its meter at last is another.
    pub(super) fn has(&self, reading: &Entry) -> bool {
        let names_no_less =
            |kept: &Entry| kept.origin().meter_id.is_some() || reading.origin().meter_id.is_none();
        self.0.iter().any(|(_, kept)| {
            kept.names() == reading.names()
                && names_no_less(kept)
                && kept.reading() == reading.reading()
        })
    }

    /// When the newest one came.
    pub(super) fn last_ts(&self) -> Option<i64> {
        self.0.last().map(|(_, entry)| entry.ingest_ts())
    }

    /// Those that came after `seen`.
    pub(super) fn samples(&self, seen: Edition) -> BTreeMap<String, Sample> {
        let mut samples = BTreeMap::new();
        if self.0.last().is_none_or(|(edition, _)| *edition <= seen) {
            return samples;
        }
        let mut readings: Vec<_> =
            self.0.iter().filter_map(|(edition, it)| Some((*edition, it.reading()?))).collect();
        readings.sort_by_key(|(_, (source_ts, _))| *source_ts);
        for (edition, (source_ts, reading)) in readings {
            for (name, value) in reading.points() {
                let sample = Sample { value: value.clone(), source_ts, edition };
                samples.insert(name.to_owned(), sample);
            }
        }
        samples.retain(|_, sample| sample.edition > seen);
        samples
    }
}
