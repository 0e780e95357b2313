//! Dates, as the instants at which a report's steps begin and end.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use metergate_text::{Text, text};

/// The closings just outside a period show whether those at its ends are sound.
pub const MARGIN_DAYS: i64 = 3;
const HALF_A_DAY_MS: i64 = 12 * 3_600_000;
const MAX_DAYS: i32 = 3700;
const YEARS: std::ops::RangeInclusive<i16> = 2000..=2199;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepSize {
    Day,
    Month,
}

/// From 00:00 of one date to 00:00 of another.
#[derive(Clone, Copy)]
pub struct Period {
    pub from: Date,
    pub to: Date,
}

/// Where summer time skips midnight, the first moment of the day.
pub fn midnight(date: Date, timezone: &TimeZone) -> i64 {
    timezone.to_timestamp(date.at(0, 0, 0, 0)).map_or(i64::MAX, |it| it.as_millisecond())
}

fn date_of(ts: i64, timezone: &TimeZone) -> Date {
    timezone.to_datetime(Timestamp::from_millisecond(ts).unwrap_or_default()).date()
}

/// That of the nearest midnight.
pub fn nearest_date(ts: i64, timezone: &TimeZone) -> Date {
    date_of(ts.saturating_add(HALF_A_DAY_MS), timezone)
}

/// The one at or before `ts`, and the next.
pub fn midnights_around(ts: i64, timezone: &TimeZone) -> [i64; 2] {
    let date = date_of(ts, timezone);
    [date, date.tomorrow().unwrap_or(date)].map(|date| midnight(date, timezone))
}

impl Period {
    pub fn new(from: Date, to: Date) -> Result<Self, Text> {
        if ![from, to].iter().all(|it| YEARS.contains(&it.year())) {
            Err(text!(
                "the dates must be in the years 2000 to 2199",
                "日期须在 2000 年至 2199 年之间"
            ))
        } else if !(1..=MAX_DAYS).contains(&(to - from).get_days()) {
            Err(text!(
                "the end must be 1 to {MAX_DAYS} days after the start",
                "截止日期须在起始日期之后 1 到 {MAX_DAYS} 天"
            ))
        } else {
            Ok(Self { from, to })
        }
    }

    /// `month` is as in 2026-11, and `billing_day` is from 1 to 28.
    pub fn of_month(month: &str, billing_day: i8) -> Result<Self, Text> {
        let from = Date::strptime("%Y-%m-%d", format!("{month}-{billing_day}"));
        let from =
            from.map_err(|_| text!("a month is written as 2026-11", "月份应形如 2026-11"))?;
        Self::new(from, from.saturating_add(1.month()))
    }

    /// Without a `step`, the whole period is one.
    pub fn bounds(self, step: Option<StepSize>, billing_day: i8, timezone: &TimeZone) -> Vec<i64> {
        let is_bound = |date: &Date| match step {
            _ if [self.from, self.to].contains(date) => true,
            Some(StepSize::Day) => true,
            Some(StepSize::Month) => date.day() == billing_day,
            None => false,
        };
        let dates = self.from.series(1.day()).take_while(|date| *date <= self.to);
        dates.filter(is_bound).map(|date| midnight(date, timezone)).collect()
    }
}
