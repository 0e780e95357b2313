//! `read`, `write`, `set-clock`, `downlink` and `tasks`: each is one request to the running agent.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use hyper::{Method, StatusCode};
use metergate_consumption::midnight;
use metergate_core::command::{DEFAULT_WAIT, Refused};
use metergate_telemetry::{Answer, Command, CommandState, Value, Verb};
use metergate_text::{Language, Text, say, text};

use super::{BAD_USAGE, FAILED, Format, PARTLY_DONE, results, url_escaped};
use crate::config::Config;
use crate::socket::{Client, Reply};

#[derive(clap::Args)]
pub(super) struct Order {
    /// The device's id
    device: String,
    /// How long to wait for the result. The command goes on after that
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    wait: humantime::Duration,
    /// How long it may wait for its turn [default: 30s, or 24h with --when-online or for a sleeper]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<humantime::Duration>,
    /// If the device is offline, hold the command until it returns
    #[arg(long)]
    when_online: bool,
    /// An id of your own. Repeating it gives the first outcome, and runs nothing
    #[arg(long, value_name = "ID")]
    cmd_id: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Tasks {
    /// Show this command alone, with its items
    #[arg(conflicts_with_all = ["device", "limit"])]
    cmd_id: Option<String>,
    /// Cancel this command
    #[arg(long, value_name = "CMD_ID", conflicts_with_all = ["cmd_id", "device", "limit"])]
    cancel: Option<String>,
    /// List only this device's commands
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// List at most this many, newest first
    #[arg(long, value_name = "COUNT", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
pub(super) enum History {
    /// Fetch a device's freezes and curves again, and publish them
    Refetch {
        #[command(flatten)]
        order: Order,
        /// From 00:00 of this date, such as 2026-11-01
        #[arg(long, value_name = "DATE")]
        since: jiff::civil::Date,
    },
}

pub(super) async fn history(
    path: &Path,
    History::Refetch { order, since }: History,
) -> anyhow::Result<ExitCode> {
    let from_ts = Some(midnight(since, &Config::load_gateway(path)?.timezone));
    send(path, order, Command { action: Verb::Refetch, from_ts, ..Command::default() }).await
}

/// `POINT=VALUE`. What would not read back the same as a number, such as `007`, stays text.
pub(super) fn assignment(text: &str) -> Result<(String, Value), Text> {
    let (name, text) =
        text.split_once('=').ok_or(text!("expected POINT=VALUE", "应写成“点位=值”"))?;
    let typed = serde_json::from_str::<Value>(text).ok().filter(|value| value.to_string() == text);
    Ok((name.to_owned(), typed.unwrap_or_else(|| Value::Text(text.to_owned()))))
}

/// `what` has the action, and whatever belongs to that.
pub(super) async fn send(path: &Path, order: Order, what: Command) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
    let milliseconds =
        |duration: humantime::Duration| duration.as_millis().try_into().unwrap_or(u64::MAX);
    let command = Command {
        cmd_id: order.cmd_id,
        device_id: order.device,
        wait_ms: Some(milliseconds(order.wait)),
        ttl_ms: order.ttl.map(milliseconds),
        when_online: Some(order.when_online),
        ..what
    };
    let (client, body) = (Client::running(&gateway.data_dir).await?, serde_json::to_vec(&command)?);
    let reply =
        client.call(Method::POST, "/v1/commands", body, *order.wait).await.context(text!(
            "the outcome is not known here: see `metergate tasks` before sending it again",
            "无法得知执行结果：重发前请先查看 `metergate tasks`"
        ))?;
    report(&reply, order.format, gateway.language, |reply| {
        let answer: Answer = reply.parse()?;
        let status = match answer.state {
            CommandState::Succeeded => 0,
            state if state == CommandState::Partial || !state.is_final() => PARTLY_DONE,
            _ => FAILED,
        };
        Ok((results::answer(&answer, gateway.language), status))
    })
}

pub(super) async fn tasks(path: &Path, tasks: Tasks) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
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
    report(&reply, tasks.format, gateway.language, |reply| match one {
        Some(_) => Ok((results::answer(&reply.parse()?, gateway.language), 0)),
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
