//! `GET /v1/history` and `GET /v1/events`.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{RawQuery, State};
use axum::response::Response;
use metergate_consumption::total_of;
use metergate_telemetry::Value;
use metergate_telemetry::points::is_frozen;
use metergate_text::text;
use serde::Serialize;

use super::asked::{Asked, Time};
use super::{Hub, newest_events, page, tenant_of};
use crate::closings::Role;
use crate::config::Grant;
use crate::parts::Parts;
use crate::record::{Event, Head, Reading, VOID};
use crate::refusal::Refusal;
use crate::store::{END_OF_TIME, Page, Range, Row, Store, Table};

const DEFAULT_LIMIT: usize = 1000;
const MAX_NAMES: usize = 100;
/// Whose events one answer can merge.
const MAX_TENANTS: usize = 100;
/// Of the store, for one answer. A rare point among many polls then takes several answers.
const MAX_READS: usize = 50;
const ROWS_A_READ: std::ops::RangeInclusive<usize> = 200..=2000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sample {
    pub(super) point: String,
    pub(super) value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unit: Option<Arc<str>>,
    #[serde(flatten)]
    pub(super) head: Arc<Head>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedEvent {
    tenant_id: String,
    device_id: String,
    #[serde(flatten)]
    event: Event,
    #[serde(flatten)]
    pub(super) head: Head,
}

struct Selection {
    tenant: Option<String>,
    device: Option<String>,
    names: Vec<String>,
    times: [Option<Time>; 2],
    /// A time, and how many of its items have been given.
    cursor: Option<(i64, usize)>,
    limit: usize,
}

pub(super) async fn samples(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let selection = Selection::new(&grant, Asked::new(query), "point")?;
    if selection.device.is_none() {
        return Err(Refusal::bad(text!("it needs a `deviceId`", "缺少 `deviceId`")));
    }
    hub.query(&grant, move |parts| {
        selection.answer(parts, "samples", read_samples, |it| it.head.source_ts)
    })
    .await
}

pub(super) async fn events(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    let is_newest_first = asked.is("order", "newest")?;
    let selection = Selection::new(&grant, asked, "event")?;
    hub.query(&grant, move |parts| match is_newest_first {
        true => selection.newest_events(parts),
        false => selection.answer(parts, "events", read_events, |it| it.head.source_ts),
    })
    .await
}

impl Selection {
    fn new(grant: &Grant, mut asked: Asked, name: &str) -> Result<Self, Refusal> {
        let cursor = |text: &str| {
            text.split_once(':').and_then(|(ts, skip)| {
                ts.parse().ok().zip(skip.parse::<u32>().ok().map(|it| it as usize))
            })
        };
        let selection = Self {
            tenant: grant.scope(asked.id("tenantId")?)?,
            device: asked.id("deviceId")?,
            names: asked.ids(name, MAX_NAMES)?,
            times: [asked.time("from")?, asked.time("to")?],
            cursor: asked.cursor(cursor)?,
            limit: asked.limit()?.unwrap_or(DEFAULT_LIMIT),
        };
        asked.end().map(|()| selection)
    }

    fn period(&self, parts: &Parts, tenant: &str) -> Result<(i64, i64), Refusal> {
        let device = self.device.as_ref().map(|id| parts.directory.device(tenant, id));
        let device = device.transpose().map_err(Refusal::catalog)?.flatten();
        let timezone = device
            .map_or_else(|| parts.directory.timezone(tenant), |it| Ok(it.timezone))
            .map_err(Refusal::catalog)?;
        let [from, to] = self.times.map(|it| it.map(|it| it.at(&timezone)));
        let (from, to) = (from.unwrap_or(0), to.unwrap_or(END_OF_TIME));
        if from > to {
            Err(Refusal::bad(text!("`from` is after `to`", "`from` 晚于 `to`")))
        } else {
            Ok((from, to))
        }
    }

    /// With no tenant or device named, they are those of every tenant.
    fn newest_events(self, parts: &Parts) -> Result<Response, Refusal> {
        let tenants = match (&self.tenant, &self.device) {
            (None, None) => Vec::from_iter(parts.directory.tenants().map_err(Refusal::catalog)?),
            _ => vec![tenant_of(parts, self.tenant.clone(), self.device.as_deref())?],
        };
        if tenants.len() > MAX_TENANTS {
            return Err(Refusal::SeveralTenants);
        }
        let (from, to) = self.period(parts, tenants.first().map_or("", |it| it))?;
        let ranges = Vec::from_iter(tenants.iter().map(|tenant| Range {
            names: &self.names,
            ..Range::of(tenant, self.device.as_slice()).between(from, to)
        }));
        let found = newest_events::read(&parts.store, &ranges, self.cursor, self.limit);
        let (events, next) = found.map_err(Refusal::store)?;
        Ok(page("events", &events, next.map(|(ts, skip)| format!("{ts}:{skip}"))))
    }

    fn answer<T: Serialize>(
        self,
        parts: &Parts,
        key: &str,
        read: fn(&Store, Range<'_>) -> anyhow::Result<Page<T>>,
        ts: fn(&T) -> i64,
    ) -> Result<Response, Refusal> {
        let tenant = tenant_of(parts, self.tenant.clone(), self.device.as_deref())?;
        let (from, to) = self.period(parts, &tenant)?;
        let (from, skip) = self.cursor.filter(|it| it.0 >= from).unwrap_or((from, 0));
        let (mut items, mut next) = (Vec::new(), Some(from));
        for _ in 0..MAX_READS {
            let Some(from) = next.filter(|it| *it < to && items.len() <= skip + self.limit) else {
                break;
            };
            let limit = Some((self.limit + 2).clamp(*ROWS_A_READ.start(), *ROWS_A_READ.end()));
            let range = Range {
                names: &self.names,
                limit,
                ..Range::of(&tenant, self.device.as_slice()).between(from, to)
            };
            let found = read(&parts.store, range).map_err(Refusal::store)?;
            items.extend(found.items);
            next = found.next;
        }
        let skip = skip.min(items.partition_point(|it| ts(it) == from));
        let end = items.len().min(skip + self.limit);
        let cursor = match items.get(end).map(ts) {
            Some(at) => Some((at, end - items.partition_point(|it| ts(it) < at))),
            None => next.filter(|it| *it < to).map(|it| (it, 0)),
        };
        Ok(page(key, &items[skip..end], cursor.map(|(ts, skip)| format!("{ts}:{skip}"))))
    }
}

pub(super) fn read_samples(store: &Store, range: Range<'_>) -> anyhow::Result<Page<Sample>> {
    let wants = |is_its: fn(&str) -> bool| {
        range.names.is_empty() || range.names.iter().any(|it| is_its(it))
    };
    let mut pages = Vec::new();
    if wants(|it| !is_frozen(it)) {
        pages.push(store.samples(Table::Polls, range)?);
    }
    if wants(is_frozen) {
        pages.push(store.samples(Table::Frozen, range)?);
    }
    if wants(|it| total_of(it).is_some()) {
        let Page { items, next } = store
            .page(Table::Closings, Range { names: &[Role::Kept.name().to_owned()], ..range })?;
        pages.push(Page {
            items: items.into_iter().map(Row::into_reading).collect::<Result<_, _>>()?,
            next,
        });
    }
    let next = pages.iter().filter_map(|it| it.next).min();
    let readings = pages
        .into_iter()
        .flat_map(|it| it.items)
        .filter(|it| next.is_none_or(|next| it.head.source_ts < next));
    let mut items = Vec::from_iter(readings.flat_map(|Reading { head, points }| {
        let wanted = points
            .into_iter()
            .filter(move |it| range.names.is_empty() || range.names.contains(&it.name));
        wanted.map(move |it| Sample {
            point: it.name,
            value: it.value,
            unit: it.unit,
            head: head.clone(),
        })
    }));
    fn order(it: &Sample) -> impl Ord {
        (it.head.source_ts, &it.point, it.head.ingest_ts, it.head.seq, &it.head.run_id)
    }
    items.sort_by(|a, b| order(a).cmp(&order(b)));
    items.dedup_by(|a, b| {
        (a.head.source_ts, &a.point) == (b.head.source_ts, &b.point)
            && a.head.is_same_record(&b.head)
    });
    Ok(Page { items, next })
}

pub(super) fn read_events(store: &Store, range: Range<'_>) -> anyhow::Result<Page<ListedEvent>> {
    let Page { items, next } = store.page(Table::Events, range)?;
    let mut records =
        items.into_iter().map(Row::into_record::<Event>).collect::<Result<Vec<_>, _>>()?;
    records.retain(|it| !it.0.has_clock(VOID));
    records.sort_by_key(|it| (it.0.source_ts, it.0.seq));
    Ok(Page {
        items: records
            .into_iter()
            .map(|(head, event)| ListedEvent {
                tenant_id: head.tenant_id.clone(),
                device_id: head.device_id.clone(),
                event,
                head,
            })
            .collect(),
        next,
    })
}
