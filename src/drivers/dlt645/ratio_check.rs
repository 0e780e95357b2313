//! When a meter is asked for the ratios that it holds, to check them against the file.

use std::time::Duration;

use metergate_core::settings::Device;
use tokio::time::Instant;

use super::Polling;

const INTERVAL: Duration = Duration::from_hours(24);

#[derive(Clone, Default)]
pub(in crate::drivers) struct RatioCheck(Option<Instant>);

impl RatioCheck {
    /// True once a day, for a meter whose closings are fetched, and whose ratios are not polled.
    pub(in crate::drivers) fn take_turn(&mut self, device: &Device, polling: &Polling) -> bool {
        self.take_turn_beside(device, &polling.items)
    }

    /// `items` are those that are polled.
    pub(in crate::drivers) fn take_turn_beside(&mut self, device: &Device, items: &[&str]) -> bool {
        let is_wanted = !device.history.is_empty() && !items.contains(&"ratio");
        let is_due = is_wanted && self.0.is_none_or(|last| last.elapsed() >= INTERVAL);
        if is_due {
            self.0 = Some(Instant::now());
        }
        is_due
    }
}
