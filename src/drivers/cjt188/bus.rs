//! The wire to meters on a line of the gateway's own.

use std::sync::Arc;
use std::time::Duration;

use metergate_cjt188::{Address, Change, DataId, Frame, Read, Station};
use metergate_core::link::{
    Dialogue, Exchange, Line, Lines, LinkError, Marker, Pacing, SendPermit, Shape, Tap,
};
use metergate_core::protocol::{PollCost, exchange_time};
use metergate_core::settings::Endpoint;
use metergate_core::terminal::Fault;
use metergate_telemetry::ValveOrder;
use metergate_text::Text;

use super::{MeterConfig, Numbering, Wire};

const BYTE_GAP: Duration = Duration::from_millis(500);
/// The most wake-up bytes that were seen and the header, after which `BYTE_GAP` takes over.
const START_OF_REPLY: usize = 24;
/// An M-Bus converter needs longer to turn round than an RS-485 driver.
const SHORTEST_SILENCE: Duration = Duration::from_millis(30);

pub(super) struct Bus {
    pub(super) line: Arc<Line>,
    endpoint: Endpoint,
    pub(super) timeout: Duration,
    tap: Tap,
}

impl Bus {
    pub(super) fn new(
        link: &str,
        endpoint: Endpoint,
        timeout: Duration,
        (lines, tap): (&Lines, Tap),
    ) -> Self {
        Self { line: lines.get(link, &endpoint, timeout), endpoint, timeout, tap }
    }

    /// `bytes` are those of `request`.
    pub(super) fn exchange_of<'a>(&'a self, request: &Frame, bytes: &'a [u8]) -> Exchange<'a> {
        Exchange {
            endpoint: &self.endpoint,
            pacing: Pacing::default(),
            tap: &self.tap,
            station: station(request.address),
            station_is_live: false,
            request: bytes,
            is_numbered: false,
            shape: shape(request),
            reply_length: START_OF_REPLY,
            silence: silence(&self.endpoint),
            timeout: self.timeout,
            byte_gap: BYTE_GAP,
        }
    }

    /// Sends it once, and gives the meter's reply.
    pub(super) async fn move_valve(
        &self,
        (to, order): (Station, ValveOrder),
        numbering: &mut Numbering,
        permit: SendPermit,
    ) -> Result<Frame, Fault> {
        let change = Change::valve(to, order, numbering.take());
        // A read always comes first, and leaves nothing older outstanding if it is answered.
        if self.line.owes_a_reply(station(to.address), change.control) {
            return Err(Fault::Unreachable(Text::of(LinkError::OutOfStep)));
        }
        let (bytes, mut scanner) = (change.bytes(), numbering.scanner(&change));
        let exchange = Exchange { station_is_live: true, ..self.exchange_of(&change, &bytes) };
        let reply = self.line.change(exchange, permit, |bytes| scanner.push(bytes)).await;
        reply.map(|it| it.0).map_err(|error| Fault::of_line(error, self.timeout))
    }
}

impl Wire for &Bus {
    async fn exchange(
        &mut self,
        (to, id): (Station, DataId),
        numbering: &mut Numbering,
        is_live: bool,
    ) -> Result<Frame, Fault> {
        let mut dialogue = MeterDialogue { bus: self, to, numbering, is_live };
        let reply = self.line.read(&mut dialogue, &Read::new(to, id, 0)).await;
        reply.map_err(|error| Fault::of_line(error, self.timeout))
    }
}

/// Its requests get their SER as they are sent.
pub(super) struct MeterDialogue<'a> {
    pub(super) bus: &'a Bus,
    pub(super) to: Station,
    pub(super) numbering: &'a mut Numbering,
    pub(super) is_live: bool,
}

impl Dialogue for MeterDialogue<'_> {
    type Request = Read;
    type Reply = Frame;

    fn station(&self) -> u64 {
        station(self.to.address)
    }

    fn timeout(&self) -> Duration {
        self.bus.timeout
    }

    fn is_numbered(&self) -> bool {
        self.numbering.is_on()
    }

    fn shape(request: &Read) -> Shape {
        shape(request)
    }

    fn frames(request: &Read, reply: &Frame) -> [impl AsRef<[u8]>; 2] {
        [request.encode(0), reply.encode(0)]
    }

    fn is_refusal(reply: &Frame) -> bool {
        reply.is_refusal()
    }

    fn markers(&self, request: &Read) -> Vec<Marker<Read>> {
        let months = [1, 2].into_iter().filter_map(DataId::settlement);
        let marker = |id| Marker {
            request: Read::new(self.to, id, 0),
            has_own_function: id == DataId::ADDRESS,
        };
        let all = [DataId::ADDRESS].into_iter().chain(months).chain([DataId::CURRENT]).map(marker);
        all.filter(|marker| marker.request != *request).collect()
    }

    async fn exchange(&mut self, request: &Read, may_be_ignored: bool) -> Result<Frame, LinkError> {
        let request = request.with_serial(self.numbering.take());
        let (bytes, mut scanner) = (request.bytes(), self.numbering.scanner(&request));
        let exchange = Exchange {
            station_is_live: self.is_live && !may_be_ignored,
            is_numbered: self.numbering.is_on(),
            ..self.bus.exchange_of(&request, &bytes)
        };
        let reply = self.bus.line.exchange(exchange, |bytes| scanner.push(bytes)).await;
        self.numbering.learn(&scanner, reply.is_ok());
        reply
    }
}

fn silence(endpoint: &Endpoint) -> Duration {
    endpoint.wire_time(4).max(SHORTEST_SILENCE)
}

/// A poll is one read.
pub(super) fn poll_cost(line: &Endpoint, meter: &MeterConfig) -> PollCost {
    let request = Read::new(meter.station, DataId::CURRENT, 0).bytes().len();
    // The reply is the request's frame, with the values added.
    let values = if meter.meter_type.counts_energy() { 43 } else { 19 };
    PollCost {
        interval: meter.interval,
        time: exchange_time(line, silence(line), 2 * request + values),
    }
}

/// A reply fits its request in either byte order.
fn shape(request: &Frame) -> Shape {
    Shape { function: request.control, subject: request.subject().map_or(0, |it| it.id.0.into()) }
}

/// The top byte keeps a meter apart from those of other protocols on the same line.
pub(super) fn station(address: Address) -> u64 {
    address.0.iter().fold(0xBC, |number, byte| number << 8 | u64::from(*byte))
}
