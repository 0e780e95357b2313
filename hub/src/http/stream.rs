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

use super::shares::Share;
use super::tickets::Limits;
use super::{Hub, Routes};
use crate::config::Grant;
use crate::metrics::METRICS;
use crate::realtime::DeviceKey;
use crate::refusal::Refusal;

/// An empty set lets all pass. It counts as an open stream for as long as it lives.
struct Filter {
    tenant: Option<String>,
    devices: HashSet<String>,
    points: HashSet<String>,
    _share: Share,
}

impl Filter {
    fn new(
        hub: &Routes,
        grant: &Grant,
        ticket: Option<Limits>,
        query: Vec<(String, String)>,
    ) -> Result<Self, Refusal> {
        let (mut tenant, mut devices, mut points) = (None, HashSet::new(), HashSet::new());
        for (name, value) in query.into_iter().filter(|(_, value)| !value.is_empty()) {
            match &*name {
                "tenantId" if tenant.is_none() => tenant = Some(value),
                "ticket" => {}
                "deviceId" => drop(devices.insert(value)),
                "pointCode" => drop(points.insert(value)),
                _ => {
                    let known =
                        "one `tenantId`, and `deviceId` and `pointCode` as often as need be";
                    return Err(Refusal::invalid(format!("it has {name:?}, and takes {known}")));
                }
            }
        }
        let mut tenant = grant.scope(tenant)?;
        if let Some(ticket) = ticket {
            let is_other_tenant = tenant
                .as_ref()
                .zip(ticket.tenant.as_ref())
                .is_some_and(|(asked, its)| asked != its);
            if is_other_tenant
                || (!ticket.devices.is_empty()
                    && devices.iter().any(|it| !ticket.devices.contains(it)))
            {
                return Err(Refusal::Forbidden);
            }
            tenant = tenant.or(ticket.tenant);
            if devices.is_empty() {
                devices.extend(ticket.devices);
            }
        }
        let share = hub.streams.take(grant).ok_or(Refusal::TooManyStreams)?;
        METRICS.streams.inc();
        Ok(Self { tenant, devices, points, _share: share })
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
    ticket: Option<Extension<Limits>>,
    query: Result<Query<Vec<(String, String)>>, QueryRejection>,
) -> Result<impl IntoResponse, Refusal> {
    let filter = Arc::new(Filter::new(
        &hub,
        &grant,
        ticket.map(|it| it.0),
        query.map_err(Refusal::invalid)?.0,
    )?);
    let (mut changes, live_table, stop) =
        (hub.parts.live_table.changes(), hub.parts.live_table.clone(), hub.parts.stop.clone());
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
