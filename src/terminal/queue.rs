//! A terminal's commands: who waits, and whose turn it is.
//!
//! Nothing here says "busy". A turn is a channel between a command and the actor, and it ends
//! when either drops its end. So no way out, a panic included, can leave the terminal taken.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tracing::Span;

use super::{Fault, Findings, Step};

pub(crate) const MAX_WAITING: usize = 100;

#[derive(Default)]
pub(crate) struct Queue {
    waiting: Mutex<VecDeque<Waiting>>,
    pub(super) arrived: Notify,
}

struct Waiting {
    call: oneshot::Sender<()>,
    turn: Turn,
}

/// The actor's end.
pub(super) struct Turn {
    pub(super) device: usize,
    pub(super) requests: mpsc::Receiver<Request>,
}

pub(super) struct Request {
    pub(super) step: Step,
    pub(super) reply: oneshot::Sender<Result<Findings, Fault>>,
    /// Puts the command's id on what the driver logs.
    pub(super) span: Span,
}

/// The command's end. Dropping it leaves the queue, or ends the turn.
pub(crate) struct Place {
    queue: Arc<Queue>,
    called: oneshot::Receiver<()>,
    requests: mpsc::Sender<Request>,
}

impl Queue {
    pub(crate) fn is_full(&self) -> bool {
        self.waiting.lock().len() >= MAX_WAITING
    }

    pub(crate) fn waiting_for(&self, device: usize) -> usize {
        self.waiting.lock().iter().filter(|waiting| waiting.turn.device == device).count()
    }

    pub(crate) fn join(self: &Arc<Self>, device: usize) -> Place {
        let ((call, called), (sender, requests)) = (oneshot::channel(), mpsc::channel(1));
        self.waiting.lock().push_back(Waiting { call, turn: Turn { device, requests } });
        self.arrived.notify_one();
        Place { queue: self.clone(), called, requests: sender }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.lock().is_empty()
    }

    pub(super) fn call_next(&self) -> Option<Turn> {
        let Waiting { call, turn } = self.waiting.lock().pop_front()?;
        // If the command has gone, its turn ends at once.
        let _ = call.send(());
        Some(turn)
    }
}

impl Place {
    /// Resolves when it is this command's turn. Await it once.
    pub(crate) async fn called(&mut self) {
        // Only dropping this place takes it out of the queue uncalled.
        let _ = (&mut self.called).await;
    }

    pub(crate) async fn run(&self, step: Step) -> Result<Findings, Fault> {
        let (reply, result) = oneshot::channel();
        let request = Request { step, reply, span: Span::current() };
        self.requests.send(request).await.map_err(|_| Fault::NotRun)?;
        result.await.unwrap_or(Err(Fault::Panicked))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.called.close();
        self.queue.waiting.lock().retain(|waiting| !waiting.call.is_closed());
    }
}
