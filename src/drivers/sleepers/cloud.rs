//! Takes the pushes of CTWing and OneNET. A 200 means that the push is on disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use metergate_core::link::{self, Capacity, PendingLogin, Sighting};
use metergate_networks::{MAX_BODY_BYTES, MessageError, ctwing};
use metergate_text::{Text, text};
use percent_encoding::percent_decode_str;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::cloud_api;
use super::config::{Cloud, Operator};
use super::intake::{Arrival, Intake};
use super::interruptions::Interruptions;

const HEAD_BYTES: usize = 16 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// The port is open to the internet, so a new connection displaces the oldest.
const CAPACITY: Capacity = Capacity { connections: 256, pending_logins: 128 };

pub(super) struct Link {
    pub(super) config: Cloud,
    pub(super) intake: Intake,
    interruptions: Interruptions,
    /// A push has been turned away since the last that was taken.
    has_refused: AtomicBool,
}

pub(super) async fn run(config: Cloud, intake: Intake) {
    // A cloud tries a push a few times, and then drops it.
    let interruptions = Interruptions::new(&intake.link, String::new(), &intake.context);
    interruptions.declare("restart", None);
    let link = Arc::new(Link { config, intake, interruptions, has_refused: false.into() });
    let mut carriers = JoinSet::new();
    for node in link.intake.nodes.values().filter(|_| link.config.takes_commands()) {
        carriers.spawn(cloud_api::carry(link.clone(), node.clone()));
    }
    let router = Router::new().fallback(push).with_state(link.clone());
    let serve = |stream, _, mut pending_login: PendingLogin| {
        let served = metergate_http::serve(stream, router.clone(), HEAD_BYTES);
        async move {
            tokio::select! {
                _ = served => {}
                () = pending_login.evicted() => {}
            }
        }
    };
    let report = |problem: Option<&Text>| match problem {
        Some(problem) => link.intake.reporter.show(problem.clone()),
        None => link.intake.reporter.clear(),
    };
    link::accept_for_ever(&link.config.listener, || CAPACITY, report, serve).await;
}

async fn push(State(link): State<Arc<Link>>, request: Request) -> (StatusCode, String) {
    let reporter = &link.intake.reporter;
    match link.take(request).await {
        Ok(answer) => (StatusCode::OK, answer),
        Err((status, reason)) => {
            link.has_refused.fetch_or(status == StatusCode::SERVICE_UNAVAILABLE, Ordering::Relaxed);
            reporter.count("refused");
            reporter.show(text!("a push was refused: {reason}", "拒收了一次推送：{reason}"));
            (status, reason.to_string())
        }
    }
}

impl Link {
    async fn take(&self, request: Request) -> Result<String, (StatusCode, Text)> {
        const FORGED: (StatusCode, Text) = (
            StatusCode::FORBIDDEN,
            Text::fixed("its signature is missing or wrong", "签名缺失或错误"),
        );
        const UNAVAILABLE: (StatusCode, Text) = (
            StatusCode::SERVICE_UNAVAILABLE,
            Text::fixed("the journal is full, or cannot be written", "本地缓存已满或无法写入"),
        );
        let (Self { config, intake, .. }, (head, body)) = (self, request.into_parts());
        let last_level =
            head.uri.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let offered = percent_decode_str(last_level).decode_utf8_lossy();
        if config.secret.as_ref().is_some_and(|secret| !secret.matches(&offered)) {
            return Err((
                StatusCode::FORBIDDEN,
                text!("its URL does not end in the secret", "URL 末尾不是配置的 secret"),
            ));
        }
        match (&config.operator, head.uri.query(), head.method == Method::POST) {
            (_, _, true) => {}
            (Operator::Onenet { receiver, .. }, query, _) => {
                return receiver.verify_url(query.unwrap_or_default()).map_err(|_| FORGED);
            }
            (Operator::Ctwing { .. }, ..) => return Ok(String::new()),
        }
        let body = timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await;
        let body = body.map_err(|_| {
            (
                StatusCode::REQUEST_TIMEOUT,
                text!("its body did not arrive in time", "请求体接收超时"),
            )
        })?;
        let body = body.map_err(|_| {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                text!("its body is over 256 KiB, or cut short", "请求体超过 256 KiB 或不完整"),
            )
        })?;
        intake.context.taps.of(&intake.link).show(Sighting::Received, "", &body);
        let parsed = match &config.operator {
            Operator::Ctwing { product_id, .. } => {
                ctwing::parse_push(&body, *product_id).map(|it| vec![it])
            }
            Operator::Onenet { receiver, .. } => receiver.parse_push(&body),
        };
        if parsed == Err(MessageError::Signature) {
            return Err(FORGED);
        }
        intake.context.journal.room_soon().await.map_err(|_| UNAVAILABLE)?;
        timeout(BODY_TIMEOUT, intake.context.journal.room_for_bulk())
            .await
            .map_err(|_| UNAVAILABLE)?;
        intake.reporter.clear();
        if self.has_refused.swap(false, Ordering::Relaxed) {
            self.interruptions.declare("journal_unavailable", None);
        }
        self.interruptions.note_working();
        match parsed {
            Ok(events) => intake.take(events, &Arrival { body: &body, ..Arrival::default() }),
            Err(MessageError::OtherProduct) => {
                intake.reporter.count("unconfigured");
                intake.reporter.show(text!(
                    "the last push was for another `product_id`",
                    "最近一次推送的产品编号与 `product_id` 不符"
                ));
            }
            Err(error) => intake.refuse(None, Text::of(&error), &body),
        }
        // For a duplicate too, since its first copy may not be committed yet.
        intake.context.journal.sync().await.map(|()| String::new()).map_err(|_| UNAVAILABLE)
    }
}
