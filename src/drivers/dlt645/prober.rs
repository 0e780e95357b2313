//! Single reads for `scan` and `doctor`, which take their turns among the polls.

use std::time::Duration;

use metergate_core::link::{Lines, LinkError, Tap};
use metergate_core::protocol::scan::{Heard, MAX_HEARD_BYTES, Miss};
use metergate_core::settings::Endpoint;
use metergate_dlt645::{Address, Edition, Frame, Read};
use metergate_text::Text;

use super::bus::Bus;

pub(crate) struct Dlt645Prober(Bus);

/// Everything that came in reply to one call.
#[derive(Default)]
pub(crate) struct WildcardReplies {
    pub(crate) meters: Vec<Address>,
    /// As when several answer at once.
    pub(crate) is_garbled: bool,
}

impl Dlt645Prober {
    pub(crate) fn new(
        link: &str,
        endpoint: Endpoint,
        timeout: Duration,
        (lines, tap): (&Lines, Tap),
    ) -> Self {
        Self(Bus { line: lines.get(link, &endpoint, timeout), endpoint, timeout, tap })
    }

    /// Asks for the total energy. After a call with wildcards, it hears every meter out.
    pub(crate) async fn call(
        &self,
        address: Address,
        edition: Edition,
    ) -> Result<WildcardReplies, Miss> {
        let energy = if edition == Edition::Y2007 { "00010000" } else { "9010" };
        let request = Read::new(address, energy.parse().expect("it is an identifier"), 0);
        let (bytes, mut heard) = (request.encode(), Vec::new());
        let listen = |received: &[u8]| {
            heard.extend(received);
            let is_whole = !address.has_wildcard() && !replies(&heard, &request).meters.is_empty();
            (is_whole || heard.len() > MAX_HEARD_BYTES).then_some(())
        };
        match self.0.line.exchange(self.0.exchange_of(&request, &bytes), listen).await {
            Ok(()) | Err(LinkError::Timeout) => Ok(replies(&heard, &request)),
            Err(error) => Err(Miss::LinkDown(Text::of(&error))),
        }
    }
}

fn replies(bytes: &[u8], request: &Frame) -> WildcardReplies {
    let is_a_meters = |frame: &Frame| frame.answers(request) && !frame.address.has_wildcard();
    let Heard { replies, is_garbled } =
        Heard::sift(bytes, |it| Frame::decode(it).ok(), is_a_meters);
    WildcardReplies { meters: replies.iter().map(|it| it.address).collect(), is_garbled }
}
