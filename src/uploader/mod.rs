//! Replays the journal to Kafka, and moves the checkpoint on the broker's acks alone.

mod producer;
mod results;
mod window;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Context;
use metergate_telemetry::{Body, Gap};
use parking_lot::Mutex;

use self::producer::{Message, Producer};
use self::results::Courier;
pub(crate) use self::results::{post_result, results_exceed};
use self::window::Window;
use crate::config::Kafka;
use crate::journal::{Journal, Reader};
use crate::status::{UplinkState, UplinkStatus};
use crate::throttle::Throttle;

/// With these, memory stays flat however large the records or the backlog.
const MAX_BATCH_BYTES: usize = 4 << 20;
const MAX_BYTES_IN_FLIGHT: usize = 8 << 20;
/// A link that swallows bytes raises no error, so silence for this long counts as down.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);
/// Brokers close idle connections, so an error counts only if a send then waits this long.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);
const IDLE_WAKE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// A handle on the uploading threads.
pub(crate) struct Uploader {
    pub(crate) uplink: Uplink,
    pub(crate) threads: Vec<JoinHandle<()>>,
}

#[derive(Clone)]
pub(crate) struct Uplink(Arc<Mutex<Control>>);

struct Control {
    status: UplinkStatus,
    stop_by: Option<Instant>,
}

impl Uplink {
    pub(crate) fn status(&self) -> UplinkStatus {
        self.0.lock().status.clone()
    }

    fn stop_by(&self) -> Option<Instant> {
        self.0.lock().stop_by
    }
}

impl Uploader {
    pub(crate) fn start(config: Kafka, journal: Journal) -> anyhow::Result<Self> {
        let status = UplinkStatus { state: UplinkState::Connecting, last_error: None };
        let uplink = Uplink(Arc::new(Mutex::new(Control { status, stop_by: None })));
        let spawn = |name: &str| std::thread::Builder::new().name(name.to_owned());
        let mut threads = Vec::new();
        if let Some(topic) = config.result_topic.clone() {
            let courier = Courier {
                config: config.clone(),
                topic,
                journal: journal.clone(),
                uplink: uplink.clone(),
            };
            threads.push(spawn("results").spawn(|| courier.run())?);
        }
        let worker = Worker {
            config,
            journal,
            uplink: uplink.clone(),
            declared_through: 0,
            retry: FIRST_RETRY,
            failures: Throttle::default(),
            recoveries: Throttle::default(),
        };
        threads.push(spawn("uploader").spawn(|| worker.run())?);
        Ok(Self { uplink, threads })
    }

    /// Lets the threads end once everything is acked, or at `deadline`.
    pub(crate) fn stop_by(&self, deadline: Instant) {
        self.uplink.0.lock().stop_by = Some(deadline);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
    }
}

struct Worker {
    config: Kafka,
    journal: Journal,
    uplink: Uplink,
    /// Keeps a rewind from declaring the same damage again.
    declared_through: u64,
    retry: Duration,
    failures: Throttle,
    recoveries: Throttle,
}

/// One producer's life. Any failure ends it, and the next one starts from the checkpoint.
struct Session {
    producer: Producer,
    reader: Reader,
    window: Window,
    /// Until the first ack only one batch is out, so a fault does not multiply duplicates.
    proven: bool,
    /// The last ack, or the send that ended an idle spell.
    last_activity: Instant,
    last_send: Instant,
    /// The latest connection error that has not been shown.
    trouble: Option<String>,
}

impl Worker {
    fn run(mut self) {
        self.journal.follow();
        while let Err(error) = self.session() {
            self.set_down(format!("{error:#}"));
            let resume = Instant::now() + self.retry;
            self.retry = (self.retry * 2).min(LONGEST_RETRY);
            while self.uplink.stop_by().is_none() && Instant::now() < resume {
                std::thread::park_timeout(resume.saturating_duration_since(Instant::now()));
            }
            if self.uplink.stop_by().is_some_and(|deadline| Instant::now() + FIRST_RETRY > deadline)
            {
                return;
            }
            if self.uplink.stop_by().is_some() {
                std::thread::sleep(FIRST_RETRY);
            }
        }
    }

    /// Returns `Ok` only when it is time to stop.
    fn session(&mut self) -> anyhow::Result<()> {
        let mut session = Session {
            producer: Producer::new(&self.config)?,
            reader: self.journal.reader().context("cannot read the journal")?,
            window: Window::new(self.journal.progress().acked_seq),
            proven: false,
            last_activity: Instant::now(),
            last_send: Instant::now(),
            trouble: None,
        };
        loop {
            self.collect_reports(&mut session)?;
            let stop_by = self.uplink.stop_by();
            if self.batch_is_due(&session, stop_by.is_some()) {
                self.send_batch(&mut session)?;
            } else if stop_by.is_some() && session.window.is_empty() {
                return Ok(());
            } else if session.window.is_empty() {
                std::thread::park_timeout(IDLE_WAKE);
            } else {
                pause_for_acks(session.last_activity);
            }
            if stop_by.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(());
            }
        }
    }

    fn collect_reports(&mut self, session: &mut Session) -> anyhow::Result<()> {
        let reports = session.producer.poll();
        reports.acked.iter().for_each(|batch| session.window.ack(*batch));
        if let Some(checkpoint) = session.window.advance() {
            self.journal.acknowledge(checkpoint);
            self.retry = FIRST_RETRY;
            session.proven |= !reports.acked.is_empty();
        }
        if let Some(failure) = reports.failure {
            anyhow::bail!(failure);
        }
        session.trouble = reports.trouble.or(session.trouble.take());
        if !reports.acked.is_empty() {
            (session.last_activity, session.trouble) = (Instant::now(), None);
            self.set_up();
        } else if !session.window.is_empty() {
            let waited = session.last_activity.elapsed();
            if let Some(trouble) = session.trouble.take_if(|_| waited > RECONNECT_GRACE) {
                self.set_down(trouble);
            } else if waited > SILENCE_LIMIT && self.uplink.status().state != UplinkState::Down {
                self.set_down(format!(
                    "the broker has acked nothing for {} s",
                    SILENCE_LIMIT.as_secs()
                ));
            }
        }
        Ok(())
    }

    fn batch_is_due(&self, session: &Session, stopping: bool) -> bool {
        let (progress, window) = (self.journal.progress(), &session.window);
        let waiting = progress.last_seq - window.sent_through();
        let limit = if session.proven { self.config.batches_in_flight } else { 1 };
        let has_room = window.batches() < limit && window.bytes() < MAX_BYTES_IN_FLIGHT;
        let may_wait = waiting < self.config.batch_size as u64
            && progress.last_event_seq <= window.sent_through()
            && session.last_send.elapsed() < self.config.upload_interval;
        waiting > 0 && has_room && (stopping || !may_wait)
    }

    fn send_batch(&mut self, session: &mut Session) -> anyhow::Result<()> {
        let first = session.window.sent_through() + 1;
        let (mut messages, mut bytes) = (Vec::<Message<'_>>::new(), 0);
        let config = &self.config;
        let scanned = session.reader.read(first..=self.journal.progress().last_seq, |record| {
            let mut value =
                Vec::with_capacity(messages.last().map_or(0, |message| message.value.len() + 64));
            record.write_json(&mut value);
            bytes += value.len();
            let event_topic =
                config.event_topic.as_ref().filter(|_| !matches!(record.body, Body::Reading(_)));
            messages.push(Message {
                topic: event_topic.unwrap_or(&config.raw_topic),
                key: record.key(),
                value,
            });
            let is_full = messages.len() >= config.batch_size || bytes >= MAX_BATCH_BYTES;
            if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let scanned = scanned.context("cannot read the journal")?;
        for lost in scanned.lost {
            let (from_seq, to_seq) = lost.into_inner();
            if to_seq > self.declared_through {
                self.failures.warn(format_args!(
                    "records {from_seq} to {to_seq} are damaged in the journal"
                ));
                self.journal.declare(Gap {
                    from_seq,
                    to_seq,
                    reason: "damaged".to_owned(),
                    from_ts: None,
                    to_ts: None,
                })?;
                self.declared_through = to_seq;
            }
        }
        session.last_send = Instant::now();
        if session.window.is_empty() {
            session.last_activity = session.last_send;
        }
        let batch = session.window.open(scanned.through, messages.len(), bytes);
        session.producer.send(batch, &messages)
    }

    fn set_up(&mut self) {
        let up = UplinkStatus { state: UplinkState::Up, last_error: None };
        if std::mem::replace(&mut self.uplink.0.lock().status, up).state != UplinkState::Up {
            self.recoveries.info("the uplink is up");
        }
    }

    fn set_down(&mut self, error: String) {
        self.failures
            .warn(format_args!("the uplink is down, and records wait in the journal: {error}"));
        self.uplink.0.lock().status =
            UplinkStatus { state: UplinkState::Down, last_error: Some(error) };
    }
}

/// The producer cannot wake a thread, so it looks often while an ack is likely.
fn pause_for_acks(waiting_since: Instant) {
    let pause = waiting_since.elapsed() / 8;
    std::thread::park_timeout(pause.clamp(Duration::from_millis(2), Duration::from_millis(250)));
}
