//! Decides when a terminal's history is fetched, and which series is next.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::civil::DateTime;
use tokio::time::Instant;

use super::refetch;
use super::series_progress::{FIRST_PLAUSIBLE_YEAR, SeriesProgress};
use super::series_refill::SeriesRefill;
use crate::driver_context::DriverContext;
use crate::settings::{Device, Store};
use crate::terminal::{CommandServer, Driver, Shadow};

/// How soon a step of the clock, or room after a gap, is noticed.
const TICK: Duration = Duration::from_secs(5);
const DEVICE_TIME_LIFE: Duration = Duration::from_hours(1);
/// A device's clock that is further off than these is broken, and is not heeded.
const GREATEST_LEAD: Duration = Duration::from_hours(366 * 24);
const GREATEST_LAG: Duration = Duration::from_hours(24);

pub struct Refill {
    context: DriverContext,
    /// They take turns.
    refills: VecDeque<SeriesRefill>,
    /// What the devices need after an instant to have stored its values.
    delay: Duration,
    due: Instant,
    gap_seen: u64,
    /// When the device's clock was last asked for, and what it showed.
    device_time: Option<(Instant, Option<DateTime>)>,
}

impl Refill {
    /// `None` if none of a terminal's devices has `history`.
    pub fn new<'a>(
        context: &DriverContext,
        devices: impl Iterator<Item = &'a Device>,
        delay: Duration,
    ) -> Option<Self> {
        let refills = devices.enumerate().flat_map(|(index, device)| {
            device.history.iter().map(move |plan| {
                SeriesRefill::new(
                    index,
                    device.origin.clone(),
                    plan.clone(),
                    device.store != Store::None,
                )
            })
        });
        let (context, refills, due) =
            (context.clone(), VecDeque::from_iter(refills), Instant::now());
        (!refills.is_empty()).then(|| Self {
            context,
            refills,
            delay,
            due,
            gap_seen: 0,
            device_time: None,
        })
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    pub(in crate::terminal) fn heed_refetches(&mut self) {
        for refill in &mut self.refills {
            if refetch::begin(&self.context, &refill.origin.device_id, refill.plan.series) {
                refill.reset();
                self.due = Instant::now();
            }
        }
    }

    /// Makes at most one fetch. Tells whether the terminal was heard.
    pub async fn run(
        &mut self,
        driver: &mut impl Driver,
        command_server: &mut CommandServer<'_>,
    ) -> bool {
        self.due = Instant::now() + TICK;
        if self.context.journal.refusal().is_some() {
            return false;
        }
        self.rewind_over_gaps();
        let Some((now, lag)) = self.now(driver, command_server.shadow()).await else {
            return false;
        };
        let waits = self.refills.iter().map(|refill| refill.wait(now)).enumerate();
        let Some((index, wait)) = waits.min_by_key(|(_, wait)| *wait) else { return false };
        let mut heard = false;
        if wait.is_zero() {
            heard = self.refills[index]
                .advance(&self.context, (now, lag), driver, command_server)
                .await;
            self.refills.rotate_left(index + 1);
        }
        self.due = Instant::now() + wait.min(TICK);
        heard
    }

    /// With how far the device's clock is behind that. A clock that is not synced is usually
    /// behind, so then the device's may lead.
    async fn now(
        &mut self,
        driver: &mut impl Driver,
        shadow: &Shadow,
    ) -> Option<(DateTime, Duration)> {
        if self.device_time.is_none_or(|(asked, _)| asked.elapsed() > DEVICE_TIME_LIFE) {
            let (asked, theirs) = (Instant::now(), driver.device_time().await.ok());
            self.device_time = Some((asked, theirs));
            if let Some(theirs) = theirs.filter(|_| self.context.clock.now().synced) {
                shadow.note_clock(self.context.drift(theirs).as_secs().saturating_mul(1000));
            }
        }
        let theirs =
            self.device_time.and_then(|(asked, it)| Some(it?.saturating_add(asked.elapsed())));
        let ours = self.context.local_now();
        let may_lead = |theirs: &DateTime| {
            let is_credible =
                ours.year() < FIRST_PLAUSIBLE_YEAR || *theirs < ours.saturating_add(GREATEST_LEAD);
            is_credible && !self.context.clock.now().synced
        };
        let now = theirs.filter(may_lead).map_or(ours, |theirs| theirs.max(ours));
        let lag = theirs.and_then(|theirs| now.duration_since(theirs).try_into().ok());
        let lag = lag.filter(|lag| *lag <= GREATEST_LAG).unwrap_or_default();
        (now.year() >= FIRST_PLAUSIBLE_YEAR).then_some((now.saturating_sub(self.delay), lag))
    }

    /// There is room again once the broker has acked as far as the latest gap.
    fn rewind_over_gaps(&mut self) {
        let (context, journal) = (&self.context, &self.context.journal);
        let progress = journal.progress();
        if progress.last_gap_seq <= self.gap_seen || progress.acked_seq < progress.last_gap_seq {
            return;
        }
        self.gap_seen = progress.last_gap_seq;
        let (last_damage, mut changes) = (journal.last_damage(), Vec::new());
        for refill in &mut self.refills {
            let (device_id, series) = (&refill.origin.device_id, refill.plan.series);
            let losses = journal.losses(device_id);
            if losses.is_empty() && last_damage == 0 {
                continue;
            }
            let mut progress = SeriesProgress::open(context, device_id, series);
            if progress.heed_damage(last_damage) || !losses.is_empty() {
                for (lost, forget) in losses {
                    progress.rewind(context, series, &lost);
                    changes.push(forget);
                }
                changes.push(progress.save(device_id, series));
                refill.reset();
            }
        }
        journal.force_append(Vec::new(), changes);
    }
}
