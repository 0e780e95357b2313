//! `GET /v1/session`: what a token may see and do, and the timezones of its gateways.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{RawQuery, State};
use axum::{Extension, Json};
use metergate_support::clock::unix_ms;
use serde::Serialize;

use super::Hub;
use super::asked::Asked;
use crate::blocking;
use crate::config::Grant;
use crate::refusal::Refusal;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Session {
    name: Option<String>,
    /// If the token is limited to one.
    tenant_id: Option<String>,
    read_only: bool,
    control: bool,
    fleet: bool,
    tenants: BTreeSet<String>,
    /// That of most of its gateways.
    timezone: String,
    /// Of the others, by `tenant:gateway`.
    other_timezones: BTreeMap<String, String>,
    /// By tenant, the latest of its gateways'.
    billing_days: BTreeMap<String, i8>,
    relays_commands: bool,
    replays: bool,
    version: &'static str,
    /// Now, by the hub's clock.
    ts: i64,
}

pub(super) async fn get(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Json<Session>, Refusal> {
    Asked::new(query).end()?;
    let tenant_id = grant.scope(None)?;
    let session = blocking(move || {
        let directory = &hub.parts.directory;
        let gateways = directory.gateways(tenant_id.as_deref())?;
        let mut zones = BTreeMap::<_, Vec<_>>::new();
        let mut billing_days = BTreeMap::new();
        for key in &gateways {
            let day = billing_days.entry(key.0.clone()).or_insert(1);
            *day = directory.billing_day(key).max(*day);
            let zone = directory.gateway_timezone(key);
            zones.entry(zone.iana_name().unwrap_or("UTC").to_owned()).or_default().push(key);
        }
        let usual = || directory.usual_timezone.iana_name().unwrap_or("UTC").to_owned();
        let timezone =
            zones.iter().max_by_key(|it| it.1.len()).map_or_else(usual, |it| it.0.clone());
        zones.remove(&timezone);
        let others = zones.iter().flat_map(|(zone, keys)| {
            keys.iter().map(move |(tenant, id)| (format!("{tenant}:{id}"), zone.clone()))
        });
        Ok(Session {
            name: grant.name.as_deref().map(str::to_owned),
            read_only: grant.read_only,
            control: grant.control,
            fleet: grant.fleet,
            tenants: gateways.iter().map(|it| it.0.clone()).chain(tenant_id.clone()).collect(),
            other_timezones: others.collect(),
            billing_days,
            timezone,
            tenant_id,
            relays_commands: hub.command_relay.is_some(),
            replays: hub.parts.config.history.replay_enabled,
            version: env!("CARGO_PKG_VERSION"),
            ts: unix_ms(),
        })
    });
    session.await.map(Json).map_err(Refusal::catalog)
}
