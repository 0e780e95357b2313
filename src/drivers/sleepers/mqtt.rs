//! Sleepers behind ChirpStack, The Things Stack, or a publisher of plain JSON.

use std::sync::Arc;
use std::time::Duration;

use metergate_networks::{Downlink, Feed, MAX_BODY_BYTES, MessageError, Publish, Receipts};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::intake::{Arrival, Intake};
use super::node::Node;
use super::seen::Seen;
use crate::config::MqttFeed;
use crate::link::Sighting;
use crate::link::mqtt::{Inbox, Message, Session};
use crate::terminal::{Mailbox, Parcel, Stage};

const RETRY: Duration = Duration::from_secs(1);

struct Link {
    feed: Feed,
    session: Session,
    intake: Intake,
}

pub(super) async fn run(config: MqttFeed, intake: Intake) {
    let MqttFeed { mut broker, feed, takes_downlinks, .. } = config;
    if broker.client_id.is_empty() {
        broker.client_id = format!("metergate-{}-{}", intake.site.gateway.device_id, intake.link);
    }
    let (link, mut carriers) =
        (Arc::new(Link { feed, session: Session::new(broker), intake }), JoinSet::new());
    for node in link.intake.nodes.values().filter(|_| takes_downlinks) {
        let (link, node) = (link.clone(), node.clone());
        carriers.spawn(async move { link.carry(&node).await });
    }
    link.session.run(&link.feed.filters(), &*link, &link.intake.notice).await;
}

impl Inbox for Link {
    const MAX_BYTES: usize = MAX_BODY_BYTES;

    async fn take(&self, message: &Message) {
        let Self { feed, intake, .. } = self;
        intake.site.journal.room().await;
        let (topic, body) = (message.topic(), message.body());
        intake.site.taps.of(&intake.link).show(Sighting::Received, topic, body);
        let parsed = match message.whole_bytes {
            bytes if bytes > MAX_BODY_BYTES => Err(MessageError::TooLarge(bytes)),
            _ => feed.parse(topic, body),
        };
        let arrival =
            Arrival { body, topic, is_repeat: message.is_repeat(), has_counters: feed.is_plain() };
        match parsed {
            // With no time of its own it would pass for a new reading, at every connection.
            Ok(events) if message.is_retained() && events.iter().all(|it| it.time.is_some()) => {
                intake.take(events, &arrival);
            }
            _ if message.is_retained() => intake.notice.count("retained"),
            Ok(events) => intake.take(events, &arrival),
            Err(error) => {
                intake.refuse(feed.address_in(topic).as_deref(), &error.to_string(), body)
            }
        }
    }

    async fn commit(&self) {
        while self.intake.site.journal.sync().await.is_err() {
            sleep(RETRY).await;
        }
    }
}

impl Link {
    async fn carry(&self, node: &Node) {
        let mailbox = &node.mailbox;
        let route = || match (Seen::open(node).route, self.feed.route_to(&node.config.address)) {
            // The link may have been pointed at another application since it was learnt.
            (Some(learnt), Some(own)) if own.split('/').take(2).ne(learnt.split('/').take(2)) => {
                Some(own)
            }
            (learnt, own) => learnt.or(own),
        };
        loop {
            mailbox.until(|it| it.peek().and_then(|_| route())).await;
            if let Some(parcel) = mailbox.peek().filter(|_| !self.session.is_connected()) {
                mailbox.take_back(&parcel.id, "the MQTT broker is not connected");
            }
            self.session.connected().await;
            let Some((parcel, route)) = mailbox.peek().zip(route()) else { continue };
            match self.address(&parcel, &route) {
                Ok(publish) => self.hand_over(mailbox, &parcel.id, publish).await,
                Err(error) => {
                    mailbox.leave(&parcel.id, None);
                    mailbox.advance(&parcel.id, Stage::Refused, &error.to_string());
                }
            }
        }
    }

    fn address(&self, parcel: &Parcel, route: &str) -> anyhow::Result<Publish> {
        let (Parcel { id, letter, expiry }, now) = (parcel, self.intake.site.clock.now());
        let life = expiry.saturating_duration_since(Instant::now()).as_millis() as i64;
        let downlink = Downlink {
            id,
            port: letter.port.unwrap_or_default(),
            payload: &letter.payload,
            is_confirmed: letter.is_confirmed,
            expires_at: now.synced.then_some(now.unix_ms + life),
        };
        Ok(self.feed.downlink(route, &downlink)?)
    }

    async fn hand_over(&self, mailbox: &Mailbox, id: &str, publish: Publish) {
        let (reference, taken) = match publish.receipts {
            Receipts::ById(reference) => (Some(reference), Stage::Sent),
            Receipts::Anonymous => (None, Stage::Untraceable),
        };
        let published = self.session.publish(publish.topic, publish.body);
        match super::send(&self.intake.site, mailbox, id, reference, published).await {
            Some(()) => mailbox.advance(id, taken, ""),
            None => sleep(RETRY).await,
        }
    }
}
