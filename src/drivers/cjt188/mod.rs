//! CJ/T 188: a terminal is one water, heat or gas meter. How it is read does not depend on the wire,
//! so the DL/T 376.1 driver uses the same [`MeterReader`] through a concentrator.

mod bus;
mod config;
pub(super) mod decode;
mod entry;
mod history;
mod items;
mod meter_reader;
mod meter_state;
mod numbering;
mod prober;
mod scan;
pub(super) mod simulator;
#[cfg(test)]
mod tests;
mod valve;

use std::sync::Arc;
use std::time::Duration;

use metergate_core::driver_context::DriverContext;
use metergate_core::link::{ExchangeCounts, Liveness, SendPermit};
use metergate_core::protocol::Launcher;
use metergate_core::terminal::history::{FetchRequest, Fetched, Refill};
use metergate_core::terminal::{
    Capabilities, CommandServer, Contact, Driver, Fault, InvalidStep, Job, Outcome, Poll, Reach,
};
use metergate_telemetry::Change;
use metergate_text::Text;

use self::bus::TIMING;
use self::config::{Cjt188Link, Cjt188Meter};
pub(super) use self::config::{METER_KEYS, MeterConfig, with_meter_keys};
pub(super) use self::entry::PROTOCOL;
pub(super) use self::meter_reader::MeterReader;
pub(super) use self::meter_state::{MeterState, Wire};
pub(super) use self::numbering::Numbering;
use super::meter_bus::Bus;

fn start(link: Cjt188Link, launcher: &mut Launcher<'_>) {
    let (context, name, timeout) = (launcher.context, launcher.name, link.timeout);
    let bus = launcher.shared(|| {
        Bus::new(name, link.line, timeout, (&context.lines, context.taps.of(name)), TIMING)
    });
    for meter in link.meters.into_iter().map(Arc::new) {
        let (address, devices) = (meter.config.station.address, std::iter::once(&meter.device));
        let Some(shadow) = launcher.new_shadow(address, Reach::Polled, devices) else { continue };
        let (bus, context) = (bus.clone(), context.clone());
        launcher.terminal(shadow, meter.clone(), move || Meter {
            state: meter.config.new_state(),
            liveness: Liveness::new(bus.line.probes.clone()),
            conflicts_seen: 0,
            meter: meter.clone(),
            bus: bus.clone(),
            context: context.clone(),
        });
    }
}

impl Capabilities for Cjt188Meter {
    fn usual_items(&self, _: usize) -> Vec<String> {
        self.config.usual_items()
    }

    fn items(&self, _: usize) -> Vec<String> {
        self.config.items()
    }

    fn unit(&self, _: usize, point: &str) -> Option<String> {
        self.config.unit(point).map(String::from)
    }

    fn validate(&self, _: usize, change: &Change) -> Result<(), InvalidStep> {
        let Change::Valve(order) = change else { return Err(InvalidStep::Unsupported) };
        valve::check_allows(*order, self.config.is_gas()).map_err(InvalidStep::Value)
    }

    fn preview(&self, _: usize, change: &Change) -> Vec<Text> {
        let Change::Valve(order) = change else { return Vec::new() };
        vec![valve::preview(*order, self.config.station)]
    }
}

struct Meter {
    meter: Arc<Cjt188Meter>,
    bus: Arc<Bus>,
    context: DriverContext,
    state: MeterState,
    liveness: Liveness,
    conflicts_seen: u64,
}

impl Meter {
    fn reader(&mut self) -> MeterReader<'_, &Bus> {
        let Cjt188Meter { device, config } = &*self.meter;
        MeterReader::new(device, config, &self.context, &mut self.state, &*self.bus)
    }
}

impl Driver for Meter {
    fn jobs(&self) -> Vec<Job> {
        vec![Job { device: 0, interval: self.meter.config.interval }]
    }

    async fn poll(&mut self, _: usize, _: &mut CommandServer<'_>) -> Poll {
        let probes = self.bus.line.probes.clone();
        let _turn = if self.liveness.is_dead() { Some(probes.turn().await) } else { None };
        let poll = self.reader().poll().await;
        let cost = self.meter.config.orders().len() as u32 * self.bus.timeout;
        self.liveness.note(poll.contact == Contact::Answered, cost);
        Poll { rivals: self.bus.line.rivals_since(&mut self.conflicts_seen), ..poll }
    }

    fn take_counts(&mut self) -> ExchangeCounts {
        self.bus.line.take_counts(bus::station(self.meter.config.station.address))
    }

    async fn read(&mut self, _: usize, item: &str) -> Outcome {
        self.reader().read(item).await
    }

    async fn change(&mut self, _: usize, change: &Change, permit: SendPermit) -> Outcome {
        let Change::Valve(order) = change else { return Fault::Unsupported.into() };
        self.reader().move_valve(*order, permit).await
    }

    fn refill(&self) -> Option<Refill> {
        Refill::new(&self.context, std::iter::once(&self.meter.device), Duration::ZERO)
    }

    async fn fetch(&mut self, want: FetchRequest, _: &mut CommandServer<'_>) -> Fetched {
        self.reader().fetch(want).await
    }
}
