//! Where a terminal's actor meets whichever connection the terminal is using now.

use metergate_core::link::SpentPermit;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::sync::oneshot;

use futures_channel::mpsc;
use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::{SendPermit, Takeovers};
use metergate_core::terminal::{Fault, Reach, Shadow};
use metergate_dlt376::{Frame, Peer};
use metergate_journal::Entry;
use metergate_telemetry::Origin;
use metergate_text::{Text, text};
use parking_lot::Mutex;
use serde_json::json;

use super::archive::Archive;
use super::concentrator::{ARCHIVE_JOB, EVENTS_JOB};
use super::config::{Dlt376Options, Dlt376Terminal};
use super::dropped::Dropped;
use super::numbers::Numbers;
use super::record_rate_limit::RecordRateLimit;
use crate::drivers::records;

/// More than the frames of any reply that is asked for.
pub(super) const MAX_REPLY_FRAMES: u8 = 32;
/// The 2009 and 2013 editions.
const USUAL_PROTOCOL_ID: u8 = 2;

pub(super) struct TerminalChannel {
    pub(super) terminal: Dlt376Terminal,
    pub(super) options: Dlt376Options,
    pub(super) shadow: Arc<Shadow>,
    pub(super) context: DriverContext,
    pub(super) archive: Archive,
    pub(super) rate_limit: Mutex<RecordRateLimit>,
    pub(super) numbers: Mutex<Numbers>,
    /// Its rings may have gone round to where they were.
    pub(super) rings_in_doubt: AtomicBool,
    dropped: Mutex<Option<Box<Dropped>>>,
    takeovers: Mutex<Takeovers>,
    /// EC1 and EC2 of the latest frame that had them.
    counters: Mutex<Option<[u8; 2]>>,
    /// So that the records of one meter share it.
    last_origin: Mutex<Option<Arc<Origin>>>,
    /// Or why there is none.
    session: Mutex<Result<Session, Text>>,
}

struct Session {
    outbox: Outbox,
    peer: Option<SocketAddr>,
    protocol_id: u8,
    replies: Option<mpsc::Sender<Frame>>,
    /// How many more frames may still be the reply to the latest request.
    frames_awaited: u8,
}

/// Stands for a connection. An empty channel of tokio's would take over 1 KiB for each.
pub(super) type Outbox = mpsc::Sender<Outgoing>;

/// A change's permit, on its way to the connection.
pub(super) struct Sending {
    pub(super) permit: SendPermit,
    /// Gets `None` if it was too late to send.
    pub(super) report: oneshot::Sender<Option<SpentPermit>>,
}

impl Sending {
    /// Whether the bytes may leave. They may not once their command has stopped waiting, since a newer one may follow.
    pub(super) fn spend(self) -> bool {
        let spent = self.permit.spend().ok();
        let is_in_time = spent.is_some();
        self.report.send(spent).is_ok() && is_in_time
    }
}

pub(super) enum Outgoing {
    /// With a permit if they are a change.
    Bytes(Vec<u8>, Option<Box<Sending>>),
    /// A terminal of this connection has moved to another, or has a new port.
    Replaced,
}

impl TerminalChannel {
    pub(super) fn new(
        terminal: Dlt376Terminal,
        options: Dlt376Options,
        shadow: Arc<Shadow>,
        context: DriverContext,
    ) -> Self {
        Self {
            archive: Archive::load(&context, shadow.name()),
            rate_limit: RecordRateLimit::new(options.max_records_per_hour, terminal.meters.len())
                .into(),
            numbers: Mutex::default(),
            rings_in_doubt: true.into(),
            dropped: Mutex::default(),
            takeovers: Mutex::default(),
            counters: Mutex::default(),
            last_origin: Mutex::default(),
            session: Err(text!("the link is not open yet", "链路尚未打开")).into(),
            terminal,
            options,
            shadow,
            context,
        }
    }

    /// Makes this connection the terminal's own, in place of any other.
    pub(super) fn attach(&self, outbox: &Outbox, peer: Option<SocketAddr>) {
        let (outbox, protocol_id) = (outbox.clone(), USUAL_PROTOCOL_ID);
        let session = Session { outbox, peer, protocol_id, replies: None, frames_awaited: 0 };
        let Ok(mut old) = std::mem::replace(&mut *self.session.lock(), Ok(session)) else { return };
        // If its outbox is full it is stuck, and ends at its write timeout.
        let _ = old.outbox.try_send(Outgoing::Replaced);
        let Some((previous, current)) = old.peer.zip(peer) else { return };
        self.takeovers.lock().note(previous, current);
        self.shadow.note_conflict(&self.takeovers.lock().take_rivals());
        if previous.ip() != current.ip() {
            tracing::warn!(
                "{}: a connection from {current} replaces that from {previous}",
                self.shadow.name()
            );
            let detail = json!({ "previous": previous, "current": current });
            // As with `online`, a journal that takes nothing must not keep the terminal out.
            let _ =
                self.context.journal.try_append(vec![self.event("connection_replaced", &detail)]);
        }
    }

    /// After a reload. With no successor, the connection ends unless it serves another terminal.
    pub(super) fn hand_over(&self, successor: Option<&Self>) {
        if let Some(successor) = successor {
            std::mem::swap(&mut *self.numbers.lock(), &mut *successor.numbers.lock());
        }
        let replaced = Err(text!("the configuration has changed", "配置已更改"));
        let Ok(mut session) = std::mem::replace(&mut *self.session.lock(), replaced) else {
            return;
        };
        let _ = session.outbox.try_send(Outgoing::Replaced);
        if let Some(successor) = successor {
            *successor.session.lock() = Ok(Session { replies: None, ..session });
            successor.shadow.heard();
            successor.logged_in();
        }
    }

    /// Anything may have happened to a terminal while it was away.
    pub(super) fn logged_in(&self) {
        self.archive_may_have_changed();
        self.rings_in_doubt.store(true, Ordering::Relaxed);
        self.shadow.poll_trigger.trigger(EVENTS_JOB);
    }

    pub(super) fn archive_may_have_changed(&self) {
        self.archive.doubt();
        self.shadow.poll_trigger.trigger(ARCHIVE_JOB);
    }

    pub(super) fn is_attached(&self, outbox: &Outbox) -> bool {
        self.session.lock().as_ref().is_ok_and(|session| session.outbox.same_receiver(outbox))
    }

    pub(super) fn detach(&self, outbox: &Outbox, reason: Text) {
        if self.is_attached(outbox) {
            self.is_down(reason.clone());
            if self.shadow.reach() == Reach::DialsIn {
                self.shadow.lost(reason);
            }
        }
    }

    pub(super) fn is_down(&self, reason: Text) {
        *self.session.lock() = Err(reason);
    }

    /// For every frame from the terminal's own connection.
    pub(super) fn heard(&self, frame: &Frame) {
        // On a line of the agent's own there may be no login.
        if self.shadow.is_offline() {
            self.logged_in();
        }
        self.shadow.heard();
        if let Ok(session) = &mut *self.session.lock() {
            session.protocol_id = frame.protocol_id;
        }
        if frame.counters().is_some_and(|new| self.counters.lock().replace(new) != Some(new)) {
            self.shadow.poll_trigger.trigger(EVENTS_JOB);
        }
    }

    pub(super) fn counters(&self) -> Option<[u8; 2]> {
        *self.counters.lock()
    }

    /// Says so in an event, once an hour.
    pub(super) fn is_over_its_cap(&self) -> bool {
        let mut rate_limit = self.rate_limit.lock();
        if rate_limit.is_spent() && rate_limit.needs_notice() {
            let (name, cap) = (self.shadow.name(), rate_limit.per_hour);
            tracing::warn!("{name} is over its {cap} records an hour, and has to wait");
            let peer = self.session.lock().as_ref().ok().and_then(|session| session.peer);
            let detail = json!({ "maxRecordsPerHour": cap, "peer": peer });
            let _ = self.context.journal.try_append(vec![self.event("rate_limited", &detail)]);
        }
        rate_limit.is_spent()
    }

    /// One that wants a confirm is not lost by this: its terminal knows.
    pub(super) fn note_dropped(&self, frame: &Frame) {
        if frame.control.starts_exchange()
            && !frame.sequence.wants_confirm()
            && frame.link_test().is_none()
        {
            let mut dropped = self.dropped.lock();
            if dropped.is_none() {
                self.shadow.poll_trigger.trigger(EVENTS_JOB);
            }
            Dropped::add(&mut dropped);
        }
    }

    /// Tells whether some are left to declare later.
    pub(super) fn declare_dropped(&self, is_last_chance: bool) -> bool {
        let (journal, mut dropped) = (&self.context.journal, self.dropped.lock());
        let is_time =
            |it: &mut Box<Dropped>| (is_last_chance || it.is_due()) && journal.refusal().is_none();
        if let Some(dropped) = dropped.take_if(is_time) {
            journal
                .force_append(vec![self.event("reports_dropped", &dropped.detail())], Vec::new());
        }
        dropped.is_some()
    }

    /// Counts a reply against the request that is waiting. False if it is one too many.
    pub(super) fn awaits_reply(&self) -> bool {
        let Ok(session) = &mut *self.session.lock() else { return false };
        let is_awaited = session.frames_awaited > 0;
        session.frames_awaited -= u8::from(is_awaited);
        is_awaited
    }

    /// Passes a frame to the request that is waiting, if there is one.
    pub(super) fn deliver(&self, reply: Frame) {
        if let Ok(Session { replies: Some(replies), .. }) = &mut *self.session.lock() {
            let _ = replies.try_send(reply);
        }
    }

    /// The receiver gets every reply that follows, and closes with the connection.
    pub(super) fn request<const CHANGES: bool>(
        &self,
        query: &metergate_dlt376::Request<CHANGES>,
        number: u8,
        permit: Option<Sending>,
    ) -> Result<(Frame, mpsc::Receiver<Frame>), Fault> {
        let mut session = self.session.lock();
        let session = session.as_mut().map_err(|reason| match self.shadow.reach() {
            Reach::DialsIn => Fault::Offline,
            Reach::Polled => Fault::LinkDown(reason.clone()),
        })?;
        let (address, width) = (self.terminal.address, self.options.width);
        let peer = Peer { address, width, protocol_id: session.protocol_id };
        let request = peer.frame(query, number, &self.terminal.password);
        let sent = session.outbox.try_send(Outgoing::Bytes(request.encode(), permit.map(Box::new)));
        sent.map_err(|_| Fault::LinkDown(text!("the connection is stuck", "连接阻塞")))?;
        let (sender, receiver) = mpsc::channel(MAX_REPLY_FRAMES.into());
        (session.replies, session.frames_awaited) = (Some(sender), MAX_REPLY_FRAMES);
        Ok((request, receiver))
    }

    /// A measuring point that is not configured still gets an id, so that its data is not lost.
    /// `frozen_at` is for history, which may be from before its meter was replaced.
    pub(super) fn origin(&self, pn: u16, frozen_at: Option<DateTime>) -> Arc<Origin> {
        let Dlt376Terminal { address, itself, meters, .. } = &self.terminal;
        let configured = match pn {
            0 => itself.as_ref(),
            _ => meters.iter().find(|meter| meter.pn == pn).map(|meter| &meter.device),
        };
        let origin = configured.map(|device| device.origin.clone()).unwrap_or_else(|| {
            Arc::new(Origin {
                device_id: format!("{address}-p{pn}"),
                source: Some(format!("{address}/{pn}")),
                ..Origin::default()
            })
        });
        let frozen_ts = frozen_at.and_then(|time| self.context.unix_ms(time));
        let origin = records::with_meter_id(&origin, self.archive.meter_id(pn, frozen_ts));
        let mut last = self.last_origin.lock();
        last.take_if(|last| *last != origin);
        last.get_or_insert(origin).clone()
    }

    /// Of the terminal itself.
    pub(super) fn event(&self, name: &str, detail: &serde_json::Value) -> Entry {
        self.context.event(self.origin(0, None), name, detail)
    }
}
