//! Devices with equal points share one list of them, and so does a reload with what is running.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use metergate_modbus::Point;
use parking_lot::Mutex;

pub(super) struct SharedLists<T>(Mutex<BTreeMap<u64, Weak<Vec<T>>>>);

impl<T: PartialEq> SharedLists<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(super) fn share(&self, mut list: Vec<T>, point: impl Fn(&T) -> &Point) -> Arc<Vec<T>> {
        let mut hasher = DefaultHasher::new();
        list.iter().map(point).for_each(|it| (it.register.offset, it.scale).hash(&mut hasher));
        let (key, mut in_use) = (hasher.finish(), self.0.lock());
        if let Some(equal) = in_use.get(&key).and_then(Weak::upgrade).filter(|it| **it == list) {
            return equal;
        }
        list.shrink_to_fit();
        let list = Arc::new(list);
        if in_use.insert(key, Arc::downgrade(&list)).is_none() && in_use.len().is_multiple_of(64) {
            in_use.retain(|_, it| it.strong_count() > 0);
        }
        list
    }
}
