//! The time labels of history: Td_d, Td_m and Td_c.

use jiff::civil::{Date, DateTime};
use jiff::{SignedDuration, ToSpan};
use metergate_dlt645::bcd;

/// Each density's code, and its minutes.
pub const CURVE_STEPS: [(u8, u8); 5] = [(255, 1), (254, 5), (1, 15), (2, 30), (3, 60)];

/// In the terminal's local time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// The day at whose end the values were frozen.
    Day(Date),
    /// The first day of the month at whose end they were frozen.
    Month(Date),
    Curve {
        start: DateTime,
        minutes: u8,
        points: u8,
    },
}

impl Label {
    pub(crate) fn day(bytes: [u8; 3]) -> Option<Self> {
        bcd::date(bytes).map(Self::Day)
    }

    pub(crate) fn month([month, year]: [u8; 2]) -> Option<Self> {
        bcd::date([1, month, year]).map(Self::Month)
    }

    pub(crate) fn curve([start @ .., density, points]: [u8; 7]) -> Option<Self> {
        let (_, minutes) = *CURVE_STEPS.iter().find(|(code, _)| *code == density)?;
        Some(Self::Curve { start: bcd::minute_time(start)?, minutes, points })
    }

    /// `None` for a year or a step that the wire cannot name.
    pub fn encode(self) -> Option<Vec<u8>> {
        Some(match self {
            Self::Day(day) => bcd::encode_time(day.into())?[3..].to_vec(),
            Self::Month(month) => bcd::encode_time(month.into())?[4..].to_vec(),
            Self::Curve { start, minutes, points } => {
                let (density, _) = *CURVE_STEPS.iter().find(|(_, step)| *step == minutes)?;
                [&bcd::encode_time(start)?[1..], &[density, points]].concat()
            }
        })
    }

    /// When the values were frozen: for a curve, those of its point with this index.
    pub fn instant(self, point: u8) -> DateTime {
        match self {
            Self::Day(day) => day.saturating_add(1.day()).into(),
            Self::Month(month) => month.saturating_add(1.month()).into(),
            Self::Curve { start, minutes, .. } => start
                .saturating_add(SignedDuration::from_mins(i64::from(minutes) * i64::from(point))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freeze_belongs_to_the_midnight_after_its_label() {
        let instant = |label: Option<Label>, point| label.unwrap().instant(point).to_string();
        assert_eq!(instant(Label::day([0x28, 0x02, 0x24]), 0), "2024-02-29T00:00:00");
        assert_eq!(instant(Label::month([0x12, 0x25]), 0), "2026-01-01T00:00:00");
        let curve = Label::curve([0x55, 0x23, 0x31, 0x12, 0x25, 254, 9]);
        assert_eq!(instant(curve, 2), "2026-01-01T00:05:00");
        assert_eq!(Label::curve([0x55, 0x23, 0x31, 0x12, 0x25, 0, 9]), None);
    }
}
