use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use metergate_text::{Language, Text, say, text};

use super::{FAILED, Format, printable};
use crate::audit::{Audit, Claim, Report, Verdict};
use crate::config::Config;

const PATIENCE: Duration = Duration::from_secs(15);
const RANGES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub(super) struct Options {
    /// Only this gateway, and not all that write to the topics
    /// zh: 只核对这个网关，默认核对写入这些主题的所有网关
    #[arg(long, value_name = "ID")]
    gateway: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(path: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let (local, only) = (Config::load_any_gateway(path)?, options.gateway.as_deref());
    let id = only.or(local.as_ref().map(|gateway| gateway.id.as_str()));
    let kafka = Config::load_kafka(path, id.unwrap_or_default())?;
    let mut claims = BTreeMap::new();
    if let Some(gateway) = &local {
        match super::status::fetch(path, gateway).await {
            Ok(status) if status.journal.last_seq == 0 => {}
            Ok(status) => drop(claims.insert(status.gateway_id, Claim::new(status.journal, true))),
            Err(error) => super::warn(
                &[text!("this box's journal is not used", "未使用本机的缓存").because(error)],
                super::language(),
            ),
        }
    }
    let progress = super::progress(0);
    let report = Audit { kafka: &kafka, only, claims, patience: PATIENCE, progress }.run().await?;
    let language = super::language();
    let text = match options.format.json {
        true => serde_json::to_string(&report)?,
        false => describe(&report, language),
    };
    writeln!(std::io::stdout(), "{text}")?;
    let is_kept = report.gateways.iter().all(Verdict::keeps_the_promise);
    Ok(if is_kept { ExitCode::SUCCESS } else { FAILED.into() })
}

fn describe(report: &Report, language: Language) -> String {
    if report.gateways.is_empty() {
        return say!(language, "The topics hold no records.", "主题中没有记录。");
    }
    let header = say!(
        language,
        "GATEWAY\tDELIVERED\tDUPLICATED\tDECLARED LOST\tEXPIRED\tPENDING\tMISSING",
        "网关\t已送达\t重复\t已声明丢失\t已过保留期\t待发送\t缺失"
    );
    let row = |it: &Verdict| {
        let counts =
            [it.delivered, it.duplicated, it.declared_lost, it.expired, it.pending, it.missing];
        [printable(&it.gateway_id)].into_iter().chain(counts.map(|count| count.to_string()))
    };
    let table = super::table(&header).add_rows(report.gateways.iter().map(row)).trim_fmt();
    let remarks = report.gateways.iter().flat_map(|verdict| {
        let id = &verdict.gateway_id;
        remarks(verdict, language).into_iter().map(move |it| printable(&format!("{id}: {it}")))
    });
    let foreign = (report.foreign > 0).then(|| {
        let count = report.foreign;
        say!(language, "{count} messages are not records.", "{count} 条消息不是记录。")
    });
    let lines: Vec<_> = [table, String::new()].into_iter().chain(remarks).chain(foreign).collect();
    lines.join("\n").trim_end().to_owned()
}

fn remarks(verdict: &Verdict, language: Language) -> Vec<String> {
    let mut remarks = Vec::new();
    let mut say = |remark: Text| remarks.push(remark.into_string(language));
    for range in verdict.missing_ranges.iter().take(RANGES_SHOWN) {
        let (run, from, to) = (&range.run_id, range.from_seq, range.to_seq);
        let mend = format!("`metergate journal replay --from-seq {from} --to-seq {to}`");
        say(text!(
            "seq {from} to {to} of run {run} is missing without a gap. On the gateway: {mend}",
            "运行 {run} 的序号 {from} 至 {to} 缺失，且未声明。请在网关上执行 {mend}"
        ));
    }
    if verdict.missing_ranges.len() > RANGES_SHOWN {
        say(text!("more is missing; --json lists more", "还有其他缺失，--json 可列出更多"));
    }
    if let count @ 1.. = verdict.conflicting {
        say(text!(
            "{count} resends differ from their first copy",
            "{count} 条重发记录与首次内容不同"
        ));
    }
    if let Some([a, b]) = &verdict.two_boxes {
        say(text!(
            "two boxes use this id: runs {a} and {b} were alive at once. Give each its own",
            "两台网关在使用同一编号：运行 {a} 与 {b} 同时存在。请分别设置编号"
        ));
    } else if let count @ 1.. = verdict.seq_repeats {
        say(text!(
            "its storage was wiped or restored ({count}). What was unsent then is unknown",
            "存储曾被清空或还原（{count} 次），当时未发送的记录无从核对"
        ));
    }
    if verdict.acked_seq.is_none() {
        let last = verdict.last_seq;
        say(text!(
            "a loss after seq {last} would not show. That takes status_topic, or an audit on the gateway",
            "序号 {last} 之后的丢失无法发现。需配置 status_topic，或在网关上执行核对"
        ));
    }
    remarks
}
