//! `GET /v1/gateways`.

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::{Extension, Json};
use metergate_support::clock::unix_ms;
use serde::{Deserialize, Serialize};

use super::Hub;
use crate::blocking;
use crate::config::Grant;
use crate::parts::Overview;
use crate::refusal::Refusal;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Selection {
    tenant_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listing {
    gateways: Vec<Overview>,
    /// False if the store does not answer, so that gaps may be absent and counts old.
    gaps_complete: bool,
}

pub(super) async fn list(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    query: Result<Query<Selection>, QueryRejection>,
) -> Result<Json<Listing>, Refusal> {
    let tenant = grant.scope(query.map_err(Refusal::invalid)?.0.tenant_id)?;
    let listing = blocking(move || {
        let gaps_complete = hub.parts.statuses.has_all_gaps();
        Ok(Listing { gateways: hub.parts.overviews(tenant.as_deref(), unix_ms())?, gaps_complete })
    });
    listing.await.map(Json).map_err(Refusal::catalog)
}
