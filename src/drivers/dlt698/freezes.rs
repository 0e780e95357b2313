//! A meter's own daily and monthly freezes and its curve. Each row counts for the time that it gives itself.

use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::settings::Series;
use metergate_core::terminal::Fault;
use metergate_core::terminal::history::{FetchRequest, Fetched, Frozen, Source};
use metergate_dlt698::objects::{self, Named};
use metergate_dlt698::{Column, Data, Freeze, Interval, Oad, Query, Results, Rows, Store};
use metergate_telemetry::{Origin, points};

use super::client::{Reader, Wire, lack};
use super::config::Meter;

/// One series of one meter, as it is being fetched.
pub(super) struct Wanted<'a> {
    pub(super) context: &'a DriverContext,
    pub(super) meter: &'a Meter,
    pub(super) origin: Arc<Origin>,
    pub(super) request: FetchRequest,
}

pub(super) fn series(store: Store) -> Series {
    match store {
        Store::Day => Series::DayEnd,
        Store::Month => Series::MonthEnd,
        Store::Curve => Series::Curve,
    }
}

impl Wanted<'_> {
    pub(super) fn store(&self) -> Store {
        match self.request.series {
            Series::DayEnd => Store::Day,
            Series::MonthEnd => Store::Month,
            Series::Curve => Store::Curve,
        }
    }

    fn points(&self) -> impl Iterator<Item = &String> {
        let plans = self.meter.device.history.iter();
        plans.filter(|it| it.series == self.request.series).flat_map(|it| &it.points)
    }

    /// Each point's object, whole or only the point.
    pub(super) fn oads(&self, are_whole: bool) -> Vec<Oad> {
        let live = self.points().filter_map(|it| points::covering(it).find_map(objects::of_point));
        let mut oads = vec![Store::TIME];
        for (object, index) in live {
            let oad = Oad(object.oad.0 + u32::from(if are_whole { 0 } else { index }));
            oads.extend((!oads.contains(&oad)).then_some(oad));
        }
        oads
    }

    /// The instant after the last.
    pub(super) fn end(&self) -> DateTime {
        let FetchRequest { first, step, count, .. } = self.request;
        first.saturating_add((i64::from(step) * i64::from(count)).minutes())
    }

    /// `None` if it has no time, or none of the points. A freeze brings their tariffs with it.
    pub(super) fn frozen(&self, freeze: Freeze, read_time: Option<DateTime>) -> Option<Frozen> {
        let FetchRequest { series, step, .. } = self.request;
        let at = freeze.at.filter(|at| {
            series.slot_of(*at) % i64::from(step) == 0 && freeze.store == self.store()
        })?;
        let depth = if series == Series::Curve { 1 } else { 2 };
        let is_wanted = |name: &str| {
            points::covering(name).take(depth).any(|it| self.points().any(|point| point == it))
        };
        let values = Vec::from_iter(
            freeze.values.into_iter().filter(|it| it.1.is_some() && is_wanted(&it.0)),
        );
        (!values.is_empty()).then(|| self.of(at, Source::Store(read_time), values))
    }

    fn of(&self, at: DateTime, source: Source, values: Named) -> Frozen {
        let (FetchRequest { series, step, .. }, stamp) = (self.request, self.context.clock.now());
        Frozen { origin: self.origin.clone(), series, step: step.into(), at, source, stamp, values }
    }
}

impl<W: Wire> Reader<'_, W> {
    pub(super) async fn fetch(&mut self, wanted: &Wanted<'_>) -> Fetched {
        let mut fetched = match self.freezes(wanted).await {
            Ok(Some(frozen)) => Fetched { frozen, ..Fetched::default() },
            Ok(None) => self.stand_in(wanted).await,
            Err(fault) => Fetched { fault: Some(fault), ..Fetched::default() },
        };
        fetched.heard = self.heard;
        fetched
    }

    /// A poll stands in for the daily freeze of a meter that gives none.
    pub(super) async fn stand_in(&mut self, wanted: &Wanted<'_>) -> Fetched {
        let FetchRequest { series, first, is_fresh, .. } = wanted.request;
        let mut fetched = Fetched { has_no_store: series == Series::DayEnd, ..Fetched::default() };
        if fetched.has_no_store && is_fresh {
            let points = self.read("energy", wanted.meter.scaling).await.unwrap_or_default().points;
            let values = points.into_iter().map(|it| (format!("day_end_{}", it.name), it.value));
            fetched.frozen.push(wanted.of(first, Source::Poll, values.collect()));
        }
        fetched
    }

    /// `None` if the meter has no such store, or keeps it from anyone without the keys.
    async fn freezes(&mut self, wanted: &Wanted<'_>) -> Result<Option<Vec<Frozen>>, Fault> {
        let (oad, FetchRequest { first, step, .. }) = (wanted.store().oad(), wanted.request);
        let [first, end] = [first, wanted.end()].map(|it| Data::Time(Some(it)));
        let rows = match wanted.store() {
            Store::Curve => Rows::Range(
                Store::TIME,
                [first, end, Data::Interval(Interval::minutes(step.into()))].into(),
            ),
            Store::Day | Store::Month => Rows::Equal(Store::TIME, first),
        };
        let mut last = Results::default();
        // A meter gives only the columns that it was set to freeze, and may refuse a request with others.
        let least = wanted.oads(true).into_iter().take(2).collect();
        for columns in [wanted.oads(true), Vec::new(), wanted.oads(false), least] {
            let columns = columns.into_iter().map(Column::Plain).collect();
            last = self.records(Query { oad, rows: rows.clone(), columns }).await?;
            let scalers = self.scalers(&last, wanted.meter.scaling).await?;
            let found = Vec::from_iter(last.records.iter().flat_map(|it| it.sorted_rows(&scalers)));
            let is_not_held = found.is_empty() && last.has_data();
            let freezes = found.into_iter().flat_map(|row| row.freezes);
            let frozen = Vec::from_iter(freezes.filter_map(|it| wanted.frozen(it, None)));
            if is_not_held || !frozen.is_empty() {
                return Ok(Some(frozen));
            } else if let Some(doubt) = self.problem.take() {
                return Err(Fault::BadReply(doubt));
            }
        }
        let is_shut = |results: &Results| {
            results.refusals().any(|it| it.is_no_such_object() || it.is_about_security())
        };
        if last.has_data() {
            return Ok(Some(Vec::new()));
        } else if !is_shut(&last) {
            return Err(lack(&last));
        }
        // Some say the same of a day that they do not have.
        let latest = Query { oad, rows: Rows::Back(1), columns: vec![Column::Plain(Store::TIME)] };
        Ok((!is_shut(&self.records(latest).await?)).then(Vec::new))
    }
}
