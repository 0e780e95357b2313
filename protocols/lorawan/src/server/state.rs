//! What must outlive the process. A field added later needs a default.

use serde::{Deserialize, Serialize};

/// A request older than these can be replayed, but only into a session that never starts.
const MAX_USED_NONCES: usize = 256;
const MAX_JOIN_NONCE: u32 = 0xFF_FFFF;
/// 2025-01-01. The minutes from then fit a join nonce for three decades.
const NONCE_EPOCH_MS: i64 = 1_735_689_600_000;
/// Leaves a million joins, whatever the clock says.
const MAX_NONCE_FROM_CLOCK: u32 = 0xF0_0000;

/// Under 2 kB as JSON, apart from a downlink's id. A new device has the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// A fingerprint of the credentials that the rest belongs to.
    pub(super) owner: u32,
    pub(super) session: Option<Session>,
    /// The latest join, until an uplink shows that the device heard the answer.
    pub(super) offered: Option<Nonces>,
    pub(super) last_join_nonce: u32,
    /// Oldest first.
    pub(super) used_nonces: Vec<u16>,
    /// The id of the confirmed downlink that the next uplink gives the receipt for.
    pub(super) awaited: Option<String>,
}

/// With the AppKey, these give a session's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Nonces {
    pub(super) join: u32,
    pub(super) device: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Session {
    /// `None` with ABP.
    pub(super) nonces: Option<Nonces>,
    pub(super) last_up: u32,
    /// A fingerprint of that uplink's payload, to tell a retransmission from a reused counter.
    pub(super) last_payload: Option<u32>,
    /// How many of its retransmissions were answered.
    pub(super) repeats: u8,
    pub(super) next_down: u32,
}

impl State {
    /// Once so much time has passed that the same frame again is a new report.
    pub fn end_retransmissions(&mut self) {
        self.session.iter_mut().for_each(|session| session.last_payload = None);
    }

    /// For a device that counts its nonces from 0 again after a factory reset.
    pub fn forget_nonces(&mut self) {
        self.used_nonces.clear();
    }

    /// Spends `dev_nonce` and a join nonce. The latter also keeps up with the clock, so that it
    /// still rises after the storage was wiped: a 1.0.4 device refuses one that does not.
    pub(super) fn offer(&mut self, dev_nonce: u16, unix_ms: Option<i64>) -> Option<Nonces> {
        let minutes = unix_ms.map_or(0, |now| now.saturating_sub(NONCE_EPOCH_MS) / 60_000);
        let floor = u32::try_from(minutes).ok().filter(|it| *it <= MAX_NONCE_FROM_CLOCK);
        let join = self.last_join_nonce.saturating_add(1).max(floor.unwrap_or(0));
        if join > MAX_JOIN_NONCE {
            return None;
        }
        self.last_join_nonce = join;
        self.used_nonces.push(dev_nonce);
        self.used_nonces.drain(..self.used_nonces.len().saturating_sub(MAX_USED_NONCES));
        self.offered = Some(Nonces { join, device: dev_nonce });
        self.offered
    }
}
