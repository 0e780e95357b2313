//! One driver per protocol: each turns jobs into exchanges, and replies into records.

mod dlt376;
mod modbus;

use std::sync::Arc;

use jiff::tz::TimeZone;
use tokio::task::JoinSet;

use crate::clock::Clock;
use crate::config::{Device, Link, Protocol};
use crate::journal::Journal;
use crate::link::Lines;
use crate::terminal::{self, Driver, Reach, Shadow};

/// What every driver needs of its surroundings.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) journal: Journal,
    pub(crate) clock: Clock,
    /// Of the devices' own clocks.
    pub(crate) timezone: TimeZone,
}

/// Collects the tasks and terminals that the drivers start.
struct Launcher<'a> {
    site: Site,
    lines: Lines,
    tasks: &'a mut JoinSet<()>,
    shadows: Vec<Arc<Shadow>>,
}

impl Launcher<'_> {
    fn shadow<'a>(
        &mut self,
        name: String,
        reach: Reach,
        devices: impl Iterator<Item = &'a Device>,
    ) -> Arc<Shadow> {
        let devices = devices.cloned().collect();
        let shadow =
            Arc::new(Shadow::new(name, reach, devices, self.site.journal.clone(), self.site.clock));
        self.shadows.push(shadow.clone());
        shadow
    }

    fn terminal<D: Driver + 'static>(
        &mut self,
        shadow: Arc<Shadow>,
        new_driver: impl FnMut() -> D + Send + 'static,
    ) {
        self.tasks.spawn(terminal::supervise(shadow, self.site.journal.clone(), new_driver));
    }
}

/// Starts every link and terminal. None of the tasks ends by itself.
pub(crate) fn start(links: Vec<Link>, site: Site, tasks: &mut JoinSet<()>) -> Vec<Arc<Shadow>> {
    let mut launcher = Launcher { site, lines: Lines::default(), tasks, shadows: Vec::new() };
    for Link { name, protocol } in links {
        match protocol {
            Protocol::Modbus(link) => modbus::start(&name, link, &mut launcher),
            Protocol::Dlt376(link) => dlt376::start(&name, link, &mut launcher),
        }
    }
    launcher.shadows
}
