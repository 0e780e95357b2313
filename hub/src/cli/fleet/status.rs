//! `fleet status`.

use std::collections::BTreeMap;

use metergate_cli::language;
use metergate_telemetry::gateway::UpdateStatus;
use metergate_text::{Text, say, text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::{print, printable};
use crate::cli::tell;

/// A larger fleet is listed whole only on request.
const MAX_LISTED: usize = 100;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A bundle's number, to see its rollout
    /// zh: 更新包编号，用于查看该次发布
    number: Option<u64>,
    /// List every gateway, and not only the first hundred, in which the problems come first
    /// zh: 列出所有网关。默认只列前 100 台，有问题的排在前面
    #[arg(long)]
    all: bool,
}

#[derive(Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Gateway {
    tenant_id: String,
    gateway_id: String,
    state: String,
    version: Option<String>,
    architecture: Option<String>,
    config_hash: Option<String>,
    config_error: Option<String>,
    #[serde(skip_serializing)]
    config_error_zh: Option<String>,
    update: Option<UpdateStatus>,
    missing: u64,
    unavailable: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollout {
    pub(super) number: u64,
    title: String,
    state: String,
    reason: Option<String>,
    reason_zh: Option<String>,
    wave: usize,
    waves: usize,
    counts: BTreeMap<String, usize>,
    #[serde(default)]
    pub(super) gateways: Vec<Member>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Member {
    pub(super) gateway_id: String,
    pub(super) wave: usize,
    state: String,
    online: bool,
    detail: Option<String>,
    detail_zh: Option<String>,
}

impl Options {
    pub(super) fn run(&self, client: &Client, json: bool) -> anyhow::Result<()> {
        if let Some(number) = self.number {
            return show_rollout(client.get(&format!("/v1/rollouts/{number}"))?, self.all, json);
        }
        let (mut gateways, rollouts) = (
            Vec::<Gateway>::deserialize(&client.get("/v1/gateways")?["gateways"])?,
            client.get("/v1/rollouts")?["rollouts"].take(),
        );
        if json {
            return Ok(print(json!({ "gateways": gateways, "rollouts": rollouts }))?);
        }
        let count = |is_so: fn(&Gateway) -> bool| gateways.iter().filter(|it| is_so(it)).count();
        tell(text!(
            "Gateways: {all}, up: {up}, with a refused configuration: {refused}, edited on the box: {edited}",
            "网关 {all} 台，在线 {up} 台，配置未通过检查 {refused} 台，在本机改过配置 {edited} 台",
            all = gateways.len(),
            up = count(|it| it.state == "up"),
            refused = count(|it| it.config_error.is_some()),
            edited = count(Gateway::has_drift)
        ))?;
        for (at, rollout) in Vec::<Rollout>::deserialize(rollouts)?.iter().enumerate() {
            if at == 0 || matches!(&*rollout.state, "running" | "paused" | "rolling_back") {
                print(rollout.describe())?;
            }
        }
        gateways.sort_by_cached_key(|it| {
            (it.state == "up" && !it.has_drift() && it.note().is_empty(), it.gateway_id.clone())
        });
        let header = say!(
            language(),
            "GATEWAY\tTENANT\tSTATE\tVERSION\tCONFIGURATION\tDRIFT\tNOTE",
            "网关\t租户\t状态\t版本\t配置\t本机改动\t说明"
        );
        Ok(print_table(&header, gateways.iter().map(Gateway::row), self.all)?)
    }
}

impl Gateway {
    fn has_drift(&self) -> bool {
        self.update.as_ref().is_some_and(|it| it.drift)
    }

    fn note(&self) -> String {
        let refused = both(&self.config_error, &self.config_error_zh)
            .map(|it| text!("its configuration is refused", "配置未通过检查").because(it));
        let update =
            self.update.as_ref().filter(|it| !it.state.has_ended() || !it.detail.is_empty()).map(
                |it| {
                    let line = text!(
                        "bundle {number} is {state}",
                        "更新包 {number} {state}",
                        number = it.number,
                        state = it.state.title()
                    );
                    if it.detail.is_empty() { line } else { line.because(it.detail()) }
                },
            );
        let Self { missing, unavailable, .. } = self;
        let missing = (*missing > 0).then(|| {
            text!(
                "{missing} records are missing, of which it no longer has {unavailable}",
                "缺 {missing} 条记录，其中 {unavailable} 条网关已没有"
            )
        });
        language().list(&Vec::from_iter(
            [refused, update, missing].into_iter().flatten().map(|it| it.into_string(language())),
        ))
    }

    fn row(&self) -> Vec<String> {
        let from = |own: &Option<String>, bundle: Option<u64>| {
            own.clone().unwrap_or("-".to_owned())
                + &bundle.map(|it| format!(" (#{it})")).unwrap_or_default()
        };
        let (config, binary) =
            self.update.as_ref().map_or((None, None), |it| (it.config, it.binary));
        let drift = if self.has_drift() { say!(language(), "yes", "有") } else { "-".to_owned() };
        vec![
            self.gateway_id.clone(),
            self.tenant_id.clone(),
            word(&self.state),
            from(&self.version, binary),
            from(&self.config_hash, config),
            drift,
            self.note(),
        ]
    }
}

impl Rollout {
    pub(super) fn is_moving(&self) -> bool {
        let moves = |it: &Member| {
            matches!(&*it.state, "sending" | "trying")
                || (it.state == "waiting" && (it.online || it.wave == 1))
        };
        self.state == "running" && self.reason.is_none() && self.gateways.iter().any(moves)
    }

    pub(super) fn is_going_well(&self) -> bool {
        matches!(&*self.state, "running" | "done") && self.reason.is_none()
    }

    fn describe(&self) -> String {
        let Self { number, title, wave, waves, .. } = self;
        let counts = Vec::from_iter(
            self.counts
                .iter()
                .filter(|it| *it.1 > 0)
                .map(|(state, count)| format!("{} {count}", word(state))),
        );
        let line = text!(
            "Rollout {number} ({title}) is {state}, at wave {wave} of {waves}: {counts}",
            "发布 {number}（{title}）{state}，第 {wave}/{waves} 批：{counts}",
            state = word(&self.state),
            counts = language().list(&counts)
        );
        let reason = both(&self.reason, &self.reason_zh)
            .map(|it| format!("\n  {}", printable(it.get(language()))));
        printable(line.get(language())) + &reason.unwrap_or_default()
    }
}

pub(super) fn show_rollout(answer: Value, all: bool, json: bool) -> anyhow::Result<()> {
    if json {
        return Ok(print(answer)?);
    }
    let mut rollout = Rollout::deserialize(answer)?;
    print(rollout.describe())?;
    rollout
        .gateways
        .sort_by_key(|it| (it.state != "failed", matches!(&*it.state, "kept" | "returned")));
    let row = |it: &Member| {
        let detail = both(&it.detail, &it.detail_zh).map(|it| it.into_string(language()));
        vec![
            it.gateway_id.clone(),
            it.wave.to_string(),
            word(&it.state),
            word(if it.online { "up" } else { "not_up" }),
            detail.unwrap_or_default(),
        ]
    };
    let header =
        say!(language(), "GATEWAY\tWAVE\tUPDATE\tSTATE\tNOTE", "网关\t批次\t更新\t状态\t说明");
    Ok(print_table(&header, rollout.gateways.iter().map(row), all)?)
}

fn print_table(
    header: &str,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    all: bool,
) -> std::io::Result<()> {
    let (mut table, more) =
        (comfy_table::Table::new(), if all { 0 } else { rows.len().saturating_sub(MAX_LISTED) });
    table.load_style(comfy_table::presets::NOTHING).set_header(header.split('\t'));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    let listed = rows.len() - more;
    table.add_rows(rows.take(listed).map(|row| Vec::from_iter(row.iter().map(|it| printable(it)))));
    print(format_args!("\n{}", table.trim_fmt()))?;
    if more > 0 {
        tell(text!(
            "... and {more} more, which --all lists.",
            "……另有 {more} 台，加 --all 可全部列出。"
        ))
    } else {
        Ok(())
    }
}

fn both(english: &Option<String>, chinese: &Option<String>) -> Option<Text> {
    Some(Text::pair(english.clone()?, chinese.clone().or(english.clone())?))
}

/// Of a gateway's, a rollout's or a member's state.
fn word(state: &str) -> String {
    let word = match state {
        "up" => text!("up", "在线"),
        "down" => text!("down", "离线"),
        "not_up" => text!("not up", "不在线"),
        "stopped" => text!("stopped", "已停止"),
        "unknown" => text!("unknown", "未知"),
        "running" => text!("running", "进行中"),
        "paused" => text!("paused", "已暂停"),
        "done" => text!("done", "已完成"),
        "rolling_back" => text!("rolling back", "正在回退"),
        "rolled_back" => text!("rolled back", "已回退"),
        "superseded" => text!("superseded", "已被取代"),
        "waiting" => text!("waiting", "等待"),
        "sending" => text!("sending", "发送中"),
        "trying" => text!("trying", "试运行"),
        "kept" => text!("kept", "已生效"),
        "failed" => text!("failed", "失败"),
        "returning" => text!("returning", "回退中"),
        "returned" => text!("returned", "已回退"),
        other => Text::of(other),
    };
    word.into_string(language())
}
