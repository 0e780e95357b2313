//! How the bytes of one item become values.

use metergate_telemetry::{Number, Value};

use crate::Named;
use crate::bcd::{self, Bcd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Number(Bcd),
    /// The value, then its `_time`.
    Demand(Bcd),
    /// Only the `_time` of a demand, without the year.
    DemandTime,
    /// A name of this many bytes, such as a meter's number.
    Digits(usize),
    /// Last character first.
    Ascii(usize),
    /// A binary number of one or two bytes.
    Bits(usize),
    /// Bytes of unknown meaning, high byte first.
    Hex(usize),
    /// After the weekday.
    Date,
    Time,
    MinuteTime,
    /// As `01T00`: the day of the month, and the hour.
    DayAndHour,
    /// From which `_start` in the year which day `_table` applies.
    Zone,
    /// From which `_start` in the day which `_tariff` applies.
    Period,
}

impl Format {
    pub fn length(self) -> usize {
        match self {
            Self::Number(format) => format.length,
            Self::Demand(format) => format.length + 5,
            Self::Digits(length) | Self::Ascii(length) | Self::Bits(length) | Self::Hex(length) => {
                length
            }
            Self::DayAndHour => 2,
            Self::Time | Self::Zone | Self::Period => 3,
            Self::DemandTime | Self::Date => 4,
            Self::MinuteTime => 5,
        }
    }

    /// `None` unless `bytes` has exactly this format's length.
    pub(crate) fn decode(self, name: &str, bytes: &[u8]) -> Option<Named> {
        if bytes.len() != self.length() {
            return None;
        }
        let text =
            |suffix, text: Option<String>| (format!("{name}{suffix}"), text.map(Value::Text));
        let number =
            |suffix, it: Option<Number>| (format!("{name}{suffix}"), it.map(Value::Number));
        let minute_time = |bytes: &[u8]| {
            Some(bcd::minute_time(bytes.try_into().ok()?)?.strftime("%FT%H:%M").to_string())
        };
        let count = |byte| Bcd::new(1, 0).decode(&[byte]);
        let part_of = |time: [u8; 4], part: std::ops::Range<usize>| {
            bcd::time_in_year(time).map(|time| time[part].to_owned())
        };
        let high_first: Vec<u8> = bytes.iter().rev().copied().collect();
        Some(match (self, bytes) {
            (Self::Number(format), _) => vec![number("", format.decode(bytes))],
            (Self::Demand(format), _) => {
                let (value, time) = bytes.split_at(format.length);
                vec![number("", format.decode(value)), text("_time", minute_time(time))]
            }
            (Self::DemandTime, _) => vec![text("_time", bcd::time_in_year(bytes.try_into().ok()?))],
            (Self::Digits(_), _) => vec![text("", bcd::digits(bytes))],
            (Self::Ascii(_), _) => vec![text("", bcd::ascii(&high_first))],
            (Self::Bits(_), _) => {
                let bits = high_first.iter().fold(0, |bits, byte| bits << 8 | i128::from(*byte));
                vec![number("", (!bcd::is_filler(bytes)).then(|| Number::integer(bits)))]
            }
            (Self::Hex(_), _) => vec![text("", Some(hex::encode_upper(high_first)))],
            (Self::Date, &[_, day, month, year]) => {
                vec![text("", bcd::date([day, month, year]).map(|date| date.to_string()))]
            }
            (Self::Time, &[second, minute, hour]) => {
                vec![text("", bcd::time_of_day([second, minute, hour]).map(|it| it.to_string()))]
            }
            (Self::MinuteTime, _) => vec![text("", minute_time(bytes))],
            (Self::DayAndHour, &[hour, day]) => vec![text("", part_of([0, hour, day, 1], 3..8))],
            (Self::Zone, &[table, day, month]) => {
                vec![
                    text("_start", part_of([0, 0, day, month], 0..5)),
                    number("_table", count(table)),
                ]
            }
            (Self::Period, &[tariff, minute, hour]) => vec![
                text("_start", part_of([minute, hour, 1, 1], 6..11)),
                number("_tariff", count(tariff)),
            ],
            _ => return None,
        })
    }
}
