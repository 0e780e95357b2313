//! One request to one unit, through tokio-modbus, with the checks that the crate leaves to its user.

use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use humantime::format_duration;
use metergate_core::link::{
    self, ExchangeCounts, Lines, LinkError, Probes, SendPermit, Sighting, Tap, Tapped,
};
use metergate_modbus::{Block, ReadShape, Table};
use metergate_text::{Text, text};
use socket2::{SockRef, Socket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_modbus::client::{Client as _, Context, rtu, tcp};
use tokio_modbus::slave::SlaveContext;
use tokio_modbus::{ExceptionCode, Request, Response, Slave};

use super::config::ModbusTransport;
use super::rtu::{Rtu, UnitDialogue, write_shape};
use super::sending::Sending;

const MAX_RTU_FRAME: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{}", text!("exception {code:02X} ({name})", "异常码 {code:02X}（{name}）", code = u8::from(*_0), name = exception_name(*_0)))]
    Exception(ExceptionCode),
    #[error("{}", text!("no reply in {_0}", "{_0} 内无应答", _0 = format_duration(*_0)))]
    Timeout(Duration),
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

/// A link, as its units share it.
pub(super) struct Channel {
    route: Route,
    tap: Tap,
    pub(super) timeout: Duration,
    pub(super) probes: Arc<Probes>,
}

enum Route {
    Tcp { address: String, connection: Arc<Mutex<Option<Connection>>> },
    Rtu(Rtu),
}

struct Connection {
    context: Context,
    /// The same socket, which the context does not give back.
    socket: Socket,
}

impl Connection {
    /// False if the device has closed it, or has sent something unasked.
    fn is_idle(&self) -> bool {
        let peeked = self.socket.peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    }
}

impl Channel {
    pub(super) fn new(
        link: &str,
        transport: ModbusTransport,
        timeout: Duration,
        lines: &Lines,
        tap: Tap,
    ) -> Self {
        match transport {
            ModbusTransport::Tcp(address) => Self {
                route: Route::Tcp { connection: lines.connection(link, &address), address },
                timeout,
                tap,
                probes: Arc::default(),
            },
            ModbusTransport::Rtu { line: endpoint, echo, silence } => {
                let line = lines.get(link, &endpoint, timeout);
                Self {
                    probes: line.probes.clone(),
                    route: Route::Rtu(Rtu {
                        line,
                        endpoint,
                        echo,
                        echo_seen: None.into(),
                        silence,
                    }),
                    timeout,
                    tap,
                }
            }
        }
    }

    pub(super) fn rivals_since(&self, seen: &mut u64) -> Vec<SocketAddr> {
        match &self.route {
            Route::Rtu(rtu) => rtu.line.rivals_since(seen),
            Route::Tcp { .. } => Vec::new(),
        }
    }
}

pub(super) struct Client {
    channel: Arc<Channel>,
    unit: u8,
    /// `None` where no value is published, and any reply that fits will do.
    usual_reads: Option<Vec<ReadShape>>,
    answered_last: bool,
    /// Over TCP. A line counts for its own stations.
    counts: parking_lot::Mutex<ExchangeCounts>,
}

impl Client {
    pub(super) fn new(
        channel: Arc<Channel>,
        unit: u8,
        usual_reads: Option<Vec<ReadShape>>,
    ) -> Self {
        Self { channel, unit, usual_reads, answered_last: false, counts: Default::default() }
    }

    pub(super) fn take_counts(&mut self) -> ExchangeCounts {
        match &self.channel.route {
            Route::Tcp { .. } => std::mem::take(self.counts.get_mut()),
            Route::Rtu(rtu) => rtu.line.take_counts(self.unit.into()),
        }
    }

    /// Whether the unit answered the latest request, if only with an exception.
    pub(super) fn answered_last(&self) -> bool {
        self.answered_last
    }

    /// Whether an echo, or the reply to an earlier request, could be taken for this write's.
    pub(super) fn could_misread(&self, function: u8, address: u16) -> bool {
        let Route::Rtu(rtu) = &self.channel.route else { return false };
        (!rtu.echo && rtu.echo_seen.lock().is_none())
            || !rtu.line.is_clear_for_change(self.unit.into(), write_shape(function, address))
    }

    /// Exactly the block's registers. Bits come as 0 or 1.
    pub(super) async fn read(&mut self, block: &Block) -> Result<Vec<u16>, Failure> {
        let (offset, count) = (block.start.offset, block.count);
        let request = match block.start.table {
            Table::Coil => Request::ReadCoils(offset, count),
            Table::Discrete => Request::ReadDiscreteInputs(offset, count),
            Table::Input => Request::ReadInputRegisters(offset, count),
            Table::Holding => Request::ReadHoldingRegisters(offset, count),
        };
        let count = usize::from(count);
        match self.call(request, &mut Sending::default()).await? {
            Response::ReadInputRegisters(words) | Response::ReadHoldingRegisters(words)
                if words.len() == count =>
            {
                Ok(words)
            }
            Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits)
                if bits.len() == count.next_multiple_of(8) =>
            {
                Ok(bits.into_iter().take(count).map(u16::from).collect())
            }
            _ => Err(Failure::Unanswered(text!("the reply has the wrong length", "应答长度错误"))),
        }
    }

    /// Gives the permit back if the unit has no such function.
    pub(super) async fn change(
        &mut self,
        request: Request<'_>,
        confirmation: Response,
        permit: SendPermit,
    ) -> Result<Option<SendPermit>, Failure> {
        let mut sending = Sending { permit: Some(permit), spent: None };
        match (self.call(request, &mut sending).await, sending.spent) {
            (Err(Failure::Exception(ExceptionCode::IllegalFunction)), Some(spent)) => {
                Ok(Some(spent.renew_after_refusal()))
            }
            (Ok(reply), _) if reply == confirmation => Ok(None),
            (Ok(_), _) => Err(Failure::Unanswered(text!(
                "the reply confirms something else",
                "应答确认的内容与写入的不符"
            ))),
            (Err(failure), _) => Err(failure),
        }
    }

    async fn call(
        &mut self,
        request: Request<'_>,
        sending: &mut Sending,
    ) -> Result<Response, Failure> {
        let outcome = match &self.channel.route {
            Route::Tcp { address, connection } => {
                self.call_tcp(address, connection, request, sending).await
            }
            Route::Rtu(rtu) => self.call_rtu(rtu, request, sending).await,
        };
        let outcome = outcome.map_err(|failure| match failure {
            Failure::Exception(
                ExceptionCode::GatewayPathUnavailable | ExceptionCode::GatewayTargetDevice,
            ) => Failure::Unanswered(Text::of(&failure)),
            other => other,
        });
        self.answered_last = matches!(outcome, Ok(_) | Err(Failure::Exception(_)));
        outcome
    }

    /// Only a connection that has just answered in step is kept: after anything else, including
    /// cancellation, the next reply on it could belong to an earlier request.
    async fn call_tcp(
        &self,
        address: &str,
        slot: &Mutex<Option<Connection>>,
        request: Request<'_>,
        sending: &mut Sending,
    ) -> Result<Response, Failure> {
        let slot = sending.prepare(async { Ok(slot.lock().await) }).await;
        let mut slot = slot.map_err(|error| self.failure(error, None))?;
        loop {
            let (mut connection, was_open) = match slot.take().filter(Connection::is_idle) {
                Some(connection) => (connection, true),
                None => {
                    let connection = self.connect(address, sending).await;
                    (connection.inspect_err(|_| self.counts.lock().note_timeout())?, false)
                }
            };
            sending.spent = sending
                .permit
                .take()
                .map(SendPermit::spend)
                .transpose()
                .map_err(|_| Failure::Expired)?;
            connection.context.set_slave(Slave(self.unit));
            let (call, sent) = (connection.context.call(request.clone()), Instant::now());
            let outcome = tokio::time::timeout(self.channel.timeout, call).await;
            match &outcome {
                Ok(Ok(Err(
                    ExceptionCode::GatewayPathUnavailable | ExceptionCode::GatewayTargetDevice,
                )))
                | Err(_) => self.counts.lock().note_timeout(),
                Ok(Ok(_)) => self.counts.lock().note_reply(sent.elapsed()),
                Ok(Err(_)) => self.counts.lock().note_garbled(),
            }
            return match outcome {
                Ok(Ok(answer)) => {
                    *slot = Some(connection);
                    answer.map_err(Failure::Exception)
                }
                // A device that has restarted resets the connection only when it is next used.
                Ok(Err(tokio_modbus::Error::Transport(_)))
                    if was_open && sending.spent.is_none() =>
                {
                    continue;
                }
                // The crate's own text for a closed socket is whichever OS error came last.
                Ok(Err(tokio_modbus::Error::Transport(_))) => Err(Failure::Unanswered(text!(
                    "{address} closed the connection, or does not speak Modbus TCP",
                    "{address} 关闭了连接，或不支持 Modbus TCP"
                ))),
                Ok(Err(tokio_modbus::Error::Protocol(_))) => Err(Failure::Unanswered(text!(
                    "the reply does not match the request",
                    "应答与请求不符"
                ))),
                Err(_) => {
                    self.channel.tap.show(Sighting::Timeout, "", &[]);
                    Err(self.failure(LinkError::Timeout, None))
                }
            };
        }
    }

    async fn connect(&self, address: &str, sending: &Sending) -> Result<Connection, Failure> {
        let stream = link::connect(address, self.channel.timeout);
        let stream = sending.prepare(stream).await;
        let stream = stream.map_err(|error| self.failure(error, None))?;
        let socket = SockRef::from(&stream).try_clone();
        let socket = socket.map_err(|error| Failure::Unsent(Text::of(error).about(address)))?;
        let stream = Tapped(stream, self.channel.tap.clone());
        Ok(Connection { context: tcp::attach_slave(stream, Slave(self.unit)), socket })
    }

    /// The crate talks to a pipe, and is shown only the one frame that answers its request.
    async fn call_rtu(
        &self,
        rtu: &Rtu,
        request: Request<'_>,
        sending: &mut Sending,
    ) -> Result<Response, Failure> {
        let (crate_end, mut our_end) = tokio::io::duplex(MAX_RTU_FRAME);
        let mut context = rtu::attach_slave(crate_end, Slave(self.unit));
        let internal =
            |error: &dyn std::fmt::Display| Failure::Broken(Text::of(error).about("tokio-modbus"));
        let relay = async {
            let mut frame = [0; MAX_RTU_FRAME];
            let length = our_end.read(&mut frame).await.map_err(|error| internal(&error))?;
            let reply = self.exchange(rtu, &frame[..length], sending).await?;
            our_end.write_all(&reply).await.map_err(|error| internal(&error))?;
            our_end.shutdown().await.map_err(|error| internal(&error))
        };
        let call = async { context.call(request).await.map_err(|error| internal(&error)) };
        let (answer, ()) = tokio::try_join!(call, relay)?;
        answer.map_err(Failure::Exception)
    }

    async fn exchange(
        &self,
        rtu: &Rtu,
        request: &[u8],
        sending: &mut Sending,
    ) -> Result<Vec<u8>, Failure> {
        let mut dialogue = UnitDialogue {
            rtu,
            tap: &self.channel.tap,
            timeout: self.channel.timeout,
            sending,
            unit: self.unit,
            usual_reads: self.usual_reads.as_deref(),
            is_live: self.answered_last,
            diagnosis: None,
        };
        let reply = dialogue.ask(request.to_vec()).await;
        reply.map_err(|error| self.failure(error, dialogue.diagnosis))
    }

    fn failure(&self, error: LinkError, diagnosis: Option<Text>) -> Failure {
        let timeout = format_duration(self.channel.timeout);
        match (error, diagnosis) {
            (LinkError::Broken(cause), _) => Failure::Broken(cause),
            (LinkError::Unusable(cause), _) => Failure::Unsent(cause),
            (LinkError::Expired, _) => Failure::Expired,
            (error @ LinkError::OutOfStep, _) => Failure::Unanswered(Text::of(&error)),
            (LinkError::Timeout, None) => Failure::Timeout(self.channel.timeout),
            (LinkError::Timeout, Some(hint)) => Failure::Unanswered(text!(
                "no valid reply in {timeout}: {hint}",
                "{timeout} 内无有效应答：{hint}"
            )),
        }
    }
}

fn exception_name(code: ExceptionCode) -> Text {
    match code {
        ExceptionCode::Acknowledge => text!("Acknowledge", "已受理，仍在处理"),
        ExceptionCode::Custom(_) => text!("Custom", "厂家自定义"),
        _ => Text::of(code),
    }
}
