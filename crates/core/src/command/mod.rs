//! Commands, whichever route they came by: admission, durable tasks, results.
//!
//! The [`CommandService`] decides at once, without awaiting, so nothing comes between a check and what it
//! guards. Each accepted command then lives in a task of its own, see `task_runner.rs`.

mod admission;
mod bulk;
mod conclusion;
mod delivery;
mod ordering;
pub mod outbox;
mod passwords;
mod planning;
mod refusal;
mod request;
mod steps;
mod task_runner;
mod task_store;
#[cfg(test)]
mod tests;
mod text;
mod ticket;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metergate_journal::{Journal, NoteChange};
use metergate_support::clock::Clock;
use metergate_telemetry::{Answer, CommandState, Rights, Values};
use metergate_text::text;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::refusal::{Refusal, Refused};
pub use self::request::{Caller, DEFAULT_WAIT, MAX_COMMAND_BYTES, MAX_WAIT, Request, Route};
use self::task_runner::Open;
use self::task_store::{Task, TaskStore};
pub use self::text::amount;
pub use self::ticket::Ticket;
use crate::settings::{Device, Gateway};
use crate::terminal::{Edition, Terminal};

/// For the commit of the commands that a stop has cut short.
const LAST_COMMIT_GRACE: Duration = Duration::from_millis(500);

pub struct CommandService {
    gateway: Gateway,
    clock: Clock,
    journal: Journal,
    /// For bytes that go into a record.
    hide_secrets: fn(&mut [u8]),
    targets: Mutex<HashMap<String, Target>>,
    task_state: Mutex<TaskState>,
    runners: TaskTracker,
    /// No command is accepted or started.
    stopping: CancellationToken,
    /// Nor may one go on.
    interrupted: CancellationToken,
}

struct TaskState {
    task_store: TaskStore,
    /// By id, until their outcome is on disk.
    open: HashMap<String, Arc<Open>>,
    /// Held changes from before a reboot, oldest first, until a sync tells their age.
    awaiting_clock: Vec<Arc<Open>>,
}

impl TaskState {
    fn task(&self, cmd_id: &str) -> anyhow::Result<Option<Task>> {
        self.open
            .get(cmd_id)
            .map_or_else(|| self.task_store.find(cmd_id), |open| Ok(Some(open.task.lock().clone())))
    }

    fn ticket(&self, cmd_id: &str) -> anyhow::Result<Option<Ticket>> {
        match self.open.get(cmd_id) {
            Some(open) => Ok(Some(open.ticket())),
            None => Ok(self.task_store.find(cmd_id)?.map(|it| Ticket::settled(it.answer))),
        }
    }
}

#[derive(Clone)]
pub struct Target {
    pub terminal: Arc<Terminal>,
    pub index: usize,
}

impl Target {
    pub fn device(&self) -> &Device {
        &self.terminal.shadow.devices()[self.index]
    }

    /// As it was last read, if it has been.
    fn latest(&self, point: &str) -> Values {
        let latest =
            self.terminal.shadow.latest(self.index, Edition::default()).remove_entry(point);
        Values(Vec::from_iter(latest.map(|(name, it)| (name, it.value))))
    }
}

fn targets(terminals: &[Arc<Terminal>]) -> HashMap<String, Target> {
    let targets = terminals.iter().flat_map(|terminal| {
        (0..terminal.shadow.devices().len()).map(|index| {
            let target = Target { terminal: terminal.clone(), index };
            (target.device().id().to_owned(), target)
        })
    });
    targets.collect()
}

/// Newest first.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub commands: Vec<Answer>,
    /// Whether there are older ones.
    pub more: bool,
}

impl CommandService {
    /// Takes up the commands that the last run left open. `room` is for tasks, in bytes.
    pub fn open(
        gateway: &Gateway,
        journal: &Journal,
        room: u64,
        terminals: &[Arc<Terminal>],
        hide_secrets: fn(&mut [u8]),
    ) -> anyhow::Result<Arc<Self>> {
        let (task_store, unfinished) = TaskStore::open(journal.clone(), room)?;
        let state_loss = journal.state_loss()?.map(|loss| loss.id);
        let command_service = Arc::new(Self {
            gateway: gateway.clone(),
            clock: Clock { trusted: gateway.trust_clock },
            journal: journal.clone(),
            hide_secrets,
            targets: targets(terminals).into(),
            task_state: Mutex::new(TaskState {
                task_store,
                open: HashMap::new(),
                awaiting_clock: Vec::new(),
            }),
            runners: TaskTracker::new(),
            stopping: CancellationToken::new(),
            interrupted: CancellationToken::new(),
        });
        unfinished.into_iter().for_each(|task| command_service.resume(task, state_loss.as_ref()));
        Ok(command_service)
    }

    pub fn gateway(&self) -> &Gateway {
        &self.gateway
    }

    pub fn target(&self, device_id: &str) -> Result<Target, Refusal> {
        self.targets.lock().get(device_id).cloned().ok_or(Refusal::UnknownDevice)
    }

    pub fn find(&self, cmd_id: &str) -> Result<Ticket, Refusal> {
        self.task_state.lock().ticket(cmd_id)?.ok_or(Refusal::UnknownCommand)
    }

    pub fn list(
        &self,
        device_id: Option<&str>,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Listing, Refusal> {
        let task_state = self.task_state.lock();
        let before =
            before.map(|id| task_state.task_store.find(id)?.ok_or(Refusal::UnknownCommand));
        let mut listing =
            task_state.task_store.list(device_id, before.transpose()?.as_ref(), limit)?;
        for answer in &mut listing.commands {
            if let Some(now) = task_state.open.get(&answer.cmd_id).and_then(|open| open.shown()) {
                *answer = now;
            }
        }
        Ok(listing)
    }

    /// A read can be cancelled at any time, and a change only until it starts.
    pub async fn cancel(&self, cmd_id: &str, caller: &Caller) -> Result<Answer, Refusal> {
        let task = self.task_state.lock().task(cmd_id)?.ok_or(Refusal::UnknownCommand)?;
        admission::check_rights(caller, task.action.needed_rights().max(Rights::Write))?;
        let ticket = self.find(cmd_id)?;
        if !self.cancel_if_open(cmd_id, caller.rights) {
            return Err(Refusal::NotCancellable);
        }
        if task.bulk.is_some() && self.journal.sync().await.is_err() {
            return Err(Refusal::Journal(self.journal.refusal().unwrap_or_default()));
        }
        match ticket.wait(DEFAULT_WAIT).await? {
            // Its results tell for which devices that came in time.
            answer if task.bulk.is_some() && !task.answer.state.is_final() => Ok(answer),
            answer if answer.state == CommandState::Cancelled => Ok(answer),
            answer if answer.state.is_final() => Err(Refusal::NotCancellable),
            _ if self.is_stopping() => Err(Refusal::Stopping),
            _ => Err(Refusal::Journal(text!("its commit is overdue", "提交超时"))),
        }
    }

    /// False if it is too late for that, or takes more than these rights.
    pub fn cancel_if_open(&self, cmd_id: &str, rights: Rights) -> bool {
        let task_state = &mut *self.task_state.lock();
        let Some(open) = task_state.open.get(cmd_id).cloned() else { return true };
        let (needed, bulk) = {
            let task = open.task.lock();
            (task.action.needed_rights(), task.bulk.clone())
        };
        if rights < needed || !self.cancel_durably(task_state, &open) {
            return false;
        }
        for id in bulk.iter().flat_map(|it| it.part_ids()) {
            if let Some(part) = task_state.open.get(&id).cloned() {
                self.cancel_durably(task_state, &part);
            }
        }
        true
    }

    fn cancel_durably(&self, task_state: &mut TaskState, open: &Open) -> bool {
        let is_in_time = open.cancel();
        let mut task = open.task.lock();
        if is_in_time && !task.is_cancelled && !task.answer.state.is_final() {
            task.is_cancelled = true;
            self.journal.force_append(Vec::new(), task_state.task_store.update(&mut task));
        }
        is_in_time
    }

    /// Queues a message for the result topic, in one commit with `changes`.
    pub fn publish(&self, device_id: &str, result: &impl Serialize, mut changes: Vec<NoteChange>) {
        changes.extend(self.task_state.lock().task_store.result(&self.gateway, device_id, result));
        self.journal.force_append(Vec::new(), changes);
        drop(self.journal.sync());
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Queued commands stay on disk, running ones get `grace`, and every caller is woken.
    pub async fn stop(&self, grace: Duration) {
        self.stopping.cancel();
        self.runners.close();
        if timeout(grace, self.runners.wait()).await.is_err() {
            self.interrupted.cancel();
            let _ = timeout(LAST_COMMIT_GRACE, self.runners.wait()).await;
        }
        self.task_state.lock().open.values().for_each(|open| open.release_callers());
    }
}
