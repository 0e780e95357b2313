//! The latest time that the notes were lost, or may have gone back to older ones.
//!
//! What was done before then may be unrecorded, so it must not be done again on the notes' word.

use metergate_support::clock::Moment;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::{Journal, NoteChange, Space};

const SPACE: Space = "journal.reset";

/// The storage was new, restored from a copy, or salvaged.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StateLoss {
    /// That of the run which followed it.
    pub id: String,
    pub at: Moment,
    pub is_new_storage: bool,
}

impl StateLoss {
    pub(crate) fn save(&self, connection: &Connection) -> rusqlite::Result<()> {
        NoteChange::json(SPACE, "", self).apply(connection)
    }
}

impl Journal {
    pub fn state_loss(&self) -> anyhow::Result<Option<StateLoss>> {
        self.try_note(SPACE, "")
    }
}
