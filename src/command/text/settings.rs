//! A device's tariff periods and clocks.

use std::time::Duration;

use jiff::civil::DateTime;

use super::ResultFormatter;
use crate::language::Language;
use crate::points::tariff_name;
use crate::terminal::{PointValue, PointValues};

pub(super) fn tariff_periods(point_values: &PointValues, language: Language) -> Option<String> {
    let describe = |point: &PointValue| {
        let name = tariff_name(point.name.strip_prefix("tariff_t")?.parse().ok()?, language);
        let periods = point.value.as_ref()?.to_string().replace(',', language.pick(", ", "、"));
        Some(format!("{name}{}{periods}", language.pick(" ", "时段：")))
    };
    let tariffs: Vec<_> = point_values.points.iter().filter_map(describe).collect();
    (!tariffs.is_empty()).then(|| tariffs.join(language.pick("; ", "；")))
}

pub(super) fn clocks(
    point_values: &PointValues,
    formatter: &ResultFormatter<'_>,
) -> Option<String> {
    let language = formatter.language();
    let time = |name| point_values.value(name)?.to_string().parse::<DateTime>().ok();
    let terminal = time("clock").map(|clock| {
        let gateway = match formatter.clock_is_synced {
            true => language.pick("the gateway", "网关"),
            false => {
                language.pick("the gateway, whose clock is not synced", "网关（其时钟未同步）")
            }
        };
        let seconds =
            point_values.number("clock_drift").and_then(|drift| drift.digits.try_into().ok());
        describe(language.pick("Clock ", "时钟："), clock, seconds, gateway, language)
    });
    // The terminal noted when it read the meter's clock, but only to the minute.
    let meter = time("meter_clock").map(|clock| {
        let shown =
            formatter.gateway.timezone.to_timestamp(clock).ok().map(|time| time.as_second());
        let minutes =
            shown.zip(point_values.source_ts).map(|(shown, read)| shown / 60 - read / 60_000);
        let terminal = language.pick("the terminal", "终端");
        describe(
            language.pick("Meter's clock ", "电表时钟："),
            clock,
            minutes.map(|it| it * 60),
            terminal,
            language,
        )
    });
    let both: Vec<_> = terminal.into_iter().chain(meter).collect();
    (!both.is_empty()).then(|| both.join(language.pick("; ", "；")))
}

fn describe(
    title: &str,
    clock: DateTime,
    seconds_ahead: Option<i64>,
    other: &str,
    language: Language,
) -> String {
    let drift = seconds_ahead.map(|seconds| {
        let size = span(Duration::from_secs(seconds.unsigned_abs()), language);
        match seconds {
            0 => language.pick(format!("in step with {other}"), format!("与{other}一致")),
            1.. => language.pick(format!("{size} ahead of {other}"), format!("比{other}快 {size}")),
            _ => language.pick(format!("{size} behind {other}"), format!("比{other}慢 {size}")),
        }
    });
    let parts = std::iter::once(format!("{title}{}", clock.strftime("%F %T"))).chain(drift);
    language.list(&Vec::from_iter(parts))
}

/// In the largest unit that it has several of.
pub(super) fn span(duration: Duration, language: Language) -> String {
    let (count, english, chinese) = match duration.as_secs() {
        _ if duration.subsec_millis() > 0 => (duration.as_millis() as u64, "ms", "毫秒"),
        seconds @ ..600 => (seconds, "s", "秒"),
        seconds @ ..36_000 => (seconds / 60, "min", "分钟"),
        seconds @ ..864_000 => (seconds / 3600, "h", "小时"),
        seconds => (seconds / 86_400, "days", "天"),
    };
    format!("{count} {}", language.pick(english, chinese))
}
