//! One request to a terminal, and the frames that answer it.

use metergate_core::link::SpentPermit;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

use futures_channel::mpsc;
use futures_util::StreamExt;
use metergate_core::link::{ExchangeCounts, SendPermit};
use metergate_core::terminal::Fault;
use metergate_dlt376::{Afn, Decoded, Frame, Query, Request, Undecoded, Verdict};
use metergate_text::{Text, text};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, timeout_at};

use super::terminal_channel::{MAX_REPLY_FRAMES, TerminalChannel};
use crate::drivers::dial_in::Sending;

pub(super) struct Requester {
    pub(super) channel: Arc<TerminalChannel>,
    /// Held during an exchange, where several terminals are on one line.
    shared_line: Option<Arc<Mutex<()>>>,
    /// In the present exchange, whose number then stays owed even if a resend is answered.
    has_timed_out: bool,
    /// Since the caller last reset them.
    pub(super) heard: bool,
    pub(super) silence: Option<Silence>,
    pub(super) counts: ExchangeCounts,
}

/// The frames that came, and why there are none or not all.
#[derive(Default)]
pub(super) struct Answer {
    pub(super) frames: Vec<Frame>,
    pub(super) fault: Option<Fault>,
    /// Of a change that has left.
    pub(super) spent: Option<SpentPermit>,
}

impl Answer {
    /// For a change that the terminal itself carries out.
    pub(super) fn confirmed(self) -> Result<SpentPermit, Fault> {
        let unconfirmed =
            || Fault::BadReply(text!("neither a confirm nor a denial", "应答既非确认也非否认"));
        self.fault
            .map_or(self.spent.filter(|_| self.frames.is_empty()).ok_or_else(unconfirmed), Err)
    }

    /// A denial is a whole answer of no frames.
    pub(super) fn whole(self) -> Result<Vec<Frame>, Fault> {
        self.fault.filter(|fault| !fault.is_an_answer()).map_or(Ok(self.frames), Err)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Silence {
    TimedOut,
    CutOff,
}

struct Pending {
    request: Frame,
    replies: mpsc::Receiver<Frame>,
}

impl Requester {
    pub(super) fn new(channel: Arc<TerminalChannel>, shared_line: Option<Arc<Mutex<()>>>) -> Self {
        Self {
            channel,
            shared_line,
            has_timed_out: false,
            heard: false,
            silence: None,
            counts: ExchangeCounts::default(),
        }
    }

    pub(super) fn ask(&mut self, query: &Query) -> impl Future<Output = Answer> {
        self.ask_within(query, self.channel.options.timeout)
    }

    /// `timeout` is for each frame.
    pub(super) async fn ask_within(&mut self, query: &Query, timeout: Duration) -> Answer {
        let _turn = self.turn().await;
        self.ask_in_turn(query, timeout, None).await
    }

    /// `build` makes the request at the last moment.
    pub(super) async fn change(
        &mut self,
        permit: SendPermit,
        timeout: Duration,
        build: impl FnOnce() -> Result<metergate_dlt376::Change, Fault>,
    ) -> Result<Answer, Fault> {
        let turn = permit.prepare(async { Ok(self.turn().await) }).await;
        let _turn = turn.map_err(|_| Fault::Expired)?;
        let (report, mut reported) = oneshot::channel();
        let mut answer =
            self.ask_in_turn(&build()?, timeout, Some(Sending { permit, report })).await;
        match reported.try_recv() {
            Ok(Some(spent)) => answer.spent = Some(spent),
            Ok(None) => return Err(Fault::Expired),
            Err(_) => {}
        }
        Ok(answer)
    }

    async fn turn(&self) -> Option<OwnedMutexGuard<()>> {
        Some(self.shared_line.clone()?.lock_owned().await)
    }

    async fn ask_in_turn<const CHANGES: bool>(
        &mut self,
        query: &Request<CHANGES>,
        timeout: Duration,
        permit: Option<Sending>,
    ) -> Answer {
        let (number, mut frames) = (self.channel.numbers.lock().take(), Vec::new());
        let fault = self.exchange(query, number, timeout, permit, &mut frames).await.err();
        self.channel.end_request();
        let answer = Answer { frames, fault, ..Answer::default() };
        if !std::mem::take(&mut self.has_timed_out) {
            self.channel.numbers.lock().settle(number);
        }
        match &answer.fault {
            Some(Fault::Timeout(_)) => self.silence = Some(Silence::TimedOut),
            Some(fault) if !fault.is_an_answer() => self.silence = Some(Silence::CutOff),
            _ => {}
        }
        answer
    }

    async fn exchange<const CHANGES: bool>(
        &mut self,
        query: &Request<CHANGES>,
        number: u8,
        timeout: Duration,
        permit: Option<Sending>,
        frames: &mut Vec<Frame>,
    ) -> Result<(), Fault> {
        let may_resend = !CHANGES && !self.channel.shadow.is_offline();
        let mut resends = if may_resend { self.channel.options.resends } else { 0 };
        let mut pending = self.send(query, number, permit)?;
        while frames.len() < MAX_REPLY_FRAMES.into() {
            match self.receive(&mut pending, frames.len() as u8, timeout).await {
                Ok(reply) if reply.afn == Afn::CONFIRM => {
                    return judge(CHANGES, reply.verdict_on(&pending.request));
                }
                Ok(reply) if reply.sequence.is_last() => {
                    frames.push(reply);
                    return Ok(());
                }
                Ok(reply) => frames.push(reply),
                // The same number, so that a terminal that did answer does not act twice.
                Err(Fault::Timeout(_)) if resends > 0 => {
                    resends -= 1;
                    pending = self.send(query, number, None)?;
                }
                Err(fault) => return Err(fault),
            }
        }
        Err(Fault::BadReply(text!(
            "more than {MAX_REPLY_FRAMES} frames",
            "应答超过 {MAX_REPLY_FRAMES} 帧"
        )))
    }

    fn send<const CHANGES: bool>(
        &self,
        query: &Request<CHANGES>,
        number: u8,
        permit: Option<Sending>,
    ) -> Result<Pending, Fault> {
        self.channel
            .request(query, number, permit)
            .map(|(request, replies)| Pending { request, replies })
    }

    async fn receive(
        &mut self,
        pending: &mut Pending,
        index: u8,
        timeout: Duration,
    ) -> Result<Frame, Fault> {
        let began = Instant::now();
        loop {
            match timeout_at(began + timeout, pending.replies.next()).await {
                Ok(Some(reply)) if reply.answers(&pending.request, index) => {
                    self.heard = true;
                    if index == 0 {
                        self.counts.note_reply(began.elapsed());
                    }
                    return Ok(reply);
                }
                Ok(Some(_)) => {}
                Ok(None) => {
                    return Err(Fault::LinkLost(text!("the connection ended", "连接已断开")));
                }
                Err(_) => {
                    self.has_timed_out = true;
                    self.counts.note_timeout();
                    return Err(Fault::Timeout(timeout));
                }
            }
        }
    }

    /// One unit was asked for, so anything left over means that it had the wrong length.
    pub(super) fn decode(&self, reply: &Frame) -> Decoded {
        let mut decoded = reply.units();
        let base = self.channel.terminal.tariff_base;
        let named = decoded.units.iter_mut().try_for_each(|unit| unit.name_tariff_periods(base));
        let reason = decoded.undecoded.as_ref().map(|undecoded| undecoded.reason.clone());
        match reason.or(named.err()) {
            Some(reason) => Decoded {
                units: Vec::new(),
                undecoded: Some(Undecoded { bytes: reply.data.clone(), reason }),
            },
            None => decoded,
        }
    }
}

/// What an AFN 00 means as an answer.
fn judge(is_change: bool, verdict: Option<Verdict>) -> Result<(), Fault> {
    let denied = |cause: Text| Err(Fault::Denied(cause));
    match verdict {
        Some(Verdict::NotAuthenticated) => denied(text!(
            "AFN 00 F4, it wants the utility's keys",
            "AFN 00 F4，终端要求电力公司的密钥"
        )),
        _ if !is_change => denied(text!("AFN 00, no such data", "AFN 00，无所请求的数据")),
        Some(Verdict::Confirmed) => Ok(()),
        Some(Verdict::Denied) => {
            denied(text!("AFN 00; check its `password`", "AFN 00，请检查终端的 `password`"))
        }
        None => {
            Err(Fault::BadReply(text!("neither a confirm nor a denial", "应答既非确认也非否认")))
        }
    }
}
