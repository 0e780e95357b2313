//! One dialled-in connection: link tests, reports and their confirms, and replies passed on.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use metergate_dlt376::{Afn, Deframer, Frame, LinkTest, decode_units};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::Switchboard;
use super::port::{Outbox, Outgoing, Port};
use super::records::Harvest;
use crate::journal::Receipt;

const LOGIN_TIMEOUT: Duration = Duration::from_mins(1);
/// Three of the usual heartbeat periods, and a little.
const IDLE_TIMEOUT: Duration = Duration::from_mins(16);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// How often an incomplete frame is checked for hiding whole ones, and when it is given up.
const STALL_CHECK: Duration = Duration::from_secs(1);
const STALL_LIMIT: Duration = Duration::from_secs(10);
/// Past this many reports awaiting their commit, the terminal is not read until one is done.
const MAX_UNCONFIRMED: usize = 64;
const OUTBOX_FRAMES: usize = 64;

/// Why the connection is over.
type Ended = String;

struct Connection {
    board: Arc<Switchboard>,
    stream: TcpStream,
    peer: SocketAddr,
    outbox: Outbox,
    deframer: Deframer,
    /// More than one if terminals are cascaded.
    ports: Vec<Arc<Port>>,
    unconfirmed: VecDeque<(Receipt, Vec<u8>)>,
    last_frame: Instant,
    last_bytes: Instant,
    stall_check: Option<Instant>,
    ended: Ended,
}

pub(super) async fn serve(board: Arc<Switchboard>, stream: TcpStream, peer: SocketAddr) {
    let (outbox, mut outgoing) = mpsc::channel(OUTBOX_FRAMES);
    let mut connection = Connection {
        board,
        stream,
        peer,
        outbox,
        deframer: Deframer::default(),
        ports: Vec::new(),
        unconfirmed: VecDeque::new(),
        last_frame: Instant::now(),
        last_bytes: Instant::now(),
        stall_check: None,
        ended: "connection closed".to_owned(),
    };
    connection.ended = loop {
        if let Err(ended) = connection.step(&mut outgoing).await {
            break ended;
        }
    };
}

/// Also after a panic, no terminal stays attached to a connection that is gone.
impl Drop for Connection {
    fn drop(&mut self) {
        self.ports.iter().for_each(|port| port.detach(&self.outbox, &self.ended));
    }
}

impl Connection {
    async fn step(&mut self, outgoing: &mut mpsc::Receiver<Outgoing>) -> Result<(), Ended> {
        let patience = if self.ports.is_empty() { LOGIN_TIMEOUT } else { IDLE_TIMEOUT };
        let expiry = self.last_frame + patience;
        tokio::select! {
            biased;
            committed = first_commit(&mut self.unconfirmed) => self.confirm_first(committed).await,
            Some(outgoing) = outgoing.recv() => match outgoing {
                Outgoing::Bytes(bytes) => self.write(&bytes).await,
                Outgoing::Replaced => {
                    self.ports.retain(|port| port.is_attached(&self.outbox));
                    if self.ports.is_empty() { Err("replaced".to_owned()) } else { Ok(()) }
                }
            },
            () = sleep_until(self.stall_check.map_or(expiry, |check| check.min(expiry))) => {
                if Instant::now() >= expiry {
                    return Err(format!("nothing heard for {}", humantime::format_duration(patience)));
                }
                self.check_stall().await
            }
            _ = self.stream.readable() => self.read().await,
        }
    }

    async fn read(&mut self) -> Result<(), Ended> {
        let received = {
            let mut buffer = [0; 4096];
            self.stream
                .try_read(&mut buffer)
                .inspect(|length| self.deframer.push(&buffer[..*length]))
        };
        match received {
            Ok(0) => {
                // A terminal that has stopped sending may still be waiting for its confirms.
                self.deframer.skip_to_hidden_frame();
                self.handle_frames().await?;
                while !self.unconfirmed.is_empty() {
                    self.await_first_commit().await?;
                }
                Err("connection closed".to_owned())
            }
            Ok(_) => {
                self.last_bytes = Instant::now();
                // A peer that floods must not keep the other terminals from running.
                tokio::task::yield_now().await;
                self.handle_frames().await
            }
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(format!("connection lost: {error}")),
        }
    }

    async fn check_stall(&mut self) -> Result<(), Ended> {
        self.stall_check = None;
        self.deframer.skip_to_hidden_frame();
        self.handle_frames().await?;
        if self.last_bytes.elapsed() > STALL_LIMIT {
            (self.deframer, self.stall_check) = (Deframer::default(), None);
        }
        Ok(())
    }

    async fn handle_frames(&mut self) -> Result<(), Ended> {
        while let Some(frame) = self.deframer.next_frame() {
            self.stall_check = None;
            if frame.control.is_uplink() {
                self.handle(frame).await?;
            }
        }
        self.stall_check = self
            .deframer
            .is_waiting()
            .then(|| self.stall_check.unwrap_or(Instant::now() + STALL_CHECK));
        Ok(())
    }

    async fn handle(&mut self, frame: Frame) -> Result<(), Ended> {
        let Some(port) = self.board.ports.get(&frame.terminal).cloned() else {
            self.warn(format_args!(
                "terminal {} is not configured, and is not answered",
                frame.terminal
            ));
            return Ok(());
        };
        let is_reply = !frame.control.starts_exchange();
        if is_reply && !port.is_attached(&self.outbox) {
            return Ok(());
        }
        self.last_frame = Instant::now();
        if is_reply {
            if frame.sequence.wants_confirm() {
                self.record(&port, &frame).await?;
            }
            port.deliver(frame);
            return Ok(());
        }
        self.ports.retain(|known| !Arc::ptr_eq(known, &port));
        let link_test = frame.link_test();
        if link_test == Some(LinkTest::Logout) {
            port.detach(&self.outbox, "logged out");
        } else {
            // Not only a login: after the agent restarts, a modem may redial and just carry on.
            port.attach(&self.outbox, frame.protocol_id);
            self.ports.push(port.clone());
        }
        match link_test {
            Some(_) => self.write(&frame.confirm().encode()).await,
            None => self.record(&port, &frame).await,
        }
    }

    /// Journals a frame's data. Its confirm, if it wants one, goes out after the commit or never.
    async fn record(&mut self, port: &Port, frame: &Frame) -> Result<(), Ended> {
        let site = &self.board.site;
        let mut harvest = Harvest::default();
        if frame.afn != Afn::CONFIRM {
            harvest.add(frame, decode_units(frame.afn, &frame.data), site.clock.now());
        }
        let entries = harvest.into_entries(&port.terminal, site);
        port.shadow.remember(&entries);
        let Ok(receipt) = site.journal.submit(entries).await else {
            self.warn(format_args!(
                "a report of {} is not confirmed, as the journal takes nothing",
                frame.terminal
            ));
            return Ok(());
        };
        if frame.sequence.wants_confirm() {
            self.unconfirmed.push_back((receipt, frame.confirm().encode()));
        }
        if self.unconfirmed.len() >= MAX_UNCONFIRMED {
            self.await_first_commit().await
        } else {
            Ok(())
        }
    }

    async fn await_first_commit(&mut self) -> Result<(), Ended> {
        let committed = first_commit(&mut self.unconfirmed).await;
        self.confirm_first(committed).await
    }

    async fn confirm_first(&mut self, committed: bool) -> Result<(), Ended> {
        match self.unconfirmed.pop_front() {
            Some((_, confirm)) if committed => self.write(&confirm).await,
            _ => Ok(()),
        }
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Ended> {
        let written = timeout(WRITE_TIMEOUT, self.stream.write_all(bytes)).await;
        written
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| format!("connection lost: {error}"))
    }

    fn warn(&self, message: std::fmt::Arguments<'_>) {
        self.board
            .log
            .lock()
            .warn(format_args!("{}, from {}: {message}", self.board.name, self.peer));
    }
}

/// Whether the oldest unconfirmed report was committed. Never resolves if there is none.
async fn first_commit(unconfirmed: &mut VecDeque<(Receipt, Vec<u8>)>) -> bool {
    match unconfirmed.front_mut() {
        Some((receipt, _)) => receipt.await.is_ok(),
        None => std::future::pending().await,
    }
}
