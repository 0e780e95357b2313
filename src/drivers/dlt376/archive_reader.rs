//! Reads the archive. It is asked by slot, and a meter's slot need not be its measuring point.

use std::collections::BTreeSet;
use std::time::Duration;

use metergate_core::terminal::Fault;
use metergate_dlt376::{Lookup, MAX_PN, Part, Query};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::archive;
use super::requester::Requester;

/// A terminal refuses a query whose reply would not fit.
pub(super) const SLOTS_PER_QUERY: usize = 20;
/// The search for a meter goes through this many slots at once, and through the rest slowly.
const LIKELY_SLOTS: u16 = 200;
const SLOW_PACE: Duration = Duration::from_secs(10);
const BETWEEN_SEARCHES: Duration = Duration::from_hours(24);

#[derive(Default)]
pub(super) struct ArchiveReader {
    /// Those where meters were last time, and for a new one its own number.
    slots_to_check: Vec<u16>,
    /// Configured measuring points that this round has not found.
    unfound: BTreeSet<u16>,
    next_to_search: Option<u16>,
    last_search: Option<Instant>,
    /// While any wait, the search goes on at once for as long as it is likely to find more.
    surveyors: Vec<oneshot::Sender<()>>,
}

impl ArchiveReader {
    /// Makes one query, and tells how soon the next should follow if the round has more.
    pub(super) async fn step(
        &mut self,
        requester: &mut Requester,
    ) -> Result<Option<Duration>, Fault> {
        let channel = requester.channel.clone();
        if channel.archive.take_doubt()
            || (self.slots_to_check.is_empty() && self.next_to_search.is_none())
        {
            let mut slots = channel.archive.slots();
            self.unfound = channel.terminal.meters.iter().map(|meter| meter.pn).collect();
            for pn in &self.unfound {
                slots.entry(*pn).or_insert(*pn);
            }
            self.slots_to_check = BTreeSet::from_iter(slots.into_values()).into_iter().collect();
        }
        // A failure ends their wait.
        let (mut surveyors, new) =
            (std::mem::take(&mut self.surveyors), channel.archive.take_surveyors());
        if !new.is_empty() {
            (self.next_to_search, self.last_search) = (Some(1), Some(Instant::now()));
            surveyors.extend(new);
        }
        let mut has_found = false;
        if !self.slots_to_check.is_empty() {
            let slots =
                self.slots_to_check[..self.slots_to_check.len().min(SLOTS_PER_QUERY)].to_vec();
            self.query(requester, &slots).await?;
            self.slots_to_check.drain(..slots.len());
        } else if let Some(first) = self.next_to_search {
            let slots: Vec<_> = (first..=MAX_PN).take(SLOTS_PER_QUERY).collect();
            has_found = self.query(requester, &slots).await?;
            self.next_to_search = Some(first + SLOTS_PER_QUERY as u16).filter(|it| *it <= MAX_PN);
        }
        let is_promising =
            self.next_to_search.is_some_and(|next| next <= LIKELY_SLOTS || has_found);
        self.surveyors = if is_promising { surveyors } else { Vec::new() };
        if !self.slots_to_check.is_empty() || !self.surveyors.is_empty() {
            return Ok(Some(Duration::ZERO));
        }
        // With no meter configured, any that the terminal reports should still get its number.
        if self.unfound.is_empty() && !channel.terminal.meters.is_empty() {
            (self.next_to_search, self.last_search) = (None, None);
        } else if self.last_search.is_none_or(|last| last.elapsed() >= BETWEEN_SEARCHES) {
            (self.next_to_search, self.last_search) = (Some(1), Some(Instant::now()));
        }
        Ok(self
            .next_to_search
            .map(|next| if next <= LIKELY_SLOTS { Duration::ZERO } else { SLOW_PACE }))
    }

    /// Whether the meters that are most likely to be found have yet to be asked for.
    pub(super) fn is_urgent(&self) -> bool {
        !self.slots_to_check.is_empty()
    }

    /// Tells whether any is in use. A denial only says that these slots are empty.
    async fn query(&mut self, requester: &mut Requester, slots: &[u16]) -> Result<bool, Fault> {
        let answer = requester.ask(&Query::archive(slots)).await;
        let units = answer.frames.iter().flat_map(|frame| frame.units().units);
        let entries: Vec<Part> = units.flat_map(|unit| unit.parts).collect();
        self.unfound.retain(|pn| entries.iter().all(|it| it.values.integer("pn") != Some(*pn)));
        let journal = &requester.channel.context.journal;
        journal.room().await;
        journal.commit(archive::update(&requester.channel, &entries));
        answer.whole().map(|_| !entries.is_empty())
    }
}
