//! What the gateways have said of themselves: heartbeats and gaps.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use metergate_support::clock::unix_ms;
use metergate_telemetry::gateway::UpdateStatus;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::catalog::GatewayKey;
use crate::record::{Gap, Head};
use crate::seqs::Claim;
use crate::store::{Range, Space, Store, Table};

const GAPS_PER_GATEWAY: usize = 100;
const OVERDUE_HEARTBEATS: i64 = 3;
/// For a heartbeat's way here.
const TRANSIT_MS: i64 = 2000;
const USUAL_INTERVAL_MS: i64 = 60_000;
const LONGEST_INTERVAL_MS: i64 = 86_400_000;
const STORE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Up,
    Stopped,
    Down,
    Unknown,
}

/// This is a stored format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Heartbeat {
    /// When it was sent.
    pub(crate) ts: i64,
    interval_ms: i64,
    pub(crate) message: Box<RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Said {
    ts: Option<i64>,
    clock: String,
    running: Option<bool>,
    interval_ms: Option<i64>,
    pub(crate) journal: Journal,
    #[serde(flatten)]
    pub(crate) running_with: Software,
}

/// What a gateway runs, in its own words.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Software {
    version: Option<String>,
    pub(crate) architecture: Option<String>,
    config_hash: Option<String>,
    config_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config_error_zh: Option<String>,
    pub(crate) update: Option<UpdateStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Journal {
    pub(crate) backlog: Option<u64>,
    run_id: Option<String>,
    acked_seq: Option<u64>,
    unsent_gap_from: Option<u64>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeclaredGap {
    source_ts: i64,
    run_id: String,
    seq: u64,
    #[serde(flatten)]
    gap: Gap,
}

#[derive(Default)]
pub(crate) struct GatewayStatuses(Mutex<Register>);

#[derive(Default)]
struct Register {
    heartbeats: HashMap<GatewayKey, Heartbeat>,
    unsaved: HashSet<GatewayKey>,
    gaps: HashMap<GatewayKey, BTreeSet<DeclaredGap>>,
    has_stored_gaps: bool,
    /// Since when the store has owed an answer.
    asked: Option<Instant>,
}

impl State {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Stopped => "stopped",
            Self::Down => "down",
            Self::Unknown => "unknown",
        }
    }
}

impl Heartbeat {
    pub(crate) fn said(&self) -> Said {
        serde_json::from_str(self.message.get()).unwrap_or_default()
    }

    pub(crate) fn state(&self, now_ms: i64) -> State {
        match now_ms.saturating_sub(self.ts) {
            _ if self.said().running == Some(false) => State::Stopped,
            age if age > OVERDUE_HEARTBEATS * self.interval_ms + TRANSIT_MS => State::Down,
            _ => State::Up,
        }
    }

    /// What it has sent or declared lost.
    pub(crate) fn claim(&self) -> Option<Claim> {
        let Journal { run_id, acked_seq, unsent_gap_from, backlog } = self.said().journal;
        let seq = acked_seq?.min(unsent_gap_from.map_or(u64::MAX, |it| it.saturating_sub(1)));
        Some(Claim {
            run_id: run_id?,
            seq,
            is_of_that_run: backlog == Some(0) && unsent_gap_from.is_none(),
        })
    }
}

impl GatewayStatuses {
    /// `kafka_ts` is its message's timestamp.
    pub(super) fn hear(&self, key: GatewayKey, message: Box<RawValue>, kafka_ts: Option<i64>) {
        let mut new = Heartbeat { ts: unix_ms(), interval_ms: USUAL_INTERVAL_MS, message };
        let (said, mut register) = (new.said(), self.0.lock());
        new.ts = said
            .ts
            .filter(|_| said.clock == "synced")
            .or(kafka_ts)
            .unwrap_or(new.ts)
            .clamp(0, new.ts);
        // An agent that does not say it also sends heartbeats in between, so a guess falls slowly.
        let guess =
            |held: &Heartbeat| (new.ts - held.ts).max(held.interval_ms / 2).max(USUAL_INTERVAL_MS);
        let interval_ms = said.interval_ms.or(register.heartbeats.get(&key).map(guess));
        new.interval_ms = interval_ms.unwrap_or(USUAL_INTERVAL_MS).clamp(1000, LONGEST_INTERVAL_MS);
        register.unsaved.insert(key.clone());
        register.heartbeats.insert(key, new);
    }

    /// Saves the heartbeats that have come, and takes up newer ones.
    pub(crate) fn share(&self, store: &Store) -> anyhow::Result<()> {
        self.0.lock().asked.get_or_insert_with(Instant::now);
        let stored = store.all_notes(Space::Heartbeats)?;
        let mut register = self.0.lock();
        for note in stored {
            let (Some((tenant, gateway)), theirs) =
                (note.device.split_once(':'), note.parse::<Heartbeat>()?)
            else {
                continue;
            };
            let key = (tenant.to_owned(), gateway.to_owned());
            match register.heartbeats.get(&key) {
                Some(ours) if ours.message.get() == theirs.message.get() => {
                    _ = register.unsaved.remove(&key)
                }
                Some(ours) if ours.ts >= theirs.ts || register.unsaved.contains(&key) => {}
                _ => drop(register.heartbeats.insert(key, theirs)),
            }
        }
        let unsaved = std::mem::take(&mut register.unsaved);
        let notes = unsaved.iter().map(|key| {
            Space::Heartbeats.note(
                &format!("{}:{}", key.0, key.1),
                "last",
                &register.heartbeats[key],
            )
        });
        let notes = Vec::from_iter(notes);
        drop(register);
        store.put_notes(notes).inspect_err(|_| self.0.lock().unsaved.extend(unsaved))?;
        self.0.lock().asked = None;
        Ok(())
    }

    pub(crate) fn load_gaps(
        &self,
        store: &Store,
        tenants: &BTreeSet<String>,
    ) -> anyhow::Result<()> {
        for tenant in tenants {
            for row in store.get(Table::Gaps, Range::of(tenant, &[]))? {
                row.into_record().map(|(head, gap)| self.declare(&head, gap))?;
            }
        }
        self.0.lock().has_stored_gaps = true;
        Ok(())
    }

    pub(crate) fn has_all_gaps(&self) -> bool {
        let register = self.0.lock();
        register.has_stored_gaps && register.asked.is_none_or(|it| it.elapsed() < STORE_PATIENCE)
    }

    pub(crate) fn declare(&self, head: &Head, gap: Gap) {
        let mut register = self.0.lock();
        let gaps =
            register.gaps.entry((head.tenant_id.clone(), head.gateway_id.clone())).or_default();
        gaps.insert(DeclaredGap {
            source_ts: head.source_ts,
            run_id: head.run_id.clone(),
            seq: head.seq,
            gap,
        });
        if gaps.len() > GAPS_PER_GATEWAY {
            gaps.pop_first();
        }
    }

    pub(crate) fn heartbeat(&self, key: &GatewayKey) -> Option<Heartbeat> {
        self.0.lock().heartbeats.get(key).cloned()
    }

    /// The gaps come newest first.
    pub(crate) fn of(&self, key: &GatewayKey) -> (Option<Heartbeat>, Vec<DeclaredGap>) {
        let register = self.0.lock();
        let gaps = register.gaps.get(key).into_iter().flatten().rev().cloned();
        (register.heartbeats.get(key).cloned(), gaps.collect())
    }
}
