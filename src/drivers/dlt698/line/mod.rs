//! Meters on a line of the gateway's own, where nobody logs in or speaks unasked.

mod bus;
mod demand;
mod scan;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::{ExchangeCounts, Liveness, SendPermit};
use metergate_core::protocol::Launcher;
use metergate_core::terminal::history::{FetchRequest, Fetched, Refill};
use metergate_core::terminal::{
    Capabilities, CommandServer, Contact, Driver, Fault, InvalidStep, Job, Outcome, PointValues,
    Poll, Reach,
};
use metergate_dlt698::Address;
use metergate_telemetry::{Change, Origin};
use metergate_text::Text;

use self::bus::{Station, TIMING};
pub(super) use self::demand::poll_cost;
pub(super) use self::scan::scan;
use super::client::{Reader, ServerState};
use super::config::{Dlt698Link, Meter};
use super::freezes::Wanted;
use super::items::ITEMS;
use super::{control, events};
use crate::drivers::dlt645::RatioCheck;
use crate::drivers::meter_bus::Bus;
use crate::drivers::{clock_setting, records};

const EVENTS_JOB: usize = 1;
const EVENT_INTERVAL: Duration = Duration::from_hours(1);

pub(super) fn start(link: Dlt698Link, launcher: &mut Launcher<'_>) {
    let (context, name, options) = (launcher.context, launcher.name, link.options);
    let bus = launcher.shared(|| {
        Bus::new(name, link.line, options.timeout, (&context.lines, context.taps.of(name)), TIMING)
    });
    for mut server in link.servers {
        let Some(shadow) = launcher.new_shadow(server.address, Reach::Polled, server.devices())
        else {
            continue;
        };
        let (config, bus, context) =
            (Arc::new(server.meters.remove(0)), bus.clone(), context.clone());
        launcher.terminal(shadow, config.clone(), move || LineMeter {
            config: config.clone(),
            address: server.address,
            reads_events: options.read_events,
            context: context.clone(),
            liveness: Liveness::new(bus.line.probes.clone()),
            station: Station::new(bus.clone(), server.address),
            state: ServerState::default(),
            origin: None,
            conflicts_seen: 0,
            ratio_check: RatioCheck::default(),
        });
    }
}

impl Capabilities for Meter {
    fn usual_items(&self, _: usize) -> Vec<String> {
        ITEMS[..2].iter().map(ToString::to_string).collect()
    }

    fn items(&self, _: usize) -> Vec<String> {
        ITEMS.map(String::from).into()
    }

    fn validate(&self, _: usize, change: &Change) -> Result<(), InvalidStep> {
        control::validate(change)
    }

    fn preview(&self, _: usize, change: &Change) -> Vec<Text> {
        vec![match change {
            Change::SetClock => clock_setting::broadcast_preview(),
            _ => control::preview(change, Some(self)),
        }]
    }
}

struct LineMeter {
    config: Arc<Meter>,
    address: Address,
    reads_events: bool,
    context: DriverContext,
    station: Station,
    state: ServerState,
    /// With its number, once it has answered.
    origin: Option<Arc<Origin>>,
    liveness: Liveness,
    conflicts_seen: u64,
    ratio_check: RatioCheck,
}

impl LineMeter {
    fn reader(&mut self) -> Reader<'_, &mut Station> {
        self.state.reader(&mut self.station, None)
    }

    /// For a meter that has answered.
    fn origin(&mut self) -> Arc<Origin> {
        let noted = || {
            records::note_meter(&self.context, &self.config.device.origin, self.address.to_string())
        };
        self.origin.get_or_insert_with(noted).clone()
    }

    fn reading(&mut self, point_values: &PointValues) -> Vec<metergate_journal::Entry> {
        let origin = point_values.has_values().then(|| self.origin());
        Vec::from_iter(origin.and_then(|it| records::reading(&self.context, it, point_values)))
    }

    async fn poll_values(&mut self, counter: &mut CommandServer<'_>) -> Poll {
        let (config, bus) = (self.config.clone(), self.station.bus.clone());
        let mut turn =
            if self.liveness.is_dead() { Some(bus.line.probes.turn().await) } else { None };
        let (mut all, mut problem, mut heard) = (PointValues::default(), None, false);
        for name in &config.items {
            if heard {
                turn = None;
                counter.serve(self).await;
            }
            let mut reader = self.reader();
            let result = reader.read(name, config.scaling).await;
            heard |= reader.heard;
            match result {
                Ok(point_values) => {
                    all.absorb(point_values);
                    problem = reader.problem.or(problem);
                }
                Err(fault) if !heard => {
                    problem = Some(fault.cause());
                    break;
                }
                Err(fault) => problem = Some(fault.cause().about(name)),
            }
        }
        self.liveness.note(heard, bus.timeout);
        drop(turn);
        let (entries, mut ratios) = (self.reading(&all), None);
        if all.has_values() && self.ratio_check.take_turn_beside(&config.device, &config.items) {
            ratios = self.reader().read("ratio", config.scaling).await.ok();
        }
        let contact = if heard { Contact::Answered } else { Contact::Silent };
        Poll {
            entries,
            ratios,
            problem,
            rivals: bus.line.rivals_since(&mut self.conflicts_seen),
            ..contact.into()
        }
    }

    /// A meter may ignore these for good, so its silence says nothing.
    async fn poll_events(&mut self, counter: &mut CommandServer<'_>) -> Poll {
        let (context, mut again_in) = (self.context.clone(), None);
        for (object, ..) in events::OF_METERS {
            counter.serve(self).await;
            let Some(origin) = self.origin.clone().filter(|_| self.station.is_live) else {
                again_in = Some(self.config.interval.min(EVENT_INTERVAL));
                break;
            };
            if self.reader().follow_events(&context, &origin, *object).await.is_err() {
                break;
            }
        }
        Poll { again_in, ..Contact::Inconclusive.into() }
    }
}

impl Driver for LineMeter {
    fn jobs(&self) -> Vec<Job> {
        let count =
            if self.config.items.is_empty() { 0 } else { 1 + usize::from(self.reads_events) };
        [self.config.interval, EVENT_INTERVAL].map(|interval| Job { device: 0, interval })[..count]
            .into()
    }

    async fn poll(&mut self, job: usize, counter: &mut CommandServer<'_>) -> Poll {
        match job {
            EVENTS_JOB => self.poll_events(counter).await,
            _ => self.poll_values(counter).await,
        }
    }

    fn take_counts(&mut self) -> ExchangeCounts {
        self.station.take_counts()
    }

    async fn read(&mut self, _: usize, name: &str) -> Outcome {
        let scaling = self.config.scaling;
        let mut reader = self.reader();
        let (mut result, heard) = (reader.read(name, scaling).await, reader.heard);
        let entries = result.as_ref().map_or(Vec::new(), |it| self.reading(it));
        result.iter_mut().for_each(|it| records::add_clock_drift(&self.context, it));
        Outcome { result, entries, heard }
    }

    async fn change(&mut self, _: usize, change: &Change, permit: SendPermit) -> Outcome {
        let mut reader = self.state.reader(&mut self.station, None);
        let result = match change {
            Change::SetClock => {
                clock_setting::by_broadcast(&self.context, &mut reader, permit).await
            }
            _ => reader.change(change, Some(&self.config), &self.context, permit).await,
        };
        Outcome { result, entries: Vec::new(), heard: reader.heard }
    }

    fn refill(&self) -> Option<Refill> {
        Refill::new(&self.context, std::iter::once(&self.config.device), Duration::ZERO)
    }

    async fn fetch(&mut self, request: FetchRequest, _: &mut CommandServer<'_>) -> Fetched {
        let origin =
            records::with_meter_id(&self.config.device.origin, Some(self.address.to_string()));
        let wanted = Wanted { context: &self.context, meter: &self.config, origin, request };
        self.state.reader(&mut self.station, None).fetch(&wanted).await
    }

    async fn device_time(&mut self) -> Result<DateTime, Fault> {
        self.reader().clock().await?.ok_or(Fault::NoData)
    }
}
