//! `GET /v1/live`: some devices' newest values, once.

use axum::Extension;
use axum::extract::{RawQuery, State};
use axum::response::Response;
use metergate_telemetry::{Number, Value};
use metergate_text::text;
use serde::Serialize;

use super::asked::Asked;
use super::ratio::ratio_of;
use super::{Hub, page};
use crate::blocking;
use crate::config::Grant;
use crate::realtime::Newest;
use crate::refusal::Refusal;

const MAX_DEVICES: usize = 200;
const MAX_POINTS: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Device {
    tenant_id: String,
    device_id: String,
    points: Vec<Point>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Point {
    point: String,
    value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
    source_ts: i64,
    /// These two are there if its transformers change the value.
    #[serde(skip_serializing_if = "Option::is_none")]
    ratio: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    primary: Option<Value>,
    /// It is electrical, and has no standard name to say which ratio applies.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    before_ratio: bool,
}

pub(super) async fn get(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    let tenant = grant.scope(asked.id("tenantId")?)?;
    let (mut ids, points) = (asked.ids("deviceId", MAX_DEVICES)?, asked.ids("point", MAX_POINTS)?);
    asked.end()?;
    if ids.is_empty() {
        return Err(Refusal::bad(text!("it needs a `deviceId`", "缺少 `deviceId`")));
    }
    ids.sort();
    ids.dedup();
    let devices = blocking(move || {
        let live_table = &hub.parts.live_table;
        let keys = match tenant {
            Some(tenant) => Vec::from_iter(ids.into_iter().map(|id| (tenant.clone(), id))),
            None => {
                let found = live_table.changed_after(0, |key| ids.binary_search(&key.1).is_ok());
                found.0.iter().map(|it| (**it).clone()).collect()
            }
        };
        let is_wanted = |name: &str| points.is_empty() || points.iter().any(|it| it == name);
        let devices = keys.into_iter().map(|key| Device {
            points: live_table.newest(&key, is_wanted).into_iter().map(Point::of).collect(),
            tenant_id: key.0,
            device_id: key.1,
        });
        Ok(Vec::from_iter(devices.filter(|it| !it.points.is_empty())))
    });
    Ok(page("devices", &devices.await.map_err(Refusal::catalog)?, None))
}

impl Point {
    fn of(Newest { point, value, unit, source_ts, ratios }: Newest) -> Self {
        let ratio = ratio_of(&point, unit.as_deref(), ratios);
        let factor = ratio.filter(|it| *it != Number::integer(1));
        let primary = value.number().zip(factor).and_then(|(it, factor)| it.checked_mul(factor));
        Self {
            ratio: factor.filter(|_| primary.is_some()).map(Value::Number),
            before_ratio: value.number().is_some()
                && (ratio.is_none() || (factor.is_some() && primary.is_none())),
            primary: primary.map(Value::Number),
            point,
            value,
            unit,
            source_ts,
        }
    }
}
