//! Keeps a producer within `max_bandwidth`, which counts compressed bytes as they are sent.
//!
//! librdkafka tells those once a second. In between, they are guessed from the JSON.

use std::time::Instant;

use super::reports::Reports;

pub(super) struct Pacer {
    bytes_per_second: Option<f64>,
    /// At most one second's worth. It is negative while an excess is being made up for.
    credit: f64,
    credited: Instant,
    wire_bytes: u64,
    /// Handed over since `wire_bytes` was last told.
    json_bytes: f64,
    wire_per_json: f64,
}

impl Pacer {
    pub(super) fn new(bytes_per_second: Option<u64>) -> Self {
        let bytes_per_second = bytes_per_second.map(|it| it as f64);
        Self {
            bytes_per_second,
            credit: bytes_per_second.unwrap_or_default(),
            credited: Instant::now(),
            wire_bytes: 0,
            json_bytes: 0.0,
            wire_per_json: 1.0,
        }
    }

    /// What the last producer has not told is taken as guessed.
    pub(super) fn begin_producer(&mut self) {
        self.credit -= std::mem::take(&mut self.json_bytes) * self.wire_per_json;
        self.wire_bytes = 0;
    }

    pub(super) fn allows(&mut self) -> bool {
        let Some(rate) = self.bytes_per_second else { return true };
        let (now, guess) = (Instant::now(), self.json_bytes * self.wire_per_json);
        let earned = rate * (now - std::mem::replace(&mut self.credited, now)).as_secs_f64();
        self.credit = (self.credit + earned).min(rate + guess);
        self.credit > guess
    }

    /// The JSON that takes about a second.
    pub(super) fn batch_bytes(&self) -> usize {
        self.bytes_per_second.map_or(usize::MAX, |rate| (rate / self.wire_per_json) as usize)
    }

    pub(super) fn charge(&mut self, json_bytes: usize) {
        self.json_bytes += json_bytes as f64;
    }

    pub(super) fn heed(&mut self, reports: &Reports) {
        let Some(total) = reports.wire_bytes else { return };
        let sent = total.saturating_sub(std::mem::replace(&mut self.wire_bytes, total)) as f64;
        self.credit -= sent;
        let json_bytes = std::mem::take(&mut self.json_bytes);
        if json_bytes > 0.0 {
            self.wire_per_json = self.wire_per_json.midpoint((sent / json_bytes).clamp(0.05, 2.0));
        }
    }
}
