//! What the Kafka threads share with the rest of the agent: their state, and the order to stop.

use std::fmt::Display;
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use metergate_core::status::{UplinkState, UplinkStatus};
use metergate_support::Throttle;
use metergate_text::{Text, text};
use parking_lot::Mutex;

use super::undelivered::Undelivered;

/// For this long after its last answer, the broker is taken to be there.
const ANSWER_KEPT: Duration = Duration::from_secs(20);
/// A broker that takes longer over a check does not count as up meanwhile.
const CHECK_PATIENCE: Duration = Duration::from_secs(3);
pub(super) const FIRST_RETRY: Duration = Duration::from_millis(500);
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub(crate) struct Uplink(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    status: UplinkStatus,
    stop_by: Option<Instant>,
    last_answer: Option<Instant>,
    /// Since when the uploader has been asked to check the broker.
    check_wanted: Option<Instant>,
    uploader: Option<Thread>,
    wants_heartbeat: bool,
}

/// Ends a thread's work without being a fault.
#[derive(Debug, thiserror::Error)]
#[error("{}", text!("the agent is stopping", "网关程序正在停止"))]
pub(super) struct Stopped;

impl Uplink {
    pub(crate) fn status(&self) -> UplinkStatus {
        let shared = self.0.lock();
        let mut status = shared.status.clone();
        let is_overdue = shared.check_wanted.is_some_and(|it| it.elapsed() >= CHECK_PATIENCE);
        if status.state == UplinkState::Up && is_overdue {
            status.state = UplinkState::Connecting;
        }
        status
    }

    /// Makes `status` true of the present, which may take some seconds. A silent link gives no sign
    /// that it has died, and asking only when somebody looks costs an unwatched SIM nothing.
    pub(crate) async fn confirm(&self) {
        if self.0.lock().last_answer.is_some_and(|it| it.elapsed() > ANSWER_KEPT) {
            self.want_check();
        }
        while self.is_check_wanted() && self.status().state == UplinkState::Up {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// For a topic other than those of the records. `None` once it works.
    pub(crate) fn report_topic(&self, topic: &str, error: Option<Text>) {
        let errors = &mut self.0.lock().status.topic_errors;
        match error {
            Some(error) => errors.insert(topic.to_owned(), error),
            None => errors.remove(topic),
        };
    }

    /// Something has changed that the platform is waiting for.
    pub(crate) fn want_heartbeat(&self) {
        self.0.lock().wants_heartbeat = true;
    }

    pub(super) fn take_heartbeat_wish(&self) -> bool {
        std::mem::take(&mut self.0.lock().wants_heartbeat)
    }

    /// The calling thread is the one that checks the broker.
    pub(super) fn serve_checks(&self) {
        self.0.lock().uploader = Some(std::thread::current());
    }

    pub(super) fn want_check(&self) {
        let mut shared = self.0.lock();
        shared.check_wanted.get_or_insert_with(Instant::now);
        shared.uploader.as_ref().map(Thread::unpark);
    }

    pub(super) fn is_check_wanted(&self) -> bool {
        self.0.lock().check_wanted.is_some()
    }

    pub(super) fn note_answer(&self) {
        let mut shared = self.0.lock();
        (shared.last_answer, shared.check_wanted) = (Some(Instant::now()), None);
    }

    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut UplinkStatus) -> T) -> T {
        edit(&mut self.0.lock().status)
    }

    pub(super) fn stop(&self, deadline: Instant) {
        self.0.lock().stop_by = Some(deadline);
    }

    pub(super) fn stop_by(&self) -> Option<Instant> {
        self.0.lock().stop_by
    }

    pub(super) fn has_time(&self) -> Result<(), Stopped> {
        self.stop_by().is_none_or(|deadline| Instant::now() < deadline).then_some(()).ok_or(Stopped)
    }

    /// Ends early if the agent stops.
    pub(super) fn rest(&self, pause: Duration) -> Result<(), Stopped> {
        let resume = Instant::now() + pause;
        while self.stop_by().is_none() {
            match resume.checked_duration_since(Instant::now()) {
                Some(left) => std::thread::park_timeout(left),
                None => return Ok(()),
            }
        }
        Err(Stopped)
    }

    /// Runs one `session` for the topic after another, until one ends well or the agent stops.
    pub(super) fn keep_sending(
        &self,
        topic: &str,
        on_failure: impl Display,
        mut session: impl FnMut() -> anyhow::Result<()>,
    ) {
        let (mut log, mut pause) = (Throttle::default(), FIRST_RETRY);
        loop {
            let began = Instant::now();
            let Some(error) = session().err().filter(|it| !it.is::<Stopped>()) else { return };
            log.warn(format_args!("{on_failure}: {error:#}"));
            // A broker that is away shows in the uplink's own state.
            if error.is::<Undelivered>() {
                self.report_topic(topic, Some(Text::of(&error)));
            }
            pause = if began.elapsed() > LONGEST_RETRY { FIRST_RETRY } else { pause };
            if self.rest(pause).is_err() {
                return;
            }
            pause = LONGEST_RETRY.min(2 * pause);
        }
    }
}
