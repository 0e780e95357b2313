//! Remembers a refused password, since a meter locks after a few in a row.

use metergate_journal::{NoteChange, Space};
use metergate_telemetry::Change;

use super::Target;
use super::task_runner::TaskRunner;
use crate::terminal::{Fault, PointValues};

/// The number of the latest task at the refusal. Those up to it were sent by callers who did not know yet.
const SPACE: Space = "password.refused";

/// The mark is enough to notice that a password has been corrected, and too little to find it from.
fn key(target: &Target, change: &Change) -> Option<String> {
    let mark = target.terminal.capabilities.password_mark(target.index, change)?;
    Some(format!("{}:{mark}", target.device().id()))
}

impl TaskRunner {
    /// Only a new command to this one device tries a refused password again.
    pub(super) fn would_repeat_a_refusal(&self, target: &Target, change: &Change) -> bool {
        let refused =
            key(target, change).and_then(|it| self.command_service.journal.note(SPACE, &it));
        let task = self.open.task.lock();
        refused.is_some_and(|last_number: u64| {
            task.answer.part_of.is_some() || task.number <= last_number
        })
    }

    pub(super) fn note_password(
        &self,
        target: &Target,
        change: &Change,
        result: &Result<PointValues, Fault>,
    ) {
        let (service, Some(key)) = (&self.command_service, key(target, change)) else { return };
        let note = match result {
            Err(fault) if fault.is_password_refused() => {
                NoteChange::json(SPACE, &key, &service.task_state.lock().task_store.last_number())
            }
            Err(fault) if !fault.was_accepted() => return,
            _ => NoteChange::delete(SPACE, &key),
        };
        service.journal.force_append(Vec::new(), vec![note]);
    }
}
