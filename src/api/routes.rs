//! The HTTP routes. `docs/openapi.yaml` describes them, and the tests hold the two together.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use metergate_core::command::Refusal;
use metergate_http::Page;
use serde::Deserialize;
use serde_json::json;

use super::reader::Reader;
use super::{
    commands, devices, diagnosis, frames, ledger, live, metrics, overview, records, report,
};
use crate::api::AgentHandle;

const PAGE: Page = Page {
    script: include_bytes!("../../web/built/local/app.js.gz"),
    styles: include_bytes!("../../web/built/local/app.css.gz"),
};

pub(super) type Outcome = Result<Response, Refusal>;

/// All handlers have this one type, so that the binary has axum's code for them only once.
type Handler = fn(Reader, Body) -> BoxFuture<'static, Outcome>;

/// It refuses a caller without a token, and puts a refusal in the caller's language.
fn serve(
    handler: Handler,
) -> impl Fn(Reader, Body) -> BoxFuture<'static, Response> + Clone + Send + Sync + 'static {
    move |reader, body| {
        let voice = reader.voice;
        handler(reader, body).map(move |it| it.unwrap_or_else(|why| voice.refuse(&why))).boxed()
    }
}

pub(super) fn router(handle: Arc<AgentHandle>) -> Router {
    let [on_get, on_post] = [|it| get(serve(it)), |it| post(serve(it))] as [fn(Handler) -> _; 2];
    let routes = [
        ("/v1/status", on_get(|it, _| status(it).boxed())),
        ("/v1/overview", on_get(|it, _| overview::get(it).boxed())),
        ("/v1/stream", on_get(|it, _| stream(it).boxed())),
        ("/metrics", on_get(|it, _| metrics(it).boxed())),
        ("/v1/devices", on_get(|it, _| devices::list(it).boxed())),
        ("/v1/devices", on_post(|it, body| ledger::add(it, body).boxed())),
        ("/v1/devices/{id}", on_get(|it, _| devices::get(it).boxed())),
        ("/v1/devices/{id}/history", on_get(|it, _| records::history(it).boxed())),
        ("/v1/devices/{id}/days", on_get(|it, _| report::days(it).boxed())),
        ("/v1/events", on_get(|it, _| records::events(it).boxed())),
        ("/v1/commands", on_get(|it, _| commands::list(it).boxed())),
        ("/v1/commands", on_post(|it, body| commands::submit(it, body).boxed())),
        (
            "/v1/commands/{id}",
            on_get(|it, _| commands::find(it).boxed())
                .delete(serve(|it, _| commands::cancel(it).boxed())),
        ),
        ("/v1/commands/{id}/results", on_get(|it, _| commands::results(it).boxed())),
        ("/v1/commands/{id}/retry", on_post(|it, body| commands::retry(it, body).boxed())),
        ("/v1/links/{id}/frames", on_get(|it, _| frames::follow(it).boxed())),
        ("/v1/links/{id}/scan", on_post(|it, _| diagnosis::scan(it).boxed())),
        ("/v1/doctor", on_post(|it, _| diagnosis::doctor(it).boxed())),
        ("/v1/bundle", on_post(|it, _| diagnosis::bundle(it).boxed())),
        ("/v1/report", on_get(|it, _| report::get(it).boxed())),
        ("/v1/ledger", on_get(|it, _| ledger::export(it).boxed())),
        ("/v1/ledger", on_post(|it, body| ledger::import(it, body).boxed())),
    ];
    routes
        .into_iter()
        .fold(Router::new(), |router, (path, methods)| router.route(path, methods))
        .method_not_allowed_fallback(serve(|_, _| async { Err(Refusal::WrongMethod) }.boxed()))
        .fallback(serve(|_, _| async { Err(Refusal::UnknownRoute) }.boxed()))
        .route("/healthz", get(async || Json(json!({ "ok": true }))))
        .merge(PAGE.router())
        .with_state(handle)
}

async fn status(reader: Reader) -> Outcome {
    Ok(reader.voice.json(&reader.agent.confirmed_status().await))
}

async fn stream(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Filter {
        device_id: Option<String>,
    }
    let device_id = reader.query::<Filter>()?.device_id.filter(|id| !id.is_empty());
    if let Some(id) = &device_id {
        reader.agent.command_service.target(id)?;
    }
    Ok(live::stream(reader.agent, device_id))
}

async fn metrics(Reader { agent, .. }: Reader) -> Outcome {
    let text = metrics::render(&agent.confirmed_status().await, agent.context.clock.now().synced);
    Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response())
}
