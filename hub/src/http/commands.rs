//! `/v1/commands`, with the agent's bodies and statuses.
use metergate_text::text;

use crate::commands::{MAX_COMMAND_BYTES, Verdict};
use axum::body::Bytes;
use metergate_telemetry::Retry;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use metergate_http::status_of;
use metergate_telemetry::Command;
use metergate_telemetry::gateway::GatewayCommand;
use serde::{Deserialize, Serialize};

use super::{Hub, Routes};
use crate::commands::{CommandRelay, TaskStatus};
use crate::config::Grant;
use crate::refusal::Refusal;

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_LISTED: usize = 200;
const MAX_LISTED: usize = 1000;

pub(super) async fn submit(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    body: Body,
) -> Result<Response, Refusal> {
    let json = receive(body).await?;
    if GatewayCommand::is_one(&json) {
        let command = GatewayCommand::parse(&json).map_err(Refusal::invalid)?;
        let sender = grant.for_fleet()?.sender(command.tenant_id.clone())?;
        let answer = command_relay(&hub)?.submit_to_gateway(command, &sender).await?;
        let code = match answer.error.as_deref() {
            Some(refusal @ ("forbidden" | "invalid_command" | "queue_full")) => status_of(refusal),
            _ if answer.state.is_final() => StatusCode::OK,
            _ => StatusCode::ACCEPTED,
        };
        return Ok((code, Json(answer)).into_response());
    }
    let command: Command = serde_json::from_slice(&json).map_err(Refusal::invalid)?;
    let sender = grant.sender(command.tenant_id.clone())?;
    Ok(with_code(command_relay(&hub)?.submit(command, &sender).await?).into_response())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Owner {
    tenant_id: Option<String>,
}

pub(super) async fn cancel(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    id: Result<Path<String>, PathRejection>,
    query: Result<Query<Owner>, QueryRejection>,
) -> Result<(StatusCode, Json<TaskStatus>), Refusal> {
    let (id, Query(owner)) = (id.map_err(Refusal::invalid)?, query.map_err(Refusal::invalid)?);
    command_relay(&hub)?.cancel(&id, &grant.sender(owner.tenant_id)?).await.map(with_code)
}

pub(super) async fn retry(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    id: Result<Path<String>, PathRejection>,
    query: Result<Query<Owner>, QueryRejection>,
    body: Body,
) -> Result<(StatusCode, Json<TaskStatus>), Refusal> {
    let (id, Query(owner), body) =
        (id.map_err(Refusal::invalid)?, query.map_err(Refusal::invalid)?, receive(body).await?);
    let retry = if body.is_empty() {
        Retry::default()
    } else {
        serde_json::from_slice(&body).map_err(Refusal::invalid)?
    };
    command_relay(&hub)?.retry(&id, retry, &grant.sender(owner.tenant_id)?).await.map(with_code)
}

async fn receive(body: Body) -> Result<Bytes, Refusal> {
    let body = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_COMMAND_BYTES)).await;
    body.map_err(|_| {
        Refusal::invalid(text!("its body did not arrive in time", "请求体没有及时到达"))
    })?
    .map_err(|_| Refusal::TooLarge)
}

fn with_code(status: TaskStatus) -> (StatusCode, Json<TaskStatus>) {
    let code = match &status {
        TaskStatus::Refused(result) => status_of(&Verdict::of(result).error.unwrap_or_default()),
        _ if status.state().is_final() => StatusCode::OK,
        _ => StatusCode::ACCEPTED,
    };
    (code, Json(status))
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
) -> Result<Response, Refusal> {
    let (id, Query(lookup)) = (id.map_err(Refusal::invalid)?, query.map_err(Refusal::invalid)?);
    let tenant = grant.scope(lookup.tenant_id)?;
    let (relay, tenant) = (command_relay(&hub)?, tenant.as_deref());
    if grant.fleet
        && let Ok(answer) = relay.await_gateway(tenant, &id, lookup.wait_ms).await
    {
        return Ok(Json(answer).into_response());
    }
    Ok(Json(relay.find(tenant, &id, lookup.wait_ms).await?).into_response())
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
    let limit = limit.ok_or_else(|| {
        Refusal::invalid(text!(
            "`limit` must be from 1 to {MAX_LISTED}",
            "`limit` 须为 1 至 {MAX_LISTED}"
        ))
    })?;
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
