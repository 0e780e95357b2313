//! `GET /v1/stream`: every device's latest values, and then what changes.
//!
//! Nothing is queued for a client. It is sent what is newest whenever it is ready for more.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use metergate_core::terminal::{Edition, Terminal};
use metergate_telemetry::{Number, Value, points};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::api::AgentHandle;

const PAUSE: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Update {
    tenant_id: String,
    pub(crate) device_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ct: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pt: Option<Value>,
    pub(crate) points: Vec<LivePoint>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LivePoint {
    pub(crate) point_code: String,
    pub(crate) value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<String>,
    pub(crate) source_ts: i64,
}

pub(super) fn stream(agent: Arc<AgentHandle>, device_id: Option<String>) -> Response {
    let running = agent.terminals();
    let rounds = stream::unfold(None, move |seen: Option<Edition>| {
        let (agent, device_id, terminals) = (agent.clone(), device_id.clone(), running.clone());
        async move {
            if seen.is_some() {
                sleep(PAUSE).await;
            }
            // The client comes back for a new snapshot, without what a reload has taken away.
            if !Arc::ptr_eq(&terminals, &agent.terminals()) {
                return None;
            }
            let now = Edition::now();
            let count = if seen == Some(now) { 0 } else { terminals.len() };
            let updates = (0..count).flat_map(move |at| {
                let tenant = &agent.command_service.gateway().tenant;
                updates(&terminals[at], tenant, device_id.as_deref(), seen.unwrap_or_default())
            });
            Some((stream::iter(updates), Some(now)))
        }
    });
    let event = |it| Ok::<_, Infallible>(Event::default().json_data(it).unwrap_or_default());
    Sse::new(rounds.flatten().map(event)).keep_alive(KeepAlive::default()).into_response()
}

fn updates(terminal: &Terminal, tenant: &str, only: Option<&str>, seen: Edition) -> Vec<Update> {
    let devices = terminal.shadow.devices().iter().enumerate();
    let wanted = devices.filter(|(_, device)| only.is_none_or(|id| id == device.id()));
    let updates = wanted.filter_map(|(index, device)| {
        let samples = terminal.shadow.latest(index, seen).into_iter();
        let points = samples.map(|(name, sample)| LivePoint {
            unit: terminal.capabilities.unit(index, &name).or_else(|| points::unit(&name)),
            point_code: name,
            value: sample.value,
            source_ts: sample.source_ts,
        });
        let (points, ratio) = (Vec::from_iter(points), |it: Option<Number>| it.map(Value::Number));
        let [ct, pt] = device.point.present_ratios().map(ratio);
        (!points.is_empty()).then(|| Update {
            tenant_id: tenant.to_owned(),
            device_id: device.id().to_owned(),
            ct,
            pt,
            points,
        })
    });
    updates.collect()
}
