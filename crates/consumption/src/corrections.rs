//! Of several freezes of one midnight, which stands.

use std::collections::BTreeMap;

use crate::Sample;

pub(crate) struct Settled {
    pub(crate) sample: Sample,
    /// The points whose first value was replaced.
    pub(crate) corrected: Vec<String>,
}

/// `samples` are in the order in which they came. The result is in the order of time.
pub(crate) fn settle(mut samples: Vec<Sample>) -> Vec<Settled> {
    samples.sort_by_key(|sample| sample.kind);
    let (mut freezes, mut all) = (BTreeMap::<i64, Settled>::new(), Vec::new());
    for sample in samples {
        let new = |sample| Settled { sample, corrected: Vec::new() };
        match sample.closes().map(|midnight| (midnight, freezes.get_mut(&midnight))) {
            None => all.push(new(sample)),
            Some((_, Some(stored))) => stored.take(sample),
            Some((midnight, None)) => drop(freezes.insert(midnight, new(sample))),
        }
    }
    all.extend(freezes.into_values());
    all.sort_by_key(|it| it.sample.at());
    all
}

impl Settled {
    fn take(&mut self, new: Sample) {
        let stored = &mut self.sample;
        let is_same_meter =
            stored.meter_id.as_ref().zip(new.meter_id.as_ref()).map(|(a, b)| a == b);
        let revises = new.kind == stored.kind && (!new.is_assumed || is_same_meter == Some(true));
        if is_same_meter == Some(false) && !revises {
            return;
        }
        if revises && !new.is_assumed {
            (stored.ratios, stored.is_assumed) = (new.ratios, false);
            stored.meter_id = new.meter_id.or(stored.meter_id.take());
        }
        for (point, value) in new.values {
            match stored.values.iter_mut().find(|it| it.0 == point) {
                None => stored.values.push((point, value)),
                Some((_, old)) if revises && old.normalized() != value.normalized() => {
                    (*old, stored.read_ts) = (value, new.read_ts);
                    stored.has_doubtful_time = new.has_doubtful_time;
                    self.corrected.push(point);
                }
                Some(_) => {}
            }
        }
    }
}
