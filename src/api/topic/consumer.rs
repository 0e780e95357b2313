//! Reads every partition of the command topic, on a thread of its own since librdkafka blocks.

use std::time::{Duration, Instant};

use metergate_kafka::{Cursors, PartitionReader, Position, TopicError};
use metergate_support::Throttle;
use metergate_text::{Text, text};
use rdkafka::Message;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::OwnedMessage;
use tokio::sync::mpsc;

use crate::kafka::Kafka;
use crate::uploader::Uplink;

const PROPERTIES: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("fetch.wait.max.ms", "1000"),
    ("queued.max.messages.kbytes", "1024"),
    ("fetch.queue.backoff.ms", "100"),
];
const POLL: Duration = Duration::from_millis(500);
/// Long enough for a new client to shake hands and log in over a slow link.
const METADATA_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// How soon a partition that was added is read.
const METADATA_REFRESH: Duration = Duration::from_mins(1);
/// Of a backlog that is handed over at once, so that a command meets the cancellation that follows it.
const READ_AHEAD_BYTES: usize = 1 << 20;
/// What a message takes in memory beyond its payload.
const MESSAGE_BYTES: usize = 256;

/// With its partition's position after it.
pub(super) type Delivery = (OwnedMessage, Position);

#[derive(Clone)]
pub(super) struct Consumer {
    pub(super) config: Kafka,
    pub(super) topic: String,
    pub(super) uplink: Uplink,
}

impl Consumer {
    /// The thread ends when nobody takes the messages any more.
    pub(super) fn spawn(&self, cursors: Cursors) -> anyhow::Result<mpsc::Receiver<Vec<Delivery>>> {
        let (consumer, (sender, messages)) = (self.clone(), mpsc::channel(1));
        let settings = crate::kafka::settings(&self.config, PROPERTIES);
        std::thread::Builder::new()
            .name("commands".to_owned())
            .spawn(move || consumer.run(PartitionReader::new(settings, cursors), &sender))?;
        Ok(messages)
    }

    fn run(self, mut reader: PartitionReader, messages: &mpsc::Sender<Vec<Delivery>>) {
        let (mut log, mut next_look, mut retry) =
            (Throttle::default(), Instant::now(), FIRST_RETRY);
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut last_message = Instant::now();
        while !messages.is_closed() {
            if Instant::now() >= next_look {
                (next_look, retry) = match self.follow(&mut reader, retry == LONGEST_RETRY) {
                    Ok(()) => (Instant::now() + METADATA_REFRESH, FIRST_RETRY),
                    Err(error) => {
                        let topic = &self.topic;
                        log.warn(format_args!("cannot read commands from {topic}: {error:#}"));
                        (Instant::now() + retry, LONGEST_RETRY.min(2 * retry))
                    }
                };
            }
            let mut has_more = !batch.is_empty() && last_message.elapsed() < POLL;
            match reader.poll(POLL) {
                Ok(Some(message)) => {
                    let position = reader.cursors().position(&self.topic, message.partition());
                    bytes += MESSAGE_BYTES + message.payload().map_or(0, <[u8]>::len);
                    (has_more, last_message) = (reader.has_more_after(&message), Instant::now());
                    batch.push((message, position.cloned().unwrap_or_default()));
                }
                Ok(None) => {}
                // It may be that the topic is gone, or the right to read it.
                Err(error) => {
                    log.warn(format_args!("reading commands from {}: {error}", self.topic));
                    next_look = next_look.min(Instant::now() + retry);
                }
            }
            if !batch.is_empty() && (!has_more || bytes >= READ_AHEAD_BYTES) {
                bytes = 0;
                let _ = messages.blocking_send(std::mem::take(&mut batch));
            }
        }
    }

    fn follow(&self, reader: &mut PartitionReader, has_failed_long: bool) -> anyhow::Result<()> {
        let refused = reader.follow(std::slice::from_ref(&self.topic), METADATA_TIMEOUT);
        if refused.is_err() && has_failed_long {
            reader.disconnect();
        }
        let error = refused?.first().map(advise);
        self.uplink.report_topic(&self.topic, error.clone());
        error.map_or(Ok(()), |error| Err(anyhow::Error::msg(error)))
    }
}

fn advise(error: &TopicError) -> Text {
    match error.code {
        RDKafkaErrorCode::TopicAuthorizationFailed => {
            text!(
                "{error}; this login needs Read on the topic",
                "{error}；此账号需要该主题的 Read 权限",
                error = Text::of(error)
            )
        }
        RDKafkaErrorCode::UnknownTopicOrPartition => text!(
            "{error}; the topic must be created",
            "{error}；须先创建该主题",
            error = Text::of(error)
        ),
        _ => Text::of(error),
    }
}
