//! What is known of a terminal and its devices. It outlives the actor's restarts.

use std::collections::BTreeMap;

use metergate_telemetry::{Body, Event};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use crate::clock::{self, Clock};
use crate::config::Device;
use crate::journal::{Entry, Journal};
use crate::status::{DeviceStatus, Presence};
use crate::throttle::Throttle;

/// How a terminal's presence is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// By its answers.
    Polled,
    /// By its connection, which the link reports. It is polled only while online.
    DialsIn,
}

pub(crate) struct Shadow {
    name: String,
    reach: Reach,
    devices: Vec<Device>,
    journal: Journal,
    clock: Clock,
    state: Mutex<State>,
    came_online: Notify,
}

struct State {
    presence: Presence,
    /// What the journal was last told. It lags while the journal takes nothing.
    announced: Presence,
    last_seen_ts: Option<i64>,
    offline_reason: String,
    /// By device and job.
    problems: BTreeMap<(usize, usize), String>,
    presence_log: Throttle,
    problem_log: Throttle,
}

impl Shadow {
    pub(crate) fn new(
        name: String,
        reach: Reach,
        devices: Vec<Device>,
        journal: Journal,
        clock: Clock,
    ) -> Self {
        let state = State {
            presence: if reach == Reach::DialsIn { Presence::Offline } else { Presence::Unknown },
            announced: Presence::Unknown,
            last_seen_ts: None,
            offline_reason: "has not logged in".to_owned(),
            problems: BTreeMap::new(),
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
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn reach(&self) -> Reach {
        self.reach
    }

    pub(crate) fn heard(&self) {
        let mut state = self.state.lock();
        state.last_seen_ts = Some(clock::unix_ms());
        if std::mem::replace(&mut state.presence, Presence::Online) != Presence::Online {
            self.came_online.notify_waiters();
        }
        self.announce(&mut state);
    }

    pub(crate) fn lost(&self, reason: &str) {
        let mut state = self.state.lock();
        state.presence = Presence::Offline;
        reason.clone_into(&mut state.offline_reason);
        self.announce(&mut state);
    }

    /// Resolves once it makes sense to poll.
    pub(super) async fn reachable(&self) {
        loop {
            let came_online = self.came_online.notified();
            if self.reach == Reach::Polled || self.state.lock().presence == Presence::Online {
                return;
            }
            came_online.await;
        }
    }

    pub(super) fn set_problem(&self, device: usize, job: usize, problem: Option<String>) {
        let mut state = self.state.lock();
        match problem {
            Some(problem) => {
                state.problem_log.warn(format_args!("{}: {problem}", self.devices[device].id()));
                state.problems.insert((device, job), problem);
            }
            None => drop(state.problems.remove(&(device, job))),
        }
    }

    pub(crate) fn status(&self) -> Vec<DeviceStatus> {
        let state = self.state.lock();
        let describe = |(index, device)| {
            let problem =
                state.problems.range((index, 0)..(index + 1, 0)).next().map(|(_, problem)| problem);
            let last_error = if state.presence == Presence::Offline {
                Some(&state.offline_reason)
            } else {
                problem
            };
            DeviceStatus {
                state: state.presence,
                last_seen_ts: state.last_seen_ts,
                last_error: last_error.cloned(),
                ..DeviceStatus::unknown(device)
            }
        };
        self.devices.iter().enumerate().map(describe).collect()
    }

    fn announce(&self, state: &mut State) {
        if state.announced == state.presence {
            return;
        }
        let online = state.presence == Presence::Online;
        let event = Body::Event(if online {
            Event::new("online", &json!({}))
        } else {
            Event::new(
                "offline",
                &json!({ "reason": state.offline_reason, "lastSeenTs": state.last_seen_ts }),
            )
        });
        let stamp = self.clock.now();
        let entries = self
            .devices
            .iter()
            .map(|device| Entry::new(device.origin.clone(), stamp, None, &event));
        if self.journal.try_append(entries.collect()).is_err() {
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
