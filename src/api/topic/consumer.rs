//! Reads every partition of the command topic, on a thread of its own since librdkafka blocks.

use std::time::{Duration, Instant};

use metergate_kafka::{Cursors, PartitionReader, Position};
use metergate_support::Throttle;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use tokio::sync::mpsc;

use super::follower::{Follower, suited};
use crate::kafka::Kafka;
use crate::uploader::Uplink;

const PROPERTIES: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("queued.max.messages.kbytes", "1024"),
    ("fetch.queue.backoff.ms", "100"),
];
const POLL: Duration = Duration::from_millis(500);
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
        let settings = suited(crate::kafka::settings(&self.config, PROPERTIES), &self.config);
        std::thread::Builder::new()
            .name("commands".to_owned())
            .spawn(move || consumer.run(PartitionReader::new(settings, cursors), &sender))?;
        Ok(messages)
    }

    fn run(self, mut reader: PartitionReader, messages: &mpsc::Sender<Vec<Delivery>>) {
        let (mut log, mut follower) = (Throttle::default(), Follower::new(&self));
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut last_message = Instant::now();
        while !messages.is_closed() {
            if let Err(error) = follower.step(&mut reader) {
                log.warn(format_args!("cannot read commands from {}: {error:#}", self.topic));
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
                    follower.doubt(&mut reader);
                }
            }
            if !batch.is_empty() && (!has_more || bytes >= READ_AHEAD_BYTES) {
                bytes = 0;
                let _ = messages.blocking_send(std::mem::take(&mut batch));
            }
        }
    }
}
