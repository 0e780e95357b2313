//! What a terminal has stored of its meters. It stores only what its schemes name, so they are read first.

use std::time::Duration;

use jiff::ToSpan;
use metergate_core::driver_context::DriverContext;
use metergate_core::terminal::history::{Fetched, Frozen};
use metergate_core::terminal::{Fault, PointValues};
use metergate_dlt698::objects::Scalers;
use metergate_dlt698::terminal::{self, COLLECTED, METER, READ_TIME, SCHEMES};
use metergate_dlt698::{Address, Column, Interval, Meters, Query, Row, Rows, Store};
use metergate_text::text;
use tokio::time::Instant;

use crate::drivers::dlt698::client::{Reader, Wire, lack};
use crate::drivers::dlt698::freezes::Wanted;
use crate::drivers::dlt698::items;

const SCHEMES_LIFE: Duration = Duration::from_hours(1);
/// Of the schemes that collect the same store.
const MAX_SCHEMES_TRIED: usize = 4;
const BY_TIME_STORED: u8 = 7;

/// The columns that the terminal collects, and when it said so. `None` in place of them if it does not tell.
#[derive(Default)]
pub(super) struct Schemes(Option<Box<(Instant, Option<Vec<Column>>)>>);

impl Schemes {
    async fn columns(
        &mut self,
        reader: &mut Reader<'_, impl Wire>,
    ) -> Result<Option<Vec<Column>>, Fault> {
        if self.0.as_ref().is_none_or(|it| it.0.elapsed() > SCHEMES_LIFE) {
            let columns = match reader.own_values(&[SCHEMES]).await {
                Ok(results) => {
                    results.value(SCHEMES).map(|_| terminal::collected_columns(&results))
                }
                Err(Fault::Timeout(_) | Fault::Denied(_) | Fault::BadReply(_)) => None,
                Err(fault) => return Err(fault),
            };
            self.0 = Some((Instant::now(), columns).into());
        }
        Ok(self.0.as_ref().and_then(|it| it.1.clone()))
    }

    pub(super) async fn fetch(
        &mut self,
        reader: &mut Reader<'_, impl Wire>,
        meter: Address,
        wanted: &Wanted<'_>,
    ) -> Fetched {
        match self.freezes(reader, meter, wanted).await {
            Ok(Some(frozen)) => Fetched { frozen, ..Fetched::default() },
            Ok(None) => reader.stand_in(wanted).await,
            Err(fault) => Fetched { fault: Some(fault), ..Fetched::default() },
        }
    }

    /// `None` if no scheme collects that store.
    async fn freezes(
        &mut self,
        reader: &mut Reader<'_, impl Wire>,
        meter: Address,
        wanted: &Wanted<'_>,
    ) -> Result<Option<Vec<Frozen>>, Fault> {
        let (store, first, step) =
            (wanted.store(), wanted.request.first, u16::from(wanted.request.step));
        let usual = || vec![Column::Record(store.oad(), wanted.oads(true))];
        let mut columns = self.columns(reader).await?.unwrap_or_else(usual);
        columns.retain(|it| matches!(it, Column::Record(oad, _) if *oad == store.oad()));
        if columns.is_empty() {
            return Ok(None);
        }
        // A scheme may store a row under the day before, or under the time at which its task ran.
        let day_before = first.saturating_sub(1.day());
        let (times, step) = match store {
            Store::Day => ([day_before, first.saturating_add(1.day())], Interval::NONE),
            Store::Month => ([day_before, first.saturating_add(27.days())], Interval::NONE),
            Store::Curve => (
                [first, wanted.end().saturating_add(i64::from(2 * step).minutes())],
                Interval::minutes(step),
            ),
        };
        let meters = Meters::Addresses(vec![meter]);
        let rows = Rows::Collected { by: BY_TIME_STORED, times: times.map(Some), step, meters };
        let (mut frozen, mut fault) = (Vec::new(), None);
        for column in columns.into_iter().take(MAX_SCHEMES_TRIED) {
            match rows_of(reader, meter, rows.clone(), vec![column]).await {
                Ok(found) => frozen.extend(found.into_iter().flat_map(
                    |Row { freezes, read_time, .. }| {
                        freezes.into_iter().filter_map(move |it| wanted.frozen(it, read_time))
                    },
                )),
                Err(refused) if refused.is_an_answer() => fault = Some(refused),
                Err(fault) => return Err(fault),
            }
        }
        fault.filter(|_| frozen.is_empty()).map_or(Ok(Some(frozen)), Err)
    }

    /// An item or a point, as the terminal last read it.
    pub(super) async fn latest(
        &mut self,
        reader: &mut Reader<'_, impl Wire>,
        context: &DriverContext,
        (meter, name): (Address, &str),
    ) -> Result<PointValues, Fault> {
        let oads = items::oads(name);
        let mut columns = self
            .columns(reader)
            .await?
            .unwrap_or_else(|| oads.iter().copied().map(Column::Plain).collect());
        columns.retain(|it| matches!(it, Column::Plain(oad) if oads.iter().any(|it| it.object() == oad.object())));
        if columns.is_empty() {
            return Err(Fault::NoData);
        }
        let rows = rows_of(reader, meter, Rows::Latest(1, Meters::Addresses(vec![meter])), columns)
            .await?;
        let dated = rows.into_iter().filter_map(|row| {
            let mut point_values = PointValues {
                source_ts: Some(context.unix_ms(row.read_time?)?),
                ..PointValues::of(row.live)
            };
            items::keep_asked(name, &mut point_values);
            Some(point_values).filter(PointValues::has_values)
        });
        dated.max_by_key(|it| it.source_ts).ok_or(Fault::NoData)
    }
}

/// Only those that name this meter.
async fn rows_of(
    reader: &mut Reader<'_, impl Wire>,
    meter: Address,
    rows: Rows,
    columns: Vec<Column>,
) -> Result<Vec<Row>, Fault> {
    let columns = [METER, READ_TIME].map(Column::Plain).into_iter().chain(columns).collect();
    let (results, scalers) =
        (reader.records(Query { oad: COLLECTED, rows, columns }).await?, Scalers::default());
    if !results.has_data() && !results.refusals().all(|it| it.is_no_such_object()) {
        return Err(lack(&results));
    }
    let mut rows = Vec::from_iter(results.records.iter().flat_map(|it| it.sorted_rows(&scalers)));
    rows.retain(|row| row.meter.map(Address::padded) == Some(meter));
    let is_undated = |it: &metergate_dlt698::Freeze| {
        it.at.is_none() && it.values.iter().any(|it| it.1.is_some())
    };
    let freezes = || rows.iter().flat_map(|it| &it.freezes);
    if freezes().any(is_undated) && freezes().all(|it| it.at.is_none()) {
        let problem = text!(
            "the terminal's freezes are left out, as they have no freeze time: add 20210200 to its scheme",
            "终端采集的冻结数据没有冻结时间，已舍弃：请在采集方案中加入 20210200"
        );
        reader.problem = Some(problem);
    }
    Ok(rows)
}
