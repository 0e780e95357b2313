//! Copies of a link's frames, made only while someone is tracing it.

use std::collections::HashMap;
use std::sync::Arc;

use metergate_support::clock;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

/// A tracer that falls further behind is told how many it has missed.
const BUFFERED_FRAMES: usize = 512;
const MAX_SHOWN_BYTES: usize = 16 << 10;

/// By link. A tap outlives reloads, so a trace goes on through one.
#[derive(Default)]
pub struct Taps(Mutex<HashMap<String, Tap>>);

#[derive(Clone, Default)]
pub struct Tap(Arc<TapState>);

#[derive(Default)]
struct TapState {
    sender: Mutex<Option<broadcast::Sender<Traced>>>,
    /// Each [`Concealment`] holds a copy.
    concealments: Arc<()>,
}

/// While it lives, a link's frames are shown as FF.
pub struct Concealment {
    _counted: Arc<()>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traced {
    pub ts: i64,
    pub kind: Sighting,
    /// Who is at the other end, where a link has several: an address or a topic.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub peer: String,
    #[serde(rename = "hex", serialize_with = "hex::serialize_upper")]
    #[serde(deserialize_with = "hex::deserialize")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sighting {
    Sent,
    Received,
    /// No valid reply came.
    Timeout,
}

impl Taps {
    pub fn of(&self, link: &str) -> Tap {
        self.0.lock().entry(link.to_owned()).or_default().clone()
    }
}

impl Tap {
    pub fn listen(&self) -> broadcast::Receiver<Traced> {
        self.0
            .sender
            .lock()
            .get_or_insert_with(|| broadcast::Sender::new(BUFFERED_FRAMES))
            .subscribe()
    }

    /// For a secret that no decoder could tell from other data.
    pub fn conceal(&self) -> Concealment {
        Concealment { _counted: self.0.concealments.clone() }
    }

    pub fn is_on(&self) -> bool {
        let mut sender = self.0.sender.lock();
        sender.take_if(|sender| sender.receiver_count() == 0);
        sender.is_some()
    }

    pub fn show(&self, kind: Sighting, peer: impl std::fmt::Display, bytes: &[u8]) {
        if self.is_on()
            && (kind == Sighting::Timeout || !bytes.is_empty())
            && let Some(sender) = &*self.0.sender.lock()
        {
            let mut bytes = bytes[..bytes.len().min(MAX_SHOWN_BYTES)].to_vec();
            if Arc::strong_count(&self.0.concealments) > 1 {
                bytes.fill(0xFF);
            }
            let _ =
                sender.send(Traced { ts: clock::unix_ms(), kind, peer: peer.to_string(), bytes });
        }
    }
}
