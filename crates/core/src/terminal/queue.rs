//! A terminal's commands: who waits, and whose turn it is.
//!
//! Nothing here says "busy". A turn is a channel between a command and the actor, and it ends
//! when either drops its end. So no way out, a panic included, can leave the terminal taken.

use crate::link::{Claim, Precedence};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use metergate_telemetry::{Change, Step};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;
use tracing::Span;

use super::{Fault, PointValues};
use crate::link::SendPermit;

/// Of reads, and likewise of changes, so that reads cannot keep a change out.
pub const MAX_WAITING: usize = 100;
/// A change waits behind no more reads than these, or it would expire behind a flood of them.
const MAX_READS_AHEAD: usize = 4;

/// What the queue needs to know of a command.
#[derive(Clone, Copy)]
pub struct Admission {
    pub is_change: bool,
    /// It waits until the terminal is known to be online.
    pub is_held: bool,
}

#[derive(Default)]
pub struct Queue {
    waiting: Mutex<VecDeque<Waiting>>,
    pub(super) arrived: Notify,
    is_closed: AtomicBool,
    pub(super) precedence: Arc<Precedence>,
    /// Of the command that was called last.
    current: Mutex<Option<mpsc::WeakSender<Request>>>,
}

struct Waiting {
    admission: Admission,
    call: oneshot::Sender<()>,
    turn: Turn,
    requests: mpsc::WeakSender<Request>,
}

/// The actor's end.
pub(super) struct Turn {
    pub(super) device: usize,
    pub(super) came: Instant,
    pub(super) requests: mpsc::Receiver<Request>,
}

pub(crate) enum Work {
    Read(String),
    Change(Change, SendPermit),
    Refetch(i64),
}

impl Work {
    /// For a change, only once its doubt has been committed.
    pub(crate) fn of(step: &Step, deadline: Option<Instant>) -> Self {
        match step.clone() {
            Step::Read(item) => Self::Read(item),
            Step::Refetch(from_ts) => Self::Refetch(from_ts),
            Step::Change(change) => Self::Change(change, SendPermit::issue(deadline)),
        }
    }
}

pub(super) struct Request {
    pub(super) work: Work,
    pub(super) reply: oneshot::Sender<Result<PointValues, Fault>>,
    /// Puts the command's id on what the driver logs.
    pub(super) span: Span,
}

/// The command's end. Dropping it leaves the queue, or ends the turn.
pub struct QueueSlot {
    queue: Arc<Queue>,
    called: oneshot::Receiver<()>,
    requests: mpsc::Sender<Request>,
    _claim: Claim,
}

impl Queue {
    pub fn is_full(&self, for_change: bool) -> bool {
        let waiting = self.waiting.lock();
        waiting.iter().filter(|it| it.admission.is_change == for_change).count() >= MAX_WAITING
    }

    pub(super) fn is_next_held(&self) -> bool {
        self.waiting.lock().front().is_some_and(|next| next.admission.is_held)
    }

    pub fn waiting_for(&self, device: usize) -> usize {
        self.waiting.lock().iter().filter(|waiting| waiting.turn.device == device).count()
    }

    pub fn join(self: &Arc<Self>, device: usize, admission: Admission) -> QueueSlot {
        let ((call, called), (sender, requests)) = (oneshot::channel(), mpsc::channel(1));
        let turn = Turn { device, came: Instant::now(), requests };
        let mut waiting = self.waiting.lock();
        let mut at = waiting.len();
        if admission.is_change {
            let last_change = waiting.iter().rposition(|it| it.admission.is_change);
            at = at.min(MAX_READS_AHEAD).max(last_change.map_or(0, |last| last + 1));
        }
        waiting.insert(at, Waiting { admission, call, turn, requests: sender.downgrade() });
        self.arrived.notify_one();
        QueueSlot { queue: self.clone(), called, requests: sender, _claim: self.precedence.claim() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.lock().is_empty() || self.is_closed.load(Ordering::Relaxed)
    }

    /// Calls nobody else, and resolves when the present turn has ended.
    pub async fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        while self.current.lock().as_ref().is_some_and(|turn| turn.strong_count() > 0) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub(super) fn call_next(&self) -> Option<Turn> {
        if self.is_empty() {
            return None;
        }
        let Waiting { call, turn, requests, .. } = self.waiting.lock().pop_front()?;
        *self.current.lock() = Some(requests);
        // If the command has gone, its turn ends at once.
        let _ = call.send(());
        Some(turn)
    }
}

impl QueueSlot {
    /// Resolves when it is this command's turn. Await it once.
    pub async fn called(&mut self) {
        // Only dropping this place takes it out of the queue uncalled.
        let _ = (&mut self.called).await;
    }

    pub(crate) async fn run(&self, work: Work) -> Result<PointValues, Fault> {
        let (reply, result) = oneshot::channel();
        let request = Request { work, reply, span: Span::current() };
        self.requests.send(request).await.map_err(|_| Fault::NotRun)?;
        result.await.unwrap_or_else(|_| match self.queue.is_closed.load(Ordering::Relaxed) {
            true => Err(Fault::Reloaded),
            false => Err(Fault::Panicked),
        })
    }
}

impl Drop for QueueSlot {
    fn drop(&mut self) {
        self.called.close();
        self.queue.waiting.lock().retain(|waiting| !waiting.call.is_closed());
        // The next one may not have to wait for what this one did.
        self.queue.arrived.notify_one();
    }
}
