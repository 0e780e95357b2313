//! Remembers a refused password, since a meter locks after a few in a row.

use metergate_journal::{NoteChange, Space};
use metergate_telemetry::Change;
use serde::{Deserialize, Serialize};

use super::Target;
use super::task_runner::TaskRunner;
use crate::terminal::{Fault, PointValues};

/// By device.
const SPACE: Space = "password.refused";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Refused {
    /// Enough to notice that the password has been corrected, and too little to find it from.
    mark: u8,
    /// Of the latest task then. Those up to it were sent by callers who did not know yet.
    last_number: u64,
}

impl TaskRunner {
    /// Only a new command to this one device tries a refused password again.
    pub(super) fn would_repeat_a_refusal(&self, target: &Target, change: &Change) -> bool {
        let Some(mark) = target.terminal.capabilities.password_mark(target.index, change) else {
            return false;
        };
        let (refused, task) =
            (self.command_service.journal.note(SPACE, target.device().id()), self.open.task.lock());
        refused.is_some_and(|it: Refused| {
            it.mark == mark && (task.answer.part_of.is_some() || task.number <= it.last_number)
        })
    }

    pub(super) fn note_password(
        &self,
        target: &Target,
        change: &Change,
        result: &Result<PointValues, Fault>,
    ) {
        let Some(mark) = target.terminal.capabilities.password_mark(target.index, change) else {
            return;
        };
        let (service, id) = (&self.command_service, target.device().id());
        let note = match result {
            Err(fault) if fault.is_password_refused() => {
                let last_number = service.task_state.lock().task_store.last_number();
                NoteChange::json(SPACE, id, &Refused { mark, last_number })
            }
            Ok(_) => NoteChange::delete(SPACE, id),
            Err(_) => return,
        };
        service.journal.force_append(Vec::new(), vec![note]);
    }
}
