//! `GET /v1/devices` and `GET /v1/groups`.

use std::collections::{BTreeMap, HashSet};

use axum::Extension;
use axum::extract::{RawQuery, State};
use axum::response::Response;
use metergate_support::clock::unix_ms;
use metergate_telemetry::Value;
use serde::Serialize;

use super::asked::Asked;
use super::{Hub, page};
use crate::config::Grant;
use crate::directory::{Described, ListedMeter};
use crate::parts::Parts;
use crate::refusal::Refusal;

const DEFAULT_LIMIT: usize = 1000;
const MISSED_REPORTS: i64 = 3;
const LEAST_SILENCE_MS: i64 = 2 * 3_600_000;
pub(super) const MAX_NAMED_DEVICES: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Device<'a> {
    tenant_id: &'a str,
    device_id: &'a str,
    gateway_id: &'a str,
    name: Option<&'a str>,
    groups: &'a [String],
    parent: Option<&'a str>,
    enabled: bool,
    protocol: Option<&'a str>,
    timezone: Option<&'a str>,
    silent_after_ms: i64,
    meters: &'a [ListedMeter],
    points: Vec<Point<'a>>,
    actions: &'a [String],
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Point<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'a str>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    interval_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wraps_at: Option<&'a Value>,
}

pub(super) async fn list(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    let (tenant, gateway, group) =
        (grant.scope(asked.id("tenantId")?)?, asked.id("gatewayId")?, asked.one("group")?);
    let (ids, limit) =
        (asked.ids("deviceId", MAX_NAMED_DEVICES)?, asked.limit()?.unwrap_or(DEFAULT_LIMIT));
    let (search, wants_silent) = (asked.search()?, asked.is("silent", "true")?);
    let cursor =
        asked.cursor(|it| it.split_once(':').map(|it| (it.0.to_owned(), it.1.to_owned())))?;
    let cursor = asked.end().map(|()| cursor.unwrap_or_default())?;
    let ids = HashSet::<_>::from_iter(ids);
    let answer = move |parts: &Parts| {
        let mut found = Vec::new();
        for tenant in parts
            .directory
            .tenants()?
            .iter()
            .filter(|it| **it >= cursor.0 && tenant.as_ref().is_none_or(|only| only == *it))
        {
            let is_wanted = |it: &Described| {
                gateway.as_ref().is_none_or(|id| *id == it.gateway)
                    && group.as_ref().is_none_or(|group| it.groups.contains(group))
                    && search.finds(it.names())
                    && (!wants_silent || is_silent(parts, it))
            };
            let first = if *tenant == cursor.0 { &*cursor.1 } else { "" };
            let has_id = |id: &str| id >= first && (ids.is_empty() || ids.contains(id));
            found.extend(
                parts.directory.some_devices(tenant, has_id)?.filter(is_wanted).take(limit + 1),
            );
            if found.len() > limit {
                break;
            }
        }
        let next = found.get(limit).map(|it| format!("{}:{}", it.tenant, it.billing.id));
        Ok(page("devices", &Vec::from_iter(found.iter().take(limit).map(Device::of)), next))
    };
    hub.query(&grant, move |parts| answer(parts).map_err(Refusal::catalog)).await
}

/// The hub knows how often a sleeper reports, but not how often any other device is read.
fn silent_after_ms(device: &Described) -> i64 {
    (MISSED_REPORTS * device.billing.report_interval_ms.unwrap_or(0)).max(LEAST_SILENCE_MS)
}

fn is_silent(parts: &Parts, device: &Described) -> bool {
    let newest = parts.live_table.newest_ts(&(device.tenant.clone(), device.billing.id.clone()));
    device.is_enabled && newest.is_none_or(|ts| unix_ms() - ts > silent_after_ms(device))
}

#[derive(Serialize)]
struct Group {
    name: String,
    devices: usize,
}

/// The groups of all tenants are counted together by name.
pub(super) async fn groups(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    let tenant = grant.scope(asked.id("tenantId")?)?;
    let (cursor, limit) = (asked.one("cursor")?, asked.limit()?.unwrap_or(DEFAULT_LIMIT));
    asked.end()?;
    let answer = move |parts: &Parts| {
        let mut counts = BTreeMap::<_, usize>::new();
        for tenant in tenant.map_or_else(|| parts.directory.tenants(), |it| Ok([it].into()))? {
            let devices = parts.directory.some_devices(&tenant, |_| true)?;
            for name in devices.filter(|it| it.is_enabled).flat_map(|it| it.groups) {
                *counts.entry(name).or_default() += 1;
            }
        }
        let rest = counts.split_off(&cursor.unwrap_or_default());
        let mut groups = rest.into_iter().map(|(name, devices)| Group { name, devices });
        let shown = Vec::from_iter(groups.by_ref().take(limit));
        Ok(page("groups", &shown, groups.next().map(|it| it.name)))
    };
    hub.query(&grant, move |parts| answer(parts).map_err(Refusal::catalog)).await
}

impl<'a> Device<'a> {
    fn of(device: &'a Described) -> Self {
        let listed = device.listing.as_ref().map(|it| &it.device);
        let mut points = BTreeMap::from_iter(
            device.rules.by_name.keys().map(|name| (name, Point { name, ..Point::default() })),
        );
        for it in listed.into_iter().flat_map(|it| &it.points) {
            points.insert(
                &it.name,
                Point {
                    name: &it.name,
                    unit: it.unit.as_deref(),
                    wraps_at: it.wraps_at.as_ref(),
                    ..Point::default()
                },
            );
        }
        let points = points.into_values().filter_map(|point| match device.rules.find(point.name) {
            Some(rule) => rule.is_enabled.then(|| Point {
                unit: rule.unit.as_deref().or(point.unit),
                kind: rule.kind.map(|it| it.name()),
                interval_ms: rule.interval_ms,
                ..point
            }),
            None => device.is_trusted.then_some(point),
        });
        let dated = device.dated.as_ref().and_then(|it| it.dated.as_ref()).map(|it| &it.1);
        Self {
            tenant_id: &device.tenant,
            device_id: &device.billing.id,
            gateway_id: &device.gateway,
            name: device.billing.name.as_deref(),
            groups: &device.groups,
            parent: device.billing.parent.as_deref(),
            enabled: device.is_enabled,
            protocol: listed.and_then(|it| it.protocol.as_deref()),
            timezone: device.timezone.iana_name(),
            silent_after_ms: silent_after_ms(device),
            meters: dated.or(listed.map(|it| &it.meters)).map_or(&[], Vec::as_slice),
            points: points.collect(),
            actions: listed.map_or(&[], |it| &it.actions),
        }
    }
}
