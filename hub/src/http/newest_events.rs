//! Events, newest first. A store gives only the oldest of a range, so this walks back in windows.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use metergate_support::clock::unix_ms;

use super::history::{ListedEvent, read_events};
use crate::store::{Range, Store};

const FIRST_WINDOW_MS: i64 = 3_600_000;
const ROWS_A_READ: RangeInclusive<usize> = 200..=2000;
/// Then the page ends, however short it is.
const PATIENCE: Duration = Duration::from_secs(1);

/// A time, and how many of its events have been given.
pub(super) type Cursor = (i64, usize);

/// `ranges` has one for each tenant, all between the same times.
pub(super) fn read(
    store: &Store,
    ranges: &[Range<'_>],
    cursor: Option<Cursor>,
    limit: usize,
) -> anyhow::Result<(Vec<ListedEvent>, Option<Cursor>)> {
    let Some(&Range { from: first, to: last, .. }) = ranges.first() else {
        return Ok((Vec::new(), None));
    };
    let (newest, skip) = cursor.filter(|it| it.0 < last).unwrap_or((last - 1, 0));
    let (began, mut events, mut to) = (Instant::now(), Vec::new(), newest + 1);
    let rows = (4 * limit).clamp(*ROWS_A_READ.start(), *ROWS_A_READ.end());
    // The first window also takes in whatever is dated in the future.
    let now = unix_ms();
    let (mut width, mut growth) = (FIRST_WINDOW_MS + (to.max(now) - now), 8);
    while to > first && events.len() <= skip + limit && (to > newest || began.elapsed() < PATIENCE)
    {
        let from = (to - width).max(first);
        match window(store, ranges, [from, to], rows)? {
            Some(found) => {
                events.extend(found);
                let end = if from < now { to.min(now) } else { to };
                (width, to) = ((end - from).saturating_mul(growth).min(from), from);
            }
            None if from < now && now < to => width = to - now,
            None => (width, growth) = (((to - from) / 8).max(1), 2),
        }
    }
    let ts = |it: &ListedEvent| it.head.source_ts;
    let skip = skip.min(events.partition_point(|it| ts(it) == newest));
    let end = events.len().min(skip + limit);
    let next = match events.get(end).map(ts) {
        Some(at) => Some((at, end - events.partition_point(|it| ts(it) > at))),
        None => (to > first).then_some((to - 1, 0)),
    };
    Ok((events.drain(skip..end).collect(), next))
}

/// `None` if there are too many to read at once.
fn window(
    store: &Store,
    ranges: &[Range<'_>],
    [from, to]: [i64; 2],
    rows: usize,
) -> anyhow::Result<Option<Vec<ListedEvent>>> {
    let mut events = Vec::new();
    for range in ranges {
        let page = read_events(store, Range { limit: Some(rows), ..range.between(from, to) })?;
        if page.next.is_some_and(|it| it < to) {
            return Ok(None);
        }
        events.extend(page.items);
    }
    events.sort_by_key(|it| Reverse((it.head.source_ts, it.head.seq)));
    Ok(Some(events))
}
