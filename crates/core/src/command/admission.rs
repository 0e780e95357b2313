//! Whether a command is taken, and what becomes of those that an earlier run took.

use std::sync::Arc;
use std::time::Duration;

use metergate_journal::StateLoss;
use metergate_support::clock::Moment;
use metergate_telemetry::{Action, Answer, CommandState, MAX_ITEMS, Step};
use metergate_text::text;
use tokio::time::{Instant, timeout};

use super::task_runner::{self, Ending, Open, Plan};
use super::task_store::Task;
use super::{CommandService, Refusal, Request, Route, Target, TaskState, Ticket};
use crate::terminal::{Admission, InvalidStep, MAX_WAITING, Terminal};

/// Over all terminals.
const MAX_OPEN: usize = 10_000;
/// Beyond those, so that reads cannot keep a change out.
const MORE_OPEN_FOR_CHANGES: usize = 1000;
const MAX_REFETCH_DAYS: i64 = 1100;
const CLOCK_CHECK: Duration = Duration::from_secs(1);

impl CommandService {
    /// With `publish`, the outcome also goes to the result topic.
    pub fn submit(
        self: &Arc<Self>,
        request: Request,
        route: Route,
        publish: bool,
    ) -> Result<Ticket, Refusal> {
        if request.is_read_only && request.changes_device() {
            return Err(Refusal::Forbidden);
        }
        let differs = |theirs: &Option<String>, ours| theirs.as_ref().is_some_and(|it| it != ours);
        if differs(&request.tenant_id, &self.gateway.tenant)
            || differs(&request.gateway_id, &self.gateway.id)
        {
            return Err(Refusal::OtherGateway);
        }
        if self.is_stopping() {
            return Err(Refusal::Stopping);
        }
        let task_state = &mut *self.task_state.lock();
        if let Some(ticket) = self.repeat(task_state, &request, publish)? {
            return Ok(ticket);
        }
        let (now, is_change) = (self.clock.moment(), request.changes_device());
        let state_loss = if is_change { self.journal.state_loss()? } else { None };
        if state_loss.as_ref().is_some_and(|loss| precedes(&request, loss, &now)) {
            return Err(Refusal::MayHaveRun);
        }
        let target = &self.target(&request.device_id)?;
        let steps = steps(target, &request.action)?;
        let life = life_left(&request, target, &now)?;
        if !life.is_zero() {
            has_place(task_state, target, Admission { is_change, is_held: request.when_online })?;
        }
        if let Some(cause) = self.journal.refusal() {
            return Err(Refusal::Journal(cause));
        }
        if !task_state.task_store.make_room(&now, is_change)? {
            return Err(Refusal::TaskListFull);
        }
        let mut task = Task {
            number: 0,
            named: request.cmd_id.is_some(),
            route,
            source: target.device().origin.source.clone().filter(|_| is_change),
            life_ms: life.as_millis() as u64,
            is_held: request.when_online,
            state_loss: state_loss.map(|loss| loss.id),
            publish,
            bytes: 0,
            answer: Answer {
                cmd_id: request.cmd_id.map_or_else(new_id, Ok)?,
                device_id: request.device_id,
                action: request.action.verb(),
                state: CommandState::Queued,
                items: Vec::new(),
                error: None,
                message: None,
                accepted_ts: now.unix_ms,
                finished_ts: None,
            },
            action: request.action,
            accepted: now,
        };
        self.journal.force_append(Vec::new(), task_state.task_store.add(&mut task));
        if is_change {
            // An older change must not follow it.
            let is_its =
                |open: &mut Arc<Open>| open.task.lock().answer.device_id == task.answer.device_id;
            task_state
                .awaiting_clock
                .extract_if(.., is_its)
                .for_each(|it| it.replan(Err(Ending::AgeUnknown)));
        }
        let plan = plan(&task, target, steps, life);
        Ok(task_runner::begin(self, task_state, task, plan))
    }

    /// The first outcome, if the request's id is known.
    fn repeat(
        &self,
        task_state: &mut TaskState,
        request: &Request,
        publish: bool,
    ) -> Result<Option<Ticket>, Refusal> {
        let Some(cmd_id) = &request.cmd_id else { return Ok(None) };
        let TaskState { task_store, open, .. } = task_state;
        let stored = if open.contains_key(cmd_id) { None } else { task_store.find(cmd_id)? };
        let mut answer = |task: &mut Task| {
            if task.answer.device_id != request.device_id
                || task.action.canonical() != request.action.canonical()
            {
                return Err(Refusal::Conflict);
            }
            if publish {
                task.publish = true;
                let changes = match task.answer.state.is_final() {
                    true => task_store.result(&self.gateway, &request.device_id, &task.answer),
                    false => task_store.update(task),
                };
                self.journal.force_append(Vec::new(), changes);
                drop(self.journal.sync());
            }
            tracing::info!(cmdId = cmd_id, "repeated, and not run again");
            Ok(())
        };
        match (open.get(cmd_id), stored) {
            (Some(open), _) => answer(&mut open.task.lock()).map(|()| Some(open.ticket())),
            (None, Some(mut task)) => {
                answer(&mut task).map(|()| Some(Ticket::settled(task.answer)))
            }
            (None, None) => Ok(None),
        }
    }

    pub(super) fn resume(self: &Arc<Self>, mut task: Task, state_loss: Option<&String>) {
        if task.state_loss.as_ref() != state_loss && task.action.verb().changes_device() {
            task.answer.state = CommandState::Running;
        }
        let (plan, cmd_id) = (self.plan_again(&task), task.answer.cmd_id.clone());
        let (awaits_clock, task_state) =
            (matches!(plan, Err(Ending::AwaitsClock(_))), &mut *self.task_state.lock());
        task_runner::begin(self, task_state, task, plan);
        if awaits_clock {
            if task_state.awaiting_clock.is_empty() {
                self.runners.spawn(self.clone().replan_at_sync());
            }
            task_state.awaiting_clock.push(task_state.open[&cmd_id].clone());
        }
    }

    async fn replan_at_sync(self: Arc<Self>) {
        while !self.clock.now().synced {
            if timeout(CLOCK_CHECK, self.stopping.cancelled()).await.is_ok() {
                return;
            }
        }
        let awaiting = std::mem::take(&mut self.task_state.lock().awaiting_clock);
        for open in awaiting {
            let task = open.task.lock();
            if !task.answer.state.is_final() {
                open.replan(self.plan_again(&task));
            }
        }
    }

    /// After a reload. Commands for a terminal that was replaced are validated again, and keep their order.
    pub fn retarget(&self, terminals: &[Arc<Terminal>]) {
        let before = std::mem::replace(&mut *self.targets.lock(), super::targets(terminals));
        let mut open = Vec::from_iter(self.task_state.lock().open.values().cloned());
        open.sort_by_key(|open| open.task.lock().number);
        for open in open {
            let task = open.task.lock();
            let (old, new) =
                (before.get(&task.answer.device_id), self.target(&task.answer.device_id));
            let is_same =
                old.zip(new.ok()).is_some_and(|(a, b)| Arc::ptr_eq(&a.terminal, &b.terminal));
            if !is_same && !task.answer.state.is_final() {
                open.replan(self.plan_again(&task));
            }
        }
    }

    fn plan_again(&self, task: &Task) -> Result<Plan, Ending> {
        if task.answer.state == CommandState::Running {
            return Err(Ending::InDoubt);
        }
        let now = self.clock.moment();
        let age = task.accepted.age(&now);
        let may_be_stale = age.is_none() && task.action.verb().changes_device();
        let age = age.unwrap_or_else(|| task.accepted.least_age(&now));
        // The configuration may have changed.
        let target = &self.target(&task.answer.device_id).map_err(Ending::Refused)?;
        if task.source.is_some() && task.source != target.device().origin.source {
            let cause = text!(
                "the device's link or address has changed since it was accepted",
                "任务受理后，设备的链路或地址已被修改"
            );
            return Err(Ending::Refused(Refusal::Invalid(cause)));
        }
        let steps = steps(target, &task.action).map_err(Ending::Refused)?;
        let life = Duration::from_millis(task.life_ms).saturating_sub(age);
        match target.terminal.sleeper {
            // Only its mailbox knows whether it has left, and its receipt may be waiting.
            Some(_) => Ok(Plan { may_be_stale, ..join(task, target, steps, life) }),
            None if may_be_stale && task.is_held && task.accepted.synced && !now.synced => {
                Err(Ending::AwaitsClock(life))
            }
            None if may_be_stale => Err(Ending::AgeUnknown),
            None => plan(task, target, steps, life),
        }
    }
}

fn steps(target: &Target, action: &Action) -> Result<Vec<Step>, Refusal> {
    let (capabilities, mut steps) = (&target.terminal.capabilities, action.steps());
    if steps.is_empty() {
        steps = capabilities.usual_items(target.index).into_iter().map(Step::Read).collect();
    }
    if steps.len() > MAX_ITEMS {
        return Err(Refusal::Invalid(text!(
            "the device has more than {MAX_ITEMS} items, so `items` must choose",
            "设备的数据项超过 {MAX_ITEMS} 个，须用 `items` 指定"
        )));
    }
    for step in &steps {
        if let Step::Refetch(from_ts) = step {
            check_refetch(target, *from_ts)?;
        }
        let Step::Change(change) = step else { continue };
        capabilities
            .validate(target.index, change)
            .map_err(|invalid| Refusal::InvalidStep(step.item().to_owned(), invalid))?;
    }
    Ok(steps)
}

fn check_refetch(target: &Target, from_ts: i64) -> Result<(), Refusal> {
    let age_ms = metergate_support::clock::unix_ms().saturating_sub(from_ts);
    if !target.device().can_refetch() {
        Err(Refusal::InvalidStep("history".to_owned(), InvalidStep::Unsupported))
    } else if !(0..=MAX_REFETCH_DAYS * 86_400_000).contains(&age_ms) {
        Err(Refusal::Invalid(text!(
            "a refetch must begin within the last {MAX_REFETCH_DAYS} days",
            "补抄的起始时间须在最近 {MAX_REFETCH_DAYS} 天之内"
        )))
    } else {
        Ok(())
    }
}

fn life_left(request: &Request, target: &Target, now: &Moment) -> Result<Duration, Refusal> {
    let life = request.life(target.terminal.sleeper.is_some());
    let needs_the_time = request.action.verb().policy().needs_synced_clock
        || (request.changes_device() && request.expires_at.is_some());
    match request.expires_at {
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

fn has_place(task_state: &TaskState, target: &Target, admission: Admission) -> Result<(), Refusal> {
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

fn plan(task: &Task, target: &Target, steps: Vec<Step>, life: Duration) -> Result<Plan, Ending> {
    if life.is_zero() { Err(Ending::Expired) } else { Ok(join(task, target, steps, life)) }
}

fn join(task: &Task, target: &Target, steps: Vec<Step>, life: Duration) -> Plan {
    let admission =
        Admission { is_change: task.action.verb().changes_device(), is_held: task.is_held };
    Plan {
        point: target.device().point.clone(),
        steps,
        place: target.terminal.queue.join(target.index, admission),
        expiry: Instant::now() + life,
        sleeper: target.terminal.sleeper.clone(),
        may_be_stale: false,
    }
}

fn new_id() -> anyhow::Result<String> {
    let mut bytes = [0; 10];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(bytes))
}
