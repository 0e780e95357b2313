//! A day's tariff periods, as `set-tariff` gives them.

use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use crate::{Value, Values};

const DAY: u16 = 24 * 60;
/// Meters hold no more of either.
const MAX_PERIODS: usize = 14;
const MAX_TARIFF: u8 = 14;

/// The minute at which each period begins, from 0 upwards, with its tariff.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DayTable(Vec<(u16, u8)>);

impl DayTable {
    /// Every minute must have exactly one tariff: a meter would fill a hole with the one before.
    pub fn parse(values: &Values) -> Result<Self, Text> {
        let mut minutes = [0; DAY as usize];
        for (name, periods) in &values.0 {
            let tariff = name.strip_prefix("tariff_t").and_then(|it| it.parse().ok());
            let tariff = tariff.filter(|it| (1..=MAX_TARIFF).contains(it)).ok_or(text!(
                "the names in `values` must be tariff_t1 to tariff_t{MAX_TARIFF}",
                "`values` 中的名称须为 tariff_t1 到 tariff_t{MAX_TARIFF}"
            ))?;
            for period in periods.to_string().split([',', '，', '、']) {
                let (start, length) = span(period).ok_or_else(|| {
                    text!(
                        "the periods of {name} must be like 08:00-12:00,18:00-20:00",
                        "{name} 的时段应形如 08:00-12:00,18:00-20:00"
                    )
                })?;
                for minute in (start..start + length).map(|it| it % DAY) {
                    if std::mem::replace(&mut minutes[usize::from(minute)], tariff) != 0 {
                        let time = clock(minute);
                        return Err(text!("{time} is in two periods", "{time} 同时属于两个时段"));
                    }
                }
            }
        }
        let mut starts = Vec::from_iter((0..DAY).zip(minutes));
        starts.dedup_by_key(|it| it.1);
        if let Some(time) = starts.iter().find(|it| it.1 == 0).map(|it| clock(it.0)) {
            Err(text!(
                "{time} has no tariff, and the periods must cover the whole day",
                "{time} 没有费率，各时段须覆盖全天"
            ))
        } else if starts.len() > MAX_PERIODS {
            Err(text!(
                "a day has {MAX_PERIODS} periods at most, counted from midnight",
                "从零点算起，一天最多 {MAX_PERIODS} 个时段"
            ))
        } else {
            Ok(Self(starts))
        }
    }

    pub fn starts(&self) -> &[(u16, u8)] {
        &self.0
    }

    /// As a read of `tariff` gives them.
    pub fn values(&self) -> Values {
        let ends = self.0.iter().skip(1).map(|it| it.0).chain([DAY]);
        let mut periods = std::collections::BTreeMap::<u8, Vec<String>>::new();
        for (&(start, tariff), end) in self.0.iter().zip(ends) {
            periods.entry(tariff).or_default().push(format!("{}-{}", clock(start), clock(end)));
        }
        let named = |(tariff, periods): (u8, Vec<String>)| {
            (format!("tariff_t{tariff}"), Value::Text(periods.join(",")))
        };
        Values(periods.into_iter().map(named).collect())
    }
}

/// The first minute, and how many. It may run past midnight.
fn span(period: &str) -> Option<(u16, u16)> {
    let minute = |time: &str| {
        let (hour, minute) = time.trim().split_once([':', '：']).filter(|it| it.1.len() == 2)?;
        let [hour, minute] = [hour.parse::<u8>().ok()?, minute.parse().ok()?].map(u16::from);
        Some(hour * 60 + minute).filter(|it| minute < 60 && *it <= DAY)
    };
    let (start, end) = period.split_once('-')?;
    let (start, end) = (minute(start)?, minute(end)?);
    (start != end && start < DAY)
        .then(|| (start, if end > start { end - start } else { end + DAY - start }))
}

fn clock(minute: u16) -> String {
    format!("{:02}:{:02}", minute / 60, minute % 60)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(periods: &[&str]) -> Result<DayTable, Text> {
        let named = |(it, n): (&&str, u8)| (format!("tariff_t{n}"), Value::Text((*it).to_owned()));
        DayTable::parse(&Values(periods.iter().zip(1..).map(named).collect()))
    }

    #[test]
    fn a_period_may_cross_midnight_and_none_may_be_missing_or_double() {
        let table = parse(&["8:00-22:00", "22:00-08:00"]).unwrap();
        assert_eq!(table.starts(), [(0, 2), (480, 1), (1320, 2)]);
        let error = |periods| parse(periods).unwrap_err().to_string();
        assert!(error(&["00:00-12:00", "12:30-24:00"]).starts_with("12:00 has no tariff"));
        assert_eq!(error(&["00:00-12:00", "11:59-00:00"]), "11:59 is in two periods");
        assert!(error(&["08:00-08:00"]).contains("must be like"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_a_table_shows_gives_the_table_again(
            later in prop::collection::btree_map(1..DAY, 1..=MAX_TARIFF, 0..MAX_PERIODS),
        ) {
            let mut starts = Vec::from_iter([(0, 1)].into_iter().chain(later));
            starts.dedup_by_key(|it| it.1);
            let table = DayTable(starts);
            prop_assert_eq!(DayTable::parse(&table.values()), Ok(table));
        }
    }
}
