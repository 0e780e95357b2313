//! A bulk command goes to each gateway as one of its own. This puts their results together again.

use std::collections::HashMap;
use std::fmt;

use metergate_telemetry::{Answer, Command, CommandState, Order, Progress};

use super::TaskStatus;
use super::task_index::Filed;
use crate::directory::Described;
use crate::record::digest;
use crate::refusal::Refusal;

/// On each share, so that every instance knows when it has them all.
pub(super) const HEADER: &str = "metergate-bulk";

/// What all the shares of one command have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Whole {
    devices: usize,
    digest: u64,
}

pub(super) struct Share {
    pub(super) whole: Whole,
    pub(super) command: Command,
}

/// By device.
pub(super) type Results = HashMap<String, Answer>;

impl Whole {
    pub(super) fn of(order: &Order, devices: &[Described]) -> Self {
        let mut ids = Vec::from_iter(devices.iter().map(|it| &it.billing.id));
        ids.sort();
        Self { devices: ids.len(), digest: digest(&format!("{:?} {ids:?}", order.action.verb())) }
    }

    pub(super) fn parse(header: &[u8]) -> Option<Self> {
        let (devices, digest) = str::from_utf8(header).ok()?.split_once(' ')?;
        Some(Self { devices: devices.parse().ok()?, digest: digest.parse().ok()? })
    }
}

impl fmt::Display for Whole {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.devices, self.digest)
    }
}

/// `None` unless a hub has sent it as a bulk command.
pub(super) fn status(
    cmd_id: &str,
    found: &[&Filed],
    is_away: impl Fn(&Filed) -> bool,
) -> Option<TaskStatus> {
    let shares = Vec::from_iter(found.iter().filter_map(|it| Some((*it, it.task.bulk()?))));
    let (first, Share { whole, .. }) = shares.first()?;
    // The same on every instance, whatever the order in which it has read the shares.
    let accepted_ts =
        shares.iter().filter_map(|it| it.1.command.issued_ts).min().unwrap_or_default();
    let mut results = Vec::new();
    for (filed, Share { command, .. }) in shares.iter().filter(|it| it.1.whole == *whole) {
        let is_withheld = command.expires_at == Some(Command::WITHHELD);
        let mut otherwise = Answer { accepted_ts, ..filed.task.stand_in(cmd_id, is_away(filed))? };
        if is_withheld {
            let (error, message) =
                (Refusal::GatewayOffline.code().to_owned(), Refusal::GatewayOffline.to_string());
            otherwise = Answer {
                state: CommandState::Failed,
                error: Some(error),
                message: Some(message),
                ..otherwise
            };
        }
        results.extend(command.device_ids.iter().flatten().map(|id| {
            let told = filed.task.results.get(id).filter(|_| !is_withheld).cloned();
            told.unwrap_or_else(|| Answer {
                device_id: id.clone(),
                part_of: Some(cmd_id.to_owned()),
                ..otherwise.clone()
            })
        }));
    }
    results.sort_by(|a, b| a.device_id.cmp(&b.device_id));
    let progress = Progress { total: whole.devices, ..Progress::of(&results) };
    let has_ended = progress.ended >= progress.total;
    let message = (results.len() < whole.devices).then(|| {
        "Kafka lacks the command for some of its devices. Repeat it with this `cmdId`.".to_owned()
    });
    Some(TaskStatus::Bulk(Box::new(Answer {
        state: if has_ended { CommandState::of_all(&results) } else { CommandState::Sent },
        finished_ts: results.iter().filter_map(|it| it.finished_ts).max().filter(|_| has_ended),
        progress: Some(progress),
        results,
        error: None,
        message,
        accepted_ts,
        ..first.task.stand_in(cmd_id, false)?
    })))
}
