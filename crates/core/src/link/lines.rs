//! Hands everyone who names the same port, serial server or DTU the same line.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::dtu::{DtuListener, DtuSlot};
use super::{Line, UnknownTerminals};
use crate::settings::{Endpoint, Listener};
use crate::status::BusStatus;

pub struct Lines {
    unknown_terminals: Arc<UnknownTerminals>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lines: HashMap<String, (Arc<Line>, Option<Arc<DtuSlot>>)>,
    /// By link, the identity of its line.
    identities: HashMap<String, String>,
    dtu_listeners: HashMap<Listener, (Arc<DtuListener>, JoinSet<()>)>,
    /// By link and address.
    connections: HashMap<(String, String), Arc<dyn Any + Send + Sync>>,
}

impl Lines {
    pub fn new(unknown_terminals: Arc<UnknownTerminals>) -> Self {
        Self { unknown_terminals, state: Mutex::default() }
    }

    /// A DTU's line is of use only after [`Lines::settle`].
    pub fn get(&self, link: &str, endpoint: &Endpoint, timeout: Duration) -> Arc<Line> {
        let dtu = if let Endpoint::Dtu(dtu) = endpoint { Some(dtu) } else { None };
        let State { lines, identities, .. } = &mut *self.state.lock();
        identities.insert(link.to_owned(), endpoint.identity());
        match lines.get(&endpoint.identity()) {
            Some((line, dtu_slot)) if dtu_slot.as_ref().map(|dtu_slot| &dtu_slot.dtu) == dtu => {
                line.clone()
            }
            _ => {
                let dtu_slot = dtu.map(|dtu| Arc::new(DtuSlot::new(link, dtu.clone())));
                let line = Arc::new(Line::new(endpoint, dtu_slot.clone(), timeout));
                if let Endpoint::Serial(port) = endpoint {
                    tokio::spawn(Line::close_while_unplugged(
                        Arc::downgrade(&line),
                        port.path.clone(),
                    ));
                }
                lines.insert(endpoint.identity(), (line.clone(), dtu_slot));
                line
            }
        }
    }

    /// The lines of these links, the busiest first.
    pub fn buses(&self, links: &[String]) -> Vec<BusStatus> {
        let State { lines, identities, .. } = &*self.state.lock();
        let mut by_line = HashMap::<&String, Vec<String>>::new();
        for (identity, link) in links.iter().filter_map(|it| Some((identities.get(it)?, it))) {
            by_line.entry(identity).or_default().push(link.clone());
        }
        let mut buses = Vec::from_iter(by_line.into_iter().filter_map(|(identity, links)| {
            let load = lines.get(identity)?.0.load.lock().share();
            Some(BusStatus { links, load: (load * 1000.0).round() / 1000.0 })
        }));
        buses.sort_by(|a, b| b.load.total_cmp(&a.load).then_with(|| a.links.cmp(&b.links)));
        buses
    }

    /// Whether [`Lines::get`] would put a new line in place of one that is in use.
    pub fn would_replace(&self, endpoint: &Endpoint) -> bool {
        let Endpoint::Dtu(dtu) = endpoint else { return false };
        let lines = &self.state.lock().lines;
        lines
            .get(&endpoint.identity())
            .and_then(|(_, dtu_slot)| dtu_slot.as_ref())
            .is_some_and(|it| it.dtu != *dtu)
    }

    /// The place of a link's own connection, since many a device takes only one at a time.
    pub fn connection<T: Any + Default + Send + Sync>(&self, link: &str, address: &str) -> Arc<T> {
        let State { connections, identities, .. } = &mut *self.state.lock();
        identities.remove(link);
        let place = connections.entry((link.to_owned(), address.to_owned()));
        place.or_insert_with(|| Arc::<T>::default()).clone().downcast().unwrap_or_default()
    }

    /// Closes the lines that nobody holds, and listens for the DTUs of the others.
    pub fn settle(&self) {
        let State { lines, identities, dtu_listeners, connections } = &mut *self.state.lock();
        connections.retain(|_, connection| Arc::strong_count(connection) > 1);
        lines.retain(|_, (line, _)| Arc::strong_count(line) > 1);
        identities.retain(|_, identity| lines.contains_key(identity));
        let mut dtu_slots = HashMap::<Listener, Vec<_>>::new();
        for dtu_slot in lines.values().filter_map(|(_, dtu_slot)| dtu_slot.clone()) {
            dtu_slots.entry(dtu_slot.dtu.listener.clone()).or_default().push(dtu_slot);
        }
        for listener in dtu_slots.keys() {
            dtu_listeners.entry(listener.clone()).or_insert_with(|| {
                let dtu_listener =
                    DtuListener::new(listener.clone(), self.unknown_terminals.clone());
                let (dtu_listener, mut task) = (Arc::new(dtu_listener), JoinSet::new());
                task.spawn(dtu_listener.clone().listen_for_ever());
                (dtu_listener, task)
            });
        }
        dtu_listeners.retain(|listener, (dtu_listener, _)| {
            dtu_listener.take_docks(dtu_slots.remove(listener).unwrap_or_default())
        });
    }

    /// The far end of a DTU's line.
    #[cfg(feature = "test-util")]
    pub fn dial(&self, endpoint: &Endpoint) -> tokio::io::DuplexStream {
        let (near, far) = tokio::io::duplex(1 << 16);
        self.state.lock().lines[&endpoint.identity()].1.as_ref().unwrap().connect(near);
        far
    }

    pub fn has_lost_a_task(&self) -> bool {
        self.state.lock().dtu_listeners.values_mut().any(|(_, task)| task.try_join_next().is_some())
    }

    pub fn close(&self) {
        *self.state.lock() = State::default();
    }
}
