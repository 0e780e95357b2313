//! Lets a terminal that has commands go before the polls that wait for its line.
//!
//! Polls pass one by one, so a command waits for one exchange of theirs, and they for one of each
//! command's. Otherwise each exchange of a command would wait for every meter on the bus.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Mutex, MutexGuard, Notify};

tokio::task_local! {
    static OF_THIS_TERMINAL: Arc<Precedence>;
}

#[derive(Default)]
pub(crate) struct Precedence {
    commands: AtomicUsize,
    arrived: Notify,
}

/// A command's, from when it joins the queue until it has ended.
pub(crate) struct Claim(Arc<Precedence>);

impl Precedence {
    /// Every exchange of the actor goes by it, also those of the poll that a command waits for.
    pub(crate) fn govern<F: Future>(self: Arc<Self>, actor: F) -> impl Future<Output = F::Output> {
        OF_THIS_TERMINAL.scope(self, actor)
    }

    pub(crate) fn claim(self: &Arc<Self>) -> Claim {
        self.commands.fetch_add(1, Ordering::Relaxed);
        self.arrived.notify_one();
        Claim(self.clone())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.commands.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Hold the result while waiting for the line.
pub(super) async fn pass(polls: &Mutex<()>) -> Option<MutexGuard<'_, ()>> {
    let has_commands = async {
        let Ok(own) = OF_THIS_TERMINAL.try_with(Arc::clone) else {
            return std::future::pending().await;
        };
        while own.commands.load(Ordering::Relaxed) == 0 {
            own.arrived.notified().await;
        }
    };
    tokio::select! {
        biased;
        () = has_commands => None,
        turn = polls.lock() => Some(turn),
    }
}
