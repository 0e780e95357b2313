//! How the journal stands for those who watch it, and how long its room will last.

use std::time::{Duration, Instant};

use metergate_text::Text;

use crate::Entry;
use crate::saved::Saved;
use crate::volume::Limits;

/// Long enough to even out polls that are a quarter of an hour apart.
const AVERAGING: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub struct JournalHealth {
    pub run_id: Option<String>,
    pub last_seq: u64,
    pub acked_seq: u64,
    /// The lowest seq that a gap names which the broker does not have yet.
    pub unsent_gap_from: Option<u64>,
    /// Until unacked records fill it, were the broker to ack nothing more.
    pub room: Option<Duration>,
    /// Why it takes nothing, or what is wrong with it.
    pub problem: Option<Text>,
}

impl JournalHealth {
    pub(crate) fn of(saved: &Saved, acked_seq: u64) -> Self {
        let unsent_gaps = saved.unsent_gaps.filter(|gaps| gaps.newest_seq > acked_seq);
        Self {
            run_id: saved.run_id.clone(),
            last_seq: saved.last_seq,
            acked_seq,
            unsent_gap_from: unsent_gaps.map(|gaps| gaps.from_seq),
            ..Self::default()
        }
    }
}

pub(crate) struct Gauge {
    saved: Saved,
    used_bytes: u64,
    limit_bytes: u64,
    began: Instant,
    updated: Instant,
    /// Of all entries, each weighed by how recent it is.
    recent_bytes: f64,
}

impl Default for Gauge {
    fn default() -> Self {
        let (saved, now) = (Saved::default(), Instant::now());
        Self { saved, used_bytes: 0, limit_bytes: 0, began: now, updated: now, recent_bytes: 0.0 }
    }
}

impl Gauge {
    pub(crate) fn note(&mut self, saved: &Saved, used: u64, limits: Limits, entries: &[Entry]) {
        let bytes = entries.iter().map(Entry::size).sum::<usize>() as f64;
        self.recent_bytes = self.recent_bytes * weight(self.updated) + bytes;
        (self.used_bytes, self.limit_bytes) = (used, limits.trim_bytes);
        self.updated = Instant::now();
        self.saved.clone_from(saved);
    }

    pub(crate) fn health(&self, acked_seq: u64) -> JournalHealth {
        let Saved { last_seq, dropped_through, .. } = self.saved;
        let acked_share = acked_seq.saturating_sub(dropped_through) as f64
            / last_seq.saturating_sub(dropped_through).max(1) as f64;
        let room = self.limit_bytes as f64 - self.used_bytes as f64 * (1.0 - acked_share);
        let seconds_seen = AVERAGING.as_secs_f64() * (1.0 - weight(self.began));
        let rate = self.recent_bytes * weight(self.updated) / seconds_seen;
        let room = Duration::try_from_secs_f64(room.max(0.0) / rate).ok();
        JournalHealth { room, ..JournalHealth::of(&self.saved, acked_seq) }
    }
}

fn weight(time: Instant) -> f64 {
    (-time.elapsed().div_duration_f64(AVERAGING)).exp()
}
