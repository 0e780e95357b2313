//! Lets commands that wait for the same item share one read of it.

use tokio::time::Instant;

use super::PointValues;

const MAX_KEPT: usize = metergate_telemetry::MAX_ITEMS;

/// By device and item, with when the read began.
#[derive(Default)]
pub(super) struct SharedReads(Vec<(usize, String, Instant, PointValues)>);

impl SharedReads {
    /// Only a read that began after the command had come, so no caller gets an older value than its own read would give.
    pub(super) fn find(&self, device: usize, item: &str, came: Instant) -> Option<PointValues> {
        let found = self.0.iter().rev().find(|it| it.0 == device && it.1 == item && it.2 > came);
        found.map(|it| it.3.clone())
    }

    pub(super) fn add(&mut self, device: usize, item: String, began: Instant, values: PointValues) {
        if self.0.len() == MAX_KEPT {
            self.0.remove(0);
        }
        self.0.push((device, item, began, values));
    }
}
