//! Closings. A meter keeps no days, so a poll stands in. Its months carry no dates, so its clock dates them.

use std::time::Duration;

use jiff::civil::DateTime;
use metergate_cjt188::DataId;
use metergate_consumption::{GREATEST_SKEW_MS, total_of};
use metergate_core::settings::Series;
use metergate_core::terminal::Fault;
use metergate_core::terminal::history::{FetchRequest, Fetched, Frozen, Source};
use metergate_dlt645::Named;
use metergate_telemetry::Value;
use metergate_text::text;

use super::{MeterReader, Wire};

/// This close to the turn of a month, the meter may or may not have moved its months on by one.
const UNSETTLED: Duration = Duration::from_mins(10);

impl<W: Wire> MeterReader<'_, W> {
    pub(in crate::drivers) async fn fetch(mut self, want: FetchRequest) -> Fetched {
        let has_no_store = want.series == Series::DayEnd;
        let (source, values) = match has_no_store {
            true if want.is_fresh => (Source::Poll, self.totals().await),
            true => (Source::Poll, Ok(Vec::new())),
            false => (Source::Store(None), self.month_end(want.first).await),
        };
        let frozen = values.as_ref().ok().filter(|it| !it.is_empty()).map(|values| {
            let named = |(name, it): &(String, _)| {
                (format!("{}_{name}", want.series.name()), Option::clone(it))
            };
            Frozen {
                origin: self.origin(),
                series: want.series,
                step: 1,
                at: want.first,
                source,
                stamp: self.context.clock.now(),
                values: values.iter().map(named).collect(),
            }
        });
        Fetched {
            frozen: Vec::from_iter(frozen),
            entries: self.entries,
            // The poll is tried again for as long as it can stand in.
            fault: values.err().filter(|_| !has_no_store),
            has_no_store,
            heard: self.heard,
        }
    }

    async fn totals(&mut self) -> Result<Named, Fault> {
        let points = self.current().await?.values.points.into_iter();
        Ok(points.filter(|it| total_of(&it.name).is_some()).map(|it| (it.name, it.value)).collect())
    }

    /// Empty if the meter does not hold it, or not yet.
    async fn month_end(&mut self, first_of_month: DateTime) -> Result<Named, Fault> {
        let number_at = |now: DateTime| {
            let [early, late, wanted] =
                [now.saturating_sub(UNSETTLED), now.saturating_add(UNSETTLED), first_of_month]
                    .map(|time| Series::MonthEnd.slot_during(time));
            let number = u8::try_from(early - wanted + 1).ok();
            number.filter(|it| early == late && DataId::settlement(*it).is_some())
        };
        if number_at(self.context.local_now()).is_none() {
            return Ok(Vec::new());
        }
        let current = self.current().await?.values;
        let clock = current.value("meter_clock").and_then(|it| it.to_string().parse().ok());
        let is_right = |clock: &DateTime| {
            self.context.drift(*clock).as_millis().unsigned_abs() <= GREATEST_SKEW_MS.into()
        };
        let clock = clock.filter(is_right).ok_or(Fault::BadReply(text!(
            "its months cannot be dated, since its clock is missing or wrong",
            "表内时钟缺失或不准，无法确定各月数据的日期"
        )))?;
        let Some(number) = number_at(clock) else { return Ok(Vec::new()) };
        let total = self.config.main_total();
        let stored = match self.settlement(number).await {
            Err(Fault::Denied(_)) => None,
            month => month?.number(&format!("settled_{number}_{total}")),
        };
        // A meter has zeros for the months before it was made.
        let is_sound = stored.zip(current.number(total)).filter(|(it, now)| !it.exceeds(*now));
        let stored = is_sound.map(|it| it.0).filter(|it| it.digits != 0);
        Ok(Vec::from_iter(stored.map(|it| (total.to_owned(), Some(Value::Number(it))))))
    }
}
