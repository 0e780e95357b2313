//! An accepted command, from its commit to its one final state.
//!
//! Before a change is sent, the outcome that it has if the agent dies is committed. So whatever
//! may have left the gateway is found `running` after a restart, and is never sent again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use metergate_telemetry::{Answer, Change, CommandState, ItemResult, Progress, Step};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::task_store::Task;
use super::text::ResultFormatter;
use super::ticket::Shown;
use super::{CommandService, Refusal, Target, TaskState, Ticket};
use crate::terminal::{Effect, Fault, PointValues, QueueSlot, Work};

const COMMIT_RETRY: Duration = Duration::from_secs(1);

pub(super) struct Open {
    /// As it is on disk, or about to be.
    pub(super) task: Mutex<Task>,
    shown: watch::Sender<Shown>,
    pub(super) cancelled: CancellationToken,
    /// From a reload, in place of the one that it has.
    new_plan: Mutex<Option<Result<Plan, Ending>>>,
    pub(super) replanned: Notify,
}

pub(super) struct Plan {
    pub(super) target: Target,
    pub(super) steps: Vec<Step>,
    pub(super) place: QueueSlot,
    pub(super) expiry: Instant,
    /// Its age is not known, so nothing more of it may be sent.
    pub(super) may_be_stale: bool,
}

pub(super) enum Ending {
    Ran {
        items: Vec<ItemResult>,

        /// What the items that failed have done to the device.
        failures: Effect,
    },
    DryRun(Target, Vec<Step>),
    AllPartsEnded(CommandState, Progress),
    /// With the items that it had read.
    Cancelled(Vec<ItemResult>),
    Expired,
    /// The box has rebooted, and no clock can say for how long it was off.
    AgeUnknown,
    /// As `AgeUnknown`, unless the clock is synced within this time.
    AwaitsClock(Duration),
    /// As it was last committed.
    InDoubt,
    Refused(Refusal),
    Panicked,
}

impl Open {
    pub(super) fn ticket(&self) -> Ticket {
        Ticket(self.shown.subscribe())
    }

    pub(super) fn shown(&self) -> Option<Answer> {
        self.shown.borrow().answer.clone()
    }

    /// False if it is too late for that.
    pub(super) fn cancel(&self) -> bool {
        let task = self.task.lock();
        let has_begun = self.shown().is_some_and(|it| it.state != CommandState::Queued);
        let is_too_late = has_begun && task.bulk.is_none() && task.action.changes_device();
        if !is_too_late {
            self.cancelled.cancel();
        }
        !is_too_late
    }

    pub(super) fn replan(&self, plan: Result<Plan, Ending>) {
        *self.new_plan.lock() = Some(plan);
        self.replanned.notify_one();
    }

    pub(super) fn release_callers(&self) {
        self.shown.send_modify(|shown| shown.settled = true);
    }

    pub(super) fn show_progress(&self, progress: Progress) {
        let answer = Answer {
            state: CommandState::Running,
            progress: Some(progress),
            ..self.task.lock().answer.clone()
        };
        self.shown.send_replace(Shown { answer: Some(answer), settled: false });
    }

    pub(super) fn show(&self, state: CommandState, items: Vec<ItemResult>) {
        let answer = Some(Answer { state, items, ..self.task.lock().answer.clone() });
        self.shown.send_replace(Shown { answer, settled: state.is_final() });
    }
}

pub(super) struct TaskRunner {
    pub(super) command_service: Arc<CommandService>,
    pub(super) open: Arc<Open>,
    pub(super) span: Span,
}

impl TaskRunner {
    pub(super) fn new(
        command_service: &Arc<CommandService>,
        task_state: &mut TaskState,
        task: Task,
    ) -> Self {
        let Answer { cmd_id, device_id, action, .. } = task.answer.clone();
        // At this level, so that the id is on the line whatever --log says.
        let span = tracing::error_span!(parent: None, "command", cmdId = %cmd_id);
        span.in_scope(
            || tracing::info!(device = device_id, route = ?task.route, "{} taken", action.name()),
        );
        let open = Arc::new(Open {
            task: task.into(),
            shown: watch::Sender::default(),
            cancelled: CancellationToken::new(),
            new_plan: Mutex::default(),
            replanned: Notify::new(),
        });
        task_state.open.insert(cmd_id, open.clone());
        Self { command_service: command_service.clone(), open, span }
    }

    pub(super) fn start(self, plan: Result<Plan, Ending>) -> Ticket {
        let (ticket, span, runners) =
            (self.open.ticket(), self.span.clone(), self.command_service.runners.clone());
        runners.spawn(self.live(plan).instrument(span));
        ticket
    }

    async fn live(self, mut plan: Result<Plan, Ending>) {
        let ending = loop {
            let ending = match plan {
                Ok(plan) => AssertUnwindSafe(self.attempt(plan))
                    .catch_unwind()
                    .await
                    .unwrap_or(Some(Ending::Panicked)),
                Err(Ending::AwaitsClock(patience)) => self.await_clock(patience).await,
                Err(ending) => Some(ending),
            };
            match self.open.new_plan.lock().take() {
                Some(new) if ending.is_none() => plan = new,
                _ => break ending,
            }
        };
        match ending {
            Some(ending) => self.end(ending).await,
            None => self.keep_for_next_start(),
        }
    }

    pub(super) fn keep_for_next_start(&self) {
        tracing::info!("kept for the next start");
        self.open.release_callers();
    }

    /// `None` if the agent stops, or its terminal is replaced, before its turn.
    async fn attempt(&self, mut plan: Plan) -> Option<Ending> {
        if self.command_service.journal.sync().await.is_err() {
            return Some(Ending::Refused(Refusal::Journal(
                self.command_service.journal.refusal().unwrap_or_default(),
            )));
        }
        if let Some(sleeper) = plan.target.terminal.sleeper.clone() {
            return self.deliver(plan, &*sleeper).await;
        }
        match self.await_turn(&mut plan).await {
            Ok(()) => Some(self.run(&plan).await),
            Err(ending) => ending,
        }
    }

    pub(super) async fn await_turn(&self, plan: &mut Plan) -> Result<(), Option<Ending>> {
        self.open.show(CommandState::Queued, Vec::new());
        tokio::select! {
            biased;
            () = self.open.cancelled.cancelled() => Err(Some(Ending::Cancelled(Vec::new()))),
            () = sleep_until(plan.expiry) => Err(Some(Ending::Expired)),
            () = self.command_service.stopping.cancelled() => Err(None),
            () = self.open.replanned.notified() => Err(None),
            () = plan.place.called() => Ok(()),
        }
    }

    /// `None` if the agent stops, or the service has a new plan for it.
    async fn await_clock(&self, patience: Duration) -> Option<Ending> {
        self.open.show(CommandState::Queued, Vec::new());
        tokio::select! {
            biased;
            () = self.open.cancelled.cancelled() => Some(Ending::Cancelled(Vec::new())),
            () = sleep(patience) => Some(Ending::AgeUnknown),
            () = self.command_service.stopping.cancelled() => None,
            () = self.open.replanned.notified() => None,
        }
    }

    async fn run(&self, plan: &Plan) -> Ending {
        let CommandService { gateway, clock, interrupted, .. } = &*self.command_service;
        let formatter = ResultFormatter {
            gateway,
            point: &plan.target.device().point,
            clock_is_synced: clock.now().synced,
        };
        let changes_device = self.open.task.lock().action.changes_device();
        let mut results: Vec<Result<PointValues, Fault>> = Vec::new();
        for step in &plan.steps {
            self.open.show(CommandState::Running, formatter.items(&plan.steps, &results));
            // Once it has begun to change the device, a write of several points is not cut in half.
            let has_begun =
                results.iter().any(|it| it.as_ref().err().is_none_or(Fault::may_have_been_applied));
            let deadline = (changes_device && !has_begun).then_some(plan.expiry);
            let mut result = if interrupted.is_cancelled() {
                Err(Fault::NotRun)
            } else if step.change().is_some_and(|it| self.would_repeat_a_refusal(&plan.target, it))
            {
                Err(Fault::PasswordWithheld)
            } else if changes_device && !self.commit_doubt(&formatter, plan, &results).await {
                Err(Fault::JournalUnavailable)
            } else {
                tokio::select! {
                    biased;
                    () = self.open.cancelled.cancelled() => return Ending::Cancelled(formatter.items(&plan.steps, &results)),
                    result = plan.place.run(Work::of(step, deadline)) => result,
                    () = interrupted.cancelled() => Err(Fault::Interrupted),
                }
            };
            if results.is_empty() && matches!(result, Err(Fault::Expired)) {
                return Ending::Expired;
            }
            if let Some(change) = step.change() {
                self.note_password(&plan.target, change, &result);
                if let (Change::Write(point, _), Ok(written)) = (change, &mut result) {
                    written.before = plan.target.latest(point);
                }
            }
            results.push(result);
        }
        let effects = results.iter().filter_map(|result| result.as_ref().err()).map(Fault::effect);
        let failures = effects.filter(|_| changes_device).max().unwrap_or(Effect::Nothing);
        Ending::Ran { items: formatter.items(&plan.steps, &results), failures }
    }

    /// Commits the outcome that the command has if the agent dies during its next step.
    async fn commit_doubt(
        &self,
        formatter: &ResultFormatter<'_>,
        plan: &Plan,
        done: &[Result<PointValues, Fault>],
    ) -> bool {
        let mut results = [done, &[Err(Fault::Interrupted)]].concat();
        results.resize(plan.steps.len(), Err(Fault::NotRun));
        self.save(CommandState::Running, formatter.items(&plan.steps, &results));
        self.command_service.journal.sync().await.is_ok()
    }

    pub(super) fn save(&self, state: CommandState, items: Vec<ItemResult>) {
        let (mut task_state, mut task) =
            (self.command_service.task_state.lock(), self.open.task.lock());
        (task.answer.state, task.answer.items) = (state, items);
        self.command_service
            .journal
            .force_append(Vec::new(), task_state.task_store.update(&mut task));
    }

    pub(super) async fn end(&self, ending: Ending) {
        let CommandService { gateway, journal, task_state, clock, .. } = &*self.command_service;
        let (answer, changes_device) = {
            let (mut task_state, mut task) = (task_state.lock(), self.open.task.lock());
            let now = clock.moment();
            let was_sent = task.answer.state == CommandState::Sent;
            self.conclude(&mut task, ending);
            task.answer.finished_ts = Some(now.unix_ms);
            let bytes_of_parts = task_state.bytes_of_parts(&task);
            let mut changes = task_state.task_store.end(&mut task, now, bytes_of_parts);
            if task.publish {
                changes.extend(task_state.results_to_publish(gateway, &task, false));
            }
            journal.force_append(self.event(&task, was_sent).into_iter().collect(), changes);
            (task.answer.clone(), task.action.changes_device())
        };
        let errors =
            answer.items.iter().filter_map(|item| item.error.as_ref()).chain(&answer.error);
        tracing::info!(errors = ?Vec::from_iter(errors), "ended: {:?}", answer.state);
        let mut committed = journal.sync().await.is_ok();
        // Until then only memory knows the outcome, and a restart could still run the command.
        let says_unchanged = changes_device
            && matches!(
                answer.state,
                CommandState::Failed | CommandState::Expired | CommandState::Cancelled
            );
        if committed || !says_unchanged {
            self.open.show(answer.state, answer.items.clone());
        }
        while !committed && !self.command_service.is_stopping() {
            sleep(COMMIT_RETRY).await;
            committed = journal.sync().await.is_ok();
            if committed && says_unchanged {
                self.open.show(answer.state, answer.items.clone());
            }
        }
        if committed {
            task_state.lock().open.remove(&answer.cmd_id);
        }
    }
}
