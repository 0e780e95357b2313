//! Of the records that give one frozen sample, which stands. Their order of arrival does not matter.

use std::collections::BTreeMap;

use metergate_telemetry::Value;

use crate::record::{Head, Reading};

/// The samples to write, each a reading of one point, so that `new` are taken into account.
pub(super) fn changes(stored: Vec<Reading>, new: Vec<Reading>) -> Vec<Reading> {
    let mut samples = BTreeMap::<_, (Reading, bool)>::new();
    let all = stored.into_iter().map(|it| (it, false)).chain(new.into_iter().map(|it| (it, true)));
    for (Reading { head, points }, is_new) in all {
        for point in points {
            let key = (head.device_key(), head.source_ts, point.name.clone());
            let sample = Reading { head: head.clone(), points: vec![point] };
            match samples.get_mut(&key) {
                None => drop(samples.insert(key, (sample, is_new))),
                Some((held, has_changed)) => {
                    let standing = settle(held, &sample);
                    *has_changed |= is_new && standing != *held;
                    *held = standing;
                }
            }
        }
    }
    samples.into_values().filter(|it| it.1).map(|it| it.0).collect()
}

fn settle(held: &Reading, new: &Reading) -> Reading {
    // The value and the times of one record, with the meter and the ratios of another.
    let combined = |value: &Reading, meter: &Head| {
        let Head { ct, pt, assumed, .. } = *meter;
        let head =
            Head { meter_id: meter.meter_id.clone(), ct, pt, assumed, ..Head::clone(&value.head) };
        Reading { head: head.into(), points: value.points.clone() }
    };
    if new.head.is_same_record(&held.head) {
        return combined(new, &held.head);
    }
    let (older, newer) = if new.head.is_newer_than(&held.head) { (held, new) } else { (new, held) };
    let is_same_meter = older.head.meter_id.is_some() && older.head.meter_id == newer.head.meter_id;
    match newer.head.assumed {
        false => newer.clone(),
        true if is_same_meter && !is_equal(&older.points[0].value, &newer.points[0].value) => {
            combined(newer, &older.head)
        }
        true => older.clone(),
    }
}

fn is_equal(ours: &Value, theirs: &Value) -> bool {
    match ours.number().zip(theirs.number()) {
        Some((ours, theirs)) => ours.normalized() == theirs.normalized(),
        None => ours == theirs,
    }
}
