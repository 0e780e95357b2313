//! One unit's exchanges on an RTU line.

use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{Dialogue, Exchange, Line, LinkError, Marker, Shape, Tap};
use metergate_core::settings::Endpoint;
use metergate_modbus::{ReadShape, ReplyScanner, markers, read_shape};
use metergate_text::{Text, text};
use parking_lot::Mutex;

use super::sending::Sending;

const EXCEPTION_FLAG: u8 = 0x80;
/// "Acknowledge", and a gateway's two words for a silent unit. The real reply may yet follow.
const PROVISIONAL_EXCEPTIONS: [u8; 3] = [0x05, 0x0A, 0x0B];

pub(super) struct Rtu {
    pub(super) line: Arc<Line>,
    pub(super) endpoint: Endpoint,
    pub(super) echo: bool,
    /// Whether the line has echoed a read, although `echo` says that it does not.
    pub(super) echo_seen: Mutex<Option<bool>>,
    pub(super) silence: Duration,
}

pub(super) struct UnitDialogue<'a> {
    pub(super) rtu: &'a Rtu,
    pub(super) tap: &'a Tap,
    pub(super) timeout: Duration,
    pub(super) sending: &'a mut Sending,
    pub(super) unit: u8,
    /// `None` if any reply that fits will do.
    pub(super) usual_reads: Option<&'a [ReadShape]>,
    pub(super) is_live: bool,
    /// What the bytes of the latest exchange say of a reply that did not come.
    pub(super) diagnosis: Option<Text>,
}

pub(super) fn write_shape(function: u8, address: u16) -> Shape {
    Shape { function, subject: address.into() }
}

impl UnitDialogue<'_> {
    /// A write is sent once.
    pub(super) async fn ask(&mut self, request: Vec<u8>) -> Result<Vec<u8>, LinkError> {
        let line = &self.rtu.line;
        let reply = match (self.usual_reads, read_shape(&request)) {
            (Some(_), Some(_)) => line.read(self, &request).await?,
            (usual, _) => match line.ask_once(self, &request).await? {
                (_, false) if usual.is_some() => return Err(LinkError::OutOfStep),
                (reply, _) => reply,
            },
        };
        if Self::is_refusal(&reply) && PROVISIONAL_EXCEPTIONS.contains(&reply[2]) {
            line.expect_late_reply(self.station(), Self::shape(&request), self.timeout);
        }
        Ok(reply)
    }
}

impl Dialogue for UnitDialogue<'_> {
    type Request = Vec<u8>;
    type Reply = Vec<u8>;

    fn station(&self) -> u64 {
        self.unit.into()
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn shape(request: &Vec<u8>) -> Shape {
        match read_shape(request) {
            Some((function, bytes)) => Shape { function, subject: bytes.into() },
            None => write_shape(request[1], u16::from_be_bytes([request[2], request[3]])),
        }
    }

    fn frames(request: &Vec<u8>, reply: &Vec<u8>) -> [impl AsRef<[u8]>; 2] {
        [request.clone(), reply.clone()]
    }

    fn is_refusal(reply: &Vec<u8>) -> bool {
        reply[1] & EXCEPTION_FLAG != 0
    }

    fn markers(&self, request: &Vec<u8>) -> Vec<Marker<Vec<u8>>> {
        let reads = markers(request, self.usual_reads.unwrap_or_default()).into_iter();
        reads
            .map(|it| Marker { request: it.frame, has_own_function: it.has_own_function })
            .collect()
    }

    async fn exchange(
        &mut self,
        request: &Vec<u8>,
        may_be_ignored: bool,
    ) -> Result<Vec<u8>, LinkError> {
        let (rtu, is_read) = (self.rtu, read_shape(request).is_some());
        let echo = rtu.echo || (!is_read && *rtu.echo_seen.lock() == Some(true));
        let mut scanner = ReplyScanner::new(request, echo)
            .ok_or_else(|| LinkError::Unusable(text!("unsupported request", "不支持的请求")))?;
        let exchange = Exchange {
            endpoint: &rtu.endpoint,
            tap: self.tap,
            station: self.station(),
            station_is_live: self.is_live && !may_be_ignored,
            request,
            shape: Self::shape(request),
            reply_length: scanner.reply_length(),
            silence: rtu.silence,
            timeout: self.timeout,
            byte_gap: Duration::ZERO,
        };
        let scan = |bytes: &[u8]| scanner.push(bytes).map(<[u8]>::to_vec);
        let reply = match self.sending.permit.take() {
            None => rtu.line.exchange(exchange, scan).await,
            Some(permit) => rtu.line.change(exchange, permit, scan).await.map(|(reply, spent)| {
                self.sending.spent = Some(spent);
                reply
            }),
        };
        self.diagnosis = scanner.diagnosis();
        // A garbled exchange may have garbled the echo, so it proves nothing by showing none.
        let was_clean = match &reply {
            Ok(_) => true,
            Err(error) => matches!(error, LinkError::Timeout) && self.diagnosis.is_none(),
        };
        if is_read && (was_clean || scanner.saw_undeclared_echo()) {
            let mut echo_seen = rtu.echo_seen.lock();
            *echo_seen = Some(scanner.saw_undeclared_echo() || *echo_seen == Some(true));
        }
        reply
    }
}
