//! Where a terminal's actor meets whichever connection the terminal is using now.

use std::sync::Arc;

use metergate_dlt376::Frame;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::config::Dlt376Terminal;
use crate::terminal::Shadow;

/// More than the frames of any reply to a single item.
pub(super) const MAX_REPLY_FRAMES: u8 = 16;

pub(super) struct Port {
    pub(super) terminal: Dlt376Terminal,
    pub(super) shadow: Arc<Shadow>,
    session: Mutex<Option<Session>>,
}

struct Session {
    outbox: Outbox,
    protocol_id: u8,
    replies: Option<mpsc::Sender<Frame>>,
}

/// Stands for a connection.
pub(super) type Outbox = mpsc::Sender<Outgoing>;

pub(super) enum Outgoing {
    Bytes(Vec<u8>),
    /// A terminal of this connection has moved to another.
    Replaced,
}

impl Port {
    pub(super) fn new(terminal: Dlt376Terminal, shadow: Arc<Shadow>) -> Self {
        Self { terminal, shadow, session: Mutex::new(None) }
    }

    /// Makes this connection the terminal's own, in place of any other.
    pub(super) fn attach(&self, outbox: &Outbox, protocol_id: u8) {
        if !self.is_attached(outbox) {
            let session = Session { outbox: outbox.clone(), protocol_id, replies: None };
            if let Some(old) = self.session.lock().replace(session) {
                // If its outbox is full it is stuck, and ends at its write timeout.
                let _ = old.outbox.try_send(Outgoing::Replaced);
            }
        }
        self.shadow.heard();
    }

    pub(super) fn is_attached(&self, outbox: &Outbox) -> bool {
        self.session.lock().as_ref().is_some_and(|session| session.outbox.same_channel(outbox))
    }

    pub(super) fn detach(&self, outbox: &Outbox, reason: &str) {
        if self.session.lock().take_if(|session| session.outbox.same_channel(outbox)).is_some() {
            self.shadow.lost(reason);
        }
    }

    /// Passes a frame to the request that is waiting, if there is one.
    pub(super) fn deliver(&self, reply: Frame) {
        self.shadow.heard();
        if let Some(Session { replies: Some(replies), .. }) = &*self.session.lock() {
            let _ = replies.try_send(reply);
        }
    }

    /// Sends what `build` makes of the terminal's protocol id, or nothing if it is not there.
    /// The receiver gets every reply that follows, and closes with the connection.
    pub(super) fn request(
        &self,
        build: impl FnOnce(u8) -> Option<Frame>,
    ) -> Option<(Frame, mpsc::Receiver<Frame>)> {
        let mut session = self.session.lock();
        let session = session.as_mut()?;
        let request = build(session.protocol_id)?;
        session.outbox.try_send(Outgoing::Bytes(request.encode())).ok()?;
        let (sender, receiver) = mpsc::channel(MAX_REPLY_FRAMES.into());
        session.replies = Some(sender);
        Some((request, receiver))
    }
}
