//! Every device's live values.
//!
//! Nothing is queued for a reader. It asks what has changed since the edition that it last saw, so
//! a slow one skips values and costs no memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::values::{DeviceKey, LiveValues, Newest};
use crate::directory::Directory;

#[derive(Default)]
pub(crate) struct LiveTable {
    sheet: Mutex<DeviceValues>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct DeviceValues {
    devices: HashMap<Arc<DeviceKey>, Entry>,
    /// Each device, at its last change.
    by_edition: BTreeMap<u64, Arc<DeviceKey>>,
    edition: u64,
}

#[derive(Default)]
struct Entry {
    values: LiveValues,
    edition: u64,
}

impl LiveTable {
    /// Gives how many values were newer.
    pub(super) fn merge(&self, key: DeviceKey, values: LiveValues) -> usize {
        let sheet = &mut *self.sheet.lock();
        let (key, edition) = (Arc::new(key), sheet.edition + 1);
        let entry = sheet.devices.entry(key.clone()).or_default();
        let newer = entry.values.merge(values, edition);
        if newer > 0 {
            sheet.by_edition.remove(&entry.edition);
            sheet.by_edition.insert(edition, key);
            (sheet.edition, entry.edition) = (edition, edition);
        }
        newer
    }

    pub(super) fn announce(&self) {
        self.changes.send_replace(());
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// With the edition to ask after next time.
    pub(crate) fn changed_after(
        &self,
        edition: u64,
        is_wanted: impl Fn(&DeviceKey) -> bool,
    ) -> (Vec<Arc<DeviceKey>>, u64) {
        let sheet = self.sheet.lock();
        let changed = sheet.by_edition.range(edition + 1..).map(|(_, key)| key);
        (changed.filter(|key| is_wanted(key)).cloned().collect(), sheet.edition)
    }

    pub(crate) fn lines(
        &self,
        key: &DeviceKey,
        after: u64,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let sheet = self.sheet.lock();
        sheet.devices.get(key).map(|it| it.values.lines(key, after, is_wanted)).unwrap_or_default()
    }

    pub(crate) fn newest(&self, key: &DeviceKey, is_wanted: impl Fn(&str) -> bool) -> Vec<Newest> {
        self.with(key, |values| values.newest(is_wanted)).unwrap_or_default()
    }

    pub(crate) fn newest_ts(&self, key: &DeviceKey) -> Option<i64> {
        self.with(key, LiveValues::newest_ts)?
    }

    pub(super) fn with<T>(
        &self,
        key: &DeviceKey,
        read: impl FnOnce(&LiveValues) -> T,
    ) -> Option<T> {
        self.sheet.lock().devices.get(key).map(|it| read(&it.values))
    }

    /// Takes out what the catalog no longer has, and the values whose unit it has changed.
    pub(crate) fn conform(&self, directory: &Directory) -> anyhow::Result<()> {
        for key in self.changed_after(0, |_| true).0 {
            let device = directory.device(&key.0, &key.1)?;
            let sheet = &mut *self.sheet.lock();
            let Some(entry) = sheet.devices.get_mut(&key) else { continue };
            entry.values.0.retain(|point, live| {
                device.as_ref().is_some_and(|device| match device.rules.find(point) {
                    Some(rule) => {
                        rule.is_enabled && (rule.unit.is_none() || rule.unit == live.unit)
                    }
                    None => device.is_trusted,
                })
            });
            if entry.values.0.is_empty() {
                sheet.by_edition.remove(&entry.edition);
                sheet.devices.remove(&key);
            }
        }
        Ok(())
    }
}
