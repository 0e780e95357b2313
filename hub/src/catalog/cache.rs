//! The catalog from PostgreSQL, through this process's memory and then Redis.
//!
//! What is cached belongs to one revision, which the database changes with every edit. So a lookup
//! that races an edit cannot leave a stale entry behind, and nor can a Redis that was away.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use hashlink::LruCache;
use metergate_text::text;
use parking_lot::{Mutex, RwLock};
use redis::Commands;
use serde::de::DeserializeOwned;

use super::entries::{DeviceEntry, GatewayEntry};
use super::postgres::Lookup;
use super::rules::Rules;
use super::{Catalog, Database, Device, Gateways};
use crate::metrics::METRICS;
use crate::redis::{Redis, jittered};

const MAX_DEVICES: usize = 200_000;
const MAX_TENANTS: usize = 1000;
const MAX_MODELS: usize = 10_000;
/// Redis keeps an entry for this many times as long as a process does.
const SHARED_TTLS: u32 = 4;

pub(super) struct Cached {
    database: Database,
    redis: Option<Arc<Redis>>,
    ttl: Duration,
    current: RwLock<Arc<Revision>>,
}

struct Revision {
    id: String,
    devices: CachedEntries<[Device]>,
    tenants: CachedEntries<[Device]>,
    models: CachedEntries<Rules>,
    gateways: CachedEntries<Gateways>,
}

type CachedEntries<T> = Mutex<LruCache<String, (Arc<T>, Instant)>>;

impl Revision {
    fn new(id: String) -> Arc<Self> {
        Arc::new(Self {
            id,
            devices: Mutex::new(LruCache::new(MAX_DEVICES)),
            tenants: Mutex::new(LruCache::new(MAX_TENANTS)),
            models: Mutex::new(LruCache::new(MAX_MODELS)),
            gateways: Mutex::new(LruCache::new(1)),
        })
    }
}

impl Cached {
    pub(super) fn new(
        database: Database,
        redis: Option<Arc<Redis>>,
        ttl: Duration,
    ) -> anyhow::Result<Self> {
        let current = RwLock::new(Revision::new(database.revision()?));
        let cached = Self { database, redis, ttl, current };
        cached.gateways().map(|_| cached)
    }

    fn look_up<E: DeserializeOwned, T: ?Sized>(
        &self,
        (revision, shelf): (&Revision, &CachedEntries<T>),
        (lookup, key): (Lookup, &str),
        build: impl FnOnce(E) -> anyhow::Result<Arc<T>>,
    ) -> anyhow::Result<Arc<T>> {
        let held = shelf.lock().get(key).cloned();
        if let Some((value, expiry)) = &held
            && Instant::now() < *expiry
        {
            count(lookup, "memory");
            return Ok(value.clone());
        }
        match self.fetch(revision, lookup, key).and_then(build) {
            Ok(value) => {
                let expiry = Instant::now() + jittered(self.ttl);
                shelf.lock().insert(key.to_owned(), (value.clone(), expiry));
                Ok(value)
            }
            // It is still of the latest revision that is known.
            Err(error) => held.map(|(value, _)| value).ok_or(error),
        }
    }

    fn fetch<E: DeserializeOwned>(
        &self,
        revision: &Revision,
        lookup: Lookup,
        key: &str,
    ) -> anyhow::Result<E> {
        let shared = self.redis.as_ref().map(|redis| {
            (redis, redis.name(format_args!("catalog2:{}:{}:{key}", revision.id, lookup.name())))
        });
        let cached = shared.as_ref().and_then(|(redis, name)| {
            let json = redis.call(|it| it.get::<_, Option<Vec<u8>>>(name))??;
            serde_json::from_slice(&json).ok()
        });
        if let Some(entry) = cached {
            count(lookup, "redis");
            return Ok(entry);
        }
        let json = self.database.fetch(lookup, key)?;
        count(lookup, "postgres");
        let entry = serde_json::from_str(&json).with_context(|| {
            text!(
                "the catalog's {kind} {key:?} is not valid",
                "设备目录中的 {kind} {key:?} 无效",
                kind = lookup.name()
            )
        })?;
        if let Some((redis, name)) = &shared {
            let ttl = jittered(SHARED_TTLS * self.ttl).as_millis() as u64;
            redis.call(|it| it.pset_ex::<_, _, ()>(name, &json, ttl));
        }
        Ok(entry)
    }
}

impl Cached {
    fn model(
        &self,
        revision: &Revision,
        name: &Option<String>,
    ) -> anyhow::Result<Option<Arc<Rules>>> {
        let rules = |name: &String| {
            self.look_up((revision, &revision.models), (Lookup::Model, name), |model| {
                Ok(Arc::new(Rules::of_model(name, &model)))
            })
        };
        name.as_ref().map(rules).transpose()
    }

    fn build(
        &self,
        revision: &Revision,
        entries: Vec<DeviceEntry>,
    ) -> anyhow::Result<Arc<[Device]>> {
        let gateways = self.gateways()?;
        let device = |it: &DeviceEntry| {
            Ok(Device::new(
                it.id.as_deref().context(text!("a device has no id", "有设备缺少 id"))?,
                it,
                self.model(revision, &it.model)?,
                &gateways,
            ))
        };
        entries.iter().map(device).collect()
    }
}

impl Catalog for Cached {
    fn devices(&self, id: &str) -> anyhow::Result<Arc<[Device]>> {
        let revision = &*self.current.read().clone();
        self.look_up((revision, &revision.devices), (Lookup::Device, id), |it| {
            self.build(revision, it)
        })
    }

    fn tenant(&self, tenant: &str) -> anyhow::Result<Arc<[Device]>> {
        let revision = &*self.current.read().clone();
        self.look_up((revision, &revision.tenants), (Lookup::Tenant, tenant), |it| {
            self.build(revision, it)
        })
    }

    fn gateways(&self) -> anyhow::Result<Arc<Gateways>> {
        let revision = &*self.current.read().clone();
        self.look_up(
            (revision, &revision.gateways),
            (Lookup::Gateways, ""),
            |(all, trusted): (_, BTreeMap<String, GatewayEntry>)| {
                let mut gateways = Gateways { all, ..Gateways::default() };
                for (id, entry) in trusted {
                    gateways.add_trusted(&id, &entry.tenant, self.model(revision, &entry.model)?);
                }
                Ok(Arc::new(gateways))
            },
        )
    }

    fn refresh(&self) -> anyhow::Result<bool> {
        let id = self.database.revision()?;
        let mut current = self.current.write();
        let has_changed = current.id != id;
        if has_changed {
            *current = Revision::new(id);
            drop(current);
            // Every record needs them, also if the database fails next.
            self.gateways()?;
        }
        Ok(has_changed)
    }
}

fn count(lookup: Lookup, source: &str) {
    METRICS.lookups.with_label_values(&[lookup.name(), source]).inc();
}
