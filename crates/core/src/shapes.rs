//! Lets thousands of like meters share one list of point names.

use std::collections::HashSet;

use metergate_telemetry::PointNames;
use parking_lot::Mutex;

/// A site has a few, and a few more for readings with some points missing.
const MAX_SHAPES: usize = 256;

#[derive(Default)]
pub struct Shapes(Mutex<HashSet<PointNames>>);

impl Shapes {
    pub fn share(&self, names: Vec<String>) -> PointNames {
        let mut known = self.0.lock();
        if let Some(shared) = known.get(&names[..]) {
            return shared.clone();
        }
        if known.len() >= MAX_SHAPES {
            known.clear();
        }
        let shared = PointNames::from(names);
        known.insert(shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lists_are_one_and_only_so_many_are_kept() {
        let shapes = Shapes::default();
        for name in (0..3 * MAX_SHAPES).map(|it| it.to_string()) {
            let [first, second] = [(); 2].map(|()| shapes.share(vec![name.clone()]));
            assert!(PointNames::ptr_eq(&first, &second) && *first == [name]);
            assert!(shapes.0.lock().len() <= MAX_SHAPES);
        }
    }
}
