//! DL/T 376.1: terminals dial in, are polled, and also report unasked.
//!
//! A connection's task answers whatever the terminal starts, so confirms never wait behind a
//! poll. The terminal's actor sends its requests through the [`Port`].

mod asker;
mod concentrator;
mod connection;
mod items;
mod port;
mod records;

use std::collections::HashMap;
use std::sync::Arc;

use metergate_dlt376::TerminalAddress;
use parking_lot::Mutex;

use self::asker::Asker;
use self::concentrator::Concentrator;
use self::port::Port;
use super::{Launcher, Site};
use crate::config::Dlt376Link;
use crate::link;
use crate::terminal::Reach;
use crate::throttle::Throttle;

/// Beyond two for each terminal, which may dial again before its old connection is known dead.
const SPARE_CONNECTIONS: usize = 256;

/// What the connections of one link share.
struct Switchboard {
    name: String,
    site: Site,
    ports: HashMap<TerminalAddress, Arc<Port>>,
    log: Mutex<Throttle>,
}

pub(super) fn start(name: &str, link: Dlt376Link, launcher: &mut Launcher<'_>) {
    let mut ports = HashMap::new();
    for terminal in link.terminals {
        let shadow = launcher.shadow(
            format!("{name}/{}", terminal.address),
            Reach::DialsIn,
            terminal.devices(),
        );
        let port = Arc::new(Port::new(terminal, shadow.clone()));
        ports.insert(port.terminal.address, port.clone());
        let (site, timeout) = (launcher.site.clone(), link.timeout);
        launcher.terminal(shadow, port.clone(), move || {
            Concentrator::new(Asker::new(port.clone(), site.clone(), timeout))
        });
    }
    let board = Arc::new(Switchboard {
        name: name.to_owned(),
        site: launcher.site.clone(),
        ports,
        log: Mutex::default(),
    });
    launcher.tasks.spawn(async move {
        let report =
            |problem: &str| board.ports.values().for_each(|port| port.shadow.lost(problem));
        let serve = |stream, peer| connection::serve(board.clone(), stream, peer);
        link::accept_for_ever(
            &link.listener,
            2 * board.ports.len() + SPARE_CONNECTIONS,
            report,
            serve,
        )
        .await;
    });
}
