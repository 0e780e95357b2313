//! Moves the mark of one series of one device, one fetch at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::DateTime;
use metergate_journal::Entry;
use metergate_telemetry::Origin;
use serde_json::json;
use tokio::time::Instant;

use super::series_progress::{Missing, SeriesProgress};
use super::{FetchRequest, Fetched, Offer, Plan, Series};
use crate::driver_context::DriverContext;
use crate::terminal::{CommandServer, Driver, Fault, Shadow};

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

pub(super) struct SeriesRefill {
    device: usize,
    pub(super) origin: Arc<Origin>,
    pub(super) plan: Plan,
    has_store: bool,
    /// As in its progress, if that has been read.
    next: Option<i64>,
    ignored: u32,
    /// Fetches in a row that got no further.
    retries: u32,
    not_before: Instant,
}

/// By slot, the points that a fetch gave values for.
type Found = BTreeMap<i64, Vec<String>>;

/// The slots that should be there by now.
#[derive(Clone, Copy)]
struct Reach {
    now: DateTime,
    /// How far the device's own clock is behind, which makes it freeze late.
    lag: Duration,
    oldest: i64,
    latest: i64,
}

impl SeriesRefill {
    pub(super) fn new(device: usize, origin: Arc<Origin>, plan: Plan, has_store: bool) -> Self {
        Self {
            has_store,
            device,
            origin,
            plan,
            next: None,
            ignored: 0,
            retries: 0,
            not_before: Instant::now(),
        }
    }

    /// After its progress has been changed.
    pub(super) fn reset(&mut self) {
        *self = Self::new(self.device, self.origin.clone(), self.plan.clone(), self.has_store);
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
        context: &DriverContext,
        (now, lag): (DateTime, Duration),
        driver: &mut impl Driver,
        command_server: &mut CommandServer<'_>,
    ) -> bool {
        let reach = self.reach(now, lag);
        let first = self.start(&mut self.progress(context), reach, context, &mut Vec::new());
        let window = if self.plan.series == Series::Curve { CURVE_WINDOW } else { 1 };
        let count = ((reach.latest - first) / self.step() + 1).clamp(0, window.into()) as u8;
        let mut fetched = Fetched::default();
        if count > 0 {
            fetched = driver.fetch(self.want(first, count, now), command_server).await;
        }
        self.ignored += u32::from(match &fetched.fault {
            Some(Fault::Timeout(_)) => {
                driver.device_time().await.map_or_else(|it| it.is_an_answer(), |_| true)
            }
            fault => fault.as_ref().is_some_and(Fault::is_an_answer),
        });
        let heard = fetched.heard;
        context.journal.room().await;
        self.settle(command_server.shadow(), reach, count, fetched);
        heard
    }

    /// Commits the records, the declarations and the mark together.
    fn settle(&mut self, shadow: &Shadow, reach: Reach, count: u8, fetched: Fetched) {
        let context = shadow.context();
        let (series, mut progress) = (self.plan.series, self.progress(context));
        let Fetched { frozen, mut entries, fault, has_no_store, .. } = fetched;
        let first = self.start(&mut progress, reach, context, &mut entries);
        // Its progress forgets the oldest of a series with very many holes.
        let mut found = Found::new();
        for frozen in &frozen {
            let names =
                frozen.values.iter().filter(|(_, value)| value.is_some()).map(|it| it.0.clone());
            found.entry(series.slot_of(frozen.at)).or_default().extend(names);
        }
        let records = progress.admit(context, frozen, Offer::Fetched);
        let found_more = !records.is_empty();
        entries.extend(records);
        shadow.take_history(&mut entries);
        let (grace, reason) = match (has_no_store, &fault) {
            (true, _) => (POLL_GRACE, "not_polled"),
            (false, Some(_)) => (series.grace() + reach.lag, "no_reply"),
            (false, None) => (series.grace() + reach.lag, "not_held"),
        };
        let is_final = fault.is_none() || self.ignored >= ATTEMPTS;
        let (mut next, end) = (first, first + i64::from(count) * self.step());
        while is_final && next < end {
            match self
                .lacking(&progress, &found, next, reach)
                .filter(|it| it.is_empty() || !has_no_store)
            {
                None => entries.extend(self.declare(&mut progress, context)),
                Some(_) if self.age(next, reach.now) < grace => break,
                Some(_) if has_no_store && next <= progress.watched_since => {}
                Some(points) => {
                    let missing =
                        Missing { first: next, last: next, reason: reason.to_owned(), points };
                    entries.extend(self.add_missing(&mut progress, context, missing));
                }
            }
            next += self.step();
        }
        if next < end || next > reach.latest {
            entries.extend(self.declare(&mut progress, context));
        }
        progress.is_refetching &= next < reach.oldest;
        if progress.next.replace(next) != Some(next) || !entries.is_empty() {
            context
                .journal
                .force_append(entries, vec![progress.save(&self.origin.device_id, series)]);
        }
        self.next = Some(next);
        self.pace(next < end, is_final, found_more && next > first);
    }

    /// `None` if the slot is whole, and no names if it has nothing at all.
    fn lacking(
        &self,
        progress: &SeriesProgress,
        found: &Found,
        slot: i64,
        reach: Reach,
    ) -> Option<Vec<String>> {
        let found = found.get(&slot).map_or(&[][..], Vec::as_slice);
        if found.is_empty() && !progress.has_any(slot) {
            return Some(Vec::new());
        }
        // Every meter has the first of a freeze's points.
        let is_kept = |(index, point): &(usize, &String)| {
            (*index == 0 && self.plan.series != Series::Curve)
                || progress.has_since(point, reach.oldest)
        };
        let kept = self.plan.points.iter().enumerate().filter(is_kept).map(|(_, point)| point);
        let lacking = kept.filter(|point| !found.contains(point) && !progress.has(point, slot));
        Some(Vec::from_iter(lacking.cloned())).filter(|lacking| !lacking.is_empty())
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
        }
    }

    /// The first slot to ask for.
    fn start(
        &self,
        progress: &mut SeriesProgress,
        reach: Reach,
        context: &DriverContext,
        entries: &mut Vec<Entry>,
    ) -> i64 {
        let Some(next) = progress.next.filter(|next| !self.is_ahead(*next, reach.now)) else {
            progress.watched_since = reach.latest;
            let is_from_now = !self.has_store || std::mem::take(&mut progress.begins_at_latest);
            return if is_from_now { reach.latest } else { reach.oldest };
        };
        // The step may have been changed since the mark was set.
        let next = self.on_grid(next + self.step() - 1);
        if progress.is_refetching {
            return next;
        } else if next < reach.oldest {
            let (last, reason) = (reach.oldest - self.step(), "beyond_horizon".to_owned());
            entries.extend(self.add_missing(
                progress,
                context,
                Missing { first: next, last, reason, points: Vec::new() },
            ));
        }
        next.max(reach.oldest)
    }

    /// Gives the declaration of the slots before them, if these cannot join those.
    fn add_missing(
        &self,
        progress: &mut SeriesProgress,
        context: &DriverContext,
        new: Missing,
    ) -> Option<Entry> {
        let joins = |it: &&mut Missing| {
            (&it.reason, &it.points, it.last + self.step()) == (&new.reason, &new.points, new.first)
        };
        if let Some(missing) = progress.missing.as_mut().filter(joins) {
            missing.last = new.last;
            return None;
        }
        let declaration = self.declare(progress, context);
        progress.missing = Some(new);
        declaration
    }

    fn declare(&self, progress: &mut SeriesProgress, context: &DriverContext) -> Option<Entry> {
        let (Missing { first, last, reason, points }, series) =
            (progress.missing.take()?, self.plan.series);
        let detail = json!({
            "series": series.name(),
            "fromTs": context.unix_ms(series.instant(first)),
            "toTs": context.unix_ms(series.instant(last)),
            "count": (last - first) / self.step() + 1,
            "reason": reason,
            "points": (!points.is_empty()).then_some(points),
        });
        Some(context.event(self.origin.clone(), "history_missing", &detail))
    }

    fn reach(&self, now: DateTime, lag: Duration) -> Reach {
        let slot = |time| self.on_grid(self.plan.series.slot_during(time));
        let (latest, horizon) = (slot(now), slot(now.saturating_sub(self.plan.horizon)));
        Reach { now, lag, oldest: latest.min(horizon + self.step()), latest }
    }

    fn want(&self, slot: i64, count: u8, now: DateTime) -> FetchRequest {
        let Plan { series, step, .. } = self.plan;
        let is_fresh = self.age(slot, now) < POLL_GRACE;
        FetchRequest {
            device: self.device,
            series,
            first: series.instant(slot),
            step,
            count,
            is_fresh,
        }
    }

    fn is_ahead(&self, next: i64, now: DateTime) -> bool {
        self.plan.series.instant(next - self.step()) > now.saturating_add(CLOCK_SLACK)
    }

    fn age(&self, slot: i64, now: DateTime) -> Duration {
        now.duration_since(self.plan.series.instant(slot)).try_into().unwrap_or_default()
    }

    fn progress(&self, context: &DriverContext) -> SeriesProgress {
        SeriesProgress::open(context, &self.origin.device_id, self.plan.series)
    }

    fn on_grid(&self, slot: i64) -> i64 {
        slot - slot.rem_euclid(self.step())
    }

    fn step(&self) -> i64 {
        self.plan.step.into()
    }
}
