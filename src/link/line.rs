//! A line with one talker at a time: an RS-485 port, or a socket to a serial server.
//!
//! Replies on such a line carry no request number, so only time tells a late reply from the next
//! one. A station that did not answer is therefore not asked again until a second whole timeout
//! has passed, and whatever has arrived by then is thrown away.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_serial::SerialPortBuilderExt;

use super::{LinkError, Probes};
use crate::config::Endpoint;

/// Added to the wait for a late reply, for the jitter of adapters and schedulers.
const SHORTEST_MARGIN: Duration = Duration::from_millis(100);
const LONGEST_MARGIN: Duration = Duration::from_millis(500);

/// Hands links that name the same port or serial server the same line.
#[derive(Default)]
pub(crate) struct Lines(HashMap<PathBuf, Arc<Line>>);

impl Lines {
    pub(crate) fn get(&mut self, endpoint: &Endpoint, timeout: Duration) -> Arc<Line> {
        let identity = match endpoint {
            Endpoint::Serial(port) => port.identity(),
            Endpoint::Socket(address) => address.into(),
        };
        let new = || Line {
            // A request of the agent's previous run may still be answered.
            wire: Wire { open: None, busy_until: Instant::now() + timeout }.into(),
            held: Mutex::default(),
            probes: Arc::default(),
        };
        self.0.entry(identity).or_insert_with(|| Arc::new(new())).clone()
    }
}

pub(crate) struct Line {
    /// Fair, so terminals are served in the order that they asked.
    wire: tokio::sync::Mutex<Wire>,
    /// Until when each station may still answer an earlier request.
    held: Mutex<HashMap<u64, Instant>>,
    pub(crate) probes: Arc<Probes>,
}

struct Wire {
    /// Taken out during an exchange, so that a cancelled one leaves the line closed, not dirty.
    open: Option<(Endpoint, Box<dyn Stream>)>,
    busy_until: Instant,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) struct Exchange<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) station: u64,
    /// If so, its late reply is likely enough that the others must not talk over it.
    pub(crate) station_is_live: bool,
    pub(crate) request: &'a [u8],
    pub(crate) reply_length: usize,
    /// The quiet that must come before the request.
    pub(crate) silence: Duration,
    pub(crate) timeout: Duration,
}

impl Line {
    /// Sends the request, and feeds what arrives to `scan` until that finds the reply.
    pub(crate) async fn exchange<T>(
        &self,
        exchange: Exchange<'_>,
        mut scan: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<T, LinkError> {
        let mut wire = self.turn(exchange.station).await;
        let mut stream = wire.quiet_stream(&exchange).await?;
        let wire_time = match exchange.endpoint {
            Endpoint::Serial(port) => {
                port.wire_time(exchange.request.len() + exchange.reply_length)
            }
            Endpoint::Socket(_) => Duration::ZERO,
        };
        let deadline = Instant::now() + wire_time + exchange.timeout;
        let latest_reply = deadline + lateness(exchange.timeout);
        self.held.lock().insert(exchange.station, latest_reply);
        let talk = async {
            stream.write_all(exchange.request).await?;
            let mut buffer = [0; 256];
            loop {
                if let Some(reply) = scan(receive(&mut stream, &mut buffer).await?) {
                    return Ok(reply);
                }
            }
        };
        let outcome = match timeout_at(deadline, talk).await {
            Ok(reply) => {
                Ok(reply.map_err(|error| LinkError::Broken(describe(exchange.endpoint, &error)))?)
            }
            Err(_) => Err(LinkError::Timeout),
        };
        if outcome.is_ok() {
            self.held.lock().remove(&exchange.station);
        } else if exchange.station_is_live {
            wire.busy_until = latest_reply;
        }
        // A network can delay bytes without limit, so a socket is not trusted after a timeout.
        if outcome.is_ok() || matches!(exchange.endpoint, Endpoint::Serial(_)) {
            wire.open = Some((exchange.endpoint.clone(), stream));
        }
        outcome
    }

    /// For a station that has said that its real answer is still to come.
    pub(crate) fn expect_late_reply(&self, station: u64, timeout: Duration) {
        self.held.lock().insert(station, Instant::now() + timeout + lateness(timeout));
    }

    async fn turn(&self, station: u64) -> tokio::sync::MutexGuard<'_, Wire> {
        loop {
            let wire = self.wire.lock().await;
            let held = self.held.lock().get(&station).copied();
            match held.filter(|until| *until > Instant::now()) {
                Some(until) => {
                    drop(wire);
                    sleep_until(until).await;
                }
                None => return wire,
            }
        }
    }
}

fn lateness(timeout: Duration) -> Duration {
    timeout + (timeout / 2).clamp(SHORTEST_MARGIN, LONGEST_MARGIN)
}

impl Wire {
    async fn quiet_stream(
        &mut self,
        exchange: &Exchange<'_>,
    ) -> Result<Box<dyn Stream>, LinkError> {
        sleep_until(self.busy_until).await;
        if let Some((endpoint, mut stream)) = self.open.take()
            && endpoint == *exchange.endpoint
            && drain(&mut stream, exchange).await.is_ok()
        {
            return Ok(stream);
        }
        let mut stream = open(exchange.endpoint, exchange.timeout).await?;
        drain(&mut stream, exchange)
            .await
            .map_err(|error| LinkError::Unusable(describe(exchange.endpoint, &error)))?;
        Ok(stream)
    }
}

async fn open(endpoint: &Endpoint, timeout: Duration) -> Result<Box<dyn Stream>, LinkError> {
    match endpoint {
        Endpoint::Socket(address) => Ok(Box::new(super::connect(address, timeout).await?)),
        Endpoint::Serial(port) => {
            let builder = tokio_serial::new(port.path.to_string_lossy(), port.baud)
                .parity(port.parity)
                .stop_bits(port.stop_bits);
            match builder.open_native_async() {
                Ok(stream) => Ok(Box::new(stream)),
                Err(error) => Err(LinkError::Unusable(format!(
                    "cannot open {}: {error}",
                    port.path.display()
                ))),
            }
        }
    }
}

/// Discards input until the line has been quiet for the exchange's silence.
async fn drain(stream: &mut Box<dyn Stream>, exchange: &Exchange<'_>) -> io::Result<()> {
    let give_up = Instant::now() + exchange.timeout;
    let mut buffer = [0; 256];
    while let Ok(received) = timeout(exchange.silence, receive(stream, &mut buffer)).await {
        received?;
        if Instant::now() > give_up {
            return Err(io::Error::other(
                "the line is never quiet; look for noise or a second master",
            ));
        }
    }
    Ok(())
}

async fn receive<'a>(stream: &mut Box<dyn Stream>, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    // A port that always has bytes must not keep the other terminals from running.
    tokio::task::coop::consume_budget().await;
    match stream.read(buffer).await? {
        0 => Err(io::Error::other("closed by the other end")),
        length => Ok(&buffer[..length]),
    }
}

fn describe(endpoint: &Endpoint, error: &io::Error) -> String {
    match endpoint {
        Endpoint::Serial(port) => format!("{}: {error}", port.path.display()),
        Endpoint::Socket(address) => format!("{address}: {error}"),
    }
}
