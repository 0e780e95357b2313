//! The rows that consumption is worked out from. They are only ever added, so that a record which
//! comes again, or out of order, changes none. This is a stored format.

use metergate_consumption::{Flag, GREATEST_SKEW_MS, total_of};
use metergate_telemetry::Number;
use metergate_telemetry::units::{Conversion, conversion};
use serde::Deserialize;

use crate::directory::Described;
use crate::record::{Event, Head, Point, Reading, SLOTS, text_slot};
use crate::store::Row;

/// Why a reading is kept. Its points are cumulative, and have the names of the live ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Day,
    Month,
    /// A poll beside a midnight or a change of meter.
    Near,
    /// A poll that shows a fall, a jump or a change.
    Proof,
    /// A poll that was off its register's course, and must not stand in for a closing.
    Suspect,
    /// A poll that `retention` has removed, and that may have to stand in.
    Kept,
    /// The record has since been dated anew.
    Void,
    /// The device's clock was far off.
    Skew,
    Doubt(Flag),
}

const NAMES: [(Role, &str); 11] = [
    (Role::Day, "day"),
    (Role::Month, "month"),
    (Role::Near, "near"),
    (Role::Proof, "proof"),
    (Role::Suspect, "suspect"),
    (Role::Kept, "kept"),
    (Role::Void, "void"),
    (Role::Skew, "clock_skew"),
    (Role::Doubt(Flag::MeterMismatch), "meter_mismatch"),
    (Role::Doubt(Flag::RatioMismatch), "ratio_mismatch"),
    (Role::Doubt(Flag::AddressConflict), "address_conflict"),
];

impl Role {
    pub(crate) fn name(self) -> &'static str {
        NAMES.iter().find(|it| it.0 == self).map_or("doubt", |it| it.1)
    }

    /// `None` for one that a later version has added.
    pub(crate) fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|it| it.1 == name).map(|it| it.0)
    }

    pub(crate) fn row(self, reading: &Reading) -> Row {
        // One record may be kept for some of its points, and later for others.
        let names = reading.points.iter().map(|it| &it.name).chain(&reading.head.clock);
        Row::of_reading(
            reading,
            self.name(),
            names.fold(reading.head.slot(), |slot, it| (slot + text_slot(it)) % SLOTS),
        )
    }

    pub(crate) fn mark(self, head: &Head) -> Row {
        self.row(&Reading { head: head.clone().into(), points: Vec::new() })
    }
}

/// Its cumulative points whose names begin so, without that beginning.
pub(crate) fn totals(
    head: &std::sync::Arc<Head>,
    points: &[Point],
    prefix: &str,
) -> Option<Reading> {
    let points = Vec::from_iter(points.iter().filter_map(|point| {
        let name = point
            .name
            .strip_prefix(prefix)
            .filter(|it| total_of(it).is_some() && point.value.number().is_some())?;
        Some(Point { name: name.to_owned(), ..point.clone() })
    }));
    (!points.is_empty()).then(|| Reading { head: head.clone(), points })
}

/// Of a record's `day_end_` and `month_end_` points. The first are a poll unless a device froze them.
pub(crate) fn of_history(head: &std::sync::Arc<Head>, points: &[Point]) -> Vec<(Role, Reading)> {
    let roles = if head.is_freeze() { [Role::Day, Role::Month] } else { [Role::Near; 2] };
    let found = roles
        .into_iter()
        .zip(["day_end_", "month_end_"])
        .filter_map(|(role, it)| Some((role, totals(head, points, it)?)));
    found.collect()
}

pub(crate) fn of_event(head: &Head, event: &Event) -> Option<Row> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Skew {
        ahead_ms: i64,
        #[serde(default)]
        asked: bool,
    }
    // A reading that seems old may only have come late.
    let is_sure =
        |it: Skew| it.ahead_ms.unsigned_abs() > GREATEST_SKEW_MS && (it.asked || it.ahead_ms > 0);
    match Role::named(&event.event)? {
        // Against an unsynced clock, a right one seems off.
        Role::Skew
            if head.has_clock("synced")
                && serde_json::from_str(event.detail()).is_ok_and(is_sure) =>
        {
            Some(Role::Skew.mark(head))
        }
        doubt @ Role::Doubt(_) => Some(doubt.mark(head)),
        _ => None,
    }
}

/// In the unit that reports have. `None` if its own cannot be converted.
pub(crate) fn standard_value(point: &Point) -> Option<Number> {
    match conversion(&point.name, point.unit.as_deref()) {
        Conversion::Keep => point.value.number(),
        Conversion::Multiply(factor, _) => point.value.number()?.checked_mul(factor),
        Conversion::LeaveOut(_) => None,
    }
}

/// The midnight or the dated change of meter at or before `ts`, and the next.
pub(crate) fn instants_around(device: &Described, ts: i64) -> [i64; 2] {
    let midnights = metergate_consumption::midnights_around(ts, &device.timezone);
    device.billing.meters.iter().fold(midnights, |[last, next], meter| match meter.from_ts {
        change if change <= ts => [last.max(change), next],
        change => [last, next.min(change)],
    })
}
