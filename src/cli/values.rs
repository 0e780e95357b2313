//! Values of options whose libraries would explain a mistake in English only.

use jiff::civil::Date;
use metergate_text::{Text, text};
use tracing::Level;

pub(super) fn date(text: &str) -> Result<Date, Text> {
    text.parse().map_err(|_| {
        text!(
            "expected a date that exists, such as 2026-11-01",
            "须为真实存在的日期，形如 2026-11-01"
        )
    })
}

pub(super) fn duration(text: &str) -> Result<humantime::Duration, Text> {
    text.parse().map_err(|_| {
        text!("expected a duration such as 30s, 10m or 2h", "时长须带单位，形如 30s、10m 或 2h")
    })
}

pub(super) fn level(text: &str) -> Result<Level, Text> {
    text.parse().map_err(|_| {
        text!("expected error, warn, info or debug", "须为 error、warn、info 或 debug")
    })
}
