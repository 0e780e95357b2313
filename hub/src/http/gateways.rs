//! `GET /v1/gateways`.

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Hub;
use crate::blocking;
use crate::config::Grant;
use crate::refusal::Refusal;
use crate::store::DeclaredGap;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Selection {
    tenant_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listing {
    gateways: Vec<Gateway>,
    /// False if the store did not answer, so that earlier gaps may be absent.
    gaps_complete: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Gateway {
    tenant_id: String,
    gateway_id: String,
    last_heartbeat_ts: Option<i64>,
    heartbeat: Option<Box<RawValue>>,
    backlog: Option<u64>,
    gaps: Vec<DeclaredGap>,
}

pub(super) async fn list(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    query: Result<Query<Selection>, QueryRejection>,
) -> Result<Json<Listing>, Refusal> {
    let tenant = grant.scope(query.map_err(Refusal::invalid)?.0.tenant_id)?;
    let listing = blocking(move || {
        let stored = hub.store.gaps();
        let gaps_complete = stored.is_ok();
        stored.into_iter().flatten().for_each(|gap| hub.gateway_statuses.declare(gap));
        let known = hub.catalog.gateways()?;
        let wanted = known.iter().filter(|(its, _)| tenant.as_ref().is_none_or(|only| only == its));
        let gateways = wanted.map(|key| {
            let (heartbeat, gaps) = hub.gateway_statuses.of(key);
            Gateway {
                tenant_id: key.0.clone(),
                gateway_id: key.1.clone(),
                last_heartbeat_ts: heartbeat.as_ref().map(|it| it.heard_ts),
                backlog: heartbeat.as_ref().and_then(|it| backlog(&it.message)),
                heartbeat: heartbeat.map(|it| it.message),
                gaps,
            }
        });
        Ok(Listing { gateways: gateways.collect(), gaps_complete })
    });
    listing.await.map(Json).map_err(Refusal::catalog)
}

fn backlog(heartbeat: &RawValue) -> Option<u64> {
    serde_json::from_str::<serde_json::Value>(heartbeat.get()).ok()?["journal"]["backlog"].as_u64()
}
