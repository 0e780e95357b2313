//! How long a poll keeps the bus, with a meter that has blocks and the usual number of tariffs.

use metergate_core::protocol::PollCost;
use metergate_core::settings::Endpoint;
use metergate_dlt645::{Edition, Layout};

use super::bus::TIMING;
use super::config::Dlt645Meter;
use super::plan::{self, USUAL_TARIFFS};

/// Of a request, or of a reply without its values. Four of them wake the other side.
const FRAME_BYTES: usize = 16;

pub(super) fn poll_cost(line: &Endpoint, meter: &Dlt645Meter) -> PollCost {
    let (edition, polling) = (meter.edition.unwrap_or(Edition::Y2007), &meter.polling);
    let identifier_bytes = if edition == Edition::Y2007 { 4 } else { 2 };
    let replies = polling.names().flat_map(|name| match polling.point(name) {
        Some(point) => vec![point.layout.format.length()],
        None => value_bytes(name, edition),
    });
    let time = |bytes| TIMING.exchange_time(line, 2 * (FRAME_BYTES + identifier_bytes) + bytes);
    PollCost { interval: polling.interval, time: replies.map(time).sum() }
}

/// Of each reply that an item takes.
fn value_bytes(item: &str, edition: Edition) -> Vec<usize> {
    let length = |id| Layout::of(id).map_or(0, |layout| layout.format.length());
    match (item, plan::point(item, edition)) {
        // The date, the time, and the date again.
        ("clock", _) => vec![4, 3, 4],
        // A status word, and the zones and the periods with their counts.
        ("tariff", _) => vec![2, 1, 6, 1, 24],
        ("relay", _) => vec![2],
        (_, Some(id)) => vec![length(id)],
        (_, None) => {
            let groups = plan::groups(item, edition).iter();
            groups.map(|it| it.singles(edition, USUAL_TARIFFS).map(length).sum()).collect()
        }
    }
}
