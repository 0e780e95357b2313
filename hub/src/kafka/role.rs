//! The hub's consumer groups.

use std::time::Duration;

use crate::config::{Kafka, Topic};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Realtime,
    Persistence,
    Webhook,
}

impl Role {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Realtime => "realtime",
            Self::Persistence => "persistence",
            Self::Webhook => "webhook",
        }
    }

    pub(super) fn group(self, config: &Kafka) -> &str {
        match self {
            Self::Realtime => &config.realtime_group,
            Self::Persistence => &config.persistence_group,
            Self::Webhook => &config.webhook_group,
        }
    }

    pub(super) fn topics(self, config: &Kafka) -> Vec<Topic> {
        let own = match self {
            Self::Realtime => &config.status_topic,
            Self::Persistence => &None,
            Self::Webhook => &config.result_topic,
        };
        [&config.raw_topic].into_iter().chain(&config.event_topic).chain(own).cloned().collect()
    }

    /// How long a batch waits for more, once it has begun.
    pub(super) fn linger(self) -> Duration {
        Duration::from_millis(if self == Self::Realtime { 10 } else { 100 })
    }
}
