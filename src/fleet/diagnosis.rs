//! The commands that look at a box from afar. Each is bounded in time and in size.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use metergate_core::protocol::scan::{Request, RunningAgent, ScanEvent};
use metergate_core::settings::document::{Document, Node};
use metergate_core::status::Presence;
use metergate_telemetry::gateway::GatewayAction;
use metergate_text::text;
use serde_json::{Map, Value, json};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, timeout_at};

use super::{blocking, replay};
use crate::api::AgentHandle;
use crate::doctor::{self, Verdict};
use crate::updates::Layout;

/// Of devices, or of checks. Those with a fault come first.
const MAX_LISTED: usize = 1000;
const LONGEST_SCAN: Duration = Duration::from_mins(9);
const USUAL_TRACE_SECONDS: u64 = 10;
const USUAL_TRACE_FRAMES: usize = 100;
const MAX_TRACE_BYTES: usize = 128 << 10;

pub(super) async fn run(agent: Arc<AgentHandle>, action: GatewayAction) -> anyhow::Result<Value> {
    match action {
        GatewayAction::Doctor => doctor(agent).await,
        GatewayAction::Scan { link, addresses } => {
            scan(agent, Request { link, addresses, ..Request::default() }).await
        }
        GatewayAction::Trace { link, seconds, count } => {
            let time = Duration::from_secs(seconds.unwrap_or(USUAL_TRACE_SECONDS));
            trace(&agent, &link, time, count.unwrap_or(USUAL_TRACE_FRAMES)).await
        }
        GatewayAction::GetConfig => blocking(move || configuration(&agent)).await,
        GatewayAction::Replay { ranges } => {
            blocking(move || Ok(json!(replay::run(&agent, ranges)?))).await
        }
        _ => Ok(status(&agent)),
    }
}

fn status(agent: &AgentHandle) -> Value {
    let mut status = agent.status();
    status.devices.sort_by_key(|it| it.state == Presence::Online && it.last_error.is_none());
    let left_out = status.devices.len().saturating_sub(MAX_LISTED);
    status.devices.truncate(MAX_LISTED);
    let mut status = json!(status);
    status["devicesLeftOut"] = left_out.into();
    status
}

async fn doctor(agent: Arc<AgentHandle>) -> anyhow::Result<Value> {
    let (status, language) =
        (agent.confirmed_status().await, agent.command_service.gateway().language);
    let mut checks =
        doctor::examine_in_agent(agent.config_path.clone(), status, language, |_| {}).await?.checks;
    let is_well = checks.iter().all(|it| it.result != Verdict::Failed);
    checks.sort_by_key(|it| std::cmp::Reverse(it.result));
    let left_out = checks.len().saturating_sub(MAX_LISTED);
    checks.truncate(MAX_LISTED);
    Ok(json!({ "ok": is_well, "checks": checks, "checksLeftOut": left_out }))
}

async fn scan(agent: Arc<AgentHandle>, request: Request) -> anyhow::Result<Value> {
    let running = RunningAgent {
        context: agent.context.clone(),
        command_service: agent.command_service.clone(),
    };
    let config = blocking(move || Ok(agent.config()?)).await?;
    let (mut news, end) =
        (crate::scan::start(config, request, Some(running)), Instant::now() + LONGEST_SCAN);
    let (mut found, mut advice, mut is_complete) = (Vec::new(), Vec::new(), false);
    while let Ok(Some(news)) = timeout_at(end, news.recv()).await {
        match news {
            ScanEvent::Found(find) => found.push(find),
            ScanEvent::Advice(text) if !advice.contains(&text) => advice.push(text),
            ScanEvent::Ended(Err(cause)) if found.is_empty() => bail!(cause),
            ScanEvent::Ended(outcome) => is_complete = outcome.is_ok(),
            _ => {}
        }
    }
    Ok(json!({ "found": found, "advice": advice, "complete": is_complete }))
}

async fn trace(
    agent: &AgentHandle,
    link: &str,
    time: Duration,
    count: usize,
) -> anyhow::Result<Value> {
    let shown = String::from_iter(link.escape_debug().take(100));
    ensure!(
        agent.links().iter().any(|it| it == link),
        text!("the gateway has no link {shown}", "网关没有链路 {shown}")
    );
    let (mut tap, end) = (agent.context.taps.of(link).listen(), Instant::now() + time);
    let (mut frames, mut bytes, mut missed) = (Vec::new(), 0, 0);
    while frames.len() < count && bytes < MAX_TRACE_BYTES {
        match timeout_at(end, tap.recv()).await {
            Ok(Ok(mut frame)) => {
                crate::drivers::hide_secrets(&mut frame.bytes);
                bytes += frame.bytes.len();
                frames.push(frame);
            }
            Ok(Err(RecvError::Lagged(more))) => missed += more,
            Ok(Err(RecvError::Closed)) | Err(_) => break,
        }
    }
    Ok(json!({ "frames": frames, "missed": missed }))
}

/// File by file, with variables unexpanded.
fn configuration(agent: &AgentHandle) -> anyhow::Result<Value> {
    let config = agent.config()?;
    let (layout, snapshot, mut files) = (Layout::of(&config.path), config.snapshot, Map::new());
    for (path, text) in &snapshot.texts {
        // The others are the variables, certificates and keys.
        if *path == snapshot.main
            || snapshot.included.contains(path)
            || path.extension().is_some_and(|it| it == "toml")
        {
            let name = layout.name(path);
            files.insert(name.clone(), Document::of(Node::parse(&name, text)?).without_secrets());
        }
    }
    Ok(json!({ "configHash": config.hash, "files": files }))
}
