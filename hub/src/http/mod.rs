//! The routes. `docs/hub-openapi.yaml` describes them, and the tests hold the two together.

mod access;
mod commands;
mod gateways;
mod server;
mod stream;

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Json, Router, middleware};
use serde_json::json;

pub(crate) use self::server::serve;
use crate::catalog::Catalog;
use crate::commands::CommandRelay;
use crate::config::Grant;
use crate::metrics::METRICS;
use crate::realtime::{GatewayStatuses, LiveTable};
use crate::refusal::Refusal;
use crate::stop::Stop;
use crate::store::Store;

pub(crate) struct Parts {
    pub(crate) grants: Vec<Grant>,
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) live_table: Arc<LiveTable>,
    pub(crate) gateway_statuses: Arc<GatewayStatuses>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) command_relay: Option<Arc<CommandRelay>>,
    pub(crate) stop: Stop,
}

type Hub = State<Arc<Parts>>;

pub(crate) fn router(parts: Parts) -> Router {
    let parts = Arc::new(parts);
    Router::new()
        .route("/v1/stream", get(stream::open))
        .route("/v1/gateways", get(gateways::list))
        .route("/v1/commands", get(commands::list).post(commands::submit))
        .route("/v1/commands/{id}", get(commands::find))
        .route("/metrics", get(metrics))
        .method_not_allowed_fallback(async || Refusal::WrongMethod)
        .fallback(async || Refusal::UnknownRoute)
        .layer(middleware::from_fn_with_state(parts.clone(), access::guard))
        .route("/healthz", get(async || Json(json!({ "ok": true }))))
        .with_state(parts)
}

async fn metrics(Extension(grant): Extension<Grant>) -> Result<impl IntoResponse, Refusal> {
    match grant.tenant {
        // The counts are of all tenants together.
        Some(_) => Err(Refusal::Forbidden),
        None => Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.render())),
    }
}
