//! A caller's JSON, checked against the limits.

use std::time::Duration;

use metergate_telemetry::{Action, Command};
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use super::Refusal;

pub const MAX_COMMAND_BYTES: usize = 64 << 10;
pub const DEFAULT_WAIT: Duration = Duration::from_secs(30);
pub const MAX_WAIT: Duration = Duration::from_mins(10);
const DEFAULT_LIFE: Duration = Duration::from_secs(30);
const DEFAULT_HELD_LIFE: Duration = Duration::from_hours(24);
const MAX_LIFE: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Cli,
    Socket,
    Http,
    Kafka,
}

pub struct Request {
    pub cmd_id: Option<String>,
    pub(super) device_id: String,
    pub(super) action: Action,
    pub wait: Duration,
    life: Option<Duration>,
    pub(super) when_online: bool,
    pub(super) tenant_id: Option<String>,
    pub(super) gateway_id: Option<String>,
    pub expires_at: Option<i64>,
    /// When it was put on the command topic, which may hand it over again.
    pub produced_ts: Option<i64>,
    /// Its caller may only look and read.
    pub is_read_only: bool,
}

impl Request {
    pub fn parse(json: &[u8]) -> Result<Self, Refusal> {
        if json.len() > MAX_COMMAND_BYTES {
            return Err(Refusal::TooLarge);
        }
        let command = serde_json::from_slice(json).map_err(Text::of);
        command.and_then(Self::check).map_err(Refusal::Invalid)
    }

    pub fn changes_device(&self) -> bool {
        self.action.verb().changes_device()
    }

    pub(super) fn life(&self, sleeps: bool) -> Duration {
        self.life.unwrap_or(if self.when_online || sleeps {
            DEFAULT_HELD_LIFE
        } else {
            DEFAULT_LIFE
        })
    }

    fn check(command: Command) -> Result<Self, Text> {
        let action = Action::parse(&command)?;
        let when_online = command.when_online.unwrap_or(false);
        let wait = command.wait_ms.map_or(DEFAULT_WAIT, Duration::from_millis);
        let life = command.ttl_ms.map(Duration::from_millis);
        if wait > MAX_WAIT {
            return Err(text!(
                "`waitMs` must be at most {max_wait}",
                "`waitMs` 不得超过 {max_wait}",
                max_wait = MAX_WAIT.as_millis()
            ));
        }
        if life.is_some_and(|life| life.is_zero() || life > MAX_LIFE) {
            return Err(text!(
                "`ttlMs` must be from 1 to {max_life}",
                "`ttlMs` 须在 1 到 {max_life} 之间",
                max_life = MAX_LIFE.as_millis()
            ));
        }
        let Command { cmd_id, device_id, tenant_id, gateway_id, expires_at, .. } = command;
        Ok(Self {
            cmd_id,
            device_id,
            action,
            wait,
            life,
            when_online,
            tenant_id,
            gateway_id,
            expires_at,
            produced_ts: None,
            is_read_only: false,
        })
    }
}
