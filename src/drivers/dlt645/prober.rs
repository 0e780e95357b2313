//! Single reads for `scan` and `doctor`, which take their turns among the polls.

use metergate_core::protocol::scan::{Heard, Miss};
use metergate_dlt645::{Address, Edition, Frame, Read};

use super::bus::exchange_of;
use crate::drivers::meter_bus::Bus;

/// Everything that came in reply to one call.
pub(super) struct WildcardReplies {
    pub(super) meters: Vec<Address>,
    /// As when several answer at once.
    pub(super) is_garbled: bool,
}

/// Asks for the total energy. After a call with wildcards, it hears every meter out.
pub(super) async fn call(
    bus: &Bus,
    address: Address,
    edition: Edition,
) -> Result<WildcardReplies, Miss> {
    let energy = if edition == Edition::Y2007 { "00010000" } else { "9010" };
    let request = Read::new(address, energy.parse().expect("it is an identifier"), 0);
    let bytes = request.encode();
    let is_whole =
        |heard: &[u8]| !address.has_wildcard() && !replies(heard, &request).meters.is_empty();
    let heard =
        bus.listen(exchange_of(bus, &request, &bytes), is_whole).await.map_err(Miss::LinkDown)?;
    Ok(replies(&heard, &request))
}

fn replies(bytes: &[u8], request: &Frame) -> WildcardReplies {
    let is_a_meters = |frame: &Frame| frame.answers(request) && !frame.address.has_wildcard();
    let Heard { replies, is_garbled } =
        Heard::sift(bytes, |it| Frame::decode(it).ok(), is_a_meters);
    WildcardReplies { meters: replies.iter().map(|it| it.address).collect(), is_garbled }
}
