//! Reads from the store what some devices' rows need. The devices share a tenant and a timezone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use metergate_consumption::{MARGIN_DAYS, TOTALS, midnights_around};

use super::evidence::Evidence;
use crate::closings::{self, Role};
use crate::directory::Described;
use crate::record::Reading;
use crate::store::{Range, Store, Table};

const DAY_MS: i64 = 86_400_000;
/// Most devices have a poll this near, which spares reading a quarter of an hour of them.
const FIRST_REACH_MS: i64 = 60_000;
/// For the meter that was there before an absence.
const LOOK_BACK_MS: i64 = 400 * DAY_MS;
const MAX_RELEASED_TARIFFS: u8 = 14;

pub(super) struct Gathering<'a> {
    store: &'a Store,
    devices: &'a [&'a Described],
    places: HashMap<&'a str, usize>,
    pub(super) found: Vec<Evidence>,
}

impl<'a> Gathering<'a> {
    /// With their closings between these times.
    pub(super) fn of(
        store: &'a Store,
        devices: &'a [&'a Described],
        [from, to]: [i64; 2],
    ) -> anyhow::Result<Self> {
        let places = devices.iter().map(|it| &*it.billing.id).zip(0..).collect();
        let mut gathering = Self {
            store,
            devices,
            places,
            found: devices.iter().map(|_| Evidence::default()).collect(),
        };
        for (at, role, reading) in
            gathering.closings(&Vec::from_iter(0..devices.len()), from, to)?
        {
            gathering.found[at].add(role, reading);
        }
        gathering.found.iter_mut().for_each(Evidence::drop_voided);
        Ok(gathering)
    }

    /// `released_until` is the store's.
    pub(super) fn for_rows(
        store: &'a Store,
        devices: &'a [&'a Described],
        bounds: &[i64],
        released_until: i64,
    ) -> anyhow::Result<Vec<Evidence>> {
        let longest = devices.iter().map(|it| it.billing.stand_in_limit_ms()).max().unwrap_or(0);
        let margin = (MARGIN_DAYS + longest / DAY_MS) * DAY_MS + DAY_MS / 2;
        let [from, to] = [bounds[0] - margin, bounds[bounds.len() - 1] + margin];
        let mut gathering = Self::of(store, devices, [from, to])?;
        let mut midnights = BTreeSet::from_iter(bounds.iter().copied());
        if from < released_until {
            gathering.add_released(from, to.min(released_until))?;
            midnights.extend(midnights_between(
                devices[0],
                bounds[0],
                bounds[bounds.len() - 1].min(released_until),
            ));
        }
        let mut changes = BTreeMap::<_, Vec<_>>::new();
        for (at, device) in devices.iter().enumerate() {
            let times = device
                .billing
                .meters
                .iter()
                .map(|it| it.from_ts)
                .filter(|it| (from..to).contains(it));
            times.for_each(|ts| changes.entry(ts).or_default().push(at));
        }
        let mut polls = Vec::new();
        for instant in midnights {
            let lacking =
                Vec::from_iter((0..devices.len()).filter(|at| gathering.found[*at].lacks(instant)));
            polls.extend(gathering.stand_ins(lacking, instant, false)?);
        }
        for (instant, places) in changes {
            polls.extend(gathering.stand_ins(places, instant, true)?);
        }
        polls.into_iter().for_each(|(at, poll)| gathering.found[at].add(Role::Near, poll));
        gathering.look_back(from)?;
        Ok(gathering.found)
    }

    fn ids(&self, places: &[usize]) -> Vec<String> {
        places.iter().map(|at| self.devices[*at].billing.id.clone()).collect()
    }

    fn closings(
        &self,
        places: &[usize],
        from: i64,
        to: i64,
    ) -> anyhow::Result<Vec<(usize, Role, Reading)>> {
        let mut found = Vec::new();
        for row in self.store.get(
            Table::Closings,
            Range::of(&self.devices[0].tenant, &self.ids(places)).between(from, to),
        )? {
            if let Some((at, role)) = self.places.get(&*row.device).zip(Role::named(&row.name)) {
                found.push((*at, role, row.into_reading()?));
            }
        }
        Ok(found)
    }

    /// The first release stored freezes, and made no closings of them.
    fn add_released(&mut self, from: i64, to: i64) -> anyhow::Result<()> {
        let forms = Vec::from_iter(
            [String::new()]
                .into_iter()
                .chain((1..=MAX_RELEASED_TARIFFS).map(|it| format!("_t{it}"))),
        );
        let names = ["day_end_", "month_end_"]
            .iter()
            .flat_map(|it| TOTALS.map(|total| format!("{it}{total}")));
        let names = Vec::from_iter(
            names.flat_map(|name| forms.iter().map(move |form| format!("{name}{form}"))),
        );
        let ids = self.ids(&Vec::from_iter(0..self.devices.len()));
        let range =
            Range { names: &names, ..Range::of(&self.devices[0].tenant, &ids).between(from, to) };
        for Reading { head, points } in self.store.read(Table::Frozen, range)?.items {
            let Some(at) = self.places.get(&*head.device_id) else { continue };
            closings::of_history(&head, &points)
                .into_iter()
                .for_each(|(role, it)| self.found[*at].add(role, it));
        }
        Ok(())
    }

    /// For each of these devices' points, the nearest sound poll on either side of the instant.
    pub(super) fn stand_ins(
        &self,
        mut places: Vec<usize>,
        instant: i64,
        needs_both_sides: bool,
    ) -> anyhow::Result<Vec<(usize, Reading)>> {
        let mut found = Vec::new();
        for is_wide in [false, true].into_iter().filter(|it| *it || !needs_both_sides) {
            let reach = |at: usize| {
                if is_wide { self.devices[at].billing.stand_in_limit_ms() } else { FIRST_REACH_MS }
            };
            let mut polls = BTreeMap::<_, Vec<_>>::new();
            for width in BTreeSet::from_iter(places.iter().map(|at| reach(*at))) {
                let ids = self
                    .ids(&Vec::from_iter(places.iter().copied().filter(|at| reach(*at) == width)));
                for poll in self
                    .store
                    .read(
                        Table::Polls,
                        Range::of(&self.devices[0].tenant, &ids)
                            .between(instant - width, instant + width + 1),
                    )?
                    .items
                {
                    if let Some(at) = self.places.get(&*poll.head.device_id) {
                        polls.entry(*at).or_default().push(poll);
                    }
                }
            }
            places.retain(|&at| {
                let kept = self.found[at]
                    .kept
                    .iter()
                    .filter(|it| (it.head.source_ts - instant).abs() <= reach(at));
                let mut near = Vec::from_iter(
                    polls
                        .get(&at)
                        .into_iter()
                        .flatten()
                        .chain(kept)
                        .map(|it| self.found[at].sound_part(it)),
                );
                near.sort_by_key(|it| {
                    (it.head.is_unsynced(), (it.head.source_ts - instant).abs(), it.head.seq)
                });
                let mut taken = BTreeSet::new();
                for poll in &mut near {
                    poll.points.retain(|it| {
                        taken.insert((it.name.clone(), poll.head.source_ts < instant))
                    });
                }
                near.retain(|it| !it.points.is_empty());
                let is_done = is_wide || near.first().is_some_and(|it| !it.head.is_unsynced());
                found.extend(near.into_iter().filter(|_| is_done).map(|it| (at, it)));
                !is_done
            });
        }
        Ok(found)
    }

    fn look_back(&mut self, before: i64) -> anyhow::Result<()> {
        for at in 0..self.devices.len() {
            if self.found[at].begins_assumed() && self.devices[at].billing.meters.is_empty() {
                let earlier = self.closings(&[at], before - LOOK_BACK_MS, before)?.into_iter();
                let known = earlier.filter(|(_, role, it)| {
                    *role <= Role::Proof && !it.head.assumed && it.head.meter_id.is_some()
                });
                let first = self.found[at]
                    .readings
                    .iter()
                    .map(|it| &it.1.head)
                    .min_by_key(|it| it.source_ts)
                    .cloned();
                let last = known.max_by_key(|it| it.2.head.source_ts);
                if let Some((_, role, reading)) = last
                    .filter(|it| first.is_some_and(|first| first.meter_id != it.2.head.meter_id))
                {
                    self.found[at].add(role, reading);
                }
            }
        }
        Ok(())
    }
}

/// After `from`, and before `to`.
pub(super) fn midnights_between(
    device: &Described,
    from: i64,
    to: i64,
) -> impl Iterator<Item = i64> {
    let next = |ts: &i64| Some(midnights_around(*ts, &device.timezone)[1]).filter(|it| it > ts);
    std::iter::successors(next(&from), next).take_while(move |it| *it < to)
}
