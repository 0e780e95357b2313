//! Hands a device's downlinks to its cloud, and asks after them in case a push is lost.

use std::sync::Arc;
use std::time::Duration;

use hyper::Response;
use hyper::body::Bytes;
use metergate_core::link::LinkError;
use metergate_core::terminal::{DownlinkAttempt, Mailbox, Stage};
use metergate_networks::{Answer, AnswerError, Request, ctwing, onenet};
use metergate_support::clock::FIRST_PLAUSIBLE_MS;
use metergate_text::{Text, text};
use tokio::time::{Instant, sleep, timeout};

use super::cloud::Link;
use super::config::Operator;
use super::intake::stage;
use super::node::Node;
use super::recent_messages::RecentMessages;

/// The pauses between tries, and between questions, double from the link's `timeout` up to this.
const LONGEST_PAUSE: Duration = Duration::from_mins(30);

pub(super) async fn carry(link: Arc<Link>, node: Arc<Node>) {
    let (mailbox, mut pause) = (&node.mailbox, link.config.timeout);
    loop {
        mailbox.until(|it| it.peek().map(drop).or(it.outstanding().map(drop))).await;
        let route = RecentMessages::open(&node).route;
        let route = route.unwrap_or_else(|| node.config.address.clone());
        let outstanding = mailbox.outstanding();
        let is_settled = match &outstanding {
            None => link.send(mailbox, &route).await,
            Some((id, reference)) => {
                let moved = mailbox.until(|it| (it.outstanding() != outstanding).then_some(()));
                let has_moved = timeout(pause, moved).await.is_ok();
                if !has_moved && let Ok(answer) = link.query(&route, reference).await {
                    stage(answer.progress)
                        .inspect(|it| mailbox.advance(id, *it, Text::of(&answer.detail)));
                }
                has_moved
            }
        };
        if !is_settled && outstanding.is_none() {
            let waiting = mailbox.peek().map(|attempt| attempt.id);
            let replaced = mailbox.until(|it| (it.peek().map(|it| it.id) != waiting).then_some(()));
            tokio::select! {
                () = sleep(pause) => {}
                () = replaced => pause = Duration::ZERO,
            }
        }
        pause = if is_settled {
            link.config.timeout
        } else {
            (2 * pause).min(LONGEST_PAUSE).max(link.config.timeout)
        };
    }
}

impl Link {
    /// False if the cloud has not answered.
    async fn send(&self, mailbox: &Mailbox, route: &str) -> bool {
        let now = self.now().await;
        let Some(DownlinkAttempt { id, letter, expiry }) = mailbox.peek() else { return true };
        let life = expiry.saturating_duration_since(Instant::now());
        let hand_over = async {
            if now < FIRST_PLAUSIBLE_MS {
                return Err(LinkError::Unusable(text!(
                    "the gateway's clock is not set",
                    "网关时钟未校准"
                )));
            }
            let response = match &self.config.operator {
                Operator::Ctwing { api: Some(api), .. } => {
                    self.call(api.send(route, &letter.payload, life, now), Some(expiry)).await?
                }
                Operator::Onenet { api: Some((api, to)), .. } => {
                    let (repeats, expires_at) =
                        (letter.is_repeatable, now + life.as_millis() as i64);
                    self.call(
                        api.send(route, *to, &letter.payload, repeats, expires_at, now),
                        Some(expiry),
                    )
                    .await?
                }
                _ => return Err(no_api()),
            };
            match self.read(&response, [ctwing::Api::parse_sent, onenet::Api::parse_sent]) {
                Err(unclear @ AnswerError::Unclear(_)) => {
                    Err(LinkError::Broken(Text::of(&unclear)))
                }
                answer => Ok(answer),
            }
        };
        match super::send(&self.intake.context, mailbox, &id, None, hand_over).await {
            Some(Ok(Answer { id: reference, progress, detail })) => {
                mailbox.advance(&id, stage(progress).unwrap_or(Stage::Sent), Text::of(detail));
                mailbox.name(&id, reference.unwrap_or_default());
            }
            Some(Err(refusal)) => mailbox.advance(&id, Stage::Refused, Text::of(&refusal)),
            None => return false,
        }
        true
    }

    async fn query(&self, route: &str, reference: &str) -> anyhow::Result<Answer> {
        let now = self.now().await;
        let request = match &self.config.operator {
            Operator::Ctwing { api: Some(api), .. } => api.query(route, reference, now),
            Operator::Onenet { api: Some((api, _)), .. } => api.query(route, reference, now),
            _ => return Err(no_api().into()),
        };
        let response = self.call(request, None).await?;
        Ok(self.read(&response, [ctwing::Api::parse_state, onenet::Api::parse_state])?)
    }

    /// CTWing refuses a time that is 30 s off, and tells its own.
    async fn now(&self) -> i64 {
        let clock = self.intake.context.clock;
        if let Operator::Ctwing { api: Some(api), .. } = &self.config.operator
            && !clock.now().synced
            && let Ok(response) = self.call(api.clock(), None).await
            && let Some(time) = response.headers().get(ctwing::Api::CLOCK_HEADER)
            && let Some(time) = time.to_str().ok().and_then(|it| it.parse::<i64>().ok())
            && (FIRST_PLAUSIBLE_MS..10 * FIRST_PLAUSIBLE_MS).contains(&time)
        {
            return time;
        }
        clock.now().unix_ms
    }

    fn read(
        &self,
        response: &Response<Bytes>,
        [ctwing, onenet]: [Parse; 2],
    ) -> Result<Answer, AnswerError> {
        let parse =
            if matches!(self.config.operator, Operator::Ctwing { .. }) { ctwing } else { onenet };
        parse(response.status().as_u16(), response.body())
    }

    async fn call(
        &self,
        request: Request,
        deadline: Option<Instant>,
    ) -> Result<Response<Bytes>, LinkError> {
        let builder = hyper::Request::builder().method(request.method).uri(request.url);
        let builder =
            request.headers.into_iter().fold(builder, |it, (name, value)| it.header(name, value));
        let request = builder.body(request.body.into());
        let request = request.map_err(|error| LinkError::Unusable(Text::of(&error)))?;
        let response = super::http_client::call(
            request,
            self.config.tls.as_ref(),
            self.config.timeout,
            deadline,
        )
        .await;
        response.inspect_err(|error| {
            self.intake.reporter.warn(text!("the cloud's API", "云平台 API").because(error))
        })
    }
}

type Parse = fn(u16, &[u8]) -> Result<Answer, AnswerError>;

fn no_api() -> LinkError {
    LinkError::Unusable(text!(
        "the link has no keys for the cloud's API",
        "链路未设置云平台 API 的密钥"
    ))
}
