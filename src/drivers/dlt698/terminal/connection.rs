//! One terminal's connection: link tests, reports and their confirms, and replies passed on.

use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{Arrival, LOGIN_TIMEOUT, Sighting};
use metergate_dlt698::{
    Apdu, Body, DecodeError, Deframer, Frame, Joined, Joiner, LinkTest, MAX_APDU_BYTES, Reach,
    confirm_link_test, confirm_report,
};
use metergate_support::Notice;
use metergate_text::text;
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::actor::EVENTS_JOB;
use super::channel::{Channel, Talk};
use super::{LinkState, reports};
use crate::drivers::dial_in::{Attached, Ended, MAX_UNCONFIRMED, Socket, Wakeup, silent_for};

/// Until it has said how often it sends a heartbeat.
const USUAL_PERIOD: Duration = Duration::from_mins(5);
/// It may miss three heartbeats, and be this much late with the next.
const HEARTBEAT_SLACK: Duration = Duration::from_secs(5);
/// After this long without a byte, an incomplete frame is given up.
const STALL_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    link: Arc<LinkState>,
    socket: Socket,
    deframer: Deframer,
    joiner: Joiner,
    /// More than one if terminals are cascaded.
    channels: Vec<Arc<Channel>>,
    period: Duration,
    last_frame: Instant,
    last_bytes: Instant,
    ended: Ended,
}

/// Also after a panic, no terminal stays attached to a connection that is gone.
impl Drop for Connection {
    fn drop(&mut self) {
        self.renew_channels();
        self.channels.iter().for_each(|it| it.detach(&self.socket, self.ended.clone()));
    }
}

impl Connection {
    pub(super) fn new(link: Arc<LinkState>, stream: TcpStream, arrival: Arrival) -> Self {
        let mut deframer = Deframer::default();
        deframer.push(&arrival.received);
        Self {
            link,
            socket: Socket::new(Box::new(stream), Some((arrival.peer, arrival.pending_login))),
            deframer,
            joiner: Joiner::default(),
            channels: Vec::new(),
            period: USUAL_PERIOD,
            last_frame: Instant::now(),
            last_bytes: Instant::now(),
            ended: text!("connection closed", "连接已关闭"),
        }
    }

    pub(super) async fn serve(mut self) {
        let mut step = Box::pin(self.handle_frames()).await;
        while step.is_ok() {
            step = self.step().await;
        }
        self.ended = step.err().unwrap_or_default();
    }

    async fn step(&mut self) -> Result<(), Ended> {
        let patience = if self.channels.is_empty() {
            LOGIN_TIMEOUT
        } else {
            3 * self.period + HEARTBEAT_SLACK
        };
        let expiry = self.last_frame + patience;
        let stall =
            if self.deframer.waiting().is_empty() { expiry } else { self.last_bytes + STALL_LIMIT };
        // The work is boxed, so that a connection that waits holds little memory.
        match self.socket.next(expiry.min(stall)).await? {
            Wakeup::ToSend(bytes) => Box::pin(self.write(&bytes)).await,
            Wakeup::Replaced => {
                self.renew_channels();
                if self.channels.is_empty() {
                    Err(text!("replaced", "连接已被取代"))
                } else {
                    Ok(())
                }
            }
            Wakeup::Deadline if Instant::now() >= expiry => Err(silent_for(patience)),
            Wakeup::Deadline => Box::pin(self.give_up_on_frame()).await,
            Wakeup::Received(bytes) if bytes.is_empty() => Box::pin(self.close()).await,
            Wakeup::Received(bytes) => {
                self.last_bytes = Instant::now();
                self.deframer.push(&bytes);
                Box::pin(self.handle_frames()).await
            }
        }
    }

    fn renew_channels(&mut self) {
        let current = self.channels.iter().filter_map(|it| self.link.channel(it.server.address));
        self.channels = current.filter(|channel| channel.is_attached(&self.socket)).collect();
    }

    /// A terminal that has stopped sending may still be waiting for its confirms.
    async fn close(&mut self) -> Result<(), Ended> {
        self.give_up_on_frame().await?;
        self.confirm_down_to(1).await?;
        Err(text!("connection closed", "连接已关闭"))
    }

    async fn give_up_on_frame(&mut self) -> Result<(), Ended> {
        let deframer = std::mem::take(&mut self.deframer);
        self.trace(Sighting::Received, deframer.waiting());
        for frame in deframer.hidden_frames() {
            self.handle(&frame).await?;
        }
        Ok(())
    }

    async fn handle_frames(&mut self) -> Result<(), Ended> {
        // The start of a frame is shown with its rest, since only the whole tells where its passwords are.
        let arrived =
            if self.link.tap.is_on() { self.deframer.waiting().to_vec() } else { Vec::new() };
        let frames = Vec::from_iter(std::iter::from_fn(|| self.deframer.next_frame()));
        self.trace(
            Sighting::Received,
            &arrived[..arrived.len().saturating_sub(self.deframer.waiting().len())],
        );
        for frame in &frames {
            self.handle(frame).await?;
        }
        Ok(())
    }

    async fn handle(&mut self, frame: &Frame) -> Result<(), Ended> {
        if !frame.control.is_from_server() || frame.server.reach != Reach::Single {
            return Ok(());
        }
        let Some(channel) = self.link.channel(frame.server.address) else {
            let address = frame.server.address.padded();
            self.warn(format_args!("terminal {address} is not configured, and is not answered"));
            self.link.context.unknown_terminals.saw(
                &self.link.name,
                address.to_string(),
                self.socket.peer,
            );
            return Ok(());
        };
        match self.joiner.take(frame) {
            Joined::Whole(message) => self.handle_message(&channel, frame, &message).await,
            Joined::Acknowledge(frame) => self.write(&frame.encode()).await,
            Joined::Nothing => Ok(()),
            Joined::TooLong => {
                self.link.log.lock().raise(Notice::new(
                    "message_too_long",
                    text!(
                        "{name}: a message of over {MAX_APDU_BYTES} bytes is not taken",
                        "{name}：报文超过 {MAX_APDU_BYTES} 字节，未接收",
                        name = channel.shadow().name()
                    ),
                    text!(
                        "Set the terminal to report fewer meters or records at a time.",
                        "请在终端上减少每次上报的电表数或记录数。"
                    ),
                ));
                Ok(())
            }
        }
    }

    async fn handle_message(
        &mut self,
        channel: &Arc<Channel>,
        frame: &Frame,
        message: &[u8],
    ) -> Result<(), Ended> {
        let apdu = Apdu::decode(message);
        let link_test = match apdu {
            Ok(Apdu { body: Body::LinkTest { kind, period_seconds, .. }, .. }) => {
                Some((kind, period_seconds))
            }
            _ => None,
        };
        if let Some((LinkTest::Logout, _)) = link_test {
            // One from elsewhere is confirmed, but does not end the terminal's real connection.
            channel.detach(&self.socket, text!("logged out", "已退出登录"));
            self.renew_channels();
            return self.confirm_link_test(frame, message).await;
        }
        let is_unasked =
            link_test.is_some() || Apdu::is_a_report(message) || !frame.control.answers_a_client();
        // Not only by a login: after the agent restarts, a modem may redial and just carry on.
        if !channel.is_attached(&self.socket) && (!is_unasked || !self.adopt(channel, frame)) {
            return Ok(());
        }
        self.last_frame = Instant::now();
        channel.heard(apdu.as_ref().ok());
        if let Some((_, seconds)) = link_test {
            self.period =
                if seconds == 0 { USUAL_PERIOD } else { Duration::from_secs(seconds.into()) };
            return self.confirm_link_test(frame, message).await;
        }
        let is_report =
            Apdu::is_a_report(message) || (is_unasked && !apdu.as_ref().is_ok_and(is_a_reply));
        if is_report || apdu.as_ref().is_ok_and(|it| it.follow_on.has_data()) {
            self.record(channel, frame, message, &apdu).await?;
        }
        let answers =
            |talk: &mut Talk| talk.awaited.take_if(|it| it.request.is_answered_by(message, &apdu));
        if !is_report && let Some(awaited) = channel.with_talk(answers).flatten() {
            channel.with_talk(|talk| talk.unanswered = 0);
            let _ = awaited.reply.send((apdu, message.len()));
        }
        Ok(())
    }

    /// False if the terminal may not come online now.
    fn adopt(&mut self, channel: &Arc<Channel>, frame: &Frame) -> bool {
        if !channel.may_log_in() {
            return false;
        }
        let talk = Talk {
            server: frame.server,
            number: 0,
            unanswered: 0,
            awaited: None,
            has_events_waiting: false,
        };
        channel.attach(&self.socket, talk);
        // Anything may have happened to it while it was away.
        channel.shadow.poll_trigger.trigger(EVENTS_JOB);
        self.channels.retain(|known| !Arc::ptr_eq(known, channel));
        self.channels.push(channel.clone());
        self.socket.pending_login = None;
        true
    }

    async fn confirm_link_test(&mut self, frame: &Frame, test: &[u8]) -> Result<(), Ended> {
        let context = &self.link.context;
        let confirm = confirm_link_test(test, context.local_now(), context.time_to_set().is_some());
        self.write(&frame.answer(confirm).encode()).await
    }

    /// A report's confirm goes out after the commit or never, and its terminal then sends it again.
    async fn record(
        &mut self,
        channel: &Channel,
        frame: &Frame,
        message: &[u8],
        apdu: &Result<Apdu, DecodeError>,
    ) -> Result<(), Ended> {
        let journal = &channel.context.journal;
        if channel.is_over_its_cap() {
            return Ok(());
        } else if journal.room_soon().await.is_err() {
            let address = channel.server.address;
            self.warn(format_args!(
                "a report of {address} is not confirmed, as the journal takes nothing"
            ));
            return Ok(());
        }
        let batch = reports::take(channel, message, apdu);
        channel.attachment.rate_limit.lock().spend_on(&batch.entries);
        journal.commit(batch);
        if let Ok(report @ Apdu { body: Body::Report(results), .. }) = apdu {
            // Also for a resend, whose first copy may not be on disk yet.
            self.socket.confirm_after(
                journal.sync(),
                frame.answer(confirm_report(report, results)).encode(),
            );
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

    fn trace(&self, kind: Sighting, bytes: &[u8]) {
        if let Some(peer) = self.socket.peer.filter(|_| self.link.tap.is_on()) {
            let mut bytes = bytes.to_vec();
            metergate_dlt698::hide_passwords_of_a_terminal(&mut bytes);
            self.link.tap.show(kind, peer, &bytes);
        }
    }

    fn warn(&self, message: std::fmt::Arguments<'_>) {
        let from = self.socket.peer.map(|peer| format!(", from {peer}")).unwrap_or_default();
        self.link.log.lock().warn(format_args!("{}{from}: {message}", self.link.name));
    }
}

/// Whatever its frame's control byte says.
fn is_a_reply(apdu: &Apdu) -> bool {
    !matches!(apdu.body, Body::Encrypted | Body::Other(_))
}
