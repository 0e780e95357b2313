//! Each device's marks, in memory, and in Redis for whoever has its partition next.
//!
//! A mark is only ever saved after its sample. So one that is lost or stale is too low, which can
//! add a write and never skip one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::watermark::Watermark;
use crate::message::Head;
use crate::redis::{Redis, STATE_TTL, jittered};

const SWEEP: Duration = Duration::from_hours(1);

/// By point.
pub(super) type Marks = HashMap<Arc<str>, Watermark>;
/// By tenant and device.
pub(super) type Draft<'a> = HashMap<(&'a str, &'a str), Marks>;

pub(crate) struct Watermarks {
    devices: HashMap<String, Held>,
    /// With the group's name, since another group has stored nothing yet.
    shared: Option<(Arc<Redis>, String)>,
    swept: Instant,
}

struct Held {
    marks: Marks,
    /// False if another instance may have moved them since.
    is_current: bool,
    used: Instant,
}

impl Watermarks {
    pub(crate) fn new(redis: Option<Arc<Redis>>, group: &str) -> Self {
        let shared = redis.map(|redis| (redis.name(format_args!("watermarks:{group}")), redis));
        let shared = shared.map(|(prefix, redis)| (redis, prefix));
        Self { devices: HashMap::new(), shared, swept: Instant::now() }
    }

    /// After a rebalance.
    pub(crate) fn doubt(&mut self) {
        self.devices.values_mut().for_each(|held| held.is_current = false);
    }

    /// A copy of these records' marks, to be moved freely.
    pub(super) fn draft<'a>(&mut self, heads: impl Iterator<Item = &'a Head>) -> Draft<'a> {
        let mut draft: Draft<'a> =
            heads.map(|head| ((&*head.tenant_id, &*head.device_id), Marks::new())).collect();
        self.fetch(draft.keys().map(|device| name(*device)).collect());
        for (device, marks) in &mut draft {
            self.devices.get(&name(*device)).inspect(|held| marks.clone_from(&held.marks));
        }
        draft
    }

    fn fetch(&mut self, mut names: Vec<String>) {
        let Some((redis, prefix)) = &self.shared else { return };
        names.retain(|name| !self.devices.get(name).is_some_and(|held| held.is_current));
        if names.is_empty() {
            return;
        }
        let keys = Vec::from_iter(names.iter().map(|name| format!("{prefix}:{name}")));
        let found =
            redis.call(|it| redis::cmd("MGET").arg(&keys).query::<Vec<Option<Vec<u8>>>>(it));
        for (name, json) in names.into_iter().zip(found.unwrap_or_default()) {
            let theirs = json.and_then(|json| serde_json::from_slice::<Marks>(&json).ok());
            let held = self.devices.entry(name).or_insert_with(|| Held::new(Marks::new()));
            for (point, mark) in theirs.unwrap_or_default() {
                held.marks.entry(point).and_modify(|ours| ours.merge(&mark)).or_insert(mark);
            }
            held.is_current = true;
        }
    }

    /// Only once everything that the draft counts as stored is.
    pub(super) fn commit(&mut self, draft: Draft<'_>) {
        let mut pipeline = redis::pipe();
        for (device, marks) in draft {
            let name = name(device);
            if let Some((_, prefix)) = &self.shared
                && let Ok(json) = serde_json::to_vec(&marks)
            {
                let ttl = jittered(STATE_TTL).as_secs();
                pipeline.set_ex(format!("{prefix}:{name}"), json, ttl).ignore();
            }
            self.devices.insert(name, Held::new(marks));
        }
        if let Some((redis, _)) = self.shared.as_ref().filter(|_| !pipeline.is_empty()) {
            redis.call(|it| pipeline.exec(it));
        }
        if self.swept.elapsed() > SWEEP {
            self.swept = Instant::now();
            self.devices.retain(|_, held| held.used.elapsed() < STATE_TTL);
        }
    }
}

impl Held {
    fn new(marks: Marks) -> Self {
        Self { marks, is_current: true, used: Instant::now() }
    }
}

/// As the record's Kafka key.
fn name((tenant, device): (&str, &str)) -> String {
    format!("{tenant}:{device}")
}
