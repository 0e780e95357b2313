//! The packet forwarders' socket: where each radio takes downlinks, and what it made of them.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use metergate_core::link::{LinkError, LinkReporter, Sighting, Tap};
use metergate_core::settings::Listener;
use metergate_core::terminal::DownlinkAttempt;
use metergate_lorawan::{Datagram, Eui, Message, Packet, Reply};
use metergate_text::{Text, text};
use tokio::net::UdpSocket;

use super::node::Node;

const MAX_RADIOS: usize = 64;
/// A forwarder asks every 5 s, so one that has not for this long is gone.
const RADIO_LIFE: Duration = Duration::from_mins(2);
/// Replies whose TX_ACK may still come.
const MAX_UNANSWERED: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Radios {
    socket: UdpSocket,
    listener: Listener,
    reporter: Arc<LinkReporter>,
    pub(super) tap: Tap,
    /// The source of each radio's latest PULL_DATA.
    addresses: HashMap<Eui, (SocketAddr, Instant)>,
    unanswered: VecDeque<(u16, Outgoing)>,
    token: u16,
}

pub(super) struct Outgoing {
    pub(super) reply: Reply,
    pub(super) attempt: Option<(Arc<Node>, DownlinkAttempt)>,
}

impl Radios {
    /// Tries until it can, since the interface may come up later.
    pub(super) async fn bind(listener: Listener, reporter: Arc<LinkReporter>, tap: Tap) -> Self {
        let socket = loop {
            match UdpSocket::bind(listener.address).await {
                Ok(socket) => break socket,
                Err(error) => reporter.warn(
                    text!(
                        "cannot listen on {address}",
                        "无法监听 {address}",
                        address = listener.address
                    )
                    .because(error),
                ),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        };
        tracing::info!("listening on {} (UDP)", listener.address);
        reporter.show(text!("no packet forwarder has asked for downlinks yet", "尚无基站请求下行"));
        let (addresses, unanswered, token) = Default::default();
        Self { socket, listener, reporter, tap, addresses, unanswered, token }
    }

    /// Takes one datagram, and gives its packets. It can be cancelled without loss.
    pub(super) async fn receive(&mut self, buffer: &mut [u8]) -> Vec<Packet> {
        let Ok((length, peer)) = self.socket.recv_from(buffer).await else { return Vec::new() };
        let datagram = match Datagram::decode(&buffer[..length]) {
            Ok(datagram) if self.listener.allows(peer.ip()) => datagram,
            Ok(_) => {
                return self.drop_datagram(
                    "refused",
                    text!("{peer} is not in `allow`", "{peer} 不在 `allow` 中"),
                );
            }
            Err(error) => {
                return self.drop_datagram(
                    "malformed",
                    text!("from {peer}", "来自 {peer}").because(error),
                );
            }
        };
        if let Some(acknowledgement) = datagram.acknowledgement() {
            // The forwarder only counts these.
            let _ = self.socket.try_send_to(&acknowledgement, peer);
        }
        match datagram.message {
            Message::PushData { packets, corrupt, unreadable, .. } => {
                self.reporter.add("noise", corrupt);
                self.reporter.add("malformed", unreadable);
                return packets;
            }
            Message::PullData { radio } => {
                self.addresses.retain(|_, (_, asked)| asked.elapsed() < RADIO_LIFE);
                if self.addresses.is_empty() {
                    self.reporter.clear();
                }
                if self.addresses.len() < MAX_RADIOS || self.addresses.contains_key(&radio) {
                    self.addresses.insert(radio, (peer, Instant::now()));
                }
            }
            Message::TxAck { radio, error } => {
                let is_its = |(token, it): &(u16, Outgoing)| {
                    (*token, it.reply.radio) == (datagram.token, radio)
                };
                let answered = self.unanswered.iter().position(is_its);
                if let Some((_, mut outgoing)) = answered.and_then(|it| self.unanswered.remove(it))
                    && let Some(error) = error
                {
                    if error == "TX_POWER" {
                        outgoing.reply.offer_weaker();
                    }
                    self.transmit(
                        outgoing,
                        text!(
                            "the radio says {error}",
                            "基站返回 {error}",
                            error = Text::of(&error)
                        ),
                    );
                }
            }
            _ => {}
        }
        Vec::new()
    }

    pub(super) fn can_reply(&self, radio: Eui) -> bool {
        self.addresses.get(&radio).is_some_and(|(_, asked)| asked.elapsed() < RADIO_LIFE)
    }

    /// In the first window that can still be met. `cause` is why none is, if none is.
    pub(super) fn transmit(&mut self, mut outgoing: Outgoing, cause: Text) {
        if outgoing.attempt.as_ref().is_some_and(|(_, it)| it.expiry.into_std() <= Instant::now()) {
            return self.give_up(outgoing, Text::of(LinkError::Expired));
        }
        self.token = self.token.wrapping_add(1);
        let window = outgoing.reply.take_window(Instant::now());
        let sent = window.zip(self.addresses.get(&outgoing.reply.radio)).map(|(window, radio)| {
            self.tap.show(Sighting::Sent, outgoing.reply.radio, &window.frame);
            let datagram = Datagram { token: self.token, message: Message::PullResp(window) };
            self.socket.try_send_to(&datagram.encode(), radio.0)
        });
        if !matches!(sent, Some(Ok(_))) {
            return self.give_up(outgoing, cause);
        }
        self.reporter.count("downlinks");
        if self.unanswered.len() == MAX_UNANSWERED {
            self.unanswered.pop_front();
        }
        self.unanswered.push_back((self.token, outgoing));
    }

    pub(super) fn give_up(&self, outgoing: Outgoing, cause: Text) {
        self.reporter.count("missedWindows");
        self.reporter
            .warn(text!("a reply missed both windows: {cause}", "应答错过了两个接收窗口：{cause}"));
        if let Some((node, attempt)) = outgoing.attempt {
            node.mailbox.take_back(&attempt.id, cause);
        }
    }

    fn drop_datagram(&self, what: &str, why: Text) -> Vec<Packet> {
        self.reporter.count(what);
        self.reporter.show(text!("a datagram was dropped: {why}", "丢弃了一个数据报：{why}"));
        Vec::new()
    }
}
