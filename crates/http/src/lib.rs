//! What the HTTP servers of the agent and the hub have in common.

mod page;

use std::time::Duration;

use axum::Router;
use axum::http::header::{ACCEPT_LANGUAGE, AUTHORIZATION};
use axum::http::{HeaderMap, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::page::Page;

/// Also how long a connection may be idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves one connection, within limits that `axum::serve` does not have. The buffer holds a
/// request's head, and what waits to be sent to a slow client.
pub fn serve<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    router: Router,
    buffer_bytes: usize,
) -> http1::Connection<TokioIo<S>, TowerToHyperService<Router>> {
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(buffer_bytes)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
}

/// The time that it takes tells nothing of the token.
pub fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    header.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && token.as_bytes().ct_eq(given.trim().as_bytes()).into()
    })
}

/// Whether the first language of `Accept-Language` is Chinese, if the request names one.
pub fn asks_for_chinese(headers: &HeaderMap) -> Option<bool> {
    let wishes = headers.get(ACCEPT_LANGUAGE)?.to_str().ok()?.trim_start();
    match wishes.get(..2)?.to_ascii_lowercase().as_str() {
        "zh" => Some(true),
        "en" => Some(false),
        _ => None,
    }
}

/// Of a refusal's `error`, whether the hub or a gateway has refused.
pub fn status_of(code: &str) -> StatusCode {
    match code {
        "unauthorized" => StatusCode::UNAUTHORIZED,
        "forbidden" | "control_disabled" | "replay_disabled" => StatusCode::FORBIDDEN,
        "not_found" | "unknown_gateway" | "unknown_rollout" | "unknown_device"
        | "other_gateway" | "unknown_command" => StatusCode::NOT_FOUND,
        "method_not_allowed" => StatusCode::METHOD_NOT_ALLOWED,
        "device_offline"
        | "gateway_offline"
        | "superseded"
        | "unexpected_count"
        | "nothing_to_retry"
        | "cmd_id_conflict"
        | "clock_unsynced"
        | "storage_reset"
        | "not_cancellable"
        | "config_refused"
        | "bundle_old"
        | "rollout_state"
        | "configuration_changed" => StatusCode::CONFLICT,
        "too_large" | "bundle_too_large" => StatusCode::PAYLOAD_TOO_LARGE,
        "queue_full" | "task_list_full" | "too_many_streams" | "too_many_requests" => {
            StatusCode::TOO_MANY_REQUESTS
        }
        "no_command_topic" | "no_rollouts" => StatusCode::NOT_IMPLEMENTED,
        "starting" | "stopping" => StatusCode::SERVICE_UNAVAILABLE,
        _ if code.ends_with("_unavailable") => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    }
}
