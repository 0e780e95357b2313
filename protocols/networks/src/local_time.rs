//! Times that a publisher writes with no offset, or with one that stands apart.

use jiff::Timestamp;
use jiff::civil::DateTime;

use crate::json::Json;

/// Gives the Unix ms of a time on the site's clocks.
pub type LocalTimes<'a> = &'a dyn Fn(DateTime) -> Option<i64>;

/// The year comes first in each, as no other order can be told from its rival.
const FORMATS: [&str; 5] = [
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M",
    "%Y/%m/%d %H:%M:%S%.f",
    "%Y/%m/%d %H:%M",
    "%Y%m%d %H%M%S%.f",
];

/// The same time in RFC 3339, if it is in one of those forms.
pub(crate) fn with_offset(time: &Json, local: LocalTimes<'_>) -> Option<Json> {
    let (Json::Text(text) | Json::Number(text)) = time else { return None };
    let zoned = text.rsplit_once(' ').and_then(|(time, zone)| match zone {
        "UTC" | "GMT" | "Z" => Some((time, "Z")),
        _ => zone.starts_with(['+', '-']).then_some((time, zone)),
    });
    let stamp = match zoned {
        Some((time, offset)) => format!("{}{offset}", civil(time)?).parse(),
        None => Timestamp::from_millisecond(local(civil(text)?)?),
    };
    Some(Json::Text(stamp.ok()?.to_string()))
}

fn civil(text: &str) -> Option<DateTime> {
    let mut text = text.replacen('T', " ", 1);
    // A year of two digits would pass for an unset clock.
    let year = text.get(..4)?.parse::<u16>().ok()?;
    if text.bytes().all(|it| it.is_ascii_digit()) {
        // From 2000 to 2099, Unix time has these lengths in no unit.
        match (text.len(), year) {
            // An earlier year could be one of two digits, and a month.
            (12, 2013..2100) => text.push_str("00"),
            (14, 2000..2100) => {}
            (17, 2000..2100) => text.insert(14, '.'),
            _ => return None,
        }
        text.insert(8, ' ');
    }
    FORMATS.iter().find_map(|format| DateTime::strptime(format, &text).ok())
}
