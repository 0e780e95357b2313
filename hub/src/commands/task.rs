//! One `cmdId` at one gateway, as the command and result topics tell it.
//!
//! The two topics are read in no order, so a task's state is worked out from counts.

use super::MAX_COMMAND_BYTES;
use super::bulk::{Results, Share, Whole};
use metergate_telemetry::{Order, Rights};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use metergate_support::clock::unix_ms;
use metergate_telemetry::{Action, Answer, Command, CommandState, Verb};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const CONFLICT: &str = "cmd_id_conflict";
/// After its expiry, a command that has just begun may need this long to end and to be told.
const GRACE_MS: i64 = 120_000;

#[derive(Default)]
pub(super) struct Task {
    /// By offset. A gateway forgets a command that it refuses, so the id can be used again.
    attempts: BTreeMap<i64, Attempt>,
    /// Those that left the id free.
    refusals: usize,
    conflicts: usize,
    last_refusal: Option<Box<RawValue>>,
    answer: Option<Box<RawValue>>,
    pub(super) device_id: String,
    pub(super) ts: i64,
    share: Option<Box<Share>>,
    /// Of a bulk command, with what they take.
    pub(super) results: Results,
    result_bytes: usize,
}

struct Attempt {
    body: u64,
    action: Verb,
    to: Option<String>,
    rights: Rights,
    changes_device: bool,
    expires_at: Option<i64>,
}

/// Enough of a result to file it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    pub(super) tenant_id: String,
    pub(super) gateway_id: String,
    pub(super) cmd_id: String,
    pub(super) device_id: Option<String>,
    pub(super) part_of: Option<String>,
    pub(super) state: Option<CommandState>,
    pub(super) error: Option<String>,
    #[serde(default)]
    items: Vec<ItemOutcome>,
    /// A refusal has none.
    accepted_ts: Option<i64>,
}

#[derive(Deserialize)]
struct ItemOutcome {
    error: Option<String>,
}

impl Outcome {
    /// Its own, or else the first of its items'.
    pub(super) fn first_error(&self) -> Option<&str> {
        self.error.as_deref().or_else(|| self.items.iter().find_map(|it| it.error.as_deref()))
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum TaskStatus {
    /// The hub's own account, for want of the gateway's.
    Unanswered(Box<Answer>),
    Bulk(Box<Answer>),
    Answered(Box<RawValue>),
    Refused(Box<RawValue>),
}

/// What a result says of the whole command.
#[derive(Default, Deserialize)]
pub(crate) struct Verdict {
    state: CommandState,
    pub(crate) error: Option<String>,
    message: Option<String>,
}

impl Verdict {
    pub(crate) fn of(result: &RawValue) -> Self {
        serde_json::from_str(result.get())
            .unwrap_or(Self { state: CommandState::Unknown, ..Self::default() })
    }
}

impl TaskStatus {
    pub(crate) fn state(&self) -> CommandState {
        match self {
            Self::Unanswered(answer) | Self::Bulk(answer) => answer.state,
            Self::Answered(result) | Self::Refused(result) => Verdict::of(result).state,
        }
    }

    pub(super) fn is_answered(&self) -> bool {
        matches!(self, Self::Answered(_) | Self::Refused(_))
    }
}

impl Task {
    pub(super) fn attempt(
        &mut self,
        command: &Command,
        whole: Option<Whole>,
        offset: i64,
        ts: i64,
    ) {
        let action = Order::parse(command).ok().map(|it| it.action);
        let attempt = Attempt {
            body: body(command),
            action: command.action,
            to: action.as_ref().and_then(Action::switches_to),
            rights: action.as_ref().map_or(Rights::Control, Action::needed_rights),
            changes_device: action.as_ref().is_some_and(Action::changes_device),
            expires_at: command.expires_at,
        };
        if let Some(whole) = whole.filter(|_| self.share.is_none()) {
            self.share = Some(Share { whole, command: command.clone() }.into());
        }
        if self.answer.is_none() && (self.device_id.is_empty() || self.is_refused()) {
            (self.device_id, self.ts) = (command.device_id.clone(), ts);
        }
        self.attempts.entry(offset).or_insert(attempt);
    }

    pub(super) fn settle(&mut self, outcome: Outcome, json: Box<RawValue>) {
        if outcome.part_of.is_some() {
            self.add_result(&json);
        } else if let Some(ts) = outcome.accepted_ts {
            self.add_results(&json);
            self.device_id = outcome.device_id.unwrap_or_default();
            self.ts = if self.attempts.is_empty() { ts } else { self.ts };
            self.answer = Some(json);
        } else {
            let is_conflict = outcome.error.as_deref() == Some(CONFLICT);
            *if is_conflict { &mut self.conflicts } else { &mut self.refusals } += 1;
            self.last_refusal = Some(json);
        }
    }

    fn add_result(&mut self, json: &RawValue) {
        if let Ok(answer) = serde_json::from_str::<Answer>(json.get())
            && self.results.insert(answer.device_id.clone(), answer).is_none()
        {
            self.result_bytes += 3 * json.get().len();
        }
    }

    /// The parts of a bulk command have mostly come already, each in a message of its own.
    fn add_results(&mut self, json: &RawValue) {
        #[derive(Deserialize)]
        struct Parts {
            results: Vec<Box<RawValue>>,
        }
        serde_json::from_str::<Parts>(json.get())
            .iter()
            .flat_map(|it| &it.results)
            .for_each(|it| self.add_result(it));
    }

    pub(super) fn bulk(&self) -> Option<&Share> {
        self.share.as_deref()
    }

    pub(super) fn is_for(&self, device_id: &str) -> bool {
        self.device_id == device_id
            || self
                .bulk()
                .and_then(|it| it.command.device_ids.as_ref())
                .is_some_and(|it| it.iter().any(|id| id == device_id))
    }

    pub(super) fn awaits_its_gateway(&self) -> bool {
        self.answer.is_none()
            && !self.is_refused()
            && self.in_force().is_some_and(|it| it.expires_at != Some(Command::WITHHELD))
    }

    pub(super) fn needed_rights(&self) -> Rights {
        self.in_force().map_or(Rights::Read, |it| it.rights)
    }

    /// Before another attempt. A refusal can be delivered twice, and must not answer that one too.
    pub(super) fn forget_repeated_refusals(&mut self) {
        self.refusals = self.refusals.min(self.attempts.len());
        self.conflicts = self.conflicts.min(self.attempts.len() - self.refusals);
    }

    pub(super) fn is_refused(&self) -> bool {
        self.answer.is_none()
            && self.results.is_empty()
            && self.refusals + self.conflicts >= self.attempts.len()
    }

    fn in_force(&self) -> Option<&Attempt> {
        self.attempts.values().nth(self.refusals).or(self.attempts.values().next_back())
    }

    /// Whether the command that holds the id is this one. `None` if retention has removed it.
    pub(super) fn is_held_by(&self, command: &Command) -> Option<bool> {
        self.in_force().map(|attempt| attempt.body == body(command))
    }

    pub(super) fn status(&self, cmd_id: &str, is_away: bool) -> Option<TaskStatus> {
        if let Some(answer) = &self.answer {
            return Some(TaskStatus::Answered(answer.clone()));
        }
        if self.is_refused() {
            return self.last_refusal.clone().map(TaskStatus::Refused);
        }
        self.stand_in(cmd_id, is_away).map(|it| TaskStatus::Unanswered(it.into()))
    }

    /// For a device of which the gateway has told nothing. `is_away` is the gateway.
    pub(super) fn stand_in(&self, cmd_id: &str, is_away: bool) -> Option<Answer> {
        let attempt = self.in_force()?;
        let late_ms = attempt.expires_at.map_or(0, |it| unix_ms().saturating_sub(it));
        let see = |text: &str| Some(format!("{text} See GET /v1/commands/{cmd_id}."));
        let overdue =
            "It is past its expiry, and the gateway has not answered. It may have run before that.";
        let Verdict { state, error, message } = match &self.last_refusal {
            Some(refusal) if self.is_refused() => Verdict::of(refusal),
            _ if late_ms > if is_away { 0 } else { GRACE_MS } => Verdict {
                state: if attempt.changes_device {
                    CommandState::Unknown
                } else {
                    CommandState::Expired
                },
                error: Some("no_result".to_owned()),
                message: see(overdue),
            },
            _ => Verdict {
                state: CommandState::Sent,
                error: None,
                message: see(if late_ms > 0 {
                    overdue
                } else {
                    "It is on the command topic, and the gateway has not answered yet."
                }),
            },
        };
        Some(Answer {
            cmd_id: cmd_id.to_owned(),
            device_id: self.device_id.clone(),
            action: attempt.action,
            to: attempt.to.clone(),
            state,
            error,
            message,
            accepted_ts: self.ts,
            ..Answer::default()
        })
    }

    pub(super) fn bytes(&self) -> usize {
        let results = [&self.answer, &self.last_refusal].into_iter().flatten();
        let results: usize = results.map(|json| json.get().len()).sum();
        // With the ids, and what the maps take.
        let ids = self.bulk().and_then(|it| it.command.expect).unwrap_or(0).min(MAX_COMMAND_BYTES);
        1024 + 64 * (self.attempts.len() + ids) + results + self.result_bytes
    }
}

/// The same for two commands that a gateway takes for the same, and for the shares of a bulk command.
fn body(command: &Command) -> u64 {
    let action = Order::parse(command).map(|it| it.action.canonical());
    let mut hasher = DefaultHasher::new();
    (&command.device_id, format!("{action:?}")).hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_between_the_two_topics_does_not_matter() {
        let command = |item: &str| Command { items: Some(vec![item.into()]), ..Command::default() };
        let result =
            |rest: &str| format!(r#"{{"tenantId":"t","gatewayId":"g","cmdId":"c",{rest}}}"#);
        let results =
            [r#""error":"device_offline""#, r#""error":"cmd_id_conflict""#, r#""acceptedTs":1"#];
        for order in (0..64u8).filter(|bits| bits.count_ones() == 3) {
            let (mut task, mut items) = (Task::default(), ["a", "b", "c"].into_iter().zip(0..));
            let mut results = results.into_iter().map(result);
            for bit in 0..6 {
                if order >> bit & 1 == 1 {
                    let (item, offset) = items.next().unwrap();
                    task.attempt(&command(item), None, offset, 0);
                } else {
                    let json = results.next().unwrap();
                    task.settle(
                        serde_json::from_str(&json).unwrap(),
                        RawValue::from_string(json).unwrap(),
                    );
                }
            }
            assert_eq!(task.is_held_by(&command("b")), Some(true));
            assert!(matches!(task.status("c", false), Some(TaskStatus::Answered(_))));
        }
    }
}
