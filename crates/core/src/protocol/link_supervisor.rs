//! The running links and terminals, and how a new configuration replaces only what has changed.
//!
//! A part is a terminal's actor, or a link's own task. It runs for as long as the configuration
//! has something with its fingerprint.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinSet;

use super::Link;
use crate::driver_context::DriverContext;
use crate::settings::{Device, Fingerprint};
use crate::terminal::{self, Capabilities, Driver, Reach, Shadow, Terminal};

/// For a command that is running on a terminal that has changed.
const COMMAND_GRACE: Duration = Duration::from_secs(5);

pub struct LinkSupervisor {
    context: DriverContext,
    parts: HashMap<Fingerprint, Part>,
    /// What the parts of a link have in common. It keeps the line even of a link without devices.
    shared: HashMap<Fingerprint, Arc<dyn Any + Send + Sync>>,
}

#[derive(Default)]
pub struct Part {
    /// None of them ends by itself.
    pub tasks: JoinSet<()>,
    pub terminals: Vec<Arc<Terminal>>,
}

/// Starts those parts of one link that are not running yet.
pub struct Launcher<'a> {
    pub context: &'a DriverContext,
    pub name: &'a str,
    link: Fingerprint,
    parts: &'a mut HashMap<Fingerprint, Part>,
    shared: &'a mut HashMap<Fingerprint, Arc<dyn Any + Send + Sync>>,
}

impl LinkSupervisor {
    pub fn new(context: DriverContext) -> Self {
        Self { context, parts: HashMap::new(), shared: HashMap::new() }
    }

    /// Gives the terminals that are then running, in the configuration's order.
    pub async fn apply(&mut self, links: Vec<Link>) -> Vec<Arc<Terminal>> {
        let keys: Vec<_> = links.iter().flat_map(keys).collect();
        let wanted: HashSet<_> = keys.iter().collect();
        let stale = self.parts.extract_if(|key, _| !wanted.contains(key));
        join_all(stale.map(|(_, part)| part.stop())).await;
        self.shared.retain(|key, _| wanted.contains(key));
        *self.context.disabled.lock() = links.iter().flat_map(|it| it.disabled.clone()).collect();
        for Link { name, config, fingerprint: link, .. } in links {
            let Self { context, parts, shared } = self;
            config.start(&mut Launcher { context, name: &name, link, parts, shared });
        }
        self.context.lines.settle();
        keys.iter()
            .filter_map(|key| self.parts.get(key))
            .flat_map(|it| it.terminals.clone())
            .collect()
    }

    pub fn has_lost_a_task(&mut self) -> bool {
        self.parts.values_mut().any(|part| part.tasks.try_join_next().is_some())
            || self.context.lines.has_lost_a_task()
    }

    pub async fn stop(&mut self) {
        join_all(self.parts.values_mut().map(|part| part.tasks.shutdown())).await;
        self.parts.values().flat_map(|it| &it.terminals).for_each(|it| it.shadow.save());
        self.context.lines.close();
    }
}

fn keys(link: &Link) -> Vec<Fingerprint> {
    let terminals =
        link.config.terminals().into_iter().map(|it| key(link.fingerprint, it.into_iter()));
    std::iter::once(link.fingerprint).chain(terminals).collect()
}

fn key<'a>(link: Fingerprint, devices: impl Iterator<Item = &'a Device>) -> Fingerprint {
    devices.fold(link, |key, device| key.and(device.fingerprint))
}

impl Part {
    async fn stop(mut self) {
        // A sleeper's command does not need its actor to go on later.
        let wired = self.terminals.iter().filter(|terminal| terminal.sleeper.is_none());
        let finished = join_all(wired.map(|terminal| terminal.queue.close()));
        let _ = tokio::time::timeout(COMMAND_GRACE, finished).await;
        self.terminals.iter().for_each(|terminal| terminal.shadow.retire());
        self.tasks.shutdown().await;
        self.terminals.iter().for_each(|terminal| terminal.shadow.save());
    }
}

impl Launcher<'_> {
    pub fn shared<T: Any + Send + Sync>(&mut self, new: impl FnOnce() -> T) -> Arc<T> {
        let running = self.shared.get(&self.link).cloned();
        let shared = running.and_then(|it| it.downcast().ok()).unwrap_or_else(|| Arc::new(new()));
        self.shared.insert(self.link, shared.clone());
        shared
    }

    /// The link's own part, unless it is running.
    pub fn link_part(&mut self) -> Option<&mut Part> {
        (!self.parts.contains_key(&self.link)).then(|| self.parts.entry(self.link).or_default())
    }

    /// `None` if a terminal with these very devices is running.
    pub fn new_shadow<'a>(
        &self,
        address: impl std::fmt::Display,
        reach: Reach,
        devices: impl Iterator<Item = &'a Device> + Clone,
    ) -> Option<Arc<Shadow>> {
        (!self.parts.contains_key(&key(self.link, devices.clone()))).then(|| {
            let name = format!("{}/{address}", self.name);
            Arc::new(Shadow::new(name, reach, devices.cloned().collect(), self.context.clone()))
        })
    }

    pub fn terminal<D: Driver + 'static>(
        &mut self,
        shadow: Arc<Shadow>,
        capabilities: Arc<dyn Capabilities>,
        new_driver: impl FnMut() -> D + Send + 'static,
    ) {
        let terminal =
            Arc::new(Terminal { shadow, queue: Arc::default(), capabilities, sleeper: None });
        let time_of_day = |terminal: &Terminal| terminal.shadow.context().time_of_day();
        let actor = terminal::supervise(terminal.clone(), time_of_day, new_driver);
        self.actor(terminal, actor);
    }

    pub fn actor(
        &mut self,
        terminal: Arc<Terminal>,
        actor: impl Future<Output = ()> + Send + 'static,
    ) {
        let part = self.parts.entry(key(self.link, terminal.shadow.devices().iter())).or_default();
        part.terminals.push(terminal);
        part.tasks.spawn(actor);
    }
}
