//! A time in a payload: a count since 1970, or a date and a time of day.

use std::ops::Range;

use jiff::civil::DateTime;
use metergate_telemetry::{Number, Value};

use crate::field::Field;

/// The years 2000 to 2099. A clock that was never set shows 1970, and erased flash 2106.
const PLAUSIBLE_MS: Range<i64> = 946_684_800_000..4_102_444_800_000;
/// A clock with two digits for the year starts again in 2000 when its battery fails.
const PLAUSIBLE_YEARS: Range<i16> = 2001..2100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    UnixMs(i64),
    /// In a timezone that the payload does not name.
    Local(DateTime),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TimeField {
    Count(Box<Field>),
    /// The year, month, day, hour, minute and second. One that is absent is 0.
    Calendar {
        parts: Box<[Option<Field>; 6]>,
        end: usize,
    },
}

impl TimeField {
    pub(crate) fn end(&self) -> usize {
        match self {
            Self::Count(field) => field.end(),
            Self::Calendar { end, .. } => *end,
        }
    }

    pub(crate) fn read(&self, bytes: &[u8]) -> Option<Time> {
        match self {
            Self::Count(field) => {
                let ms = number(field, bytes)?.rounded_quotient(Number::new(1, -3))?;
                ms.try_into().ok().filter(|ms| PLAUSIBLE_MS.contains(ms)).map(Time::UnixMs)
            }
            Self::Calendar { parts, .. } => {
                let part = |at: usize| match &parts[at] {
                    Some(field) => i16::try_from(number(field, bytes)?.digits).ok(),
                    None => Some(0),
                };
                let small = |at| i8::try_from(part(at)?).ok();
                let year = part(0).filter(|year| PLAUSIBLE_YEARS.contains(year))?;
                let time =
                    DateTime::new(year, small(1)?, small(2)?, small(3)?, small(4)?, small(5)?, 0);
                time.ok().map(Time::Local)
            }
        }
    }
}

fn number(field: &Field, bytes: &[u8]) -> Option<Number> {
    field.value(bytes).ok()?.as_ref().and_then(Value::number)
}
