//! A persistent MQTT session, in which a message is acknowledged only once it has been committed.
//!
//! No publish is ever repeated, and no packet id is acknowledged on a later connection.

mod packets;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::{Bytes, BytesMut};
use metergate_core::link::{self, LinkError, LinkReporter, Stream};
use metergate_text::{Text, text};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, interval_at, sleep, timeout};

use self::packets::{Incoming, KEEP_ALIVE, PING, Packet, Refused, Version, Welcome};
use crate::drivers::sleepers::config::MqttBroker;

/// Of messages that wait to be journaled. Beyond them the socket is not read.
const INBOX_BYTES: usize = 4 << 20;
const MESSAGE_OVERHEAD: usize = 256;
/// A kill has these sent again, so a device must remember more.
const MESSAGES_PER_COMMIT: usize = 128;
const SUBSCRIPTION_ID: u16 = 1;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Message {
    pub(crate) topic: String,
    /// It is cut off at the inbox's limit.
    pub(crate) body: Bytes,
    pub(crate) whole_bytes: usize,
    /// `None` at QoS 0.
    pub(crate) id: Option<u16>,
    is_dup: bool,
    /// The broker has kept it, and hands it to every new subscription.
    pub(crate) is_retained: bool,
}

/// Takes messages for good.
pub(crate) trait Inbox: Sync {
    const MAX_BYTES: usize;

    /// Without a session, the broker has kept nothing since the last connection.
    fn connected(&self, has_session: bool);

    fn take(&self, message: &Message) -> impl Future<Output = ()> + Send;

    /// Resolves once all that was taken is on disk.
    fn commit(&self) -> impl Future<Output = ()> + Send;
}

/// The inner error is the broker's reason for refusing a publish.
type Published = Result<Result<(), String>, LinkError>;

enum Outgoing {
    Bytes(BytesMut),
    Publish { topic: String, body: String, deadline: Instant, outcome: oneshot::Sender<Published> },
}

pub(crate) struct Session {
    broker: MqttBroker,
    /// While it is subscribed.
    outbox: watch::Sender<Option<mpsc::UnboundedSender<Outgoing>>>,
    /// One publish is out at a time.
    publishing: tokio::sync::Mutex<()>,
    unacked: Mutex<Option<(u16, oneshot::Sender<Published>)>>,
}

impl Message {
    pub(crate) fn is_repeat(&self) -> bool {
        self.is_dup || self.is_retained
    }
}

impl Session {
    pub(crate) fn new(broker: MqttBroker) -> Self {
        let (outbox, publishing, unacked) = Default::default();
        Self { broker, outbox, publishing, unacked }
    }

    pub(crate) async fn run(
        &self,
        filters: &[String],
        inbox: &impl Inbox,
        reporter: &LinkReporter,
    ) {
        let mut retry = FIRST_RETRY;
        loop {
            let began = Instant::now();
            let ((outbox, outgoing), (sender, messages)) =
                (mpsc::unbounded_channel(), mpsc::unbounded_channel());
            let converse = async {
                let received =
                    Received { filters, reporter, outbox: outbox.clone(), messages: sender };
                let Err(error) = self.converse(inbox, received, outgoing).await;
                let was_subscribed = self.outbox.send_replace(None).is_some();
                self.unacked.lock().take();
                let mut cause = Text::of(error).about(&self.broker.address);
                if was_subscribed && began.elapsed() < LONGEST_RETRY {
                    cause = text!(
                        "{cause}; soon after the login, so another client may have the client_id {id}",
                        "{cause}；登录后很快断开，可能有其他客户端也在使用 client_id {id}",
                        id = self.broker.client_id
                    );
                }
                reporter.warn(cause);
            };
            tokio::join!(converse, journal(messages, inbox, &outbox));
            retry = if began.elapsed() > LONGEST_RETRY { FIRST_RETRY } else { retry };
            sleep(retry).await;
            retry = (2 * retry).min(LONGEST_RETRY);
        }
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.outbox.borrow().is_some()
    }

    pub(crate) async fn connected(&self) {
        let _ = self.outbox.subscribe().wait_for(Option::is_some).await;
    }

    /// `Ok` once the broker has answered. It is not sent after `deadline`.
    pub(crate) async fn publish(
        &self,
        topic: String,
        body: String,
        deadline: Instant,
    ) -> Published {
        let _turn =
            link::ready_by(Some(deadline), async { Ok(self.publishing.lock().await) }).await?;
        let (outbox, (outcome, published)) = (self.outbox.borrow().clone(), oneshot::channel());
        outbox
            .and_then(|it| it.send(Outgoing::Publish { topic, body, deadline, outcome }).ok())
            .ok_or_else(|| {
                LinkError::Unusable(text!(
                    "the MQTT broker is not connected",
                    "未连接到 MQTT 服务器"
                ))
            })?;
        // A broker that withholds the ack also fails the keep-alive, unless it is at fault itself.
        let published = timeout(3 * KEEP_ALIVE, published).await.map_err(|_| LinkError::Timeout)?;
        published.map_err(|_| {
            LinkError::Broken(text!("the MQTT connection was lost", "MQTT 连接中断"))
        })?
    }

    async fn converse<I: Inbox>(
        &self,
        inbox: &I,
        received: Received<'_>,
        outgoing: mpsc::UnboundedReceiver<Outgoing>,
    ) -> anyhow::Result<Infallible> {
        let (stream, welcome) = match self.log_in(self.open().await?, Version::Five).await {
            Err(error) if !error.is::<Refused>() => {
                self.log_in(self.open().await?, Version::Three).await?
            }
            outcome => outcome?,
        };
        inbox.connected(welcome.has_session);
        let subscribe = welcome.version.subscribe(SUBSCRIPTION_ID, received.filters)?;
        let _ = received.outbox.send(Outgoing::Bytes(subscribe));
        let (reader, writer) = tokio::io::split(stream);
        let send = async {
            let Err(error) = self.send(writer, &welcome, outgoing).await;
            // What has arrived is still read. At QoS 0 it does not come again.
            sleep(self.broker.timeout).await;
            Err(error)
        };
        tokio::select! {
            failure = self.receive(BufReader::new(reader), &welcome, I::MAX_BYTES, received) => failure,
            failure = send => failure,
        }
    }

    async fn open(&self) -> Result<Box<dyn Stream>, LinkError> {
        let MqttBroker { address, host, tls, timeout, .. } = &self.broker;
        link::connect_with(address, host, tls.as_ref(), *timeout).await
    }

    async fn log_in(
        &self,
        mut stream: Box<dyn Stream>,
        version: Version,
    ) -> anyhow::Result<(Box<dyn Stream>, Welcome)> {
        let patience = self.broker.timeout;
        timeout(patience, stream.write_all(&version.connect(&self.broker)?))
            .await
            .map_err(std::io::Error::from)??;
        let welcome = Packet::read(&mut stream, 0, patience).await.map_err(closed)?.welcome()?;
        Ok((stream, welcome))
    }

    async fn send(
        &self,
        mut writer: impl AsyncWrite + Unpin,
        welcome: &Welcome,
        mut outgoing: mpsc::UnboundedReceiver<Outgoing>,
    ) -> anyhow::Result<Infallible> {
        let mut pings = interval_at(Instant::now() + welcome.keep_alive, welcome.keep_alive);
        let mut ids = (SUBSCRIPTION_ID + 1..=u16::MAX).cycle();
        loop {
            let next = tokio::select! {
                next = outgoing.recv() => next.context(text!("the outbox is closed", "发送队列已关闭"))?,
                _ = pings.tick() => Outgoing::Bytes(PING[..].into()),
            };
            let bytes = match next {
                Outgoing::Bytes(bytes) => bytes,
                Outgoing::Publish { deadline, outcome, .. } if Instant::now() >= deadline => {
                    let _ = outcome.send(Err(LinkError::Expired));
                    continue;
                }
                Outgoing::Publish { topic, body, outcome, .. } => {
                    let id = ids.next().unwrap_or(u16::MAX);
                    *self.unacked.lock() = Some((id, outcome));
                    welcome.version.publish(id, &topic, &body)?
                }
            };
            timeout(self.broker.timeout, writer.write_all(&bytes))
                .await
                .map_err(std::io::Error::from)??;
        }
    }

    async fn receive(
        &self,
        mut reader: impl AsyncRead + Unpin,
        welcome: &Welcome,
        max_bytes: usize,
        Received { filters, reporter, outbox, messages }: Received<'_>,
    ) -> anyhow::Result<Infallible> {
        let room = Arc::new(Semaphore::new(INBOX_BYTES));
        loop {
            let packet =
                Packet::read(&mut reader, max_bytes, 2 * KEEP_ALIVE).await.map_err(closed)?;
            match packet.decode(welcome.version, max_bytes)? {
                Incoming::Message(message) => {
                    let size = message.topic.len() + message.body.len() + MESSAGE_OVERHEAD;
                    let take_room = || room.clone().acquire_many_owned(size as u32);
                    let taken = match timeout(KEEP_ALIVE / 2, take_room()).await {
                        Ok(taken) => taken?,
                        Err(_) => {
                            reporter.warn(text!(
                                "the journal takes nothing, so messages at QoS 0 are being lost",
                                "本地缓存无法写入，QoS 0 消息正在丢失"
                            ));
                            take_room().await.inspect(|_| reporter.clear())?
                        }
                    };
                    messages
                        .send((message, taken))
                        .ok()
                        .context(text!("the inbox is closed", "接收队列已关闭"))?;
                }
                Incoming::Subscribed(granted) => {
                    let refused =
                        granted.iter().zip(filters).filter(|(is_granted, _)| !**is_granted);
                    let refused: Vec<_> = refused.map(|(_, filter)| filter.as_str()).collect();
                    let problem = text!(
                        "the broker refuses to subscribe to {refused}",
                        "服务器拒绝订阅 {refused}",
                        refused = refused.join(", ")
                    );
                    match refused.len() {
                        0 => reporter.clear(),
                        count if count < filters.len() => reporter.warn(problem),
                        _ => bail!(problem),
                    }
                    reporter.count("connections");
                    self.outbox.send_replace(Some(outbox.clone()));
                }
                Incoming::Acked(id, verdict) => {
                    let unacked = self.unacked.lock().take_if(|(own, _)| *own == id);
                    unacked.map(|(_, outcome)| outcome.send(Ok(verdict)));
                }
                Incoming::Other => {}
            }
        }
    }
}

/// Where one connection's packets go.
struct Received<'a> {
    filters: &'a [String],
    reporter: &'a LinkReporter,
    outbox: mpsc::UnboundedSender<Outgoing>,
    /// Each with its share of `INBOX_BYTES`.
    messages: mpsc::UnboundedSender<(Message, OwnedSemaphorePermit)>,
}

fn closed(error: std::io::Error) -> anyhow::Error {
    match error.kind() {
        std::io::ErrorKind::UnexpectedEof => {
            anyhow!(text!("closed by the other end", "对端关闭了连接"))
        }
        _ => error.into(),
    }
}

/// Ends once the connection has, and all that it brought is committed.
async fn journal(
    mut messages: mpsc::UnboundedReceiver<(Message, OwnedSemaphorePermit)>,
    inbox: &impl Inbox,
    outbox: &mpsc::UnboundedSender<Outgoing>,
) {
    let mut batch = Vec::new();
    while messages.recv_many(&mut batch, MESSAGES_PER_COMMIT).await > 0 {
        for (message, _) in &batch {
            inbox.take(message).await;
        }
        let ids = batch.drain(..).filter_map(|(message, _)| message.id);
        let acks = BytesMut::from_iter(ids.flat_map(packets::ack));
        if !acks.is_empty() {
            inbox.commit().await;
            // It fails only once the connection is gone, and the broker then sends them again.
            let _ = outbox.send(Outgoing::Bytes(acks));
        }
    }
}
