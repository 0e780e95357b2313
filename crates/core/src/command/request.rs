//! A caller's JSON, checked against the limits.

use std::time::Duration;

use metergate_telemetry::{Command, Order, Rights};
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use super::Refusal;

pub const MAX_COMMAND_BYTES: usize = 64 << 10;
pub const DEFAULT_WAIT: Duration = Duration::from_secs(30);
pub const MAX_WAIT: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Cli,
    Socket,
    Http,
    Kafka,
}

/// What the agent itself knows of who asks.
#[derive(Clone)]
pub struct Caller {
    pub route: Route,
    pub rights: Rights,
    /// Such as a user's id, or a token's key and the address that it came from.
    pub identity: Option<String>,
}

pub struct Request {
    pub command: Command,
    pub(super) order: Order,
    pub wait: Duration,
    /// When it was put on the command topic, which may hand it over again.
    pub produced_ts: Option<i64>,
    /// Its sender has cancelled it since.
    pub is_withdrawn: bool,
}

impl Request {
    pub fn parse(json: &[u8]) -> Result<Self, Refusal> {
        if json.len() > MAX_COMMAND_BYTES {
            return Err(Refusal::TooLarge);
        }
        let command: Command =
            serde_json::from_slice(json).map_err(|it| Refusal::Invalid(Text::of(it)))?;
        Self::new(Order::parse(&command).map_err(Refusal::Invalid)?, command)
    }

    /// Its sender has taken it back, or has been told that it was refused. It displaces nothing.
    pub(super) fn is_void(&self) -> bool {
        self.is_withdrawn || self.command.expires_at == Some(Command::WITHHELD)
    }

    pub fn needed_rights(&self) -> Rights {
        self.order.action.needed_rights()
    }

    pub(super) fn new(order: Order, command: Command) -> Result<Self, Refusal> {
        let wait = command.wait_ms.map_or(DEFAULT_WAIT, Duration::from_millis);
        if wait > MAX_WAIT {
            return Err(Refusal::Invalid(text!(
                "`waitMs` must be at most {max_wait}",
                "`waitMs` 不得超过 {max_wait}",
                max_wait = MAX_WAIT.as_millis()
            )));
        }
        Ok(Self { command, order, wait, produced_ts: None, is_withdrawn: false })
    }
}
