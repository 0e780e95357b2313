//! Tasks on disk. Only the open ones are in memory as well. `docs/explanation/journal.md` lists the spaces.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use metergate_journal::{Journal, NoteChange, Notes, Space};
use metergate_support::Notice;
use metergate_support::clock::Moment;
use metergate_telemetry::{Action, Answer};
use metergate_text::{keeping_chinese, text};
use serde::{Deserialize, Serialize};

use super::bulk::Bulk;
use super::{Listing, Route, outbox};
use crate::settings::Gateway;

const TASKS: Space = "task";
const TALLY: Space = "task.tally";
// These three give an id for a number.
const IN_ORDER: Space = "task.order";
const BY_DEVICE: Space = "task.device";
const OPEN: Space = "task.open";
/// In the order in which they ended: those whose id we made, and those whose id the caller chose.
const ENDED: [Space; 2] = ["task.ended", "task.ended.named"];

const NAMED_RETENTION: Duration = Duration::from_hours(7 * 24);
/// A task's index rows and SQLite's own bytes, beyond those that grow with its ids.
const TASK_OVERHEAD: usize = 640;
const MAX_LISTING_BYTES: usize = 4 << 20;
/// Sorts after every number.
const END: &str = "g";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Task {
    pub(super) number: u64,
    /// Whether the caller chose the id, and so may repeat it.
    pub(super) named: bool,
    pub(super) route: Route,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) caller: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) by: Option<String>,
    #[serde(default)]
    pub(super) may_control: bool,
    /// With any password blanked.
    pub(super) action: Action,
    /// Then only `whole_action` can be sent, which a restart loses.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_secret: bool,
    #[serde(skip)]
    pub(super) whole_action: Option<Action>,
    /// Of a change, if its sender has said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) issued_ts: Option<i64>,
    /// For a part or a retry of a bulk command, the number of that command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rank: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) bulk: Option<Arc<Bulk>>,
    /// The device's link and address when it was accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) source: Option<String>,
    pub(super) accepted: Moment,
    pub(super) life_ms: u64,
    /// Whether it waits for its device to be online. A task that does not say may have been held.
    #[serde(default = "yes")]
    pub(super) is_held: bool,
    /// The latest loss of state when it was accepted. After another, it may have run unrecorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) state_loss: Option<String>,
    /// In time, so that it holds after a restart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_cancelled: bool,
    /// Whether its outcome goes to the result topic.
    pub(super) publish: bool,
    /// What it counts for in the tally.
    pub(super) bytes: u64,
    /// If `running`, its items are those that it has should the agent die now.
    pub(super) answer: Answer,
}

fn yes() -> bool {
    true
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ended {
    number: u64,
    cmd_id: String,
    device_id: String,
    bytes: u64,
    at: Moment,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    last_number: u64,
    bytes: u64,
}

impl Tally {
    /// For a new journal, and one whose tally a salvage has lost.
    fn recount(notes: &Notes) -> anyhow::Result<Self> {
        let mut tally = Self::default();
        for space in [IN_ORDER, ENDED[0], ENDED[1]] {
            notes.ascend(space, "", |key, text| {
                let number = u64::from_str_radix(&key, 16).unwrap_or_default();
                tally.last_number = tally.last_number.max(number);
                tally.bytes += serde_json::from_str(&text).map_or(0, |ended: Ended| ended.bytes);
                ControlFlow::Continue(())
            })?;
        }
        Ok(tally)
    }
}

pub(super) struct TaskStore {
    journal: Journal,
    notes: Notes,
    room: u64,
    tally: Tally,
    /// For each of `ENDED`. A removal can be seen on disk only after its commit.
    removed_through: [String; 2],
    /// No read is left among the named tasks up to this one.
    reads_removed_through: String,
}

impl TaskStore {
    /// With the tasks that have not ended, oldest first.
    pub(super) fn open(journal: Journal, room: u64) -> anyhow::Result<(Self, Vec<Task>)> {
        let notes = journal.notes();
        let tally = match notes.get(TALLY, "")? {
            Some(text) => serde_json::from_str(&text)
                .context(text!("the count of commands is damaged", "任务计数已损坏"))?,
            None => Tally::recount(&notes)?,
        };
        let (removed_through, reads_removed_through) = Default::default();
        let task_store =
            Self { journal, notes, room, tally, removed_through, reads_removed_through };
        let mut unfinished = Vec::new();
        task_store.notes.ascend(OPEN, "", |_, cmd_id| {
            match task_store.find(&cmd_id) {
                Ok(task) => unfinished.extend(task),
                Err(error) => Notice::new("task_unreadable", text!("the command {cmd_id} is not run", "任务 {cmd_id} 未执行").because(error), text!("Read the device's state, and send the command again if it is still wanted.", "请先抄读设备状态，如仍需要再重新下发。")).raise(),
            }
            ControlFlow::Continue(())
        })?;
        Ok((task_store, unfinished))
    }

    pub(super) fn find(&self, cmd_id: &str) -> anyhow::Result<Option<Task>> {
        let task = self.notes.get(TASKS, cmd_id)?.map(|text| serde_json::from_str(&text));
        task.transpose().context(text!("the command's record is damaged", "任务记录已损坏"))
    }

    pub(super) fn list(
        &self,
        device_id: Option<&str>,
        before: Option<&Task>,
        limit: usize,
    ) -> anyhow::Result<Listing> {
        let (space, prefix) =
            device_id.map_or((IN_ORDER, String::new()), |id| (BY_DEVICE, format!("{id}:")));
        let before = prefix.clone() + &before.map_or(END.to_owned(), |task| key(task.number));
        let (mut listing, mut bytes) = (Listing { commands: Vec::new(), more: false }, 0);
        self.notes.descend(space, &before, |key, cmd_id| {
            let is_listed = key.starts_with(&prefix);
            listing.more =
                is_listed && (listing.commands.len() >= limit || bytes >= MAX_LISTING_BYTES);
            if !is_listed || listing.more {
                return ControlFlow::Break(());
            }
            // A damaged record must not hide the others. Looking it up names the damage.
            if let Ok(Some(task)) = self.find(&cmd_id) {
                bytes += task.bytes as usize;
                listing.commands.push(task.answer);
            }
            ControlFlow::Continue(())
        })?;
        Ok(listing)
    }

    /// Removes ended tasks until there is room for another, and tells whether there is. Changes
    /// have a quarter more, which reads that are still open cannot take.
    pub(super) fn make_room(&mut self, now: &Moment, for_change: bool) -> anyhow::Result<bool> {
        while self.tally.bytes >= self.room {
            let Some((list, (position, ended))) = self.next_to_remove(now)? else {
                return Ok(for_change && self.tally.bytes - self.room < self.room / 4);
            };
            self.tally.bytes = self.tally.bytes.saturating_sub(ended.bytes);
            let mut changes = self.removals_of_parts(&ended);
            changes.extend([
                NoteChange::delete(TASKS, ended.cmd_id),
                NoteChange::delete(IN_ORDER, key(ended.number)),
                NoteChange::delete(BY_DEVICE, device_key(&ended.device_id, ended.number)),
                NoteChange::delete(ENDED[list], &position),
                self.save_tally(),
            ]);
            self.journal.force_append(Vec::new(), changes);
        }
        Ok(true)
    }

    /// They stay for as long as their bulk command does.
    fn removals_of_parts(&self, ended: &Ended) -> Vec<NoteChange> {
        let task = ended.device_id.is_empty().then(|| self.find(&ended.cmd_id).ok()?).flatten();
        let removals = |id: String| {
            let listed =
                self.find(&id).ok().flatten().map(|it| device_key(&it.answer.device_id, it.number));
            listed
                .map(|key| NoteChange::delete(BY_DEVICE, key))
                .into_iter()
                .chain([NoteChange::delete(TASKS, id)])
        };
        task.and_then(|it| it.bulk).iter().flat_map(|it| it.part_ids()).flat_map(removals).collect()
    }

    pub(super) fn room(&self) -> u64 {
        self.room
    }

    pub(super) fn last_number(&self) -> u64 {
        self.tally.last_number
    }

    pub(super) fn add(&mut self, task: &mut Task) -> Vec<NoteChange> {
        task.number = self.next_number();
        let mut changes = self.update(task);
        let (Answer { cmd_id, device_id, part_of, .. }, number) = (&task.answer, task.number);
        changes.push(NoteChange::put(OPEN, key(number), cmd_id));
        changes.extend(part_of.is_none().then(|| NoteChange::put(IN_ORDER, key(number), cmd_id)));
        changes.extend(
            task.bulk
                .is_none()
                .then(|| NoteChange::put(BY_DEVICE, device_key(device_id, number), cmd_id)),
        );
        changes
    }

    pub(super) fn update(&mut self, task: &mut Task) -> Vec<NoteChange> {
        let ids = task.answer.cmd_id.len() + task.answer.device_id.len();
        let stored = keeping_chinese(|| json(task));
        let bytes = (stored.len() + 5 * ids + TASK_OVERHEAD) as u64;
        self.tally.bytes = (self.tally.bytes + bytes).saturating_sub(task.bytes);
        task.bytes = bytes;
        let change = keeping_chinese(|| NoteChange::json(TASKS, &task.answer.cmd_id, task));
        vec![change, self.save_tally()]
    }

    pub(super) fn end(
        &mut self,
        task: &mut Task,
        at: Moment,
        bytes_of_parts: u64,
    ) -> Vec<NoteChange> {
        let position = key(self.next_number());
        let mut changes = self.update(task);
        let Answer { cmd_id, device_id, .. } = task.answer.clone();
        let ended = Ended {
            number: task.number,
            cmd_id,
            device_id,
            bytes: task.bytes + bytes_of_parts,
            at,
        };
        changes.push(NoteChange::delete(OPEN, key(task.number)));
        if task.answer.part_of.is_none() {
            changes.push(NoteChange::json(ENDED[usize::from(task.named)], position, &ended));
        }
        changes
    }

    /// Puts a message in the outbox of the result topic.
    pub(super) fn result(
        &mut self,
        gateway: &Gateway,
        device_id: &str,
        result: &impl Serialize,
    ) -> Vec<NoteChange> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Addressed<'a, T> {
            tenant_id: &'a str,
            gateway_id: &'a str,
            #[serde(flatten)]
            result: T,
        }
        let value =
            json(&Addressed { tenant_id: &gateway.tenant, gateway_id: &gateway.id, result });
        let message_key = format!("{}:{device_id}", gateway.tenant);
        vec![outbox::post_result(key(self.next_number()), &message_key, &value), self.save_tally()]
    }

    /// With its place in `ENDED`. A named read goes last: repeating one does no harm.
    fn next_to_remove(&mut self, now: &Moment) -> anyhow::Result<Option<(usize, (String, Ended))>> {
        let outlived = |(_, ended): &(String, Ended)| ended.at.least_age(now) > NAMED_RETENTION;
        for list in [1, 0] {
            let oldest = self.ended_after(list, &self.removed_through[list])?;
            if let Some(found) = oldest.filter(|it| list == 0 || outlived(it)) {
                self.removed_through[list].clone_from(&found.0);
                return Ok(Some((list, found)));
            }
        }
        while let Some(found) = self.ended_after(1, &self.reads_removed_through)? {
            self.reads_removed_through.clone_from(&found.0);
            let task = self.find(&found.1.cmd_id).ok().flatten();
            if task.is_some_and(|task| !task.action.changes_device()) {
                return Ok(Some((1, found)));
            }
        }
        Ok(None)
    }

    fn ended_after(&self, list: usize, after: &str) -> anyhow::Result<Option<(String, Ended)>> {
        let mut found = None;
        self.notes.ascend(ENDED[list], after, |position, _| {
            // Its removal may be queued.
            found = self.journal.note(ENDED[list], &position).map(|ended| (position, ended));
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(found)
    }

    fn next_number(&mut self) -> u64 {
        self.tally.last_number += 1;
        self.tally.last_number
    }

    fn save_tally(&self) -> NoteChange {
        NoteChange::json(TALLY, "", &self.tally)
    }
}

fn key(number: u64) -> String {
    format!("{number:016x}")
}

fn device_key(device_id: &str, number: u64) -> String {
    format!("{device_id}:{}", key(number))
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("these types have string keys and finite numbers")
}
