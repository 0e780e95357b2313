//! Takes back what was stored at the time of a clock that has since been set.
//!
//! The rows are marked and not deleted, since most stores delete by time alone, and a stale clock
//! may have hit the very millisecond of a true sample.

use std::sync::Arc;

use metergate_support::clock::{FIRST_PLAUSIBLE_MS, unix_ms};

use crate::closings::Role;
use crate::normalise::{Body, Record};
use crate::record::{Head, VOID};
use crate::store::{Near, Row, Store, Table, WriteError};

pub(super) fn void<'a>(
    store: &Store,
    records: impl Iterator<Item = &'a Record>,
) -> anyhow::Result<()> {
    let voided = |head: &Head| Head { clock: Some(VOID.to_owned()), ..head.clone() };
    let (mut readings, mut events, mut marks) = (Vec::new(), Vec::new(), Vec::new());
    let storable = 0..unix_ms() + 86_400_000;
    for (head, body) in records
        .filter_map(|it| Some((&**it.unsynced.as_ref()?, &it.body)))
        .filter(|it| storable.contains(&it.0.source_ts))
    {
        let has_closings = match body {
            Body::Reading(points) if head.source_ts >= FIRST_PLAUSIBLE_MS => {
                readings.push(head);
                super::track::has_totals(points)
            }
            Body::Event(event) => {
                events.push(Row::of_record(&voided(head), &event.event, event));
                Role::named(&event.event).is_some()
            }
            _ => false,
        };
        marks.extend(has_closings.then(|| Role::Void.mark(head)));
    }
    let identity = |it: &Head| (it.device_key(), it.gateway_id.clone(), it.run_id.clone(), it.seq);
    let wanted = std::collections::HashSet::<_>::from_iter(readings.iter().map(|it| identity(it)));
    for table in [Table::Polls, Table::Frozen] {
        let mut stored = store.around(
            table,
            readings.iter().map(|head| Near { head, reach_ms: 0, names: Vec::new() }),
        )?;
        stored.retain(|it| it.head.is_unsynced() && wanted.contains(&identity(&it.head)));
        stored.iter_mut().for_each(|it| it.head = Arc::new(voided(&it.head)));
        unless_refused(store.replace(table, &stored))?;
    }
    // One at a time, so that a refusal costs no other.
    events.into_iter().try_for_each(|it| unless_refused(store.put(Table::Events, vec![it])))?;
    unless_refused(store.put(Table::Closings, marks))
}

/// A store that refuses the mark has not kept the row either.
fn unless_refused(outcome: Result<(), WriteError>) -> anyhow::Result<()> {
    if let Err(WriteError::Unavailable(error)) = outcome { Err(error) } else { Ok(()) }
}
