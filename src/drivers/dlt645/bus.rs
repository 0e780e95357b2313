//! The wire to meters on a line of the gateway's own.

use std::time::Duration;

use metergate_core::link::{Dialogue, Exchange, LinkError, Marker, SendPermit, Shape, SpentPermit};
use metergate_core::terminal::Fault;
use metergate_dlt645::{Address, Change, DataId, Frame, Message, Read, ReplyScanner};
use metergate_text::Text;

use super::ChangeWire;
use super::meter_reader::Wire;
use super::plan::id;
use crate::drivers::meter_bus::{Bus, Timing};

pub(super) const TIMING: Timing =
    Timing { start_of_reply: 14, shortest_silence: Duration::from_millis(5) };
/// In 2007 and in 1997: what nearly every meter has. Three are energies, and the last is the date.
const MARKERS: [(u32, u32); 4] =
    [(0x0000_0000, 0x9020), (0x0002_0000, 0x9011), (0x0001_0000, 0x9010), (0x0400_0101, 0xC010)];

/// `bytes` are those of `request`.
pub(super) fn exchange_of<'a>(bus: &'a Bus, request: &Frame, bytes: &'a [u8]) -> Exchange<'a> {
    bus.exchange_of(station(request.address), shape(request), bytes)
}

impl Wire for &Bus {
    async fn exchange(&mut self, request: &Read, is_live: bool) -> Result<Frame, Fault> {
        let mut dialogue = MeterDialogue { bus: self, address: request.address, is_live };
        self.line.read(&mut dialogue, request).await.map_err(|error| self.fault(error))
    }
}

impl ChangeWire for &Bus {
    async fn change(
        &mut self,
        change: &Change,
        permit: SendPermit,
    ) -> Result<(Frame, SpentPermit), Fault> {
        // A read always comes first, and leaves nothing older outstanding if it is answered.
        if self.line.owes_a_reply(station(change.address), change.control) {
            return Err(Fault::Unreachable(Text::of(LinkError::OutOfStep)));
        }
        let (bytes, mut scanner) = (change.encode(), ReplyScanner::for_change(change));
        let exchange = Exchange { station_is_live: true, ..exchange_of(self, change, &bytes) };
        self.line
            .change(exchange, permit, |bytes| scanner.push(bytes))
            .await
            .map_err(|error| self.fault(error))
    }

    fn latency(&self) -> Duration {
        self.timeout
    }
}

pub(super) struct MeterDialogue<'a> {
    pub(super) bus: &'a Bus,
    pub(super) address: Address,
    pub(super) is_live: bool,
}

impl Dialogue for MeterDialogue<'_> {
    type Request = Read;
    type Reply = Frame;

    fn station(&self) -> u64 {
        station(self.address)
    }

    fn timeout(&self) -> Duration {
        self.bus.timeout
    }

    fn shape(request: &Read) -> Shape {
        shape(request)
    }

    fn frames(request: &Read, reply: &Frame) -> [impl AsRef<[u8]>; 2] {
        [request.encode(), reply.encode()]
    }

    fn is_refusal(reply: &Frame) -> bool {
        matches!(reply.message(), Message::Refusal(_))
    }

    fn markers(&self, request: &Read) -> Vec<Marker<Read>> {
        let Message::Request { id: DataId { edition, .. }, .. } = request.message() else {
            return Vec::new();
        };
        let read = |(of_2007, of_1997)| Read::new(self.address, id(edition, of_2007, of_1997), 0);
        let others = MARKERS.into_iter().map(read).filter(|marker| marker != request);
        others.map(|request| Marker { request, has_own_function: false }).collect()
    }

    async fn exchange(&mut self, request: &Read, may_be_ignored: bool) -> Result<Frame, LinkError> {
        let (bytes, mut scanner) = (request.encode(), ReplyScanner::new(request));
        let exchange = Exchange {
            station_is_live: self.is_live && !may_be_ignored,
            ..exchange_of(self.bus, request, &bytes)
        };
        self.bus.line.exchange(exchange, |bytes| scanner.push(bytes)).await
    }
}

fn shape(request: &Frame) -> Shape {
    Shape { function: request.control, subject: number(&request.data) }
}

pub(super) fn station(address: Address) -> u64 {
    number(&address.0)
}

/// The leading 1 keeps a meter apart from the Modbus units on the same line.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(1, |number, byte| number << 8 | u64::from(*byte))
}
