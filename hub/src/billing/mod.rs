//! Consumption from the store, by the same code as `metergate report`.

mod evidence;
mod gather;
mod groups;
mod retention;

use std::collections::HashSet;
use std::io::Write;

use metergate_consumption::{Balances, Output, Row, rows};

use self::gather::Gathering;
pub(crate) use self::groups::totals;
pub(crate) use self::retention::thin_out;
use crate::directory::Described;
use crate::store::{DEVICES_AT_ONCE, Store};

/// Of devices times days, in one query. It bounds the memory, however large the report.
const DEVICE_DAYS_AT_ONCE: usize = 20_000;
const MAX_THREADS: usize = 4;

pub(crate) struct Subject<'a> {
    pub(crate) device: &'a Described,
    /// The ends of its steps.
    pub(crate) bounds: &'a [i64],
    /// The others are sub-meters of one that is.
    pub(crate) is_shown: bool,
}

/// The subjects are of one tenant, and in the order of their rows.
pub(crate) fn report(
    store: &Store,
    subjects: &[Subject<'_>],
    mut output: Output<impl Write>,
) -> anyhow::Result<()> {
    let parents = HashSet::<&str>::from_iter(
        subjects.iter().filter_map(|it| it.device.billing.parent.as_deref()),
    );
    let mut balances = Balances::default();
    each_row(store, subjects, |Subject { device, is_shown, .. }, row| {
        output.set_timezone(device.timezone.clone());
        balances.add(&device.billing, *is_shown && parents.contains(&*device.billing.id), row);
        if *is_shown { output.add(row) } else { Ok(()) }
    })?;
    output.finish(&balances.finish())
}

fn each_row(
    store: &Store,
    subjects: &[Subject<'_>],
    mut take: impl FnMut(&Subject<'_>, &Row) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let released_until = store.released_until()?;
    let alike =
        subjects.chunk_by(|a, b| a.bounds == b.bounds && a.device.timezone == b.device.timezone);
    let chunks = Vec::from_iter(alike.flat_map(|alike| {
        let days =
            (alike[0].bounds[alike[0].bounds.len() - 1] - alike[0].bounds[0]) / 86_400_000 + 7;
        alike.chunks((DEVICE_DAYS_AT_ONCE / days as usize).clamp(1, DEVICES_AT_ONCE))
    }));
    for round in chunks
        .chunks(std::thread::available_parallelism().map_or(1, |it| it.get().min(MAX_THREADS)))
    {
        let found = std::thread::scope(|scope| {
            let threads = Vec::from_iter(
                round.iter().map(|chunk| scope.spawn(|| rows_of(store, chunk, released_until))),
            );
            threads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|_| anyhow::bail!("a report has panicked")))
                .collect::<Result<Vec<_>, _>>()
        })?;
        for (subject, rows) in round.iter().copied().flatten().zip(found.into_iter().flatten()) {
            rows.iter().try_for_each(|row| take(subject, row))?;
        }
    }
    Ok(())
}

fn rows_of(
    store: &Store,
    subjects: &[Subject<'_>],
    released_until: i64,
) -> anyhow::Result<Vec<Vec<Row>>> {
    let (devices, bounds) =
        (Vec::from_iter(subjects.iter().map(|it| it.device)), subjects[0].bounds);
    let found = Gathering::for_rows(store, &devices, bounds, released_until)?;
    Ok(Vec::from_iter(devices.iter().zip(found).map(|(device, evidence)| {
        match evidence.into_samples(device) {
            (samples, _) if samples.is_empty() && !device.is_enabled => Vec::new(),
            (samples, doubts) => rows(&device.billing, samples, &doubts, bounds),
        }
    })))
}
