//! Values that a device froze at fixed instants: each is journaled once, whether it was pushed or
//! fetched, and those that were missed are fetched again. It knows no protocol.

mod digests;
mod refetch;
mod refill;
mod runs;
mod series_progress;
mod series_refill;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::DateTime;
use metergate_journal::{Batch, Entry, NoteChange, Space};
use metergate_support::clock::Stamp;
use metergate_telemetry::{Origin, Value};

pub(super) use self::refetch::ask_refetch;
pub use self::refill::Refill;
use self::series_progress::SeriesProgress;
use crate::driver_context::DriverContext;
use crate::settings::{Device, Plan, Series};
use crate::terminal::Fault;

const DEFAULTS: Space = "history.defaults";

/// What one device held at one instant. Times are the device's own.
pub struct Frozen {
    pub origin: Arc<Origin>,
    pub series: Series,
    /// In slots, to the next instant of the series.
    pub step: i64,
    pub at: DateTime,
    pub source: Source,
    pub stamp: Stamp,
    /// Under their published names.
    pub values: Vec<(String, Option<Value>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// With when the meter was really read, if the device says.
    Store(Option<DateTime>),
    /// A poll stands in for a store that the device does not have.
    Poll,
}

/// How values have come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    /// A fetch is for what is missing, and brings its neighbours only by the way.
    Fetched,
    /// The device takes them to be delivered, so whatever may be a correction is journaled.
    Pushed,
    /// As `Pushed`, in a report that has been taken before.
    PushedAgain,
}

/// Consecutive instants of one series.
#[derive(Clone, Copy)]
pub struct FetchRequest {
    /// An index into the shadow's devices.
    pub device: usize,
    pub series: Series,
    pub first: DateTime,
    /// Both are 1, but for a curve, whose step is in minutes.
    pub step: u8,
    pub count: u8,
    /// Whether `first` has only just passed, so that a poll can stand in for it.
    pub is_fresh: bool,
}

#[derive(Default)]
pub struct Fetched {
    pub frozen: Vec<Frozen>,
    /// Whatever else is to be journaled.
    pub entries: Vec<Entry>,
    /// Why the device may have more than this. A refusal is an answer, and no fault.
    pub fault: Option<Fault>,
    pub has_no_store: bool,
    pub heard: bool,
}

/// At the first start on a journal from before `day_end` was a default, has the devices that get it
/// now begin with their latest closing. Their whole horizon could use up a SIM's month.
pub fn begin_defaults<'a>(context: &DriverContext, devices: impl Iterator<Item = &'a Device>) {
    let journal = &context.journal;
    if journal.note::<bool>(DEFAULTS, "").is_some() {
        return;
    }
    let is_upgrade = journal.progress().last_seq > 1;
    let gets_it =
        |it: &&Device| is_upgrade && it.can_refetch() && it.history.iter().any(|it| it.is_default);
    let notes = devices.filter(gets_it).map(|device| {
        let mut progress = SeriesProgress::open(context, device.id(), Series::DayEnd);
        progress.begins_at_latest = true;
        progress.save(device.id(), Series::DayEnd)
    });
    journal
        .force_append(Vec::new(), notes.chain([NoteChange::json(DEFAULTS, "", &true)]).collect());
}

/// The records of what is not yet in the journal. Commit them before the next `await`.
pub fn admit(context: &DriverContext, frozen: Vec<Frozen>, offer: Offer) -> Batch {
    let mut by_series = BTreeMap::<_, Vec<Frozen>>::new();
    for frozen in frozen {
        by_series.entry((frozen.origin.device_id.clone(), frozen.series)).or_default().push(frozen);
    }
    let mut batch = Batch::default();
    for ((device_id, series), frozen) in by_series {
        let mut progress = SeriesProgress::open(context, &device_id, series);
        let entries = progress.admit(context, frozen, offer);
        if !entries.is_empty() {
            batch.entries.extend(entries);
            batch.changes.push(progress.save(&device_id, series));
        }
    }
    batch
}
