//! One device's closings, made into the samples and the doubts that its rows are worked out from.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use metergate_consumption::{
    Flag, GREATEST_SKEW_MS, Kind, STAND_IN_LIMIT_MS, Sample, midnight, nearest_date, same_ratios,
    total_of,
};

use crate::closings::{Role, standard_value};
use crate::directory::Described;
use crate::record::{Head, Reading};

const HOUR_MS: i64 = 3_600_000;
/// A gateway repeats an event daily while its cause lasts.
const STANDING_MS: i64 = 24 * HOUR_MS;

#[derive(Default)]
pub(super) struct Evidence {
    /// Freezes, and the polls that count.
    pub(super) readings: Vec<(Role, Reading)>,
    pub(super) kept: Vec<Reading>,
    suspects: Vec<Reading>,
    /// Voids, skews and doubts.
    marks: Vec<(Role, Reading)>,
}

impl Evidence {
    pub(super) fn add(&mut self, role: Role, reading: Reading) {
        match role {
            Role::Day | Role::Month | Role::Near | Role::Proof => {
                self.readings.push((role, reading))
            }
            Role::Kept => self.kept.push(reading),
            Role::Suspect => self.suspects.push(reading),
            Role::Void | Role::Skew | Role::Doubt(_) => self.marks.push((role, reading)),
        }
    }

    /// Call it once all is added.
    pub(super) fn drop_voided(&mut self) {
        let voids = BTreeSet::from_iter(
            self.marks
                .iter()
                .filter(|it| it.0 == Role::Void)
                .map(|it| (it.1.head.seq, it.1.head.run_id.clone())),
        );
        let stands = |it: &Reading| {
            !it.head.is_unsynced() || !voids.contains(&(it.head.seq, it.head.run_id.clone()))
        };
        [&mut self.readings, &mut self.marks]
            .into_iter()
            .for_each(|all| all.retain(|it| stands(&it.1)));
        [&mut self.kept, &mut self.suspects].into_iter().for_each(|all| all.retain(stands));
    }

    /// Of a poll's cumulative points, those that were on their course.
    pub(super) fn sound_part(&self, poll: &Reading) -> Reading {
        let total = |name: &str| total_of(name).map(|it| it.0);
        let suspects = self.suspects.iter().filter(|it| it.head.is_same_record(&poll.head));
        let bad = Vec::from_iter(suspects.flat_map(|it| &it.points).map(|it| total(&it.name)));
        poll.only(|it| {
            it.value.number().is_some()
                && total(&it.name).is_some()
                && !bad.contains(&total(&it.name))
        })
    }

    /// Whether a point has no freeze there. The polls that were set aside may not be the nearest, since
    /// they can come before the inventory that gives the timezone.
    pub(super) fn lacks(&self, instant: i64) -> bool {
        let is_good = |(role, it): &&(Role, Reading)| {
            matches!(role, Role::Day | Role::Month)
                && (it.head.source_ts - instant).abs() <= STAND_IN_LIMIT_MS
                && !it.head.assumed
                && !it.head.is_unsynced()
        };
        let good = Vec::from_iter(
            self.readings.iter().filter(is_good).flat_map(|it| &it.1.points).map(|it| &it.name),
        );
        good.is_empty()
            || self
                .readings
                .iter()
                .filter(|it| it.0 != Role::Month)
                .flat_map(|it| &it.1.points)
                .any(|it| !good.contains(&&it.name))
    }

    /// Whether it begins with an assumed meter, which an earlier one would rule out.
    pub(super) fn begins_assumed(&self) -> bool {
        self.readings
            .iter()
            .min_by_key(|it| it.1.head.source_ts)
            .is_some_and(|it| it.1.head.assumed && it.1.head.meter_id.is_some())
    }

    pub(super) fn into_samples(mut self, device: &Described) -> (Vec<Sample>, Vec<(i64, Flag)>) {
        self.sort_by_arrival();
        let mut doubts = self.doubts(device);
        doubts.extend(self.conflicts());
        let samples = self.readings.iter().filter_map(|(role, reading)| {
            let head = &*reading.head;
            let closes =
                || midnight(nearest_date(head.source_ts, &device.timezone), &device.timezone);
            let values =
                reading.points.iter().filter_map(|it| Some((it.name.clone(), standard_value(it)?)));
            Some(Sample {
                kind: match role {
                    Role::Day => Kind::DayEnd(closes()),
                    Role::Month => Kind::MonthEnd(closes()),
                    _ => Kind::Poll,
                },
                source_ts: head.source_ts,
                read_ts: head.read_ts,
                meter_id: head.meter_id.clone(),
                ratios: if head.assumed {
                    self.assumed_ratios(head, device)?
                } else {
                    [head.ct, head.pt]
                },
                is_assumed: head.assumed,
                has_doubtful_time: self.has_doubtful_time(head),
                values: values.collect(),
            })
        });
        (samples.collect(), doubts)
    }

    /// As their gateways took them in, which does not depend on when the hub did.
    fn sort_by_arrival(&mut self) {
        let mut run_ends = HashMap::new();
        for (_, Reading { head, .. }) in &self.readings {
            let end = run_ends.entry(&*head.run_id).or_insert(None);
            *end = head.ingest_ts.max(*end);
        }
        let keys = Vec::from_iter(
            self.readings.iter().map(|it| (run_ends[&*it.1.head.run_id], it.1.head.seq, it.0)),
        );
        let mut keyed = Vec::from_iter(keys.into_iter().zip(std::mem::take(&mut self.readings)));
        keyed.sort_by_key(|it| it.0);
        self.readings = keyed.into_iter().map(|it| it.1).collect();
    }

    /// `None` if its instant had a sample already, or if it may be from either of two meters.
    /// Between two that agree, it has their ratios.
    fn assumed_ratios(
        &self,
        head: &Head,
        device: &Described,
    ) -> Option<[Option<metergate_telemetry::Number>; 2]> {
        let known = || self.readings.iter().filter(|it| !it.1.head.assumed);
        let has_stood_in = |(role, it): &(Role, Reading)| {
            let is_long_before = it
                .head
                .ingest_ts
                .zip(head.ingest_ts)
                .is_some_and(|(ours, theirs)| theirs.saturating_sub(ours) > HOUR_MS);
            matches!(role, Role::Near | Role::Proof)
                && (it.head.source_ts - head.source_ts).abs() <= STAND_IN_LIMIT_MS
                && is_long_before
                && !it.head.is_unsynced()
        };
        let heads = || known().map(|it| &*it.1.head);
        let before =
            heads().filter(|it| it.source_ts < head.source_ts).max_by_key(|it| it.source_ts);
        let after =
            heads().filter(|it| it.source_ts >= head.source_ts).min_by_key(|it| it.source_ts);
        let agreed = before
            .zip(after)
            .filter(|(a, b)| same_ratios([a.ct, a.pt], [b.ct, b.pt]))
            .map_or(head, |it| it.0);
        let meters =
            before.zip(after).and_then(|(a, b)| a.meter_id.as_ref().zip(b.meter_id.as_ref()));
        let may_be_either = device.billing.meters.is_empty() && meters.is_some_and(|(a, b)| a != b);
        (!may_be_either && !known().any(has_stood_in)).then_some([agreed.ct, agreed.pt])
    }

    fn has_doubtful_time(&self, head: &Head) -> bool {
        let Some(ingest_ts) = head.ingest_ts.filter(|_| head.is_dated_by("device")) else {
            return head.is_unsynced() || head.is_dated_by("ingest");
        };
        let is_skewed = |it: &(Role, Reading)| {
            it.0 == Role::Skew
                && (-1000..STANDING_MS + HOUR_MS)
                    .contains(&ingest_ts.saturating_sub(it.1.head.source_ts))
        };
        (!head.is_unsynced() && head.source_ts.saturating_sub(ingest_ts) > GREATEST_SKEW_MS as i64)
            || self.marks.iter().any(is_skewed)
    }

    fn doubts(&self, device: &Described) -> Vec<(i64, Flag)> {
        let (mut doubts, heads) = (Vec::new(), || self.readings.iter().map(|it| &*it.1.head));
        for (role, Reading { head: event, .. }) in &self.marks {
            let Role::Doubt(flag) = *role else { continue };
            // A gateway forgets the cause when it starts again.
            let is_touched = |it: &&Head| {
                it.is_same_run(event)
                    && flag != Flag::AddressConflict
                    && (0..STANDING_MS).contains(&(it.source_ts - event.source_ts))
            };
            doubts.extend(
                heads().filter(is_touched).chain([&**event]).map(|it| (it.source_ts, flag)),
            );
        }
        // The dated meters are from an earlier inventory, so the gateway may now know better.
        let dated_ts = device.dated.as_ref().and_then(|it| it.dated.as_ref()).map(|it| it.0);
        let is_current = device
            .listing
            .as_ref()
            .zip(device.dated.as_ref())
            .is_some_and(|(now, dated)| now.is_dated && Arc::ptr_eq(now, dated));
        let Some(since) = dated_ts.filter(|_| !is_current) else { return doubts };
        for head in heads().filter(|it| !it.assumed && it.source_ts > since) {
            let Some(meter) = device.billing.meter_at(head.source_ts) else { continue };
            let is_other_meter = head
                .meter_id
                .as_ref()
                .zip(meter.number.as_ref())
                .is_some_and(|(a, b)| a.trim_start_matches('0') != b.trim_start_matches('0'));
            let is_other_ratio = !device.billing.is_primary_at(head.source_ts)
                && !same_ratios([head.ct, head.pt], [meter.ct, meter.pt]);
            let flags =
                [(is_other_meter, Flag::MeterMismatch), (is_other_ratio, Flag::RatioMismatch)];
            doubts.extend(flags.into_iter().filter(|it| it.0).map(|it| (head.source_ts, it.1)));
        }
        doubts
    }

    /// Two gateways that report one id in turn may be reading two meters.
    fn conflicts(&self) -> Vec<(i64, Flag)> {
        let mut heads = Vec::from_iter(
            self.readings
                .iter()
                .map(|it| &*it.1.head)
                .filter(|it| !it.assumed && !it.is_unsynced()),
        );
        if heads.iter().all(|it| it.gateway_id == heads[0].gateway_id) {
            return Vec::new();
        }
        heads.sort_by_key(|it| it.ingest_ts);
        heads.dedup_by_key(|it| &it.gateway_id);
        let is_return = |it: &&[&Head]| it[0].gateway_id == it[2].gateway_id;
        heads
            .windows(3)
            .filter(is_return)
            .flat_map(|it| &it[1..])
            .map(|it| (it.source_ts, Flag::AddressConflict))
            .collect()
    }
}
