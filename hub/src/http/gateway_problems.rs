//! What is wrong with a gateway, from its last heartbeat and from what the hub has of its records.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::parts::Overview;
use crate::realtime::State;

/// A sound gateway has fewer records than this on their way.
const USUAL_BACKLOG: u64 = 1000;

/// The gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Problem {
    Down,
    Missing,
    ConfigRefused,
    Stopped,
    Behind,
    UpdateFailed,
    DeadLetters,
    DevicesOffline,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DeviceCounts {
    online: u64,
    offline: u64,
    unknown: u64,
}

pub(super) struct Review {
    pub(super) problems: Vec<Problem>,
    pub(super) devices: DeviceCounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Said {
    config_error: Option<IgnoredAny>,
    update: Option<Update>,
    devices: DeviceCounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Update {
    state: String,
}

impl Review {
    pub(super) fn of(gateway: &Overview) -> Self {
        let said = gateway.heartbeat.as_ref().and_then(|it| serde_json::from_str(it.get()).ok());
        let Said { config_error, update, mut devices } = said.unwrap_or_default();
        let is_up = gateway.state == State::Up;
        if !is_up {
            // Its last heartbeat says nothing of how they are now.
            devices = DeviceCounts { unknown: devices.total(), ..DeviceCounts::default() };
        }
        let has_failed = |it: Update| matches!(&*it.state, "rolled_back" | "refused");
        let findings = [
            (Problem::Down, gateway.state == State::Down),
            (Problem::Missing, gateway.completeness.missing > 0),
            (Problem::ConfigRefused, config_error.is_some()),
            (Problem::Stopped, gateway.state == State::Stopped),
            (Problem::Behind, is_up && gateway.backlog.is_some_and(|it| it >= USUAL_BACKLOG)),
            (Problem::UpdateFailed, update.is_some_and(has_failed)),
            (Problem::DeadLetters, gateway.dead_letters > 0),
            (Problem::DevicesOffline, devices.offline > 0),
        ];
        Self { problems: findings.into_iter().filter(|it| it.1).map(|it| it.0).collect(), devices }
    }
}

impl DeviceCounts {
    fn total(self) -> u64 {
        self.online.saturating_add(self.offline).saturating_add(self.unknown)
    }

    pub(super) fn add(&mut self, other: Self) {
        self.online = self.online.saturating_add(other.online);
        self.offline = self.offline.saturating_add(other.offline);
        self.unknown = self.unknown.saturating_add(other.unknown);
    }
}
