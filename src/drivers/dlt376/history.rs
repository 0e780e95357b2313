//! Fetches freezes and curves from a terminal's store.

use std::ops::Range;

use jiff::ToSpan;
use metergate_core::settings::Series;
use metergate_core::terminal::history::{FetchRequest, Fetched};
use metergate_core::terminal::{CommandServer, Fault};
use metergate_dlt376::Label;

use super::concentrator::Concentrator;
use super::config::Meter;
use super::items::{self, Source};
use super::record_builder::RecordBuilder;
use super::search::{self, Search};

/// A window that is refused is probed at both ends, and at every so many points.
const PROBE_SPACING: usize = 12;

/// One quantity's points, by their index among those wanted.
struct Curve {
    pn: u16,
    item: u16,
    want: FetchRequest,
}

impl Concentrator {
    pub(super) async fn fetch_history(
        &mut self,
        meter: &Meter,
        want: FetchRequest,
        counter: &mut CommandServer<'_>,
    ) -> Fetched {
        let (mut builder, date) = (RecordBuilder::default(), want.first.date());
        let freeze = match want.series {
            Series::DayEnd => Some((items::DAY_END, Label::Day(date.saturating_sub(1.day())))),
            Series::MonthEnd => {
                Some((items::MONTH_END, Label::Month(date.saturating_sub(1.month()))))
            }
            Series::Curve => None,
        };
        let mut fault = None;
        if let Some((families, label)) = freeze {
            let mut search = Search::new(meter.pn, families, Some(label));
            while search.advance(&mut self.requester, &mut self.ignored, &mut builder).await {
                counter.serve(self).await;
            }
            fault = search.loose_end();
        } else {
            let plans = meter.device.history.iter().filter(|plan| plan.series == Series::Curve);
            for name in plans.flat_map(|plan| plan.points.iter()) {
                let (_, item) = metergate_dlt376::curves()
                    .find(|(quantity, _)| name.strip_prefix("curve_") == Some(quantity))
                    .expect("the configuration takes only these");
                let read = self
                    .read_curve(Curve { pn: meter.pn, item, want }, &mut builder, counter)
                    .await;
                fault = fault.or(read.err());
            }
        }
        // A reply may hold more than was asked for, and the engine takes only this device's.
        let mut frozen = std::mem::take(&mut builder.frozen);
        frozen.retain(|it| it.series == want.series && it.origin.device_id == meter.device.id());
        Fetched {
            frozen,
            entries: builder.into_entries(&self.requester.channel),
            fault,
            ..Fetched::default()
        }
    }

    /// Some terminals cut a window short, and some refuse all of it if it is too long or partly gone.
    async fn read_curve(
        &mut self,
        curve: Curve,
        builder: &mut RecordBuilder,
        counter: &mut CommandServer<'_>,
    ) -> Result<(), Fault> {
        let mut windows = Vec::from_iter(std::iter::once(0..curve.want.count));
        while let Some(window) = windows.pop() {
            let end = self.read_window(&curve, window.clone(), builder, counter).await?;
            if end > window.start {
                windows.extend(Some(end..window.end).filter(|rest| !rest.is_empty()));
            } else if window.len() > 1 {
                for probe in
                    (window.start..window.end - 1).step_by(PROBE_SPACING).chain([window.end - 1])
                {
                    if self.read_window(&curve, probe..probe + 1, builder, counter).await? > probe {
                        let middle = window.start.midpoint(window.end);
                        windows.extend([middle..window.end, window.start..middle]);
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives the index after the last of the window's points that the reply spoke of.
    async fn read_window(
        &mut self,
        &Curve { pn, item, want }: &Curve,
        window: Range<u8>,
        builder: &mut RecordBuilder,
        counter: &mut CommandServer<'_>,
    ) -> Result<u8, Fault> {
        counter.serve(self).await;
        let all = Label::Curve { start: want.first, minutes: want.step, points: want.count };
        let label = Label::Curve {
            start: all.instant(window.start),
            minutes: want.step,
            points: window.len() as u8,
        };
        let before = builder.frozen.len();
        let read =
            search::read(&mut self.requester, Source::curve(item), pn, Some(label), builder).await;
        read.err().filter(|fault| !fault.is_an_answer()).map_or(Ok(()), Err)?;
        let last = builder.frozen[before..].iter().map(|frozen| frozen.at).max();
        Ok(window.start
            + window.take_while(|index| Some(all.instant(*index)) <= last).count() as u8)
    }
}
