//! One `cmdId` at one gateway, as the command and result topics tell it.
//!
//! The two topics are read in no order, so a task's state is worked out from counts.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use metergate_support::clock::unix_ms;
use metergate_telemetry::{Action, Answer, Command, CommandState, Verb};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const CONFLICT: &str = "cmd_id_conflict";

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
}

struct Attempt {
    body: u64,
    action: Verb,
    expires_at: Option<i64>,
}

/// Enough of a result to file it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    pub(super) tenant_id: String,
    pub(super) gateway_id: String,
    pub(super) cmd_id: String,
    device_id: Option<String>,
    error: Option<String>,
    /// A refusal has none.
    accepted_ts: Option<i64>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum TaskStatus {
    Open(Box<Answer>),
    Answered(Box<RawValue>),
    Refused(Box<RawValue>),
}

impl Task {
    pub(super) fn attempt(&mut self, command: &Command, offset: i64, ts: i64) {
        let attempt =
            Attempt { body: body(command), action: command.action, expires_at: command.expires_at };
        if self.answer.is_none() && (self.device_id.is_empty() || self.is_refused()) {
            (self.device_id, self.ts) = (command.device_id.clone(), ts);
        }
        self.attempts.entry(offset).or_insert(attempt);
    }

    pub(super) fn settle(&mut self, outcome: Outcome, json: Box<RawValue>) {
        if let Some(ts) = outcome.accepted_ts {
            self.device_id = outcome.device_id.unwrap_or_default();
            self.ts = if self.attempts.is_empty() { ts } else { self.ts };
            self.answer = Some(json);
        } else {
            let is_conflict = outcome.error.as_deref() == Some(CONFLICT);
            *if is_conflict { &mut self.conflicts } else { &mut self.refusals } += 1;
            self.last_refusal = Some(json);
        }
    }

    /// Before another attempt. A refusal can be delivered twice, and must not answer that one too.
    pub(super) fn forget_repeated_refusals(&mut self) {
        self.refusals = self.refusals.min(self.attempts.len());
        self.conflicts = self.conflicts.min(self.attempts.len() - self.refusals);
    }

    pub(super) fn is_refused(&self) -> bool {
        self.answer.is_none() && self.refusals + self.conflicts >= self.attempts.len()
    }

    fn in_force(&self) -> Option<&Attempt> {
        self.attempts.values().nth(self.refusals).or(self.attempts.values().next_back())
    }

    /// Whether the command that holds the id is this one. `None` if retention has removed it.
    pub(super) fn is_held_by(&self, command: &Command) -> Option<bool> {
        self.in_force().map(|attempt| attempt.body == body(command))
    }

    pub(super) fn status(&self, cmd_id: &str) -> Option<TaskStatus> {
        if let Some(answer) = &self.answer {
            return Some(TaskStatus::Answered(answer.clone()));
        }
        if self.is_refused() {
            return self.last_refusal.clone().map(TaskStatus::Refused);
        }
        let attempt = self.in_force()?;
        let message = match attempt.expires_at.is_some_and(|expiry| expiry < unix_ms()) {
            true => {
                "It is past its expiry, and the gateway has not answered. It may have run before that."
            }
            false => "It is on the command topic, and the gateway has not answered yet.",
        };
        Some(TaskStatus::Open(Box::new(Answer {
            cmd_id: cmd_id.to_owned(),
            device_id: self.device_id.clone(),
            action: attempt.action,
            state: CommandState::Sent,
            items: Vec::new(),
            error: None,
            message: Some(format!("{message} See GET /v1/commands/{cmd_id}.")),
            accepted_ts: self.ts,
            finished_ts: None,
        })))
    }

    pub(super) fn bytes(&self) -> usize {
        let results = [&self.answer, &self.last_refusal].into_iter().flatten();
        let results: usize = results.map(|json| json.get().len()).sum();
        // With the ids, and what the maps take.
        1024 + 64 * self.attempts.len() + results
    }
}

/// The same for two commands that a gateway takes for the same.
fn body(command: &Command) -> u64 {
    let action = Action::parse(command).map(|it| it.canonical());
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
                    task.attempt(&command(item), offset, 0);
                } else {
                    let json = results.next().unwrap();
                    task.settle(
                        serde_json::from_str(&json).unwrap(),
                        RawValue::from_string(json).unwrap(),
                    );
                }
            }
            assert_eq!(task.is_held_by(&command("b")), Some(true));
            assert!(matches!(task.status("c"), Some(TaskStatus::Answered(_))));
        }
    }
}
