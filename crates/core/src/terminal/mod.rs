//! One actor per terminal: it runs one exchange at a time, for polls and commands, and knows no
//! protocol.

mod command_server;
mod deadband_filter;
mod device_shadow;
pub mod history;
mod latest;
mod mailbox;
mod poll_trigger;
mod queue;
mod schedule;
mod shadow;
mod shared_reads;
mod skew;
mod sleeper;
mod step;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::civil::DateTime;
use metergate_journal::Entry;
use metergate_support::Notice;
use metergate_telemetry::Change;
use metergate_text::{Text, text};
use tokio::time::{Instant, sleep, sleep_until};

pub use self::command_server::CommandServer;
use self::history::{FetchRequest, Fetched, Refill};
pub use self::latest::{Edition, Sample};
pub use self::mailbox::{DownlinkAttempt, DownlinkState, Mailbox, Stage};
pub(crate) use self::queue::Work;
pub use self::queue::{Admission, MAX_WAITING, Queue, QueueSlot};
use self::schedule::Schedule;
pub use self::shadow::{Reach, Shadow};
pub use self::sleeper::{Sleeper, run_sleeper};
pub use self::step::{
    BroadcastLimit, Capabilities, Effect, Fault, InvalidStep, Outcome, PointValue, PointValues,
    Shortfall,
};
use crate::link::{ExchangeCounts, MISSES_UNTIL_OFFLINE, SendPermit};
use crate::status::DeviceStatus;

/// How long after a start a terminal that dials in may take, before it is announced as offline.
const FIRST_LOGIN_GRACE: Duration = Duration::from_mins(15);
/// Refill gives way to polls, but not for longer than this.
const REFILL_PATIENCE: Duration = Duration::from_secs(5);
const FIRST_RESTART_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_RESTART_PAUSE: Duration = Duration::from_mins(5);

/// A terminal as the rest of the agent sees it. It outlives its actor's restarts.
pub struct Terminal {
    pub shadow: Arc<Shadow>,
    pub queue: Arc<Queue>,
    pub capabilities: Arc<dyn Capabilities>,
    pub sleeper: Option<Arc<dyn Sleeper>>,
}

impl Terminal {
    pub fn status(&self, device: usize) -> DeviceStatus {
        DeviceStatus { queued: self.queue.waiting_for(device), ..self.shadow.status(device) }
    }
}

/// A protocol's part of a terminal. `&mut self` is what keeps its exchanges apart.
pub trait Driver: Send {
    fn jobs(&self) -> Vec<Job>;

    /// Runs the job with this index in [`Driver::jobs`]. A job that can take long calls
    /// [`CommandServer::serve`] between its exchanges.
    ///
    /// The actor always holds room for this future. A protocol with thousands of terminals boxes it.
    fn poll(
        &mut self,
        job: usize,
        command_server: &mut CommandServer<'_>,
    ) -> impl Future<Output = Poll> + Send;

    /// Whether its polls show that the terminal is there.
    fn is_polled(&self) -> bool {
        !self.jobs().is_empty()
    }

    /// Of its requests since the last call.
    fn take_counts(&mut self) -> ExchangeCounts {
        ExchangeCounts::default()
    }

    /// Runs one item of a `read` command.
    fn read(&mut self, device: usize, item: &str) -> impl Future<Output = Outcome> + Send;

    /// Makes a change that [`Capabilities::validate`] has accepted.
    fn change(
        &mut self,
        _device: usize,
        _: &Change,
        _: SendPermit,
    ) -> impl Future<Output = Outcome> + Send {
        async { Fault::Unsupported.into() }
    }

    /// The three below are for a protocol that has history.
    fn refill(&self) -> Option<Refill> {
        None
    }

    fn fetch(
        &mut self,
        _: FetchRequest,
        _: &mut CommandServer<'_>,
    ) -> impl Future<Output = Fetched> + Send {
        async { Fetched { has_no_store: true, ..Fetched::default() } }
    }

    /// What the terminal's own clock shows.
    fn device_time(&mut self) -> impl Future<Output = Result<DateTime, Fault>> + Send {
        async { Err(Fault::Unsupported) }
    }
}

/// Something that is read at an interval.
#[derive(Clone, Copy)]
pub struct Job {
    /// An index into the shadow's devices.
    pub device: usize,
    pub interval: Duration,
}

pub struct Poll {
    pub entries: Vec<Entry>,
    pub contact: Contact,
    /// For `status`: why some or all of the values are missing.
    pub problem: Option<Text>,
    /// For a job that has more to do: when to run it again, in place of its interval.
    pub again_in: Option<Duration>,
    /// Peers that have newly been found to answer under one name.
    pub rivals: Vec<SocketAddr>,
    /// For a meter behind a terminal that answers: whether the terminal reaches it.
    pub meter_contact: Contact,
    /// The `ct` and `pt` that the device holds, if they were read only to be checked.
    pub ratios: Option<PointValues>,
}

impl From<Contact> for Poll {
    fn from(contact: Contact) -> Self {
        Self {
            entries: Vec::new(),
            contact,
            problem: None,
            again_in: None,
            rivals: Vec::new(),
            meter_contact: Contact::Inconclusive,
            ratios: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    Answered,
    /// The poll is owed, and is tried again soon.
    Silent,
    /// Says nothing about whether the terminal is there.
    Inconclusive,
}

/// How long ago midnight was.
pub type TimeOfDay = fn(&Terminal) -> Duration;

/// Runs a terminal for ever, with a new driver after each panic. An `async fn` would hold its arguments twice.
pub fn supervise<D: Driver>(
    terminal: Arc<Terminal>,
    time_of_day: TimeOfDay,
    mut new_driver: impl FnMut() -> D,
) -> impl Future<Output = ()> {
    let mut pause = FIRST_RESTART_PAUSE;
    async move {
        loop {
            let started = Instant::now();
            let Err(_panic) = AssertUnwindSafe(terminal.queue.precedence.clone().govern(act(
                &mut new_driver,
                &terminal,
                time_of_day,
            )))
            .catch_unwind()
            .await;
            if started.elapsed() > LONGEST_RESTART_PAUSE {
                pause = FIRST_RESTART_PAUSE;
            }
            Notice::new("driver_panicked", text!("{name}: restarting in {pause:?} after a panic", "{name}：驱动程序出错，{pause:?} 后重启", name = terminal.shadow.name()), text!("This is a fault in metergate. Report it, with the log and the file from `metergate doctor --bundle`.", "这是 metergate 自身的缺陷，请连同日志和 `metergate doctor --bundle` 生成的文件一起反馈。")).raise();
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_RESTART_PAUSE);
        }
    }
}

/// Its rarer work is boxed, so that an actor holds that memory only while it works.
async fn act<D: Driver>(
    new_driver: &mut impl FnMut() -> D,
    terminal: &Terminal,
    time_of_day: TimeOfDay,
) -> std::convert::Infallible {
    let journal = &terminal.shadow.context().journal;
    let mut driver = new_driver();
    let jobs = driver.jobs().into_boxed_slice();
    let mut schedule = Schedule::new(jobs.iter().map(|job| job.interval), Instant::now());
    let (shadow, mut command_server) =
        (&terminal.shadow, CommandServer::new(terminal, journal, driver.is_polled()));
    let (mut misses, mut refill) = (0, driver.refill().map(Box::new));
    if tokio::time::timeout(FIRST_LOGIN_GRACE, shadow.reachable()).await.is_err() {
        shadow.lost(text!("has not logged in", "尚未登录"));
    }
    // Commands and polls take turns while both are waiting. Commands go first, and refill last.
    loop {
        shadow.poll_trigger.take().into_iter().for_each(|job| schedule.hasten(job));
        if shadow.take_refetch()
            && let Some(refill) = &mut refill
        {
            refill.heed_refetches();
        }
        let (next, is_offline) = (schedule.next(), shadow.is_offline());
        let (due, has_work) = {
            let poll_due = next.filter(|_| shadow.is_reachable()).map(|(_, due)| due);
            let refill_due = refill.as_deref().filter(|_| !is_offline).map(Refill::due);
            let due = poll_due.into_iter().chain(refill_due).min();
            (due.unwrap_or_else(Instant::now).max(shadow.polled_from()), due.is_some())
        };
        tokio::select! {
            biased;
            () = command_server.wanted() => command_server.serve(&mut driver).await,
            () = shadow.poll_trigger.changed() => continue,
            () = shadow.online(), if is_offline => {}
            () = sleep_until(due), if has_work => {}
        }
        if Instant::now() < shadow.polled_from() {
            continue;
        }
        let next = next.filter(|(_, due)| *due <= Instant::now() && shadow.is_reachable());
        let is_refills_turn = |refill: &&mut Refill| match next {
            Some(_) => refill.due().max(shadow.polled_from()) + REFILL_PATIENCE <= Instant::now(),
            None => refill.due() <= Instant::now(),
        };
        if let Some(refill) =
            refill.as_deref_mut().filter(is_refills_turn).filter(|_| !shadow.is_offline())
        {
            if Box::pin(refill.run(&mut driver, &mut command_server)).await {
                misses = 0;
                shadow.heard();
            }
            continue;
        }
        let Some((job, _)) = next else { continue };
        driver.take_counts();
        let device = jobs[job].device;
        // In a block, so that the actor has no room for a `Poll` while it waits.
        let news = {
            let poll = driver.poll(job, &mut command_server).await;
            shadow.count(device, driver.take_counts());
            if command_server.take_heard() {
                misses = 0;
            }
            schedule.done(
                job,
                poll.contact == Contact::Silent,
                Instant::now(),
                time_of_day(terminal),
            );
            if let Some(pause) = poll.again_in {
                schedule.set(job, Instant::now() + pause);
            }
            note_poll(shadow, device, job, poll, &mut misses)
        };
        if !news.is_empty() {
            journal.append(news).await;
        }
    }
}

/// Gives the entries that are to be journaled.
fn note_poll(
    shadow: &Shadow,
    device: usize,
    job: usize,
    poll: Poll,
    misses: &mut u32,
) -> Vec<Entry> {
    match poll.contact {
        Contact::Answered => {
            *misses = 0;
            shadow.heard();
        }
        Contact::Silent => *misses += 1,
        Contact::Inconclusive => {}
    }
    if *misses >= MISSES_UNTIL_OFFLINE && shadow.reach() == Reach::Polled {
        *misses = MISSES_UNTIL_OFFLINE;
        shadow.lost(poll.problem.clone().unwrap_or(text!("no reply", "无应答")));
    }
    shadow.note_meter(device, poll.meter_contact, poll.problem.as_ref());
    shadow.set_problem(device, job, poll.problem);
    poll.ratios.inspect(|ratios| shadow.check_ratios(device, ratios));
    shadow.note_conflict(&poll.rivals);
    shadow.sift(device, job, poll.entries)
}
