//! A device's tariff periods and clocks.

use std::time::Duration;

use jiff::civil::DateTime;
use metergate_telemetry::points::tariff_name;
use metergate_text::{Language, Text, say, text};

use super::ResultFormatter;
use crate::terminal::{PointValue, PointValues};

pub(super) fn tariff_periods(point_values: &PointValues, language: Language) -> Option<String> {
    let describe = |point: &PointValue| {
        let name = tariff_name(point.name.strip_prefix("tariff_t")?.parse().ok()?, language);
        let periods = point.value.as_ref()?.to_string().replace(',', &say!(language, ", ", "、"));
        Some(format!("{name}{}{periods}", say!(language, " ", "时段：")))
    };
    let tariffs: Vec<_> = point_values.points.iter().filter_map(describe).collect();
    (!tariffs.is_empty()).then(|| tariffs.join(&say!(language, "; ", "；")))
}

pub(super) fn clocks(
    point_values: &PointValues,
    formatter: &ResultFormatter<'_>,
    language: Language,
) -> Option<String> {
    let time = |name| point_values.value(name)?.to_string().parse::<DateTime>().ok();
    let terminal = time("clock").map(|clock| {
        let gateway = match formatter.clock_is_synced {
            true => say!(language, "the gateway", "网关"),
            false => {
                say!(language, "the gateway, whose clock is not synced", "网关（其时钟未同步）")
            }
        };
        let seconds =
            point_values.number("clock_drift").and_then(|drift| drift.digits.try_into().ok());
        describe(say!(language, "Clock ", "时钟："), clock, seconds, gateway, language)
    });
    // The terminal noted when it read the meter's clock, but only to the minute.
    let meter = time("meter_clock").map(|clock| {
        let shown =
            formatter.gateway.timezone.to_timestamp(clock).ok().map(|time| time.as_second());
        let minutes =
            shown.zip(point_values.source_ts).map(|(shown, read)| shown / 60 - read / 60_000);
        let terminal = say!(language, "the terminal", "终端");
        describe(
            say!(language, "Meter's clock ", "电表时钟："),
            clock,
            minutes.map(|it| it * 60),
            terminal,
            language,
        )
    });
    let both: Vec<_> = terminal.into_iter().chain(meter).collect();
    (!both.is_empty()).then(|| both.join(&say!(language, "; ", "；")))
}

fn describe(
    title: String,
    clock: DateTime,
    seconds_ahead: Option<i64>,
    other: String,
    language: Language,
) -> String {
    let drift = seconds_ahead.map(|seconds| {
        let size = span(Duration::from_secs(seconds.unsigned_abs()));
        match seconds {
            0 => say!(language, "in step with {other}", "与{other}一致"),
            1.. => say!(language, "{size} ahead of {other}", "比{other}快 {size}"),
            _ => say!(language, "{size} behind {other}", "比{other}慢 {size}"),
        }
    });
    let parts = std::iter::once(format!("{title}{}", clock.strftime("%F %T"))).chain(drift);
    language.list(&Vec::from_iter(parts))
}

/// In the largest unit that it has several of.
pub(super) fn span(duration: Duration) -> Text {
    match duration.as_secs() {
        _ if duration.subsec_millis() > 0 => text!("{n} ms", "{n} 毫秒", n = duration.as_millis()),
        seconds @ ..600 => text!("{seconds} s", "{seconds} 秒"),
        seconds @ ..36_000 => text!("{n} min", "{n} 分钟", n = seconds / 60),
        seconds @ ..864_000 => text!("{n} h", "{n} 小时", n = seconds / 3600),
        seconds => text!("{n} days", "{n} 天", n = seconds / 86_400),
    }
}
