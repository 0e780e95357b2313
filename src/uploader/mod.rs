//! Replays the journal to Kafka, and moves the checkpoint on the broker's acks alone.

mod drain;
mod health;
mod isolate_rejected;
mod pacer;
mod producer;
mod quarantine;
mod reports;
mod resend;
mod result_publisher;
mod status_publisher;
mod timestamps;
mod undelivered;
mod uplink;
mod window;
mod worker;

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use metergate_core::status::Status;
use metergate_journal::Journal;
use metergate_support::clock::Clock;

use self::producer::Connector;
pub(crate) use self::producer::Message;
pub(crate) use self::quarantine::quarantined;
pub(crate) use self::resend::Resender;
use self::result_publisher::ResultPublisher;
pub(crate) use self::status_publisher::Sender;
use self::status_publisher::StatusPublisher;
use self::uplink::Stopped;
pub(crate) use self::uplink::Uplink;
use self::worker::Worker;
use crate::kafka::Kafka;

const IDLE_WAKE: Duration = Duration::from_secs(1);

/// A handle on the uploading threads.
pub(crate) struct Uploader {
    pub(crate) uplink: Uplink,
    pub(crate) threads: Vec<JoinHandle<()>>,
    connector: Connector,
    journal: Journal,
}

impl Uploader {
    pub(crate) fn start(config: &Kafka, journal: Journal, clock: Clock) -> anyhow::Result<Self> {
        let (uplink, connector) = (Uplink::default(), Connector::new(config));
        let mut uploader = Self { uplink, threads: Vec::new(), connector, journal };
        let (connector, journal, uplink) = uploader.parts(config.record_topics());
        let worker = Worker::new(connector, journal, uplink, clock);
        uploader.spawn("uploader", || worker.run())?;
        if let Some(topic) = config.result_topic.clone() {
            let (connector, journal, uplink) = uploader.parts(vec![topic.clone()]);
            uploader
                .spawn("results", || ResultPublisher { connector, topic, journal, uplink }.run())?;
        }
        Ok(uploader)
    }

    /// Begins to feed `status_topic`, if there is one.
    pub(crate) fn announce(
        &mut self,
        sender: Sender,
        status: impl Fn() -> Status + Send + 'static,
    ) -> anyhow::Result<()> {
        let Some(topic) = self.connector.config.status_topic.clone() else { return Ok(()) };
        let (mut connector, journal, uplink) = self.parts(vec![topic.clone()]);
        connector.properties = status_publisher::properties(&connector.config);
        self.spawn("status", || {
            StatusPublisher { connector, topic, journal, uplink, sender, status }.run()
        })
    }

    /// Lets the threads end once everything is acked, or at `deadline`.
    pub(crate) fn stop_by(&self, deadline: Instant) {
        self.uplink.stop(deadline);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
    }

    fn parts(&self, topics: Vec<String>) -> (Connector, Journal, Uplink) {
        (self.connector.for_topics(topics), self.journal.clone(), self.uplink.clone())
    }

    fn spawn(&mut self, name: &str, run: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
        self.threads.push(std::thread::Builder::new().name(name.to_owned()).spawn(run)?);
        Ok(())
    }
}

/// Fails if librdkafka cannot work with these settings, such as a file that it cannot read.
pub(crate) fn try_producer(config: &Kafka) -> anyhow::Result<()> {
    Connector::new(config).producer().map(drop)
}

/// The producer cannot wake a thread, so it looks often while an ack is likely.
fn pause_for_acks(waiting_since: Instant) {
    let pause = waiting_since.elapsed() / 8;
    std::thread::park_timeout(pause.clamp(Duration::from_millis(2), Duration::from_millis(250)));
}
