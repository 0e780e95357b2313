//! A persistent MQTT session, in which a message is acknowledged only once it has been committed.
//!
//! Each connection has an event loop of its own. So rumqttc never repeats a publish by itself, and
//! no packet id is ever acknowledged on a later connection.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, bail};
use parking_lot::Mutex;
use rumqttc::{
    AsyncClient, Event, EventLoop, MqttOptions, Packet, Publish, QoS, SubscribeFilter,
    SubscribeReasonCode, TlsConfiguration, Transport,
};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::{LinkError, Notice};
use crate::config::MqttBroker;

/// All that MQTT allows. A larger packet than this limit cannot be skipped, and comes back for ever.
const MAX_PACKET_BYTES: usize = 268_435_455;
/// Messages that wait to be journaled. Beyond them the socket is not read.
const INBOX: usize = 64;
/// An ack for every packet id there is, so that queueing one never waits for the event loop.
const REQUESTS: usize = 1 << 17;
const KEEP_ALIVE: Duration = Duration::from_mins(1);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

pub(crate) struct Message {
    /// Its payload is cut off at the inbox's limit.
    publish: Publish,
    pub(crate) whole_bytes: usize,
}

/// Takes messages for good.
pub(crate) trait Inbox: Sync {
    const MAX_BYTES: usize;

    fn take(&self, message: &Message) -> impl Future<Output = ()> + Send;

    /// Resolves once all that was taken is on disk.
    fn commit(&self) -> impl Future<Output = ()> + Send;
}

pub(crate) struct Session {
    broker: MqttBroker,
    /// While it is connected.
    client: watch::Sender<Option<AsyncClient>>,
    /// One publish is out at a time, so any PUBACK is its own.
    publishing: tokio::sync::Mutex<()>,
    acked: Mutex<Option<oneshot::Sender<()>>>,
}

impl Message {
    pub(crate) fn topic(&self) -> &str {
        &self.publish.topic
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.publish.payload
    }

    pub(crate) fn is_repeat(&self) -> bool {
        self.publish.dup || self.publish.retain
    }

    /// The broker has kept it, and hands it to every new subscription.
    pub(crate) fn is_retained(&self) -> bool {
        self.publish.retain
    }
}

impl Session {
    pub(crate) fn new(broker: MqttBroker) -> Self {
        let (client, publishing, acked) = Default::default();
        Self { broker, client, publishing, acked }
    }

    pub(crate) async fn run(&self, filters: &[String], inbox: &impl Inbox, notice: &Notice) {
        let mut retry = FIRST_RETRY;
        loop {
            let began = Instant::now();
            let (client, events) = self.connection();
            let (sender, messages) = mpsc::channel(INBOX);
            let receive = async {
                let Err(error) =
                    self.receive(&client, events, filters, inbox, sender, notice).await;
                self.client.send_replace(None);
                self.acked.lock().take();
                notice.warn(&format!("{}: {error}", self.broker.address));
            };
            tokio::join!(receive, journal(&client, messages, inbox));
            retry = if began.elapsed() > LONGEST_RETRY { FIRST_RETRY } else { retry };
            sleep(retry).await;
            retry = (2 * retry).min(LONGEST_RETRY);
        }
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.client.borrow().is_some()
    }

    pub(crate) async fn connected(&self) {
        let _ = self.client.subscribe().wait_for(Option::is_some).await;
    }

    /// `Ok` once the broker has acknowledged it.
    pub(crate) async fn publish(&self, topic: String, body: String) -> Result<(), LinkError> {
        let _turn = self.publishing.lock().await;
        let (client, (acked, ack)) = (self.client.borrow().clone(), oneshot::channel());
        let unusable = || LinkError::Unusable("the MQTT broker is not connected".to_owned());
        client
            .ok_or_else(unusable)?
            .try_publish(topic, QoS::AtLeastOnce, false, body)
            .map_err(|_| unusable())?;
        *self.acked.lock() = Some(acked);
        // A broker that withholds the ack also fails the keep-alive, unless it is at fault itself.
        match timeout(3 * KEEP_ALIVE, ack).await {
            Ok(acked) => {
                acked.map_err(|_| LinkError::Broken("the MQTT connection was lost".to_owned()))
            }
            Err(_) => Err(LinkError::Timeout),
        }
    }

    fn connection(&self) -> (AsyncClient, EventLoop) {
        let MqttBroker { host, port, client_id, login, tls, timeout, .. } = self.broker.clone();
        let mut options = MqttOptions::new(client_id, host, port);
        options.set_clean_session(false).set_manual_acks(true).set_keep_alive(KEEP_ALIVE);
        options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        if let Some((username, password)) = login {
            options.set_credentials(username, password);
        }
        if let Some(tls) = tls {
            options.set_transport(Transport::Tls(TlsConfiguration::NativeConnector(tls)));
        }
        let (client, mut events) = AsyncClient::new(options, REQUESTS);
        events.network_options.set_connection_timeout(timeout.as_secs().max(1));
        events.network_options.set_tcp_nodelay(true);
        (client, events)
    }

    async fn receive<I: Inbox>(
        &self,
        client: &AsyncClient,
        mut events: EventLoop,
        filters: &[String],
        _: &I,
        messages: mpsc::Sender<Message>,
        notice: &Notice,
    ) -> anyhow::Result<Infallible> {
        let pass_on = async |mut publish: Publish| {
            let whole_bytes = publish.payload.len();
            publish.payload = publish.payload[..whole_bytes.min(I::MAX_BYTES)].to_vec().into();
            // No ping goes out meanwhile, so the broker will soon close the connection.
            if timeout(KEEP_ALIVE / 2, messages.reserve()).await.is_err() {
                notice.warn("the journal takes nothing, so messages at QoS 0 are being lost");
                drop(messages.reserve().await);
                notice.clear();
            }
            messages.send(Message { publish, whole_bytes }).await.context("the inbox is closed")
        };
        loop {
            let packet = match events.poll().await {
                Ok(Event::Incoming(packet)) => packet,
                Ok(Event::Outgoing(_)) => continue,
                Err(error) => {
                    // They were read before the error. At QoS 0 they do not come again.
                    for event in std::mem::take(&mut events.state.events) {
                        if let Event::Incoming(Packet::Publish(publish)) = event {
                            pass_on(publish).await?;
                        }
                    }
                    bail!(error);
                }
            };
            match packet {
                Packet::Publish(publish) => pass_on(publish).await?,
                Packet::ConnAck(_) => {
                    let filter = |it: &String| SubscribeFilter::new(it.clone(), QoS::AtLeastOnce);
                    client.try_subscribe_many(filters.iter().map(filter))?;
                }
                Packet::SubAck(answer) => {
                    let codes = answer.return_codes.iter().zip(filters);
                    let refused = codes.filter(|(code, _)| **code == SubscribeReasonCode::Failure);
                    let refused: Vec<_> = refused.map(|(_, filter)| filter.as_str()).collect();
                    let problem =
                        format!("the broker refuses to subscribe to {}", refused.join(", "));
                    match refused.len() {
                        0 => notice.clear(),
                        count if count < filters.len() => notice.warn(&problem),
                        _ => bail!(problem),
                    }
                    notice.count("connections");
                    self.client.send_replace(Some(client.clone()));
                }
                Packet::PubAck(_) => drop(self.acked.lock().take().map(|acked| acked.send(()))),
                _ => {}
            }
        }
    }
}

/// Ends once the connection has, and all that it brought is committed.
async fn journal(client: &AsyncClient, mut messages: mpsc::Receiver<Message>, inbox: &impl Inbox) {
    let mut batch = Vec::new();
    while messages.recv_many(&mut batch, INBOX).await > 0 {
        for message in &batch {
            inbox.take(message).await;
        }
        if batch.iter().any(|message| message.publish.qos != QoS::AtMostOnce) {
            inbox.commit().await;
        }
        for message in batch.drain(..) {
            // It fails only once the connection is gone, and the broker then sends it again.
            let _ = client.try_ack(&message.publish);
        }
    }
}
