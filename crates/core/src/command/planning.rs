//! Gives an accepted command its place in a queue, and again after a restart or a reload.

use std::sync::Arc;
use std::time::Duration;

use metergate_telemetry::{CommandState, Step};
use metergate_text::text;
use tokio::time::{Instant, timeout};

use super::steps::steps;
use super::task_runner::{Ending, Plan, TaskRunner};
use super::task_store::Task;
use super::{CommandService, Refusal, Target};
use crate::terminal::{Admission, Terminal};

const CLOCK_CHECK: Duration = Duration::from_secs(1);

impl CommandService {
    pub(super) fn resume(self: &Arc<Self>, mut task: Task, state_loss: Option<&String>) {
        let may_have_run = task.state_loss.as_ref() != state_loss && task.action.changes_device();
        if may_have_run {
            task.answer.state = CommandState::Running;
        }
        let task_state = &mut *self.task_state.lock();
        if task.bulk.is_some() {
            TaskRunner::new(self, task_state, task).start_bulk();
            return;
        }
        let (plan, runner) = (self.plan_again(&task), TaskRunner::new(self, task_state, task));
        if matches!(plan, Err(Ending::AwaitsClock(_))) {
            if task_state.awaiting_clock.is_empty() {
                self.runners.spawn(self.clone().replan_at_sync());
            }
            task_state.awaiting_clock.push(runner.open.clone());
        }
        runner.start(plan);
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
            if !is_same && !task.answer.state.is_final() && task.bulk.is_none() {
                open.replan(self.plan_again(&task));
            }
        }
    }

    pub(super) fn plan_again(&self, task: &Task) -> Result<Plan, Ending> {
        if task.answer.state == CommandState::Running {
            return Err(Ending::InDoubt);
        }
        let now = self.clock.moment();
        let age = task.accepted.age(&now);
        let may_be_stale = age.is_none() && task.action.changes_device();
        let age = age.unwrap_or_else(|| task.accepted.least_age(&now));
        // The configuration may have changed.
        let target = &self.target(&task.answer.device_id).map_err(Ending::Refused)?;
        let steps = self.steps_again(task, target).map_err(Ending::Refused)?;
        let life = Duration::from_millis(task.life_ms).saturating_sub(age);
        match target.terminal.sleeper {
            // Only its mailbox knows whether it has left, and its receipt may be waiting.
            Some(_) if !task.action.is_dry_run() => {
                Ok(Plan { may_be_stale, ..join(task, target, steps, life) })
            }
            None if may_be_stale
                && task.is_held
                && !task.is_cancelled
                && task.accepted.synced
                && !now.synced =>
            {
                Err(Ending::AwaitsClock(life))
            }
            None if may_be_stale => Err(Ending::AgeUnknown),
            _ if task.is_cancelled => Err(Ending::Cancelled(Vec::new())),
            _ => plan(task, target, steps, life),
        }
    }

    fn steps_again(&self, task: &Task, target: &Target) -> Result<Vec<Step>, Refusal> {
        if task.source.is_some() && task.source != target.device().origin.source {
            return Err(Refusal::Invalid(text!(
                "the device's link or address has changed since it was accepted",
                "任务受理后，设备的链路或地址已被修改"
            )));
        } else if task.has_secret && task.whole_action.is_none() {
            return Err(Refusal::Invalid(text!(
                "the agent has restarted, and the password in its frame was not stored",
                "网关程序已重启，而报文中的密码不会保存"
            )));
        }
        steps(target, task.whole_action.as_ref().unwrap_or(&task.action), task.may_control)
    }
}

pub(super) fn plan(
    task: &Task,
    target: &Target,
    steps: Vec<Step>,
    life: Duration,
) -> Result<Plan, Ending> {
    if life.is_zero() {
        Err(Ending::Expired)
    } else if task.action.is_dry_run() {
        Err(Ending::DryRun(target.clone(), steps))
    } else {
        Ok(join(task, target, steps, life))
    }
}

fn join(task: &Task, target: &Target, steps: Vec<Step>, life: Duration) -> Plan {
    let admission = Admission { is_change: task.action.changes_device(), is_held: task.is_held };
    Plan {
        target: target.clone(),
        steps,
        place: target.terminal.queue.join(target.index, admission),
        expiry: Instant::now() + life,
        may_be_stale: false,
    }
}
