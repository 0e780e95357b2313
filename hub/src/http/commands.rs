//! `/v1/commands`, with the agent's bodies and statuses.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use metergate_http::status_of;
use metergate_telemetry::Command;
use serde::{Deserialize, Serialize};

use super::{Hub, Routes};
use crate::commands::{CommandRelay, TaskStatus};
use crate::config::Grant;
use crate::refusal::Refusal;

const MAX_COMMAND_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_LISTED: usize = 200;
const MAX_LISTED: usize = 1000;

pub(super) async fn submit(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    body: Body,
) -> Result<(StatusCode, Json<TaskStatus>), Refusal> {
    let body = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_COMMAND_BYTES)).await;
    let body = body.map_err(|_| Refusal::invalid("its body did not arrive in time"))?;
    let body = body.map_err(|_| Refusal::TooLarge)?;
    let mut command: Command = serde_json::from_slice(&body).map_err(Refusal::invalid)?;
    if grant.read_only && command.action.changes_device() {
        return Err(Refusal::Forbidden);
    }
    command.tenant_id = grant.scope(command.tenant_id)?;
    let status = command_relay(&hub)?.submit(command).await?;
    let code = match &status {
        TaskStatus::Open(_) => StatusCode::ACCEPTED,
        TaskStatus::Answered(_) => StatusCode::OK,
        TaskStatus::Refused(result) => {
            let result: serde_json::Value = serde_json::from_str(result.get()).unwrap_or_default();
            status_of(result["error"].as_str().unwrap_or_default())
        }
    };
    Ok((code, Json(status)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Lookup {
    tenant_id: Option<String>,
    #[serde(default)]
    wait_ms: u64,
}

pub(super) async fn find(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    id: Result<Path<String>, PathRejection>,
    query: Result<Query<Lookup>, QueryRejection>,
) -> Result<Json<TaskStatus>, Refusal> {
    let (id, Query(lookup)) = (id.map_err(Refusal::invalid)?, query.map_err(Refusal::invalid)?);
    let tenant = grant.scope(lookup.tenant_id)?;
    command_relay(&hub)?.find(tenant.as_deref(), &id, lookup.wait_ms).await.map(Json)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Selection {
    tenant_id: Option<String>,
    device_id: Option<String>,
    before: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Listing {
    commands: Vec<TaskStatus>,
    more: bool,
}

pub(super) async fn list(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    query: Result<Query<Selection>, QueryRejection>,
) -> Result<Json<Listing>, Refusal> {
    let Selection { tenant_id, device_id, before, limit } = query.map_err(Refusal::invalid)?.0;
    let limit = Some(limit.unwrap_or(DEFAULT_LISTED)).filter(|it| (1..=MAX_LISTED).contains(it));
    let limit =
        limit.ok_or_else(|| Refusal::invalid(format!("`limit` must be from 1 to {MAX_LISTED}")))?;
    let tenant = grant.scope(tenant_id)?;
    let owner = (tenant.as_deref(), device_id.as_deref().filter(|id| !id.is_empty()));
    let mut commands = command_relay(&hub)?.list(owner, before.as_deref(), limit + 1).await?;
    let more = commands.len() > limit;
    commands.truncate(limit);
    Ok(Json(Listing { commands, more }))
}

fn command_relay(hub: &Routes) -> Result<&CommandRelay, Refusal> {
    hub.command_relay.as_deref().ok_or(Refusal::NoCommandTopic)
}
