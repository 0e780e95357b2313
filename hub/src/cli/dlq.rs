//! `dlq list` and `dlq replay`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::ensure;
use clap::{Args, Subcommand};
use metergate_text::{Language, Text, text};
use nix::unistd::{User, getuid};

use super::{language, tell};
use crate::dlq::DeadLetter;
use crate::history::{Choice, Replay};
use crate::parts::Parts;

#[derive(Subcommand)]
pub(super) enum Job {
    /// Print the open dead letters
    /// zh: 列出尚未处理的死信
    List {
        #[command(flatten)]
        options: Options,
        /// Also those that a replay has closed. It does not need the store
        /// zh: 连同已重放完毕的一起列出。无需连接历史库
        #[arg(long)]
        all: bool,
    },
    /// Check the open letters again, store those that now pass, however late, and close them. Needs replay_enabled
    /// zh: 重新校验未处理的死信，通过的不论迟到多久都入库，并标为已处理。须开启 replay_enabled
    Replay(Options),
}

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    choice: Choice,
    /// Print JSON
    /// zh: 输出 JSON
    #[arg(long)]
    json: bool,
}

impl Job {
    pub(super) fn run(&self, parts: &Parts) -> anyhow::Result<ExitCode> {
        match self {
            Self::List { options, all } => list(parts, options, *all).map(|()| ExitCode::SUCCESS),
            Self::Replay(options) => replay(parts, options),
        }
    }
}

fn list(parts: &Parts, options: &Options, has_closed: bool) -> anyhow::Result<()> {
    if !has_closed {
        parts.letters.load_closures()?;
    }
    parts.letters.read_once()?;
    let mut out = std::io::stdout().lock();
    parts.letters.fetch(&options.choice.letters(parts)?, &parts.stop, |_, letter| {
        let line = match options.json {
            true => serde_json::to_string(&letter)?,
            false => format!("{}  {}", letter.id, cause(&letter)).replace(char::is_control, " "),
        };
        Ok(writeln!(out, "{line}")?)
    })
}

fn replay(parts: &Parts, options: &Options) -> anyhow::Result<ExitCode> {
    ensure!(
        parts.config.history.replay_enabled,
        text!(
            "replay is off: set `replay_enabled = true` in [history]",
            "重放未开启，请在 [history] 中设置 `replay_enabled = true`"
        )
    );
    parts.load()?;
    parts.letters.read_once()?;
    let user = User::from_uid(getuid())?.map_or_else(|| getuid().to_string(), |user| user.name);
    let report = Replay::new(parts).asked_by(&user, &options.choice)?;
    if options.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        tell(text!(
            "Letters: {letters}. Rows written: {written}. Samples thinned out: {thinned}.",
            "死信：{letters} 条。写入：{written} 行。按采样间隔略去：{thinned} 个样本。",
            letters = report.letters,
            written = report.written,
            thinned = report.thinned
        ))?;
        for (reason, count) in &report.still_refused {
            tell(text!(
                "Still {reason}: {count}",
                "仍未入库 {count} 条：{reason}",
                reason = explained(reason)
            ))?;
        }
    }
    Ok(if report.still_refused.is_empty() { ExitCode::SUCCESS } else { super::PARTLY_DONE.into() })
}

/// A letter's own message is in English, so the Chinese is made from its other fields.
fn cause(letter: &DeadLetter) -> String {
    if language() == Language::English {
        return letter.message.clone();
    }
    let ids = [&letter.tenant_id, &letter.gateway_id, &letter.device_id].into_iter().flatten();
    let parts = [
        explained(&letter.reason).into_string(language()),
        Vec::from_iter(ids.cloned()).join("/"),
        language().list(&letter.points),
    ];
    parts.join("  ").trim_end().to_owned()
}

fn explained(reason: &str) -> Text {
    match reason {
        "bad_message" => text!("bad_message", "消息格式有误"),
        "schema_version" => text!("schema_version", "不支持该消息版本"),
        "too_many_points" => text!("too_many_points", "点位过多"),
        "bad_inventory" => text!("bad_inventory", "设备清单有误"),
        "future_time" => text!("future_time", "数据时间超前于 hub 的时钟"),
        "bad_time" => text!("bad_time", "数据时间早于 2020 年，网关未校时"),
        "unknown_device" => text!("unknown_device", "设备目录中没有该设备"),
        "unknown_gateway" => text!("unknown_gateway", "设备目录中没有该网关"),
        "wrong_tenant" => text!("wrong_tenant", "租户与设备目录不符"),
        "wrong_gateway" => text!("wrong_gateway", "网关与设备目录不符"),
        "too_many_devices" => text!("too_many_devices", "该网关的设备数已达上限"),
        "wrong_topic" => text!("wrong_topic", "发到了其他网关的主题"),
        "unknown_point" => text!("unknown_point", "设备的型号中没有该点位"),
        "invalid_value" => text!("invalid_value", "值与点位的类型或单位不符"),
        "too_late" => text!("too_late", "数据迟到过久"),
        "store_refused" => text!("store_refused", "历史库拒绝写入"),
        other => Text::of(other),
    }
}
