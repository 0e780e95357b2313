//! Sleepers behind ChirpStack, The Things Stack, or a publisher of plain JSON.

use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::Sighting;
use metergate_core::terminal::{DownlinkAttempt, Mailbox, Stage};
use metergate_networks::{Downlink, Feed, MAX_BODY_BYTES, MessageError, Publish, Receipts};
use metergate_text::{Text, text};
use tokio::task::{JoinSet, spawn_blocking, yield_now};
use tokio::time::{Instant, sleep, timeout};

use super::config::MqttFeed;
use super::intake::{Arrival, Intake};
use super::interruptions::Interruptions;
use super::mqtt_client::{Inbox, Message, Session};
use super::node::Node;
use super::recent_messages::RecentMessages;

const RETRY: Duration = Duration::from_secs(1);
/// A longer message is read on a thread of its own.
const QUICK_BYTES: usize = 4096;
/// In `timeout`s: how long a network that tells of each downlink that it queues may take over that.
const QUEUEING_PATIENCE: u32 = 6;

struct Link {
    feed: Feed,
    session: Session,
    intake: Intake,
    interruptions: Interruptions,
    timeout: Duration,
}

pub(super) async fn run(config: MqttFeed, intake: Intake) {
    let MqttFeed { mut broker, feed, takes_downlinks, .. } = config;
    if broker.client_id.is_empty() {
        broker.client_id =
            format!("metergate-{}-{}", intake.context.gateway.device_id, intake.link);
    }
    let (peer, timeout) = (format!("{} {}", broker.address, broker.client_id), broker.timeout);
    let interruptions = Interruptions::new(&intake.link, peer, &intake.context);
    let link =
        Arc::new(Link { feed, session: Session::new(broker), intake, interruptions, timeout });
    let mut carriers = JoinSet::new();
    for node in link.intake.nodes.values().filter(|_| takes_downlinks) {
        let (link, node) = (link.clone(), node.clone());
        carriers.spawn(async move { link.carry(&node).await });
    }
    link.session.run(&link.feed.filters(), &link, &link.intake.reporter).await;
}

impl Inbox for Arc<Link> {
    const MAX_BYTES: usize = MAX_BODY_BYTES;

    fn connected(&self, has_session: bool) {
        if !has_session {
            let fix = text!(
                "Have the MQTT broker keep sessions, also across its restarts.",
                "请让 MQTT 服务器保留会话，重启后也不清除。"
            );
            self.interruptions.declare("session_lost", Some(fix));
        } else if self.interruptions.has_qos_0() {
            let fix = text!(
                "Have the devices or the network server publish with QoS 1.",
                "请让设备或网络服务器改用 QoS 1 发布。"
            );
            self.interruptions.declare("qos_0", Some(fix));
        }
        self.interruptions.note_working();
    }

    /// However fast messages come, the polls get their turn.
    async fn take(&self, message: &Message) {
        self.intake.context.journal.room_for_bulk().await;
        if message.body.len() > QUICK_BYTES {
            let (link, message) = (self.clone(), message.clone());
            let _ = spawn_blocking(move || link.take_now(&message)).await;
        } else {
            self.take_now(message);
            yield_now().await;
        }
    }

    async fn commit(&self) {
        while self.intake.context.journal.sync().await.is_err() {
            sleep(RETRY).await;
        }
    }
}

impl Link {
    fn take_now(&self, message: &Message) {
        let (Self { feed, intake, .. }, Message { topic, body, .. }) = (self, message);
        self.interruptions.note_qos(message.id.is_none());
        self.interruptions.note_working();
        intake.context.taps.of(&intake.link).show(Sighting::Received, topic, body);
        let parsed = match message.whole_bytes {
            bytes if bytes > MAX_BODY_BYTES => Err(MessageError::TooLarge(bytes)),
            _ => feed.parse(topic, body, &|time| intake.context.unix_ms(time)),
        };
        let arrival =
            Arrival { body, topic, is_repeat: message.is_repeat(), has_counters: feed.is_plain() };
        match parsed {
            // With no time of its own it would pass for a new reading, at every connection.
            Ok(events) if message.is_retained && events.iter().all(|it| it.time.is_some()) => {
                intake.take(events, &arrival);
            }
            _ if message.is_retained => intake.reporter.count("retained"),
            Ok(events) => intake.take(events, &arrival),
            Err(error) => intake.refuse(feed.address_in(topic).as_deref(), Text::of(&error), body),
        }
    }

    async fn carry(&self, node: &Node) {
        let mailbox = &node.mailbox;
        let route =
            || match (RecentMessages::open(node).route, self.feed.route_to(&node.config.address)) {
                // The link may have been pointed at another application since it was learnt.
                (Some(learnt), Some(own))
                    if own.split('/').take(2).ne(learnt.split('/').take(2)) =>
                {
                    Some(own)
                }
                (learnt, own) => learnt.or(own),
            };
        loop {
            mailbox.until(|it| it.peek().and_then(|_| route())).await;
            if let Some(attempt) = mailbox.peek().filter(|_| !self.session.is_connected()) {
                mailbox.take_back(
                    &attempt.id,
                    text!("the MQTT broker is not connected", "未连接到 MQTT 服务器"),
                );
            }
            self.session.connected().await;
            let Some((attempt, route)) = mailbox.peek().zip(route()) else { continue };
            match self.address(&attempt, &route, RecentMessages::open(node).knows_expiry) {
                Ok(publish) => self.hand_over(mailbox, &attempt, publish).await,
                Err(error) => {
                    mailbox.leave(&attempt.id, None);
                    mailbox.advance(&attempt.id, Stage::Refused, Text::of(&error));
                }
            }
        }
    }

    fn address(
        &self,
        attempt: &DownlinkAttempt,
        route: &str,
        knows_expiry: bool,
    ) -> anyhow::Result<Publish> {
        let (DownlinkAttempt { id, letter, expiry }, now) =
            (attempt, self.intake.context.clock.now());
        let life = expiry.saturating_duration_since(Instant::now()).as_millis() as i64;
        let downlink = Downlink {
            id,
            port: letter.port.unwrap_or_default(),
            payload: &letter.payload,
            is_confirmed: letter.is_confirmed,
            expires_at: (now.synced && knows_expiry).then_some(now.unix_ms + life),
        };
        Ok(self.feed.downlink(route, &downlink)?)
    }

    async fn hand_over(&self, mailbox: &Mailbox, attempt: &DownlinkAttempt, publish: Publish) {
        let DownlinkAttempt { id, expiry, .. } = attempt;
        let (reference, taken) = match publish.receipts {
            Receipts::ById(reference) => (Some(reference), Stage::Sent),
            Receipts::Anonymous => (None, Stage::Untraceable),
        };
        let published = self.session.publish(publish.topic, publish.body, *expiry);
        match super::send(&self.intake.context, mailbox, id, reference, published).await {
            Some(Ok(())) => {
                mailbox.advance(id, taken, Text::default());
                let told = mailbox.until(|it| (!it.awaits_first_news(id)).then_some(()));
                if self.feed.tells_of_queueing()
                    && timeout(QUEUEING_PATIENCE * self.timeout, told).await.is_err()
                {
                    let cause = text!(
                        "the network has not queued it; check the key's rights, and the device",
                        "网络服务器未将其加入队列，请检查密钥权限和设备"
                    );
                    mailbox.advance(id, Stage::Unconfirmed, cause);
                }
            }
            Some(Err(reason)) => mailbox.advance(id, Stage::Refused, Text::of(reason)),
            None => sleep(RETRY).await,
        }
    }
}
