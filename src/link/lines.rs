//! Hands links that name the same port, serial server or DTU the same line.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::dtu::{Dock, Harbour};
use super::{Line, Strangers};
use crate::config::Endpoint;

#[derive(Default)]
pub(crate) struct Lines {
    lines: HashMap<String, Arc<Line>>,
    docks: HashMap<SocketAddr, Vec<Arc<Dock>>>,
}

impl Lines {
    pub(crate) fn get(&mut self, link: &str, endpoint: &Endpoint, timeout: Duration) -> Arc<Line> {
        let mut new = || {
            let Endpoint::Dtu(dtu) = endpoint else { return Line::new(endpoint, None, timeout) };
            let dock = Arc::new(Dock::new(link, dtu.clone()));
            self.docks.entry(dtu.listener.address).or_default().push(dock.clone());
            Line::new(endpoint, Some(dock), timeout)
        };
        self.lines.entry(endpoint.identity()).or_insert_with(|| Arc::new(new())).clone()
    }

    /// Starts listening for the DTUs of all the lines.
    pub(crate) fn listen(self, strangers: &Arc<Strangers>, tasks: &mut JoinSet<()>) {
        for docks in self.docks.into_values() {
            let harbour = Harbour { docks, strangers: strangers.clone(), log: Default::default() };
            tasks.spawn(Arc::new(harbour).listen_for_ever());
        }
    }
}
