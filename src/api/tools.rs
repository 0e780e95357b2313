//! What only the CLI asks for: status in both languages, reload, trace, scan and updates. They are served on the socket alone.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{Stream, StreamExt, stream};
use metergate_core::command::Route;
use metergate_core::link::Traced;
use metergate_core::protocol::scan::{Request, RunningAgent};
use metergate_telemetry::gateway::GatewayCommand;
use metergate_text::text;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;

use crate::api::AgentHandle;
use crate::config::Config;
use crate::scan;

type Agent = State<Arc<AgentHandle>>;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum TraceLine {
    Bytes(Traced),
    /// The reader was too slow.
    Missed {
        missed: u64,
    },
}

pub(super) fn router(handle: Arc<AgentHandle>) -> Router {
    Router::new()
        .route("/cli/status", get(status))
        .route("/cli/reload", post(reload))
        .route("/cli/gateway", post(gateway_command))
        .route("/cli/trace/{link}", get(trace))
        .route("/cli/scan", post(scan))
        .with_state(handle)
}

async fn status(State(agent): Agent) -> String {
    json(&agent.confirmed_status().await)
}

async fn reload(State(agent): Agent) -> String {
    json(&agent.reloader.reload().await)
}

async fn gateway_command(State(agent): Agent, Json(command): Json<GatewayCommand>) -> String {
    json(&agent.fleet.ask(command, Route::Cli).await)
}

async fn trace(State(agent): Agent, Path(link): Path<String>) -> Response {
    let links = agent.links();
    if !links.contains(&link) {
        let (link, links) = (link.escape_debug(), links.join(", "));
        let message = text!(
            "the running agent has no link {link}; it has: {links}",
            "运行中的网关程序没有链路 {link}，现有链路：{links}"
        );
        return (StatusCode::NOT_FOUND, json(&message)).into_response();
    }
    lines(stream::unfold(agent.context.taps.of(&link).listen(), |mut frames| async {
        let line = match frames.recv().await {
            Ok(mut traced) => {
                crate::drivers::hide_secrets(&mut traced.bytes);
                TraceLine::Bytes(traced)
            }
            Err(RecvError::Lagged(missed)) => TraceLine::Missed { missed },
            Err(RecvError::Closed) => return None,
        };
        Some((line, frames))
    }))
}

/// By the file as it is now, so that a link can be scanned before it is reloaded.
async fn scan(State(agent): Agent, Json(request): Json<Request>) -> Response {
    let path = agent.config_path.clone();
    match tokio::task::spawn_blocking(move || Config::load(&path)).await {
        Ok(Ok(config)) => {
            let (context, command_service) = (agent.context.clone(), agent.command_service.clone());
            let mut news =
                scan::start(config, request, Some(RunningAgent { context, command_service }));
            lines(stream::poll_fn(move |context| news.poll_recv(context)))
        }
        Ok(Err(error)) => (StatusCode::BAD_REQUEST, json(&error.0)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// The CLI shows either language, as its `--json` is always English.
fn json(value: &impl Serialize) -> String {
    metergate_text::keeping_chinese(|| serde_json::to_string(value)).unwrap_or_default()
}

fn lines(items: impl Stream<Item = impl Serialize> + Send + 'static) -> Response {
    let line = |item| Ok::<_, Infallible>(json(&item) + "\n");
    Body::from_stream(items.map(line)).into_response()
}
