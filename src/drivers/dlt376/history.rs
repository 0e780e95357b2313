//! Fetches freezes and curves from a terminal's store.

use jiff::ToSpan;
use metergate_dlt376::Label;

use super::concentrator::Concentrator;
use super::harvest::Harvest;
use super::items::{self, Source};
use super::search::{self, Search};
use crate::config::Meter;
use crate::history::{Fetched, Series, Want};
use crate::terminal::Counter;

impl Concentrator {
    pub(super) async fn fetch_history(
        &mut self,
        meter: &Meter,
        want: Want,
        counter: &mut Counter<'_>,
    ) -> Fetched {
        let (mut harvest, mut fetched) = (Harvest::default(), Fetched::default());
        let (day, month) = (
            want.first.date().saturating_sub(1.day()),
            want.first.date().saturating_sub(1.month()),
        );
        let mut search = match want.series {
            Series::DayEnd => Search::new(meter.pn, items::DAY_END, Some(Label::Day(day))),
            Series::MonthEnd => Search::new(meter.pn, items::MONTH_END, Some(Label::Month(month))),
            Series::Curve => Search::new(meter.pn, &[], None),
        };
        while search.advance(&mut self.asker, &mut self.ignored, &mut harvest).await {
            counter.serve(self).await;
        }
        fetched.fault = search.loose_end();
        for item in meter.curves.iter().filter(|_| want.series == Series::Curve) {
            let label = Label::Curve { start: want.first, minutes: want.step, points: want.count };
            let (source, before) = (Source::curve(*item), harvest.frozen.len());
            let read =
                search::read(&mut self.asker, source, meter.pn, Some(label), &mut harvest).await;
            fetched.fault = fetched.fault.or(read.err().filter(|fault| !fault.is_an_answer()));
            let through = harvest.frozen[before..].iter().map(|frozen| frozen.at).max();
            fetched.through = fetched.through.into_iter().chain(through).min();
            counter.serve(self).await;
        }
        let port = &self.asker.port;
        // A reply may hold more than was asked for, and the engine takes only this device's.
        harvest
            .frozen
            .retain(|it| it.series == want.series && it.origin.device_id == meter.device.id());
        Fetched {
            frozen: std::mem::take(&mut harvest.frozen),
            entries: harvest.into_entries(port),
            ..fetched
        }
    }
}
