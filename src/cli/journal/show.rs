use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;

use metergate_core::settings::Gateway;
use metergate_journal::View;
use metergate_telemetry::{Body, ClockState, Record};
use metergate_text::say;

use super::selection::Selection;
use crate::cli::{Format, local_time, printable, progress, table};
use crate::config::Config;
use crate::uploader;

/// The newest records are looked for backwards, in steps of this many seqs.
const STEP: u64 = 2000;

#[derive(clap::Args)]
pub(in crate::cli) struct Options {
    #[command(flatten)]
    selection: Selection,
    /// How many at most; `journal export` has no limit
    /// zh: 最多显示多少条；`journal export` 不限条数
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
    /// The records that the broker has rejected, and why
    /// zh: 被 Kafka 拒收的记录及原因
    #[arg(long, conflicts_with = "Selection")]
    quarantined: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(path: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
    let (mut view, mut out) = (View::open(&gateway.data_dir)?, std::io::stdout().lock());
    let (selection, limit) = (&options.selection, usize::from(options.limit));
    let nothing = say!(crate::cli::language(), "No records.", "没有记录。");
    if options.quarantined {
        let found = uploader::quarantined(&view.notes())?;
        if found.is_empty() && !options.format.json {
            writeln!(out, "{nothing}")?;
        }
        for it in &found[found.len().saturating_sub(limit)..] {
            match options.format.json {
                true => writeln!(out, "{}", serde_json::to_string(it)?)?,
                false => writeln!(out, "{}\n  {}", it.error, printable(it.record.get()))?,
            }
        }
        return Ok(ExitCode::SUCCESS);
    }
    let find = if selection.has_a_start() { first } else { newest };
    let mut records = find(&mut view, selection, &gateway, limit + 1)?;
    let has_more = records.len() > limit;
    if has_more {
        records.remove(if selection.has_a_start() { limit } else { 0 });
    }
    if options.format.json {
        records.iter().try_for_each(|record| super::export::write_line(&mut out, record))?;
    } else if records.is_empty() {
        writeln!(out, "{nothing}")?;
    } else {
        let header =
            say!(crate::cli::language(), "SEQ\tTIME\tDEVICE\tCONTENT", "序号\t时间\t设备\t内容");
        let rows = records.iter().map(|record| row(record, &gateway));
        writeln!(out, "{}", table(&header).add_rows(rows).trim_fmt())?;
    }
    if has_more {
        eprintln!(
            "{}",
            say!(
                crate::cli::language(),
                "There are more: raise --limit, or use `journal export`.",
                "还有更多记录：请增大 --limit，或使用 `journal export`。"
            )
        );
    }
    Ok(super::exit_status(&view, selection))
}

fn first(
    view: &mut View,
    selection: &Selection,
    gateway: &Gateway,
    limit: usize,
) -> anyhow::Result<Vec<Record>> {
    let mut records = Vec::new();
    selection.walk(view, &gateway.timezone, |record| {
        records.push(record);
        Ok(if records.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(records)
}

fn newest(
    view: &mut View,
    selection: &Selection,
    gateway: &Gateway,
    limit: usize,
) -> anyhow::Result<Vec<Record>> {
    let ((first, mut last), wanted) =
        (selection.seqs(view).into_inner(), selection.filter(&gateway.timezone)?);
    let (mut records, progress) = (Vec::new(), progress(last.saturating_sub(view.whole_from())));
    while first <= last && records.len() < limit {
        let start = if last < view.whole_from() { 0 } else { last.saturating_sub(STEP) }.max(first);
        let (mut seqs, mut older) = (start..=last, Vec::new());
        while !seqs.is_empty() {
            older.extend(view.next(&mut seqs, &wanted)?);
        }
        records.splice(..0, older);
        progress.inc(STEP);
        last = start - 1;
    }
    Ok(records.split_off(records.len().saturating_sub(limit)))
}

fn row(record: &Record, gateway: &Gateway) -> [String; 4] {
    let mut time = local_time(Some(record.source_ts()), gateway);
    if record.device_ts.is_none() && record.clock == ClockState::Unsynced {
        time += &say!(crate::cli::language(), " unsynced", " 未校时");
    }
    let content = match &record.body {
        Body::Reading(reading) => {
            let points = reading.points().map(|(name, value)| format!("{name}={value}"));
            points.collect::<Vec<_>>().join(" ")
        }
        Body::Event(event) => format!("{} {}", event.name, event.detail),
        Body::Gap(gap) => format!("gap {}-{} {}", gap.from_seq, gap.to_seq, gap.reason),
    };
    [record.seq.to_string(), time, record.origin.device_id.clone(), content]
        .map(|it| printable(&it))
}
