//! One driver per protocol: each turns jobs into exchanges, and replies into records.

mod dlt376;
mod modbus;

use std::sync::Arc;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tokio::task::JoinSet;

use crate::clock::Clock;
use crate::config::{Device, Link, Protocol};
use crate::journal::Journal;
use crate::link::Lines;
use crate::terminal::{self, Abilities, Driver, Reach, Shadow, Terminal};

/// What every driver needs of its surroundings.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) journal: Journal,
    pub(crate) clock: Clock,
    /// Of the devices' own clocks.
    pub(crate) timezone: TimeZone,
}

impl Site {
    fn unix_ms(&self, device_time: DateTime) -> Option<i64> {
        Some(self.timezone.to_timestamp(device_time).ok()?.as_millisecond())
    }
}

/// Collects the tasks and terminals that the drivers start.
struct Launcher<'a> {
    site: Site,
    lines: Lines,
    tasks: &'a mut JoinSet<()>,
    terminals: Vec<Arc<Terminal>>,
}

impl Launcher<'_> {
    fn shadow<'a>(
        &self,
        name: String,
        reach: Reach,
        devices: impl Iterator<Item = &'a Device>,
    ) -> Arc<Shadow> {
        let devices = devices.cloned().collect();
        Arc::new(Shadow::new(name, reach, devices, self.site.journal.clone(), self.site.clock))
    }

    fn terminal<D: Driver + 'static>(
        &mut self,
        shadow: Arc<Shadow>,
        abilities: Arc<dyn Abilities>,
        new_driver: impl FnMut() -> D + Send + 'static,
    ) {
        let terminal = Arc::new(Terminal { shadow, queue: Arc::default(), abilities });
        self.terminals.push(terminal.clone());
        self.tasks.spawn(terminal::supervise(terminal, self.site.journal.clone(), new_driver));
    }
}

/// Starts every link and terminal. None of the tasks ends by itself.
pub(crate) fn start(links: Vec<Link>, site: Site, tasks: &mut JoinSet<()>) -> Vec<Arc<Terminal>> {
    let mut launcher = Launcher { site, lines: Lines::default(), tasks, terminals: Vec::new() };
    for Link { name, protocol } in links {
        match protocol {
            Protocol::Modbus(link) => modbus::start(&name, link, &mut launcher),
            Protocol::Dlt376(link) => dlt376::start(&name, link, &mut launcher),
        }
    }
    launcher.terminals
}
