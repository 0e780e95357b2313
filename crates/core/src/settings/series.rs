//! The three series, whose instants are numbered as slots: days, months or minutes of local time.

use std::time::Duration;

use jiff::civil::{DateTime, datetime};
use jiff::{SignedDuration, Span};

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    DayEnd,
    MonthEnd,
    Curve,
}

/// A series that is kept whole for one device.
#[derive(Clone)]
pub struct Plan {
    pub series: Series,
    /// 1, but for a curve, whose step is in minutes.
    pub step: u8,
    pub horizon: Duration,
    /// The file has not asked for it, so it holds only cumulative points.
    pub is_default: bool,
    /// Those of these that the device is known to keep must be there, or be declared missing.
    pub points: Vec<String>,
}

impl Series {
    pub const ALL: [Self; 3] = [Self::DayEnd, Self::MonthEnd, Self::Curve];

    /// Also what the names of its points begin with.
    pub fn name(self) -> &'static str {
        match self {
            Self::DayEnd => "day_end",
            Self::MonthEnd => "month_end",
            Self::Curve => "curve",
        }
    }

    pub fn usual_horizon(self) -> Duration {
        match self {
            Self::DayEnd => 31 * DAY,
            Self::MonthEnd => 366 * DAY,
            Self::Curve => 7 * DAY,
        }
    }

    /// How long after its instant a value may still turn up. A concentrator can need most of a
    /// day to reach all its meters.
    pub fn grace(self) -> Duration {
        if self == Self::Curve { Duration::from_hours(2) } else { DAY }
    }

    /// For how many instants the values are remembered, so that the same one is journaled once.
    pub fn remembered(self) -> usize {
        match self {
            Self::DayEnd => 35,
            Self::MonthEnd => 13,
            Self::Curve => 288,
        }
    }

    /// The slot that `time` lies in.
    pub fn slot_during(self, time: DateTime) -> i64 {
        let minutes = time.duration_since(EPOCH).as_mins();
        match self {
            Self::DayEnd => minutes.div_euclid(24 * 60),
            Self::MonthEnd => i64::from(time.year() - 1970) * 12 + i64::from(time.month() - 1),
            Self::Curve => minutes,
        }
    }

    /// The slot that a value frozen at `time` stands for. Meters freeze a little before or after
    /// midnight.
    pub fn slot_of(self, time: DateTime) -> i64 {
        let hours = if self == Self::Curve { 0 } else { 12 };
        self.slot_during(time.saturating_add(SignedDuration::from_hours(hours)))
    }

    pub fn instant(self, slot: i64) -> DateTime {
        let span = match self {
            Self::DayEnd => Span::new().try_days(slot),
            Self::MonthEnd => Span::new().try_months(slot),
            Self::Curve => Span::new().try_minutes(slot),
        };
        span.map_or(DateTime::MAX, |span| EPOCH.saturating_add(span))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_begin_at_local_midnight() {
        let time: DateTime = "2024-02-29T23:59:30".parse().unwrap();
        let instants = |slot: fn(Series, DateTime) -> i64| {
            Series::ALL.map(|series| series.instant(slot(series, time)).to_string())
        };
        assert_eq!(
            instants(Series::slot_during),
            ["2024-02-29T00:00:00", "2024-02-01T00:00:00", "2024-02-29T23:59:00"]
        );
        assert_eq!(instants(Series::slot_of)[..2], ["2024-03-01T00:00:00", "2024-03-01T00:00:00"]);
    }
}
