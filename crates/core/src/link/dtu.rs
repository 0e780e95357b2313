//! DTUs: serial bridges that dial in, name themselves, and mix heartbeats into the stream.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use metergate_support::Throttle;
use metergate_text::text;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::listener::{self, Capacity, PendingLogin};
use super::{LinkError, Takeovers, UnknownTerminals};
use crate::settings::{Dtu, Listener, MAX_PACKET_BYTES};

const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(30);
/// For the rest of a registration that is not known, so that `status` shows all of it.
const STRANGER_PATIENCE: Duration = Duration::from_millis(300);
/// For a DTU that is meant to send heartbeats.
const IDLE_TIMEOUT: Duration = Duration::from_mins(16);
/// A shorter packet could be the next bytes of a reply. Left in, it is passed over as noise.
const SHORTEST_REMOVED: usize = 4;
const BUFFER_BYTES: usize = 1024;

/// Where one DTU's newest connection waits for its line.
pub(super) struct DtuSlot {
    pub(super) link: String,
    pub(super) dtu: Dtu,
    arrived: Mutex<Option<DuplexStream>>,
    arrival: Notify,
    /// Dropping it ends the connection before.
    current: Mutex<Option<(oneshot::Sender<()>, SocketAddr)>>,
    takeovers: Mutex<Takeovers>,
    /// How many conflicts there have been, and the peers of the latest.
    conflicts: Mutex<(u64, Vec<SocketAddr>)>,
}

impl DtuSlot {
    pub(super) fn new(link: &str, dtu: Dtu) -> Self {
        let (arrived, arrival, current, takeovers, conflicts) = Default::default();
        Self { link: link.to_owned(), dtu, arrived, arrival, current, takeovers, conflicts }
    }

    pub(super) fn rivals_since(&self, seen: &mut u64) -> Vec<SocketAddr> {
        let (count, rivals) = &*self.conflicts.lock();
        if std::mem::replace(seen, *count) == *count { Vec::new() } else { rivals.clone() }
    }

    /// Ends the connection before. The receiver resolves when this one is replaced in turn.
    fn take_over(&self, peer: SocketAddr) -> oneshot::Receiver<()> {
        let (current, replaced) = oneshot::channel();
        let before = self.current.lock().replace((current, peer));
        if let Some((_, previous)) = before.filter(|(connection, _)| !connection.is_closed()) {
            let mut takeovers = self.takeovers.lock();
            takeovers.note(previous, peer);
            let (rivals, mut conflicts) = (takeovers.take_rivals(), self.conflicts.lock());
            if !rivals.is_empty() {
                *conflicts = (conflicts.0 + 1, rivals);
            }
        }
        replaced
    }

    pub(super) fn connect(&self, stream: DuplexStream) {
        *self.arrived.lock() = Some(stream);
        self.arrival.notify_waiters();
    }

    pub(super) async fn stream(&self, patience: Duration) -> Result<DuplexStream, LinkError> {
        let arrival = async {
            loop {
                let notified = self.arrival.notified();
                if let Some(stream) = self.arrived.lock().take() {
                    return stream;
                }
                notified.await;
            }
        };
        let address = self.dtu.listener.address;
        let absent = |_| {
            LinkError::Unusable(text!(
                "its DTU has not dialled in to {address}",
                "DTU 尚未连入 {address}"
            ))
        };
        timeout(patience, arrival).await.map_err(absent)
    }

    async fn serve(&self, mut socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let (mut ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
        let replaced = self.take_over(peer);
        self.connect(theirs);
        let ((mut from_dtu, mut to_dtu), (mut from_line, mut to_line)) =
            (socket.split(), tokio::io::split(&mut ours));
        let patience = if self.dtu.heartbeat.is_empty() { Duration::MAX } else { IDLE_TIMEOUT };
        let upward = async {
            let mut buffer = [0; BUFFER_BYTES];
            while let length @ 1.. = timeout(patience, from_dtu.read(&mut buffer)).await?? {
                to_line.write_all(self.without_packets(&buffer[..length])).await?;
            }
            Ok(())
        };
        tokio::select! {
            _ = replaced => Ok(()),
            ended = upward => ended,
            ended = tokio::io::copy(&mut from_line, &mut to_dtu) => ended.map(drop),
        }
    }

    /// Only at the start of what arrived together: further in, the same bytes may be data.
    fn without_packets<'a>(&self, mut bytes: &'a [u8]) -> &'a [u8] {
        let packets = [&self.dtu.registration, &self.dtu.heartbeat];
        let long = packets.iter().filter(|packet| packet.len() >= SHORTEST_REMOVED);
        while let Some(rest) = long.clone().find_map(|packet| bytes.strip_prefix(&packet[..])) {
            bytes = rest;
        }
        bytes
    }
}

/// The DTUs that dial one address.
pub(super) struct DtuListener {
    listener: Listener,
    /// By registration.
    dtu_slots: Mutex<BTreeMap<Vec<u8>, Arc<DtuSlot>>>,
    unknown_terminals: Arc<UnknownTerminals>,
    log: Mutex<Throttle>,
}

impl DtuListener {
    pub(super) fn new(listener: Listener, unknown_terminals: Arc<UnknownTerminals>) -> Self {
        Self { listener, dtu_slots: Mutex::default(), unknown_terminals, log: Mutex::default() }
    }

    /// They replace the ones that it had. False if there is none.
    pub(super) fn take_docks(&self, new: Vec<Arc<DtuSlot>>) -> bool {
        let new =
            new.into_iter().map(|dtu_slot| (dtu_slot.dtu.registration.clone(), dtu_slot)).collect();
        let mut dtu_slots = self.dtu_slots.lock();
        for (registration, old) in std::mem::replace(&mut *dtu_slots, new) {
            if !dtu_slots.get(&registration).is_some_and(|dtu_slot| Arc::ptr_eq(dtu_slot, &old)) {
                old.current.lock().take();
            }
        }
        !dtu_slots.is_empty()
    }

    pub(super) async fn listen_for_ever(self: Arc<Self>) {
        let serve = |socket, peer, pending_login| self.clone().serve(socket, peer, pending_login);
        let capacity = || Capacity::for_peers(self.dtu_slots.lock().len());
        listener::accept_for_ever(&self.listener, capacity, |_| {}, serve).await;
    }

    async fn serve(
        self: Arc<Self>,
        mut socket: TcpStream,
        peer: SocketAddr,
        mut pending_login: PendingLogin,
    ) {
        let mut received = Vec::new();
        let dtu_slot = tokio::select! {
            () = pending_login.evicted() => None,
            dtu_slot = timeout(REGISTRATION_TIMEOUT, self.identify(&mut socket, &mut received)) => {
                dtu_slot.ok().flatten()
            }
        };
        drop(pending_login);
        if let Some(dtu_slot) = dtu_slot {
            let ended = dtu_slot.serve(socket, peer).await;
            tracing::debug!("{}: the connection from {peer} has ended: {ended:?}", dtu_slot.link);
        } else if !received.is_empty()
            && let Some(first) =
                self.dtu_slots.lock().values().min_by_key(|dtu_slot| &dtu_slot.link)
        {
            let (link, name) = (&first.link, notation(&received));
            self.log.lock().warn(format_args!("{link}, from {peer}: DTU {name} is not configured"));
            self.unknown_terminals.saw(link, name, Some(peer));
        }
    }

    /// Reads a byte at a time, so that whatever follows the registration stays in the socket.
    async fn identify(
        &self,
        socket: &mut TcpStream,
        received: &mut Vec<u8>,
    ) -> Option<Arc<DtuSlot>> {
        while received.len() <= MAX_PACKET_BYTES {
            let onwards = (Bound::Included(&received[..]), Bound::Unbounded);
            let next =
                self.dtu_slots.lock().range::<[u8], _>(onwards).next().map(|it| it.1.clone());
            match next.filter(|dtu_slot| dtu_slot.dtu.registration.starts_with(received)) {
                Some(dtu_slot) if dtu_slot.dtu.registration == *received => return Some(dtu_slot),
                Some(_) => received.push(socket.read_u8().await.ok()?),
                None => {
                    received.push(timeout(STRANGER_PATIENCE, socket.read_u8()).await.ok()?.ok()?)
                }
            }
        }
        None
    }
}

/// As it would be written in the configuration.
fn notation(packet: &[u8]) -> String {
    match str::from_utf8(packet) {
        Ok(text) if packet.iter().all(u8::is_ascii_graphic) => text.to_owned(),
        _ => format!("hex:{}", hex::encode_upper(packet)),
    }
}
