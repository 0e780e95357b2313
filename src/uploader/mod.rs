//! Replays the journal to Kafka, and moves the checkpoint on the broker's acks alone.

mod drain;
mod herald;
mod inquiry;
mod pacer;
mod producer;
mod quarantine;
mod resend;
mod results;
mod window;
mod worker;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::herald::Herald;
pub(crate) use self::herald::Sender;
pub(crate) use self::producer::Message;
pub(crate) use self::quarantine::quarantined;
pub(crate) use self::resend::Resender;
use self::results::Courier;
pub(crate) use self::results::{post_result, results_exceed};
use self::worker::Worker;
use crate::clock::Clock;
use crate::config::Kafka;
use crate::journal::Journal;
use crate::status::{Status, UplinkStatus};

const IDLE_WAKE: Duration = Duration::from_secs(1);

/// A handle on the uploading threads.
pub(crate) struct Uploader {
    pub(crate) uplink: Uplink,
    pub(crate) threads: Vec<JoinHandle<()>>,
    config: Kafka,
    journal: Journal,
}

#[derive(Clone, Default)]
pub(crate) struct Uplink(Arc<Mutex<Control>>);

#[derive(Default)]
struct Control {
    status: UplinkStatus,
    stop_by: Option<Instant>,
}

/// Ends a thread's work without being a fault.
#[derive(Debug, thiserror::Error)]
#[error("the agent is stopping")]
struct Stopped;

impl Uplink {
    pub(crate) fn status(&self) -> UplinkStatus {
        self.0.lock().status.clone()
    }

    fn stop_by(&self) -> Option<Instant> {
        self.0.lock().stop_by
    }

    fn has_time(&self) -> Result<(), Stopped> {
        self.stop_by().is_none_or(|deadline| Instant::now() < deadline).then_some(()).ok_or(Stopped)
    }

    /// Ends early if the agent stops.
    fn rest(&self, pause: Duration) -> Result<(), Stopped> {
        let resume = Instant::now() + pause;
        while self.stop_by().is_none() {
            match resume.checked_duration_since(Instant::now()) {
                Some(left) => std::thread::park_timeout(left),
                None => return Ok(()),
            }
        }
        Err(Stopped)
    }
}

impl Uploader {
    pub(crate) fn start(config: Kafka, journal: Journal, clock: Clock) -> anyhow::Result<Self> {
        let uplink = Uplink::default();
        let mut uploader = Self { uplink, threads: Vec::new(), config, journal };
        let (config, journal, uplink) = uploader.parts();
        let worker = Worker::new(config, journal, uplink, clock);
        uploader.spawn("uploader", || worker.run())?;
        if let Some(topic) = uploader.config.result_topic.clone() {
            let (config, journal, uplink) = uploader.parts();
            uploader.spawn("results", || Courier { config, topic, journal, uplink }.run())?;
        }
        Ok(uploader)
    }

    /// Begins to feed `status_topic`, if there is one.
    pub(crate) fn announce(
        &mut self,
        sender: Sender,
        status: impl Fn() -> Status + Send + 'static,
    ) -> anyhow::Result<()> {
        let Some(topic) = self.config.status_topic.clone() else { return Ok(()) };
        let (config, journal, uplink) = self.parts();
        self.spawn("status", || Herald { config, topic, journal, uplink, sender, status }.run())
    }

    /// Lets the threads end once everything is acked, or at `deadline`.
    pub(crate) fn stop_by(&self, deadline: Instant) {
        self.uplink.0.lock().stop_by = Some(deadline);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
    }

    fn parts(&self) -> (Kafka, Journal, Uplink) {
        (self.config.clone(), self.journal.clone(), self.uplink.clone())
    }

    fn spawn(&mut self, name: &str, run: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
        self.threads.push(std::thread::Builder::new().name(name.to_owned()).spawn(run)?);
        Ok(())
    }
}

/// Fails if librdkafka cannot work with these settings, such as a file that it cannot read.
pub(crate) fn try_producer(config: &Kafka) -> anyhow::Result<()> {
    producer::Producer::new(config, producer::REQUEST_BYTES).map(drop)
}

/// The producer cannot wake a thread, so it looks often while an ack is likely.
fn pause_for_acks(waiting_since: Instant) {
    let pause = waiting_since.elapsed() / 8;
    std::thread::park_timeout(pause.clamp(Duration::from_millis(2), Duration::from_millis(250)));
}
