//! `fleet rollout`.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use metergate_text::text;
use serde::Deserialize;

use super::client::Client;
use super::status::{Rollout, show_rollout};
use super::{print, printable};
use crate::cli::tell;

const MAX_NAMED: usize = 8;
const MAX_GROUPS: usize = 50;

#[derive(clap::Args)]
pub(super) struct Options {
    /// What `fleet sign` wrote
    /// zh: `fleet sign` 生成的更新包
    bundle: PathBuf,
    /// Begin the rollout
    /// zh: 开始发布
    #[arg(long)]
    yes: bool,
    /// The gateways that try it first, with commas between [default: the first one that is up]
    /// zh: 先行试点的网关，用逗号分隔 [默认：第一台在线的网关]
    #[arg(long, value_name = "IDS")]
    canary: Option<String>,
    /// How many gateways have it after each wave. A last wave takes the rest [default: 10%,50%]
    /// zh: 每批结束时累计更新的台数或比例，其余归入最后一批 [默认：10%,50%]
    #[arg(long, value_name = "LIST")]
    waves: Option<String>,
    /// How many gateways may fail after the canary without a pause
    /// zh: 试点通过后，允许多少台失败而不暂停
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    tolerate: usize,
    /// Wait until it has paused or is held up, or every gateway that is up has it
    /// zh: 等到发布暂停或受阻，或所有在线网关都已更新
    #[arg(long, requires = "yes")]
    wait: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    gateway_ids: Vec<String>,
    is_compared: bool,
    lines: Vec<String>,
    lines_left_out: usize,
    binaries: Vec<String>,
}

impl Options {
    pub(super) fn run(&self, client: &Client, json: bool) -> anyhow::Result<ExitCode> {
        let file = File::open(&self.bundle).with_context(|| {
            text!("cannot read {file}", "无法读取 {file}", file = self.bundle.display())
        })?;
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs([
            ("dryRun", (!self.yes).to_string()),
            ("tolerate", self.tolerate.to_string()),
        ]);
        query.extend_pairs(
            [("canary", &self.canary), ("waves", &self.waves)]
                .into_iter()
                .filter_map(|(key, it)| Some((key, it.as_ref()?))),
        );
        let mut answer = client.post(&format!("/v1/rollouts?{}", query.finish()), file)?;
        let mut rollout = Rollout::deserialize(&answer)?;
        if !self.yes && !json {
            show_plan(&rollout, Vec::deserialize(&answer["changes"])?)?;
            return Ok(ExitCode::SUCCESS);
        }
        while self.wait && rollout.is_moving() {
            std::thread::sleep(Duration::from_secs(1));
            answer = client.get(&format!("/v1/rollouts/{}", rollout.number))?;
            rollout = Rollout::deserialize(&answer)?;
        }
        show_rollout(answer, false, json)?;
        Ok(if rollout.is_going_well() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn show_plan(rollout: &Rollout, mut changes: Vec<Change>) -> anyhow::Result<()> {
    changes.sort_by_key(|it| std::cmp::Reverse(it.gateway_ids.len()));
    for Change { gateway_ids, is_compared, lines, lines_left_out, binaries } in
        changes.iter().take(MAX_GROUPS)
    {
        print(format_args!("{}:", some_of(gateway_ids.iter())))?;
        if !is_compared {
            tell(text!(
                "  Its present configuration is not known, so this is all that the bundle sets.",
                "  无法得知其现有配置，以下是更新包设置的全部内容。"
            ))?;
        }
        lines.iter().try_for_each(|it| print(format_args!("  {}", printable(it))))?;
        if lines.iter().any(|it| it.starts_with('?')) {
            tell(text!(
                "  A key with ? cannot be compared, since the box hides its value.",
                "  带 ? 的项无法比较，因为网关不显示其值。"
            ))?;
        }
        if *lines_left_out > 0 {
            tell(text!("  ... and {lines_left_out} more", "  ……另有 {lines_left_out} 处"))?;
        }
        if !binaries.is_empty() {
            tell(text!(
                "  A new binary ({binaries})",
                "  更新程序（{binaries}）",
                binaries = binaries.join(", ")
            ))?;
        } else if lines.is_empty() {
            tell(text!("  No change", "  无改动"))?;
        }
    }
    if let more @ 1.. =
        changes.iter().skip(MAX_GROUPS).map(|it| it.gateway_ids.len()).sum::<usize>()
    {
        tell(text!(
            "{more} more gateways have other changes, which --json lists.",
            "另有 {more} 台网关的改动各不相同，加 --json 可全部列出。"
        ))?;
    }
    print("")?;
    for wave in rollout.gateways.chunk_by(|a, b| a.wave == b.wave) {
        let (number, ids) = (wave[0].wave, some_of(wave.iter().map(|it| &it.gateway_id)));
        tell(if number == 1 {
            text!("Canary: {ids}", "试点：{ids}")
        } else {
            text!("Wave {number}: {ids}", "第 {number} 批：{ids}")
        })?;
    }
    Ok(tell(text!(
        "Nothing has been changed. Add --yes to begin.",
        "尚未做任何改动。加上 --yes 开始发布。"
    ))?)
}

fn some_of<'a>(ids: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = ids.len().saturating_sub(MAX_NAMED);
    let named = printable(&Vec::from_iter(ids.take(MAX_NAMED).map(String::as_str)).join(", "));
    if more == 0 { named } else { format!("{named} (+{more})") }
}
