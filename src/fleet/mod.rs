//! What lets a box be changed, upgraded and diagnosed without a visit.

mod diagnosis;
mod download;
mod fitness;
mod launcher;
mod local_edit;
mod probe;
mod replay;
mod staging;
mod trial;
mod updater;

use std::sync::Arc;

use metergate_bundle::Refusal;
use metergate_core::command::Route;
use metergate_telemetry::CommandState;
use metergate_telemetry::gateway::{GatewayAction, GatewayAnswer, GatewayCommand};
use metergate_text::{Text, text};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub(crate) use self::launcher::Launcher;
pub(crate) use self::local_edit::LocalEdit;
pub(crate) use self::probe::answer_probe;
pub(crate) use self::staging::BINARY_WANTED;
use self::updater::Updater;
use crate::api::{AgentHandle, GatewayRequest};

const MAX_RUNNING: usize = 4;
/// A larger one might not fit a message, and would hold up the results behind it.
const MAX_RESULT_BYTES: usize = 512 << 10;

/// Call it before the first heartbeat, which must tell of a trial.
pub(crate) fn serve(
    agent: Arc<AgentHandle>,
    mut requests: mpsc::Receiver<GatewayRequest>,
) -> impl Future<Output = ()> {
    let mut updater = Updater::start(agent.clone());
    async move {
        let mut running = JoinSet::new();
        while let Some(GatewayRequest { command, route, reply }) = requests.recv().await {
            while running.try_join_next().is_some() {}
            let answer = GatewayAnswer {
                cmd_id: command.cmd_id.clone().unwrap_or_default(),
                device_id: command.device_id.clone(),
                action: command.action.name().to_owned(),
                ..GatewayAnswer::default()
            };
            match (admit(&agent, &command, route), command.action) {
                (Err(refusal), _) => reply(conclude(answer, Err(refusal))),
                (Ok(()), GatewayAction::Update(offer)) => {
                    let outcome = updater.take(offer, route).await.map(|()| Value::Null);
                    reply(GatewayAnswer {
                        result: json!(agent.fleet.view.lock().update()),
                        ..conclude(answer, outcome)
                    });
                }
                (Ok(()), GatewayAction::Restart) => {
                    reply(conclude(answer, Ok(Value::Null)));
                    agent.fleet.restart.cancel();
                }
                (Ok(()), _) if running.len() >= MAX_RUNNING => {
                    let reason = text!(
                        "{MAX_RUNNING} such commands are running already",
                        "已有 {MAX_RUNNING} 条此类命令正在执行"
                    );
                    reply(conclude(answer, Err(Refusal::new("queue_full", reason))));
                }
                (Ok(()), action) => {
                    let agent = agent.clone();
                    running.spawn(async move {
                        let outcome = diagnosis::run(agent, action).await;
                        reply(conclude(answer, outcome.map_err(|it| refusal_of("failed", it))));
                    });
                }
            }
        }
    }
}

fn admit(agent: &AgentHandle, command: &GatewayCommand, route: Route) -> Result<(), Refusal> {
    let (context, action, now) = (&agent.context, command.action.name(), agent.context.clock.now());
    let is_update = matches!(command.action, GatewayAction::Update(_));
    if command.device_id != agent.command_service.gateway().id {
        let reason = text!(
            "`{action}` takes the gateway's own id as `deviceId`",
            "`{action}` 的 `deviceId` 须为网关自身的编号"
        );
        return Err(Refusal::new("invalid_command", reason));
    } else if now.synced && command.expires_at.is_some_and(|it| it < now.unix_ms) {
        return Err(Refusal::new(
            "expired",
            text!("it has expired on its way", "命令在送达前已过期"),
        ));
    } else if !is_update && !agent.fleet.view.lock().settings.commands.contains(&action) {
        let reason = text!(
            "the gateway's `[fleet] commands` does not have \"{action}\"",
            "网关的 `[fleet] commands` 中没有 \"{action}\""
        );
        return Err(Refusal::new("forbidden", reason));
    }
    if !is_update && !matches!(command.action, GatewayAction::Status | GatewayAction::Replay { .. })
    {
        let detail =
            json!({ "cmdId": command.cmd_id, "action": action, "route": route, "by": command.by });
        context.journal.force_append(
            vec![context.event(context.gateway.clone(), "gateway_command", &detail)],
            Vec::new(),
        );
    }
    Ok(())
}

fn conclude(answer: GatewayAnswer, outcome: Result<Value, Refusal>) -> GatewayAnswer {
    match outcome {
        Ok(result) if result.to_string().len() > MAX_RESULT_BYTES => {
            let limit = MAX_RESULT_BYTES >> 10;
            answer.failed(
                "too_large",
                &text!("its result is larger than {limit} KiB", "结果超过 {limit} KiB"),
            )
        }
        Ok(result) => GatewayAnswer { state: CommandState::Succeeded, result, ..answer },
        Err(Refusal { code, reason }) => {
            if code != BINARY_WANTED {
                tracing::warn!(
                    action = answer.action,
                    code,
                    "refused a command to the gateway: {reason}"
                );
            }
            answer.failed(code, &reason)
        }
    }
}

/// `code` is for an error that has none of its own.
fn refusal_of(code: &'static str, error: anyhow::Error) -> Refusal {
    error.downcast().unwrap_or_else(|error| Refusal::new(code, Text::of(&error)))
}

/// For what reads files or waits for the broker, which must not hold up the terminals.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
