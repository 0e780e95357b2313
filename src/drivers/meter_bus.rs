//! A line of DL/T 645, DL/T 698.45 or CJ/T 188 meters, as one link uses it.

use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{Exchange, Line, Lines, LinkError, Pacing, Shape, Tap};
use metergate_core::protocol::exchange_time;
use metergate_core::protocol::scan::MAX_HEARD_BYTES;
use metergate_core::settings::Endpoint;
use metergate_core::terminal::Fault;
use metergate_text::Text;

/// The most that a meter may leave between two bytes.
const BYTE_GAP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// Wake-up bytes and the header, after which `BYTE_GAP` takes over.
    pub(super) start_of_reply: usize,
    /// For the meter that spoke last to turn its driver off.
    pub(super) shortest_silence: Duration,
}

pub(super) struct Bus {
    pub(super) line: Arc<Line>,
    pub(super) endpoint: Endpoint,
    pub(super) timeout: Duration,
    tap: Tap,
    timing: Timing,
}

impl Timing {
    /// Of a request and its reply, which have `bytes` together.
    pub(super) fn exchange_time(self, endpoint: &Endpoint, bytes: usize) -> Duration {
        exchange_time(endpoint, self.silence(endpoint), bytes)
    }

    fn silence(self, endpoint: &Endpoint) -> Duration {
        endpoint.wire_time(4).max(self.shortest_silence)
    }
}

impl Bus {
    pub(super) fn new(
        link: &str,
        endpoint: Endpoint,
        timeout: Duration,
        (lines, tap): (&Lines, Tap),
        timing: Timing,
    ) -> Self {
        Self { line: lines.get(link, &endpoint, timeout), endpoint, timeout, tap, timing }
    }

    pub(super) fn exchange_of<'a>(
        &'a self,
        station: u64,
        shape: Shape,
        request: &'a [u8],
    ) -> Exchange<'a> {
        Exchange {
            endpoint: &self.endpoint,
            pacing: Pacing::default(),
            tap: &self.tap,
            station,
            station_is_live: false,
            request,
            is_numbered: false,
            shape,
            reply_length: self.timing.start_of_reply,
            silence: self.timing.silence(&self.endpoint),
            timeout: self.timeout,
            byte_gap: BYTE_GAP,
        }
    }

    /// For a scan: all that comes, until it `is_whole` or the time is up.
    pub(super) async fn listen(
        &self,
        exchange: Exchange<'_>,
        is_whole: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<u8>, Text> {
        let mut heard = Vec::<u8>::new();
        let listen = |received: &[u8]| {
            heard.extend(received);
            (is_whole(&heard[..]) || heard.len() > MAX_HEARD_BYTES).then_some(())
        };
        let outcome = self.line.exchange(exchange, listen).await;
        match outcome {
            Ok(()) | Err(LinkError::Timeout) => Ok(heard),
            Err(error) => Err(Text::of(&error)),
        }
    }

    pub(super) fn fault(&self, error: LinkError) -> Fault {
        Fault::of_line(error, self.timeout)
    }
}
