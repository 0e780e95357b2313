//! The console's files. They need no token, and what they ask of the other routes does.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use metergate_http::Page;
use serde_json::{Value, json};

use super::{Hub, Routes};

const PAGE: Page = Page {
    script: include_bytes!("../../../web/built/console/app.js.gz"),
    styles: include_bytes!("../../../web/built/console/app.css.gz"),
};

pub(super) fn router() -> Router<std::sync::Arc<Routes>> {
    PAGE.router().route("/console.json", get(settings))
}

async fn settings(State(hub): Hub) -> Json<Value> {
    Json(json!({ "demoToken": hub.parts.config.http.as_ref().and_then(|it| it.demo_token) }))
}
