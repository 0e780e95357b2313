//! Removes old polls, and keeps those that a bill may need.

use std::collections::BTreeSet;

use metergate_consumption::midnights_around;

use super::gather::{Gathering, midnights_between};
use crate::closings::Role;
use crate::directory::Described;
use crate::store::{Range, Store, Table};

const DAY_MS: i64 = 86_400_000;

/// Up to the last noon before `limit_ts`, so that a midnight's polls go together.
pub(crate) fn thin_out(store: &Store, device: &Described, limit_ts: i64) -> anyhow::Result<()> {
    let before = midnights_around(limit_ts - DAY_MS / 2, &device.timezone)[0] + DAY_MS / 2;
    let (ids, devices) = ([device.billing.id.clone()], [device]);
    let first = store.read(
        Table::Polls,
        Range { limit: Some(1), ..Range::of(&device.tenant, &ids).between(0, before) },
    )?;
    let Some(from) = first.items.iter().map(|it| it.head.source_ts).chain(first.next).min() else {
        return Ok(());
    };
    let reach = device.billing.stand_in_limit_ms();
    let [from, to] = [from - reach - 1, before + reach];
    let gathering = Gathering::of(store, &devices, [from - reach, to + reach])?;
    let changes =
        device.billing.meters.iter().map(|it| it.from_ts).filter(|it| (from..to).contains(it));
    let mut kept = Vec::from_iter(
        gathering.found[0].readings.iter().filter(|it| it.0 == Role::Proof).map(|it| it.1.clone()),
    );
    for instant in BTreeSet::from_iter(midnights_between(device, from, to).chain(changes)) {
        kept.extend(gathering.stand_ins(vec![0], instant, true)?.into_iter().map(|it| it.1));
    }
    store.put(
        Table::Closings,
        kept.iter().filter(|it| it.head.source_ts < before).map(|it| Role::Kept.row(it)).collect(),
    )?;
    store.remove_polls(&device.tenant, &ids[0], before)
}
