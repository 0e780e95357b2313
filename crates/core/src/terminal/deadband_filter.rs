//! Report by exception: holds back polled values that have not left their deadband.

use std::collections::{HashMap, HashSet};

use metergate_journal::Entry;
use metergate_telemetry::{Number, Value};
use tokio::time::Instant;

use crate::settings::{Band, Deadbands};

/// For one device. A new one lets everything through once.
#[derive(Default)]
pub(super) struct DeadbandFilter {
    /// A new meter's values are not comparable with the old one's.
    meter_id: Option<String>,
    reported: HashMap<String, Reported>,
}

struct Reported {
    value: Value,
    at: Instant,
    job: usize,
}

impl DeadbandFilter {
    /// Takes all that one poll has brought, even if that is nothing.
    pub(super) fn sift(
        &mut self,
        job: usize,
        entries: Vec<Entry>,
        deadbands: &Deadbands,
    ) -> Vec<Entry> {
        let mut seen = HashSet::new();
        let sift = |entry: Entry| {
            if !entry.is_live() {
                return Some(entry);
            } else if self.meter_id != entry.origin().meter_id {
                *self = Self { meter_id: entry.origin().meter_id.clone(), ..Self::default() };
            }
            entry.keeping(|name, value| {
                seen.insert(name.to_owned());
                self.is_news(job, name, value, deadbands)
            })
        };
        let news = entries.into_iter().filter_map(sift).collect();
        // After a hole, silence could not be told from a value that has not moved.
        self.reported.retain(|name, last| last.job != job || seen.contains(name));
        news
    }

    fn is_news(&mut self, job: usize, name: &str, value: &Value, deadbands: &Deadbands) -> bool {
        let Some(band) = deadbands.by_point.get(name) else { return true };
        let is_news = self.reported.get(name).is_none_or(|last| {
            last.at.elapsed() >= deadbands.max_silence
                || match (&last.value, value) {
                    (Value::Number(last), Value::Number(now)) => {
                        has_left(*band, *last, *now).unwrap_or(true)
                    }
                    (last, now) => last != now,
                }
        });
        if is_news {
            self.reported.insert(
                name.to_owned(),
                Reported { value: value.clone(), at: Instant::now(), job },
            );
        }
        is_news
    }
}

/// In exact decimals. `None` if they are too far apart in size for that.
fn has_left(band: Band, last: Number, now: Number) -> Option<bool> {
    let size = |it: Number| Some(Number::new(it.digits.checked_abs()?, it.exponent));
    let width = match band {
        Band::Absolute(width) => width,
        Band::Percent(percent) => {
            size(last)?.checked_mul(percent)?.checked_mul(Number::new(1, -2))?
        }
    };
    Some(size(now.checked_sub(last)?)?.checked_sub(width)?.digits > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_of_exactly_the_band_is_still_inside_it() {
        let number = |text: &str| text.parse::<Number>().unwrap();
        let left = |band, last, now| has_left(band, number(last), number(now));
        let (tenth, two_percent) = (Band::Absolute(number("0.1")), Band::Percent(number("2")));
        assert_eq!(left(tenth, "220.2", "220.3"), Some(false));
        assert_eq!(left(tenth, "220.2", "220.09"), Some(true));
        assert_eq!(left(two_percent, "-50", "-51"), Some(false));
        assert_eq!(left(two_percent, "-50", "-48.9"), Some(true));
        assert_eq!(left(two_percent, "0", "0.001"), Some(true));
        assert_eq!(left(Band::Absolute(number("0")), "5", "5.0"), Some(false));
    }
}
