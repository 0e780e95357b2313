//! From a meter's tables to the day's periods.

use std::collections::BTreeMap;

use metergate_telemetry::Value;

use crate::Named;

/// `tariff_t1`, ... with clock times such as `08:00-12:00,18:00-20:00`.
///
/// `starts` are times as `08:00`, each with its tariff. The last lasts until the next day's first.
pub fn periods(mut starts: Vec<(String, u8)>) -> Named {
    starts.sort_by(|a, b| a.0.cmp(&b.0));
    starts.dedup_by(|later, earlier| later.0 == earlier.0);
    if let (Some((first, _)), Some(&(_, overnight))) = (starts.first(), starts.last())
        && first != "00:00"
    {
        starts.insert(0, ("00:00".to_owned(), overnight));
    }
    starts.dedup_by_key(|(_, tariff)| *tariff);
    let ends = starts.iter().skip(1).map(|(start, _)| start.as_str()).chain(["24:00"]);
    let mut periods = BTreeMap::<u8, Vec<String>>::new();
    for ((start, tariff), end) in starts.iter().zip(ends) {
        periods.entry(*tariff).or_default().push(format!("{start}-{end}"));
    }
    let named = |(tariff, periods): (u8, Vec<String>)| {
        (format!("tariff_t{tariff}"), Some(Value::Text(periods.join(","))))
    };
    periods.into_iter().map(named).collect()
}

/// The start and the number of the first `count` entries of a table of zones or periods.
/// Entries that are filler or zeros are left out.
pub fn entries(table: &Named, count: usize) -> Vec<(String, u8)> {
    let entry = |pair: &[(String, Option<Value>)]| match pair {
        [(_, Some(Value::Text(start))), (_, Some(Value::Number(number)))] => {
            Some((start.clone(), u8::try_from(number.digits).ok().filter(|it| *it > 0)?))
        }
        _ => None,
    };
    table.chunks(2).take(count).filter_map(entry).collect()
}

/// The day table for `today`, as `03-02`. The year's last zone lasts until the next year's first.
pub fn table_in_force(zones: &[(String, u8)], today: &str) -> Option<u8> {
    let begun = zones.iter().filter(|(start, _)| start.as_str() <= today).max();
    begun.or(zones.iter().max()).map(|(_, table)| *table)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owned(entries: &[(&str, u8)]) -> Vec<(String, u8)> {
        entries.iter().map(|(start, number)| ((*start).to_owned(), *number)).collect()
    }

    #[test]
    fn the_last_period_runs_over_midnight() {
        let named = periods(owned(&[("08:00", 2), ("12:00", 2), ("22:00", 4), ("22:00", 4)]));
        let texts = named.into_iter().map(|(name, value)| format!("{name} {}", value.unwrap()));
        assert_eq!(
            Vec::from_iter(texts),
            ["tariff_t2 08:00-22:00", "tariff_t4 00:00-08:00,22:00-24:00"]
        );
    }

    #[test]
    fn the_last_zone_runs_over_new_year() {
        let zones = owned(&[("06-01", 2), ("10-01", 1)]);
        let tables = ["01-15", "06-01", "12-31"].map(|today| table_in_force(&zones, today));
        assert_eq!(tables, [Some(1), Some(2), Some(1)]);
    }
}
