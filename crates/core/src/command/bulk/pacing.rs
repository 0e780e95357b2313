//! Starts a bulk command's parts a few at a time on each line, so that none expires in a queue.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use metergate_telemetry::{Answer, CommandState, Progress, Rights};
use metergate_text::Text;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::Bulk;
use crate::command::admission::has_place;
use crate::command::ordering::Ordering;
use crate::command::task_runner::{Ending, Plan, TaskRunner};
use crate::command::task_store::Task;
use crate::command::{Refusal, Target, Ticket};
use crate::terminal::{Admission, Reach};

/// More than one, since a relay takes seconds to move, in which the line is free.
const AT_ONCE_ON_A_LINE: usize = 4;
const AT_ONCE_IN_ALL: usize = 256;
/// After this a part no longer keeps the next one waiting: its device may have gone offline.
const LONGEST_TURN: Duration = Duration::from_mins(2);
const FULL_QUEUE_PAUSE: Duration = Duration::from_secs(1);

/// What the parts of one command share while they run.
struct Pace {
    bulk: Arc<Bulk>,
    in_all: Semaphore,
    progress: Mutex<Progress>,
}

impl TaskRunner {
    pub(in crate::command) fn start_bulk(self) -> Ticket {
        if self.open.task.lock().is_cancelled {
            self.open.cancelled.cancel();
        }
        let (ticket, span, runners) =
            (self.open.ticket(), self.span.clone(), self.command_service.runners.clone());
        runners.spawn(self.run_parts().instrument(span));
        ticket
    }

    async fn run_parts(self) {
        let service = &self.command_service;
        let Some(bulk) = self.open.task.lock().bulk.clone() else { return };
        // If it fails, so does each part, and says why.
        let _ = service.journal.sync().await;
        let progress = Progress { total: bulk.members.len(), ..Progress::default() };
        self.open.show_progress(progress);

        let targets = Vec::from_iter(bulk.members.iter().map(|it| service.target(&it.id).ok()));
        let lines = HashMap::<_, _>::from_iter(
            targets.iter().map(|it| (line(it.as_ref()), Semaphore::new(AT_ONCE_ON_A_LINE))),
        );
        // One each, so that a single command never waits behind several that are read back for long.
        let terminals = HashMap::<_, _>::from_iter(
            targets.iter().map(|it| (terminal(it.as_ref()), Semaphore::new(1))),
        );
        let pace = Pace { bulk, in_all: Semaphore::new(AT_ONCE_IN_ALL), progress: progress.into() };
        let parts = stream::iter(0..targets.len()).for_each_concurrent(None, |index| {
            let target = targets[index].as_ref();
            self.run_part(&pace, [&terminals[&terminal(target)], &lines[&line(target)]], index)
        });
        parts.await;

        let progress = *pace.progress.lock();
        if progress.ended == progress.total {
            let results = service.task_state.lock().results(&self.open.task.lock());
            self.end(Ending::AllPartsEnded(CommandState::of_all(&results), progress)).await;
        } else {
            self.keep_for_next_start();
        }
    }

    async fn run_part(&self, pace: &Pace, [terminal, line]: [&Semaphore; 2], index: usize) {
        let (service, cancelled) = (&self.command_service, &self.open.cancelled);
        let turn = tokio::select! {
            biased;
            () = service.stopping.cancelled() => return,
            () = cancelled.cancelled() => None,
            turn = async { (terminal.acquire().await, line.acquire().await, pace.in_all.acquire().await) } => Some(turn),
        };
        let ticket = loop {
            match self.start_part(&pace.bulk, index) {
                Some(ticket) => break ticket,
                None if timeout(FULL_QUEUE_PAUSE, service.stopping.cancelled()).await.is_ok() => {
                    return;
                }
                None => {}
            }
        };
        let is_away = |it: Target| it.terminal.sleeper.is_some() || it.terminal.shadow.is_offline();
        let is_away = service.target(&pace.bulk.members[index].id).is_ok_and(is_away);
        let give_way = async {
            sleep(if is_away { Duration::ZERO } else { LONGEST_TURN }).await;
            drop(turn);
            std::future::pending().await
        };
        let cancel = async {
            cancelled.cancelled().await;
            service.cancel_if_open(&pace.bulk.part_id(index), Rights::Control);
            std::future::pending().await
        };
        let state = tokio::select! {
            state = pin!(ticket.last_state()) => state,
            never = give_way => never,
            never = cancel => never,
        };
        let mut progress = pace.progress.lock();
        progress.count(state);
        self.open.show_progress(*progress);
    }

    /// Or finds it, after a restart. `None` while its terminal's queue is full.
    fn start_part(&self, bulk: &Bulk, index: usize) -> Option<Ticket> {
        let service = &self.command_service;
        let (task_state, whole) = (&mut *service.task_state.lock(), self.open.task.lock());
        let (mut answer, member) = (bulk.first_answer(&whole.answer, index), &bulk.members[index]);
        match task_state.ticket(&answer.cmd_id) {
            Ok(Some(ticket)) => return Some(ticket),
            Ok(None) => {}
            Err(_) => {
                return Some(Ticket::settled(Answer { state: CommandState::Unknown, ..answer }));
            }
        }
        // The journal has been restored, so it may have run unrecorded.
        if whole.answer.state == CommandState::Running {
            answer.state = CommandState::Running;
        }
        let (rank, source) = (whole.rank.unwrap_or(whole.number), member.source.clone());
        let mut task =
            Task { answer, rank: Some(rank), source, bulk: None, bytes: 0, ..whole.clone() };

        let admission =
            Admission { is_change: task.action.changes_device(), is_held: task.is_held };
        let place = service.target(&member.id).and_then(|it| has_place(task_state, &it, admission));
        let is_overtaken =
            |it: &Plan| Ordering::of(&service.journal, &it.target, &it.steps).has_one_after(rank);
        let plan = match (service.plan_again(&task), place) {
            (Err(Ending::InDoubt), _) => Err(Ending::InDoubt),
            _ if self.open.cancelled.is_cancelled() => Err(Ending::Cancelled(Vec::new())),
            _ if member.is_superseded => Err(Ending::Refused(Refusal::Superseded)),
            (Err(Ending::AwaitsClock(life)), _) if !life.is_zero() => return None,
            (Err(Ending::AwaitsClock(_)), _) => Err(Ending::AgeUnknown),
            (Ok(plan), _) if admission.is_change && is_overtaken(&plan) => {
                Err(Ending::Refused(Refusal::Superseded))
            }
            (Ok(plan), _) if plan.may_be_stale => Err(Ending::AgeUnknown),
            (Ok(_), Err(Refusal::QueueFull(_))) => return None,
            (Ok(_), Err(refusal)) => Err(Ending::Refused(refusal)),
            (Ok(_), _) if member.is_offline => {
                Err(Ending::Refused(Refusal::Offline(Text::default())))
            }
            (plan, _) => plan,
        };
        service.journal.force_append(Vec::new(), task_state.task_store.add(&mut task));
        Some(TaskRunner::new(service, task_state, task).start(plan))
    }
}

fn terminal(target: Option<&Target>) -> Option<usize> {
    Some(Arc::as_ptr(&target?.terminal).addr())
}

/// What its exchanges compete for: a link, or a terminal's own connection.
fn line(target: Option<&Target>) -> Option<(&str, &str)> {
    let (device, shadow) = (target?.device(), &target?.terminal.shadow);
    Some((&device.link, if shadow.reach() == Reach::DialsIn { shadow.name() } else { "" }))
}
