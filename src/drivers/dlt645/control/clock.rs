//! Writes one meter's clock, with its password.

use std::time::Duration;

use metergate_core::driver_context::DriverContext;
use metergate_core::link::SendPermit;
use metergate_core::terminal::{Effect, Fault, PointValues, Shortfall};
use metergate_dlt645::{Change, Credentials, Setting};
use metergate_text::text;

use super::ChangeWire;
use crate::drivers::dlt645::meter_reader::MeterReader;
use crate::drivers::dlt645::set_clock::time_away_from_midnight;
use crate::drivers::records;

impl<W: ChangeWire> MeterReader<'_, W> {
    /// The time goes first, so that the meter cannot pass its own midnight after it has got the date.
    pub(super) async fn write_clock(
        &mut self,
        context: &DriverContext,
        credentials: Credentials,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let values =
            |clock: Option<_>| clock.map(|it| records::clock(it).values()).unwrap_or_default();
        let before = values(self.before_sending(&permit, Self::clock).await?);
        let (address, now) = (self.meter.address, time_away_from_midnight(context)?);
        let write = |setting| Change::write(address, credentials, &setting);
        let mut sent = match self.send(&write(Setting::time(now.time())), permit).await {
            Err(fault) if !fault.may_have_been_applied() => return Err(fault.having_found(before)),
            sent => sent.map(|(_, spent)| spent),
        };
        let mut after = self.clock().await.ok().flatten();
        if after.is_some_and(|it| it.date() != now.date())
            && let Ok(spent) = sent
        {
            sent = self
                .send(&write(Setting::date(now.date())), spent.for_next_part())
                .await
                .map(|(_, spent)| spent);
            after = self.clock().await.ok().flatten();
        }
        // A second at each end for rounding, and the time that the write and the reads take.
        let tolerance = Duration::from_secs(2) + 3 * self.wire.latency();
        if let Some(clock) = after.filter(|it| context.drift(*it).unsigned_abs() <= tolerance) {
            return Ok(PointValues { before, ..records::clock(clock) });
        }
        let is_settled = after.is_some() && !sent.as_ref().is_err_and(Fault::may_have_been_applied);
        let shows = after.map_or(text!("cannot be read", "读不到"), |it| {
            text!("shows {it}", "为 {it}", it = it.strftime("%F %T"))
        });
        Err(Shortfall {
            code: if sent.as_ref().is_err_and(Fault::is_password_refused) {
                Shortfall::PASSWORD_REFUSED
            } else {
                "not_confirmed"
            },
            text: text!(
                "The time was written, but the meter's clock {shows}. It is not sent again.",
                "已写入时间，但电表时钟{shows}。不会自动重发。"
            ),
            effect: if is_settled { Effect::Part } else { Effect::Unknown },
            before,
            after: values(after),
            ..Shortfall::default()
        }
        .into())
    }
}
