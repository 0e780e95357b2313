//! Writes one meter's clock, with its password.

use metergate_core::driver_context::DriverContext;
use metergate_core::link::SendPermit;
use metergate_core::terminal::{Fault, PointValues};
use metergate_dlt645::{Change, Credentials, Setting};

use super::ChangeWire;
use crate::drivers::clock_setting::{judge_write, time_away_from_midnight, values};
use crate::drivers::dlt645::meter_reader::MeterReader;

impl<W: ChangeWire> MeterReader<'_, W> {
    /// The time goes first, so that the meter cannot pass its own midnight after it has got the date.
    pub(super) async fn write_clock(
        &mut self,
        context: &DriverContext,
        credentials: Credentials,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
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
        judge_write(context, (before, after), sent.as_ref().err(), 3 * self.wire.latency())
    }
}
