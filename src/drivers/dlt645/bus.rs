//! The wire to meters on a line of the gateway's own.

use std::sync::Arc;
use std::time::Duration;

use metergate_dlt645::{Address, Frame, ReplyScanner};

use super::visit::Wire;
use crate::config::Endpoint;
use crate::link::{Exchange, Line, LinkError, Tap};
use crate::site::Site;
use crate::terminal::Fault;

/// The most that a meter may leave between two bytes.
const BYTE_GAP: Duration = Duration::from_millis(500);
/// Wake-up bytes and the header, after which `BYTE_GAP` takes over.
const START_OF_REPLY: usize = 14;
/// For the meter that spoke last to turn its driver off.
const SHORTEST_SILENCE: Duration = Duration::from_millis(5);

pub(super) struct Bus {
    pub(super) line: Arc<Line>,
    pub(super) endpoint: Endpoint,
    pub(super) timeout: Duration,
    pub(super) tap: Tap,
}

impl Bus {
    pub(super) async fn broadcast_time(&self, site: &Site) -> Result<(), Fault> {
        let build = || Some(Frame::broadcast_time(site.time_to_set()?)?.encode());
        let exchange = self.exchange_with(Address::BROADCAST, &[], false);
        self.line.broadcast(exchange, build).await.map_err(|error| self.fault(error))
    }

    pub(super) fn exchange_with<'a>(
        &'a self,
        address: Address,
        request: &'a [u8],
        is_live: bool,
    ) -> Exchange<'a> {
        Exchange {
            endpoint: &self.endpoint,
            tap: &self.tap,
            // The leading 1 keeps it apart from the Modbus units on the same line.
            station: address.0.iter().fold(1, |station, byte| station << 8 | u64::from(*byte)),
            station_is_live: is_live,
            request,
            reply_length: START_OF_REPLY,
            silence: self.endpoint.wire_time(4).max(SHORTEST_SILENCE),
            timeout: self.timeout,
            byte_gap: BYTE_GAP,
        }
    }

    fn fault(&self, error: LinkError) -> Fault {
        match error {
            LinkError::Timeout => Fault::Timeout(self.timeout),
            LinkError::Broken(cause) => Fault::LinkLost(cause),
            LinkError::Unusable(cause) => Fault::LinkDown(cause),
        }
    }
}

impl Wire for &Bus {
    async fn exchange(&mut self, request: &Frame, is_live: bool) -> Result<Frame, Fault> {
        let (bytes, mut scanner) = (request.encode(), ReplyScanner::new(request));
        let exchange = self.exchange_with(request.address, &bytes, is_live);
        let reply = self.line.exchange(exchange, |bytes| scanner.push(bytes)).await;
        reply.map_err(|error| self.fault(error))
    }
}
