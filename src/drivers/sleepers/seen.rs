//! What a network has already told of a device: its latest messages, and where its downlinks go.

use serde::{Deserialize, Serialize};

use crate::journal::{Change, Space};
use crate::site::Site;

const SPACE: Space = "sleeper.seen";
/// Far more than a broker has unacknowledged, or a cloud repeats.
const REMEMBERED: usize = 256;
/// Hex digits. A new message is taken for a known one once in a million million.
const KEY_LENGTH: usize = 12;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen {
    /// End to end, oldest first.
    keys: String,
    pub(super) route: Option<String>,
}

impl Seen {
    pub(super) fn open(site: &Site, device_id: &str) -> Self {
        site.journal.note(SPACE, device_id).unwrap_or_default()
    }

    /// False if it is known. A message with more `events` than are usually kept is kept whole.
    pub(super) fn admit(&mut self, key: &str, events: usize) -> bool {
        let key = &key[..KEY_LENGTH];
        let is_new = self.keys.as_bytes().chunks(KEY_LENGTH).all(|known| known != key.as_bytes());
        if is_new {
            self.keys += key;
            self.keys.drain(..self.keys.len().saturating_sub(REMEMBERED.max(events) * KEY_LENGTH));
        }
        is_new
    }

    pub(super) fn save(&self, device_id: &str) -> Change {
        Change::json(SPACE, device_id, self)
    }
}
