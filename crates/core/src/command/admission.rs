//! Whether a command is taken.

use std::sync::Arc;
use std::time::Duration;

use metergate_journal::StateLoss;
use metergate_support::clock::Moment;
use metergate_telemetry::{Answer, Rights, Selection, Verb};
use metergate_text::text;

use super::bulk::is_part_id;
use super::ordering::{MAX_AHEAD_MS, Ordering};
use super::planning::plan;
use super::steps::steps;
use super::task_runner::{Ending, Open, TaskRunner};
use super::task_store::Task;
use super::{Caller, CommandService, Refusal, Request, Target, TaskState, Ticket};
use crate::terminal::{Admission, MAX_WAITING};

/// Over all terminals.
const MAX_OPEN: usize = 10_000;
/// Beyond those, so that reads cannot keep a change out.
const MORE_OPEN_FOR_CHANGES: usize = 1000;

impl CommandService {
    /// With `publish`, the outcome also goes to the result topic.
    pub fn submit(
        self: &Arc<Self>,
        request: Request,
        mut caller: Caller,
        publish: bool,
    ) -> Result<Ticket, Refusal> {
        if request.command.without_control {
            caller.rights = caller.rights.min(Rights::Write);
        }
        check_rights(&caller, request.needed_rights())?;
        if request.command.cmd_id.as_deref().is_some_and(is_part_id) {
            return Err(Refusal::Invalid(text!(
                "its `cmdId` has the form that is kept for the parts of bulk commands",
                "该 `cmdId` 的格式专用于批量命令的子任务"
            )));
        }
        let differs = |theirs: &Option<String>, ours| theirs.as_ref().is_some_and(|it| it != ours);
        if differs(&request.command.tenant_id, &self.gateway.tenant)
            || differs(&request.command.gateway_id, &self.gateway.id)
        {
            return Err(Refusal::OtherGateway);
        }
        let task_state = &mut *self.task_state.lock();
        if let Some(ticket) = self.repeat(task_state, &request, publish)? {
            return Ok(ticket);
        }
        let task = Task { publish, ..self.new_task(&request, caller)? };
        match &request.order.selection {
            Some(selection) => self.admit_bulk(task_state, task, &request, selection),
            None => self.admit(task_state, task, &request),
        }
    }

    /// It has no number and no life yet.
    pub(super) fn new_task(&self, request: &Request, caller: Caller) -> Result<Task, Refusal> {
        let (Request { command, order, .. }, now) = (request, self.clock.moment());
        let is_change = order.action.changes_device();
        let state_loss = if is_change { self.journal.state_loss()? } else { None };
        if self.is_stopping() {
            return Err(Refusal::Stopping);
        } else if state_loss.as_ref().is_some_and(|loss| precedes(request, loss, &now)) {
            return Err(Refusal::MayHaveRun);
        }
        let action = order.action.without_secrets(self.hide_secrets);
        let issued_ts = command.issued_ts.or(request.produced_ts).filter(|_| is_change);
        Ok(Task {
            number: 0,
            named: command.cmd_id.is_some(),
            route: caller.route,
            caller: caller.identity,
            by: command.by.clone(),
            may_control: caller.rights == Rights::Control,
            has_secret: action != order.action,
            whole_action: (action != order.action).then(|| order.action.clone()),
            source: None,
            issued_ts: issued_ts.map(|it| it.min(now.unix_ms + MAX_AHEAD_MS)),
            life_ms: 0,
            is_held: command.when_online == Some(true),
            state_loss: state_loss.map(|loss| loss.id),
            publish: false,
            is_cancelled: false,
            bytes: 0,
            bulk: None,
            rank: None,
            answer: Answer {
                cmd_id: command.cmd_id.clone().map_or_else(new_id, Ok)?,
                device_id: command.device_id.clone(),
                action: action.verb(),
                to: action.switches_to(),
                accepted_ts: now.unix_ms,
                ..Answer::default()
            },
            action,
            accepted: now,
        })
    }

    fn admit(
        self: &Arc<Self>,
        task_state: &mut TaskState,
        mut task: Task,
        request: &Request,
    ) -> Result<Ticket, Refusal> {
        let target = &self.target(&task.answer.device_id)?;
        let (steps, is_change) =
            (steps(target, &request.order.action, task.may_control)?, task.action.changes_device());
        let life = life_left(request, &task, target.terminal.sleeper.is_some(), 1)?;
        let ordering = Ordering::of(&self.journal, target, &steps);
        let is_ordered = !request.is_void() && !task.action.is_dry_run();
        let is_outdated =
            task.issued_ts.is_some_and(|it| ordering.has_newer_than(it, &task.accepted));
        if is_ordered && !life.is_zero() {
            if is_outdated {
                return Err(Refusal::Superseded);
            }
            has_place(task_state, target, Admission { is_change, is_held: task.is_held })?;
        }
        self.make_room(task_state, &task)?;

        task.source = target.device().origin.source.clone().filter(|_| is_change);
        task.life_ms = life.as_millis() as u64;
        let mut changes = task_state.task_store.add(&mut task);
        // Also if it has expired on its way: the older one is no longer what its senders want.
        if is_ordered && !is_outdated {
            changes.extend(ordering.mark(&task));
            end_older(task_state, &task, &task.answer.device_id);
        }
        self.journal.force_append(Vec::new(), changes);
        let plan = match request.is_withdrawn {
            true => Err(Ending::Cancelled(Vec::new())),
            false => plan(&task, target, steps, life),
        };
        Ok(TaskRunner::new(self, task_state, task).start(plan))
    }

    pub(super) fn make_room(&self, task_state: &mut TaskState, task: &Task) -> Result<(), Refusal> {
        if let Some(cause) = self.journal.refusal() {
            return Err(Refusal::Journal(cause));
        }
        let has_room =
            task_state.task_store.make_room(&task.accepted, task.action.changes_device())?;
        has_room.then_some(()).ok_or(Refusal::TaskListFull)
    }

    /// The first outcome, if the request's id is known.
    pub(super) fn repeat(
        &self,
        task_state: &mut TaskState,
        request: &Request,
        publish: bool,
    ) -> Result<Option<Ticket>, Refusal> {
        let Some(cmd_id) = &request.command.cmd_id else { return Ok(None) };
        let open = task_state.open.get(cmd_id).cloned();
        let stored = if open.is_some() { None } else { task_state.task_store.find(cmd_id)? };
        let mut answer = |task: &mut Task| {
            let action = request.order.action.without_secrets(self.hide_secrets);
            let selection = request.order.selection.as_ref().map(Selection::canonical);
            if task.answer.device_id != request.command.device_id
                || task.action.canonical() != action.canonical()
                || task.bulk.as_ref().map(|it| it.selection.canonical()) != selection
            {
                return Err(Refusal::Conflict);
            }
            if publish {
                task.publish = true;
                let changes = match task.answer.state.is_final() {
                    true => task_state.results_to_publish(&self.gateway, task, true),
                    false => task_state.task_store.update(task),
                };
                self.journal.force_append(Vec::new(), changes);
                drop(self.journal.sync());
            }
            tracing::info!(cmdId = cmd_id, "repeated, and not run again");
            Ok(())
        };
        match (open, stored) {
            (Some(open), _) => {
                answer(&mut open.task.lock())?;
                Ok(Some(open.ticket()))
            }
            (None, Some(mut task)) => {
                answer(&mut task).map(|()| Some(Ticket::settled(task.answer)))
            }
            (None, None) => Ok(None),
        }
    }
}

pub(super) fn check_rights(caller: &Caller, needed: Rights) -> Result<(), Refusal> {
    match caller.rights {
        rights if rights >= needed => Ok(()),
        Rights::Read => Err(Refusal::Forbidden),
        _ => Err(Refusal::NeedsControlToken),
    }
}

/// Of the changes that still wait for this device, those that must not follow `task`, or that it undoes.
pub(super) fn end_older(task_state: &mut TaskState, task: &Task, device_id: &str) {
    if task.action.changes_device() {
        let is_its = |open: &mut Arc<Open>| open.task.lock().answer.device_id == device_id;
        task_state
            .awaiting_clock
            .extract_if(.., is_its)
            .for_each(|it| it.replan(Err(Ending::AgeUnknown)));
    }
    // A tenant who has paid meanwhile must not be cut off even for a moment.
    if task.action.switches_supply() {
        for open in task_state.open.values() {
            let older = open.task.lock();
            if older.answer.device_id == device_id && older.action.switches_supply() {
                open.replan(Err(Ending::Refused(Refusal::Superseded)));
            }
        }
    }
}

pub(super) fn life_left(
    request: &Request,
    task: &Task,
    has_sleeper: bool,
    devices: usize,
) -> Result<Duration, Refusal> {
    let (life, now) = (request.order.life(task.is_held || has_sleeper, devices), &task.accepted);
    let expires_at = request.command.expires_at;
    let needs_the_time = task.action.verb() == Verb::SetClock
        || (task.action.changes_device() && expires_at.or(task.issued_ts).is_some());
    match expires_at {
        _ if needs_the_time && !now.synced => Err(Refusal::ClockUnsynced),
        Some(expires_at) if now.synced => {
            let left = expires_at.saturating_sub(now.unix_ms).try_into().unwrap_or(0);
            Ok(life.min(Duration::from_millis(left)))
        }
        _ => Ok(life),
    }
}

/// An unsynced clock cannot tell, and refuses a change from Kafka anyway.
fn precedes(request: &Request, loss: &StateLoss, now: &Moment) -> bool {
    let lost_ts = now.unix_ms.saturating_sub(loss.at.least_age(now).as_millis() as i64);
    now.synced && request.produced_ts.is_some_and(|produced| produced < lost_ts)
}

pub(super) fn has_place(
    task_state: &TaskState,
    target: &Target,
    admission: Admission,
) -> Result<(), Refusal> {
    let (terminal, Admission { is_change, is_held }) = (&target.terminal, admission);
    if terminal.shadow.is_offline() && !is_held && terminal.sleeper.is_none() {
        Err(Refusal::Offline(terminal.status(target.index).last_error.unwrap_or_default()))
    } else if terminal.queue.is_full(is_change) {
        Err(Refusal::QueueFull(MAX_WAITING))
    } else if task_state.open.len() >= MAX_OPEN + usize::from(is_change) * MORE_OPEN_FOR_CHANGES {
        Err(Refusal::QueueFull(task_state.open.len()))
    } else {
        Ok(())
    }
}

pub(super) fn new_id() -> anyhow::Result<String> {
    let mut bytes = [0; 10];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(bytes))
}
