//! Terminals and DTUs that have dialled in but are not configured, for a technician to add.

use std::collections::VecDeque;
use std::net::SocketAddr;

use metergate_support::clock;
use parking_lot::Mutex;

use crate::status::UnknownTerminal;

const MAX_LISTED: usize = 256;

#[derive(Default)]
pub struct UnknownTerminals(Mutex<VecDeque<UnknownTerminal>>);

impl UnknownTerminals {
    pub fn saw(&self, link: &str, address: String, peer: Option<SocketAddr>) {
        let mut listed = self.0.lock();
        listed.retain(|known| known.address != address || known.link != link);
        listed.truncate(MAX_LISTED - 1);
        let (link, last_seen_ts) = (link.to_owned(), clock::unix_ms());
        listed.push_front(UnknownTerminal { link, address, peer, last_seen_ts });
    }

    /// Those that are still not configured will be heard again.
    pub fn forget_all(&self) {
        self.0.lock().clear();
    }

    /// The latest first.
    pub fn list(&self) -> Vec<UnknownTerminal> {
        self.0.lock().iter().cloned().collect()
    }
}
