//! What is known of a terminal and its devices. It outlives the actor's restarts.

mod readings;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use metergate_consumption::Flag;
use metergate_journal::Entry;
use metergate_support::{Throttle, clock};
use metergate_telemetry::{Body, Event};
use metergate_text::{Text, text};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::device_shadow::DeviceShadow;
use super::history;
use super::poll_trigger::PollTrigger;
use crate::driver_context::DriverContext;
use crate::link::CONFLICT_WINDOW;
use crate::metering::Place;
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
    context: DriverContext,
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
    /// When it came online, or a little later if a crowd did.
    polled_from: Instant,
    offline_reason: Text,
    /// By device and job.
    problems: BTreeMap<(usize, usize), Text>,
    devices: Vec<DeviceShadow>,
    /// A refetch has been asked for.
    wants_refetch: bool,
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
    pub fn new(name: String, reach: Reach, devices: Vec<Device>, context: DriverContext) -> Self {
        let state = State {
            presence: if reach == Reach::DialsIn { Presence::Offline } else { Presence::Unknown },
            announced: Presence::Unknown,
            is_retired: false,
            last_seen_ts: None,
            last_heard: Instant::now(),
            polled_from: Instant::now(),
            offline_reason: text!("has not logged in", "尚未登录"),
            problems: BTreeMap::new(),
            devices: devices
                .iter()
                .map(|device| DeviceShadow::load(Place { device, context: &context }))
                .collect(),
            wants_refetch: true,
            conflict: None,
            presence_log: Throttle::default(),
            problem_log: Throttle::default(),
        };
        Self {
            name,
            reach,
            devices,
            context,
            state: Mutex::new(state),
            came_online: Notify::new(),
            poll_trigger: PollTrigger::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn context(&self) -> &DriverContext {
        &self.context
    }

    pub fn reach(&self) -> Reach {
        self.reach
    }

    pub fn heard(&self) {
        let mut state = self.state.lock();
        (state.last_seen_ts, state.last_heard) = (Some(clock::unix_ms()), Instant::now());
        if std::mem::replace(&mut state.presence, Presence::Online) != Presence::Online {
            state.polled_from = match self.reach {
                Reach::Polled => Instant::now(),
                Reach::DialsIn => self.context.login_spacing.turn(state.polled_from),
            };
            self.came_online.notify_waiters();
        }
        self.announce(&mut state);
    }

    pub fn lost(&self, reason: Text) {
        let mut state = self.state.lock();
        state.presence = Presence::Offline;
        state.devices.iter_mut().for_each(|it| it.deadband_filter = None);
        state.offline_reason = reason;
        self.announce(&mut state);
    }

    pub fn retire(&self) {
        self.state.lock().is_retired = true;
    }

    /// At its end.
    pub(crate) fn save(&self) {
        let state = self.state.lock();
        let notes = self
            .devices
            .iter()
            .zip(&state.devices)
            .filter_map(|(device, it)| it.metering.last_note(device));
        self.context.journal.force_append(Vec::new(), notes.collect());
    }

    pub(super) fn ask_refetch(&self, device: usize, from_ts: i64) {
        history::ask_refetch(&self.context, &self.devices[device], from_ts);
        self.state.lock().wants_refetch = true;
    }

    pub(super) fn take_refetch(&self) -> bool {
        std::mem::take(&mut self.state.lock().wants_refetch)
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

    pub(super) fn polled_from(&self) -> Instant {
        self.state.lock().polled_from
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
                self.context.journal.force_append(self.for_each_device(event), Vec::new());
                for device in &self.devices {
                    self.context.closings.doubt(
                        device.id(),
                        clock::unix_ms(),
                        Flag::AddressConflict,
                    );
                }
                noticed
            });
        state.conflict = Some(Box::new(Conflict { problem, noticed, declared }));
    }

    fn for_each_device(&self, event: Event) -> Vec<Entry> {
        let (event, stamp) = (Body::Event(event), self.context.clock.now());
        self.devices.iter().map(|it| Entry::new(it.origin.clone(), stamp, None, &event)).collect()
    }

    pub(super) fn status(&self, device: usize) -> DeviceStatus {
        let state = self.state.lock();
        let problem = state.problems.range((device, 0)..(device + 1, 0)).next();
        let conflict = state.conflict.as_ref().filter(|it| it.noticed.elapsed() < CONFLICT_WINDOW);
        let (shadow, unknown) =
            (&state.devices[device], DeviceStatus::unknown(&self.devices[device]));
        let outage = shadow.lasting_outage().filter(|_| state.presence == Presence::Online);
        let unread = outage.map(|it| it.reason.clone()).or(shadow.staleness());
        let is_offline = state.presence == Presence::Offline;
        let trouble = conflict
            .map(|it| it.problem.clone())
            .or(unread.clone())
            .or(problem.map(|it| it.1.clone()));
        DeviceStatus {
            state: if outage.is_some() { Presence::Offline } else { state.presence },
            last_seen_ts: outage.map_or(state.last_seen_ts, |it| it.last_seen_ts),
            last_error: if is_offline {
                Some(state.offline_reason.clone())
            } else {
                trouble.or(unknown.last_error)
            },
            link_stats: shadow.metering.link_stats(),
            unread_by_terminal: unread.is_some() && !is_offline,
            ..unknown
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
        if self.context.journal.try_append(self.for_each_device(event)).is_err() {
            return;
        }
        state.announced = state.presence;
        state.devices.iter_mut().for_each(|it| it.outage = None);
        if online {
            state.presence_log.info(format_args!("{} is online", self.name));
        } else {
            state
                .presence_log
                .warn(format_args!("{} is offline: {}", self.name, state.offline_reason));
        }
    }
}
