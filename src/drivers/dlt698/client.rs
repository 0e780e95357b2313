//! Gets whole answers from a server: with an association or a random number where it wants one, and
//! joined from their blocks.

use std::time::Duration;

use metergate_core::link::SendPermit;
use metergate_core::terminal::Fault;
use metergate_dlt698::{Apdu, Body, Change, Oad, Proxy, Query, Read, Results};
use metergate_text::{Text, text};

use super::scaling::KnownScalers;
use crate::drivers::failure_counts::FailureCounts;

/// Enough for an archive of 2,040 meters in frames of 512 bytes.
const MAX_BLOCKS: usize = 512;
/// Of all the blocks of one answer.
const MAX_ANSWER_BYTES: usize = 512 << 10;
const NOT_SUPPORTED: Body = Body::Error(2);

/// The way to a server: its bus, or its connection.
pub(super) trait Wire: Send {
    /// With `wraps`, it goes with a random number. Gives the reply and its length.
    fn ask(
        &mut self,
        read: &Read,
        wraps: bool,
    ) -> impl Future<Output = Result<(Apdu, usize), Fault>> + Send;

    /// Sends it once, in plain. `build` makes it as late as it can.
    fn change(
        &mut self,
        build: impl FnOnce() -> Result<Change, Fault> + Send,
        permit: SendPermit,
    ) -> impl Future<Output = Result<Apdu, Fault>> + Send;

    /// How long a frame may be under way.
    fn latency(&self) -> Duration;
}

/// What has been learnt of a server.
#[derive(Default)]
pub(super) struct ServerState {
    wraps: bool,
    has_wrapped: bool,
    refuses_association: bool,
    pub(super) failures: FailureCounts<Attempt>,
    pub(super) scalers: KnownScalers,
}

/// What a server may lack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Attempt {
    Wrapper,
    List,
    Scalers,
    Events(u16),
    /// For the device with this index.
    Proxy(usize),
}

pub(super) struct Reader<'a, W> {
    pub(super) state: &'a mut ServerState,
    pub(super) wire: W,
    /// If the meter is behind the server.
    pub(super) proxy: Option<Proxy>,
    pub(super) heard: bool,
    /// Why some values were left out, although others were read.
    pub(super) problem: Option<Text>,
}

pub(super) fn random_number() -> [u8; 16] {
    let mut random = [0; 16];
    // Nothing is checked by it, so zeros would do.
    let _ = getrandom::fill(&mut random);
    random
}

impl ServerState {
    pub(super) fn reader<W: Wire>(&mut self, wire: W, proxy: Option<Proxy>) -> Reader<'_, W> {
        Reader { state: self, wire, proxy, heard: false, problem: None }
    }
}

impl<W: Wire> Reader<'_, W> {
    /// Of the meter.
    pub(super) async fn values(&mut self, oads: &[Oad]) -> Result<Results, Fault> {
        match self.proxy {
            Some(proxy) => {
                let body = self.ask(&Read::Proxied(proxy, oads.to_vec())).await?;
                self.results(body)
            }
            None => self.own_values(oads).await,
        }
    }

    /// Of the server itself.
    pub(super) async fn own_values(&mut self, oads: &[Oad]) -> Result<Results, Fault> {
        if oads.len() == 1 || !self.state.failures.is_resting(&Attempt::List) {
            let body = self.ask(&Read::Values(oads.to_vec())).await?;
            if oads.len() == 1 || !matches!(body, Body::Error(_)) {
                return self.results(body);
            }
        }
        let mut all = Results::default();
        for oad in oads {
            let body = self.ask(&Read::Values(vec![*oad])).await?;
            all.values.extend(self.results(body)?.values);
        }
        if !self.state.failures.is_resting(&Attempt::List) {
            self.state.failures.rest(Attempt::List);
        }
        Ok(all)
    }

    /// Of the server itself.
    pub(super) async fn records(&mut self, query: Query) -> Result<Results, Fault> {
        let body = self.ask(&Read::Records(query)).await?;
        self.results(body)
    }

    fn results(&self, body: Body) -> Result<Results, Fault> {
        match without_proxy(body) {
            Body::Got(results) => Ok(results),
            other => Err(self.refusal(&other)),
        }
    }

    /// For a reply that has no results.
    pub(super) fn refusal(&self, body: &Body) -> Fault {
        Fault::Denied(match body {
            Body::Error(_) if self.state.refuses_association => text!(
                "it refuses the public association, and any other needs a password or the utility's keys",
                "设备拒绝公共连接，而其他连接需要密码或电力公司的密钥"
            ),
            Body::Error(code) => text!(
                "error {code}, it does not take this request",
                "异常 {code}，设备不支持此请求"
            ),
            Body::Refused(refusal) | Body::Block { results: Err(refusal), .. } => Text::of(refusal),
            Body::Encrypted => text!(
                "its reply is encrypted, and needs the utility's keys, which no gateway has",
                "应答已加密，需要电力公司的密钥，网关无法使用"
            ),
            _ => return Fault::BadReply(text!("it answers another request", "应答与请求不符")),
        })
    }

    /// Plain at first. It keeps to the random number for as long as that works.
    async fn ask(&mut self, read: &Read) -> Result<Body, Fault> {
        if self.state.wraps {
            let wrapped = self.ask_associated(read, true).await;
            self.state.wraps = wrapped.as_ref().is_ok_and(|body| !body.is_refusal());
            if self.state.wraps || wrapped.is_err() {
                return wrapped;
            }
            return self.ask_associated(read, false).await;
        }
        let plain = self.ask_associated(read, false).await?;
        let is_hopeless =
            !self.state.has_wrapped && self.state.failures.is_resting(&Attempt::Wrapper);
        if !wants_security(&plain) || is_hopeless {
            return Ok(plain);
        }
        // Boxed, as the rest is rare, and thousands of terminals may be polled at once.
        match Box::pin(self.ask_associated(read, true)).await {
            Ok(wrapped) if !wrapped.is_refusal() => {
                (self.state.wraps, self.state.has_wrapped) = (true, true);
                Ok(wrapped)
            }
            failed => {
                self.state.failures.add(Attempt::Wrapper);
                match failed {
                    // One lost frame must not be taken to mean that the keys are needed.
                    Err(fault) if !matches!(&plain, Body::Got(it) if it.has_data()) => {
                        Err(Fault::Denied(text!(
                            "it refuses a plain read, and may need the utility's keys; with a random number: {cause}",
                            "设备拒绝明文读取，可能需要电力公司的密钥；加随机数读取时：{cause}",
                            cause = fault.cause()
                        )))
                    }
                    _ => Ok(plain),
                }
            }
        }
    }

    async fn ask_associated(&mut self, read: &Read, wraps: bool) -> Result<Body, Fault> {
        let body = self.ask_whole(read, wraps).await?;
        if body != NOT_SUPPORTED {
            return Ok(body);
        }
        let connected = Box::pin(self.ask_whole(&Read::Connect, false)).await;
        self.state.refuses_association =
            matches!(connected, Ok(Body::Connected { result: 1.., .. }));
        match connected {
            Ok(Body::Connected { result: 0, .. }) => Box::pin(self.ask_whole(read, wraps)).await,
            _ => Ok(body),
        }
    }

    async fn ask_whole(&mut self, read: &Read, wraps: bool) -> Result<Body, Fault> {
        let (mut all, mut next, mut bytes) = (Results::default(), None, 0);
        for _ in 0..MAX_BLOCKS {
            let reply = self.wire.ask(next.as_ref().unwrap_or(read), wraps).await;
            self.heard |= reply.as_ref().map_or_else(Fault::is_an_answer, |_| true);
            let (reply, length) = reply?;
            let number = reply.number();
            match reply.body {
                Body::Block { is_last, number: block, results: Ok(results) } => {
                    all.append(results);
                    if is_last {
                        return Ok(Body::Got(all));
                    }
                    next = Some(Read::BlockAfter { block, number });
                }
                body if next.is_none() => return Ok(body),
                body => {
                    let cause = self.refusal(&body).cause();
                    return Err(Fault::BadReply(
                        text!("a long reply broke off", "分帧应答中断").because(cause),
                    ));
                }
            }
            bytes += length;
            if bytes > MAX_ANSWER_BYTES {
                break;
            }
        }
        Err(Fault::BadReply(text!(
            "the reply has more than {MAX_BLOCKS} blocks or {MAX_ANSWER_BYTES} bytes",
            "应答超过 {MAX_BLOCKS} 帧或 {MAX_ANSWER_BYTES} 字节"
        )))
    }
}

/// A request goes to one meter, so its reply has only that meter's.
pub(super) fn without_proxy(body: Body) -> Body {
    match body {
        Body::Proxy(mut replies) if replies.len() == 1 => replies.remove(0).1,
        other => other,
    }
}

fn wants_security(body: &Body) -> bool {
    match body {
        Body::Got(results) => results.refusals().any(|it| it.is_about_security()),
        Body::Refused(refusal) | Body::Block { results: Err(refusal), .. } => {
            refusal.is_about_security()
        }
        _ => false,
    }
}

/// Why results have no data. A refusal for want of keys says most.
pub(super) fn lack(results: &Results) -> Fault {
    let refusal =
        results.refusals().max_by_key(|it| (it.is_about_security(), !it.is_no_such_object()));
    refusal.map_or(Fault::NoData, |it| Fault::Denied(Text::of(it)))
}
