//! One driver per protocol: each turns jobs into exchanges, and replies into records.

mod dlt376;
mod dlt645;
mod modbus;
mod records;
mod sleepers;
mod strikes;

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::config::{Device, Link, Protocol};
use crate::link::Lines;
use crate::site::Site;
use crate::terminal::{self, Abilities, Driver, Reach, Shadow, Terminal};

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
        let terminal =
            Arc::new(Terminal { shadow, queue: Arc::default(), abilities, sleeper: None });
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
            Protocol::Dlt645(link) => dlt645::start(&name, link, &mut launcher),
            Protocol::Sleepers(link) => sleepers::start(&name, link, &mut launcher),
        }
    }
    launcher.lines.listen(&launcher.site.strangers, launcher.tasks);
    launcher.terminals
}
