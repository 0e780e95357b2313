//! A line with one talker at a time: an RS-485 port, or a socket to a serial server or a DTU.
//!
//! Replies on such a line carry no request number, so only time tells a late reply from the next
//! one. A station that did not answer is therefore not asked again until a second whole timeout
//! has passed, and whatever has arrived by then is thrown away.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::dtu::Dock;
use super::{LinkError, Probes, Sighting, Stream, Tap};
use crate::config::Endpoint;

/// Added to the wait for a late reply, for the jitter of adapters and schedulers.
const SHORTEST_MARGIN: Duration = Duration::from_millis(100);
const LONGEST_MARGIN: Duration = Duration::from_millis(500);
/// How far bytes that keep coming can put a deadline off: the longest frame at 300 baud.
const LONGEST_OVERTIME: Duration = Duration::from_secs(10);

pub(crate) struct Line {
    /// The same at every start.
    pub(crate) identity: String,
    /// Fair, so terminals are served in the order that they asked.
    wire: tokio::sync::Mutex<Wire>,
    /// Until when each station may still answer an earlier request.
    held: Mutex<HashMap<u64, Instant>>,
    /// Behind a DTU, whose network may deliver a reply however late: the stations that owe one.
    pub(crate) debtors: Mutex<HashSet<u64>>,
    pub(crate) probes: Arc<Probes>,
}

struct Wire {
    /// Taken out during an exchange, so that a cancelled one leaves the line closed, not dirty.
    /// A DTU's stays, as the others would be cut off until it redials.
    open: Option<(Endpoint, Box<dyn Stream>)>,
    busy_until: Instant,
    dock: Option<Arc<Dock>>,
}

pub(crate) struct Exchange<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) tap: &'a Tap,
    pub(crate) station: u64,
    /// If so, its late reply is likely enough that the others must not talk over it.
    pub(crate) station_is_live: bool,
    pub(crate) request: &'a [u8],
    pub(crate) reply_length: usize,
    /// The quiet that must come before the request.
    pub(crate) silence: Duration,
    pub(crate) timeout: Duration,
    /// A reply may go on past the timeout, while its bytes are at most this far apart.
    pub(crate) byte_gap: Duration,
}

impl Line {
    pub(super) fn new(endpoint: &Endpoint, dock: Option<Arc<Dock>>, timeout: Duration) -> Self {
        // A request of the agent's previous run may still be answered, unless by a new connection.
        let busy_until = Instant::now() + if dock.is_some() { Duration::ZERO } else { timeout };
        Self {
            identity: endpoint.identity(),
            wire: Wire { open: None, busy_until, dock }.into(),
            held: Mutex::default(),
            debtors: Mutex::default(),
            probes: Arc::default(),
        }
    }

    /// Sends the request, and feeds what arrives to `scan` until that finds the reply.
    pub(crate) async fn exchange<T>(
        &self,
        exchange: Exchange<'_>,
        mut scan: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<T, LinkError> {
        let mut wire = self.turn(exchange.station).await;
        wire.make_quiet(&exchange).await?;
        let wire_time = exchange.endpoint.wire_time(exchange.request.len() + exchange.reply_length);
        let mut deadline = Instant::now() + wire_time + exchange.timeout;
        let (latest_deadline, lateness) = (deadline + LONGEST_OVERTIME, lateness(exchange.timeout));
        self.held.lock().insert(exchange.station, deadline + lateness);
        // If this is cancelled, the others still must not talk over the reply.
        wire.busy_until = deadline;
        let mut taken = wire.open.take_if(|(endpoint, _)| !matches!(endpoint, Endpoint::Dtu(_)));
        let (_, stream) = taken.as_mut().or(wire.open.as_mut()).expect("it has just been opened");
        let (tap, mut traced) = (exchange.tap, Vec::new());
        let talk = async {
            tap.show(Sighting::Sent, "", exchange.request);
            timeout_at(deadline, stream.write_all(exchange.request)).await??;
            let mut buffer = [0; 256];
            while let Ok(bytes) = timeout_at(deadline, receive(stream, &mut buffer)).await {
                let bytes = bytes?;
                if tap.is_on() {
                    traced.extend(bytes);
                }
                if let Some(reply) = scan(bytes) {
                    return Ok(Some(reply));
                }
                deadline = (Instant::now() + exchange.byte_gap).clamp(deadline, latest_deadline);
                if Instant::now() >= deadline {
                    break;
                }
            }
            Ok(None)
        };
        let reply = talk.await;
        wire.busy_until = Instant::now();
        wire.open.take_if(|_| reply.is_err());
        let echo = if traced.starts_with(exchange.request) { exchange.request.len() } else { 0 };
        [&traced[..echo], &traced[echo..]]
            .iter()
            .for_each(|it| tap.show(Sighting::Received, "", it));
        let reply = reply.map_err(|error| LinkError::Broken(describe(&exchange, &error)))?;
        if reply.is_some() {
            self.held.lock().remove(&exchange.station);
        } else {
            tap.show(Sighting::Timeout, "", &[]);
            self.held.lock().insert(exchange.station, deadline + lateness);
            if exchange.station_is_live {
                wire.busy_until = deadline + lateness;
            }
        }
        // A network can delay bytes without limit, so a socket is not trusted after a timeout.
        if taken.is_some() && (reply.is_some() || !matches!(exchange.endpoint, Endpoint::Socket(_)))
        {
            wire.open = taken;
        }
        reply.ok_or(LinkError::Timeout)
    }

    /// Sends what nobody answers. `build` makes it at the last moment, in place of the request.
    pub(crate) async fn broadcast(
        &self,
        exchange: Exchange<'_>,
        build: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<(), LinkError> {
        let mut wire = self.wire.lock().await;
        wire.make_quiet(&exchange).await?;
        let (_, mut stream) = wire.open.take().expect("it has just been opened");
        let bytes = build().ok_or_else(|| LinkError::Unusable("nothing to send".to_owned()))?;
        exchange.tap.show(Sighting::Sent, "", &bytes);
        let write = async { timeout(exchange.timeout, stream.write_all(&bytes)).await? };
        write.await.map_err(|error| LinkError::Broken(describe(&exchange, &error)))?;
        // The stations need time to act on it.
        wire.busy_until =
            Instant::now() + exchange.endpoint.wire_time(bytes.len()) + exchange.byte_gap;
        wire.open = Some((exchange.endpoint.clone(), stream));
        Ok(())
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
    /// Leaves it open, at the exchange's settings.
    async fn make_quiet(&mut self, exchange: &Exchange<'_>) -> Result<(), LinkError> {
        sleep_until(self.busy_until).await;
        if let Some((endpoint, stream)) = &mut self.open
            && endpoint == exchange.endpoint
            && drain(stream, exchange).await.is_ok()
        {
            return Ok(());
        }
        self.open = None;
        let stream = match &self.dock {
            Some(dock) => Box::new(dock.stream(exchange.timeout).await?),
            None => super::open(exchange.endpoint, exchange.timeout).await?,
        };
        let drained =
            drain(&mut self.open.insert((exchange.endpoint.clone(), stream)).1, exchange).await;
        self.open.take_if(|_| drained.is_err());
        drained.map_err(|error| LinkError::Unusable(describe(exchange, &error)))
    }
}

/// Discards input until the line has been quiet for the exchange's silence.
async fn drain(stream: &mut Box<dyn Stream>, exchange: &Exchange<'_>) -> io::Result<()> {
    let give_up = Instant::now() + exchange.timeout;
    let mut buffer = [0; 256];
    while let Ok(received) = timeout(exchange.silence, receive(stream, &mut buffer)).await {
        exchange.tap.show(Sighting::Received, "", received?);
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

fn describe(exchange: &Exchange<'_>, error: &io::Error) -> String {
    format!("{}: {error}", exchange.endpoint)
}
