//! A request to fetch history again. It waits as a note, since a fetch may be under way.

use metergate_journal::{NoteChange, Space};

use super::series_progress::{SeriesProgress, key};
use crate::driver_context::DriverContext;
use crate::settings::{Device, Series};

/// By device and series, the time to begin at.
const SPACE: Space = "history.refetch";

pub(in crate::terminal) fn ask_refetch(context: &DriverContext, device: &Device, from_ts: i64) {
    let notes = device.history.iter().map(|plan| {
        let key = key(device.id(), plan.series);
        let earliest = context.journal.note(SPACE, &key).map_or(from_ts, |it: i64| it.min(from_ts));
        NoteChange::json(SPACE, key, &earliest)
    });
    context.journal.force_append(Vec::new(), notes.collect());
}

/// Moves the series' mark back, if that has been asked for.
pub(super) fn begin(context: &DriverContext, device_id: &str, series: Series) -> bool {
    let key = key(device_id, series);
    let Some(from_ts) = context.journal.note::<i64>(SPACE, &key) else { return false };
    let mut progress = SeriesProgress::open(context, device_id, series);
    progress.forget_from(series.slot_during(context.local(from_ts - 1)) + 1);
    let notes = vec![progress.save(device_id, series), NoteChange::delete(SPACE, key)];
    context.journal.force_append(Vec::new(), notes);
    true
}
