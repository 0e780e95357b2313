//! Bounds how many points a trusted gateway can make the hub remember, over all of its devices.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use metergate_telemetry::Values;
use parking_lot::Mutex;

use crate::message::Fault;
use crate::record::Head;

const MAX_SERIES_A_GATEWAY: usize = 200_000;

#[derive(Default)]
pub(crate) struct Series {
    hasher: RandomState,
    /// By gateway.
    seen: Mutex<HashMap<u64, Seen>>,
}

#[derive(Default)]
struct Seen {
    /// Each is a device and a point.
    series: HashSet<u64>,
    /// Each is a device and a record's list of points, which spares looking at them one by one.
    shapes: HashSet<u64>,
}

impl Series {
    pub(super) fn admit(&self, head: &Head, values: &Values) -> Result<(), Fault> {
        let mut shape = self.hasher.build_hasher();
        values.0.iter().map(|it| &it.0).chain([&head.device_id]).for_each(|it| it.hash(&mut shape));
        let mut all = self.seen.lock();
        let Seen { series, shapes } =
            all.entry(self.hasher.hash_one(&head.gateway_id)).or_default();
        if shapes.contains(&shape.finish()) {
            return Ok(());
        }
        let all = values.0.iter().map(|it| self.hasher.hash_one((&head.device_id, &it.0)));
        let new = Vec::from_iter(all.filter(|it| !series.contains(it)));
        if series.len() + new.len() > MAX_SERIES_A_GATEWAY {
            return Err(Fault::new(
                "too_many_points",
                format!("its gateway's devices have {MAX_SERIES_A_GATEWAY} points already"),
            ));
        }
        series.extend(new);
        shapes.extend((shapes.len() < MAX_SERIES_A_GATEWAY).then(|| shape.finish()));
        Ok(())
    }
}
