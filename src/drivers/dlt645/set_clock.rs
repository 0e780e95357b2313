//! Sets a meter's clock by the only means that needs no password: a broadcast to its whole bus.

use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::SendPermit;
use metergate_core::terminal::Fault;

use super::bus::Bus;
use super::meter_reader::MeterReader;
use crate::drivers::clock_setting::BroadcastClock;

impl BroadcastClock for MeterReader<'_, &Bus> {
    fn audience(&self) -> String {
        self.wire.line.identity.clone()
    }

    fn timeout(&self) -> Duration {
        self.wire.timeout
    }

    async fn read_clock(&mut self) -> Result<Option<DateTime>, Fault> {
        self.clock().await
    }

    async fn broadcast(
        &mut self,
        context: &DriverContext,
        permit: SendPermit,
    ) -> Result<(), Fault> {
        self.wire.broadcast_time(context, permit).await
    }
}
