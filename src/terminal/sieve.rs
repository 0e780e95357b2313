//! Report by exception: holds back polled values that have not left their deadband.

use std::collections::HashMap;

use metergate_telemetry::{Number, Origin, Value};
use tokio::time::Instant;

use crate::config::{Band, Deadbands, Device};
use crate::journal::Entry;

/// For one terminal. A new one lets everything through once.
#[derive(Default)]
pub(super) struct Sieve(HashMap<String, Reported>);

#[derive(Default)]
struct Reported {
    /// A new meter's values are not comparable with the old one's.
    meter_id: Option<String>,
    points: HashMap<String, (Value, Instant)>,
}

impl Sieve {
    pub(super) fn sift(&mut self, entries: Vec<Entry>, devices: &[Device]) -> Vec<Entry> {
        let sift = |entry: Entry| {
            let Origin { device_id, meter_id, .. } = &**entry.origin();
            let has_bands =
                |it: &&Device| !it.deadbands.by_point.is_empty() && it.id() == device_id;
            let Some(device) = devices.iter().find(has_bands).filter(|_| entry.is_live()) else {
                return Some(entry);
            };
            let reported = self.0.entry(device_id.clone()).or_default();
            if reported.meter_id != *meter_id {
                *reported = Reported { meter_id: meter_id.clone(), ..Reported::default() };
            }
            entry.keeping(|name, value| reported.is_news(name, value, &device.deadbands))
        };
        entries.into_iter().filter_map(sift).collect()
    }
}

impl Reported {
    fn is_news(&mut self, name: &str, value: &Value, deadbands: &Deadbands) -> bool {
        let Some(band) = deadbands.by_point.get(name) else { return true };
        let is_news = self.points.get(name).is_none_or(|(last, at)| {
            at.elapsed() >= deadbands.max_silence
                || match (last, value) {
                    (Value::Number(last), Value::Number(now)) => {
                        has_left(*band, *last, *now).unwrap_or(true)
                    }
                    _ => last != value,
                }
        });
        if is_news {
            self.points.insert(name.to_owned(), (value.clone(), Instant::now()));
        }
        is_news
    }
}

/// In exact decimals. `None` if they are too far apart in size for that.
fn has_left(band: Band, last: Number, now: Number) -> Option<bool> {
    let signed =
        |it: Number, sign: i128| Some(Number::new(it.digits.checked_mul(sign)?, it.exponent));
    let size = |it: Number| signed(it, it.digits.signum());
    let width = match band {
        Band::Absolute(width) => width,
        Band::Percent(percent) => {
            size(last)?.checked_mul(percent)?.checked_mul(Number::new(1, -2))?
        }
    };
    let moved = size(now.checked_add(signed(last, -1)?)?)?;
    Some(moved.checked_add(signed(width, -1)?)?.digits > 0)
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
