//! Single reads for `scan` and `doctor`, which take their turns among the polls.

use metergate_cjt188::{Address, DataId, Frame, Read, Station};
use metergate_core::link::{Exchange, LinkError};
use metergate_core::protocol::scan::{Heard, MAX_HEARD_BYTES, Miss};
use metergate_text::Text;

use super::bus::{Bus, station};

impl Bus {
    /// Takes a reply with any SER. After a call to all, it hears every meter out.
    pub(super) async fn call(&self, to: Station, id: DataId) -> Result<Heard<Frame>, Miss> {
        let request = Read::new(to, id, 0);
        let sift = |heard: &[u8]| {
            Heard::sift(heard, |bytes| Frame::decode(bytes).ok(), |it| it.answers(&request))
        };
        let (bytes, mut heard) = (request.bytes(), Vec::new());
        let listen = |received: &[u8]| {
            heard.extend(received);
            let is_whole = to.address != Address::ANY && !sift(&heard).replies.is_empty();
            (is_whole || heard.len() > MAX_HEARD_BYTES).then_some(())
        };
        let mut exchange = self.exchange_of(&request, &bytes);
        if to.address == Address::ANY {
            // A late reply names its meter as well as any, so the next call need not wait for it.
            let call = u32::from_le_bytes([to.type_code, request.data[0], request.data[1], 0]);
            exchange = Exchange { station: station(to.address) ^ u64::from(call), ..exchange };
        }
        match self.line.exchange(exchange, listen).await {
            Ok(()) | Err(LinkError::Timeout) => Ok(sift(&heard)),
            Err(error) => Err(Miss::LinkDown(Text::of(&error))),
        }
    }
}
