//! Which of the records that a gap names their devices could give again.

use std::collections::{BTreeMap, HashMap};

use metergate_telemetry::{Origin, PointNames};
use rusqlite::Connection;

use crate::labels::Resolved;
use crate::{Journal, NoteChange, Space, codec};

/// One note for each device, under `<deviceId>:<seq of the latest gap>`.
const SPACE: Space = "lost";
/// Holds the last seq before the latest salvage that lost records.
const DAMAGE: &str = ":";

/// By point name, the first and last `sourceTs` that was lost.
pub type Spans = BTreeMap<String, [i64; 2]>;

impl Journal {
    /// What was dropped of a device's history, each with the change that forgets it.
    pub fn losses(&self, device_id: &str) -> Vec<(Spans, NoteChange)> {
        let notes = self.notes_under(SPACE, &format!("{device_id}:"));
        notes.into_iter().map(|(key, spans)| (spans, NoteChange::delete(SPACE, key))).collect()
    }

    /// The last seq before the latest damage, which may have hit anything. 0 if there was none.
    pub fn last_damage(&self) -> u64 {
        self.note(SPACE, DAMAGE).unwrap_or(0)
    }
}

pub(crate) fn damage(to_seq: u64) -> NoteChange {
    NoteChange::json(SPACE, DAMAGE, &to_seq)
}

/// Notes the unacked history in a segment that is about to be dropped.
pub(crate) fn note_segment(
    connection: &Connection,
    segment: u64,
    acked: u64,
    gap_seq: u64,
) -> rusqlite::Result<()> {
    let (mut origins, mut shapes) = (Resolved::<Origin>::new(), Resolved::<PointNames>::new());
    let mut lost = HashMap::<String, Spans>::new();
    let mut select = connection.prepare(&format!(
        "SELECT origin, shape, ts, body FROM record_{segment}
         WHERE seq > ?1 AND substr(body, 1, 1) >= ?2"
    ))?;
    let mut rows = select.query((acked, [codec::REFILLABLE]))?;
    while let Some(row) = rows.next()? {
        // A damaged row must not keep its segment from being dropped.
        if let Ok((origin, shape, ts, body)) = <(i64, i64, i64, Vec<u8>)>::try_from(row)
            && let Some((origin, _)) = origins.get(connection, origin)?
            && let Some((names, _)) = shapes.get(connection, shape)?
            && let Some((times, _)) = codec::decode_times(ts, &body)
            && let Some(ts) = times.device_ts
        {
            let spans = names.iter().map(|name| (name.clone(), [ts, ts]));
            widen(lost.entry(origin.device_id).or_default(), spans);
        }
    }
    let mut take_earlier = connection.prepare(
        "DELETE FROM note WHERE space = ?1 AND key > ?2 || ':' AND key < ?2 || ';' RETURNING value",
    )?;
    for (device_id, mut spans) in lost {
        for earlier in take_earlier.query_map((SPACE, &device_id), |row| row.get::<_, String>(0))? {
            widen(&mut spans, serde_json::from_str::<Spans>(&earlier?).unwrap_or_default());
        }
        NoteChange::json(SPACE, format!("{device_id}:{gap_seq}"), &spans).apply(connection)?;
    }
    Ok(())
}

fn widen(spans: &mut Spans, others: impl IntoIterator<Item = (String, [i64; 2])>) {
    for (name, [first, last]) in others {
        let span = spans.entry(name).or_insert([first, last]);
        *span = [span[0].min(first), span[1].max(last)];
    }
}
