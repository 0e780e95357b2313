//! DL/T 376.1: terminals are polled, and also report unasked.
//!
//! A connection's task answers whatever the terminal starts, so confirms never wait behind a
//! poll. The terminal's actor sends its requests through the [`Port`].

mod allowance;
mod archive;
mod archivist;
mod asker;
mod concentrator;
mod connection;
mod dropped;
mod events;
mod forward;
mod harvest;
mod history;
mod items;
mod numbers;
mod port;
mod reports;
mod rings;
mod search;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use metergate_dlt376::TerminalAddress;
use metergate_support::Throttle;
use parking_lot::Mutex;

pub(crate) use self::archive::archived_meters;
use self::asker::Asker;
use self::concentrator::Concentrator;
use self::connection::Arrival;
use self::port::Port;
use super::Launcher;
use crate::config::{Dlt376Link, Dlt376Options, Endpoint, Listener};
use crate::link::{self, Tap};
use crate::site::Site;
use crate::terminal::Reach;

const REOPEN_PAUSE: Duration = Duration::from_secs(1);

/// What the connections of one link share.
struct Switchboard {
    name: String,
    site: Site,
    options: Dlt376Options,
    /// A reload replaces some of them under the open connections.
    ports: Mutex<HashMap<TerminalAddress, Arc<Port>>>,
    tap: Tap,
    log: Mutex<Throttle>,
}

pub(super) fn start(link: Dlt376Link, launcher: &mut Launcher<'_>) {
    let (Dlt376Link { line, options, terminals, .. }, site, name) =
        (link, launcher.site, launcher.name);
    let reach = if matches!(line, Endpoint::Dtu(_)) { Reach::DialsIn } else { Reach::Polled };
    let board = launcher.shared(|| Switchboard {
        name: name.to_owned(),
        site: site.clone(),
        options,
        ports: Mutex::default(),
        tap: site.taps.of(name),
        log: Mutex::default(),
    });
    let configured: HashSet<_> = terminals.iter().map(|terminal| terminal.address).collect();
    let removed = Vec::from_iter(board.ports.lock().extract_if(|it, _| !configured.contains(it)));
    removed.iter().for_each(|(_, port)| port.hand_over(None));
    let shared_line = (reach == Reach::Polled).then(Arc::default);
    for terminal in terminals {
        let Some(shadow) = launcher.new_shadow(terminal.address, reach, terminal.devices()) else {
            continue;
        };
        let port = Arc::new(Port::new(terminal, options, shadow.clone(), site.clone()));
        let replaced = board.ports.lock().insert(port.terminal.address, port.clone());
        replaced.inspect(|old| old.hand_over(Some(&port)));
        let shared_line = shared_line.clone();
        launcher.terminal(shadow, port.clone(), move || {
            Concentrator::new(Asker::new(port.clone(), shared_line.clone()))
        });
    }
    if let Some(part) = launcher.link_part() {
        match line {
            Endpoint::Dtu(dtu) => part.tasks.spawn(board.listen(dtu.listener)),
            endpoint => part.tasks.spawn(board.keep_open(endpoint)),
        };
    }
}

impl Switchboard {
    fn port(&self, address: TerminalAddress) -> Option<Arc<Port>> {
        self.ports.lock().get(&address).cloned()
    }

    fn all_ports(&self) -> Vec<Arc<Port>> {
        self.ports.lock().values().cloned().collect()
    }

    async fn listen(self: Arc<Self>, listener: Listener) {
        let report = |problem: Option<&str>| {
            problem
                .inspect(|problem| self.all_ports().iter().for_each(|it| it.shadow.lost(problem)));
        };
        let serve = |stream, peer, guest| {
            connection::serve(self.clone(), Box::new(stream), Some(Arrival { peer, guest }))
        };
        let capacity = || link::Capacity::for_peers(self.ports.lock().len());
        link::accept_for_ever(&listener, capacity, report, serve).await;
    }

    async fn keep_open(self: Arc<Self>, endpoint: Endpoint) {
        loop {
            match link::open(&endpoint, self.options.timeout).await {
                // In a task of its own, so that a panic ends this connection and no more.
                Ok(stream) => {
                    let mut task = tokio::task::JoinSet::new();
                    task.spawn(connection::serve(self.clone(), stream, None));
                    task.join_next().await;
                }
                Err(error) => {
                    self.all_ports().iter().for_each(|port| port.is_down(&error.to_string()))
                }
            }
            tokio::time::sleep(REOPEN_PAUSE).await;
        }
    }
}
