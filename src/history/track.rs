//! Moves the mark of one series of one device, one fetch at a time.

use std::sync::Arc;
use std::time::Duration;

use jiff::civil::DateTime;
use metergate_telemetry::{Body, Event, Origin};
use serde_json::json;
use tokio::time::Instant;

use super::book::{Book, Missing};
use super::{Fetched, Plan, Series, Want};
use crate::journal::Entry;
use crate::site::Site;
use crate::terminal::{Counter, Driver, Fault};

/// A day's points at 15 minutes, which fit any terminal's frame.
const CURVE_WINDOW: u8 = 96;
/// For how long after midnight a poll may stand in for a freeze.
const POLL_GRACE: Duration = Duration::from_mins(15);
/// A device that ignores the same fetch this often, while it answers others, is not asked again.
const ATTEMPTS: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_mins(15);
/// A mark further ahead than this was set by a clock that was wrong.
const CLOCK_SLACK: Duration = Duration::from_hours(1);

pub(super) struct Track {
    device: usize,
    pub(super) origin: Arc<Origin>,
    pub(super) plan: Plan,
    /// As in the book, if that has been read.
    next: Option<i64>,
    window: u8,
    ignored: u32,
    /// Fetches in a row that got no further.
    retries: u32,
    pub(super) not_before: Instant,
}

/// The slots that should be there by now.
#[derive(Clone, Copy)]
struct Reach {
    now: DateTime,
    oldest: i64,
    latest: i64,
}

impl Track {
    pub(super) fn new(device: usize, origin: Arc<Origin>, plan: Plan) -> Self {
        let window = if plan.series == Series::Curve { CURVE_WINDOW } else { 1 };
        let not_before = Instant::now();
        Self { device, origin, plan, next: None, window, ignored: 0, retries: 0, not_before }
    }

    /// After its book has been changed.
    pub(super) fn reset(&mut self) {
        *self = Self::new(self.device, self.origin.clone(), self.plan);
    }

    /// How long until it has something to fetch.
    pub(super) fn wait(&self, now: DateTime) -> Duration {
        let until_next = match self.next.filter(|next| !self.is_ahead(*next, now)) {
            Some(next) => self.plan.series.instant(next).duration_since(now).try_into(),
            None => Ok(Duration::ZERO),
        };
        until_next.unwrap_or_default().max(self.not_before - Instant::now())
    }

    /// Tells whether the device was heard.
    pub(super) async fn advance(
        &mut self,
        site: &Site,
        now: DateTime,
        driver: &mut impl Driver,
        counter: &mut Counter<'_>,
    ) -> bool {
        let reach = self.reach(now);
        let first = self.start(&mut self.book(site), reach, site, &mut Vec::new());
        let count = ((reach.latest - first) / self.step() + 1).clamp(0, self.window.into()) as u8;
        let mut fetched = Fetched::default();
        if count > 0 {
            fetched = driver.fetch(self.want(first, count, now), counter).await;
        }
        if count > 1 && fetched.frozen.is_empty() && fetched.fault.is_none() {
            match self.has_some_of(first, count, now, driver, counter).await {
                Ok(true) => {
                    self.window = count / 2;
                    return true;
                }
                Ok(false) => {}
                Err(fault) => fetched.fault = Some(fault),
            }
        }
        if matches!(fetched.fault, Some(Fault::Timeout(_))) {
            let is_there = driver.device_time().await.map_or_else(|it| it.is_an_answer(), |_| true);
            self.ignored += u32::from(is_there);
        }
        let heard = fetched.heard;
        site.journal.room().await;
        self.settle(site, reach, count, fetched);
        heard
    }

    /// Some terminals refuse a whole window if it is too long, or if part of it is gone.
    async fn has_some_of(
        &self,
        first: i64,
        count: u8,
        now: DateTime,
        driver: &mut impl Driver,
        counter: &mut Counter<'_>,
    ) -> Result<bool, Fault> {
        let slots = (0..count.into()).map(|index: i64| first + index * self.step());
        let mut overdue = slots.filter(|slot| self.age(*slot, now) >= self.plan.series.grace());
        for slot in [overdue.next(), overdue.next_back()].into_iter().flatten() {
            let probed = driver.fetch(self.want(slot, 1, now), counter).await;
            if !probed.frozen.is_empty() {
                return Ok(true);
            }
            probed.fault.map_or(Ok(()), Err)?;
        }
        Ok(false)
    }

    /// Commits the records, the declarations and the mark together.
    fn settle(&mut self, site: &Site, reach: Reach, count: u8, fetched: Fetched) {
        let (series, mut book) = (self.plan.series, self.book(site));
        let Fetched { frozen, through, mut entries, fault, has_no_store, .. } = fetched;
        let first = self.start(&mut book, reach, site, &mut entries);
        let with_values = frozen.iter().filter(|it| it.values.iter().any(|(_, it)| it.is_some()));
        let found: Vec<_> = with_values.map(|frozen| series.slot_of(frozen.at)).collect();
        entries.extend(book.admit(site, frozen));
        let (grace, reason) = match (has_no_store, &fault) {
            (true, _) => (POLL_GRACE, "not_polled"),
            (false, Some(_)) => (series.grace(), "no_reply"),
            (false, None) => (series.grace(), "not_held"),
        };
        let through = through.map(|it| series.slot_of(it)).filter(|it| *it >= first);
        let end =
            (first + i64::from(count) * self.step()).min(through.map_or(i64::MAX, |it| it + 1));
        let is_final = fault.is_none() || has_no_store || self.ignored >= ATTEMPTS;
        let mut next = first;
        while is_final && next < end {
            if found.contains(&next) || book.has(next) {
                entries.extend(self.declare(&mut book, site));
            } else if self.age(next, reach.now) < grace {
                break;
            } else if !(has_no_store && next <= book.watched_since) {
                entries.extend(self.add_missing(&mut book, site, [next, next], reason));
            }
            next += self.step();
        }
        if next < end || next > reach.latest {
            entries.extend(self.declare(&mut book, site));
        }
        if book.next.replace(next) != Some(next) || !entries.is_empty() {
            site.journal.insist(entries, vec![book.save(&self.origin.device_id, series)]);
        }
        self.next = Some(next);
        self.pace(next < end, is_final, !found.is_empty() && next > first);
    }

    fn pace(&mut self, is_stuck: bool, was_final: bool, found_more: bool) {
        if was_final {
            self.ignored = 0;
        }
        if found_more || self.ignored == 1 {
            self.retries = 0;
        }
        if is_stuck {
            let pause = FIRST_RETRY.saturating_mul(4u32.saturating_pow(self.retries));
            self.not_before = Instant::now() + pause.min(LONGEST_RETRY);
            self.retries += 1;
        } else if self.plan.series == Series::Curve {
            self.window = self.window.saturating_mul(2).min(CURVE_WINDOW);
        }
    }

    /// The first slot to ask for.
    fn start(&self, book: &mut Book, reach: Reach, site: &Site, entries: &mut Vec<Entry>) -> i64 {
        let Some(next) = book.next.filter(|next| !self.is_ahead(*next, reach.now)) else {
            book.watched_since = reach.latest;
            return reach.oldest;
        };
        // The step may have been changed since the mark was set.
        let next = self.on_grid(next + self.step() - 1);
        if next < reach.oldest {
            let passed = [next, reach.oldest - self.step()];
            entries.extend(self.add_missing(book, site, passed, "beyond_horizon"));
        }
        next.max(reach.oldest)
    }

    /// Gives the declaration of the slots before them, if these cannot join those.
    fn add_missing(
        &self,
        book: &mut Book,
        site: &Site,
        [first, last]: [i64; 2],
        reason: &str,
    ) -> Option<Entry> {
        let joins = |it: &&mut Missing| it.reason == reason && it.last + self.step() == first;
        if let Some(missing) = book.missing.as_mut().filter(joins) {
            missing.last = last;
            return None;
        }
        let declaration = self.declare(book, site);
        book.missing = Some(Missing { first, last, reason: reason.to_owned() });
        declaration
    }

    fn declare(&self, book: &mut Book, site: &Site) -> Option<Entry> {
        let (Missing { first, last, reason }, series) = (book.missing.take()?, self.plan.series);
        let detail = json!({
            "series": series.name(),
            "fromTs": site.unix_ms(series.instant(first)),
            "toTs": site.unix_ms(series.instant(last)),
            "count": (last - first) / self.step() + 1,
            "reason": reason,
        });
        let event = Body::Event(Event::new("history_missing", &detail));
        Some(Entry::new(self.origin.clone(), site.clock.now(), None, &event))
    }

    fn reach(&self, now: DateTime) -> Reach {
        let slot = |time| self.on_grid(self.plan.series.slot_during(time));
        let (latest, horizon) = (slot(now), slot(now.saturating_sub(self.plan.horizon)));
        Reach { now, oldest: latest.min(horizon + self.step()), latest }
    }

    fn want(&self, slot: i64, count: u8, now: DateTime) -> Want {
        let Plan { series, step, .. } = self.plan;
        let is_fresh = self.age(slot, now) < POLL_GRACE;
        Want { device: self.device, series, first: series.instant(slot), step, count, is_fresh }
    }

    fn is_ahead(&self, next: i64, now: DateTime) -> bool {
        self.plan.series.instant(next - self.step()) > now.saturating_add(CLOCK_SLACK)
    }

    fn age(&self, slot: i64, now: DateTime) -> Duration {
        now.duration_since(self.plan.series.instant(slot)).try_into().unwrap_or_default()
    }

    fn book(&self, site: &Site) -> Book {
        Book::open(site, &self.origin.device_id, self.plan.series)
    }

    fn on_grid(&self, slot: i64) -> i64 {
        slot - slot.rem_euclid(self.step())
    }

    fn step(&self) -> i64 {
        self.plan.step.into()
    }
}
