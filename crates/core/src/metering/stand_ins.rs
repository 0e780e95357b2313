//! Which polls are kept, in case nothing is frozen at a midnight or noted at a change of meter.

use metergate_consumption::{Sample, midnights_around};
use metergate_support::clock::FIRST_PLAUSIBLE_MS;

use super::Place;
use crate::closings::Role;

/// Before an instant, a poll is kept only this often, which spares the flash.
const SPACING_MS: i64 = 60_000;

/// The instant that a poll is to be kept for: the first poll after it, and the last before it.
pub(super) fn instant_for(
    place: Place<'_>,
    ts: i64,
    previous_ts: Option<i64>,
    kept_ts: i64,
) -> Option<i64> {
    let ([last, next], limit) =
        (instants_around(place, ts), place.device.point.billing.stand_in_limit_ms());
    let is_first = previous_ts.is_none_or(|previous| !(last..=ts).contains(&previous));
    let is_due = ts.abs_diff(kept_ts) >= SPACING_MS as u64
        || (next - ts <= SPACING_MS && next - kept_ts > SPACING_MS);
    (is_first && ts - last <= limit)
        .then_some(last)
        .or((is_due && next - ts <= limit).then_some(next))
}

/// For a reading that is out of order, as a sleeper's stored ones are, or that has only tariffs.
pub(super) fn keep_unchecked(place: Place<'_>, sample: &Sample) {
    let ts = sample.source_ts;
    let nearest =
        instants_around(place, ts).into_iter().min_by_key(|it| it.abs_diff(ts)).unwrap_or(ts);
    if ts >= FIRST_PLAUSIBLE_MS
        && !sample.values.is_empty()
        && (nearest - ts).abs() <= place.device.point.billing.stand_in_limit_ms()
    {
        place.context.closings.keep(place.device.id(), sample, Role::Near, nearest);
    }
}

fn instants_around(place: Place<'_>, ts: i64) -> [i64; 2] {
    let changes = place.device.point.billing.meters.iter().map(|it| it.from_ts);
    changes.fold(midnights_around(ts, &place.context.timezone), |[last, next], change| match change
        <= ts
    {
        true => [last.max(change), next],
        false => [last, next.min(change)],
    })
}
