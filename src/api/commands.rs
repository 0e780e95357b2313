//! The routes under `/v1/commands`.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use metergate_core::command::{MAX_COMMAND_BYTES, MAX_WAIT, Refusal, Request};
use metergate_telemetry::{Answer, CommandState, Retry};
use metergate_text::{Form, say, text};
use serde::{Deserialize, Serialize};

use super::reader::{Reader, invalid, limit, receive};
use super::routes::Outcome;

const USUALLY_LISTED: usize = 200;

pub(super) async fn submit(reader: Reader, body: Body) -> Outcome {
    let request = Request::parse(&command(body).await?)?;
    let wait = request.wait;
    let ticket = reader.agent.command_service.submit(request, reader.caller.clone(), false)?;
    taken(&reader, ticket.wait(wait).await?)
}

pub(super) async fn retry(reader: Reader, body: Body) -> Outcome {
    let retry = match &command(body).await?[..] {
        [] => Retry::default(),
        body => serde_json::from_slice(body).map_err(invalid)?,
    };
    let service = &reader.agent.command_service;
    let (ticket, wait) = service.retry(&reader.id, retry, reader.caller.clone())?;
    taken(&reader, ticket.wait(wait).await?)
}

pub(super) async fn find(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Patience {
        #[serde(default)]
        wait_ms: u64,
    }
    let wait = Duration::from_millis(reader.query::<Patience>()?.wait_ms);
    if wait > MAX_WAIT {
        return Err(invalid(text!(
            "`waitMs` must be at most {max_wait}",
            "`waitMs` 不得超过 {max_wait}",
            max_wait = MAX_WAIT.as_millis()
        )));
    }
    let answer = reader.agent.command_service.find(&reader.id)?.wait(wait).await?;
    Ok(reader.voice.json(&whole(&reader, answer)))
}

pub(super) async fn cancel(reader: Reader) -> Outcome {
    reader.must_write()?;
    let answer = reader.agent.command_service.cancel(&reader.id, &reader.caller).await?;
    Ok(reader.voice.json(&whole(&reader, answer)))
}

pub(super) async fn list(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Selection {
        device_id: Option<String>,
        before: Option<String>,
        limit: Option<usize>,
    }
    let Selection { device_id, before, limit: most } = reader.query()?;
    let (device_id, most) = (device_id.filter(|id| !id.is_empty()), limit(most, USUALLY_LISTED)?);
    let mut listing =
        reader.agent.command_service.list(device_id.as_deref(), before.as_deref(), most)?;
    translate(&reader, &mut listing.commands);
    Ok(reader.voice.json(&listing))
}

pub(super) async fn results(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Selection {
        #[serde(default)]
        offset: usize,
        limit: Option<usize>,
        #[serde(default)]
        unsuccessful: bool,
    }
    #[derive(Serialize)]
    struct Page {
        results: Vec<Answer>,
        more: bool,
    }
    let Selection { offset, limit: most, unsuccessful } = reader.query()?;
    let (most, service) = (limit(most, USUALLY_LISTED)?, &reader.agent.command_service);
    let is_wanted =
        |it: &Answer| !unsuccessful || (it.state.is_final() && it.state != CommandState::Succeeded);
    let mut results = service.some_results(&reader.id, is_wanted, offset, most + 1)?;
    let more = results.len() > most;
    results.truncate(most);
    translate(&reader, &mut results);
    Ok(reader.voice.json(&Page { results, more }))
}

async fn command(body: Body) -> Result<Bytes, Refusal> {
    receive(body, MAX_COMMAND_BYTES).await?.ok_or(Refusal::TooLarge)
}

fn translate(reader: &Reader, answers: &mut [Answer]) {
    if let Form::In(language) = reader.voice.form {
        answers.iter_mut().for_each(|it| it.translate(language));
    }
}

fn whole(reader: &Reader, mut answer: Answer) -> Answer {
    if !reader.wants_little {
        answer = reader.agent.command_service.with_results(answer);
    }
    translate(reader, std::slice::from_mut(&mut answer));
    answer
}

fn taken(reader: &Reader, answer: Answer) -> Outcome {
    let answer = whole(reader, answer);
    if answer.state.is_final() {
        return Ok(reader.voice.json(&answer));
    }
    let message = Some(goes_on(reader, &answer.cmd_id));
    let mut response = reader.voice.json(&Answer { message, ..answer });
    *response.status_mut() = StatusCode::ACCEPTED;
    Ok(response)
}

fn goes_on(reader: &Reader, id: &str) -> String {
    let outlook = match reader.agent.command_service.is_stopping() {
        true => text!(
            "The agent is stopping. The command is kept, and runs after the next start if it has not expired.",
            "网关程序正在停止。任务已保留，重新启动后若未过期会自动执行。"
        ),
        false => text!("It has not finished yet, and goes on.", "任务尚未完成，仍在继续。"),
    };
    say!(
        reader.voice.language,
        "{outlook} See GET /v1/commands/{id} or `metergate tasks {id}`.",
        "{outlook}可通过 GET /v1/commands/{id} 或 `metergate tasks {id}` 查看。"
    )
}
