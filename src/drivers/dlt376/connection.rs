//! One connection or serial port: link tests, reports and their confirms, and replies passed on.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_channel::mpsc;
use futures_util::StreamExt;
use metergate_core::link::{PendingLogin, Sighting, Stream};
use metergate_dlt376::{Deframer, Frame, LinkTest, hide_passwords};
use metergate_journal::Receipt;
use metergate_text::{Text, text};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::time::{Instant, sleep_until, timeout};

use super::terminal_channel::{Outbox, Outgoing, TerminalChannel};
use super::{LinkState, reports};

const LOGIN_TIMEOUT: Duration = Duration::from_mins(1);
/// Three of the usual heartbeat periods, and a little.
const IDLE_TIMEOUT: Duration = Duration::from_mins(16);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// How often an incomplete frame is checked for hiding whole ones, and when it is given up.
const STALL_CHECK: Duration = Duration::from_secs(1);
const STALL_LIMIT: Duration = Duration::from_secs(10);
/// Past this many reports awaiting their commit, the terminal is not read until one is done.
const MAX_UNCONFIRMED: usize = reports::REMEMBERED;
const OUTBOX_FRAMES: usize = 64;
/// The most that one connection is read before the others get a turn.
const READ_BYTES: usize = 512;

/// Why the connection is over.
type Ended = Text;

/// Of a connection that dialled in.
pub(super) struct Arrival {
    pub(super) peer: SocketAddr,
    pub(super) pending_login: PendingLogin,
}

struct Connection {
    board: Arc<LinkState>,
    stream: Box<dyn Stream>,
    /// `None` on a line that the agent opened, where every terminal of the link is from the start.
    peer: Option<SocketAddr>,
    /// While it speaks for no terminal that is configured.
    pending_login: Option<PendingLogin>,
    outbox: Outbox,
    deframer: Deframer,
    /// More than one if terminals are cascaded.
    channels: Vec<Arc<TerminalChannel>>,
    unconfirmed: VecDeque<(Receipt, Vec<u8>)>,
    last_frame: Instant,
    last_bytes: Instant,
    stall_check: Option<Instant>,
    ended: Ended,
}

pub(super) async fn serve(
    board: Arc<LinkState>,
    stream: Box<dyn Stream>,
    arrival: Option<Arrival>,
) {
    let (outbox, mut outgoing) = mpsc::channel(OUTBOX_FRAMES);
    let (peer, pending_login) =
        arrival.map(|arrival| (arrival.peer, arrival.pending_login)).unzip();
    let channels: Vec<_> = if peer.is_none() { board.all_channels() } else { Vec::new() };
    channels.iter().for_each(|channel| channel.attach(&outbox, None));
    let mut connection = Connection {
        deframer: Deframer::new(board.options.width),
        board,
        stream,
        peer,
        pending_login,
        outbox,
        channels,
        unconfirmed: VecDeque::new(),
        last_frame: Instant::now(),
        last_bytes: Instant::now(),
        stall_check: None,
        ended: text!("connection closed", "连接已关闭"),
    };
    connection.ended = loop {
        if let Err(ended) = connection.step(&mut outgoing).await {
            break ended;
        }
    };
}

/// Also after a panic, no terminal stays attached to a connection that is gone.
impl Drop for Connection {
    fn drop(&mut self) {
        self.renew_channels();
        for channel in &self.channels {
            channel.declare_dropped(true);
            channel.detach(&self.outbox, self.ended.clone());
        }
    }
}

impl Connection {
    async fn step(&mut self, outgoing: &mut mpsc::Receiver<Outgoing>) -> Result<(), Ended> {
        let patience = if self.channels.is_empty() { LOGIN_TIMEOUT } else { IDLE_TIMEOUT };
        // On a line of the agent's own, silence only means that nothing was asked.
        let expiry = self.peer.map_or_else(Instant::now, |_| self.last_frame) + patience;
        // The work is boxed, so that a connection that waits holds little memory.
        tokio::select! {
            biased;
            () = evicted(&mut self.pending_login) => Err(text!("evicted", "连接被新的连接挤占")),
            committed = first_commit(&mut self.unconfirmed) => Box::pin(self.confirm_first(committed)).await,
            Some(outgoing) = outgoing.next() => match outgoing {
                Outgoing::Bytes(bytes, permit) => match permit.map(|it| it.spend()) { Some(false) => Ok(()),
                    _ => Box::pin(self.write(&bytes)).await,
                },
                Outgoing::Replaced => {
                    self.renew_channels();
                    if self.channels.is_empty() { Err(text!("replaced", "连接已被取代")) } else { Ok(()) }
                }
            },
            () = sleep_until(self.stall_check.map_or(expiry, |check| check.min(expiry))) => {
                if Instant::now() >= expiry && self.peer.is_some() {
                    return Err(text!("nothing heard for {patience}", "已有 {patience} 未收到数据", patience = humantime::format_duration(patience)));
                }
                Box::pin(self.check_stall()).await
            }
            received = receive(&mut self.stream) => {
                // A peer that floods must not keep the other terminals from running.
                tokio::task::yield_now().await;
                Box::pin(self.take_in(received)).await
            }
        }
    }

    fn renew_channels(&mut self) {
        let current =
            self.channels.iter().filter_map(|channel| self.board.channel(channel.terminal.address));
        self.channels = current.filter(|channel| channel.is_attached(&self.outbox)).collect();
    }

    fn trace(&self, kind: Sighting, bytes: &[u8]) {
        if self.board.tap.is_on() {
            let mut bytes = bytes.to_vec();
            hide_passwords(&mut bytes, self.board.options.width);
            let peer = self.peer.map(|peer| peer.to_string()).unwrap_or_default();
            self.board.tap.show(kind, peer, &bytes);
        }
    }

    /// The start of a frame is shown with its rest, since only the whole tells where its passwords are.
    fn trace_arrival(&self) {
        if self.board.tap.is_on() {
            let (bytes, mut ahead) =
                (self.deframer.waiting(), Deframer::new(self.board.options.width));
            ahead.push(bytes);
            while ahead.next_frame().is_some() {}
            self.trace(Sighting::Received, &bytes[..bytes.len() - ahead.waiting().len()]);
        }
    }

    fn skip_to_hidden_frame(&mut self) {
        let waiting =
            if self.board.tap.is_on() { self.deframer.waiting().to_vec() } else { Vec::new() };
        self.deframer.skip_to_hidden_frame();
        let skipped = waiting.len().saturating_sub(self.deframer.waiting().len());
        self.trace(Sighting::Received, &waiting[..skipped]);
        self.trace_arrival();
    }

    async fn take_in(&mut self, received: io::Result<Vec<u8>>) -> Result<(), Ended> {
        match received.as_deref() {
            Ok([]) => {
                // A terminal that has stopped sending may still be waiting for its confirms.
                self.skip_to_hidden_frame();
                self.handle_frames().await?;
                while !self.unconfirmed.is_empty() {
                    self.await_first_commit().await?;
                }
                Err(text!("connection closed", "连接已关闭"))
            }
            Ok(bytes) => {
                self.deframer.push(bytes);
                self.trace_arrival();
                self.last_bytes = Instant::now();
                self.handle_frames().await
            }
            Err(error) => Err(text!("connection lost", "连接中断").because(error)),
        }
    }

    async fn check_stall(&mut self) -> Result<(), Ended> {
        self.stall_check = None;
        self.skip_to_hidden_frame();
        self.handle_frames().await?;
        if self.last_bytes.elapsed() > STALL_LIMIT {
            self.trace(Sighting::Received, self.deframer.waiting());
            (self.deframer, self.stall_check) = (Deframer::new(self.board.options.width), None);
        }
        Ok(())
    }

    async fn handle_frames(&mut self) -> Result<(), Ended> {
        while let Some(frame) = self.deframer.next_frame() {
            self.stall_check = None;
            if frame.control.is_uplink() {
                self.handle(frame).await?;
            }
        }
        self.stall_check = self
            .deframer
            .is_waiting()
            .then(|| self.stall_check.unwrap_or(Instant::now() + STALL_CHECK));
        Ok(())
    }

    async fn handle(&mut self, frame: Frame) -> Result<(), Ended> {
        let Some(channel) = self.board.channel(frame.terminal) else {
            let address = frame.terminal;
            self.warn(format_args!("terminal {address} is not configured, and is not answered"));
            self.board.context.unknown_terminals.saw(
                &self.board.name,
                address.to_string(),
                self.peer,
            );
            return Ok(());
        };
        let (is_reply, link_test) = (!frame.control.starts_exchange(), frame.link_test());
        // Not only by a login: after the agent restarts, a modem may redial and just carry on.
        if !channel.is_attached(&self.outbox) && (is_reply || !self.adopt(&channel, link_test)) {
            channel.note_dropped(&frame);
            return Ok(());
        }
        self.last_frame = Instant::now();
        if link_test == Some(LinkTest::Logout) && self.peer.is_some() {
            channel.detach(&self.outbox, text!("logged out", "已退出登录"));
            self.channels.retain(|known| !Arc::ptr_eq(known, &channel));
            return self.write(&frame.confirm(channel.terminal.confirm).encode()).await;
        }
        channel.heard(&frame);
        if is_reply {
            let is_awaited = channel.awaits_reply();
            if frame.sequence.wants_confirm() {
                self.record(&channel, &frame, !is_awaited).await?;
            }
            channel.deliver(frame);
            Ok(())
        } else if link_test.is_some() {
            if link_test == Some(LinkTest::Login) {
                channel.logged_in();
            }
            self.write(&frame.confirm(channel.terminal.confirm).encode()).await
        } else {
            self.record(&channel, &frame, true).await
        }
    }

    /// False if the terminal may not come online now.
    fn adopt(&mut self, channel: &Arc<TerminalChannel>, link_test: Option<LinkTest>) -> bool {
        // A logout from elsewhere is confirmed, but must not end the terminal's real connection.
        if link_test == Some(LinkTest::Logout) {
            return true;
        }
        if channel.is_over_its_cap() {
            return false;
        }
        // For the `online` and `offline` events of its devices.
        channel.rate_limit.lock().spend(2 * channel.shadow.devices().len());
        channel.attach(&self.outbox, self.peer);
        channel.logged_in();
        self.channels.retain(|known| !Arc::ptr_eq(known, channel));
        self.channels.push(channel.clone());
        self.pending_login = None;
        true
    }

    /// Journals a frame's data. Its confirm, if it wants one, goes out after the commit or never.
    async fn record(
        &mut self,
        channel: &TerminalChannel,
        frame: &Frame,
        is_unasked: bool,
    ) -> Result<(), Ended> {
        let journal = &channel.context.journal;
        if is_unasked && channel.is_over_its_cap() {
            channel.note_dropped(frame);
            return Ok(());
        }
        if journal.room_soon().await.is_err() {
            self.warn(format_args!(
                "a report of {} is not confirmed, as the journal takes nothing",
                frame.terminal
            ));
            channel.note_dropped(frame);
            return Ok(());
        }
        let batch = reports::take(channel, frame);
        if is_unasked {
            channel.rate_limit.lock().spend_on(&batch.entries);
        }
        journal.commit(batch);
        // Also for a resend, whose first copy may not be on disk yet.
        let receipt = journal.sync();
        if frame.sequence.wants_confirm() {
            self.unconfirmed.push_back((receipt, frame.confirm(channel.terminal.confirm).encode()));
        }
        if self.unconfirmed.len() >= MAX_UNCONFIRMED {
            self.await_first_commit().await
        } else {
            Ok(())
        }
    }

    async fn await_first_commit(&mut self) -> Result<(), Ended> {
        let committed = first_commit(&mut self.unconfirmed).await;
        self.confirm_first(committed).await
    }

    async fn confirm_first(&mut self, committed: bool) -> Result<(), Ended> {
        match self.unconfirmed.pop_front() {
            Some((_, confirm)) if committed => self.write(&confirm).await,
            _ => Ok(()),
        }
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Ended> {
        self.trace(Sighting::Sent, bytes);
        let written = timeout(WRITE_TIMEOUT, self.stream.write_all(bytes)).await;
        written
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| text!("connection lost", "连接中断").because(error))
    }

    fn warn(&self, message: std::fmt::Arguments<'_>) {
        let from = self.peer.map(|peer| format!(", from {peer}")).unwrap_or_default();
        self.board.log.lock().warn(format_args!("{}{from}: {message}", self.board.name));
    }
}

/// Holds no buffer while it waits. Empty at the end of the stream.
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

/// Whether the oldest unconfirmed report was committed. Never resolves if there is none.
async fn first_commit(unconfirmed: &mut VecDeque<(Receipt, Vec<u8>)>) -> bool {
    match unconfirmed.front_mut() {
        Some((receipt, _)) => receipt.await.is_ok(),
        None => std::future::pending().await,
    }
}
