//! Where a terminal's actor meets whichever connection the terminal is using now.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_channel::mpsc;
use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::terminal::{Fault, Shadow};
use metergate_dlt376::{Frame, Peer};
use metergate_journal::Entry;
use metergate_telemetry::Origin;
use parking_lot::Mutex;

use super::archive::Archive;
use super::concentrator::{ARCHIVE_JOB, EVENTS_JOB};
use super::config::{Dlt376Options, Dlt376Terminal};
use super::dropped::Dropped;
use super::numbers::Numbers;
use crate::drivers::dial_in::{Attached, Attachment, Sending};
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
    pub(super) attachment: Attachment<Talk>,
    pub(super) numbers: Mutex<Numbers>,
    /// Its rings may have gone round to where they were.
    pub(super) rings_in_doubt: AtomicBool,
    dropped: Mutex<Option<Box<Dropped>>>,
    /// EC1 and EC2 of the latest frame that had them.
    counters: Mutex<Option<[u8; 2]>>,
    /// So that the records of one meter share it.
    last_origin: Mutex<Option<Arc<Origin>>>,
}

/// What lasts as long as one connection.
pub(super) struct Talk {
    protocol_id: u8,
    replies: Option<mpsc::Sender<Frame>>,
    /// How many more frames may still be the reply to the latest request.
    frames_awaited: u8,
}

impl Default for Talk {
    fn default() -> Self {
        Self { protocol_id: USUAL_PROTOCOL_ID, replies: None, frames_awaited: 0 }
    }
}

impl Attached for TerminalChannel {
    type Talk = Talk;

    fn attachment(&self) -> &Attachment<Talk> {
        &self.attachment
    }

    fn shadow(&self) -> &Shadow {
        &self.shadow
    }

    fn try_to_record(&self, name: &str, detail: &serde_json::Value) {
        let _ = self.context.journal.try_append(vec![self.event(name, detail)]);
    }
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
            attachment: Attachment::new(options.max_records_per_hour, terminal.meters.len()),
            numbers: Mutex::default(),
            rings_in_doubt: true.into(),
            dropped: Mutex::default(),
            counters: Mutex::default(),
            last_origin: Mutex::default(),
            terminal,
            options,
            shadow,
            context,
        }
    }

    /// After a reload. With no successor, the connection ends unless it serves another terminal.
    pub(super) fn hand_over(&self, successor: Option<&Self>) {
        if let Some(successor) = successor {
            std::mem::swap(&mut *self.numbers.lock(), &mut *successor.numbers.lock());
        }
        if self.pass_connection(successor, |talk| talk.replies = None) {
            successor.inspect(|it| it.logged_in());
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

    /// For every frame from the terminal's own connection.
    pub(super) fn heard(&self, frame: &Frame) {
        // On a line of the agent's own there may be no login.
        if self.shadow.is_offline() {
            self.logged_in();
        }
        self.shadow.heard();
        self.with_talk(|talk| talk.protocol_id = frame.protocol_id);
        if frame.counters().is_some_and(|new| self.counters.lock().replace(new) != Some(new)) {
            self.shadow.poll_trigger.trigger(EVENTS_JOB);
        }
    }

    pub(super) fn counters(&self) -> Option<[u8; 2]> {
        *self.counters.lock()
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
        let count_down = |talk: &mut Talk| {
            let is_awaited = talk.frames_awaited > 0;
            talk.frames_awaited -= u8::from(is_awaited);
            is_awaited
        };
        self.with_talk(count_down) == Some(true)
    }

    /// Passes a frame to the request that is waiting, if there is one.
    pub(super) fn deliver(&self, reply: Frame) {
        self.with_talk(|talk| talk.replies.as_mut().map(|replies| replies.try_send(reply)));
    }

    /// The receiver gets every reply that follows, and closes with the connection.
    pub(super) fn request<const CHANGES: bool>(
        &self,
        query: &metergate_dlt376::Request<CHANGES>,
        number: u8,
        permit: Option<Sending>,
    ) -> Result<(Frame, mpsc::Receiver<Frame>), Fault> {
        self.send(permit, |talk| {
            let (address, width) = (self.terminal.address, self.options.width);
            let peer = Peer { address, width, protocol_id: talk.protocol_id };
            let request = peer.frame(query, number, &self.terminal.password);
            let (sender, receiver) = mpsc::channel(MAX_REPLY_FRAMES.into());
            (talk.replies, talk.frames_awaited) = (Some(sender), MAX_REPLY_FRAMES);
            (request.encode(), (request, receiver))
        })
    }

    /// Frees what the latest request's replies went through.
    pub(super) fn end_request(&self) {
        self.with_talk(|talk| talk.replies = None);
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
