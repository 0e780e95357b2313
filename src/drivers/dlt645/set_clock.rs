//! Sets a meter's clock by the only means that needs no password: a broadcast to its whole bus.

use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::SendPermit;
use metergate_core::terminal::Fault;
use metergate_dlt645::{Address, Frame};

use super::bus::exchange_of;
use super::meter_reader::MeterReader;
use crate::drivers::clock_setting::BroadcastClock;
use crate::drivers::meter_bus::Bus;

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
        let bus = self.wire;
        let build = || Some(Frame::broadcast_time(context.time_to_set()?)?.encode());
        let to_all = Frame { address: Address::BROADCAST, control: 0, data: Vec::new() };
        let exchange = exchange_of(bus, &to_all, &[]);
        bus.line.broadcast(exchange, permit, build).await.map_err(|error| bus.fault(error))
    }
}
