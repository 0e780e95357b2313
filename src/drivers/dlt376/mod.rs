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
mod events;
mod forward;
mod harvest;
mod history;
mod items;
mod port;
mod reports;
mod rings;
mod search;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metergate_dlt376::TerminalAddress;
use parking_lot::Mutex;

use self::asker::Asker;
use self::concentrator::Concentrator;
use self::connection::Arrival;
use self::port::Port;
use super::Launcher;
use crate::config::{Dlt376Link, Dlt376Options, Endpoint, Listener};
use crate::link;
use crate::site::Site;
use crate::terminal::Reach;
use crate::throttle::Throttle;

const REOPEN_PAUSE: Duration = Duration::from_secs(1);

/// What the connections of one link share.
struct Switchboard {
    name: String,
    site: Site,
    options: Dlt376Options,
    ports: HashMap<TerminalAddress, Arc<Port>>,
    log: Mutex<Throttle>,
}

pub(super) fn start(name: &str, link: Dlt376Link, launcher: &mut Launcher<'_>) {
    let Dlt376Link { line, options, terminals, .. } = link;
    let reach = if matches!(line, Endpoint::Dtu(_)) { Reach::DialsIn } else { Reach::Polled };
    let (site, mut ports) = (launcher.site.clone(), HashMap::new());
    let shared_line = (reach == Reach::Polled).then(Arc::default);
    for terminal in terminals {
        let shadow =
            launcher.shadow(format!("{name}/{}", terminal.address), reach, terminal.devices());
        let port = Arc::new(Port::new(terminal, options, shadow.clone(), site.clone()));
        ports.insert(port.terminal.address, port.clone());
        let shared_line = shared_line.clone();
        launcher.terminal(shadow, port.clone(), move || {
            Concentrator::new(Asker::new(port.clone(), shared_line.clone()))
        });
    }
    let board = Arc::new(Switchboard {
        name: name.to_owned(),
        site,
        options,
        ports,
        log: Mutex::default(),
    });
    match line {
        Endpoint::Dtu(dtu) => launcher.tasks.spawn(board.listen(dtu.listener)),
        endpoint => launcher.tasks.spawn(board.keep_open(endpoint)),
    };
}

impl Switchboard {
    async fn listen(self: Arc<Self>, listener: Listener) {
        let report = |problem: &str| self.ports.values().for_each(|port| port.shadow.lost(problem));
        let serve = |stream, peer, guest| {
            connection::serve(self.clone(), Box::new(stream), Some(Arrival { peer, guest }))
        };
        link::accept_for_ever(
            &listener,
            link::Capacity::for_peers(self.ports.len()),
            report,
            serve,
        )
        .await;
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
                Err(error) => self.ports.values().for_each(|port| port.is_down(&error.to_string())),
            }
            tokio::time::sleep(REOPEN_PAUSE).await;
        }
    }
}
