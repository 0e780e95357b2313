//! A line with one talker at a time: an RS-485 port, or a socket to a serial server, a DTU or a UDP peer.
//!
//! A station that did not answer is not asked again until a second whole timeout has passed, so that
//! nobody talks over its late reply. `dialogue.rs` deals with replies that are later still.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use metergate_text::{Text, text};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::dtu::DtuSlot;
use super::load::{Counted, Load};
use super::outstanding::{Outstanding, SHORTEST_FRAME};
use super::{
    ExchangeCounts, LinkError, Pacing, Probes, SendPermit, Shape, Sighting, SpentPermit, Stream,
    Tap,
};
use crate::settings::Endpoint;

/// Added to the wait for a late reply, for the jitter of adapters and schedulers.
const SHORTEST_MARGIN: Duration = Duration::from_millis(100);
const LONGEST_MARGIN: Duration = Duration::from_millis(500);
/// How far bytes that keep coming can put a deadline off: the longest frame at 300 baud.
const LONGEST_OVERTIME: Duration = Duration::from_secs(10);
/// A USB adapter needs longer than this to come back.
const PORT_CHECK: Duration = Duration::from_millis(200);
/// A datagram that is longer loses its end.
const READ_BYTES: usize = 272;
const MAX_TRACED_BYTES: usize = 16 << 10;

pub struct Line {
    /// The same at every start.
    pub identity: String,
    /// Fair, so terminals are served in the order that they asked.
    wire: Arc<tokio::sync::Mutex<Wire>>,
    polls: tokio::sync::Mutex<()>,
    /// Until when each station may still answer an earlier request.
    held: Mutex<HashMap<u64, Instant>>,
    /// By station.
    outstanding: Mutex<HashMap<u64, Outstanding>>,
    counts: Mutex<HashMap<u64, ExchangeCounts>>,
    /// Counts the bytes that came in frames other than the awaited reply.
    strays: AtomicUsize,
    numbered: AtomicU16,
    pub(super) load: Mutex<Load>,
    dtu_slot: Option<Arc<DtuSlot>>,
    pub probes: Arc<Probes>,
}

type Turn<'a> = Counted<'a, tokio::sync::MutexGuard<'a, Wire>>;

struct Wire {
    /// Taken out during an exchange, so that a cancelled one leaves the line closed, not dirty.
    /// A DTU's stays, as the others would be cut off until it redials.
    open: Option<(Endpoint, Box<dyn Stream>)>,
    busy_until: Instant,
}

pub struct Exchange<'a> {
    pub endpoint: &'a Endpoint,
    pub pacing: Pacing,
    pub tap: &'a Tap,
    pub station: u64,
    /// If so, its late reply is likely enough that the others must not talk over it.
    pub station_is_live: bool,
    pub request: &'a [u8],
    /// Whether its reply must carry its number.
    pub is_numbered: bool,
    pub shape: Shape,
    pub reply_length: usize,
    /// The quiet that must come before the request.
    pub silence: Duration,
    pub timeout: Duration,
    /// A reply may go on past the timeout, while its bytes are at most this far apart.
    pub byte_gap: Duration,
}

impl Line {
    pub(super) fn new(
        endpoint: &Endpoint,
        dtu_slot: Option<Arc<DtuSlot>>,
        timeout: Duration,
    ) -> Self {
        // A request of the agent's previous run may still be answered, unless by a new connection.
        let busy_until = Instant::now() + if dtu_slot.is_some() { Duration::ZERO } else { timeout };
        Self {
            identity: endpoint.identity(),
            wire: Arc::new(Wire { open: None, busy_until }.into()),
            polls: Default::default(),
            held: Mutex::default(),
            outstanding: Mutex::default(),
            counts: Mutex::default(),
            strays: AtomicUsize::default(),
            numbered: AtomicU16::default(),
            load: Load::new().into(),
            dtu_slot,
            probes: Arc::default(),
        }
    }

    /// Sends a read, and feeds what arrives to `scan` until that finds the reply.
    pub async fn exchange<T>(
        &self,
        exchange: Exchange<'_>,
        scan: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<T, LinkError> {
        let turn = self.quiet_turn(&exchange).await;
        let mut wire =
            turn.inspect_err(|_| self.count(exchange.station, ExchangeCounts::note_timeout))?;
        self.talk(&mut wire, exchange, scan).await
    }

    /// As [`Line::exchange`], for the next part of a reply that has begun. `scan` must take only that part.
    pub async fn follow_up<T>(
        &self,
        exchange: Exchange<'_>,
        scan: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<T, LinkError> {
        let station = exchange.station;
        let part = self.exchange(exchange, scan).await?;
        self.outstanding(station, Outstanding::forget_latest);
        Ok(part)
    }

    /// As [`Line::exchange`], for a request that changes the station.
    pub async fn change<T>(
        &self,
        exchange: Exchange<'_>,
        permit: SendPermit,
        scan: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<(T, SpentPermit), LinkError> {
        let mut wire = permit.prepare(self.quiet_turn(&exchange)).await?;
        let spent = permit.spend()?;
        Ok((self.talk(&mut wire, exchange, scan).await?, spent))
    }

    async fn talk<T>(
        &self,
        wire: &mut Wire,
        exchange: Exchange<'_>,
        mut scan: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<T, LinkError> {
        self.outstanding(exchange.station, |it| it.note_sent(exchange.shape));
        let wire_time = exchange.endpoint.wire_time(exchange.request.len() + exchange.reply_length);
        let mut deadline = Instant::now() + wire_time + exchange.timeout;
        let (latest_deadline, lateness) = (deadline + LONGEST_OVERTIME, lateness(exchange.timeout));
        self.held.lock().insert(exchange.station, deadline + lateness);
        // If this is cancelled, the others still must not talk over the reply.
        wire.busy_until = deadline;
        let mut taken = wire.open.take_if(|(endpoint, _)| !matches!(endpoint, Endpoint::Dtu(_)));
        let (_, stream) = taken.as_mut().or(wire.open.as_mut()).expect("it has just been opened");
        let (tap, mut heard, sent) = (exchange.tap, Vec::new(), Instant::now());
        let talk = async {
            tap.show(Sighting::Sent, "", exchange.request);
            timeout_at(deadline, stream.write_all(exchange.request)).await??;
            let mut buffer = [0; READ_BYTES];
            while let Ok(bytes) = timeout_at(deadline, receive(stream, &mut buffer)).await {
                let bytes = bytes?;
                if heard.len() < MAX_TRACED_BYTES {
                    heard.extend(bytes);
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
        let echo = if heard.starts_with(exchange.request) { exchange.request.len() } else { 0 };
        let (echo, heard) = heard.split_at(echo);
        let (heartbeat, frame) = heard.split_at(leading_heartbeat(&exchange, heard));
        [echo, heartbeat, frame].iter().for_each(|it| tap.show(Sighting::Received, "", it));
        self.count(exchange.station, |counts| match reply {
            Ok(Some(_)) => counts.note_reply(sent.elapsed()),
            _ if heard.is_empty() => counts.note_timeout(),
            _ => counts.note_garbled(),
        });
        let reply = reply.map_err(|error| LinkError::Broken(describe(&exchange, &error)))?;
        if reply.is_some() {
            self.held.lock().remove(&exchange.station);
            self.outstanding(exchange.station, |it| it.note_bytes(heard.len()));
        } else {
            tap.show(Sighting::Timeout, "", &[]);
            self.note_unwanted(heard.len());
            self.outstanding(exchange.station, Outstanding::note_lag);
            self.held.lock().insert(exchange.station, deadline + lateness);
            if exchange.station_is_live {
                wire.busy_until = deadline + lateness;
            }
        }
        let is_trusted = match exchange.endpoint {
            // A network can delay bytes without limit.
            Endpoint::Socket(_) => reply.is_some(),
            // Datagrams also pass each other, so a new port stands in for a number.
            Endpoint::Datagrams(_) => reply.is_some() && exchange.is_numbered,
            Endpoint::Serial(_) | Endpoint::Dtu(_) => true,
        };
        if taken.is_some() && is_trusted {
            wire.open = taken;
            let ended = wire.busy_until;
            exchange.pacing.close_later(&self.wire, move |wire| {
                wire.open.take_if(|_| wire.busy_until == ended);
            });
        }
        reply.ok_or(LinkError::Timeout)
    }

    /// Sends what nobody answers. `build` makes it at the last moment, in place of the request.
    pub async fn broadcast(
        &self,
        exchange: Exchange<'_>,
        permit: SendPermit,
        build: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<(), LinkError> {
        let mut wire = permit.prepare(self.quiet_turn(&exchange)).await?;
        permit.spend()?;
        let (_, mut stream) = wire.open.take().expect("it has just been opened");
        let bytes = build()
            .ok_or_else(|| LinkError::Unusable(text!("nothing to send", "没有可发送的内容")))?;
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
    pub fn expect_late_reply(&self, station: u64, shape: Shape, timeout: Duration) {
        self.outstanding(station, |it| it.note_sent(shape));
        self.hold(station, timeout);
    }

    /// For a request that carries one.
    pub fn next_number(&self) -> u16 {
        self.numbered.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn is_dialled_in_to(&self) -> bool {
        self.dtu_slot.is_some()
    }

    /// The DTUs that have been taking the line from each other, if that is news since `seen`.
    pub fn rivals_since(&self, seen: &mut u64) -> Vec<SocketAddr> {
        self.dtu_slot.as_ref().map_or(Vec::new(), |dtu_slot| dtu_slot.rivals_since(seen))
    }

    /// Since the last call.
    pub fn take_counts(&self, station: u64) -> ExchangeCounts {
        self.counts.lock().remove(&station).unwrap_or_default()
    }

    fn count(&self, station: u64, note: impl FnOnce(&mut ExchangeCounts)) {
        note(self.counts.lock().entry(station).or_default());
    }

    /// Linux gives an adapter that returns its old name only if the dead port has been closed.
    pub(super) async fn close_while_unplugged(line: Weak<Self>, port: PathBuf) {
        while let Some(line) = sleep(PORT_CHECK).map(|()| line.upgrade()).await {
            if !port.exists()
                && let Ok(mut wire) = line.wire.try_lock()
            {
                wire.open = None;
            }
        }
    }

    pub(super) fn strays(&self) -> usize {
        self.strays.load(Ordering::Relaxed)
    }

    fn note_unwanted(&self, bytes: usize) {
        if bytes >= SHORTEST_FRAME {
            self.strays.fetch_add(bytes, Ordering::Relaxed);
        }
    }

    pub(super) fn hold(&self, station: u64, timeout: Duration) {
        self.held.lock().insert(station, Instant::now() + timeout + lateness(timeout));
    }

    pub(super) fn outstanding<T>(
        &self,
        station: u64,
        act: impl FnOnce(&mut Outstanding) -> T,
    ) -> T {
        act(self.outstanding.lock().entry(station).or_default())
    }

    async fn quiet_turn(&self, exchange: &Exchange<'_>) -> Result<Turn<'_>, LinkError> {
        let mut wire = Counted::new(self.turn(exchange.station).await, &self.load);
        self.note_unwanted(wire.make_quiet(exchange, self.dtu_slot.as_deref()).await?);
        Ok(wire)
    }

    async fn turn(&self, station: u64) -> tokio::sync::MutexGuard<'_, Wire> {
        loop {
            let _passed = super::precedence::pass(&self.polls).await;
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

/// The length of one that was too short for the DTU's side to remove.
fn leading_heartbeat(exchange: &Exchange<'_>, heard: &[u8]) -> usize {
    let Endpoint::Dtu(dtu) = exchange.endpoint else { return 0 };
    let rest = heard.strip_prefix(&dtu.heartbeat[..]);
    rest.filter(|rest| rest.len() == exchange.reply_length).map_or(0, |_| dtu.heartbeat.len())
}

fn lateness(timeout: Duration) -> Duration {
    timeout + (timeout / 2).clamp(SHORTEST_MARGIN, LONGEST_MARGIN)
}

impl Wire {
    /// Leaves it open, at the exchange's settings. Tells how many bytes it has discarded.
    async fn make_quiet(
        &mut self,
        exchange: &Exchange<'_>,
        dtu_slot: Option<&DtuSlot>,
    ) -> Result<usize, LinkError> {
        sleep_until(self.busy_until).await;
        if let Some((endpoint, stream)) = &mut self.open
            && endpoint == exchange.endpoint
            && let Ok(discarded) = drain(stream, exchange).await
        {
            return Ok(discarded);
        }
        self.open = None;
        let stream = match dtu_slot {
            Some(dtu_slot) => Box::new(dtu_slot.stream(exchange.timeout).await?),
            None => super::open(exchange.endpoint, exchange.timeout).await?,
        };
        let (_, stream) = self.open.insert((exchange.endpoint.clone(), stream));
        if !exchange.pacing.connect_delay.is_zero() {
            self.busy_until = Instant::now() + exchange.pacing.connect_delay;
            sleep_until(self.busy_until).await;
        }
        let drained = drain(stream, exchange).await;
        self.open.take_if(|_| drained.is_err());
        drained.map_err(|error| LinkError::Unusable(describe(exchange, &error)))
    }
}

/// Discards input until the line has been quiet for the exchange's silence.
async fn drain(stream: &mut Box<dyn Stream>, exchange: &Exchange<'_>) -> io::Result<usize> {
    let give_up = Instant::now() + exchange.timeout;
    // Shown together, since a password is only known for one within its frame.
    let (mut buffer, mut traced) = ([0; READ_BYTES], Vec::new());
    let drained = async {
        while let Ok(received) = timeout(exchange.silence, receive(stream, &mut buffer)).await {
            let received = received?;
            if traced.len() < MAX_TRACED_BYTES {
                traced.extend(received);
            }
            if Instant::now() > give_up {
                return Err(io::Error::other(text!(
                    "the line is never quiet; look for noise or a second master",
                    "总线一直不空闲，请检查是否有干扰或另一个主站"
                )));
            }
        }
        Ok(())
    };
    let drained = drained.await;
    exchange.tap.show(Sighting::Received, "", &traced);
    drained.map(|()| traced.len())
}

async fn receive<'a>(stream: &mut Box<dyn Stream>, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    // A port that always has bytes must not keep the other terminals from running.
    tokio::task::coop::consume_budget().await;
    match stream.read(buffer).await? {
        0 => Err(io::Error::other(text!("closed by the other end", "对端关闭了连接"))),
        length => Ok(&buffer[..length]),
    }
}

fn describe(exchange: &Exchange<'_>, error: &io::Error) -> Text {
    Text::of(error).about(exchange.endpoint)
}
