//! A command to a sleeper: it waits in the mailbox, and only the device's own receipt ends it well.

use crate::terminal::Effect;
use std::time::Duration;

use metergate_telemetry::{Change, CommandState, Downlink, ItemResult, Step};
use tokio::time::{Instant, sleep_until};

use super::task_runner::{Ending, Plan, TaskRunner};
use super::text::{ResultFormatter, leaves_doubt};
use crate::terminal::{DownlinkState, Fault, PointValue, PointValues, Sleeper, Stage};

/// A radio can refuse a downlink until its second receive window.
const RADIO_DOUBT: Duration = Duration::from_secs(3);

enum Outcome {
    Done(Result<(), Fault>),
    /// Nothing of this downlink has left.
    Unsent(Ending),
    Stopping,
}

impl TaskRunner {
    /// `None` if the agent stops, or a reload replaces the link, first.
    pub(super) async fn deliver(&self, mut plan: Plan, sleeper: &dyn Sleeper) -> Option<Ending> {
        let (point, command_service) = (plan.target.device().point.clone(), &self.command_service);
        let formatter = ResultFormatter {
            gateway: &command_service.gateway,
            point: &point,
            clock_is_synced: false,
        };
        let answer = self.open.task.lock().answer.clone();
        let (mut items, is_read) = (answer.items, plan.steps[0].change().is_none());
        let recall = |steps: &[Step], asked: Result<(), Fault>| {
            let recall = |step: &Step| asked.clone().and_then(|()| sleeper.recall(step.item()));
            let items = formatter.items(steps, &steps.iter().map(recall).collect::<Vec<_>>());
            Some(Ending::Ran { items, failures: Effect::Nothing })
        };
        if is_read && sleeper.letter(&plan.steps[0]).is_none() {
            return recall(&plan.steps, Ok(()));
        }
        let has_begun = !items.is_empty() || sleeper.mailbox().holds(&self.letter_id(0));
        if !has_begun && answer.state == CommandState::Sent {
            return Some(Ending::InDoubt);
        } else if !has_begun && let Err(ending) = self.await_turn(&mut plan).await {
            return ending;
        }
        while let Some(step) = plan.steps.get(items.len()) {
            let Some(letter) = sleeper.letter(step) else { return Some(Ending::Panicked) };
            let result = match self.follow(sleeper, letter, &plan, &items).await {
                Outcome::Stopping => return None,
                Outcome::Unsent(ending) if items.is_empty() => return Some(ending),
                Outcome::Unsent(_) => Err(Fault::NotRun),
                Outcome::Done(asked) if is_read => return recall(&plan.steps, asked),
                Outcome::Done(result) => result,
            };
            let results = [result.map(|()| delivered(sleeper, step))];
            items.extend(formatter.items(std::slice::from_ref(step), &results));
            // The next downlink takes this one's place in the mailbox, so the task must know first.
            self.save(CommandState::Sent, items.clone());
        }
        let failures =
            if items.iter().any(leaves_doubt) { Effect::Unknown } else { Effect::Nothing };
        Some(Ending::Ran { items, failures })
    }

    async fn follow(
        &self,
        sleeper: &dyn Sleeper,
        letter: Downlink,
        plan: &Plan,
        done: &[ItemResult],
    ) -> Outcome {
        let is_read = matches!(plan.steps[0], Step::Read(_));
        let wants_receipt = letter.is_confirmed;
        let last_send = if plan.may_be_stale { Instant::now() } else { plan.expiry };
        let mut posted = sleeper.mailbox().post(&self.letter_id(done.len()), letter, last_send);
        let (posted_at, mut aired_at) = (Instant::now(), None);
        loop {
            let slot = posted.slot();
            let has_aired = slot.stage >= Stage::OnAir && slot.stage != Stage::Refused;
            aired_at =
                (has_aired || slot.may_have_arrived).then(|| aired_at.unwrap_or_else(Instant::now));
            // A network tells a receipt and the report that carried it in either order.
            let asked = if slot.stage == Stage::Received { Some(posted_at) } else { aired_at };
            let is_settled_at =
                aired_at.filter(|_| !wants_receipt && has_aired).map(|it| it + RADIO_DOUBT);
            match slot.stage {
                _ if is_read && asked.is_some_and(|it| sleeper.reported() > Some(it)) => {
                    return Outcome::Done(Ok(()));
                }
                Stage::Waiting if plan.may_be_stale => return end_of(&slot, Ending::AgeUnknown),
                Stage::Refused if !slot.may_have_arrived => {
                    return Outcome::Done(Err(Fault::Undeliverable(slot.detail)));
                }
                Stage::Refused | Stage::Unconfirmed => {
                    return Outcome::Done(Err(Fault::NoReceipt(slot.detail)));
                }
                _ if is_read => {}
                Stage::Received => return Outcome::Done(Ok(())),
                Stage::Untraceable => return Outcome::Done(Err(Fault::Untraceable)),
                Stage::Sent if !wants_receipt => return Outcome::Done(Err(Fault::NoReceiptAsked)),
                _ => {}
            }
            self.tell(&slot, done).await;
            let can_cancel = is_read || (done.is_empty() && !slot.has_left());
            tokio::select! {
                biased;
                () = posted.changed() => {}
                () = self.open.cancelled.cancelled(), if can_cancel => {
                    return Outcome::Unsent(Ending::Cancelled(Vec::new()));
                }
                () = sleep_until(is_settled_at.unwrap_or(plan.expiry)), if is_settled_at.is_some() => {
                    return Outcome::Done(Err(Fault::NoReceiptAsked));
                }
                () = sleep_until(plan.expiry) => return end_of(&slot, Ending::Expired),
                () = self.command_service.stopping.cancelled() => return Outcome::Stopping,
                () = self.open.replanned.notified() => return Outcome::Stopping,
            }
        }
    }

    async fn tell(&self, slot: &DownlinkState, done: &[ItemResult]) {
        let state = match slot.stage {
            _ if slot.may_have_arrived || !done.is_empty() => CommandState::Sent,
            Stage::Waiting => CommandState::Queued,
            Stage::Leaving => CommandState::Running,
            _ => CommandState::Sent,
        };
        // On disk, `running` would mean that the outcome can no longer be learnt.
        if state != CommandState::Running && state != self.open.task.lock().answer.state {
            self.open.show(CommandState::Running, done.to_vec());
            self.save(state, done.to_vec());
            // If it fails, the mailbox still knows.
            let _ = self.command_service.journal.sync().await;
        }
        self.open.show(state, done.to_vec());
    }

    /// Unique even after a wipe, since the network may still hold an earlier one.
    fn letter_id(&self, step: usize) -> String {
        let task = self.open.task.lock();
        format!("{}-{}-{step}", task.answer.accepted_ts, task.number)
    }
}

fn end_of(slot: &DownlinkState, unsent: Ending) -> Outcome {
    match slot.stage {
        _ if !slot.has_left() && slot.detail.is_empty() => Outcome::Unsent(unsent),
        _ if !slot.has_left() => Outcome::Done(Err(Fault::LinkDown(slot.detail.clone()))),
        Stage::Received | Stage::Untraceable => Outcome::Done(Err(Fault::NoReport)),
        _ => Outcome::Done(Err(Fault::NoReceipt(slot.detail.clone()))),
    }
}

fn delivered(sleeper: &dyn Sleeper, step: &Step) -> PointValues {
    let Step::Change(Change::Write(name, value)) = step else { return PointValues::default() };
    let point =
        PointValue { unit: sleeper.unit(name), ..PointValue::new(name, Some(value.clone())) };
    PointValues { points: vec![point], ..PointValues::default() }
}
