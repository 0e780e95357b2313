//! Takes up a change of the catalog.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use crate::failures::Failures;
use crate::parts::Parts;
use crate::stop::Stopped;

/// `changes` has word from Redis that it is worth looking now.
pub(crate) fn watch_catalog(parts: &Parts, changes: &Receiver<()>) -> Result<(), Stopped> {
    let (mut looked, mut are_values_stale) = (Instant::now(), false);
    let mut failures = Failures::of("read the catalog, and keep the last one");
    loop {
        parts.stop.rest(Duration::from_millis(50))?;
        let was_told = changes.try_recv().is_ok();
        if !was_told && looked.elapsed() < parts.config.catalog.refresh.0 {
            continue;
        }
        are_values_stale |= was_told;
        failures.judge(parts.directory.catalog.refresh().and_then(|has_changed| {
            if has_changed {
                tracing::info!("the catalog has changed");
            }
            are_values_stale |= has_changed;
            if are_values_stale {
                // A trusted gateway's devices are known only from the store.
                parts.directory.sites.load_once()?;
                parts.live_table.conform(&parts.directory)?;
            }
            are_values_stale = false;
            Ok(())
        }));
        looked = Instant::now();
    }
}
