//! InfluxQL for a range, and its answer as rows and readings.

use std::collections::BTreeMap;

use anyhow::Context;
use metergate_telemetry::{Number, Value};
use metergate_text::text;
use serde_json::value::{RawValue, to_raw_value};

use super::client::{Cells, Series};
use super::fields::{Fields, TAKEN_NAMES, candidates};
use super::lines::{BACKSLASH, FROZEN_SLOT, measurement, name_tag};
use crate::record::{Head, Point, Reading};
use crate::store::{Range, Row, Space, Table, json};

const FROZEN_NAMES: &str = "/^(day_end|month_end|curve)_/";

pub(super) fn select(table: Table, range: Range<'_>, columns: &str) -> String {
    let (measurement, conditions) = (measurement(table), conditions(table, range));
    match table {
        Table::Notes => {
            format!("SELECT last(body) AS body FROM {measurement} WHERE {conditions} GROUP BY *")
        }
        _ => {
            format!("SELECT {columns} FROM {measurement} WHERE {conditions}{}", range.order("time"))
        }
    }
}

pub(super) fn conditions(table: Table, range: Range<'_>) -> String {
    let mut conditions = format!("tenantId = {}", literal(range.tenant));
    for (tag, wanted) in [("deviceId", range.devices), (name_tag(table), range.names)] {
        if !wanted.is_empty() {
            let alternatives =
                Vec::from_iter(wanted.iter().map(|it| format!("\"{tag}\" = {}", literal(it))));
            conditions += &format!(" AND ({})", alternatives.join(" OR "));
        }
    }
    match table {
        Table::Polls => conditions += &format!(" AND point !~ {FROZEN_NAMES}"),
        Table::Frozen => conditions += &format!(" AND point =~ {FROZEN_NAMES}"),
        _ => {}
    }
    format!(
        "{conditions} AND time >= {} AND time < {}",
        range.from * 1_000_000,
        range.to * 1_000_000
    )
}

pub(super) fn literal(id: &str) -> String {
    format!("'{}'", id.replace('\\', BACKSLASH).replace('\'', "\\'").replace('\n', "\\n"))
}

pub(super) fn rows(table: Table, tenant: &str, found: &[Series]) -> anyhow::Result<Vec<Row>> {
    let row = |cells: Cells<'_>| {
        let (ts, slot) = cells.time()?;
        let body = match table {
            Table::Events | Table::Gaps => {
                let detail = cells.text("detail").map(RawValue::from_string).transpose()?;
                let mut fields = BTreeMap::from_iter(cells.0.iter().map(|(name, it)| (*name, *it)));
                let (source_ts, event) = (to_raw_value(&ts)?, to_raw_value(&cells.tag("event"))?);
                fields.entry("event").and_modify(|it| *it = &event);
                fields.extend(
                    detail
                        .as_deref()
                        .map(|it| ("detail", it))
                        .into_iter()
                        .chain([("sourceTs", &*source_ts)]),
                );
                fields.retain(|name, _| !["time", "tenantId", "deviceId"].contains(name));
                json(&fields)
            }
            _ => cells
                .text("body")
                .context(text!("InfluxDB gives a row with no body", "InfluxDB 返回的行没有内容"))?,
        };
        let (device, name) = (
            cells.tag("deviceId").unwrap_or_default(),
            cells.tag(name_tag(table)).unwrap_or_default(),
        );
        let (ts, slot) =
            if table == Table::Notes { (Space::Hub.note("", "", &()).ts, 0) } else { (ts, slot) };
        Ok(Row { tenant: tenant.to_owned(), device, name, ts, slot, body, number: None })
    };
    found.iter().flat_map(Series::rows).map(row).collect()
}

pub(super) fn readings(
    tenant: &str,
    found: &[Series],
    fields: &Fields,
) -> anyhow::Result<Vec<Reading>> {
    let reading = |cells: Cells<'_>| {
        let ((ts, slot), name) = (
            cells.time()?,
            cells.tag("point").context(text!(
                "InfluxDB gives a sample with no point",
                "InfluxDB 返回的样本没有点位名"
            ))?,
        );
        let source_ts = to_raw_value(&ts)?;
        let common =
            cells.0.iter().filter(|it| TAKEN_NAMES.contains(it.0)).map(|(name, it)| (*name, *it));
        let mut head: Head = serde_json::from_str(&json(&BTreeMap::from_iter(
            common.chain([("sourceTs", &*source_ts)]),
        )))?;
        (head.tenant_id, head.device_id) =
            (tenant.to_owned(), cells.tag("deviceId").unwrap_or_default());
        if slot == FROZEN_SLOT {
            forget_fillers(&mut head);
        }
        let stored =
            candidates(&name).into_iter().find_map(|field| Some((*cells.0.get(&*field)?, field)));
        let (raw, field) = stored.with_context(|| {
            text!(
                "InfluxDB gives a sample of {name:?} with no value",
                "InfluxDB 返回的 {name:?} 样本没有值"
            )
        })?;
        let value = match cells.text("exact").and_then(|it| it.parse().ok()) {
            Some(exact) => Value::Number(exact),
            None => match serde_json::from_str(raw.get())? {
                // InfluxDB 3 writes 5 as 5.0.
                Value::Number(number) => Value::Number(number.plain()),
                other => other,
            },
        };
        let unit = cells.text("unit").filter(|it| !it.is_empty()).map(Into::into);
        Ok(Reading {
            head: head.into(),
            points: vec![Point { is_long: fields.is_long(&field), name, value, unit }],
        })
    };
    found.iter().flat_map(Series::rows).map(reading).collect()
}

/// A frozen row has every field, so that it replaces the row before it whole.
fn forget_fillers(head: &mut Head) {
    for text in [&mut head.meter_id, &mut head.clock, &mut head.time_from] {
        text.take_if(|it| it.is_empty());
    }
    for ratio in [&mut head.ct, &mut head.pt] {
        ratio.take_if(|it| it.normalized() == Number::integer(1));
    }
    for ts in [&mut head.read_ts, &mut head.ingest_ts] {
        ts.take_if(|it| *it == 0);
    }
}
