//! Asks a meter for one identifier, and learns how it wants to be asked.

use metergate_cjt188::{DataId, Frame, Station};
use metergate_core::terminal::Fault;
use metergate_text::text;

use super::Numbering;

/// The way to a meter: its bus, or a concentrator.
pub(in crate::drivers) trait Wire: Send {
    /// Gives the frame that answers a read. `is_live` says that the meter answered last time.
    fn exchange(
        &mut self,
        read: (Station, DataId),
        numbering: &mut Numbering,
        is_live: bool,
    ) -> impl Future<Output = Result<Frame, Fault>> + Send;
}

pub(crate) struct MeterState {
    /// With the order that was last answered.
    pub(super) station: Station,
    has_fixed_order: bool,
    pub(super) numbering: Numbering,
    /// It gave its readings when it was last asked for them.
    is_live: bool,
    /// Polls in a row that were sent, and not answered.
    pub(super) silences: u32,
    /// Its latest readings were not all understood.
    pub(super) is_in_doubt: bool,
}

impl MeterState {
    pub(super) fn new(station: Station, has_fixed_order: bool, numbering: Numbering) -> Self {
        Self {
            station,
            has_fixed_order,
            numbering,
            is_live: false,
            silences: 0,
            is_in_doubt: false,
        }
    }

    /// The reply to 901F. A meter meets the wrong byte order with silence or with a refusal.
    pub(super) async fn current(&mut self, wire: &mut impl Wire) -> Result<Frame, Fault> {
        let mut reply = self.ask(wire, DataId::CURRENT).await;
        if let Err(first @ (Fault::Timeout(_) | Fault::Denied(_))) = &reply
            && !(self.is_live || self.has_fixed_order)
        {
            let (first, usual) = (first.clone(), self.station.order);
            let other = Station { order: usual.other(), ..self.station };
            reply = self.ask_as(wire, other, DataId::CURRENT).await;
            self.station.order = if reply.is_ok() { other.order } else { usual };
            reply = reply.map_err(|second| if first.is_an_answer() { first } else { second });
        }
        self.is_live = reply.is_ok();
        reply
    }

    /// A refusal is a fault.
    pub(super) async fn ask(&mut self, wire: &mut impl Wire, id: DataId) -> Result<Frame, Fault> {
        self.ask_as(wire, self.station, id).await
    }

    async fn ask_as(
        &mut self,
        wire: &mut impl Wire,
        station: Station,
        id: DataId,
    ) -> Result<Frame, Fault> {
        let was_numbered = self.numbering.is_on();
        let mut reply = wire.exchange((station, id), &mut self.numbering, self.is_live).await;
        if reply.is_err() && was_numbered && !self.numbering.is_on() {
            reply = wire.exchange((station, id), &mut self.numbering, self.is_live).await;
        }
        reply.and_then(accepted)
    }
}

pub(super) fn accepted(reply: Frame) -> Result<Frame, Fault> {
    match reply.is_refusal() {
        true => Err(Fault::Denied(text!(
            "an error reply, which gives no reason",
            "异常应答，未说明原因"
        ))),
        false => Ok(reply),
    }
}
