//! Tickets for the stream, since a browser's `EventSource` can send no header.
//!
//! A ticket is signed with the token that asked for it, so every instance can check it.

use axum::extract::RawQuery;
use axum::http::Uri;
use axum::{Extension, Json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use metergate_support::clock::unix_ms;
use metergate_text::text;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::asked::Asked;
use crate::config::Grant;
use crate::refusal::Refusal;
use crate::store::json;

const LIFETIME_MS: i64 = 60_000;
const MAX_DEVICES: usize = 100;

/// What a ticket opens. No devices means all.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Limits {
    expires: i64,
    pub(super) tenant: Option<String>,
    pub(super) devices: Vec<String>,
}

pub(super) async fn issue(
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Json<serde_json::Value>, Refusal> {
    // An unset variable must not give a page more than was meant.
    if url::form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes())
        .any(|it| it.1.is_empty())
    {
        return Err(Refusal::bad(text!("a parameter is empty", "有参数为空")));
    }
    let mut asked = Asked::new(query);
    let limits = Limits {
        expires: unix_ms() + LIFETIME_MS,
        tenant: grant.scope(asked.id("tenantId")?)?,
        devices: asked.ids("deviceId", MAX_DEVICES)?,
    };
    asked.end()?;
    let text = BASE64_URL_SAFE_NO_PAD.encode(json(&limits));
    let signature = BASE64_URL_SAFE_NO_PAD.encode(mac(&grant, &text).finalize().into_bytes());
    Ok(Json(
        serde_json::json!({ "ticket": format!("{text}.{signature}"), "expiresTs": limits.expires }),
    ))
}

pub(super) fn redeem<'a>(grants: &'a [Grant], uri: &Uri) -> Option<(&'a Grant, Limits)> {
    let query = uri.query().filter(|_| uri.path() == "/v1/stream")?;
    let (_, ticket) = url::form_urlencoded::parse(query.as_bytes()).find(|it| it.0 == "ticket")?;
    let (text, signature) = ticket.split_once('.')?;
    let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
    let grant = grants.iter().find(|it| mac(it, text).verify_slice(&signature).is_ok())?;
    let limits: Limits = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
    (unix_ms() <= limits.expires).then_some((grant, limits))
}

fn mac(grant: &Grant, text: &str) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(grant.token.as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update("metergate stream ticket ").chain_update(text)
}
