//! Journals each of a device's events once, whether it was reported, read, or both.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::terminal::Fault;
use metergate_dlt698::objects::Scalers;
use metergate_dlt698::{Column, Data, EventRow, Oad, Query, Rows};
use metergate_journal::{Batch, Entry, NoteChange, Space};
use metergate_telemetry::{Body, Event, Origin};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::client::{Attempt, Reader, Wire};
use crate::drivers::dial_in::digest;

/// By device.
const SPACE: Space = "dlt698.events";
const MAX_REMEMBERED: usize = 256;
/// Meters keep ten of each kind, and terminals fifteen.
const MAX_READ_BACK: u8 = 15;

/// Each kind's object, and what its start and its end are called. All these are read.
pub(super) type Kinds = [(u16, &'static str, &'static str)];

pub(super) const OF_METERS: &Kinds = &[
    (0x3011, "power_off", "power_on"),
    (0x3013, "meter_cleared", ""),
    (0x3016, "clock_set", ""),
    (0x301B, "cover_opened", "cover_closed"),
    (0x301C, "terminal_cover_opened", "terminal_cover_closed"),
    (0x301F, "relay_tripped", ""),
    (0x3020, "relay_closed", ""),
    (0x302A, "magnetic_field", "magnetic_field_ended"),
];
pub(super) const OF_TERMINALS: &Kinds = &[(0x3106, "power_off", "power_on")];

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EventLog {
    /// Digests of the latest starts and ends that were journaled.
    recent: VecDeque<u64>,
    /// By object, the latest row that was read.
    marks: BTreeMap<u16, Mark>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    serial: Option<u32>,
    /// Digests of its start, and of its end.
    digests: [u64; 2],
}

impl Mark {
    fn of(row: &EventRow) -> Self {
        let of = |part: &str, time: Option<DateTime>| {
            let (serial, time) = (row.serial.unwrap_or_default(), time.unwrap_or_default());
            let identity = format!("{:04X} {part} {serial} {time}", row.object);
            digest(&[identity.as_bytes()])
        };
        Self { serial: row.serial, digests: [of("start", row.start), of("end", row.end)] }
    }
}

impl EventLog {
    fn open(context: &DriverContext, origin: &Origin) -> Self {
        context.journal.note(SPACE, &origin.device_id).unwrap_or_default()
    }

    fn into_batch(self, origin: &Origin, entries: Vec<Entry>) -> Batch {
        Batch { entries, changes: vec![NoteChange::json(SPACE, &origin.device_id, &self)] }
    }

    /// A row comes again once its end has been filled in.
    fn take(
        &mut self,
        context: &DriverContext,
        origin: &Arc<Origin>,
        row: &EventRow,
    ) -> Vec<Entry> {
        let kind = OF_METERS.iter().chain(OF_TERMINALS).find(|it| it.0 == row.object);
        let (start_name, end_name) =
            kind.map_or(("device_event", "device_event_ended"), |it| (it.1, it.2));
        let (digests, read) =
            (Mark::of(row).digests, self.marks.get(&row.object).map(|it| it.digests));
        let has_end = !end_name.is_empty() && row.end.is_some() && row.end >= row.start;
        let parts = [
            (row.start.is_some() || !has_end).then_some((start_name, row.start)),
            has_end.then_some((end_name, row.end)),
        ];
        let mut entries = Vec::new();
        for (part, digest) in parts.into_iter().zip(digests) {
            let is_new =
                !self.recent.contains(&digest) && !read.is_some_and(|it| it.contains(&digest));
            if let Some((name, time)) = part.filter(|_| is_new) {
                self.recent.truncate(MAX_REMEMBERED - 1);
                self.recent.push_front(digest);
                let (event, ts) = (
                    Body::Event(Event::new(name, &detail(row))),
                    time.and_then(|it| context.unix_ms(it)),
                );
                entries.push(Entry::new(origin.clone(), context.clock.now(), ts, &event));
            }
        }
        entries
    }
}

fn detail(row: &EventRow) -> serde_json::Value {
    let [start, end] = [row.start, row.end].map(|time| time.map(|it| it.to_string()));
    // An archive's entries, and the settings of connections and of security, hold passwords.
    let shown = |(oad, data): &(Oad, Data)| match oad.object() {
        0x4400..=0x45FF | 0x6000..=0x6002 | 0xF100..=0xF1FF => {
            (oad.to_string(), "(not shown)".to_owned())
        }
        _ => (oad.to_string(), data.to_string()),
    };
    let columns = BTreeMap::from_iter(row.more.iter().map(shown));
    json!({ "object": format!("{:04X}", row.object), "serial": row.serial, "start": start, "end": end, "columns": columns })
}

/// Commit the batch before the next `await`, and before this is called again for the device.
pub(super) fn take_reported(
    context: &DriverContext,
    origin: &Arc<Origin>,
    rows: &[EventRow],
) -> Batch {
    let mut log = EventLog::open(context, origin);
    let entries = rows.iter().flat_map(|row| log.take(context, origin, row)).collect();
    log.into_batch(origin, entries)
}

impl<W: Wire> Reader<'_, W> {
    /// Reads and journals the server's new events of one kind. It begins with the latest, if there is no mark.
    /// It fails only if the server does not answer at all.
    pub(super) async fn follow_events(
        &mut self,
        context: &DriverContext,
        origin: &Arc<Origin>,
        object: u16,
    ) -> Result<(), Fault> {
        if self.state.failures.is_resting(&Attempt::Events(object)) {
            return Ok(());
        }
        let mark = EventLog::open(context, origin).marks.get(&object).copied();
        let rows = match self.rows_since(object, mark).await {
            Ok(Some(rows)) => rows,
            Ok(None) | Err(Fault::Denied(_)) => {
                self.state.failures.rest(Attempt::Events(object));
                return Ok(());
            }
            Err(fault) => {
                self.state.failures.add(Attempt::Events(object));
                // Some meet a kind that they do not have with silence, which must not hide the others.
                return self.own_clock().await.map(drop).map_err(|_| fault);
            }
        };
        self.state.failures.forgive(&Attempt::Events(object));
        // A kind that had no row gets a mark too, so that all its first events are read.
        let latest =
            rows.first().map(Mark::of).or(mark).unwrap_or(Mark { serial: None, digests: [0; 2] });
        if Some(latest) == mark {
            return Ok(());
        }
        context.journal.room().await;
        let (mut log, mut entries) = (EventLog::open(context, origin), Vec::new());
        let lost = mark.and_then(|it| rows.last()?.serial?.checked_sub(it.serial?)?.checked_sub(1));
        if let Some(count @ 1..) = lost {
            let detail = json!({ "object": format!("{object:04X}"), "reason": "overwritten", "count": count });
            entries.push(context.event(origin.clone(), "events_missing", &detail));
        }
        entries.extend(rows.iter().rev().flat_map(|row| log.take(context, origin, row)));
        log.marks.insert(object, latest);
        context.journal.commit(log.into_batch(origin, entries));
        Ok(())
    }

    /// The latest first, down to that of the mark. `None` if the server does not keep this kind.
    async fn rows_since(
        &mut self,
        object: u16,
        mark: Option<Mark>,
    ) -> Result<Option<Vec<EventRow>>, Fault> {
        let mut rows = Vec::<EventRow>::new();
        for back in 1..=MAX_READ_BACK {
            let columns = EventRow::COLUMNS.map(Column::Plain).into();
            let results = self
                .records(Query { oad: Oad::new(object, 2, 0), rows: Rows::Back(back), columns })
                .await?;
            if rows.is_empty() && !results.has_data() {
                return Ok(None);
            }
            let scalers = Scalers::default();
            let row = results
                .records
                .iter()
                .flat_map(|it| it.sorted_rows(&scalers))
                .flat_map(|it| it.events)
                .next();
            let Some(row) = row else { break };
            let start = Mark::of(&row).digests[0];
            rows.push(row);
            if mark.is_none_or(|mark| mark.digests[0] == start) {
                break;
            }
        }
        Ok(Some(rows))
    }
}
