//! Which records a tool works on.

use std::ops::{ControlFlow, RangeInclusive};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use metergate_journal::{Head, View};
use metergate_telemetry::Record;
use metergate_text::{Text, text};

#[derive(clap::Args, Default, PartialEq)]
pub(super) struct Selection {
    /// Only this device's
    /// zh: 只取这台设备的记录
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// From this sourceTs on: "2026-03-01 08:00" in the gateway's time zone, RFC 3339, or "2h" ago
    /// zh: 数据时间（sourceTs）的起点：网关时区的 "2026-03-01 08:00"、RFC 3339 时间，或 "2h"（两小时前）
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Time>,
    /// Before this sourceTs
    /// zh: 数据时间（sourceTs）的终点，不含该时刻
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Time>,
    /// From this seq on. Also --from
    /// zh: 起始序号，也可写作 --from
    #[arg(long, value_name = "SEQ", alias = "from")]
    from_seq: Option<u64>,
    /// Up to and including this seq. Also --to
    /// zh: 结束序号（含），也可写作 --to
    #[arg(long, value_name = "SEQ", alias = "to")]
    to_seq: Option<u64>,
    /// Only what the broker has not acked
    /// zh: 只取 Kafka 尚未确认的记录
    #[arg(long)]
    unacked: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Time {
    Exact(Timestamp),
    Local(DateTime),
}

fn time(text: &str) -> Result<Time, Text> {
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let unix_ms =
        || Timestamp::from_millisecond(text.parse().ok().filter(|_| text.len() == 13)?).ok();
    let exact = text.parse().ok().or_else(ago).or_else(unix_ms).map(Time::Exact);
    exact.or_else(|| text.parse().ok().map(Time::Local)).ok_or_else(|| {
        text!("expected a time such as 2026-03-01, \"2026-03-01 08:00\", 2026-03-01T00:00:00Z, 2h, or Unix ms", "时间应形如 2026-03-01、\"2026-03-01 08:00\"、2026-03-01T00:00:00Z、2h，或为 Unix 毫秒数")
    })
}

impl Selection {
    pub(super) fn has_a_start(&self) -> bool {
        self.since.is_some() || self.from_seq.is_some() || self.unacked
    }

    /// If it asks for a certain first seq.
    pub(super) fn first_wanted(&self, view: &View) -> Option<u64> {
        self.from_seq.map(|seq| seq.max(1)).max(self.unacked.then(|| view.acked_seq() + 1))
    }

    pub(super) fn seqs(&self, view: &View) -> RangeInclusive<u64> {
        let (first, last) = view.held().into_inner();
        first.max(self.first_wanted(view).unwrap_or(0))..=last.min(self.to_seq.unwrap_or(u64::MAX))
    }

    pub(super) fn filter(&self, zone: &TimeZone) -> anyhow::Result<impl Fn(&Head<'_>) -> bool> {
        let unix_ms = |time| match time {
            Time::Exact(time) => anyhow::Ok(time.as_millisecond()),
            Time::Local(time) => Ok(zone.to_timestamp(time)?.as_millisecond()),
        };
        let times =
            self.since.map_or(Ok(i64::MIN), unix_ms)?..self.until.map_or(Ok(i64::MAX), unix_ms)?;
        Ok(move |head: &Head<'_>| {
            times.contains(&head.source_ts())
                && self.device.as_ref().is_none_or(|id| *id == head.origin.device_id)
        })
    }

    /// Oldest first. `take` may wait, as no read is open while it runs.
    pub(super) fn walk(
        &self,
        view: &mut View,
        zone: &TimeZone,
        mut take: impl FnMut(Record) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        let (mut seqs, wanted) = (self.seqs(view), self.filter(zone)?);
        let first = view.whole_from().max(*seqs.start());
        let progress = crate::cli::progress((seqs.end() + 1).saturating_sub(first));
        while !seqs.is_empty() {
            for record in view.next(&mut seqs, &wanted)? {
                if take(record)?.is_break() {
                    return Ok(());
                }
            }
            progress.set_position(seqs.start().saturating_sub(first));
        }
        Ok(())
    }
}
