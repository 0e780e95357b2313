//! Who asks, and in which language and form they want the answer.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::FromRequestParts;
use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use metergate_core::command::{Caller, Refusal, Route};
use metergate_telemetry::Rights;
use metergate_text::{Form, Language, Text, text};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::AgentHandle;
use crate::socket::CLI_USER_AGENT;

/// For each 64 KiB that a body may have.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_BODY: Duration = Duration::from_mins(2);

/// On a request that has shown `config_token`.
#[derive(Clone, Copy)]
pub(super) struct HasConfigToken;

/// A caller whose token is good, with its request's head.
pub(super) struct Reader {
    pub(super) agent: Arc<AgentHandle>,
    pub(super) caller: Caller,
    pub(super) may_configure: bool,
    pub(super) voice: Voice,
    /// It has sent `Prefer: return=minimal`.
    pub(super) wants_little: bool,
    /// The one parameter of its path, if there is one.
    pub(super) id: String,
    uri: axum::http::Uri,
}

#[derive(Clone, Copy)]
pub(super) struct Voice {
    /// That of `Accept-Language`, or else the gateway's.
    pub(super) language: Language,
    pub(super) form: Form,
}

impl FromRequestParts<Arc<AgentHandle>> for Reader {
    type Rejection = Response;

    async fn from_request_parts(
        parts: &mut Parts,
        agent: &Arc<AgentHandle>,
    ) -> Result<Self, Response> {
        let wish = metergate_http::asks_for_chinese(&parts.headers)
            .map(|is_chinese| if is_chinese { Language::Chinese } else { Language::English });
        let voice = Voice {
            language: wish.unwrap_or(agent.command_service.gateway().language),
            form: wish.map_or(Form::Plain, Form::In),
        };
        let caller = parts.extensions.get::<Option<Caller>>().cloned().flatten();
        let mut caller = caller.ok_or_else(|| voice.refuse(&Refusal::Unauthorized))?;
        let may_configure =
            caller.route == Route::Socket || parts.extensions.get::<HasConfigToken>().is_some();
        if caller.route == Route::Socket
            && parts.headers.get(USER_AGENT).is_some_and(|it| it == CLI_USER_AGENT)
        {
            caller.route = Route::Cli;
        }
        let id = match axum::extract::RawPathParams::from_request_parts(parts, agent).await {
            Ok(found) => found.iter().map(|it| it.1).collect(),
            Err(error) => return Err(voice.refuse(&invalid(error))),
        };
        let wants_little = parts.headers.get("prefer").is_some_and(|it| it == "return=minimal");
        let (agent, uri) = (agent.clone(), parts.uri.clone());
        Ok(Self { agent, caller, may_configure, voice, wants_little, id, uri })
    }
}

impl Reader {
    pub(super) fn query<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        axum::extract::Query::try_from_uri(&self.uri).map(|it| it.0).map_err(invalid)
    }

    /// For what `read_token` may not do.
    pub(super) fn must_write(&self) -> Result<(), Refusal> {
        (self.caller.rights >= Rights::Write).then_some(()).ok_or(Refusal::Forbidden)
    }

    /// The link that the path names.
    pub(super) fn link(&self) -> Result<String, Refusal> {
        self.agent.links().contains(&self.id).then(|| self.id.clone()).ok_or(Refusal::UnknownLink)
    }
}

impl Voice {
    pub(super) fn serialize(self, value: &impl Serialize) -> Vec<u8> {
        self.form.during(|| serde_json::to_vec(value)).unwrap_or_default()
    }

    pub(super) fn json(self, value: &impl Serialize) -> Response {
        json_response(self.serialize(value))
    }

    pub(super) fn refuse(self, refusal: &Refusal) -> Response {
        let refused = refusal.explain(self.language);
        let mut response = self.json(&refused);
        *response.status_mut() = metergate_http::status_of(&refused.error);
        let headers = match refusal {
            Refusal::Unauthorized => vec![(WWW_AUTHENTICATE, "Bearer"), (CONNECTION, "close")],
            Refusal::QueueFull(_) | Refusal::Stopping | Refusal::Busy => vec![(RETRY_AFTER, "5")],
            _ => Vec::new(),
        };
        let headers = headers.into_iter().map(|(name, it)| (name, HeaderValue::from_static(it)));
        response.headers_mut().extend(headers);
        response
    }
}

pub(super) fn json_response(body: impl Into<Body>) -> Response {
    (StatusCode::OK, [(CONTENT_TYPE, "application/json")], body.into()).into_response()
}

pub(super) fn invalid(cause: impl std::fmt::Display) -> Refusal {
    Refusal::Invalid(Text::of(cause))
}

/// `None` if it is larger than that.
pub(super) async fn receive(body: Body, max_bytes: usize) -> Result<Option<Bytes>, Refusal> {
    let patience = LONGEST_BODY.min(BODY_TIMEOUT * max_bytes.div_ceil(64 << 10) as u32);
    let body = tokio::time::timeout(patience, to_bytes(body, max_bytes)).await;
    body.map(Result::ok)
        .map_err(|_| Refusal::Invalid(text!("its body did not arrive in time", "请求体接收超时")))
}

/// `limit`, or `usual` without one.
pub(super) fn limit(limit: Option<usize>, usual: usize) -> Result<usize, Refusal> {
    const MAX_LISTED: usize = 1000;
    Some(limit.unwrap_or(usual)).filter(|it| (1..=MAX_LISTED).contains(it)).ok_or_else(|| {
        invalid(text!(
            "`limit` must be from 1 to {MAX_LISTED}",
            "`limit` 须在 1 到 {MAX_LISTED} 之间"
        ))
    })
}
