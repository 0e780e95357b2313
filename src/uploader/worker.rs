//! The thread that sends batches. Any failure ends its producer, and the next starts from the
//! checkpoint.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use metergate_journal::{Journal, Reader};
use metergate_support::clock::{Clock, FIRST_PLAUSIBLE_MS};
use metergate_text::text;

use super::health::Health;
use super::pacer::Pacer;
use super::producer::{Connector, Message, Producer, SENDS};
use super::undelivered::Undelivered;
use super::window::Window;
use super::{IDLE_WAKE, Stopped, Uplink, pause_for_acks};

/// With these, memory stays flat however large the records or the backlog.
const MAX_BATCH_BYTES: usize = 4 << 20;
const MAX_BYTES_IN_FLIGHT: usize = 8 << 20;
/// The network that brings the broker usually brings the time too, which repairs what is unsent.
const SYNC_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Worker {
    pub(super) connector: Connector,
    pub(super) journal: Journal,
    pub(super) reader: Reader,
    pub(super) health: Health,
    pub(super) pacer: Pacer,
    clock: Clock,
    first_contact: Option<Instant>,
}

/// It need not be an outage: carriers drop idle connections without a word.
#[derive(Debug, thiserror::Error)]
#[error("{}", text!("the broker does not answer", "Kafka 无应答"))]
struct PingUnanswered;

impl Worker {
    pub(super) fn new(
        connector: Connector,
        journal: Journal,
        uplink: Uplink,
        clock: Clock,
    ) -> Self {
        Self {
            reader: journal.reader(),
            pacer: Pacer::new(connector.config.max_bandwidth),
            health: Health::new(connector.config.clone(), uplink),
            connector,
            journal,
            clock,
            first_contact: None,
        }
    }

    pub(super) fn run(mut self) {
        self.journal.follow();
        self.health.uplink.serve_checks();
        loop {
            let mut window = Window::new(self.journal.progress().acked_seq);
            let Err(error) = self.send_batches(&mut window) else { return };
            let error = match error.downcast_ref::<Undelivered>() {
                Some(refusal) if refusal.blames_a_record() => {
                    match self
                        .isolate_rejected(window.end_of(refusal.batch), refusal.blames_the_size())
                    {
                        Ok(()) => continue,
                        Err(error) => error,
                    }
                }
                _ if error.is::<PingUnanswered>() => continue,
                _ => error,
            };
            // The producer may have ended before it told of its resends.
            self.pacer.charge(window.bytes() * usize::from(SENDS - 1));
            if error.is::<Stopped>() || self.health.back_off(&error).is_err() {
                return;
            }
        }
    }

    /// Nothing is handed over before the broker answers, as that would settle the records' times.
    pub(super) fn connect(&mut self) -> anyhow::Result<Producer> {
        let Self { connector, journal, health, pacer, .. } = self;
        pacer.begin_producer();
        health.last_activity = Instant::now();
        let producer = connector.connect(|reports| {
            health.heed(reports, true);
            if health.uplink.stop_by().is_some() && journal.progress().backlog() == 0 {
                bail!(Stopped);
            }
            Ok(health.uplink.has_time()?)
        })?;
        // With records waiting, only their ack shows that all is well.
        if self.backlog() == 0 {
            self.health.set_up()
        } else {
            self.health.note_answer()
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
        let (mut limit, mut last_send, mut ping) = (1, None::<Instant>, None);
        loop {
            let mut reports = producer.poll();
            reports.acked.iter().for_each(|batch| window.ack(*batch));
            if let Some(checkpoint) = window.advance() {
                self.acknowledge(checkpoint);
                if !reports.acked.is_empty() {
                    limit = self.connector.config.batches_in_flight;
                }
            }
            reports.failure.take().map_or(Ok(()), Err)?;
            self.pacer.heed(&reports);
            self.health.heed(reports, !window.is_empty());
            self.health.uplink.has_time()?;
            let is_stopping = self.health.uplink.stop_by().is_some();
            let progress = self.journal.progress();
            let waiting = progress.last_seq - window.sent_through();
            let may_wait = waiting < self.connector.config.batch_size as u64
                && progress.last_event_seq <= window.sent_through()
                && last_send.is_some_and(|it| it.elapsed() < self.connector.config.upload_interval);
            let is_due = waiting > 0 && (is_stopping || !may_wait);
            let has_room = window.batches() < limit && window.bytes() < MAX_BYTES_IN_FLIGHT;
            if is_due
                && has_room
                && self.pacer.allows()
                && self.send_batch(&mut producer, window)?
            {
                (last_send, ping) = (Some(Instant::now()), None);
            } else if !window.is_empty() {
                pause_for_acks(self.health.last_activity);
            } else if is_stopping && !is_due {
                return Ok(());
            } else {
                self.check_broker(&producer, &mut ping)?;
                std::thread::park_timeout(if is_due { IDLE_WAKE / 10 } else { IDLE_WAKE });
            }
        }
    }

    /// While no ack is awaited. `ping` is the one that is on its way.
    fn check_broker(
        &mut self,
        producer: &Producer,
        ping: &mut Option<Receiver<bool>>,
    ) -> anyhow::Result<()> {
        match ping.as_ref().map(Receiver::try_recv) {
            None if self.health.uplink.is_check_wanted() => *ping = Some(producer.ping()?),
            None | Some(Err(TryRecvError::Empty)) => {}
            Some(answer) => {
                ensure!(answer == Ok(true), PingUnanswered);
                self.health.note_answer();
                *ping = None;
            }
        }
        Ok(())
    }

    /// False if the records are not ready.
    fn send_batch(&mut self, producer: &mut Producer, window: &mut Window) -> anyhow::Result<bool> {
        let (config, first) = (&self.connector.config, window.sent_through() + 1);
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
        let through = through.context(text!("cannot read the journal", "无法读取本地缓存"))?;
        if window.is_empty() {
            self.health.last_activity = Instant::now();
        }
        self.pacer.charge(bytes);
        producer.send(window.open(through, messages.len(), bytes), &messages)?;
        Ok(true)
    }

    pub(super) fn acknowledge(&mut self, seq: u64) {
        self.journal.acknowledge(seq);
        let backlog =
            Some(self.backlog()).filter(|it| *it > self.connector.config.batch_size as u64);
        self.health.note_progress(backlog);
    }

    fn backlog(&self) -> u64 {
        self.journal.progress().backlog()
    }
}
