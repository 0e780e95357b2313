//! The thread that sends batches. Any failure ends its producer, and the next starts from the
//! checkpoint.

use std::ops::ControlFlow;
use std::sync::mpsc::TryRecvError;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::drain::Drain;
use super::inquiry::TopicFault;
use super::pacer::Pacer;
use super::producer::{Message, Producer, REQUEST_BYTES, Reports, Undelivered};
use super::window::Window;
use super::{IDLE_WAKE, Stopped, Uplink, pause_for_acks};
use crate::clock::{Clock, FIRST_PLAUSIBLE_MS};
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
/// The network that brings the broker usually brings the time too, which repairs what is unsent.
const SYNC_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// Each try sends records that are refused again, and SIMs are metered.
const LONGEST_TOPIC_FAULT_RETRY: Duration = Duration::from_mins(5);

pub(super) struct Worker {
    pub(super) config: Kafka,
    pub(super) journal: Journal,
    pub(super) reader: Reader,
    pub(super) health: Health,
    pub(super) pacer: Pacer,
    pub(super) request_bytes: usize,
    clock: Clock,
    first_contact: Option<Instant>,
}

/// Turns the producer's reports into the uplink's status.
pub(super) struct Health {
    pub(super) uplink: Uplink,
    /// The last ack, or the send that ended an idle spell.
    pub(super) last_activity: Instant,
    /// The latest connection error that has not been shown.
    trouble: Option<String>,
    drain: Drain,
    retry: Duration,
    failures: Throttle,
    recoveries: Throttle,
}

impl Worker {
    pub(super) fn new(config: Kafka, journal: Journal, uplink: Uplink, clock: Clock) -> Self {
        let (trouble, drain, failures, recoveries) = Default::default();
        let (last_activity, retry) = (Instant::now(), FIRST_RETRY);
        Self {
            reader: journal.reader(),
            pacer: Pacer::new(config.max_bandwidth),
            config,
            journal,
            health: Health { uplink, last_activity, trouble, drain, retry, failures, recoveries },
            request_bytes: REQUEST_BYTES,
            clock,
            first_contact: None,
        }
    }

    pub(super) fn run(mut self) {
        self.journal.follow();
        loop {
            let mut window = Window::new(self.journal.progress().acked_seq);
            let Err(error) = self.send_batches(&mut window) else { return };
            let error = match error.downcast_ref::<Undelivered>() {
                Some(refusal) if refusal.blames_a_record() => {
                    match self.inquire(window.end_of(refusal.batch), refusal.blames_the_size()) {
                        Ok(()) => continue,
                        Err(error) => error,
                    }
                }
                _ => error,
            };
            if error.is::<Stopped>() || self.health.back_off(&error).is_err() {
                return;
            }
        }
    }

    /// Nothing is handed over before the broker answers, as that would settle the records' times.
    pub(super) fn connect(&mut self) -> anyhow::Result<Producer> {
        let mut producer = Producer::new(&self.config, self.request_bytes)?;
        let answer = producer.look_up(self.config.record_topics())?;
        self.pacer.begin_producer();
        self.health.last_activity = Instant::now();
        loop {
            match answer.try_recv() {
                Ok(found) => break found?,
                Err(TryRecvError::Disconnected) => bail!("the topics could not be looked up"),
                Err(TryRecvError::Empty) => {}
            }
            let mut reports = producer.poll();
            reports.failure.take().map_or(Ok(()), Err)?;
            self.health.heed(reports, true);
            self.health.uplink.has_time()?;
            if self.health.uplink.stop_by().is_some() && self.backlog() == 0 {
                bail!(Stopped);
            }
            pause_for_acks(self.health.last_activity);
        }
        let first_contact = *self.first_contact.get_or_insert_with(Instant::now);
        while first_contact.elapsed() < SYNC_PATIENCE
            && let now = self.clock.now()
            && !now.synced
            && now.unix_ms < FIRST_PLAUSIBLE_MS
            && self.health.uplink.rest(IDLE_WAKE / 10).is_ok()
        {}
        Ok(producer)
    }

    /// Returns `Ok` only when it is time to stop.
    fn send_batches(&mut self, window: &mut Window) -> anyhow::Result<()> {
        let mut producer = self.connect()?;
        // Until the first ack only one batch is out, so a fault does not multiply duplicates.
        let (mut limit, mut last_send) = (1, Instant::now());
        loop {
            let mut reports = producer.poll();
            reports.acked.iter().for_each(|batch| window.ack(*batch));
            if let Some(checkpoint) = window.advance() {
                self.acknowledge(checkpoint);
                if !reports.acked.is_empty() {
                    limit = self.config.batches_in_flight;
                }
            }
            reports.failure.take().map_or(Ok(()), Err)?;
            self.pacer.heed(&reports);
            self.health.heed(reports, !window.is_empty());
            self.health.uplink.has_time()?;
            let is_stopping = self.health.uplink.stop_by().is_some();
            let progress = self.journal.progress();
            let waiting = progress.last_seq - window.sent_through();
            let may_wait = waiting < self.config.batch_size as u64
                && progress.last_event_seq <= window.sent_through()
                && last_send.elapsed() < self.config.upload_interval;
            let is_due = waiting > 0 && (is_stopping || !may_wait);
            let has_room = window.batches() < limit && window.bytes() < MAX_BYTES_IN_FLIGHT;
            if is_due && has_room && self.pacer.allows() && self.send_batch(&producer, window)? {
                last_send = Instant::now();
            } else if !window.is_empty() {
                pause_for_acks(self.health.last_activity);
            } else if is_due {
                std::thread::park_timeout(IDLE_WAKE / 10);
            } else if is_stopping {
                return Ok(());
            } else {
                std::thread::park_timeout(IDLE_WAKE);
            }
        }
    }

    /// False if the records are not ready.
    fn send_batch(&mut self, producer: &Producer, window: &mut Window) -> anyhow::Result<bool> {
        let (config, first) = (&self.config, window.sent_through() + 1);
        let last = self.journal.progress().last_seq.min(first + config.batch_size as u64 - 1);
        if !self.journal.settle_times(last) {
            return Ok(false);
        }
        let (mut messages, mut bytes) = (Vec::<Message<'_>>::new(), 0);
        let most_bytes = self.pacer.batch_bytes().min(MAX_BATCH_BYTES);
        let through = self.reader.read(first..=last, |record| {
            let likely_bytes = messages.last().map_or(0, |message| message.value.len() + 64);
            let message = Message::of(&record, config, likely_bytes);
            bytes += message.value.len();
            messages.push(message);
            if bytes >= most_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let through = through.context("cannot read the journal")?;
        if window.is_empty() {
            self.health.last_activity = Instant::now();
        }
        self.pacer.charge(bytes);
        producer.send(window.open(through, messages.len(), bytes), &messages)?;
        Ok(true)
    }

    pub(super) fn acknowledge(&mut self, seq: u64) {
        self.journal.acknowledge(seq);
        self.health.retry = FIRST_RETRY;
        let backlog = Some(self.backlog()).filter(|it| *it > self.config.batch_size as u64);
        let estimate = self.health.drain.note(backlog, Instant::now());
        self.health.uplink.0.lock().status.drain_seconds = estimate.map(|it| it.as_secs() + 1);
    }

    fn backlog(&self) -> u64 {
        self.journal.progress().backlog()
    }
}

impl Health {
    pub(super) fn heed(&mut self, reports: Reports, is_waiting: bool) {
        self.trouble = reports.trouble.or(self.trouble.take());
        let waited = self.last_activity.elapsed();
        if !reports.acked.is_empty() {
            (self.last_activity, self.trouble) = (Instant::now(), None);
            self.set_up();
        } else if !is_waiting {
        } else if let Some(trouble) = self.trouble.take_if(|_| waited > RECONNECT_GRACE) {
            self.set_down(trouble);
        } else if waited > SILENCE_LIMIT && self.uplink.status().state != UplinkState::Down {
            self.set_down(format!(
                "the broker has acked nothing for {} s",
                SILENCE_LIMIT.as_secs()
            ));
        }
    }

    pub(super) fn set_down(&mut self, error: String) {
        self.failures
            .warn(format_args!("the uplink is down, and records wait in the journal: {error}"));
        self.drain = Drain::default();
        let status = &mut self.uplink.0.lock().status;
        *status = UplinkStatus { quarantined: status.quarantined, ..UplinkStatus::down(&error) };
    }

    fn set_up(&mut self) {
        let status = &mut self.uplink.0.lock().status;
        status.last_error = None;
        if std::mem::replace(&mut status.state, UplinkState::Up) != UplinkState::Up {
            self.recoveries.info("the uplink is up");
        }
    }

    fn back_off(&mut self, error: &anyhow::Error) -> Result<(), Stopped> {
        self.set_down(format!("{error:#}"));
        let longest =
            if error.is::<TopicFault>() { LONGEST_TOPIC_FAULT_RETRY } else { LONGEST_RETRY };
        let pause = self.retry.min(longest);
        self.retry = 2 * pause;
        self.uplink.rest(pause).or_else(|stopped| {
            if self.uplink.stop_by().is_some_and(|end| Instant::now() + FIRST_RETRY > end) {
                return Err(stopped);
            }
            std::thread::sleep(FIRST_RETRY);
            Ok(())
        })
    }
}
