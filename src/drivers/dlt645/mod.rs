//! DL/T 645: a terminal is one meter. How it is read does not depend on the wire, so the DL/T 376.1
//! driver uses the same [`MeterState`] to read through a concentrator.

mod bus;
mod config;
mod control;
pub(super) mod decode;
mod demand;
mod entry;
mod freezes;
mod items;
mod meter_reader;
mod plan;
mod polling;
mod prober;
mod ratio_check;
mod scan;
mod set_clock;
pub(super) mod simulator;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::{ExchangeCounts, Liveness, SendPermit};
use metergate_core::protocol::Launcher;
use metergate_core::terminal::history::{FetchRequest, Fetched, Frozen, Refill, Source};
use metergate_core::terminal::{
    Capabilities, CommandServer, Contact, Driver, Fault, InvalidStep, Job, Outcome, PointValues,
    Poll, Reach,
};
use metergate_telemetry::{Change, Control, Origin};
use metergate_text::Text;

use self::bus::TIMING;
use self::config::{Dlt645Link, Dlt645Meter};
pub(super) use self::control::{Access, ChangeWire, needs};
pub(super) use self::entry::PROTOCOL;
use self::freezes::Freeze;
pub(super) use self::meter_reader::{MeterReader, MeterState, Wire};
pub(super) use self::polling::Polling;
pub(super) use self::ratio_check::RatioCheck;
use super::meter_bus::Bus;
use super::{clock_setting, records};

fn start(link: Dlt645Link, launcher: &mut Launcher<'_>) {
    let (context, name, timeout) = (launcher.context, launcher.name, link.timeout);
    let bus = launcher.shared(|| {
        Bus::new(name, link.line, timeout, (&context.lines, context.taps.of(name)), TIMING)
    });
    for config in link.meters.into_iter().map(Arc::new) {
        let devices = std::iter::once(&config.device);
        let Some(shadow) = launcher.new_shadow(config.address, Reach::Polled, devices) else {
            continue;
        };
        let (bus, context) = (bus.clone(), launcher.context.clone());
        launcher.terminal(shadow, config.clone(), move || Meter {
            meter_state: MeterState::new(config.address, config.edition),
            origin: config.device.origin.clone(),
            liveness: Liveness::new(bus.line.probes.clone()),
            conflicts_seen: 0,
            ratio_check: RatioCheck::default(),
            config: config.clone(),
            bus: bus.clone(),
            context: context.clone(),
        });
    }
}

impl Capabilities for Dlt645Meter {
    fn usual_items(&self, _: usize) -> Vec<String> {
        let points = self.polling.points.iter().map(|point| point.name.clone());
        ["energy", "instant"].map(String::from).into_iter().chain(points).collect()
    }

    fn items(&self, _: usize) -> Vec<String> {
        self.polling.all_names()
    }

    fn unit(&self, _: usize, point: &str) -> Option<String> {
        self.polling.point(point)?.unit.clone()
    }

    fn validate(&self, _: usize, change: &Change) -> Result<(), InvalidStep> {
        match &self.access {
            _ if *change == Change::SetClock => Ok(()),
            Some(access) => access.validate(change, Some(self.address)),
            None => Err(InvalidStep::Unsupported),
        }
    }

    fn needs(&self, _: usize, change: &Change) -> Vec<Control> {
        needs(change)
    }

    fn password_mark(&self, _: usize, change: &Change) -> Option<u8> {
        self.access.as_ref()?.password_mark(change)
    }

    fn preview(&self, _: usize, change: &Change) -> Vec<Text> {
        match self.access.as_ref().filter(|_| *change != Change::SetClock) {
            Some(access) => access.preview(change, self.address),
            None => vec![clock_setting::broadcast_preview()],
        }
    }
}

struct Meter {
    config: Arc<Dlt645Meter>,
    bus: Arc<Bus>,
    context: DriverContext,
    meter_state: MeterState,
    origin: Arc<Origin>,
    liveness: Liveness,
    conflicts_seen: u64,
    ratio_check: RatioCheck,
}

impl Meter {
    /// With whether the meter was heard.
    async fn read_item(&mut self, name: &str, is_poll: bool) -> (Result<PointValues, Fault>, bool) {
        let mut reader = self.meter_state.reader(&*self.bus, is_poll);
        (reader.read(name, &self.config.polling).await, reader.heard)
    }

    /// With the number that the meter last answered under.
    fn origin(&mut self) -> Arc<Origin> {
        let meter_id = self.meter_state.own_address.map(|address| address.to_string());
        if let Some(meter_id) = meter_id.filter(|it| Some(it) != self.origin.meter_id.as_ref()) {
            self.origin = records::note_meter(&self.context, &self.origin, meter_id);
        }
        self.origin.clone()
    }
}

impl Driver for Meter {
    fn jobs(&self) -> Vec<Job> {
        let polling = &self.config.polling;
        Vec::from_iter(
            polling.names().next().map(|_| Job { device: 0, interval: polling.interval }),
        )
    }

    async fn poll(&mut self, _: usize, counter: &mut CommandServer<'_>) -> Poll {
        let (config, probes) = (self.config.clone(), self.bus.line.probes.clone());
        let mut turn = if self.liveness.is_dead() { Some(probes.turn().await) } else { None };
        let (mut all, mut problem, mut heard) = (PointValues::default(), None, false);
        for name in config.polling.names() {
            if heard {
                turn = None;
                counter.serve(self).await;
            }
            let (result, answered) = self.read_item(name, true).await;
            heard |= answered;
            match result {
                Ok(point_values) => all.absorb(point_values),
                Err(fault) if !self.meter_state.is_live() => {
                    problem = Some(fault.cause());
                    break;
                }
                Err(fault) => problem = Some(fault.cause().about(name)),
            }
        }
        if !all.has_values() {
            self.meter_state.forgive();
        }
        let editions = if config.edition.is_some() { 1 } else { 2 };
        self.liveness.note(heard, editions * self.bus.timeout);
        drop(turn);
        let (origin, contact) =
            (self.origin(), if heard { Contact::Answered } else { Contact::Silent });
        let entries = Vec::from_iter(records::reading(&self.context, origin, &all));
        let checks_ratios =
            all.has_values() && self.ratio_check.take_turn(&config.device, &config.polling);
        Poll {
            entries,
            ratios: if checks_ratios { self.read_item("ratio", true).await.0.ok() } else { None },
            problem,
            rivals: self.bus.line.rivals_since(&mut self.conflicts_seen),
            ..contact.into()
        }
    }

    fn take_counts(&mut self) -> ExchangeCounts {
        self.bus.line.take_counts(bus::station(self.config.address))
    }

    async fn read(&mut self, _: usize, name: &str) -> Outcome {
        let (mut result, heard) = self.read_item(name, false).await;
        if matches!(result, Err(Fault::Denied(_))) {
            self.meter_state.doubt_edition();
        }
        let origin = self.origin();
        let entry = result.as_ref().ok().and_then(|it| records::reading(&self.context, origin, it));
        result
            .iter_mut()
            .for_each(|point_values| records::add_clock_drift(&self.context, point_values));
        Outcome { result, entries: Vec::from_iter(entry), heard }
    }

    async fn change(&mut self, _: usize, change: &Change, permit: SendPermit) -> Outcome {
        let mut reader = self.meter_state.reader(&*self.bus, false);
        let result = match (change, &self.config.access) {
            (Change::SetClock, _) => {
                clock_setting::by_broadcast(&self.context, &mut reader, permit).await
            }
            (_, Some(access)) => reader.change(change, access, &self.context, permit).await,
            _ => Err(Fault::Unsupported),
        };
        Outcome { result, entries: Vec::new(), heard: reader.heard }
    }

    fn refill(&self) -> Option<Refill> {
        Refill::new(&self.context, std::iter::once(&self.config.device), Duration::ZERO)
    }

    async fn fetch(&mut self, want: FetchRequest, _: &mut CommandServer<'_>) -> Fetched {
        let mut reader = self.meter_state.reader(&*self.bus, false);
        let freeze = reader.freeze(want.first).await;
        let mut fetched = Fetched { heard: reader.heard, ..Fetched::default() };
        let (at, source, values) = match freeze {
            Ok(Freeze::Found(at, values)) => (at, Source::Store(Some(at)), values),
            Ok(Freeze::NotHeld) => return fetched,
            Err(fault) => return Fetched { fault: Some(fault), ..fetched },
            Ok(Freeze::NoStore) => {
                fetched.has_no_store = true;
                if !want.is_fresh {
                    return fetched;
                }
                let points = self.read_item("energy", true).await.0.unwrap_or_default().points;
                let values =
                    points.into_iter().map(|it| (format!("day_end_{}", it.name), it.value));
                (want.first, Source::Poll, values.collect())
            }
        };
        let (origin, stamp) = (self.origin(), self.context.clock.now());
        fetched.frozen.push(Frozen {
            origin,
            series: want.series,
            step: 1,
            at,
            source,
            stamp,
            values,
        });
        fetched
    }

    async fn device_time(&mut self) -> Result<DateTime, Fault> {
        self.meter_state.reader(&*self.bus, false).clock().await?.ok_or(Fault::NoData)
    }
}
