//! Results that wait in the journal for the result topic.

use std::ops::ControlFlow;

use metergate_journal::{NoteChange, Notes, Space};

pub const OUTBOX: Space = "result";

/// Results are sent in the order of their positions, which must rise. `key` has no line break.
pub fn post_result(position: String, key: &str, value: &str) -> NoteChange {
    NoteChange::put(OUTBOX, position, format!("{key}\n{value}"))
}

/// Whether at least this many bytes of results are waiting.
pub fn results_exceed(notes: &Notes, limit: usize) -> anyhow::Result<bool> {
    Ok(waiting(notes, "", limit)?.iter().map(|(_, text)| text.len()).sum::<usize>() >= limit)
}

pub fn waiting(notes: &Notes, after: &str, limit: usize) -> anyhow::Result<Vec<(String, String)>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    notes.ascend(OUTBOX, after, |position, text| {
        bytes += text.len();
        batch.push((position, text));
        if bytes < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(batch)
}
