//! What a token may do.

use crate::commands::Sender;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use metergate_telemetry::Rights;
use metergate_text::text;

use super::server::Authorised;
use super::{Hub, tickets};
use crate::config::Grant;
use crate::refusal::Refusal;

pub(super) async fn guard(
    State(hub): Hub,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let grant = match hub
        .grants
        .iter()
        .find(|grant| metergate_http::has_token(request.headers(), &grant.token))
    {
        Some(grant) => grant,
        None => {
            let (grant, limits) =
                tickets::redeem(&hub.grants, request.uri()).ok_or(Refusal::Unauthorized)?;
            request.extensions_mut().insert(limits);
            grant
        }
    };
    if request
        .extensions()
        .get()
        .is_some_and(|it: &Authorised| !it.admit(|| hub.connections.take(grant)))
    {
        return Err(Refusal::TooManyRequests);
    }
    request.extensions_mut().insert(grant.clone());
    Ok(next.run(request).await)
}

impl Grant {
    pub(super) fn sender(&self, tenant: Option<String>) -> Result<Sender, Refusal> {
        let rights = match self {
            Self { read_only: true, .. } => Rights::Read,
            Self { control: true, .. } => Rights::Control,
            _ => Rights::Write,
        };
        Ok(Sender {
            tenant: self.scope(tenant)?,
            rights,
            name: format!("hub {}", self.name.as_deref().unwrap_or_default()),
        })
    }

    pub(super) fn for_fleet(&self) -> Result<&Self, Refusal> {
        let refusal = text!(
            "Only a fleet token may do that. Nothing was sent.",
            "只有运维令牌（fleet）才能执行该操作。未下发任何内容。"
        );
        if self.fleet { Ok(self) } else { Err(Refusal::Fleet("forbidden", refusal)) }
    }

    /// The one tenant that a request is about, if it is about one.
    pub(super) fn scope(&self, asked: Option<String>) -> Result<Option<String>, Refusal> {
        match (self.tenant.as_deref(), asked.filter(|asked| !asked.is_empty())) {
            (Some(own), Some(asked)) if own != asked => Err(Refusal::Forbidden),
            (own, asked) => Ok(asked.or(own.map(str::to_owned))),
        }
    }
}
