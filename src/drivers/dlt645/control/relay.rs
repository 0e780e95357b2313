//! Trip, close and keep-power, with the state from status word 3.

use metergate_core::link::SendPermit;
use metergate_core::terminal::{Fault, PointValues};
use metergate_dlt645::{Change, Credentials, Edition, Lookup};
use metergate_telemetry::RelayOrder;

use super::{Access, ChangeWire};
use crate::drivers::dlt645::meter_reader::{MeterReader, Wire};
use crate::drivers::dlt645::plan::id;
use crate::drivers::relay::{self, RelayReader, RelayState};

impl<W: Wire> RelayReader for MeterReader<'_, W> {
    async fn relay_state(&mut self) -> Result<Option<RelayState>, Fault> {
        if self.edition().await? == Edition::Y1997 {
            return Ok(None);
        }
        let word = self.known(id(Edition::Y2007, 0x0400_0503, 0)).await?;
        Ok(word.and_then(|it| it.integer::<u16>("status_word_3")).map(|word| {
            let bit = |number: u8| word >> number & 1 == 1;
            RelayState {
                is_open: bit(4),
                is_commanded_open: Some(bit(6)),
                keeps_power: Some(bit(12)),
            }
        }))
    }
}

impl<W: ChangeWire> MeterReader<'_, W> {
    pub(super) async fn switch(
        &mut self,
        order: RelayOrder,
        access: &Access,
        credentials: Credentials,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let before = self.before_sending(&permit, Self::relay_state).await?;
        before.map_or(Ok(()), |it| it.check_allows(order))?;
        // The meter judges the deadline by its own clock, however wrong that is.
        let clock = self.before_sending(&permit, Self::clock).await?;
        let validity = relay::validity(&permit, self.wire.latency());
        let valid_until = clock.map(|it| it.saturating_add(validity));
        let change =
            Change::relay(self.meter.address, credentials, access.relay_code(order), valid_until);
        let sent = self.send(&change, permit).await.map(drop);
        relay::confirm(self, order, before, sent, access.relay_wait).await
    }
}
