//! Which connection a terminal is using now, and how much it may send unasked.

use std::net::SocketAddr;

use metergate_core::link::Takeovers;
use metergate_core::terminal::{Fault, Reach, Shadow};
use metergate_support::Notice;
use metergate_text::{Text, text};
use parking_lot::Mutex;
use serde_json::json;

use super::record_rate_limit::RecordRateLimit;
use super::socket::{Outbox, Outgoing, Sending, Socket};

/// `T` is what its protocol keeps for as long as one connection lasts.
pub(in crate::drivers) struct Attachment<T> {
    pub(in crate::drivers) rate_limit: Mutex<RecordRateLimit>,
    takeovers: Mutex<Takeovers>,
    /// Or why there is none.
    session: Mutex<Result<Session<T>, Text>>,
}

struct Session<T> {
    outbox: Outbox,
    peer: Option<SocketAddr>,
    talk: T,
}

impl<T> Attachment<T> {
    pub(in crate::drivers) fn new(max_records_per_hour: Option<u32>, meters: usize) -> Self {
        Self {
            rate_limit: RecordRateLimit::new(max_records_per_hour, meters).into(),
            takeovers: Mutex::default(),
            session: Err(text!("the link is not open yet", "链路尚未打开")).into(),
        }
    }
}

/// Where a terminal's actor meets its connection.
pub(in crate::drivers) trait Attached {
    type Talk;

    fn attachment(&self) -> &Attachment<Self::Talk>;

    fn shadow(&self) -> &Shadow;

    /// An event of the terminal itself. As with `online`, a journal that takes nothing must not keep it out.
    fn try_to_record(&self, name: &str, detail: &serde_json::Value);

    /// Makes this connection the terminal's own, in place of any other.
    fn attach(&self, socket: &Socket, talk: Self::Talk) {
        let (Attachment { session, takeovers, .. }, peer) = (self.attachment(), socket.peer);
        let new = Session { outbox: socket.outbox.clone(), peer, talk };
        let Ok(mut old) = std::mem::replace(&mut *session.lock(), Ok(new)) else { return };
        // If its outbox is full it is stuck, and ends at its write timeout.
        let _ = old.outbox.try_send(Outgoing::Replaced);
        let Some((previous, current)) = old.peer.zip(peer) else { return };
        takeovers.lock().note(previous, current);
        self.shadow().note_conflict(&takeovers.lock().take_rivals());
        if previous.ip() != current.ip() {
            let name = self.shadow().name();
            tracing::warn!("{name}: a connection from {current} replaces that from {previous}");
            let detail = json!({ "previous": previous, "current": current });
            self.try_to_record("connection_replaced", &detail);
        }
    }

    /// Whether it may come online now, which costs an `online` and an `offline` event for each device.
    fn may_log_in(&self) -> bool {
        let may = !self.is_over_its_cap();
        if may {
            self.attachment().rate_limit.lock().spend(2 * self.shadow().devices().len());
        }
        may
    }

    /// After a reload. With no successor, the connection ends unless it serves another terminal. Tells
    /// whether the successor has got one, on which `renew` has ended what was awaited.
    fn pass_connection(
        &self,
        successor: Option<&Self>,
        renew: impl FnOnce(&mut Self::Talk),
    ) -> bool {
        let replaced = Err(text!("the configuration has changed", "配置已更改"));
        let old = std::mem::replace(&mut *self.attachment().session.lock(), replaced);
        let Ok(mut session) = old else { return false };
        let _ = session.outbox.try_send(Outgoing::Replaced);
        let Some(successor) = successor else { return false };
        renew(&mut session.talk);
        *successor.attachment().session.lock() = Ok(session);
        successor.shadow().heard();
        true
    }

    fn is_attached(&self, socket: &Socket) -> bool {
        let session = self.attachment().session.lock();
        session.as_ref().is_ok_and(|session| session.outbox.same_receiver(&socket.outbox))
    }

    fn detach(&self, socket: &Socket, reason: Text) {
        if self.is_attached(socket) {
            self.is_down(reason.clone());
            if self.shadow().reach() == Reach::DialsIn {
                self.shadow().lost(reason);
            }
        }
    }

    /// Its connection then ends, unless it serves another terminal.
    fn hang_up(&self, reason: Text) {
        let old = std::mem::replace(&mut *self.attachment().session.lock(), Err(reason.clone()));
        if let Ok(mut session) = old {
            let _ = session.outbox.try_send(Outgoing::Replaced);
            self.shadow().lost(reason);
        }
    }

    fn is_down(&self, reason: Text) {
        *self.attachment().session.lock() = Err(reason);
    }

    /// `None` while it has no connection.
    fn with_talk<R>(&self, act: impl FnOnce(&mut Self::Talk) -> R) -> Option<R> {
        self.attachment().session.lock().as_mut().ok().map(|session| act(&mut session.talk))
    }

    /// `prepare` gives the bytes, and whatever its caller needs to await the reply.
    fn send<R>(
        &self,
        permit: Option<Sending>,
        prepare: impl FnOnce(&mut Self::Talk) -> (Vec<u8>, R),
    ) -> Result<R, Fault> {
        let mut session = self.attachment().session.lock();
        let session = session.as_mut().map_err(|reason| match self.shadow().reach() {
            Reach::DialsIn => Fault::Offline,
            Reach::Polled => Fault::LinkDown(reason.clone()),
        })?;
        let (bytes, awaiting) = prepare(&mut session.talk);
        let sent = session.outbox.try_send(Outgoing::Bytes(bytes, permit.map(Box::new)));
        sent.map_err(|_| Fault::LinkDown(text!("the connection is stuck", "连接阻塞")))?;
        Ok(awaiting)
    }

    /// Says so in an event, once an hour.
    fn is_over_its_cap(&self) -> bool {
        let Attachment { rate_limit, session, .. } = self.attachment();
        let mut rate_limit = rate_limit.lock();
        if rate_limit.is_spent() && rate_limit.needs_notice() {
            let (name, cap) = (self.shadow().name(), rate_limit.per_hour);
            Notice::new("rate_limited", text!("{name} is over its {cap} records an hour, and has to wait", "{name} 的上报量超过每小时 {cap} 条，已被限流"), text!("See what it sends with `metergate trace`. If that is as it should be, raise `max_records_per_hour`.", "请用 `metergate trace` 查看其报文。如属正常上报，请调大 `max_records_per_hour`。")).raise();
            let peer = session.lock().as_ref().ok().and_then(|session| session.peer);
            self.try_to_record("rate_limited", &json!({ "maxRecordsPerHour": cap, "peer": peer }));
        }
        rate_limit.is_spent()
    }
}
