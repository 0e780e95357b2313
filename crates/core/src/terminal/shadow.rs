//! What is known of a terminal and its devices. It outlives the actor's restarts.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use metergate_journal::{Entry, Journal};
use metergate_support::Throttle;
use metergate_support::clock::{self, Clock};
use metergate_telemetry::{Body, Event};
use metergate_text::{Text, text};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::deadband_filter::DeadbandFilter;
use super::latest::{Edition, Latest, Sample};
use super::poll_trigger::PollTrigger;
use super::skew::Skew;
use crate::link::CONFLICT_WINDOW;
use crate::settings::Device;
use crate::status::{DeviceStatus, Presence};

const CONFLICT_REMINDER: Duration = Duration::from_hours(1);

/// How a terminal's presence is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// By its answers, or a sleeper's reports.
    Polled,
    /// By its connection, which the link reports. It is polled only while online.
    DialsIn,
}

pub struct Shadow {
    name: String,
    reach: Reach,
    devices: Vec<Device>,
    journal: Journal,
    clock: Clock,
    state: Mutex<State>,
    came_online: Notify,
    pub poll_trigger: PollTrigger,
}

struct State {
    presence: Presence,
    /// What the journal was last told. It lags while the journal takes nothing.
    announced: Presence,
    /// A reload has replaced it, so its link going down is no news of its devices.
    is_retired: bool,
    last_seen_ts: Option<i64>,
    /// Or the start.
    last_heard: Instant,
    online_since: Instant,
    offline_reason: Text,
    /// By device and job.
    problems: BTreeMap<(usize, usize), Text>,
    /// By device.
    latest: Vec<Latest>,
    skews: Vec<Skew>,
    /// By device, of those that have deadbands.
    deadband_filters: BTreeMap<usize, DeadbandFilter>,
    conflict: Option<Box<Conflict>>,
    presence_log: Throttle,
    problem_log: Throttle,
}

/// Several peers answer as this terminal.
struct Conflict {
    problem: Text,
    noticed: Instant,
    declared: Instant,
}

impl Shadow {
    pub fn new(
        name: String,
        reach: Reach,
        devices: Vec<Device>,
        journal: Journal,
        clock: Clock,
    ) -> Self {
        let state = State {
            presence: if reach == Reach::DialsIn { Presence::Offline } else { Presence::Unknown },
            announced: Presence::Unknown,
            is_retired: false,
            last_seen_ts: None,
            last_heard: Instant::now(),
            online_since: Instant::now(),
            offline_reason: text!("has not logged in", "尚未登录"),
            problems: BTreeMap::new(),
            latest: devices.iter().map(|_| Latest::default()).collect(),
            skews: devices.iter().map(|_| Skew::default()).collect(),
            deadband_filters: BTreeMap::new(),
            conflict: None,
            presence_log: Throttle::default(),
            problem_log: Throttle::default(),
        };
        Self {
            name,
            reach,
            devices,
            journal,
            clock,
            state: Mutex::new(state),
            came_online: Notify::new(),
            poll_trigger: PollTrigger::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn reach(&self) -> Reach {
        self.reach
    }

    pub fn heard(&self) {
        let mut state = self.state.lock();
        (state.last_seen_ts, state.last_heard) = (Some(clock::unix_ms()), Instant::now());
        if std::mem::replace(&mut state.presence, Presence::Online) != Presence::Online {
            state.online_since = Instant::now();
            self.came_online.notify_waiters();
        }
        self.announce(&mut state);
    }

    pub fn lost(&self, reason: Text) {
        let mut state = self.state.lock();
        state.presence = Presence::Offline;
        state.deadband_filters.clear();
        state.offline_reason = reason;
        self.announce(&mut state);
    }

    pub fn retire(&self) {
        self.state.lock().is_retired = true;
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub fn is_offline(&self) -> bool {
        self.state.lock().presence == Presence::Offline
    }

    pub(super) fn is_online(&self) -> bool {
        self.state.lock().presence == Presence::Online
    }

    /// Resolves once it is known to be online.
    pub(super) async fn heard_from(&self) {
        let came_online = self.came_online.notified();
        if !self.is_online() {
            came_online.await;
        }
    }

    pub(super) fn last_heard(&self) -> Instant {
        self.state.lock().last_heard
    }

    pub(super) fn online_since(&self) -> Instant {
        self.state.lock().online_since
    }

    /// Whether it makes sense to poll.
    pub(super) fn is_reachable(&self) -> bool {
        self.reach == Reach::Polled || !self.is_offline()
    }

    pub(super) async fn reachable(&self) {
        if !self.is_reachable() {
            self.online().await;
        }
    }

    pub(super) async fn online(&self) {
        loop {
            let came_online = self.came_online.notified();
            if !self.is_offline() {
                return;
            }
            came_online.await;
        }
    }

    /// Keeps the live readings among these as their devices' latest, and flags times that are far off.
    pub fn remember(&self, entries: &[Entry]) {
        let mut state = self.state.lock();
        for entry in entries {
            let is_its = |device: &Device| device.id() == entry.origin().device_id;
            let Some(device) = self.devices.iter().position(is_its) else { continue };
            if entry.is_live() {
                state.latest[device].add(entry);
                // The next poll must be compared with this, and not with the poll before.
                state.deadband_filters.remove(&device);
            }
            if let Some(event) = state.skews[device].check(entry) {
                let event =
                    Entry::new(entry.origin().clone(), self.clock.now(), None, &Body::Event(event));
                self.journal.force_append(vec![event], Vec::new());
            }
        }
    }

    /// As [`Shadow::remember`], for a poll. Gives what is worth journaling.
    pub(super) fn sift(&self, device: usize, job: usize, entries: Vec<Entry>) -> Vec<Entry> {
        let mut deadband_filter =
            self.state.lock().deadband_filters.remove(&device).unwrap_or_default();
        self.remember(&entries);
        let Device { deadbands, origin, .. } = &self.devices[device];
        if deadbands.by_point.is_empty() {
            return entries;
        }
        let is_own = |entry: &Entry| entry.origin().device_id == origin.device_id;
        let (own, others): (_, Vec<_>) = entries.into_iter().partition(is_own);
        let news = deadband_filter.sift(job, own, deadbands);
        self.state.lock().deadband_filters.insert(device, deadband_filter);
        [others, news].concat()
    }

    pub fn latest(&self, device: usize, seen: Edition) -> BTreeMap<String, Sample> {
        self.state.lock().latest[device].samples(seen)
    }

    pub fn set_problem(&self, device: usize, job: usize, problem: Option<Text>) {
        let mut state = self.state.lock();
        match problem {
            Some(problem) => {
                state.problem_log.warn(format_args!("{}: {problem}", self.devices[device].id()));
                state.problems.insert((device, job), problem);
            }
            None => drop(state.problems.remove(&(device, job))),
        }
    }

    /// Declares that its devices' values may come from any of these peers.
    pub fn note_conflict(&self, peers: &[SocketAddr]) {
        if peers.is_empty() {
            return;
        }
        let listed = Vec::from_iter(peers.iter().map(SocketAddr::to_string)).join(", ");
        let problem = text!(
            "several peers use its address, so its values may be mixed: {listed}",
            "多个终端使用同一地址，数据可能混淆：{listed}"
        );
        let (mut state, noticed) = (self.state.lock(), Instant::now());
        let declared = state.conflict.as_ref().map(|conflict| conflict.declared);
        let declared =
            declared.filter(|it| it.elapsed() < CONFLICT_REMINDER).unwrap_or_else(|| {
                tracing::warn!("{}: {problem}", self.name);
                let event = Event::new("address_conflict", &json!({ "peers": peers }));
                self.journal.force_append(self.for_each_device(event), Vec::new());
                noticed
            });
        state.conflict = Some(Box::new(Conflict { problem, noticed, declared }));
    }

    fn for_each_device(&self, event: Event) -> Vec<Entry> {
        let (event, stamp) = (Body::Event(event), self.clock.now());
        self.devices.iter().map(|it| Entry::new(it.origin.clone(), stamp, None, &event)).collect()
    }

    pub(super) fn status(&self, device: usize) -> DeviceStatus {
        let state = self.state.lock();
        let problem = state.problems.range((device, 0)..(device + 1, 0)).next();
        let conflict = state.conflict.as_ref().filter(|it| it.noticed.elapsed() < CONFLICT_WINDOW);
        let last_error = match state.presence {
            Presence::Offline => Some(&state.offline_reason),
            _ => conflict.map(|it| &it.problem).or(problem.map(|(_, problem)| problem)),
        };
        DeviceStatus {
            state: state.presence,
            last_seen_ts: state.last_seen_ts,
            last_error: last_error.cloned(),
            ..DeviceStatus::unknown(&self.devices[device])
        }
    }

    fn announce(&self, state: &mut State) {
        if state.announced == state.presence || state.is_retired {
            return;
        }
        let online = state.presence == Presence::Online;
        let event = if online {
            Event::new("online", &json!({}))
        } else {
            Event::new(
                "offline",
                &json!({ "reason": state.offline_reason, "lastSeenTs": state.last_seen_ts }),
            )
        };
        if self.journal.try_append(self.for_each_device(event)).is_err() {
            return;
        }
        state.announced = state.presence;
        if online {
            state.presence_log.info(format_args!("{} is online", self.name));
        } else {
            state
                .presence_log
                .warn(format_args!("{} is offline: {}", self.name, state.offline_reason));
        }
    }
}
