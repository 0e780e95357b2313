use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use metergate_core::settings::Gateway;
use metergate_journal::{self as journal, View};
use metergate_text::{Text, say, text};
use serde::Serialize;

use super::selection::Selection;
use crate::cli::{FAILED, Format, printable};
use crate::config::Config;

const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Options {
    /// If there is damage, have the agent salvage the journal: now, or at its next start
    /// zh: 发现损坏时由网关程序抢救缓存：正在运行则立即执行，否则在下次启动时执行
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    ok: bool,
    records: u64,
    unreadable: u64,
    /// The first of them, each from and to.
    unreadable_ranges: Vec<[u64; 2]>,
    problems: Vec<Text>,
}

pub(super) fn run(path: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
    let report = match View::open(&gateway.data_dir) {
        Ok(view) => check(view, &gateway)?,
        Err(error) if journal::is_damage(&error) => {
            Report { problems: vec![Text::of(&error)], ..Report::default() }
        }
        Err(error) => return Err(error),
    };
    if options.repair && !report.ok {
        journal::request_salvage(&gateway.data_dir)
            .context(text!("cannot ask for a salvage", "无法请求抢救"))?;
    }
    let text = match options.format.json {
        true => serde_json::to_string(&report)?,
        false => describe(&report, options.repair),
    };
    writeln!(std::io::stdout(), "{text}")?;
    Ok(if report.ok { ExitCode::SUCCESS } else { FAILED.into() })
}

fn check(mut view: View, gateway: &Gateway) -> anyhow::Result<Report> {
    let mut records = 0;
    Selection::default().walk(&mut view, &gateway.timezone, |_| {
        records += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    let (unreadable, problems) = (view.unreadable_count(), view.check_tables());
    let ranges = view.unreadable().iter().take(MAX_LISTED).map(|it| [*it.start(), *it.end()]);
    let ok = unreadable == 0 && problems.is_empty();
    Ok(Report { ok, records, unreadable, unreadable_ranges: ranges.collect(), problems })
}

fn describe(report: &Report, is_repairing: bool) -> String {
    let (language, Report { records, unreadable, .. }) = (crate::cli::language(), report);
    if report.ok {
        return say!(
            language,
            "The journal is intact: {records} records.",
            "缓存完好，共 {records} 条记录。"
        );
    }
    let summary = say!(
        language,
        "The journal is damaged: {records} records can be read, and {unreadable} cannot.",
        "缓存已损坏：{records} 条记录可读，{unreadable} 条不可读。"
    );
    let ranges = report
        .unreadable_ranges
        .iter()
        .map(|[from, to]| say!(language, "  seq {from} to {to}", "  序号 {from} 至 {to}"));
    let problems =
        report.problems.iter().map(|problem| format!("  {}", printable(problem.get(language))));
    let next = match is_repairing {
        true => say!(
            language,
            "The agent will salvage it: now if it is running, or at its next start.",
            "网关程序将进行抢救：运行中则立即开始，否则在下次启动时进行。"
        ),
        false => say!(
            language,
            "The agent salvages it when it meets the damage. --repair has it do so now.",
            "网关程序读到损坏处时会自动抢救。加 --repair 可立即开始。"
        ),
    };
    let lines = [summary].into_iter().chain(ranges).chain(problems).chain([next]);
    lines.collect::<Vec<_>>().join("\n")
}
