//! Follows the event counters, and reads each ring from where it was left.

use std::time::Duration;

use metergate_dlt376::{Afn, Lookup, Part, Query};
use serde_json::json;

use super::asker::Asker;
use super::events::{self, EventLog, Position};
use crate::journal::{Batch, Entry};
use crate::terminal::Fault;

const COUNTERS: u16 = 7;
const RECORDS_PER_QUERY: u8 = 8;
const NAMES: [&str; 2] = ["important", "ordinary"];

#[derive(Default)]
pub(super) struct RingReader {
    /// The ring that is being caught up with, and is known to be the one that was left.
    verified: Option<usize>,
}

impl RingReader {
    /// Reads a few records, and tells how soon to go on if there may be more.
    pub(super) async fn step(&mut self, asker: &mut Asker) -> Result<Option<Duration>, Fault> {
        let (port, verified) = (asker.port.clone(), self.verified.take());
        if verified.is_none() && port.take_counters().is_none_or(|(_, is_news)| !is_news) {
            let answer = asker.ask(&Query::unit(Afn::CURRENT_DATA, 0, COUNTERS)).await;
            if port.take_counters().is_none() {
                return answer.fault.filter(|fault| !fault.is_an_answer()).map_or(Ok(None), Err);
            }
        }
        let Some((counters, _)) = port.take_counters() else { return Ok(None) };
        let rings = EventLog::open(&port).rings;
        let is_behind =
            |ring: &usize| rings[*ring].next != counters[*ring] || !rings[*ring].is_followed;
        let Some(ring) = (0..2).find(is_behind) else { return Ok(None) };
        let (mut position, counter, mut notices) = (rings[ring], counters[ring], Vec::new());
        let mut missing = |reason: &str, count: Option<usize>| {
            let detail = json!({ "ring": NAMES[ring], "reason": reason, "count": count });
            notices.push(port.event("events_missing", &detail));
        };
        if verified != Some(ring)
            && let Some(start) = fresh_start(asker, ring, position, counter).await?
        {
            missing("overwritten", None);
            position = Position { next: start, anchor: None, is_followed: false };
        }
        let count = counter.wrapping_sub(position.next).min(RECORDS_PER_QUERY);
        let records = read_some(asker, ring, position.next, count).await?;
        let absent = records.iter().filter(|record| record.is_none()).count();
        if absent > 0 && position.is_followed {
            missing("not_held", Some(absent));
        }
        if let Some(last) = records.last() {
            position.anchor = last.as_ref().map(events::anchor);
        }
        position.next = position.next.wrapping_add(records.len() as u8);
        position.is_followed |= position.next == counter;
        port.site.journal.room().await;
        let mut log = EventLog::open(&port);
        log.rings[ring] = position;
        let taken = records.iter().flatten().flat_map(|record| log.take_read(&port, record));
        let entries: Vec<Entry> = notices.into_iter().chain(taken).collect();
        port.site.journal.commit(Batch { entries, changes: vec![log.save(&port)] });
        self.verified = Some(ring);
        Ok(Some(Duration::ZERO))
    }
}

/// Where to begin again, if the ring has been erased or has gone all the way round.
async fn fresh_start(
    asker: &mut Asker,
    ring: usize,
    at: Position,
    counter: u8,
) -> Result<Option<u8>, Fault> {
    let Some(anchor) = at.anchor else { return Ok(None) };
    match read(asker, ring, at.next.wrapping_sub(1), 1).await?.first() {
        Some(record) if events::anchor(record) == anchor => Ok(None),
        Some(_) => {
            let oldest = counter.wrapping_add(1);
            Ok(Some(if read(asker, ring, oldest, 1).await?.is_empty() { 0 } else { oldest }))
        }
        None => Ok((counter < at.next).then_some(0)),
    }
}

/// At least one position, if any is asked for. `None` is one that the terminal does not hold.
async fn read_some(
    asker: &mut Asker,
    ring: usize,
    start: u8,
    count: u8,
) -> Result<Vec<Option<Part>>, Fault> {
    let mut records = Vec::new();
    if count > 1 {
        records.extend(read(asker, ring, start, count).await?.into_iter().map(Some));
    }
    // Short of the count, it is not known which positions are the ones left out.
    if records.len() < count.into() {
        records.clear();
        for index in 0..count {
            records.push(read(asker, ring, start.wrapping_add(index), 1).await?.pop());
        }
    }
    Ok(records)
}

/// Empty if the terminal refuses, or answers for other positions.
async fn read(asker: &mut Asker, ring: usize, start: u8, count: u8) -> Result<Vec<Part>, Fault> {
    let answer = asker.ask(&Query::events(ring as u16 + 1, start, start.wrapping_add(count))).await;
    if let Some(fault) = answer.fault.filter(|fault| !fault.is_an_answer()) {
        return Err(fault);
    }
    let units: Vec<_> = answer.frames.iter().flat_map(|frame| frame.units().units).collect();
    let is_right = units.first().is_some_and(|unit| unit.values.integer("start") == Some(start));
    Ok(units
        .into_iter()
        .filter(|_| is_right)
        .flat_map(|unit| unit.parts)
        .take(count.into())
        .collect())
}
