//! The wire to a terminal that has dialled in: one request, and the message that answers it.

use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{ExchangeCounts, SendPermit};
use metergate_core::terminal::Fault;
use metergate_dlt698::{Apdu, Change, Frame, Read, Request};
use metergate_text::{Text, text};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::channel::{Awaited, Channel};
use crate::drivers::dial_in::{Attached, Sending};
use crate::drivers::dlt698::client::{Wire, random_number};

/// After this many in a row the connection is ended, before the 64 numbers have gone round.
const MAX_UNANSWERED: u8 = 48;

pub(super) struct Requester {
    pub(super) channel: Arc<Channel>,
    pub(super) counts: ExchangeCounts,
}

impl Requester {
    async fn exchange(
        &mut self,
        request: impl FnOnce(u8) -> Request + Send,
        is_proxied: bool,
        sending: Option<Sending>,
    ) -> Result<(Apdu, usize), Fault> {
        let (channel, began) = (&self.channel, Instant::now());
        let forwarding = if is_proxied { channel.options.forward_seconds } else { 0 };
        let patience = channel.options.timeout + Duration::from_secs(forwarding.into());
        let reply = channel.send(sending, |talk| {
            talk.number = talk.number.wrapping_add(1);
            talk.unanswered = talk.unanswered.saturating_add(1);
            let (request, (reply, receiver)) = (request(talk.number), oneshot::channel());
            let frame = Frame::request(talk.server, request.bytes.clone());
            talk.awaited = Some(Awaited { request, reply }.into());
            (frame.encode(), receiver)
        })?;
        match timeout(patience, reply).await {
            Ok(Ok((apdu, length))) => {
                self.counts.note_reply(began.elapsed());
                Ok((apdu.map_err(|error| Fault::BadReply(Text::of(error)))?, length))
            }
            Ok(Err(_)) => Err(Fault::LinkLost(text!("the connection ended", "连接已断开"))),
            Err(_) => {
                self.counts.note_timeout();
                if channel.with_talk(|talk| talk.unanswered) >= Some(MAX_UNANSWERED) {
                    channel.hang_up(text!("it answers no request", "终端不应答任何请求"));
                }
                Err(Fault::Timeout(patience))
            }
        }
    }
}

impl Wire for &mut Requester {
    async fn ask(&mut self, read: &Read, wraps: bool) -> Result<(Apdu, usize), Fault> {
        let request = |number| read.request(number, wraps.then(random_number));
        self.exchange(request, matches!(read, Read::Proxied(..)), None).await
    }

    async fn change(
        &mut self,
        build: impl FnOnce() -> Result<Change, Fault> + Send,
        permit: SendPermit,
    ) -> Result<Apdu, Fault> {
        let (change, (report, mut reported)) = (build()?, oneshot::channel());
        let sending = Some(Sending { permit, report });
        let reply =
            self.exchange(|number| change.request(number), change.proxy.is_some(), sending).await;
        if matches!(reported.try_recv(), Ok(None)) { Err(Fault::Expired) } else { Ok(reply?.0) }
    }

    fn latency(&self) -> Duration {
        self.channel.options.timeout
    }
}
