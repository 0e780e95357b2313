//! The HTTP routes. `docs/openapi.yaml` describes them, and the tests hold the two together.

use axum::body::Bytes;
use metergate_core::command::Caller;
use metergate_telemetry::{Retry, Rights};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use metergate_core::command::{
    self, CommandService, MAX_COMMAND_BYTES, MAX_WAIT, Refusal, Route, Target,
};
use metergate_core::status::DeviceStatus;
use metergate_core::terminal::{Edition, Sample};
use metergate_telemetry::Answer;
use metergate_text::{Text, say, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{live, metrics, page};
use crate::api::AgentHandle;
use crate::socket::CLI_USER_AGENT;

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_LISTED: usize = 200;
const MAX_LISTED: usize = 1000;

type Agent = State<Arc<AgentHandle>>;

pub(super) fn router(handle: Arc<AgentHandle>) -> Router {
    let refuse = |refusal: fn() -> Refusal| {
        move |State(agent): Agent| async move { refused(&agent.command_service, &refusal()) }
    };
    Router::new()
        .route("/v1/status", get(async |State(agent): Agent| Json(agent.confirmed_status().await)))
        .route("/v1/devices/{id}", get(device))
        .route("/v1/stream", get(stream))
        .route("/metrics", get(metrics))
        .route("/v1/commands", get(list).post(submit))
        .route("/v1/commands/{id}", get(find).delete(cancel))
        .route("/v1/commands/{id}/retry", post(retry))
        .method_not_allowed_fallback(refuse(|| Refusal::WrongMethod))
        .fallback(refuse(|| Refusal::UnknownRoute))
        .layer(middleware::from_fn_with_state(handle.clone(), guard))
        .route("/healthz", get(async || Json(json!({ "ok": true }))))
        .merge(page::router())
        .with_state(handle)
}

async fn guard(
    State(agent): Agent,
    Extension(caller): Extension<Option<Caller>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(mut caller) = caller else {
        return refused(&agent.command_service, &Refusal::Unauthorized);
    };
    if request.method() == Method::DELETE && caller.rights == Rights::Read {
        return refused(&agent.command_service, &Refusal::Forbidden);
    }
    if caller.route == Route::Socket
        && request.headers().get(USER_AGENT).is_some_and(|it| it == CLI_USER_AGENT)
    {
        caller.route = Route::Cli;
    }
    request.extensions_mut().insert(caller);
    next.run(request).await
}

async fn submit(State(agent): Agent, Extension(caller): Extension<Caller>, body: Body) -> Response {
    let answer = async {
        let request = command::Request::parse(&receive(body).await?)?;
        let wait = request.wait;
        agent.command_service.submit(request, caller, false)?.wait(wait).await
    };
    respond_to_command(&agent.command_service, answer.await)
}

async fn retry(
    State(agent): Agent,
    Extension(caller): Extension<Caller>,
    id: Result<Path<String>, PathRejection>,
    body: Body,
) -> Response {
    let answer = async {
        let body = receive(body).await?;
        let retry = if body.is_empty() {
            Retry::default()
        } else {
            serde_json::from_slice(&body).map_err(invalid)?
        };
        let (ticket, wait) = agent.command_service.retry(&id.map_err(invalid)?, retry, caller)?;
        ticket.wait(wait).await
    };
    respond_to_command(&agent.command_service, answer.await)
}

async fn receive(body: Body) -> Result<Bytes, Refusal> {
    let body = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_COMMAND_BYTES)).await;
    let body = body.map_err(|_| {
        Refusal::Invalid(text!("its body did not arrive in time", "请求体接收超时"))
    })?;
    body.map_err(|_| Refusal::TooLarge)
}

fn respond_to_command(
    command_service: &CommandService,
    answer: Result<Answer, Refusal>,
) -> Response {
    match answer.map(|it| command_service.with_results(it)) {
        Ok(answer) if !answer.state.is_final() => {
            let message = Some(goes_on(&answer, command_service));
            (StatusCode::ACCEPTED, Json(Answer { message, ..answer })).into_response()
        }
        other => respond(command_service, other),
    }
}

fn goes_on(answer: &Answer, command_service: &CommandService) -> String {
    let (language, id) = (command_service.gateway().language, &answer.cmd_id);
    let outlook = match command_service.is_stopping() {
        true => say!(
            language,
            "The agent is stopping. The command is kept, and runs after the next start if it has not expired.",
            "网关程序正在停止。任务已保留，重新启动后若未过期会自动执行。"
        ),
        false => {
            say!(language, "It has not finished yet, and goes on.", "任务尚未完成，仍在继续。")
        }
    };
    say!(
        language,
        "{outlook} See GET /v1/commands/{id} or `metergate tasks {id}`.",
        "{outlook}可通过 GET /v1/commands/{id} 或 `metergate tasks {id}` 查看。"
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Patience {
    #[serde(default)]
    wait_ms: u64,
}

async fn find(
    State(agent): Agent,
    id: Result<Path<String>, PathRejection>,
    query: Result<Query<Patience>, QueryRejection>,
) -> Response {
    let answer = async {
        let wait = Duration::from_millis(query.map_err(invalid)?.wait_ms);
        if wait > MAX_WAIT {
            return Err(invalid(text!(
                "`waitMs` must be at most {max_wait}",
                "`waitMs` 不得超过 {max_wait}",
                max_wait = MAX_WAIT.as_millis()
            )));
        }
        agent.command_service.find(&id.map_err(invalid)?)?.wait(wait).await
    };
    respond(&agent.command_service, answer.await.map(|it| agent.command_service.with_results(it)))
}

async fn cancel(
    State(agent): Agent,
    Extension(caller): Extension<Caller>,
    id: Result<Path<String>, PathRejection>,
) -> Response {
    let service = &agent.command_service;
    let answer = async { service.cancel(&id.map_err(invalid)?, &caller).await };
    respond(service, answer.await.map(|it| service.with_results(it)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Selection {
    device_id: Option<String>,
    before: Option<String>,
    limit: Option<usize>,
}

async fn list(State(agent): Agent, query: Result<Query<Selection>, QueryRejection>) -> Response {
    let listing =
        query.map_err(invalid).and_then(|Query(Selection { device_id, before, limit })| {
            let device_id = device_id.filter(|id| !id.is_empty());
            match limit.unwrap_or(DEFAULT_LISTED) {
                limit @ 1..=MAX_LISTED => {
                    agent.command_service.list(device_id.as_deref(), before.as_deref(), limit)
                }
                _ => Err(invalid(text!(
                    "`limit` must be from 1 to {MAX_LISTED}",
                    "`limit` 须在 1 到 {MAX_LISTED} 之间"
                ))),
            }
        });
    respond(&agent.command_service, listing)
}

async fn device(State(agent): Agent, id: Result<Path<String>, PathRejection>) -> Response {
    #[derive(Serialize)]
    struct Shadow {
        #[serde(flatten)]
        status: DeviceStatus,
        latest: BTreeMap<String, Sample>,
        items: Vec<String>,
    }
    let shadow = |Target { terminal, index }| Shadow {
        status: terminal.status(index),
        latest: terminal.shadow.latest(index, Edition::default()),
        items: terminal.capabilities.items(index),
    };
    respond(
        &agent.command_service,
        id.map_err(invalid).and_then(|id| agent.command_service.target(&id).map(shadow)),
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Filter {
    device_id: Option<String>,
}

async fn stream(State(agent): Agent, query: Result<Query<Filter>, QueryRejection>) -> Response {
    let device_id = query.map_err(invalid).and_then(|Query(Filter { device_id })| {
        let device_id = device_id.filter(|id| !id.is_empty());
        device_id
            .as_deref()
            .map(|id| agent.command_service.target(id))
            .transpose()
            .map(|_| device_id)
    });
    match device_id {
        Ok(device_id) => live::stream(agent, device_id),
        Err(refusal) => refused(&agent.command_service, &refusal),
    }
}

async fn metrics(State(agent): Agent) -> Response {
    let text = metrics::render(&agent.confirmed_status().await, agent.context.clock.now().synced);
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response()
}

fn invalid(cause: impl std::fmt::Display) -> Refusal {
    Refusal::Invalid(Text::of(cause))
}

fn respond(command_service: &CommandService, outcome: Result<impl Serialize, Refusal>) -> Response {
    outcome.map_or_else(
        |refusal| refused(command_service, &refusal),
        |body| Json(body).into_response(),
    )
}

fn refused(command_service: &CommandService, refusal: &Refusal) -> Response {
    use Refusal::*;

    let headers = match refusal {
        Unauthorized => vec![(WWW_AUTHENTICATE, "Bearer"), (CONNECTION, "close")],
        QueueFull(_) | Stopping => vec![(RETRY_AFTER, "5")],
        _ => Vec::new(),
    };
    let headers = HeaderMap::from_iter(
        headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    let refused = refusal.explain(command_service.gateway().language);
    (metergate_http::status_of(&refused.error), headers, Json(refused)).into_response()
}
