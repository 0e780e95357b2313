//! One command for many devices. Each device's part is a task of its own, made when its turn comes.

mod pacing;

use std::sync::Arc;

use metergate_journal::NoteChange;
use metergate_telemetry::{Answer, Command, CommandState, Order, Progress, Retry, Selection};
use metergate_text::text;
use serde::{Deserialize, Serialize};

use super::admission::{check_rights, end_older, has_place, life_left, new_id};
use super::ordering::Ordering;
use super::steps::steps;
use super::task_runner::TaskRunner;
use super::task_store::{Task, json};
use super::{Caller, CommandService, Refusal, Request, TaskState, Ticket};
use crate::settings::Gateway;
use crate::terminal::Admission;

/// The least that one device's part takes of the room for tasks.
const PART_BYTES: u64 = 1024;
/// Well within what a broker takes.
const MAX_PUBLISHED_BYTES: usize = 256 << 10;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Bulk {
    pub(super) selection: Selection,
    /// What the ids of its parts begin with.
    prefix: String,
    members: Vec<Member>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    id: String,
    /// As in a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    /// The device already had a newer change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_superseded: bool,
    /// It was offline, and the command is not held for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_offline: bool,
}

/// No caller may use such an id, or its command would be taken for the part.
pub(super) fn is_part_id(id: &str) -> bool {
    id.split_once("~part")
        .is_some_and(|(prefix, _)| prefix.bytes().all(|it| it.is_ascii_hexdigit()))
}

impl Bulk {
    fn part_id(&self, index: usize) -> String {
        format!("{}~part{}", self.prefix, index + 1)
    }

    pub(super) fn part_ids(&self) -> impl Iterator<Item = String> {
        (0..self.members.len()).map(|index| self.part_id(index))
    }

    /// Of a part that has not begun.
    fn first_answer(&self, whole: &Answer, index: usize) -> Answer {
        Answer {
            cmd_id: self.part_id(index),
            device_id: self.members[index].id.clone(),
            part_of: Some(whole.cmd_id.clone()),
            action: whole.action,
            to: whole.to.clone(),
            accepted_ts: whole.accepted_ts,
            ..Answer::default()
        }
    }
}

impl CommandService {
    pub(super) fn admit_bulk(
        self: &Arc<Self>,
        task_state: &mut TaskState,
        mut task: Task,
        request: &Request,
        selection: &Selection,
    ) -> Result<Ticket, Refusal> {
        let ids = self.select(selection);
        request.order.check_count(ids.len()).map_err(Refusal::Count)?;
        let targets = Vec::from_iter(ids.iter().map(|id| self.target(id).ok()));
        let has_sleeper = targets.iter().flatten().any(|it| it.terminal.sleeper.is_some());
        let life = life_left(request, &task, has_sleeper, ids.len())?;
        if ids.len() as u64 * PART_BYTES > task_state.task_store.room() {
            return Err(Refusal::TaskListFull);
        }
        self.make_room(task_state, &task)?;
        let (prefix, is_change) = (new_id()?, task.action.changes_device());
        // A retry keeps the place of the command that it repeats. Only an `issuedTs` can show that place.
        let is_ordered =
            is_change && !request.is_void() && (task.rank.is_none() || task.issued_ts.is_some());
        let admission = Admission { is_change, is_held: task.is_held };

        let (mut members, mut orderings) = (Vec::new(), Vec::new());
        for (id, target) in ids.into_iter().zip(&targets) {
            let target = target.as_ref().filter(|_| is_change);
            let ordering = target.and_then(|it| {
                Some(Ordering::of(
                    &self.journal,
                    it,
                    &steps(it, &task.action, task.may_control).ok()?,
                ))
            });
            let is_superseded = ordering.as_ref().is_some_and(|it| {
                task.issued_ts.is_some_and(|ts| it.has_newer_than(ts, &task.accepted))
                    || task.rank.is_some_and(|rank| it.has_one_after(rank))
            });
            let is_offline = !life.is_zero()
                && target.is_some_and(|it| {
                    matches!(has_place(task_state, it, admission), Err(Refusal::Offline(_)))
                });
            if let Some(ordering) = ordering.filter(|_| is_ordered && !is_superseded && !is_offline)
            {
                end_older(task_state, &task, &id);
                orderings.push(ordering);
            }
            let source = target.and_then(|it| it.device().origin.source.clone());
            members.push(Member { id, source, is_superseded, is_offline });
        }
        task.is_cancelled = request.is_withdrawn;
        task.life_ms = life.as_millis() as u64;
        task.answer.progress = Some(Progress { total: members.len(), ..Progress::default() });
        task.bulk = Some(Bulk { selection: selection.clone(), prefix, members }.into());
        let mut changes = task_state.task_store.add(&mut task);
        changes.extend(orderings.iter().flat_map(|it| it.mark(&task)));
        self.journal.force_append(Vec::new(), changes);

        Ok(TaskRunner::new(self, task_state, task).start_bulk())
    }

    fn select(&self, selection: &Selection) -> Vec<String> {
        let targets = self.targets.lock();
        let devices = targets.values().map(|it| it.device());
        let mut ids: Vec<_> = match selection {
            Selection::Listed(ids) => return ids.clone(),
            Selection::Group(group) => devices
                .filter(|it| it.point.groups.contains(group))
                .map(|it| it.id().to_owned())
                .collect(),
            Selection::All => {
                devices.filter(|it| !it.is_terminal).map(|it| it.id().to_owned()).collect()
            }
        };
        ids.sort();
        ids
    }

    /// A new bulk command, for the devices of this one on which it has certainly not been done.
    pub fn retry(
        self: &Arc<Self>,
        cmd_id: &str,
        retry: Retry,
        caller: Caller,
    ) -> Result<(Ticket, std::time::Duration), Refusal> {
        let task_state = &mut *self.task_state.lock();
        let first = task_state.task(cmd_id)?.ok_or(Refusal::UnknownCommand)?;
        check_rights(&caller, first.action.needed_rights())?;
        let undone = task_state.results(&first).into_iter().filter(Answer::is_worth_a_retry);
        let ids = Vec::from_iter(undone.map(|it| it.device_id));
        if ids.is_empty() || !first.answer.state.is_final() || first.action.is_dry_run() {
            return Err(Refusal::NothingToRetry);
        } else if retry.by.as_deref().is_some_and(|it| !metergate_telemetry::is_id(it)) {
            return Err(Refusal::Invalid(text!("`by` is not a name", "`by` 不是有效的名称")));
        }
        let (Retry { wait_ms, by }, selection) = (retry, Selection::Listed(ids.clone()));
        let command = Command {
            cmd_id: Some(Retry::cmd_id(cmd_id)),
            issued_ts: first.issued_ts,
            wait_ms,
            by,
            when_online: Some(first.is_held),
            ..Command::default()
        };
        let request = Request::new(Order::again(first.action, ids), command)?;
        if let Some(ticket) = self.repeat(task_state, &request, false)? {
            return Ok((ticket, request.wait));
        }
        let task =
            Task { rank: first.rank.or(Some(first.number)), ..self.new_task(&request, caller)? };
        Ok((self.admit_bulk(task_state, task, &request, &selection)?, request.wait))
    }

    /// Adds each device's result to the answer of a bulk command.
    pub fn with_results(&self, mut answer: Answer) -> Answer {
        let task_state = self.task_state.lock();
        if answer.progress.is_some()
            && let Ok(Some(task)) = task_state.task(&answer.cmd_id)
        {
            answer.results = task_state.results(&task);
            answer.progress = Some(Progress::of(&answer.results));
        }
        answer
    }

    /// Some of a bulk command's results, without holding the others in memory.
    pub fn some_results(
        &self,
        cmd_id: &str,
        is_wanted: impl Fn(&Answer) -> bool,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<Answer>, Refusal> {
        let task_state = self.task_state.lock();
        let task = task_state.task(cmd_id)?.ok_or(Refusal::UnknownCommand)?;
        Ok(task_state.each_result(&task).filter(is_wanted).skip(offset).take(limit).collect())
    }
}

impl TaskState {
    /// As callers may be told them. Empty unless it is a bulk command.
    pub(super) fn results(&self, task: &Task) -> Vec<Answer> {
        self.each_result(task).collect()
    }

    fn each_result<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = Answer> + 'a {
        let result = move |bulk: &Bulk, index: usize, id: String| {
            let first = || bulk.first_answer(&task.answer, index);
            match (self.open.get(&id), self.task_store.find(&id)) {
                (Some(open), _) => open.shown().unwrap_or_else(first),
                (None, Ok(Some(part))) => part.answer,
                (None, Ok(None)) if !task.answer.state.is_final() => first(),
                // Its record is damaged.
                (None, _) => Answer { state: CommandState::Unknown, ..first() },
            }
        };
        task.bulk.iter().flat_map(move |bulk| {
            bulk.part_ids().enumerate().map(move |(index, id)| result(bulk, index, id))
        })
    }

    /// What its parts count for in the tally.
    pub(super) fn bytes_of_parts(&self, task: &Task) -> u64 {
        let ids = task.bulk.iter().flat_map(|it| it.part_ids());
        ids.filter_map(|id| Some(self.task(&id).ok()??.bytes)).sum()
    }

    /// The parts of a bulk command go out as they end, so `with_parts` is for a repeat.
    pub(super) fn results_to_publish(
        &mut self,
        gateway: &Gateway,
        task: &Task,
        with_parts: bool,
    ) -> Vec<NoteChange> {
        let mut answer = Answer { results: self.results(task), ..task.answer.clone() };
        let parts = answer.results.iter().filter(|_| with_parts);
        let mut changes =
            Vec::from_iter(parts.flat_map(|it| self.task_store.result(gateway, &it.device_id, it)));
        if json(&answer.results).len() > MAX_PUBLISHED_BYTES {
            answer.results.clear();
        }
        let key = if task.bulk.is_some() { &gateway.id } else { &answer.device_id };
        changes.extend(self.task_store.result(gateway, key, &answer));
        changes
    }
}
