//! Modbus: a terminal is one unit on a link, and a job is a device's points of one interval.

mod client;
mod sweep;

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
use crate::terminal::{Contact, Driver, Job, MISSES_UNTIL_OFFLINE, Poll, Reach};

pub(super) fn start(name: &str, link: ModbusLink, launcher: &mut Launcher<'_>) {
    let channel = Arc::new(Channel::new(link.transport, link.timeout, &mut launcher.lines));
    for unit in link.units {
        let shadow =
            launcher.shadow(format!("{name}/{}", unit.address), Reach::Polled, unit.devices());
        let (channel, clock) = (channel.clone(), launcher.site.clock);
        launcher.terminal(shadow, move || Unit::new(&unit, channel.clone(), clock));
    }
}

struct Unit {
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
    fn new(unit: &ModbusUnit, channel: Arc<Channel>, clock: Clock) -> Self {
        let groups = unit
            .devices
            .iter()
            .enumerate()
            .flat_map(|(index, device)| groups(index, device))
            .collect();
        Self {
            client: Client::new(channel.clone(), unit.address),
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

    async fn poll(&mut self, job: usize) -> Poll {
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
}
