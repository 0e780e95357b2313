//! Terminals and DTUs that have dialled in but are not configured, for a technician to add.

use std::collections::VecDeque;
use std::net::SocketAddr;

use parking_lot::Mutex;

use crate::status::UnknownTerminal;
use metergate_support::clock;

const MAX_LISTED: usize = 256;

#[derive(Default)]
pub(crate) struct UnknownTerminals(Mutex<VecDeque<UnknownTerminal>>);

impl UnknownTerminals {
    pub(crate) fn saw(&self, link: &str, address: String, peer: Option<SocketAddr>) {
        let mut listed = self.0.lock();
        listed.retain(|known| known.address != address || known.link != link);
        listed.truncate(MAX_LISTED - 1);
        let (link, last_seen_ts) = (link.to_owned(), clock::unix_ms());
        listed.push_front(UnknownTerminal { link, address, peer, last_seen_ts });
    }

    /// Those that are still not configured will be heard again.
    pub(crate) fn forget_all(&self) {
        self.0.lock().clear();
    }

    /// The latest first.
    pub(crate) fn list(&self) -> Vec<UnknownTerminal> {
        self.0.lock().iter().cloned().collect()
    }
}
