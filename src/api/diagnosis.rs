//! `doctor`, the support bundle and `scan`. They only read, but take time on the lines.

use std::time::Duration;

use metergate_core::command::Refusal;
use metergate_core::protocol::scan::{Find, Request, RunningAgent, ScanEvent};
use metergate_core::protocol::serial_settings::Setting;
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::mpsc;

use super::configuration::{self, unusable};
use super::reader::{Reader, invalid, json_response};
use super::routes::Outcome;
use super::streaming::{DIAGNOSIS, apart, lines, place};
use crate::doctor::examine_in_agent;
use crate::scan::{self, Paste};

const TIMEOUTS_MS: std::ops::RangeInclusive<u64> = 10..=60_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Line {
    Check(Box<RawValue>),
    Progress {
        done: u64,
        total: u64,
        setting: Option<Setting>,
    },
    Found(Find),
    Garbled(Option<Setting>),
    Advice(Text),
    /// Of all that has been found so far.
    Toml(String),
    /// The last one. An answer without it was cut short.
    End {
        error: Option<Text>,
    },
}

pub(super) async fn doctor(reader: Reader) -> Outcome {
    reader.must_write()?;
    let Reader { agent, voice, .. } = reader;
    Ok(lines(voice, place(&DIAGNOSIS).await?, |lines| async move {
        let (sender, mut checks) = mpsc::unbounded_channel();
        let (path, status) = (agent.config_path.clone(), agent.confirmed_status().await);
        let examining = examine_in_agent(path, status, voice.language, move |it| {
            drop(sender.send(to_raw_value(it)))
        });
        let sending = async {
            while let Some(Ok(check)) = checks.recv().await {
                lines.send(Line::Check(check)).await;
            }
        };
        let (findings, ()) = tokio::join!(examining, sending);
        lines.send(Line::End { error: findings.err().map(|it| Text::of(&it)) }).await;
    }))
}

pub(super) async fn bundle(reader: Reader) -> Outcome {
    reader.must_write()?;
    let (_place, agent) = (place(&DIAGNOSIS).await?, &reader.agent);
    let (path, status) = (agent.config_path.clone(), agent.confirmed_status().await);
    let findings = examine_in_agent(path, status, reader.voice.language, |_| {}).await?;
    apart(move || Ok(json_response(format!("{:#}\n", findings.bundle())))).await
}

pub(super) async fn scan(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Options {
        addresses: Option<String>,
        timeout_ms: Option<u64>,
        #[serde(default)]
        all_speeds: bool,
    }
    reader.must_write()?;
    let Options { addresses, timeout_ms, all_speeds } = reader.query()?;
    if timeout_ms.is_some_and(|it| !TIMEOUTS_MS.contains(&it)) {
        return Err(invalid(text!(
            "`timeoutMs` must be from 10 to 60000",
            "`timeoutMs` 须在 10 到 60000 之间"
        )));
    }
    let addresses = addresses.as_deref().map(scan::addresses).transpose();
    let request = Request {
        link: reader.link()?,
        addresses: addresses.map_err(Refusal::Invalid)?.map(|it| it.0).unwrap_or_default(),
        timeout: timeout_ms.map(Duration::from_millis),
        is_thorough: all_speeds,
        ..Request::default()
    };
    let (place, agent, voice) = (place(&DIAGNOSIS).await?, reader.agent.clone(), reader.voice);
    let config = apart(move || configuration::config(&reader.agent)).await?;
    let paste = Paste::new(&config, &request.link).map_err(unusable)?;
    let (context, command_service) = (agent.context.clone(), agent.command_service.clone());
    let mut news = scan::start(config, request, Some(RunningAgent { context, command_service }));
    Ok(lines(voice, place, |lines| async move {
        let (mut finds, mut advice) = (Vec::new(), Vec::new());
        while let Some(event) = news.recv().await {
            let line = match event {
                ScanEvent::Progress { done, total, setting } => {
                    Line::Progress { done, total, setting }
                }
                ScanEvent::Found(find) => {
                    finds.push(find.clone());
                    lines.send(Line::Toml(paste.toml(&finds, &advice, voice.language))).await;
                    Line::Found(find)
                }
                ScanEvent::Garbled(setting) => Line::Garbled(setting),
                ScanEvent::Advice(text) if !advice.contains(&text) => {
                    advice.push(text.clone());
                    Line::Advice(text)
                }
                ScanEvent::Ended(outcome) => Line::End { error: outcome.err() },
                _ => continue,
            };
            lines.send(line).await;
        }
    }))
}
