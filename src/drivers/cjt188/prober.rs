//! Single reads for `scan` and `doctor`, which take their turns among the polls.

use metergate_cjt188::{Address, DataId, Frame, Read, Station};
use metergate_core::protocol::scan::{Heard, Miss};

use super::bus::exchange_of;
use crate::drivers::meter_bus::Bus;

/// Takes a reply with any SER. After a call to all, it hears every meter out.
pub(super) async fn call(bus: &Bus, to: Station, id: DataId) -> Result<Heard<Frame>, Miss> {
    let request = Read::new(to, id, 0);
    let sift = |heard: &[u8]| {
        Heard::sift(heard, |bytes| Frame::decode(bytes).ok(), |it| it.answers(&request))
    };
    let is_whole = |heard: &[u8]| to.address != Address::ANY && !sift(heard).replies.is_empty();
    let bytes = request.bytes();
    let mut exchange = exchange_of(bus, &request, &bytes);
    if to.address == Address::ANY {
        // A late reply names its meter as well as any, so the next call need not wait for it.
        let call = u32::from_le_bytes([to.type_code, request.data[0], request.data[1], 0]);
        exchange.station ^= u64::from(call);
    }
    let heard = bus.listen(exchange, is_whole).await.map_err(Miss::LinkDown)?;
    Ok(sift(&heard))
}
