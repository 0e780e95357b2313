//! The webhook's notices of gateways: one has died or come back, or has lost records.

use std::collections::HashMap;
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
use crate::store::Space;

const PAUSE: Duration = Duration::from_secs(1);
/// After Kafka was out of reach, the gateways need time to find it again.
const RETURN_GRACE: Duration = Duration::from_secs(10);
/// Of a count that goes on rising, a gateway's next notice waits so long.
const MISSING_PAUSE_MS: i64 = 600_000;

/// This is a stored format.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Told {
    is_down: bool,
    missing: u64,
    missing_ts: i64,
    /// It makes each notice's id its own.
    count: u64,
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
    let notes = notes
        .iter()
        .map(|it| Ok((&*it.device, it.parse::<Told>()?)))
        .collect::<anyhow::Result<HashMap<_, _>>>()?;
    for Overview { tenant_id, gateway_id, state, completeness, last_heartbeat_ts, .. } in
        &parts.overviews(None, ts)?
    {
        let owner = format!("{tenant_id}:{gateway_id}");
        let mut told = notes.get(&*owner).copied().unwrap_or_default();
        let mut tell = |kind: Option<&str>, detail, change: &dyn Fn(&mut Told)| {
            if let Some(kind) = kind {
                let id = id_of(&(&owner, kind, told.count, &detail));
                caller.call(&Notice {
                    id,
                    kind,
                    ts,
                    tenant_id,
                    gateway_id,
                    device_id: None,
                    detail,
                })?;
            }
            change(&mut told);
            told.count += 1;
            parts.store.put_notes(vec![Space::Notified.note(&owner, "told", &told)])
        };
        let before = notes.get(&*owner).copied().unwrap_or_default();
        let news = match state {
            State::Down if !before.is_down => Some("gateway_down"),
            State::Up if before.is_down => Some("gateway_up"),
            _ => None,
        };
        if news.is_some() {
            tell(news, json!({ "lastHeartbeatTs": last_heartbeat_ts }), &|it| {
                it.is_down = !before.is_down
            })?;
        }
        let missing = completeness.missing;
        if missing > before.missing && ts - before.missing_ts >= MISSING_PAUSE_MS {
            tell(Some("records_missing"), json!(completeness), &|it| {
                (it.missing, it.missing_ts) = (missing, ts)
            })?;
        } else if missing < before.missing {
            tell(None, json!(null), &|it| it.missing = missing)?;
        }
    }
    Ok(())
}
