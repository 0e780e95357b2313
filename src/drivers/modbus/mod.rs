//! Modbus: a terminal is one unit on a link, and a job is a device's points of one interval.

mod client;
mod commands;
mod sweep;
mod writing;

use std::collections::BTreeSet;
use std::sync::Arc;

use metergate_telemetry::{Body, Origin};

use self::client::{Channel, Client};
use self::sweep::Sweep;
use super::Launcher;
use crate::clock::Clock;
use crate::config::{ModbusDevice, ModbusLink, ModbusUnit};
use crate::journal::Entry;
use crate::link::Standing;
use crate::terminal::{
    Contact, Counter, Driver, Job, MISSES_UNTIL_OFFLINE, Outcome, Poll, Reach, Step,
};

pub(super) fn start(name: &str, link: ModbusLink, launcher: &mut Launcher<'_>) {
    let channel = Arc::new(Channel::new(link.transport, link.timeout, &mut launcher.lines));
    for unit in link.units.into_iter().map(Arc::new) {
        let shadow =
            launcher.shadow(format!("{name}/{}", unit.address), Reach::Polled, unit.devices());
        let (channel, clock) = (channel.clone(), launcher.site.clock);
        launcher.terminal(shadow, unit.clone(), move || {
            Unit::new(unit.clone(), channel.clone(), clock)
        });
    }
}

struct Unit {
    config: Arc<ModbusUnit>,
    client: Client,
    channel: Arc<Channel>,
    clock: Clock,
    groups: Vec<Group>,
    misses: u32,
    standing: Option<Standing>,
}

struct Group {
    job: Job,
    origin: Arc<Origin>,
    sweep: Sweep,
}

impl Unit {
    fn new(config: Arc<ModbusUnit>, channel: Arc<Channel>, clock: Clock) -> Self {
        let groups = config
            .devices
            .iter()
            .enumerate()
            .flat_map(|(index, device)| groups(index, device))
            .collect();
        Self {
            client: Client::new(channel.clone(), config.address),
            config,
            channel,
            clock,
            groups,
            misses: 0,
            standing: None,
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
        }
    })
}

impl Driver for Unit {
    fn jobs(&self) -> Vec<Job> {
        self.groups.iter().map(|group| group.job).collect()
    }

    async fn poll(&mut self, job: usize, _: &mut Counter<'_>) -> Poll {
        let probes = &self.channel.probes;
        let _turn =
            if self.misses >= MISSES_UNTIL_OFFLINE { Some(probes.turn().await) } else { None };
        let group = &mut self.groups[job];
        let swept = group.sweep.run(&mut self.client, self.clock).await;
        match swept.contact {
            Contact::Answered => {
                self.misses = 0;
                self.standing.get_or_insert_with(|| Standing::live(probes));
            }
            Contact::Silent => {
                self.misses = self.misses.saturating_add(1);
                if self.misses >= MISSES_UNTIL_OFFLINE {
                    self.standing = None;
                    probes.wasted(self.channel.timeout);
                }
            }
            Contact::Inconclusive => {}
        }
        let entry = |(stamp, reading)| {
            Entry::new(group.origin.clone(), stamp, None, &Body::Reading(reading))
        };
        Poll {
            entries: swept.reading.map(entry).into_iter().collect(),
            contact: swept.contact,
            problem: swept.problem,
        }
    }

    async fn execute(&mut self, device: usize, step: &Step) -> Outcome {
        let device = &self.config.devices[device];
        let outcome = commands::execute(device, step, &mut self.client, self.clock).await;
        if outcome.heard {
            self.misses = 0;
        }
        outcome
    }
}
