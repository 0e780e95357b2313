//! How long a poll keeps the bus, with a meter that answers a list of objects in one plain frame.

use metergate_core::protocol::PollCost;
use metergate_core::settings::Endpoint;
use metergate_dlt698::objects::{self, Object};

use super::bus::TIMING;
use crate::drivers::dlt698::config::Meter;
use crate::drivers::dlt698::items::oads;

/// Of a request and its reply without their objects, wake-up bytes included.
const FRAMES_BYTES: usize = 53;
/// An object is named in the request, and again in the reply before its result.
const NAMING_BYTES: usize = 9;
/// Of the clock, the meter's number or a status word.
const OTHER_VALUE_BYTES: usize = 8;

/// Each item is one read.
pub(in crate::drivers::dlt698) fn poll_cost(line: &Endpoint, meter: &Meter) -> PollCost {
    let time = |item: &&str| {
        let value = |oad| objects::of_oad(oad).map_or(OTHER_VALUE_BYTES, Object::usual_bytes);
        let objects: usize = oads(item).into_iter().map(|oad| NAMING_BYTES + value(oad)).sum();
        TIMING.exchange_time(line, FRAMES_BYTES + objects.max(NAMING_BYTES))
    };
    PollCost { interval: meter.interval, time: meter.items.iter().map(time).sum() }
}
