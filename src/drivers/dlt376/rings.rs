//! Follows the event counters, and reads each ring from where it was left.

use std::sync::atomic::Ordering;
use std::time::Duration;

use metergate_core::terminal::Fault;
use metergate_dlt376::{Afn, Frame, Lookup, Part, Query};
use metergate_journal::{Batch, Entry};
use metergate_text::{Text, text};
use serde_json::json;
use tokio::time::Instant;

use super::events::{self, EventLog, Position};
use super::record_builder::RecordBuilder;
use super::requester::Requester;
use crate::drivers::dial_in::Attached;

const COUNTERS: u16 = 7;
const RECORDS_PER_QUERY: u8 = 8;
const PAUSE_AT_THE_CAP: Duration = Duration::from_secs(10);
/// A ring that has gone round exactly once has the same counter, and only its records show that.
const CHECK_INTERVAL: Duration = Duration::from_hours(1);
const TIMEOUTS_UNTIL_DECLARED: u32 = 3;
const NAMES: [&str; 2] = ["important", "ordinary"];

#[derive(Default)]
pub(super) struct RingReader {
    /// While catching up: the counters, and the ring that is known to be as it was left.
    under_way: Option<([u8; 2], usize)>,
    /// When each ring was last seen to be as it was left.
    checked: [Option<Instant>; 2],
    /// In a row, of reads of a ring that is known to have new events.
    timeouts: u32,
}

struct Ring<'a> {
    requester: &'a mut Requester,
    index: usize,
    /// Of both rings, as the latest reply has them.
    counters: [u8; 2],
    /// Of records that could not be decoded.
    builder: RecordBuilder,
}

impl RingReader {
    pub(super) fn problem(&self) -> Option<Text> {
        (self.timeouts > 0).then(|| {
            text!(
                "the terminal has new events, and does not give them",
                "终端有新事件，但不应答事件查询"
            )
        })
    }

    /// Reads a few records, and tells how soon to go on if there may be more.
    pub(super) async fn step(
        &mut self,
        requester: &mut Requester,
    ) -> Result<Option<Duration>, Fault> {
        let (channel, (counters, verified)) =
            (requester.channel.clone(), self.under_way.take().unzip());
        if channel.is_over_its_cap() {
            return Ok(Some(PAUSE_AT_THE_CAP));
        }
        let counters = match counters {
            Some(counters) => Some(counters),
            None => ask_counters(requester).await?,
        };
        let Some(counters) = counters else { return Ok(None) };
        let log = EventLog::open(&channel);
        let positions = log.rings;
        let is_behind = |ring: &usize| {
            positions[*ring].next != counters[*ring] || !positions[*ring].is_followed
        };
        if channel.rings_in_doubt.swap(false, Ordering::Relaxed) {
            self.checked = [None; 2];
        }
        let is_unchecked = |ring: &usize| {
            positions[*ring].anchor.is_some()
                && self.checked[*ring].is_none_or(|it| it.elapsed() >= CHECK_INTERVAL)
        };
        let Some(index) = (0..2).find(is_behind).or((0..2).find(is_unchecked)) else {
            if let Some((index, position)) = log.open_outage() {
                Ring::new(requester, index, counters).look_for_outages_end(position).await?;
            }
            return Ok(None);
        };
        self.checked[index] = Some(Instant::now());
        let ring = Ring::new(requester, index, counters);
        match ring.advance(positions[index], verified == Some(index)).await {
            Ok(counters) => (self.under_way, self.timeouts) = (Some((counters, index)), 0),
            Err(Fault::Timeout(timeout)) if positions[index].next != counters[index] => {
                self.timeouts = self.timeouts.saturating_add(1);
                if self.timeouts < TIMEOUTS_UNTIL_DECLARED {
                    return Ok(Some(timeout));
                } else if self.timeouts == TIMEOUTS_UNTIL_DECLARED {
                    let count = counters[index].wrapping_sub(positions[index].next);
                    let detail =
                        json!({ "ring": NAMES[index], "reason": "no_reply", "count": count });
                    channel
                        .context
                        .journal
                        .force_append(vec![channel.event("events_missing", &detail)], Vec::new());
                }
                return Err(Fault::Timeout(timeout));
            }
            Err(fault) => return Err(fault),
        }
        Ok(Some(Duration::ZERO))
    }
}

/// Those in a resent frame may be old, which would look like a ring that has gone round.
/// So they count only for a terminal that does not answer this.
async fn ask_counters(requester: &mut Requester) -> Result<Option<[u8; 2]>, Fault> {
    let answer = requester.ask(&Query::unit(Afn::CURRENT_DATA, 0, COUNTERS)).await;
    match answer.frames.first().and_then(Frame::counters).or(requester.channel.counters()) {
        None => answer.whole().map(|_| None),
        counters => Ok(counters),
    }
}

impl<'a> Ring<'a> {
    fn new(requester: &'a mut Requester, index: usize, counters: [u8; 2]) -> Self {
        Self { requester, index, counters, builder: RecordBuilder::default() }
    }

    fn counter(&self) -> u8 {
        self.counters[self.index]
    }

    /// Journals the next few records, and gives the counters as they are then.
    async fn advance(mut self, left_at: Position, is_verified: bool) -> Result<[u8; 2], Fault> {
        let (channel, index) = (self.requester.channel.clone(), self.index);
        let (mut position, mut notices) = (left_at, Vec::new());
        let mut missing = |reason: &str, count: Option<usize>| {
            let detail = json!({ "ring": NAMES[index], "reason": reason, "count": count });
            notices.push(channel.event("events_missing", &detail));
        };
        if !is_verified && let Some(start) = self.fresh_start(position).await? {
            missing("overwritten", None);
            position = Position { next: start, anchor: None, is_followed: false };
        }
        let records = self.read_on(position.next).await?;
        let absent = records.iter().filter(|record| record.is_none()).count();
        if absent > 0 && position.is_followed {
            missing("not_held", Some(absent));
        }
        let start = position.next;
        position.next = start.wrapping_add(records.len() as u8);
        position.anchor = match records.last() {
            Some(last) => last.as_ref().map(|record| events::anchor(Some(record))),
            // A ring that is empty so far needs one too.
            None if position.anchor.is_none() && !position.is_followed => {
                self.read(start.wrapping_sub(1), 1).await.ok().map(|it| events::anchor(it.first()))
            }
            None => position.anchor,
        };
        position.is_followed |= position.next == self.counter();
        if position == left_at {
            return Ok(self.counters);
        }
        channel.context.journal.room().await;
        let (mut log, mut entries): (_, Vec<Entry>) = (EventLog::open(&channel), notices);
        log.rings[index] = position;
        for (record, offset) in records.iter().zip(0..) {
            let place = (index, start.wrapping_add(offset));
            entries.extend(record.iter().flat_map(|record| log.take_read(&channel, record, place)));
        }
        entries.extend(self.builder.into_entries(&channel));
        channel.attachment.rate_limit.lock().spend(entries.len());
        channel.context.journal.commit(Batch { entries, changes: vec![log.save(&channel)] });
        Ok(self.counters)
    }

    async fn look_for_outages_end(mut self, position: u8) -> Result<(), Fault> {
        let (records, channel) = (self.read(position, 1).await?, &self.requester.channel);
        channel.context.journal.room().await;
        let mut log = EventLog::open(channel);
        if let Some(entries) = log.take_outage_again(channel, records.first()) {
            channel.context.journal.commit(Batch { entries, changes: vec![log.save(channel)] });
        }
        Ok(())
    }

    /// Where to begin again, if the ring has been erased or has gone all the way round.
    async fn fresh_start(&mut self, at: Position) -> Result<Option<u8>, Fault> {
        let Some(anchor) = at.anchor else { return Ok(None) };
        match self.read(at.next.wrapping_sub(1), 1).await?.first() {
            Some(record) if events::anchor(Some(record)) == anchor => Ok(None),
            Some(_) => {
                let oldest = self.counter().wrapping_add(1);
                Ok(Some(if self.read(oldest, 1).await?.is_empty() { 0 } else { oldest }))
            }
            None => Ok((self.counter() < at.next).then_some(0)),
        }
    }

    /// The next few positions. `None` is one that the terminal does not hold.
    async fn read_on(&mut self, start: u8) -> Result<Vec<Option<Part>>, Fault> {
        let (count, mut records) =
            (self.counter().wrapping_sub(start).min(RECORDS_PER_QUERY), Vec::new());
        if count > 1 {
            // If it has fallen silent, the first single one shows that.
            records.extend(self.read(start, count).await.unwrap_or_default().into_iter().map(Some));
        }
        // Short of the count, it is not known which positions are the ones left out.
        if records.len() < count.into() {
            records.clear();
            for index in 0..count {
                records.push(self.read(start.wrapping_add(index), 1).await?.pop());
            }
        }
        Ok(records)
    }

    /// Empty if the terminal refuses, or answers for other positions.
    async fn read(&mut self, start: u8, count: u8) -> Result<Vec<Part>, Fault> {
        let query = Query::events(self.index as u16 + 1, start, start.wrapping_add(count));
        let frames = self.requester.ask(&query).await.whole()?;
        let mut units = Vec::new();
        for frame in &frames {
            let mut decoded = frame.units();
            units.append(&mut decoded.units);
            // The connection has journaled a reply that wants a confirm.
            if count == 1 && !frame.sequence.wants_confirm() {
                self.builder.add(&self.requester.channel, frame, decoded);
            }
        }
        if units.first().is_none_or(|unit| unit.values.integer("start") != Some(start)) {
            return Ok(Vec::new());
        }
        self.counters = frames[0].counters().unwrap_or(self.counters);
        Ok(units.into_iter().flat_map(|unit| unit.parts).take(count.into()).collect())
    }
}
