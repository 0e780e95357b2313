//! `/v1/rollouts`. They concern all tenants, so a tenant's token sees none.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use futures_util::StreamExt;
use metergate_bundle::MAX_ARCHIVE_BYTES;
use metergate_text::text;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Hub, Routes};
use crate::config::Grant;
use crate::fleet::{Order, Plan, Rollouts, unwritable};
use crate::refusal::Refusal;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) async fn list(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
) -> Result<Json<Value>, Refusal> {
    grant.tenant.is_none().then_some(()).ok_or(Refusal::Forbidden)?;
    Ok(Json(json!({ "rollouts": hub.rollouts.as_ref().map(|it| it.list()).unwrap_or_default() })))
}

pub(super) async fn find(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    number: Result<Path<u64>, PathRejection>,
) -> Result<Json<Value>, Refusal> {
    rollouts(&hub, &grant)?.find(number.map_err(Refusal::bad)?.0).map(Json)
}

pub(super) async fn create(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    plan: Result<Query<Plan>, QueryRejection>,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let (rollouts, Query(plan)) =
        (rollouts(&hub, grant.for_fleet()?)?, plan.map_err(Refusal::bad)?);
    let (mut file, mut parts, mut bytes) =
        (rollouts.new_upload().map_err(unwritable)?, body.into_data_stream(), 0);
    while let Some(part) =
        tokio::time::timeout(LONGEST_PAUSE, parts.next()).await.map_err(Refusal::bad)?
    {
        let part = part.map_err(Refusal::bad)?;
        bytes += part.len() as u64;
        if bytes > MAX_ARCHIVE_BYTES {
            return Err(Refusal::Fleet(
                "bundle_too_large",
                text!("A bundle has 1 GiB at most.", "更新包不能超过 1 GiB。"),
            ));
        }
        file.write_all(&part).map_err(unwritable)?;
    }
    rollouts.create(file, plan, grant.sender(None)?.name).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manner {
    #[serde(default)]
    retry: bool,
}

pub(super) async fn order(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    path: Result<Path<(u64, Order)>, PathRejection>,
    manner: Result<Query<Manner>, QueryRejection>,
) -> Result<Json<Value>, Refusal> {
    let (rollouts, Path((number, order))) =
        (rollouts(&hub, grant.for_fleet()?)?, path.map_err(Refusal::bad)?);
    rollouts
        .order(number, order, manner.map_err(Refusal::bad)?.retry, &grant.sender(None)?.name)
        .map(Json)
}

fn rollouts(hub: &Routes, grant: &Grant) -> Result<Arc<Rollouts>, Refusal> {
    grant.tenant.is_none().then_some(()).ok_or(Refusal::Forbidden)?;
    let none = text!(
        "This hub runs no rollouts. Give it `public_keys` in `[fleet]`.",
        "本平台未开启批量发布，请在 `[fleet]` 中配置 `public_keys`。"
    );
    hub.rollouts.clone().ok_or(Refusal::Fleet("no_rollouts", none))
}
