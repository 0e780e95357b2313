//! `GET /v1/stream`: every wanted device's live values, and then what changes.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};

use super::Hub;
use crate::config::Grant;
use crate::metrics::METRICS;
use crate::realtime::DeviceKey;
use crate::refusal::Refusal;

const MAX_STREAMS: i64 = 1000;

/// An empty set lets all pass. It counts as an open stream for as long as it lives.
struct Filter {
    tenant: Option<String>,
    devices: HashSet<String>,
    points: HashSet<String>,
}

impl Filter {
    fn new(grant: &Grant, query: Vec<(String, String)>) -> Result<Self, Refusal> {
        let (mut tenant, mut devices, mut points) = (None, HashSet::new(), HashSet::new());
        for (name, value) in query.into_iter().filter(|(_, value)| !value.is_empty()) {
            match &*name {
                "tenantId" if tenant.is_none() => tenant = Some(value),
                "deviceId" => drop(devices.insert(value)),
                "pointCode" => drop(points.insert(value)),
                _ => {
                    let known =
                        "one `tenantId`, and `deviceId` and `pointCode` as often as need be";
                    return Err(Refusal::invalid(format!("it has {name:?}, and takes {known}")));
                }
            }
        }
        let tenant = grant.scope(tenant)?;
        METRICS.streams.inc();
        let filter = Self { tenant, devices, points };
        if METRICS.streams.get() > MAX_STREAMS { Err(Refusal::TooManyStreams) } else { Ok(filter) }
    }

    fn has_device(&self, (tenant, device): &DeviceKey) -> bool {
        self.tenant.as_ref().is_none_or(|only| only == tenant)
            && (self.devices.is_empty() || self.devices.contains(device))
    }

    fn has_point(&self, point: &str) -> bool {
        self.points.is_empty() || self.points.contains(point)
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        METRICS.streams.dec();
    }
}

pub(super) async fn open(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    query: Result<Query<Vec<(String, String)>>, QueryRejection>,
) -> Result<impl IntoResponse, Refusal> {
    let filter = Arc::new(Filter::new(&grant, query.map_err(Refusal::invalid)?.0)?);
    let (mut changes, live_table, stop) =
        (hub.live_table.changes(), hub.live_table.clone(), hub.stop.clone());
    changes.mark_changed();
    let rounds = stream::unfold((changes, 0), move |(mut changes, seen)| {
        let (live_table, filter) = (live_table.clone(), filter.clone());
        async move {
            changes.changed().await.ok()?;
            let (devices, edition) = live_table.changed_after(seen, |key| filter.has_device(key));
            // A device's values are read only when the client is ready for them.
            let lines = devices
                .into_iter()
                .flat_map(move |key| live_table.lines(&key, seen, |point| filter.has_point(point)));
            Some((stream::iter(lines), (changes, edition)))
        }
    });
    let events = rounds.flatten().map(|line| Ok::<_, Infallible>(Event::default().data(line)));
    let events = events.take_until(async move { stop.requested().await });
    // nginx would otherwise hold the events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())))
}
