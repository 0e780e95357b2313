//! One connection or serial port: link tests, reports and their confirms, and replies passed on.

use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{Arrival, LOGIN_TIMEOUT, Sighting, Stream};
use metergate_dlt376::{Deframer, Frame, LinkTest, hide_passwords};
use metergate_text::text;
use tokio::time::Instant;

use super::terminal_channel::{Talk, TerminalChannel};
use super::{LinkState, reports};
use crate::drivers::dial_in::{Attached, Ended, MAX_UNCONFIRMED, Socket, Wakeup, silent_for};

/// Three of the usual heartbeat periods, and a little.
const IDLE_TIMEOUT: Duration = Duration::from_mins(16);
/// How often an incomplete frame is checked for hiding whole ones, and when it is given up.
const STALL_CHECK: Duration = Duration::from_secs(1);
const STALL_LIMIT: Duration = Duration::from_secs(10);

struct Connection {
    board: Arc<LinkState>,
    /// On a line that the agent opened, every terminal of the link is there from the start.
    socket: Socket,
    deframer: Deframer,
    /// More than one if terminals are cascaded.
    channels: Vec<Arc<TerminalChannel>>,
    last_frame: Instant,
    last_bytes: Instant,
    stall_check: Option<Instant>,
    ended: Ended,
}

/// Not an `async fn`, which would keep room for its arguments for as long as the connection lasts.
pub(super) fn serve(
    board: Arc<LinkState>,
    stream: Box<dyn Stream>,
    arrival: Option<Arrival>,
) -> impl Future<Output = ()> {
    let (caller, received) = arrival.map(|it| ((it.peer, it.pending_login), it.received)).unzip();
    let channels = if caller.is_none() { board.all_channels() } else { Vec::new() };
    let mut connection = Connection {
        deframer: Deframer::new(board.options.width),
        board,
        socket: Socket::new(stream, caller),
        channels,
        last_frame: Instant::now(),
        last_bytes: Instant::now(),
        stall_check: None,
        ended: text!("connection closed", "连接已关闭"),
    };
    connection.channels.iter().for_each(|it| it.attach(&connection.socket, Talk::default()));
    let mut first = received.filter(|it| !it.is_empty()).map(Wakeup::Received);
    async move {
        loop {
            if let Err(ended) = connection.step(first.take()).await {
                return connection.end(ended);
            }
        }
    }
}

/// Also after a panic, no terminal stays attached to a connection that is gone.
impl Drop for Connection {
    fn drop(&mut self) {
        self.renew_channels();
        for channel in &self.channels {
            channel.declare_dropped(true);
            channel.detach(&self.socket, self.ended.clone());
        }
    }
}

impl Connection {
    fn end(&mut self, ended: Ended) {
        self.ended = ended;
    }

    async fn step(&mut self, first: Option<Wakeup>) -> Result<(), Ended> {
        let patience = if self.channels.is_empty() { LOGIN_TIMEOUT } else { IDLE_TIMEOUT };
        // On a line of the agent's own, silence only means that nothing was asked.
        let expiry = self.socket.peer.map_or_else(Instant::now, |_| self.last_frame) + patience;
        let wakeup = match first {
            Some(wakeup) => wakeup,
            None => self.socket.next(self.stall_check.map_or(expiry, |it| it.min(expiry))).await?,
        };
        // The work is boxed, so that a connection that waits holds little memory.
        match wakeup {
            Wakeup::ToSend(bytes) => Box::pin(self.write(&bytes)).await,
            Wakeup::Replaced => {
                self.renew_channels();
                if self.channels.is_empty() {
                    Err(text!("replaced", "连接已被取代"))
                } else {
                    Ok(())
                }
            }
            Wakeup::Deadline if Instant::now() >= expiry && self.socket.peer.is_some() => {
                Err(silent_for(patience))
            }
            Wakeup::Deadline => Box::pin(self.check_stall()).await,
            Wakeup::Received(bytes) => Box::pin(self.take_in(&bytes)).await,
        }
    }

    fn renew_channels(&mut self) {
        let current =
            self.channels.iter().filter_map(|channel| self.board.channel(channel.terminal.address));
        self.channels = current.filter(|channel| channel.is_attached(&self.socket)).collect();
    }

    fn trace(&self, kind: Sighting, bytes: &[u8]) {
        if self.board.tap.is_on() {
            let mut bytes = bytes.to_vec();
            hide_passwords(&mut bytes, self.board.options.width);
            let peer = self.socket.peer.map(|peer| peer.to_string()).unwrap_or_default();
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

    async fn take_in(&mut self, bytes: &[u8]) -> Result<(), Ended> {
        if bytes.is_empty() {
            // A terminal that has stopped sending may still be waiting for its confirms.
            self.skip_to_hidden_frame();
            self.handle_frames().await?;
            self.confirm_down_to(1).await?;
            return Err(text!("connection closed", "连接已关闭"));
        }
        self.deframer.push(bytes);
        self.trace_arrival();
        self.last_bytes = Instant::now();
        self.handle_frames().await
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
                self.socket.peer,
            );
            return Ok(());
        };
        let (is_reply, link_test) = (!frame.control.starts_exchange(), frame.link_test());
        // Not only by a login: after the agent restarts, a modem may redial and just carry on.
        if !channel.is_attached(&self.socket) && (is_reply || !self.adopt(&channel, link_test)) {
            channel.note_dropped(&frame);
            return Ok(());
        }
        self.last_frame = Instant::now();
        if link_test == Some(LinkTest::Logout) && self.socket.peer.is_some() {
            channel.detach(&self.socket, text!("logged out", "已退出登录"));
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
        if !channel.may_log_in() {
            return false;
        }
        channel.attach(&self.socket, Talk::default());
        channel.logged_in();
        self.channels.retain(|known| !Arc::ptr_eq(known, channel));
        self.channels.push(channel.clone());
        self.socket.pending_login = None;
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
            channel.attachment.rate_limit.lock().spend_on(&batch.entries);
        }
        journal.commit(batch);
        // Also for a resend, whose first copy may not be on disk yet.
        let receipt = journal.sync();
        if frame.sequence.wants_confirm() {
            self.socket.confirm_after(receipt, frame.confirm(channel.terminal.confirm).encode());
        }
        self.confirm_down_to(MAX_UNCONFIRMED).await
    }

    async fn confirm_down_to(&mut self, limit: usize) -> Result<(), Ended> {
        while let Some(confirm) = self.socket.confirm_down_to(limit).await {
            self.write(&confirm).await?;
        }
        Ok(())
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Ended> {
        self.trace(Sighting::Sent, bytes);
        self.socket.write(bytes).await
    }

    fn warn(&self, message: std::fmt::Arguments<'_>) {
        let from = self.socket.peer.map(|peer| format!(", from {peer}")).unwrap_or_default();
        self.board.log.lock().warn(format_args!("{}{from}: {message}", self.board.name));
    }
}
