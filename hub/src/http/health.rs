//! `/healthz`, `/readyz` and `/metrics`.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use metergate_support::clock::unix_ms;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Hub;
use crate::blocking;
use crate::config::Grant;
use crate::failures::{Problem, problems};
use crate::kafka::Role;
use crate::metrics::METRICS;
use crate::refusal::Refusal;

/// It is 200 as long as the process runs, since a restart mends none of its problems.
pub(super) async fn live() -> Json<Value> {
    body(true, &problems())
}

pub(super) async fn ready() -> impl IntoResponse {
    let problems = problems();
    let is_storing = problems.iter().all(|it| it.part != Role::Persistence.name());
    (
        if is_storing { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
        body(is_storing, &problems),
    )
}

fn body(ok: bool, problems: &[Problem]) -> Json<Value> {
    Json(if problems.is_empty() {
        json!({ "ok": ok })
    } else {
        json!({ "ok": ok, "problems": problems })
    })
}

pub(super) async fn metrics(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
) -> Result<impl IntoResponse, Refusal> {
    static RENDERING: Mutex<()> = Mutex::new(());
    // The counts are of all tenants together.
    if grant.tenant.is_some() {
        return Err(Refusal::Forbidden);
    }
    let text = blocking(move || {
        let (gateways, _alone) =
            (hub.parts.overviews(None, unix_ms()).unwrap_or_default(), RENDERING.lock());
        let gauges =
            [&METRICS.gateway_stored_seq, &METRICS.gateway_missing, &METRICS.gateway_dead_letters];
        gauges.into_iter().chain([&METRICS.gateway_state]).for_each(|it| it.reset());
        for it in gateways {
            METRICS
                .gateway_state
                .with_label_values(&[&*it.tenant_id, &it.gateway_id, it.state.name()])
                .set(1);
            let values = [
                it.completeness.stored_seq.unwrap_or(0),
                it.completeness.missing,
                it.dead_letters as u64,
            ];
            for (gauge, value) in gauges.into_iter().zip(values) {
                gauge
                    .with_label_values(&[&it.tenant_id, &it.gateway_id])
                    .set(value.try_into().unwrap_or(i64::MAX));
            }
        }
        METRICS.problems.set(problems().len() as i64);
        Ok(METRICS.render())
    });
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.await.map_err(Refusal::catalog)?))
}
