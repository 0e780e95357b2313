//! The lines of `status` on what the site asks of its flash and its buses.

use std::time::Duration;

use bytesize::ByteSize;
use metergate_core::status::{BusStatus, FlashScope, FlashStatus, Status};
use metergate_text::{say, text};

use super::{language, printable};

/// Without `--all`.
const MOST_BUSES: usize = 4;
/// From here on, a retry or a command makes polls late.
const HIGH_LOAD: f64 = 0.9;

/// Each begins with a line break.
pub(super) fn lines(status: &Status, all: bool) -> String {
    let mut text = String::from_iter(status.flash.as_ref().map(describe_flash));
    let most = if all { usize::MAX } else { MOST_BUSES };
    text.extend(status.buses.iter().take(most).map(describe_bus));
    if let more @ 1.. = status.buses.len().saturating_sub(most) {
        text += &say!(
            language(),
            "\nBus      and {more} more, none of them busier",
            "\n总线  另有 {more} 条，负载均不更高"
        );
    }
    text
}

fn describe_flash(flash: &FlashStatus) -> String {
    let size = |bytes| ByteSize(bytes).display().si().to_string();
    let span = match Duration::from_secs(flash.seconds) {
        span if span >= Duration::from_hours(1) => {
            text!("{hours} h", "{hours} 小时", hours = flash.seconds / 3600)
        }
        span if span >= Duration::from_mins(1) => {
            text!("{minutes} min", "{minutes} 分钟", minutes = flash.seconds / 60)
        }
        _ => text!("{seconds} s", "{seconds} 秒", seconds = flash.seconds),
    };
    let writer = match flash.scope {
        FlashScope::Device => text!("all programs", "所有程序"),
        FlashScope::Agent => text!("the agent alone", "仅网关程序"),
    };
    let month = flash.month_bytes.map(size).map(|month| {
        say!(language(), ", which makes {month} in 30 days", "，折合每 30 天 {month}")
    });
    say!(
        language(),
        "\nFlash    {bytes} written in the last {span} by {writer}{month}",
        "\n闪存  最近 {span}写入 {bytes}（{writer}）{month}",
        bytes = size(flash.day_bytes),
        month = month.unwrap_or_default()
    )
}

fn describe_bus(bus: &BusStatus) -> String {
    let line = say!(
        language(),
        "\nBus      {links}: {percent}% busy",
        "\n总线  {links}：负载 {percent}%",
        links = printable(&bus.links.join(", ")),
        percent = (bus.load * 100.0).round()
    );
    let warning = say!(language(), ", so polls may be skipped", "，部分采集可能被跳过");
    if bus.load >= HIGH_LOAD { line + &warning } else { line }
}
