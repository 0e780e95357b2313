//! The wire to meters on a line of the gateway's own.

use std::time::Duration;

use metergate_cjt188::{Address, Change, DataId, Frame, Read, Station};
use metergate_core::link::{Dialogue, Exchange, LinkError, Marker, SendPermit, Shape};
use metergate_core::protocol::PollCost;
use metergate_core::settings::Endpoint;
use metergate_core::terminal::Fault;
use metergate_telemetry::ValveOrder;
use metergate_text::Text;

use super::{MeterConfig, Numbering, Wire};
use crate::drivers::meter_bus::{Bus, Timing};

pub(super) const TIMING: Timing = Timing {
    // With the most wake-up bytes that were seen.
    start_of_reply: 24,
    // An M-Bus converter needs longer to turn round than an RS-485 driver.
    shortest_silence: Duration::from_millis(30),
};

/// `bytes` are those of `request`.
pub(super) fn exchange_of<'a>(bus: &'a Bus, request: &Frame, bytes: &'a [u8]) -> Exchange<'a> {
    bus.exchange_of(station(request.address), shape(request), bytes)
}

/// Sends it once, and gives the meter's reply.
pub(super) async fn send_to_valve(
    bus: &Bus,
    (to, order): (Station, ValveOrder),
    numbering: &mut Numbering,
    permit: SendPermit,
) -> Result<Frame, Fault> {
    let change = Change::valve(to, order, numbering.take());
    // A read always comes first, and leaves nothing older outstanding if it is answered.
    if bus.line.owes_a_reply(station(to.address), change.control) {
        return Err(Fault::Unreachable(Text::of(LinkError::OutOfStep)));
    }
    let (bytes, mut scanner) = (change.bytes(), numbering.scanner(&change));
    let exchange = Exchange { station_is_live: true, ..exchange_of(bus, &change, &bytes) };
    let reply = bus.line.change(exchange, permit, |bytes| scanner.push(bytes)).await;
    reply.map(|it| it.0).map_err(|error| bus.fault(error))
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
        reply.map_err(|error| self.fault(error))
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
            ..exchange_of(self.bus, &request, &bytes)
        };
        let reply = self.bus.line.exchange(exchange, |bytes| scanner.push(bytes)).await;
        self.numbering.learn(&scanner, reply.is_ok());
        reply
    }
}

/// A poll is one read.
pub(super) fn poll_cost(line: &Endpoint, meter: &MeterConfig) -> PollCost {
    let request = Read::new(meter.station, DataId::CURRENT, 0).bytes().len();
    // The reply is the request's frame, with the values added.
    let values = if meter.meter_type.counts_energy() { 43 } else { 19 };
    PollCost { interval: meter.interval, time: TIMING.exchange_time(line, 2 * request + values) }
}

/// A reply fits its request in either byte order.
fn shape(request: &Frame) -> Shape {
    Shape { function: request.control, subject: request.subject().map_or(0, |it| it.id.0.into()) }
}

/// The top byte keeps a meter apart from those of other protocols on the same line.
pub(super) fn station(address: Address) -> u64 {
    address.0.iter().fold(0xBC, |number, byte| number << 8 | u64::from(*byte))
}
