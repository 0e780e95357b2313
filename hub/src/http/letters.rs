//! `GET /v1/dead-letters`, and `POST /v1/dead-letters/replay`.

use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};

use super::asked::Asked;
use super::{Hub, page};
use crate::config::Grant;
use crate::history::{Choice, Replay};
use crate::refusal::Refusal;
use crate::store::json;

const DEFAULT_LIMIT: usize = 100;
const MAX_CHOICES: usize = 100;
const MAX_PAGE_BYTES: usize = 8 << 20;

fn choice(grant: &Grant, asked: &mut Asked) -> Result<Choice, Refusal> {
    Ok(Choice {
        tenant_id: grant.scope(asked.id("tenantId")?)?,
        gateway_id: asked.id("gatewayId")?,
        reason: asked.all("reason", MAX_CHOICES)?,
        id: asked.all("id", MAX_CHOICES)?,
    })
}

pub(super) async fn list(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    let (choice, limit) = (choice(&grant, &mut asked)?, asked.limit()?.unwrap_or(DEFAULT_LIMIT));
    let place =
        |text: &str| text.split_once(':').and_then(|it| it.0.parse().ok().zip(it.1.parse().ok()));
    let cursor = asked.cursor(place)?.unwrap_or_default();
    asked.end()?;
    hub.query(&grant, move |parts| {
        if !parts.letters.has_caught_up() {
            return Err(Refusal::Dlq);
        }
        let mut open = choice.letters(parts).map_err(Refusal::catalog)?;
        open.retain(|it| it.place >= cursor);
        let (mut letters, mut bytes, mut next) =
            (Vec::new(), 0, open.get(limit).map(|it| it.place));
        open.truncate(limit);
        let fetched = parts.letters.fetch(&open, &parts.stop, |filed, letter| {
            if bytes < MAX_PAGE_BYTES {
                bytes += json(&letter).len();
                letters.push(letter);
            } else {
                next = Some(next.map_or(filed.place, |it| it.min(filed.place)));
            }
            Ok(())
        });
        fetched.map_err(|cause| Refusal::Dlq.because(&cause))?;
        Ok(page(
            "letters",
            &letters,
            next.map(|(partition, offset)| format!("{partition}:{offset}")),
        ))
    })
    .await
}

pub(super) async fn replay(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let mut asked = Asked::new(query);
    let choice = choice(&grant, &mut asked)?;
    asked.end()?;
    if grant.read_only {
        return Err(Refusal::Forbidden);
    } else if !hub.parts.config.history.replay_enabled {
        return Err(Refusal::ReplayOff);
    }
    let user = format!("a token of {}", grant.tenant.as_deref().unwrap_or("every tenant"));
    hub.query(&grant, move |parts| {
        if !parts.letters.has_caught_up() {
            return Err(Refusal::Dlq);
        }
        Ok(Json(Replay::new(parts).asked_by(&user, &choice).map_err(Refusal::store)?)
            .into_response())
    })
    .await
}
