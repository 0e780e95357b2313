//! An accepted command, from its commit to its one final state.
//!
//! Before a change is sent, the outcome that it has if the agent dies is committed. So whatever
//! may have left the gateway is found `running` after a restart, and is never sent again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use metergate_journal::Entry;
use metergate_telemetry::{
    Answer, Body, CommandState, Event, ItemResult, Origin, Step, Values, Verb,
};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::task_store::{Task, json};
use super::text::{self, ResultFormatter};
use super::ticket::Shown;
use super::{CommandService, Refusal, Route, TaskState, Ticket};
use crate::settings::MeteringPoint;
use crate::terminal::{Fault, PointValues, QueueSlot, Sleeper, Work};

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
    pub(super) point: Arc<MeteringPoint>,
    pub(super) steps: Vec<Step>,
    pub(super) place: QueueSlot,
    pub(super) expiry: Instant,
    pub(super) sleeper: Option<Arc<dyn Sleeper>>,
    /// Its age is not known, so nothing more of it may be sent.
    pub(super) may_be_stale: bool,
}

pub(super) enum Ending {
    Ran {
        items: Vec<ItemResult>,
        in_doubt: bool,
    },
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
        let is_changing =
            |answer: Answer| answer.action.changes_device() && answer.state != CommandState::Queued;
        let is_too_late = self.shown().is_some_and(is_changing);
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

    pub(super) fn show(&self, state: CommandState, items: Vec<ItemResult>) {
        let answer = Some(Answer { state, items, ..self.task.lock().answer.clone() });
        self.shown.send_replace(Shown { answer, settled: state.is_final() });
    }
}

pub(super) fn begin(
    command_service: &Arc<CommandService>,
    task_state: &mut TaskState,
    task: Task,
    plan: Result<Plan, Ending>,
) -> Ticket {
    let Answer { cmd_id, device_id, action, .. } = task.answer.clone();
    // At this level, so that the id is on the line whatever --log says.
    let span = tracing::error_span!("command", cmdId = %cmd_id);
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
    let ticket = open.ticket();
    command_service.runners.spawn(
        TaskRunner { command_service: command_service.clone(), open }.live(plan).instrument(span),
    );
    ticket
}

pub(super) struct TaskRunner {
    pub(super) command_service: Arc<CommandService>,
    pub(super) open: Arc<Open>,
}

impl TaskRunner {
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
            None => {
                tracing::info!("kept for the next start");
                self.open.release_callers();
            }
        }
    }

    /// `None` if the agent stops, or its terminal is replaced, before its turn.
    async fn attempt(&self, mut plan: Plan) -> Option<Ending> {
        if self.command_service.journal.sync().await.is_err() {
            return Some(Ending::Refused(Refusal::Journal(
                self.command_service.journal.refusal().unwrap_or_default(),
            )));
        }
        if let Some(sleeper) = plan.sleeper.take() {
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
        let formatter =
            ResultFormatter { gateway, point: &plan.point, clock_is_synced: clock.now().synced };
        let changes_device = self.open.task.lock().answer.action.changes_device();
        let mut results: Vec<Result<PointValues, Fault>> = Vec::new();
        for step in &plan.steps {
            self.open.show(CommandState::Running, formatter.items(&plan.steps, &results));
            // Once it has begun to change the device, a write of several points is not cut in half.
            let has_begun =
                results.iter().any(|it| it.as_ref().err().is_none_or(Fault::may_have_been_applied));
            let deadline = (changes_device && !has_begun).then_some(plan.expiry);
            let result = if interrupted.is_cancelled() {
                Err(Fault::NotRun)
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
            results.push(result);
        }
        let mut faults = results.iter().filter_map(|result| result.as_ref().err());
        let in_doubt = changes_device && faults.any(Fault::may_have_been_applied);
        Ending::Ran { items: formatter.items(&plan.steps, &results), in_doubt }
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

    async fn end(&self, ending: Ending) {
        let CommandService { gateway, journal, task_state, clock, .. } = &*self.command_service;
        let answer = {
            let (mut task_state, mut task) = (task_state.lock(), self.open.task.lock());
            let now = clock.moment();
            let was_sent = task.answer.state == CommandState::Sent;
            self.conclude(&mut task.answer, ending);
            task.answer.finished_ts = Some(now.unix_ms);
            let mut changes = task_state.task_store.end(&mut task, now);
            if task.publish {
                changes.extend(task_state.task_store.result(
                    gateway,
                    &task.answer.device_id,
                    &task.answer,
                ));
            }
            journal.force_append(self.event(&task, was_sent).into_iter().collect(), changes);
            task.answer.clone()
        };
        let errors =
            answer.items.iter().filter_map(|item| item.error.as_ref()).chain(&answer.error);
        tracing::info!(errors = ?Vec::from_iter(errors), "ended: {:?}", answer.state);
        let mut committed = journal.sync().await.is_ok();
        // Until then only memory knows the outcome, and a restart could still run the command.
        let says_unchanged = answer.action.changes_device()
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

    fn conclude(&self, answer: &mut Answer, ending: Ending) {
        let language = self.command_service.gateway.language;
        // A sleeper's downlink that is just leaving is shown so before its task says it.
        let states = [Some(answer.state), self.open.shown().map(|shown| shown.state)];
        let has_begun = states.into_iter().flatten().any(|state| state != CommandState::Queued);
        let was_sending = has_begun && answer.action.changes_device();
        (answer.error, answer.message) = text::ending(&ending, language).unzip();
        answer.state = match ending {
            Ending::Ran { items, in_doubt } => {
                answer.items = items;
                match answer.items.iter().filter(|item| item.ok).count() {
                    _ if in_doubt => CommandState::Unknown,
                    0 => CommandState::Failed,
                    good if good < answer.items.len() => CommandState::Partial,
                    _ => CommandState::Succeeded,
                }
            }
            Ending::Cancelled(items) => {
                answer.items = items;
                CommandState::Cancelled
            }
            Ending::Expired | Ending::AgeUnknown | Ending::AwaitsClock(_) => CommandState::Expired,
            Ending::InDoubt | Ending::Refused(_) | Ending::Panicked if was_sending => {
                CommandState::Unknown
            }
            Ending::InDoubt | Ending::Refused(_) | Ending::Panicked => CommandState::Failed,
        };
    }

    /// The record that a change, or a read that a sleeper left unanswered, leaves on the topic.
    fn event(&self, task: &Task, was_sent: bool) -> Option<Entry> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Detail<'a> {
            cmd_id: &'a str,
            route: Route,
            action: Verb,
            values: Values,
            state: CommandState,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: Option<&'a String>,
            items: &'a [ItemResult],
        }
        let Answer { cmd_id, device_id, action, state, items, error, .. } = &task.answer;
        let is_unanswered = was_sent && *state != CommandState::Succeeded;
        if !action.changes_device() && !is_unanswered {
            return None;
        }
        let values = task.action.recorded_values(items, self.command_service.hide_secrets);
        let detail = Detail {
            cmd_id,
            route: task.route,
            action: *action,
            values,
            state: *state,
            error: error.as_ref(),
            items,
        };
        let origin = match self.command_service.target(device_id) {
            Ok(target) => target.device().origin.clone(),
            Err(_) => Arc::new(Origin { device_id: device_id.clone(), ..Origin::default() }),
        };
        let event = Event { name: "command".to_owned(), detail: json(&detail) };
        Some(Entry::new(origin, self.command_service.clock.now(), None, &Body::Event(event)))
    }
}
