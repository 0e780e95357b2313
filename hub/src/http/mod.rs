//! The routes. `docs/hub-openapi.yaml` describes them, and the tests hold the two together.

mod access;
mod asked;
mod commands;
mod console;
mod consumption;
mod devices;
mod gateway_problems;
mod gateways;
mod health;
mod history;
mod letters;
mod live;
mod newest_events;
mod ratio;
mod rollouts;
mod series;
mod server;
mod session;
mod shares;
mod stream;
mod tickets;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::Method;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use serde::Serialize;
use tokio::sync::Semaphore;
use tower_http::cors::{Any, CorsLayer};

pub(crate) use self::server::serve;
use self::shares::{Shares, holder};
use crate::commands::CommandRelay;
use crate::config::{Grant, Http};
use crate::fleet::Rollouts;
use crate::parts::Parts;
use crate::refusal::Refusal;
use crate::store::json;

const MAX_STREAMS: usize = 1000;
/// Of those that have shown a token. The server has room for more that have not.
const MAX_CONNECTIONS: usize = 3500;
const QUERIES_A_TENANT: usize = 4;
const QUERY_PATIENCE: Duration = Duration::from_secs(30);

struct Routes {
    parts: Arc<Parts>,
    grants: Vec<Grant>,
    command_relay: Option<Arc<CommandRelay>>,
    rollouts: Option<Arc<Rollouts>>,
    streams: Arc<Shares>,
    connections: Arc<Shares>,
    queries: HashMap<Option<String>, Arc<Semaphore>>,
}

type Hub = State<Arc<Routes>>;

pub(crate) fn router(
    parts: Arc<Parts>,
    command_relay: Option<Arc<CommandRelay>>,
    rollouts: Option<Arc<Rollouts>>,
) -> Router {
    let grants = parts.config.http.as_ref().map(Http::grants).unwrap_or_default();
    let routes = Arc::new(Routes {
        streams: Shares::new(MAX_STREAMS, &grants),
        connections: Shares::new(MAX_CONNECTIONS, &grants),
        queries: grants
            .iter()
            .map(|it| (holder(it), Semaphore::new(QUERIES_A_TENANT).into()))
            .collect(),
        parts,
        grants,
        command_relay,
        rollouts,
    });
    // No cookie counts here, so another site's page can do only what its own token or ticket allows.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers([AUTHORIZATION, CONTENT_TYPE]);
    Router::new()
        .route("/v1/session", get(session::get))
        .route("/v1/stream", get(stream::open))
        .route("/v1/stream-tickets", post(tickets::issue))
        .route("/v1/devices", get(devices::list))
        .route("/v1/groups", get(devices::groups))
        .route("/v1/live", get(live::get))
        .route("/v1/series", get(series::get))
        .route("/v1/history", get(history::samples))
        .route("/v1/events", get(history::events))
        .route("/v1/consumption", get(consumption::get))
        .route("/v1/consumption/totals", get(consumption::by_group))
        .route("/v1/gateways", get(gateways::list))
        .route("/v1/dead-letters", get(letters::list))
        .route("/v1/dead-letters/replay", post(letters::replay))
        .route("/v1/commands", get(commands::list).post(commands::submit))
        .route("/v1/commands/{id}", get(commands::find).delete(commands::cancel))
        .route("/v1/commands/{id}/retry", post(commands::retry))
        .route("/v1/rollouts", get(rollouts::list).post(rollouts::create))
        .route("/v1/rollouts/{number}", get(rollouts::find))
        .route("/v1/rollouts/{number}/{order}", post(rollouts::order))
        .route("/metrics", get(health::metrics))
        .method_not_allowed_fallback(async || Refusal::WrongMethod)
        .fallback(async || Refusal::UnknownRoute)
        .layer(middleware::from_fn_with_state(routes.clone(), access::guard))
        .route("/healthz", get(health::live))
        .route("/readyz", get(health::ready))
        .layer(cors)
        .merge(console::router())
        .with_state(routes)
}

impl Routes {
    /// For what waits for the store. A tenant's queries wait only for its own.
    async fn query(
        &self,
        grant: &Grant,
        answer: impl FnOnce(&Parts) -> Result<Response, Refusal> + Send + 'static,
    ) -> Result<Response, Refusal> {
        let turn = tokio::time::timeout(
            QUERY_PATIENCE,
            self.queries[&holder(grant)].clone().acquire_owned(),
        )
        .await;
        let (turn, parts) = (turn.map_err(|_| Refusal::TooManyRequests)?, self.parts.clone());
        let answered = crate::blocking(move || {
            let _turn = turn;
            // Without the inventories, a bill would have the wrong timezone and meters.
            parts.directory.sites.load_once().map(|()| answer(&parts))
        });
        answered.await.map_err(Refusal::store)?
    }
}

/// The one that was asked for, or else the only one that can be meant.
fn tenant_of(
    parts: &Parts,
    asked: Option<String>,
    device: Option<&str>,
) -> Result<String, Refusal> {
    let candidates = || match device {
        Some(id) => {
            Ok(Vec::from_iter(parts.directory.namesakes(id)?.into_iter().map(|it| it.tenant)))
        }
        None => parts.directory.tenants().map(Vec::from_iter),
    };
    let mut tenants = asked.map_or_else(candidates, |it| Ok(vec![it])).map_err(Refusal::catalog)?;
    match (tenants.pop(), tenants.is_empty()) {
        (Some(only), true) => Ok(only),
        (Some(_), false) => Err(Refusal::SeveralTenants),
        (None, _) => Err(Refusal::UnknownDevice),
    }
}

fn page(key: &str, items: &[impl Serialize], next: Option<String>) -> Response {
    let rest = next
        .map_or(r#""more":false"#.to_owned(), |it| format!(r#""more":true,"next":{}"#, json(&it)));
    ([(CONTENT_TYPE, "application/json")], format!(r#"{{"{key}":{},{rest}}}"#, json(&items)))
        .into_response()
}
