//! One device's newest value of each point.

use metergate_support::clock::unix_ms;
use std::collections::BTreeMap;
use std::sync::Arc;

use metergate_telemetry::{Number, Value};
use serde::{Deserialize, Serialize};

use crate::record::{Head, Point, digest};

/// A sample that is further ahead of the hub than this has the time of a wrong clock.
const GREATEST_LEAD_MS: i64 = 5000;

/// A tenant and a device.
pub(crate) type DeviceKey = (String, String);

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct LiveValues(pub(super) BTreeMap<String, Live>);

#[derive(Serialize, Deserialize)]
pub(super) struct Live {
    value: Value,
    pub(super) unit: Option<Arc<str>>,
    record: Arc<Source>,
    /// The live table's, when this came.
    #[serde(skip)]
    edition: u64,
}

/// What the points of one reading have in common.
#[derive(Serialize, Deserialize)]
struct Source {
    /// `sourceTs`, and for two readings of one millisecond `ingestTs` and `seq`.
    order: (i64, i64, u64),
    #[serde(default)]
    run: u32,
    #[serde(default)]
    was_ahead: bool,
    ct: Option<Value>,
    pt: Option<Value>,
}

/// One point's newest value, as the meter gave it.
pub(crate) struct Newest {
    pub(crate) point: String,
    pub(crate) value: Value,
    pub(crate) unit: Option<String>,
    pub(crate) source_ts: i64,
    pub(crate) ratios: [Option<Number>; 2],
}

/// One data line of the stream.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Update<'a> {
    tenant_id: &'a str,
    device_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    ct: &'a Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pt: &'a Option<Value>,
    points: Vec<Shown<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shown<'a> {
    point_code: &'a str,
    value: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'a str>,
    source_ts: i64,
}

impl Source {
    /// A time from the future would hide every right one until it came, so then the seq decides.
    fn replaces(&self, held: &Self) -> bool {
        match self.was_ahead || held.was_ahead {
            true if self.run == held.run => self.order.2 > held.order.2,
            true if !self.was_ahead => true,
            _ => self.order > held.order,
        }
    }
}

impl LiveValues {
    pub(super) fn add(&mut self, head: &Head, points: Vec<Point>) {
        let record = Arc::new(Source {
            order: (head.source_ts, head.ingest_ts.unwrap_or_default(), head.seq),
            run: digest(&head.run_id) as u32,
            was_ahead: head.source_ts > unix_ms() + GREATEST_LEAD_MS,
            ct: head.ct.map(Value::Number),
            pt: head.pt.map(Value::Number),
        });
        for Point { name, value, unit, .. } in points {
            self.offer(name, Live { value, unit, record: record.clone(), edition: 0 });
        }
    }

    /// Gives how many of them were newer.
    pub(super) fn merge(&mut self, other: Self, edition: u64) -> usize {
        let offers = other.0.into_iter();
        offers.map(|(name, live)| usize::from(self.offer(name, Live { edition, ..live }))).sum()
    }

    fn offer(&mut self, name: String, live: Live) -> bool {
        match self.0.get_mut(&name) {
            Some(held) if !live.record.replaces(&held.record) => return false,
            Some(held) => *held = live,
            None => drop(self.0.insert(name, live)),
        }
        true
    }

    pub(super) fn newest(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Newest> {
        let wanted = self.0.iter().filter(|it| is_wanted(it.0));
        Vec::from_iter(wanted.map(|(name, Live { value, unit, record, .. })| Newest {
            point: name.clone(),
            value: value.clone(),
            unit: unit.as_deref().map(str::to_owned),
            source_ts: record.order.0,
            ratios: [&record.ct, &record.pt].map(|it| it.as_ref()?.number()),
        }))
    }

    pub(super) fn newest_ts(&self) -> Option<i64> {
        self.0.values().map(|it| it.record.order.0).max()
    }

    /// One line, unless the points were read under different ratios.
    pub(super) fn lines(
        &self,
        (tenant_id, device_id): &DeviceKey,
        after: u64,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let mut updates = Vec::<Update<'_>>::new();
        for (name, live) in self.0.iter().filter(|(name, it)| it.edition > after && is_wanted(name))
        {
            let Source { order: (source_ts, ..), ct, pt, .. } = &*live.record;
            let (value, unit) = (&live.value, live.unit.as_deref());
            let shown = Shown { point_code: name, value, unit, source_ts: *source_ts };
            match updates.iter_mut().find(|update| (update.ct, update.pt) == (ct, pt)) {
                Some(update) => update.points.push(shown),
                None => updates.push(Update { tenant_id, device_id, ct, pt, points: vec![shown] }),
            }
        }
        updates.iter().filter_map(|update| serde_json::to_string(update).ok()).collect()
    }
}
