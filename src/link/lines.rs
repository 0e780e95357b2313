//! Hands everyone who names the same port, serial server or DTU the same line.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::dtu::{Dock, Harbour};
use super::{Line, Strangers};
use crate::config::{Endpoint, Listener};

pub(crate) struct Lines {
    strangers: Arc<Strangers>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lines: HashMap<String, (Arc<Line>, Option<Arc<Dock>>)>,
    harbours: HashMap<Listener, (Arc<Harbour>, JoinSet<()>)>,
    /// By link and address.
    connections: HashMap<(String, String), Arc<dyn Any + Send + Sync>>,
}

impl Lines {
    pub(crate) fn new(strangers: Arc<Strangers>) -> Self {
        Self { strangers, state: Mutex::default() }
    }

    /// A DTU's line is of use only after [`Lines::settle`].
    pub(crate) fn get(&self, link: &str, endpoint: &Endpoint, timeout: Duration) -> Arc<Line> {
        let dtu = if let Endpoint::Dtu(dtu) = endpoint { Some(dtu) } else { None };
        let lines = &mut self.state.lock().lines;
        match lines.get(&endpoint.identity()) {
            Some((line, dock)) if dock.as_ref().map(|dock| &dock.dtu) == dtu => line.clone(),
            _ => {
                let dock = dtu.map(|dtu| Arc::new(Dock::new(link, dtu.clone())));
                let line = Arc::new(Line::new(endpoint, dock.clone(), timeout));
                lines.insert(endpoint.identity(), (line.clone(), dock));
                line
            }
        }
    }

    /// Whether [`Lines::get`] would put a new line in place of one that is in use.
    pub(crate) fn would_replace(&self, endpoint: &Endpoint) -> bool {
        let Endpoint::Dtu(dtu) = endpoint else { return false };
        let lines = &self.state.lock().lines;
        lines
            .get(&endpoint.identity())
            .and_then(|(_, dock)| dock.as_ref())
            .is_some_and(|it| it.dtu != *dtu)
    }

    /// The place of a link's own connection, since many a device takes only one at a time.
    pub(crate) fn connection<T: Any + Default + Send + Sync>(
        &self,
        link: &str,
        address: &str,
    ) -> Arc<T> {
        let connections = &mut self.state.lock().connections;
        let place = connections.entry((link.to_owned(), address.to_owned()));
        place.or_insert_with(|| Arc::<T>::default()).clone().downcast().unwrap_or_default()
    }

    /// Closes the lines that nobody holds, and listens for the DTUs of the others.
    pub(crate) fn settle(&self) {
        let State { lines, harbours, connections } = &mut *self.state.lock();
        connections.retain(|_, connection| Arc::strong_count(connection) > 1);
        lines.retain(|_, (line, _)| Arc::strong_count(line) > 1);
        let mut docks = HashMap::<Listener, Vec<_>>::new();
        for dock in lines.values().filter_map(|(_, dock)| dock.clone()) {
            docks.entry(dock.dtu.listener.clone()).or_default().push(dock);
        }
        for listener in docks.keys() {
            harbours.entry(listener.clone()).or_insert_with(|| {
                let harbour = Harbour::new(listener.clone(), self.strangers.clone());
                let (harbour, mut task) = (Arc::new(harbour), JoinSet::new());
                task.spawn(harbour.clone().listen_for_ever());
                (harbour, task)
            });
        }
        harbours.retain(|listener, (harbour, _)| {
            harbour.take_docks(docks.remove(listener).unwrap_or_default())
        });
    }

    /// The far end of a DTU's line.
    #[cfg(test)]
    pub(crate) fn dial(&self, endpoint: &Endpoint) -> tokio::io::DuplexStream {
        let (near, far) = tokio::io::duplex(1 << 16);
        self.state.lock().lines[&endpoint.identity()].1.as_ref().unwrap().connect(near);
        far
    }

    pub(crate) fn has_lost_a_task(&self) -> bool {
        self.state.lock().harbours.values_mut().any(|(_, task)| task.try_join_next().is_some())
    }

    pub(crate) fn close(&self) {
        *self.state.lock() = State::default();
    }
}
