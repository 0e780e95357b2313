//! Times that a publisher writes with no offset.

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
    "%Y%m%d %H%M%S",
];
const COMPACT_LENGTH: usize = "20260301001500".len();

/// The same time in RFC 3339, if it is a local one.
pub(crate) fn with_offset(time: &Json, local: LocalTimes<'_>) -> Option<Json> {
    let (Json::Text(text) | Json::Number(text)) = time else { return None };
    let mut text = text.replacen('T', " ", 1);
    if text.bytes().all(|it| it.is_ascii_digit()) {
        // Unix time has 14 digits in no unit, from 2000 to 2099.
        (text.len() == COMPACT_LENGTH && text.starts_with("20")).then(|| text.insert(8, ' '))?;
    }
    // A year of two digits would pass for an unset clock.
    text.get(..4)?.parse::<u16>().ok()?;
    let time = FORMATS.iter().find_map(|format| DateTime::strptime(format, &text).ok())?;
    Some(Json::Text(Timestamp::from_millisecond(local(time)?).ok()?.to_string()))
}
