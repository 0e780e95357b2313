//! Devices with equal points share one list of them, and so does a reload with what is running.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::points::NamedPoint;

static IN_USE: Mutex<BTreeMap<u64, Weak<Vec<NamedPoint>>>> = Mutex::new(BTreeMap::new());

pub(super) fn shared(mut points: Vec<NamedPoint>) -> Arc<Vec<NamedPoint>> {
    let mut hasher = DefaultHasher::new();
    points
        .iter()
        .for_each(|it| (&it.name, it.point.register.offset, it.point.scale).hash(&mut hasher));
    let (key, mut in_use) = (hasher.finish(), IN_USE.lock());
    if let Some(equal) = in_use.get(&key).and_then(Weak::upgrade).filter(|it| **it == points) {
        return equal;
    }
    points.shrink_to_fit();
    let points = Arc::new(points);
    if in_use.insert(key, Arc::downgrade(&points)).is_none() && in_use.len().is_multiple_of(64) {
        in_use.retain(|_, it| it.strong_count() > 0);
    }
    points
}
