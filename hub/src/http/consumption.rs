//! `GET /v1/consumption` and `GET /v1/consumption/totals`.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io::{ErrorKind, Write};

use axum::extract::{RawQuery, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use metergate_consumption::{Format, Output, Period, StepSize};
use metergate_sheet::FileKind;
use metergate_text::{Language, text};

use super::asked::{Asked, Time};
use super::devices::MAX_NAMED_DEVICES;
use super::{Hub, tenant_of};
use crate::billing::{Subject, report, totals};
use crate::config::Grant;
use crate::directory::Described;
use crate::parts::Parts;
use crate::refusal::Refusal;
use crate::store::json;

/// Of devices times steps, and of devices times days. A page ends there, and a file is refused.
const MAX_DEVICE_STEPS: usize = 100_000;
const MAX_DEVICE_DAYS: usize = 4_000_000;

/// With the sub-meters of those that are shown, it may come to this many times more.
const SUB_METER_FACTOR: usize = 4;
const MAX_BODY_BYTES: usize = 128 << 20;

/// How many points a device has is not known beforehand.
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() > MAX_BODY_BYTES {
            Err(ErrorKind::FileTooLarge.into())
        } else {
            self.0.write(bytes)
        }
    }
    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn too_much() -> Refusal {
    Refusal::bad(text!(
        "its answer would be too large: give a lower `limit`, a longer `step` or a shorter period",
        "结果过大，请减小 `limit`、加大 `step` 或缩短时段"
    ))
}

enum When {
    Month(String),
    Between(Time, Time),
}

struct Request {
    tenant: Option<String>,
    devices: Vec<String>,
    group: Option<String>,
    when: When,
    step: Option<StepSize>,
    file: Option<FileKind>,
    language: Language,
    /// The id of the page's first device.
    cursor: Option<String>,
    limit: Option<usize>,
}

pub(super) async fn get(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    fn among<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Option<T> {
        |text| choices.iter().find(|it| it.0 == text).map(|it| it.1)
    }
    let formats = [("json", None), ("csv", Some(FileKind::Csv)), ("xlsx", Some(FileKind::Xlsx))];
    let request = Request {
        tenant: grant.scope(asked.id("tenantId")?)?,
        devices: asked.ids("deviceId", MAX_NAMED_DEVICES)?,
        group: asked.one("group")?,
        when: When::asked(&mut asked)?,
        step: asked.parsed(
            "step",
            text!("day or month", " `day` 或 `month`"),
            among(&[("day", StepSize::Day), ("month", StepSize::Month)]),
        )?,
        file: asked
            .parsed(
                "format",
                text!("json, csv or xlsx", " `json`、`csv` 或 `xlsx`"),
                among(&formats),
            )?
            .flatten(),
        language: asked
            .parsed(
                "lang",
                text!("en or zh", " `en` 或 `zh`"),
                among(&[("en", Language::English), ("zh", Language::Chinese)]),
            )?
            .unwrap_or_default(),
        cursor: asked.id("cursor")?,
        limit: asked.limit()?,
    };
    asked.end()?;
    hub.query(&grant, move |parts| request.answer(parts)).await
}

pub(super) async fn by_group(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    let request = Request {
        tenant: grant.scope(asked.id("tenantId")?)?,
        devices: Vec::new(),
        group: asked.one("group")?,
        when: When::asked(&mut asked)?,
        step: None,
        file: None,
        language: Language::default(),
        cursor: None,
        limit: None,
    };
    asked.end()?;
    hub.query(&grant, move |parts| request.sum(parts)).await
}

impl When {
    fn asked(asked: &mut Asked) -> Result<Self, Refusal> {
        match (asked.one("month")?, asked.time("from")?, asked.time("to")?) {
            (Some(month), None, None) => Ok(Self::Month(month)),
            (None, Some(from), Some(to)) => Ok(Self::Between(from, to)),
            _ => Err(Refusal::bad(text!(
                "it needs `from` and `to`, or `month`",
                "需要 `from` 和 `to`，或者 `month`"
            ))),
        }
    }
}

impl Request {
    fn sum(self, parts: &Parts) -> Result<Response, Refusal> {
        let tenant = tenant_of(parts, self.tenant.clone(), None)?;
        let all = parts.directory.devices(&tenant).map_err(Refusal::catalog)?;
        let (bounds, chosen) = (self.calendars(&all)?, HashSet::<_>::from_iter(self.choose(&all)?));
        if chosen.len() > most_devices(&bounds) {
            return Err(Refusal::bad(text!(
                "it would sum too much: give a `group` or a shorter period",
                "需要汇总的数据过多，请选择分组（`group`）或缩短时段"
            )));
        }
        let devices = all.iter().filter(|it| chosen.contains(&*it.billing.id));
        let subjects = Vec::from_iter(devices.map(|device| Subject {
            device,
            bounds: &bounds[&calendar(device)],
            is_shown: true,
        }));
        let totals = totals(&parts.store, &subjects, &all, self.group.as_ref());
        Ok(Json(totals.map_err(Refusal::store)?).into_response())
    }

    fn answer(self, parts: &Parts) -> Result<Response, Refusal> {
        let tenant = tenant_of(parts, self.tenant.clone(), self.devices.first().map(|it| &**it))?;
        let all = parts.directory.devices(&tenant).map_err(Refusal::catalog)?;
        let (bounds, chosen) = (self.calendars(&all)?, self.choose(&all)?);
        let most = most_devices(&bounds);
        let limit = self.limit.map_or(most, |it| it.min(most));
        let next = chosen.get(limit);
        if self.file.is_some() && next.is_some() {
            return Err(Refusal::bad(text!(
                "a file has {limit} devices at most for this period and step: give a `group`, or ask for less",
                "按此时段和步长，一个文件最多容纳 {limit} 台设备，请选择分组（`group`）或缩小范围"
            )));
        }
        let shown = HashSet::<&str>::from_iter(chosen.iter().take(limit).copied());
        let subjects = Vec::from_iter(all.iter().filter_map(|device| {
            let is_shown = shown.contains(&*device.billing.id);
            let is_needed =
                is_shown || device.billing.parent.as_deref().is_some_and(|it| shown.contains(it));
            is_needed.then(|| Subject { device, bounds: &bounds[&calendar(device)], is_shown })
        }));
        if subjects.len() > SUB_METER_FACTOR * most {
            return Err(too_much());
        }
        let mut body = Bounded(Vec::new());
        let output = Output::new(
            &mut body,
            self.file.map_or(Format::Json, Format::File),
            self.language,
            TimeZone::UTC,
        );
        let outcome = output.and_then(|output| report(&parts.store, &subjects, output));
        let Bounded(mut body) = body;
        outcome.map_err(|error| {
            if body.len() > MAX_BODY_BYTES { too_much() } else { Refusal::store(error) }
        })?;
        let (media, name) = match self.file {
            Some(FileKind::Csv) => {
                ("text/csv; charset=utf-8", "attachment; filename=\"consumption.csv\"")
            }
            Some(FileKind::Xlsx) => (
                "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
                "attachment; filename=\"consumption.xlsx\"",
            ),
            None => ("application/json", "inline"),
        };
        if let Some(next) = next {
            body.truncate(body.trim_ascii_end().len() - 1);
            body.extend(format!(r#","more":true,"next":{}}}"#, json(next)).into_bytes());
        }
        Ok(([(CONTENT_TYPE, media), (CONTENT_DISPOSITION, name)], body).into_response())
    }

    fn calendars<'a>(&self, all: &'a [Described]) -> Result<Calendars<'a>, Refusal> {
        let mut bounds = HashMap::new();
        // Also for a tenant with no devices, a bad period is refused.
        self.bounds(&TimeZone::UTC, 1)?;
        for device in all {
            if let Entry::Vacant(it) = bounds.entry(calendar(device)) {
                it.insert(self.bounds(&device.timezone, device.billing_day)?);
            }
        }
        Ok(bounds)
    }

    /// The ids from the cursor on.
    fn choose<'a>(&self, all: &'a [Described]) -> Result<Vec<&'a str>, Refusal> {
        if self.devices.iter().any(|id| all.binary_search_by_key(&id, |it| &it.billing.id).is_err())
        {
            return Err(Refusal::UnknownDevice);
        }
        let is_in_group =
            |device: &&Described| self.group.as_ref().is_none_or(|it| device.groups.contains(it));
        if self.group.is_some() && !all.iter().any(|it| is_in_group(&it)) {
            return Err(Refusal::bad(text!(
                "no device is in that `group`",
                "该分组（`group`）中没有设备"
            )));
        }
        let ids = all
            .iter()
            .filter(is_in_group)
            .map(|it| &it.billing.id)
            .filter(|id| self.devices.is_empty() || self.devices.contains(id));
        Ok(ids.filter(|id| Some(*id) >= self.cursor.as_ref()).map(String::as_str).collect())
    }

    fn bounds(&self, timezone: &TimeZone, billing_day: i8) -> Result<Vec<i64>, Refusal> {
        let [from, to] = match &self.when {
            When::Month(month) => {
                return Ok(Period::of_month(month, billing_day).map_err(Refusal::bad)?.bounds(
                    self.step,
                    billing_day,
                    timezone,
                ));
            }
            When::Between(from, to) => [from, to].map(|it| it.at(timezone)),
        };
        let date = |ts: i64| {
            timezone.to_datetime(Timestamp::from_millisecond(ts).unwrap_or_default()).date()
        };
        let last = if from < to { date(to - 1).tomorrow().unwrap_or_default() } else { date(from) };
        let mut bounds = Period::new(date(from), last).map_err(Refusal::bad)?.bounds(
            self.step,
            billing_day,
            timezone,
        );
        bounds.retain(|it| (from + 1..to).contains(it));
        Ok([from].into_iter().chain(bounds).chain([to]).collect())
    }
}

/// The ends of the steps, by timezone and billing day.
type Calendars<'a> = HashMap<(Option<&'a str>, i8), Vec<i64>>;

fn most_devices(bounds: &Calendars<'_>) -> usize {
    let size = |it: &Vec<i64>| {
        (MAX_DEVICE_STEPS / (it.len() - 1))
            .min(MAX_DEVICE_DAYS / (1 + (it[it.len() - 1] - it[0]) as usize / 86_400_000))
    };
    bounds.values().map(size).min().unwrap_or(1)
}

fn calendar(device: &Described) -> (Option<&str>, i8) {
    (device.timezone.iana_name(), device.billing_day)
}
