//! A command's final answer, and the record that it leaves.

use std::sync::Arc;

use metergate_journal::Entry;
use metergate_telemetry::{Answer, Body, CommandState, Event, ItemResult, Origin, Values, Verb};
use serde::Serialize;

use super::Route;
use super::task_runner::{Ending, TaskRunner};
use super::task_store::{Task, json};
use super::text;
use crate::terminal::Effect;

impl TaskRunner {
    pub(super) fn conclude(&self, task: &mut Task, ending: Ending) {
        let (service, answer) = (&self.command_service, &mut task.answer);
        // A sleeper's downlink that is just leaving is shown so before its task says it.
        let states = [Some(answer.state), self.open.shown().map(|shown| shown.state)];
        let has_begun = states.into_iter().flatten().any(|state| state != CommandState::Queued);
        let was_sending = has_begun && task.action.changes_device();
        let language = service.gateway.language;
        (answer.error, answer.message) = text::ending(&ending, language).unzip();
        answer.translation = text::translated_ending(&ending, language);
        answer.state = match ending {
            Ending::Ran { items, failures } => {
                answer.items = items;
                match (answer.items.iter().filter(|item| item.ok).count(), failures) {
                    (_, Effect::Unknown) => CommandState::Unknown,
                    (0, Effect::Nothing) => CommandState::Failed,
                    (good, _) if good < answer.items.len() => CommandState::Partial,
                    _ => CommandState::Succeeded,
                }
            }
            Ending::Cancelled(items) => {
                answer.items = items;
                CommandState::Cancelled
            }
            Ending::DryRun(target, steps) => {
                answer.items = text::dry_run(&target, &steps, language, service.hide_secrets);
                CommandState::Cancelled
            }
            Ending::AllPartsEnded(state, progress) => {
                answer.progress = Some(progress);
                state
            }
            Ending::Expired | Ending::AgeUnknown | Ending::AwaitsClock(_) => CommandState::Expired,
            Ending::InDoubt | Ending::Refused(_) | Ending::Panicked if was_sending => {
                CommandState::Unknown
            }
            Ending::InDoubt | Ending::Refused(_) | Ending::Panicked => CommandState::Failed,
        };
    }

    /// The record that a change, or a read that a sleeper left unanswered, leaves on the topic.
    pub(super) fn event(&self, task: &Task, was_sent: bool) -> Option<Entry> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Detail<'a> {
            cmd_id: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            part_of: &'a Option<String>,
            route: Route,
            #[serde(skip_serializing_if = "Option::is_none")]
            caller: &'a Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            by: &'a Option<String>,
            issued_ts: i64,
            action: Verb,
            values: Values,
            state: CommandState,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: &'a Option<String>,
            before: Values,
            after: Values,
            items: Vec<ItemResult>,
        }

        let Answer { cmd_id, device_id, part_of, action, state, items, error, accepted_ts, .. } =
            &task.answer;
        let is_unanswered = was_sent && *state != CommandState::Succeeded;
        if task.bulk.is_some() || !(task.action.changes_device() || is_unanswered) {
            return None;
        }
        let all = |of: fn(&ItemResult) -> &Values| {
            Values(items.iter().flat_map(|it| of(it).0.clone()).collect())
        };
        let brief = |it: &ItemResult| ItemResult {
            lines: Vec::new(),
            before: Values::default(),
            ..it.clone()
        };
        let detail = Detail {
            cmd_id,
            part_of,
            route: task.route,
            caller: &task.caller,
            by: &task.by,
            issued_ts: task.issued_ts.unwrap_or(*accepted_ts),
            action: *action,
            values: task.action.recorded_values(items, self.command_service.hide_secrets),
            state: *state,
            error,
            before: all(|it| &it.before),
            after: all(|it| &it.values),
            items: items.iter().map(brief).collect(),
        };
        let origin = match self.command_service.target(device_id) {
            Ok(target) => target.device().origin.clone(),
            Err(_) => Arc::new(Origin { device_id: device_id.clone(), ..Origin::default() }),
        };
        let event = Event { name: "command".to_owned(), detail: json(&detail) };
        Some(Entry::new(origin, self.command_service.clock.now(), None, &Body::Event(event)))
    }
}
