//! A link's own TCP connection, on which transaction ids say which request a reply answers.
//!
//! Only a connection that has just answered in step is kept: after anything else, including
//! cancellation, the next reply on it could belong to an earlier request.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;

use metergate_core::link::{self, Lines, LinkError, SendPermit, Sighting, Tap};
use metergate_modbus::{Query, ReplyScanner};
use metergate_text::text;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::call::{Call, TRANSACTION_STEP, is_exception};
use super::client::Failure;
use super::transport::ModbusTransport;

/// A gateway's two words for a silent unit.
const GATEWAY_EXCEPTIONS: [u8; 2] = [0x0A, 0x0B];
const LONGEST_FRAME: usize = 260;

pub(super) struct Tcp {
    address: String,
    slot: Arc<Mutex<Slot>>,
}

#[derive(Default)]
struct Slot {
    connection: Option<Connection>,
    last_used: Option<Instant>,
    /// Of the latest request.
    transaction: u16,
}

struct Connection(TcpStream);

impl Tcp {
    pub(super) fn new(link: &str, address: &str, lines: &Lines) -> Self {
        Self { address: address.to_owned(), slot: lines.connection(link, address) }
    }

    /// Gives the reply's PDU. A write is sent once.
    pub(super) async fn ask(&self, call: &mut Call<'_>, query: &Query) -> Result<Vec<u8>, Failure> {
        let channel = call.channel;
        let failure = |error| Failure::of(error, channel.timeout, None);
        let turn = async {
            let slot = self.slot.lock().await;
            if let Some((last_used, silence)) = slot.last_used.zip(channel.transport.silence) {
                sleep_until(last_used + silence).await;
            }
            Ok(slot)
        };
        let mut slot = call.sending.prepare(turn).await.map_err(failure)?;
        loop {
            let kept = slot.connection.take().filter(Connection::is_idle);
            let was_open = kept.is_some();
            let mut connection = match kept {
                Some(connection) => connection,
                None => self.connect(call).await.map_err(failure)?,
            };
            let ModbusTransport { dialect, pacing, .. } = channel.transport;
            slot.transaction = match was_open {
                true => slot.transaction.wrapping_add(1),
                // With these, a bridge that passes a late reply to the next connection would often
                // find it waiting for the same id.
                false if dialect.ignores_unit || pacing.closes_when_idle => {
                    slot.transaction.wrapping_add(TRANSACTION_STEP)
                }
                // Some devices answer only as 0, and close the connection after each reply.
                false => 0,
            };
            let mut scanner = ReplyScanner::new(query, dialect, slot.transaction, false)
                .ok_or_else(|| Failure::Unsent(text!("unsupported request", "不支持的请求")))?;
            let permit = call.sending.permit.take();
            call.sending.spent = permit.map(SendPermit::spend).transpose().map_err(failure)?;
            let (talk, sent) = (connection.talk(&mut scanner, &channel.tap), Instant::now());
            let outcome = timeout(channel.timeout, talk).await;
            let now = *slot.last_used.insert(Instant::now());
            call.note_bytes(&scanner);
            match &outcome {
                Ok(Ok(Some(pdu))) if is_exception(pdu, &GATEWAY_EXCEPTIONS) => {
                    call.counts.note_timeout();
                }
                Ok(Ok(Some(_))) => call.counts.note_reply(now - sent),
                Err(_) if call.diagnosis.is_none() => call.counts.note_timeout(),
                _ => call.counts.note_garbled(),
            }
            return match outcome {
                Ok(Ok(Some(pdu))) => {
                    slot.connection = Some(connection);
                    pacing.close_later(&self.slot, move |slot| {
                        slot.connection.take_if(|_| slot.last_used == Some(now));
                    });
                    Ok(pdu)
                }
                Ok(Ok(None)) => Err(Failure::Unanswered(call.diagnosis.take().unwrap_or_default())),
                // A device that has restarted resets the connection only when it is next used.
                Ok(Err(_)) if was_open && call.sending.spent.is_none() => continue,
                Ok(Err(_)) => Err(Failure::Unanswered(text!(
                    "{address} closed the connection, or does not speak Modbus TCP; if it takes one client at a time, each must let go of it, as keep_open = false does",
                    "{address} 关闭了连接，或不支持 Modbus TCP；若它同时只接受一个客户端，各方都须用完即断开，本程序可设置 keep_open = false",
                    address = self.address
                ))),
                Err(_) => {
                    channel.tap.show(Sighting::Timeout, "", &[]);
                    Err(Failure::of(LinkError::Timeout, channel.timeout, call.diagnosis.take()))
                }
            };
        }
    }

    async fn connect(&self, call: &mut Call<'_>) -> Result<Connection, LinkError> {
        let (timeout, delay) = (call.channel.timeout, call.channel.transport.pacing.connect_delay);
        let connect = async {
            let stream = link::connect(&self.address, timeout).await?;
            if !delay.is_zero() {
                sleep(delay).await;
            }
            Ok(Connection(stream))
        };
        call.sending.prepare(connect).await.inspect_err(|_| call.counts.note_timeout())
    }
}

impl Connection {
    /// False if the device has closed it, or has sent something unasked.
    fn is_idle(&self) -> bool {
        let peeked = SockRef::from(&self.0).peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// `None` if another frame has come in place of the reply.
    async fn talk(
        &mut self,
        scanner: &mut ReplyScanner<'_>,
        tap: &Tap,
    ) -> io::Result<Option<Vec<u8>>> {
        tap.show(Sighting::Sent, "", scanner.request());
        self.0.write_all(scanner.request()).await?;
        let mut buffer = [0; LONGEST_FRAME];
        while let length @ 1.. = self.0.read(&mut buffer).await? {
            tap.show(Sighting::Received, "", &buffer[..length]);
            let pdu = scanner.push(&buffer[..length]);
            if pdu.is_some() || scanner.has_passed_a_frame() {
                return Ok(pdu);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
