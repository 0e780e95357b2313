//! One request to one unit, and the checks of its reply.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use humantime::format_duration;
use metergate_core::link::{Concealment, ExchangeCounts, LinkError, SendPermit};
use metergate_core::settings::Endpoint;
use metergate_modbus::{Block, Mismatch, Query, REGISTER_BYTES, ReadShape};
use metergate_text::{Text, text};
use tokio::time::Instant;
use tokio_modbus::{ExceptionCode, Request, Response};

use super::call::Call;
use super::channel::{Channel, Route};
use super::remedies::{CONNECT_DELAY, longer_pause};
use super::sending::{Attempt, Sending};
use super::silences::Silences;
use super::transport::ModbusTransport;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{}", text!("exception {code:02X} ({name})", "异常码 {code:02X}（{name}）", code = u8::from(*_0), name = exception_name(*_0)))]
    Exception(ExceptionCode),
    #[error("{}", text!("no reply in {_0}", "{_0} 内无应答", _0 = format_duration(*_0)))]
    Timeout(Duration),
    /// As `Timeout`, with the key that may mend it.
    #[error("{}", text!("no reply in {_0}; {_1}", "{_0} 内无应答；{_1}", _0 = format_duration(*_0)))]
    Ignored(Duration, Text),
    /// The request went out, and nothing usable came back.
    #[error("{0}")]
    Unanswered(Text),
    /// The port or socket is at fault, whatever was asked.
    #[error("{0}")]
    Broken(Text),
    /// As `Broken`, but the request never left.
    #[error("{0}")]
    Unsent(Text),
    #[error("{}", LinkError::Expired)]
    Expired,
}

impl Failure {
    pub(super) fn of(error: LinkError, timeout: Duration, diagnosis: Option<Text>) -> Self {
        match (error, diagnosis) {
            (LinkError::Broken(cause), _) => Self::Broken(cause),
            (LinkError::Unusable(cause), _) => Self::Unsent(cause),
            (LinkError::Expired, _) => Self::Expired,
            (error @ LinkError::OutOfStep, _) => Self::Unanswered(Text::of(&error)),
            (LinkError::Timeout, None) => Self::Timeout(timeout),
            (LinkError::Timeout, Some(hint)) => Self::Unanswered(text!(
                "no valid reply in {timeout}: {hint}",
                "{timeout} 内无有效应答：{hint}",
                timeout = format_duration(timeout)
            )),
        }
    }
}

pub(super) struct Client {
    channel: Arc<Channel>,
    unit: u8,
    /// `None` where no value is published, and any reply that fits will do.
    usual_reads: Option<Vec<ReadShape>>,
    /// It may meet the other functions that write a register with silence.
    pub(super) writes_only_by_16: bool,
    pub(super) silences: Silences,
    answered_last: bool,
    answered_at: Option<Instant>,
    mismatch: Option<Mismatch>,
    counts: ExchangeCounts,
}

impl Client {
    pub(super) fn new(
        channel: Arc<Channel>,
        unit: u8,
        usual_reads: Option<Vec<ReadShape>>,
    ) -> Self {
        if let (Route::Line(shared), Some(reads)) = (&channel.route, &usual_reads) {
            shared.note_usual_reads(reads);
        }
        Self {
            channel,
            unit,
            usual_reads,
            writes_only_by_16: false,
            silences: Silences::default(),
            answered_last: false,
            answered_at: None,
            mismatch: None,
            counts: ExchangeCounts::default(),
        }
    }

    pub(super) fn conceal_frames(&self) -> Concealment {
        self.channel.tap.conceal()
    }

    pub(super) fn take_counts(&mut self) -> ExchangeCounts {
        std::mem::take(&mut self.counts)
    }

    pub(super) fn transport(&self) -> &ModbusTransport {
        &self.channel.transport
    }

    /// How long the unit takes to begin a reply, by a poll whose shortest read was this one.
    pub(super) fn turnaround(&self, shortest: &Block) -> Duration {
        let quickest = self.counts.quickest_reply().unwrap_or_default();
        quickest.saturating_sub(self.transport().wire_time(shortest))
    }

    /// Whether the unit answered the latest request, if only with an exception.
    pub(super) fn answered_last(&self) -> bool {
        self.answered_last
    }

    /// What was wrong with a frame that came in place of the latest reply.
    pub(super) fn mismatch(&self) -> Option<Mismatch> {
        self.mismatch.filter(|_| !self.answered_last)
    }

    /// Whether an echo, or the reply to an earlier request, could be taken for this write's.
    pub(super) fn could_misread(&self, function: u8, address: u16) -> bool {
        let Route::Line(shared) = &self.channel.route else { return false };
        shared.could_misread(self.channel.transport.echo, self.unit, function, address)
    }

    /// Exactly the block's registers, as two words each if they are wide. Bits come as 0 or 1.
    pub(super) async fn read(&mut self, block: &Block) -> Result<Vec<u16>, Failure> {
        match self.call(&Query::read(self.unit, block), &mut Sending::default()).await? {
            Response::ReadInputRegisters(words) | Response::ReadHoldingRegisters(words) => {
                Ok(words)
            }
            Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits) => {
                Ok(bits.into_iter().take(block.count.into()).map(u16::from).collect())
            }
            _ => Err(malformed()),
        }
    }

    pub(super) async fn change(
        &mut self,
        request: Request<'_>,
        confirmation: Response,
        permit: SendPermit,
    ) -> Result<Attempt, Failure> {
        let query = write_query(self.unit, &request)
            .ok_or_else(|| Failure::Unsent(text!("unsupported request", "不支持的请求")))?;
        let mut sending = Sending { permit: Some(permit), spent: None };
        match (self.call(&query, &mut sending).await, sending.spent) {
            (Err(Failure::Exception(ExceptionCode::IllegalFunction)), Some(spent)) => {
                Ok(Attempt::NoSuchFunction(spent.renew_after_refusal()))
            }
            (Ok(reply), Some(spent)) if reply == confirmation => Ok(Attempt::Confirmed(spent)),
            (Ok(_), _) => Err(Failure::Unanswered(text!(
                "the reply confirms something else",
                "应答确认的内容与写入的不符"
            ))),
            (Err(failure), _) => Err(failure),
        }
    }

    async fn call(&mut self, query: &Query, sending: &mut Sending) -> Result<Response, Failure> {
        let (channel, began) = (&*self.channel, Instant::now());
        let mut call = Call {
            channel,
            sending,
            counts: &mut self.counts,
            usual_reads: self.usual_reads.as_deref(),
            is_live: self.answered_last,
            diagnosis: None,
            mismatch: None,
        };
        let pdu = match &channel.route {
            Route::Tcp(tcp) => tcp.ask(&mut call, query).await,
            Route::Line(shared) => (shared.ask(&mut call, query).await)
                .map_err(|error| Failure::of(error, channel.timeout, call.diagnosis.take())),
        };
        self.mismatch = call.mismatch;
        let outcome = pdu.and_then(response).map_err(|failure| match failure {
            Failure::Exception(
                ExceptionCode::GatewayPathUnavailable | ExceptionCode::GatewayTargetDevice,
            ) => Failure::Unanswered(Text::of(&failure)),
            Failure::Timeout(timeout) if let Some(key) = self.likely_key(query, began) => {
                Failure::Ignored(timeout, key)
            }
            other => other,
        });
        self.answered_last = matches!(outcome, Ok(_) | Err(Failure::Exception(_)));
        if self.answered_last {
            self.answered_at = Some(Instant::now());
        }
        outcome
    }

    /// For a request that met silence. `scan` and `doctor` get none, since they try the keys out.
    fn likely_key(&self, query: &Query, began: Instant) -> Option<Text> {
        let transport = &self.usual_reads.as_ref().and(Some(&self.channel))?.transport;
        let is_dialled = matches!(transport.endpoint, Endpoint::Socket(_));
        let pause = longer_pause(transport);
        match self.answered_at {
            _ if matches!(query.function, 0x06 | 0x16) => Some(text!(
                "if it takes only function 16, set write_function = 16 on the device",
                "若设备只接受功能码 16，请在设备中设置 write_function = 16"
            )),
            Some(at) if pause.is_some_and(|pause| began < at + pause) => Some(text!(
                "it may lack the register; if it needs a pause between requests, set silence = \"{pause}\" on the link",
                "设备可能没有该寄存器；若它要求两次请求之间有间隔，请在链路中设置 silence = \"{pause}\"",
                pause = format_duration(pause?)
            )),
            None if is_dialled && transport.pacing.connect_delay.is_zero() => Some(text!(
                "if it needs a pause after connecting, set connect_delay = \"{delay}\" on the link",
                "若设备要求连接后稍等再通信，请在链路中设置 connect_delay = \"{delay}\"",
                delay = format_duration(CONNECT_DELAY)
            )),
            None => transport.endpoint.direction_hint(),
            Some(_) => None,
        }
    }
}

fn write_query(unit: u8, request: &Request<'_>) -> Option<Query> {
    let bytes = |words: &[u16]| Vec::from_iter(words.iter().flat_map(|it| it.to_be_bytes()));
    let (address, data) = match *request {
        Request::WriteSingleCoil(at, state) => (at, bytes(&[if state { 0xFF00 } else { 0 }])),
        Request::WriteSingleRegister(at, word) => (at, bytes(&[word])),
        Request::MaskWriteRegister(at, keep, set) => (at, bytes(&[keep, set])),
        Request::WriteMultipleRegisters(at, ref words) => {
            let length = u8::try_from(2 * words.len()).ok()?;
            (at, [vec![0, length / 2, length], bytes(words)].concat())
        }
        _ => return None,
    };
    let function = request.function_code().value();
    Some(Query { unit, function, address, data, register_bytes: REGISTER_BYTES })
}

/// The scanner has checked its function and its length.
fn response(pdu: Vec<u8>) -> Result<Response, Failure> {
    match pdu[..] {
        [0x80..=0xFF, code] => Err(Failure::Exception(ExceptionCode::new(code))),
        _ => Response::try_from(Bytes::from(pdu)).map_err(|_| malformed()),
    }
}

fn malformed() -> Failure {
    Failure::Unanswered(text!("the reply does not match the request", "应答与请求不符"))
}

fn exception_name(code: ExceptionCode) -> Text {
    match code {
        ExceptionCode::Acknowledge => text!("Acknowledge", "已受理，仍在处理"),
        ExceptionCode::Custom(_) => text!("Custom", "厂家自定义"),
        _ => Text::of(code),
    }
}
