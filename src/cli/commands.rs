//! Sends a command to the running agent, and lists, cancels and retries those that it has.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use hyper::{Method, StatusCode};
use metergate_core::command::{DEFAULT_WAIT, MAX_WAIT, Refused};
use metergate_core::settings::{ConfigError, Gateway};
use metergate_telemetry::{Answer, Command, CommandState, Retry, Verb};
use metergate_text::{Language, Text, say};
use serde::Serialize;

use super::order::{Order, Typed, user};
use super::{BAD_USAGE, FAILED, Format, PARTLY_DONE, results, url_escaped};
use crate::config::Config;
use crate::socket::{Client, Reply};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const OUTCOME_NOT_KNOWN: Text = Text::fixed(
    "the outcome is not known here: see `metergate tasks` before sending it again",
    "无法得知执行结果：重发前请先查看 `metergate tasks`",
);

#[derive(clap::Args)]
pub(super) struct Tasks {
    /// Show this command alone, with its items
    /// zh: 只显示这个任务及其各项结果
    #[arg(conflicts_with_all = ["device", "limit"])]
    cmd_id: Option<String>,
    /// Cancel this command
    /// zh: 取消这个任务
    #[arg(long, value_name = "CMD_ID", conflicts_with_all = ["cmd_id", "device", "limit"])]
    cancel: Option<String>,
    /// Run this bulk command again, on the devices where it has failed
    /// zh: 对这个批量任务中失败的设备重新执行
    #[arg(long, value_name = "CMD_ID", conflicts_with_all = ["cmd_id", "cancel", "device", "limit"])]
    retry: Option<String>,
    /// Do not ask before a trip or the closing of a valve is retried
    /// zh: 重试跳闸或关阀前不再询问
    #[arg(long, requires = "retry")]
    yes: bool,
    /// List only this device's commands
    /// zh: 只列出这台设备的任务
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// List at most this many, newest first
    /// zh: 最多列出多少条，新的在前
    #[arg(long, value_name = "COUNT", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn send(path: &Path, order: Order) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
    let Typed { mut command, format, needs_consent } = order.typed(path)?.map_err(ConfigError)?;
    if needs_consent && std::io::stdin().is_terminal() {
        let dry_run = Command { dry_run: true, cmd_id: None, ..command.clone() };
        let reply = post(&gateway, "/v1/commands", &dry_run, DEFAULT_WAIT).await?;
        if !reply.status.is_success() {
            return conclude(&reply, format);
        }
        let answer: Answer = reply.parse()?;
        // What they agree to is what may be reached.
        command.expect = answer.progress.map(|it| it.total);
        if !consents(
            command.action,
            &results::answer(&answer, super::language()),
            answer.results.len().max(1),
            super::language(),
        )? {
            return Ok(FAILED.into());
        }
    }
    let wait = Duration::from_millis(command.wait_ms.unwrap_or_default());
    // Its progress is shown meanwhile.
    let is_followed = command.device_id.is_empty() && wait <= MAX_WAIT;
    command.wait_ms = if is_followed { Some(0) } else { command.wait_ms };
    let reply = post(&gateway, "/v1/commands", &command, wait).await?;
    conclude(&if is_followed { follow(&gateway, reply, wait).await? } else { reply }, format)
}

fn consents(verb: Verb, devices: &str, count: usize, language: Language) -> std::io::Result<bool> {
    let question = match verb {
        Verb::Valve => say!(
            language,
            "Close the valves of the above ({count})? Type yes: ",
            "确定要对以上 {count} 台设备关阀吗？请输入 yes："
        ),
        _ => say!(
            language,
            "Cut the power of the above ({count})? Type yes: ",
            "确定要对以上 {count} 台设备跳闸断电吗？请输入 yes："
        ),
    };
    let mut out = anstream::stderr();
    write!(out, "{devices}\n{question}")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let consents = ["yes", "y", "是"].contains(&answer.trim().to_lowercase().as_str());
    if !consents {
        writeln!(out, "{}", say!(language, "Nothing was sent.", "未下发任何内容。"))?;
    }
    Ok(consents)
}

async fn post(
    gateway: &Gateway,
    path: &str,
    body: &impl Serialize,
    wait: Duration,
) -> anyhow::Result<Reply> {
    let (client, body) = (Client::running(&gateway.data_dir).await?, serde_json::to_vec(body)?);
    client.call(Method::POST, path, body, wait).await.context(OUTCOME_NOT_KNOWN)
}

async fn look_up(gateway: &Gateway, cmd_id: &str, wait: Duration) -> anyhow::Result<Reply> {
    let path = format!("/v1/commands/{}?waitMs={}", url_escaped(cmd_id), wait.as_millis());
    Client::running(&gateway.data_dir).await?.call(Method::GET, &path, Vec::new(), wait).await
}

/// Until a bulk command has ended, or `wait` has passed.
async fn follow(gateway: &Gateway, mut reply: Reply, wait: Duration) -> anyhow::Result<Reply> {
    let (give_up, bar) = (Instant::now() + wait, super::progress(1));
    while let Ok(Answer { cmd_id, state, progress: Some(progress), .. }) = reply.parse()
        && !state.is_final()
        && Instant::now() < give_up
    {
        bar.set_message(format!("{cmd_id} {}/{} ", progress.ended, progress.total));
        bar.set_length(progress.total as u64);
        bar.set_position(progress.ended as u64);
        reply = look_up(gateway, &cmd_id, PROGRESS_INTERVAL.min(give_up - Instant::now()))
            .await
            .context(OUTCOME_NOT_KNOWN)?;
    }
    Ok(reply)
}

fn conclude(reply: &Reply, format: Format) -> anyhow::Result<ExitCode> {
    report(reply, format, super::language(), |reply| {
        let answer: Answer = reply.parse()?;
        let status = match answer.state {
            CommandState::Succeeded => 0,
            _ if results::is_dry_run(&answer) => 0,
            state if state == CommandState::Partial || !state.is_final() => PARTLY_DONE,
            _ => FAILED,
        };
        Ok((results::answer(&answer, super::language()), status))
    })
}

async fn retry(gateway: &Gateway, cmd_id: &str, tasks: &Tasks) -> anyhow::Result<ExitCode> {
    if !tasks.yes
        && std::io::stdin().is_terminal()
        && let Ok(first) = look_up(gateway, cmd_id, Duration::ZERO).await?.parse::<Answer>()
        && first.action.cuts_supply(first.to.as_deref())
    {
        let undone = Vec::from_iter(
            first.results.iter().filter(|it| it.is_worth_a_retry()).map(|it| &it.device_id[..]),
        );
        if !undone.is_empty()
            && !consents(first.action, &undone.join("\n"), undone.len(), super::language())?
        {
            return Ok(FAILED.into());
        }
    }
    let (path, body) = (
        format!("/v1/commands/{}/retry", url_escaped(cmd_id)),
        Retry { wait_ms: Some(0), by: user() },
    );
    let reply = post(gateway, &path, &body, Duration::ZERO).await?;
    conclude(&follow(gateway, reply, MAX_WAIT).await?, tasks.format)
}

pub(super) async fn tasks(path: &Path, tasks: Tasks) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
    if let Some(cmd_id) = &tasks.retry {
        return retry(&gateway, cmd_id, &tasks).await;
    }
    let (method, wait) = if tasks.cancel.is_some() {
        (Method::DELETE, DEFAULT_WAIT)
    } else {
        (Method::GET, Duration::ZERO)
    };
    let one = tasks.cancel.or(tasks.cmd_id);
    let path = match &one {
        Some(cmd_id) => format!("/v1/commands/{}", url_escaped(cmd_id)),
        None => format!(
            "/v1/commands?limit={}&deviceId={}",
            tasks.limit,
            url_escaped(&tasks.device.unwrap_or_default())
        ),
    };
    let reply =
        Client::running(&gateway.data_dir).await?.call(method, &path, Vec::new(), wait).await?;
    report(&reply, tasks.format, super::language(), |reply| match one {
        Some(_) => Ok((results::answer(&reply.parse()?, super::language()), 0)),
        None => Ok((results::listing(&reply.parse()?, &gateway), 0)),
    })
}

/// `describe` gives the text and the exit status for a reply that is not a refusal.
fn report(
    reply: &Reply,
    format: Format,
    language: Language,
    describe: impl FnOnce(&Reply) -> anyhow::Result<(String, u8)>,
) -> anyhow::Result<ExitCode> {
    let mut out = anstream::stdout();
    if format.json {
        std::io::stdout().write_all(&[&reply.body[..], b"\n"].concat())?;
    }
    if !reply.status.is_success() {
        let Refused { error, message, .. } = reply.parse()?;
        eprintln!("{}{message} ({error})", say!(language, "error: ", "错误："));
        let is_misuse = matches!(reply.status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND);
        return Ok(if is_misuse { BAD_USAGE } else { FAILED }.into());
    }
    let (text, status) = describe(reply)?;
    if !format.json {
        writeln!(out, "{text}")?;
    }
    Ok(status.into())
}
