//! The webhook's notices of gateways: one has died or come back, or has lost records.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use metergate_support::clock::unix_ms;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{CALL, Caller, Notice, id_of};
use crate::config::Webhook;
use crate::failures::Failures;
use crate::kafka::Progress;
use crate::parts::{Overview, Parts};
use crate::realtime::State;
use crate::stop::Stopped;
use crate::store::{self, Space};

const PAUSE: Duration = Duration::from_secs(1);
/// After Kafka was out of reach, the gateways need time to find it again.
const RETURN_GRACE: Duration = Duration::from_secs(10);
/// Of a count that goes on rising, a gateway's next notice waits so long.
const MISSING_PAUSE_MS: i64 = 600_000;

/// Of one gateway, so that they fit a note.
const MAX_WAITING_BYTES: usize = 25_000;

/// This is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Told {
    is_down: bool,
    missing: u64,
    missing_ts: i64,
    /// Each notice's id, type and body.
    waiting: Vec<[String; 3]>,
}

pub(crate) fn tell_of_gateways(parts: &Parts, config: &Webhook) -> Result<(), Stopped> {
    let (caller, mut failures) = (Caller::new(config), Failures::of(CALL));
    let (mut reached, mut waiting) = (Instant::now(), None::<Arc<Progress>>);
    loop {
        let began = Instant::now();
        match parts.realtime.progress() {
            None => (reached, waiting) = (began, None),
            // A hub that is behind with the heartbeats must not take the gateways for dead.
            Some(now) => {
                waiting.get_or_insert(now.clone());
                if let Some(then) = waiting.take_if(|then| now.has_passed_where_committed(then))
                    && then.began > reached + RETURN_GRACE
                    && parts.persistence.is_leader()
                {
                    failures.judge(round(
                        parts,
                        &caller,
                        unix_ms() - then.began.elapsed().as_millis() as i64,
                    ));
                }
            }
        }
        parts.stop.pace(began, PAUSE)?;
    }
}

/// Every heartbeat from before `ts` has been read.
fn round(parts: &Parts, caller: &Caller<'_>, ts: i64) -> anyhow::Result<()> {
    let notes = parts.store.all_notes(Space::Notified)?;
    let mut all = notes
        .iter()
        .map(|it| Ok((it.device.clone(), it.parse::<Told>()?)))
        .collect::<anyhow::Result<BTreeMap<_, _>>>()?;
    let mut changed = Vec::new();
    for overview in parts.overviews(None, ts)? {
        let owner = format!("{}:{}", overview.tenant_id, overview.gateway_id);
        let told = all.entry(owner.clone()).or_default();
        let before = told.clone();
        told.compare(&overview, ts);
        changed.extend((*told != before).then(|| Space::Notified.note(&owner, "told", told)));
    }
    parts.store.put_notes(changed)?;
    for (owner, told) in &mut all {
        while let Some([id, kind, body]) = told.waiting.first() {
            parts.stop.check()?;
            caller.call(id, kind, body)?;
            told.waiting.remove(0);
            parts.store.put_notes(vec![Space::Notified.note(owner, "told", told)])?;
        }
    }
    Ok(())
}

impl Told {
    fn compare(&mut self, overview: &Overview, ts: i64) {
        let Overview { tenant_id, gateway_id, state, completeness, last_heartbeat_ts, .. } =
            overview;
        let waiting = &mut self.waiting;
        // With no room, the change is seen again later.
        let mut add = |kind: &str, detail| {
            let id = id_of(&(tenant_id, gateway_id, kind, ts));
            let body = store::json(&Notice {
                id: id.clone(),
                kind,
                ts,
                tenant_id,
                gateway_id,
                device_id: None,
                detail,
            });
            let has_room = waiting.iter().map(|it| it[2].len()).sum::<usize>() + body.len()
                < MAX_WAITING_BYTES;
            waiting.extend(has_room.then(|| [id, kind.to_owned(), body]));
            has_room
        };
        let news = match state {
            State::Down if !self.is_down => Some("gateway_down"),
            State::Up if self.is_down => Some("gateway_up"),
            _ => None,
        };
        self.is_down ^=
            news.is_some_and(|kind| add(kind, json!({ "lastHeartbeatTs": last_heartbeat_ts })));
        self.missing = self.missing.min(completeness.missing);
        if completeness.missing > self.missing
            && ts - self.missing_ts >= MISSING_PAUSE_MS
            && add("records_missing", json!(completeness))
        {
            (self.missing, self.missing_ts) = (completeness.missing, ts);
        }
    }
}
