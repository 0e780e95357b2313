//! Modbus: a terminal is one unit on a link, and a job is a device's points of one interval.

mod call;
mod channel;
mod client;
mod commands;
mod config;
mod decode;
mod editions;
mod entry;
mod examine;
mod identify;
mod join_check;
mod joins;
mod line;
mod points;
mod power_factor;
mod prober;
mod profiles;
mod registers;
mod relay;
mod remedies;
mod scales;
mod scan;
mod sending;
mod shared_lists;
mod silences;
pub(super) mod simulator;
mod sunspec;
mod sweep;
mod tcp;
#[cfg(test)]
mod tests;
mod transport;
mod trial;
mod writing;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use metergate_consumption::total_of;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::{ExchangeCounts, Liveness, SendPermit};
use metergate_core::protocol::{Launcher, PollCost, USUAL_TURNAROUND};
use metergate_core::terminal::history::{FetchRequest, Fetched, Frozen, Refill, Source};
use metergate_core::terminal::{CommandServer, Contact, Driver, Job, Outcome, Poll, Reach};
use metergate_journal::Entry;
use metergate_modbus::{Block, cheapest};
use metergate_telemetry::{Body, Change, Origin};

use self::channel::Channel;
use self::client::Client;
use self::config::{ModbusDevice, ModbusLink, ModbusUnit};
pub(super) use self::entry::PROTOCOL;
use self::joins::Joins;
pub(super) use self::profiles::BUILT_IN_PROFILES;
use self::sweep::Sweep;

fn start(link: ModbusLink, launcher: &mut Launcher<'_>) {
    let (DriverContext { lines, taps, .. }, name) = (launcher.context, launcher.name);
    let channel =
        launcher.shared(|| Channel::new(name, link.transport, link.timeout, lines, taps.of(name)));
    for unit in link.units.into_iter().map(Arc::new) {
        let Some(shadow) = launcher.new_shadow(unit.address, Reach::Polled, unit.devices()) else {
            continue;
        };
        let (channel, context) = (channel.clone(), launcher.context.clone());
        launcher.terminal(shadow, unit.clone(), move || {
            Unit::new(unit.clone(), channel.clone(), context.clone())
        });
    }
}

struct Unit {
    config: Arc<ModbusUnit>,
    client: Client,
    channel: Arc<Channel>,
    context: DriverContext,
    groups: Vec<Group>,
    liveness: Liveness,
    conflicts_seen: u64,
}

struct Group {
    job: Job,
    origin: Arc<Origin>,
    sweep: Sweep,
    /// `None` unless its device has `safe_to_read`, and it is polled often.
    joins: Option<Box<Joins>>,
}

impl Unit {
    fn noted(&mut self, outcome: Outcome) -> Outcome {
        if outcome.heard {
            self.liveness.note(true, Duration::ZERO);
        }
        outcome
    }

    fn new(config: Arc<ModbusUnit>, channel: Arc<Channel>, context: DriverContext) -> Self {
        let groups: Vec<_> = config
            .devices
            .iter()
            .enumerate()
            .flat_map(|(index, device)| groups(index, device))
            .collect();
        let usual_reads = BTreeSet::from_iter(
            groups
                .iter()
                .flat_map(|it| it.sweep.usual_reads(&config.devices[it.job.device].safe_to_read)),
        );
        let usual_reads = Some(Vec::from_iter(usual_reads));
        let mut client = Client::new(channel.clone(), config.address, usual_reads);
        client.writes_only_by_16 = config.devices.iter().any(|it| it.writes_only_by_16);
        Self {
            client,
            conflicts_seen: 0,
            liveness: Liveness::new(channel.probes.clone()),
            config,
            channel,
            context,
            groups,
        }
    }
}

fn groups(index: usize, device: &ModbusDevice) -> impl Iterator<Item = Group> {
    let intervals: BTreeSet<_> =
        device.points.iter().map(|point| point.interval.unwrap_or(device.interval)).collect();
    intervals.into_iter().map(move |interval| {
        let points = device
            .points
            .iter()
            .filter(|point| point.interval.unwrap_or(device.interval) == interval);
        Group {
            job: Job { device: index, interval },
            origin: device.device.origin.clone(),
            sweep: Sweep::new(points, device.limits),
            joins: (!device.safe_to_read.0.is_empty() && interval <= joins::LONGEST_INTERVAL)
                .then(|| Joins::new(device.safe_to_read.clone()).into()),
        }
    })
}

/// With the joins that a device which tolerates every gap would get.
fn poll_costs(link: &ModbusLink) -> Vec<PollCost> {
    let cost = |block: &Block| link.transport.read_time(block) + USUAL_TURNAROUND;
    let of_group = |device: &ModbusDevice, group: Group| {
        let reads = group.sweep.planned();
        let mut time: Duration = reads.iter().map(cost).sum();
        let joins = group.joins.map(|_| device.safe_to_read.joins(&reads, device.limits));
        for join in cheapest(&reads, joins.unwrap_or_default(), cost) {
            time += cost(&join.span);
            time -= reads[join.parts].iter().map(cost).sum();
        }
        PollCost { interval: group.job.interval, time }
    };
    let devices = link.units.iter().flat_map(|it| &it.devices);
    devices.flat_map(|device| groups(0, device).map(move |it| of_group(device, it))).collect()
}

impl Driver for Unit {
    fn jobs(&self) -> Vec<Job> {
        self.groups.iter().map(|group| group.job).collect()
    }

    async fn poll(&mut self, job: usize, _: &mut CommandServer<'_>) -> Poll {
        let probes = &self.channel.probes;
        let _turn = if self.liveness.is_dead() { Some(probes.turn().await) } else { None };
        let group = &mut self.groups[job];
        let (client, clock) = (&mut self.client, self.context.clock);
        let swept = match &mut group.joins {
            Some(joins) => joins.poll(&mut group.sweep, client, clock).await,
            None => group.sweep.run(client, clock).await,
        };
        if swept.contact != Contact::Inconclusive {
            self.liveness.note(swept.contact == Contact::Answered, self.channel.timeout);
        }
        // The unit that comes back may be another, also for a group that is not polled meanwhile.
        if self.liveness.is_dead() {
            self.groups.iter_mut().for_each(|it| it.sweep.undo_joins());
        }
        let entry = |(stamp, reading)| {
            Entry::new(self.groups[job].origin.clone(), stamp, None, &Body::Reading(reading))
        };
        Poll {
            entries: swept.reading.map(entry).into_iter().collect(),
            problem: swept.problem,
            rivals: self.channel.rivals_since(&mut self.conflicts_seen),
            ..swept.contact.into()
        }
    }

    fn take_counts(&mut self) -> ExchangeCounts {
        self.client.take_counts()
    }

    async fn read(&mut self, device: usize, item: &str) -> Outcome {
        let device = &self.config.devices[device];
        let outcome = commands::read(device, item, &mut self.client, self.context.clock).await;
        self.noted(outcome)
    }

    async fn change(&mut self, device: usize, change: &Change, permit: SendPermit) -> Outcome {
        let device = &self.config.devices[device];
        let outcome = commands::change(device, change, permit, &mut self.client).await;
        self.noted(outcome)
    }

    fn refill(&self) -> Option<Refill> {
        Refill::new(&self.context, self.config.devices(), Duration::ZERO)
    }

    /// A Modbus device stores nothing, so its day's end is a poll at midnight.
    async fn fetch(&mut self, want: FetchRequest, _: &mut CommandServer<'_>) -> Fetched {
        let mut fetched = Fetched { has_no_store: true, ..Fetched::default() };
        if want.is_fresh {
            let device = &self.config.devices[want.device];
            let wants_all = device.device.history.iter().any(|plan| !plan.is_default);
            let points =
                device.points.iter().filter(|it| wants_all || total_of(&it.name).is_some());
            let mut sweep = Sweep::new(points, device.limits);
            let swept = sweep.run(&mut self.client, self.context.clock).await;
            fetched.heard = swept.contact == Contact::Answered;
            fetched.frozen.extend(swept.reading.map(|(stamp, reading)| {
                Frozen {
                    origin: device.device.origin.clone(),
                    series: want.series,
                    step: 1,
                    at: want.first,
                    source: Source::Poll,
                    stamp,
                    values: reading
                        .names
                        .iter()
                        .map(|it| format!("day_end_{it}"))
                        .zip(reading.values)
                        .collect(),
                }
            }));
        }
        fetched
    }
}
