//! Turns what happens to the records' producer into the uplink's status.

use std::time::{Duration, Instant};

use metergate_core::status::UplinkState;
use metergate_kafka::ClientError;
use metergate_support::Throttle;
use metergate_text::Text;

use super::drain::Drain;
use super::isolate_rejected::TopicFault;
use super::producer::Stalled;
use super::reports::Reports;
use super::undelivered::Undelivered;
use super::uplink::{FIRST_RETRY, LONGEST_RETRY};
use super::{Stopped, Uplink};
use crate::kafka::Kafka;

/// A link that swallows bytes raises no error, so silence for this long counts as down.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);
/// Brokers close idle connections, so an error counts only if a send then waits this long.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);
/// Each try sends records that are refused again, and SIMs are metered.
const LONGEST_TOPIC_FAULT_RETRY: Duration = Duration::from_mins(5);

pub(super) struct Health {
    pub(super) uplink: Uplink,
    /// The broker's last answer, or the send that ended an idle spell.
    pub(super) last_activity: Instant,
    config: Kafka,
    /// The latest connection error that has not been shown.
    trouble: Option<ClientError>,
    /// The status shows a broker's refusal, which says more than another broker's absence.
    is_refused: bool,
    drain: Drain,
    retry: Duration,
    failures: Throttle,
    recoveries: Throttle,
}

impl Health {
    pub(super) fn new(config: Kafka, uplink: Uplink) -> Self {
        let (trouble, is_refused, drain, failures, recoveries) = Default::default();
        let (last_activity, retry) = (Instant::now(), FIRST_RETRY);
        Self {
            uplink,
            last_activity,
            config,
            trouble,
            is_refused,
            drain,
            retry,
            failures,
            recoveries,
        }
    }

    pub(super) fn heed(&mut self, reports: Reports, is_waiting: bool) {
        crate::kafka::traffic::keep_up();
        if reports.trouble.is_some() && !is_waiting {
            self.uplink.want_check();
        }
        self.trouble = reports.trouble.or(self.trouble.take());
        let waited = self.last_activity.elapsed();
        let grace = if self.is_refused { SILENCE_LIMIT } else { RECONNECT_GRACE };
        if !reports.acked.is_empty() {
            self.set_up();
        } else if !is_waiting {
        } else if let Some(trouble) = self.trouble.take_if(|_| waited > grace) {
            self.set_down(crate::kafka::explain(&self.config, &trouble));
        } else if waited > SILENCE_LIMIT && !self.is_down() {
            self.set_down(Text::of(Stalled(SILENCE_LIMIT)));
        }
    }

    /// The broker has answered a question. That does not show that it takes records.
    pub(super) fn note_answer(&mut self) {
        (self.last_activity, self.trouble) = (Instant::now(), None);
        self.uplink.note_answer();
    }

    /// The checkpoint has moved. `backlog` is `None` if there is none worth the name.
    pub(super) fn note_progress(&mut self, backlog: Option<u64>) {
        self.retry = FIRST_RETRY;
        let estimate = self.drain.note(backlog, Instant::now());
        self.uplink.edit(|status| status.drain_seconds = estimate.map(|it| it.as_secs() + 1));
    }

    pub(super) fn set_up(&mut self) {
        self.is_refused = false;
        let before = self.uplink.edit(|status| {
            status.last_error = None;
            std::mem::replace(&mut status.state, UplinkState::Up)
        });
        self.note_answer();
        if before != UplinkState::Up {
            self.recoveries.info("the uplink is up");
        }
    }

    pub(super) fn set_down(&mut self, error: Text) {
        self.failures
            .warn(format_args!("the uplink is down, and records wait in the journal: {error}"));
        (self.drain, self.is_refused) = (Drain::default(), false);
        self.uplink.edit(|status| {
            (status.state, status.last_error) = (UplinkState::Down, Some(error));
            status.drain_seconds = None;
        });
    }

    pub(super) fn back_off(&mut self, error: &anyhow::Error) -> Result<(), Stopped> {
        // By the time of a stall, the status has a cause that is no worse.
        if !(error.is::<Stalled>() && self.is_down()) {
            self.set_down(Text::of(error));
            self.is_refused = error.is::<Undelivered>();
        }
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

    fn is_down(&self) -> bool {
        self.uplink.edit(|status| status.state == UplinkState::Down)
    }
}
