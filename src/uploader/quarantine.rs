//! Records that the broker will not take. Each is named in a gap, and kept for a person to look at.

use std::ops::ControlFlow;

use metergate_journal::{Journal, NoteChange, Notes, Space};
use metergate_telemetry::{Gap, Record};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const SPACE: Space = "quarantine";
/// The oldest give way beyond these, or beyond this share of `max_size`.
const MAX_RECORDS: usize = 1000;
const MAX_BYTES: u64 = 4 << 20;
const SHARE: u64 = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct Quarantined {
    pub(crate) error: String,
    /// The message's value, byte for byte.
    pub(crate) record: Box<RawValue>,
}

/// Once this has returned, the checkpoint may pass the record.
pub(super) fn put(journal: &Journal, record: &Record, error: &str) -> anyhow::Result<()> {
    let (seq, device) = (record.seq, &record.origin.device_id);
    tracing::warn!(seq, device, "a record was quarantined: {error}");
    let mut value = Vec::new();
    record.write_json(&mut value);
    let kept = Quarantined { error: error.to_owned(), record: serde_json::from_slice(&value)? };
    let (key, room) = (format!("{seq:016x}"), MAX_BYTES.min(journal.max_size() / SHARE) as usize);
    let (mut changes, mut count, mut bytes) = (Vec::new(), 0, 0);
    if value.len() <= room {
        (count, bytes) = (1, value.len());
        changes.push(NoteChange::json(SPACE, &key, &kept));
    }
    journal.notes().descend(SPACE, &key, |older, text| {
        (count, bytes) = (count + 1, bytes + text.len());
        if count > MAX_RECORDS || bytes > room {
            changes.push(NoteChange::delete(SPACE, older));
        }
        ControlFlow::Continue(())
    })?;
    let (reason, time) = ("rejected".to_owned(), journal.gap_time(record));
    let gap = Gap { from_seq: seq, to_seq: seq, reason, from_ts: time, to_ts: time };
    Ok(journal.declare(gap, changes)?)
}

/// Oldest first.
pub(crate) fn quarantined(notes: &Notes) -> anyhow::Result<Vec<Quarantined>> {
    let mut found = Vec::new();
    notes.ascend(SPACE, "", |_, text| {
        found.push(serde_json::from_str(&text));
        ControlFlow::Continue(())
    })?;
    Ok(found.into_iter().collect::<Result<_, _>>()?)
}
