//! One unit's exchanges on a line: any link but a TCP connection whose transaction ids hold.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{Dialogue, Exchange, Line, LinkError, Marker, Shape};
use metergate_core::settings::Endpoint;
use metergate_modbus::{Query, ReadShape, ReplyScanner, markers};
use metergate_text::text;
use parking_lot::Mutex;

use super::call::{Call, TRANSACTION_STEP, is_exception};

/// "Acknowledge", and a gateway's two words for a silent unit. The real reply may yet follow.
const PROVISIONAL_EXCEPTIONS: [u8; 3] = [0x05, 0x0A, 0x0B];
/// The station of all units, where no reply says which it is from.
const ANY_UNIT: u64 = 256;

pub(super) struct SharedLine {
    pub(super) line: Arc<Line>,
    has_anonymous_replies: bool,
    /// Whether the line has echoed a read, although `echo` says that it does not.
    echo_seen: Mutex<Option<bool>>,
    /// Of every unit, if their replies are anonymous.
    usual_reads: Mutex<BTreeSet<ReadShape>>,
    /// Keeps such units from coming between another's marker and its read.
    turn: tokio::sync::Mutex<()>,
}

impl SharedLine {
    pub(super) fn new(line: Arc<Line>, has_anonymous_replies: bool) -> Self {
        let (echo_seen, usual_reads, turn) = Default::default();
        Self { line, has_anonymous_replies, echo_seen, usual_reads, turn }
    }

    pub(super) fn note_usual_reads(&self, reads: &[ReadShape]) {
        self.usual_reads.lock().extend(reads.iter().filter(|_| self.has_anonymous_replies));
    }

    /// Whether an echo, or the reply to an earlier request, could be taken for this write's.
    pub(super) fn could_misread(&self, echo: bool, unit: u8, function: u8, address: u16) -> bool {
        (!echo && self.echo_seen.lock().is_none())
            || !self.line.is_clear_for_change(self.station(unit), write_shape(function, address))
    }

    /// Gives the reply's PDU. A write is sent once.
    pub(super) async fn ask(
        &self,
        call: &mut Call<'_>,
        query: &Query,
    ) -> Result<Vec<u8>, LinkError> {
        let turn = async { Ok(self.turn.lock().await) };
        let _turn =
            if self.has_anonymous_replies { Some(call.sending.prepare(turn).await?) } else { None };
        let (is_published, timeout) = (call.usual_reads.is_some(), call.channel.timeout);
        let (line, station) = (&self.line, self.station(query.unit));
        let mut dialogue = UnitDialogue { shared: self, call, station };
        let reply = match query.read_shape() {
            Some(_) if is_published => line.read(&mut dialogue, query).await?,
            _ => match line.ask_once(&mut dialogue, query).await? {
                (_, false) if is_published => return Err(LinkError::OutOfStep),
                (reply, _) => reply,
            },
        };
        if is_exception(&reply.pdu, &PROVISIONAL_EXCEPTIONS) {
            line.expect_late_reply(station, UnitDialogue::shape(query), timeout);
        }
        Ok(reply.pdu)
    }

    fn station(&self, unit: u8) -> u64 {
        if self.has_anonymous_replies { ANY_UNIT } else { unit.into() }
    }
}

struct UnitDialogue<'a, 'b> {
    shared: &'a SharedLine,
    call: &'a mut Call<'b>,
    station: u64,
}

struct Reply {
    pdu: Vec<u8>,
    /// With 0 for the transaction and the unit, which a bridge may write anew on a double.
    frame: Vec<u8>,
}

fn write_shape(function: u8, address: u16) -> Shape {
    Shape { function, subject: address.into() }
}

impl Dialogue for UnitDialogue<'_, '_> {
    type Request = Query;
    type Reply = Reply;

    fn station(&self) -> u64 {
        self.station
    }

    fn timeout(&self) -> Duration {
        self.call.channel.timeout
    }

    fn is_numbered(&self) -> bool {
        self.call.channel.transport.dialect.is_numbered()
    }

    fn shape(query: &Query) -> Shape {
        match query.read_shape() {
            Some((function, bytes)) => Shape { function, subject: bytes.into() },
            None => write_shape(query.function, query.address),
        }
    }

    fn frames(query: &Query, reply: &Reply) -> [impl AsRef<[u8]>; 2] {
        [[vec![query.unit], query.pdu()].concat(), reply.frame.clone()]
    }

    fn is_refusal(reply: &Reply) -> bool {
        matches!(reply.pdu[..], [0x80..=0xFF, _])
    }

    fn markers(&self, query: &Query) -> Vec<Marker<Query>> {
        let mut usual = Vec::from(self.call.usual_reads.unwrap_or_default());
        usual.extend(self.shared.usual_reads.lock().iter());
        let reads = markers(query, &usual).into_iter();
        reads
            .map(|it| Marker { request: it.query, has_own_function: it.has_own_function })
            .collect()
    }

    async fn exchange(&mut self, query: &Query, may_be_ignored: bool) -> Result<Reply, LinkError> {
        let (SharedLine { line, echo_seen, .. }, call) = (self.shared, &mut *self.call);
        let (channel, is_read) = (call.channel, query.read_shape().is_some());
        let transport = &channel.transport;
        let echo = transport.echo || (!is_read && *echo_seen.lock() == Some(true));
        let transaction = line.next_number().wrapping_mul(TRANSACTION_STEP);
        let mut scanner = ReplyScanner::new(query, transport.dialect, transaction, echo)
            .ok_or_else(|| LinkError::Unusable(text!("unsupported request", "不支持的请求")))?;
        let request = scanner.request().to_vec();
        let exchange = Exchange {
            endpoint: &transport.endpoint,
            pacing: transport.pacing,
            tap: &channel.tap,
            station: self.station,
            station_is_live: call.is_live && !may_be_ignored,
            request: &request,
            is_numbered: transport.dialect.is_numbered(),
            shape: Self::shape(query),
            reply_length: scanner.reply_length(),
            silence: transport.silence(),
            timeout: channel.timeout,
            byte_gap: Duration::ZERO,
        };
        let scan = |bytes: &[u8]| match &transport.endpoint {
            Endpoint::Datagrams(_) => scanner.push_datagram(bytes),
            Endpoint::Dtu(dtu) => scanner.push_among(bytes, [&dtu.registration, &dtu.heartbeat]),
            Endpoint::Serial(_) | Endpoint::Socket(_) => scanner.push(bytes),
        };
        let pdu = match call.sending.permit.take() {
            None => line.exchange(exchange, scan).await,
            Some(permit) => line.change(exchange, permit, scan).await.map(|(pdu, spent)| {
                call.sending.spent = Some(spent);
                pdu
            }),
        };
        call.counts.add(line.take_counts(self.station));
        call.note_bytes(&scanner);
        // A garbled exchange may have garbled the echo, so it proves nothing by showing none.
        let was_clean = match &pdu {
            Ok(_) => true,
            Err(error) => matches!(error, LinkError::Timeout) && call.diagnosis.is_none(),
        };
        if is_read && (was_clean || scanner.saw_undeclared_echo()) {
            let mut echo_seen = echo_seen.lock();
            *echo_seen = Some(scanner.saw_undeclared_echo() || *echo_seen == Some(true));
        }
        pdu.map(|pdu| Reply { frame: transport.dialect.framing.seal(0, 0, &pdu), pdu })
    }
}
