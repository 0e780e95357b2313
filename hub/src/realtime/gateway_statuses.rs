//! What the gateways have said of themselves: heartbeats and gaps.

use std::collections::{BTreeSet, HashMap, HashSet};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::live_table::Origin;
use crate::store::{DeclaredGap, GAPS_PER_GATEWAY};

/// A tenant and a gateway.
pub(crate) type GatewayKey = (String, String);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    /// By the hub's clock, since a gateway's can be wrong.
    pub(crate) heard_ts: i64,
    pub(crate) message: Box<RawValue>,
}

#[derive(Default)]
pub(crate) struct GatewayStatuses(Mutex<Register>);

#[derive(Default)]
struct Register {
    heartbeats: HashMap<GatewayKey, Heartbeat>,
    unshared: HashSet<GatewayKey>,
    /// The store has them too, but it may be behind.
    gaps: HashMap<GatewayKey, BTreeSet<DeclaredGap>>,
}

impl GatewayStatuses {
    pub(super) fn hear(&self, key: GatewayKey, heartbeat: Heartbeat, origin: Origin) {
        let mut register = self.0.lock();
        if origin == Origin::Own {
            register.unshared.insert(key.clone());
        } else if register.heartbeats.get(&key).is_some_and(|it| it.heard_ts >= heartbeat.heard_ts)
        {
            return;
        }
        register.heartbeats.insert(key, heartbeat);
    }

    /// Those that this instance has heard since the last call.
    pub(super) fn take_unshared(&self) -> Vec<(GatewayKey, Heartbeat)> {
        let Register { heartbeats, unshared, .. } = &mut *self.0.lock();
        unshared
            .drain()
            .filter_map(|key| Some((key.clone(), heartbeats.get(&key)?.clone())))
            .collect()
    }

    pub(crate) fn declare(&self, gap: DeclaredGap) {
        let mut register = self.0.lock();
        let gaps =
            register.gaps.entry((gap.tenant_id.clone(), gap.gateway_id.clone())).or_default();
        gaps.insert(gap);
        if gaps.len() > GAPS_PER_GATEWAY {
            gaps.pop_first();
        }
    }

    /// The gaps come newest first.
    pub(crate) fn of(&self, key: &GatewayKey) -> (Option<Heartbeat>, Vec<DeclaredGap>) {
        let register = self.0.lock();
        let gaps = register.gaps.get(key).into_iter().flatten().rev().cloned();
        (register.heartbeats.get(key).cloned(), gaps.collect())
    }
}
