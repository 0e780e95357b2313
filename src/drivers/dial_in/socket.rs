//! One connection or serial port: what arrives, what the actors send, and confirms that await a commit.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use futures_channel::mpsc;
use futures_util::StreamExt;
use metergate_core::link::{PendingLogin, SendPermit, SpentPermit, Stream};
use metergate_journal::Receipt;
use metergate_text::{Text, text};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Past this many reports awaiting their commit, the terminal is not read until one is done.
pub(in crate::drivers) const MAX_UNCONFIRMED: usize = 64;
const OUTBOX_FRAMES: usize = 64;
/// The most that one connection is read before the others get a turn.
const READ_BYTES: usize = 512;

/// Why the connection is over.
pub(in crate::drivers) type Ended = Text;

/// Stands for a connection. An empty channel of tokio's would take over 1 KiB for each.
pub(in crate::drivers) type Outbox = mpsc::Sender<Outgoing>;

pub(in crate::drivers) enum Outgoing {
    /// With a permit if they are a change.
    Bytes(Vec<u8>, Option<Box<Sending>>),
    /// A terminal of this connection has moved to another, or has a new port.
    Replaced,
}

/// A change's permit, on its way to the connection.
pub(in crate::drivers) struct Sending {
    pub(in crate::drivers) permit: SendPermit,
    /// Gets `None` if it was too late to send.
    pub(in crate::drivers) report: oneshot::Sender<Option<SpentPermit>>,
}

pub(in crate::drivers) struct Socket {
    stream: Box<dyn Stream>,
    /// `None` on a line that the agent opened.
    pub(in crate::drivers) peer: Option<SocketAddr>,
    /// While it speaks for no terminal that is configured.
    pub(in crate::drivers) pending_login: Option<PendingLogin>,
    pub(in crate::drivers) outbox: Outbox,
    outgoing: mpsc::Receiver<Outgoing>,
    unconfirmed: VecDeque<(Receipt, Vec<u8>)>,
}

pub(in crate::drivers) enum Wakeup {
    /// Write them at once.
    ToSend(Vec<u8>),
    Replaced,
    Deadline,
    /// Empty at the end of the stream.
    Received(Vec<u8>),
}

impl Sending {
    /// Whether the bytes may leave. They may not once their command has stopped waiting, since a newer one may follow.
    fn spend(self) -> bool {
        let spent = self.permit.spend().ok();
        let is_in_time = spent.is_some();
        self.report.send(spent).is_ok() && is_in_time
    }
}

impl Socket {
    pub(in crate::drivers) fn new(
        stream: Box<dyn Stream>,
        caller: Option<(SocketAddr, PendingLogin)>,
    ) -> Self {
        let ((outbox, outgoing), (peer, pending_login)) =
            (mpsc::channel(OUTBOX_FRAMES), caller.unzip());
        Self { stream, peer, pending_login, outbox, outgoing, unconfirmed: VecDeque::new() }
    }

    pub(in crate::drivers) async fn next(&mut self, deadline: Instant) -> Result<Wakeup, Ended> {
        loop {
            tokio::select! {
                biased;
                () = evicted(&mut self.pending_login) => return Err(text!("evicted", "连接被新的连接挤占")),
                confirm = first_commit(&mut self.unconfirmed) => if let Some(confirm) = confirm {
                    return Ok(Wakeup::ToSend(confirm));
                },
                Some(outgoing) = self.outgoing.next() => match outgoing {
                    Outgoing::Bytes(bytes, permit) => if permit.is_none_or(|it| it.spend()) {
                        return Ok(Wakeup::ToSend(bytes));
                    },
                    Outgoing::Replaced => return Ok(Wakeup::Replaced),
                },
                () = sleep_until(deadline) => return Ok(Wakeup::Deadline),
                received = receive(&mut self.stream) => {
                    // A peer that floods must not keep the other terminals from running.
                    tokio::task::yield_now().await;
                    return received.map(Wakeup::Received).map_err(lost);
                }
            }
        }
    }

    pub(in crate::drivers) async fn write(&mut self, bytes: &[u8]) -> Result<(), Ended> {
        let written = timeout(WRITE_TIMEOUT, self.stream.write_all(bytes)).await;
        written.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(lost)
    }

    /// It goes out after the commit, or never.
    pub(in crate::drivers) fn confirm_after(&mut self, receipt: Receipt, confirm: Vec<u8>) {
        self.unconfirmed.push_back((receipt, confirm));
    }

    /// The next confirm to write. `None` once fewer than `limit` are waiting, which is at least 1.
    pub(in crate::drivers) async fn confirm_down_to(&mut self, limit: usize) -> Option<Vec<u8>> {
        while self.unconfirmed.len() >= limit {
            if let Some(confirm) = first_commit(&mut self.unconfirmed).await {
                return Some(confirm);
            }
        }
        None
    }
}

pub(in crate::drivers) fn silent_for(patience: Duration) -> Ended {
    let patience = humantime::format_duration(patience);
    text!("nothing heard for {patience}", "已有 {patience} 未收到数据")
}

fn lost(error: io::Error) -> Ended {
    text!("connection lost", "连接中断").because(error)
}

/// Holds no buffer while it waits.
fn receive(stream: &mut Box<dyn Stream>) -> impl Future<Output = io::Result<Vec<u8>>> {
    std::future::poll_fn(|context| {
        let mut buffer = [0; READ_BYTES];
        let mut buffer = ReadBuf::new(&mut buffer);
        Pin::new(&mut *stream).poll_read(context, &mut buffer).map_ok(|()| buffer.filled().to_vec())
    })
}

async fn evicted(pending_login: &mut Option<PendingLogin>) {
    match pending_login {
        Some(pending_login) => pending_login.evicted().await,
        None => std::future::pending().await,
    }
}

/// The oldest report's confirm, unless its commit has failed. Never resolves if there is none.
async fn first_commit(unconfirmed: &mut VecDeque<(Receipt, Vec<u8>)>) -> Option<Vec<u8>> {
    let Some((receipt, _)) = unconfirmed.front_mut() else { return std::future::pending().await };
    let is_committed = receipt.await.is_ok();
    let (_, confirm) = unconfirmed.pop_front()?;
    if unconfirmed.is_empty() {
        unconfirmed.shrink_to_fit();
    }
    is_committed.then_some(confirm)
}
