//! The wire to a DL/T 645 meter through its terminal: AFN 10 F1.

use std::collections::HashMap;
use std::time::Duration;

use metergate_core::terminal::{Fault, PointValues};
use metergate_dlt376::{MeterPort, Query};
use metergate_dlt645::{Frame, Read, ReplyScanner};

use super::config::Meter;
use super::requester::Requester;
use crate::drivers::dlt645::{MeterState, Wire};

/// A terminal tries a silent meter this often before it answers.
const TRIES: u32 = 3;

/// By measuring point.
#[derive(Default)]
pub(super) struct Forwarding(HashMap<u16, MeterState>);

struct Forward<'a> {
    requester: &'a mut Requester,
    to: MeterPort,
}

impl Forwarding {
    /// `None` unless the archive says where the meter is, and that it speaks DL/T 645.
    pub(super) async fn read(
        &mut self,
        requester: &mut Requester,
        meter: &Meter,
        name: &str,
        is_poll: bool,
    ) -> Option<Result<PointValues, Fault>> {
        let (to, address, edition) = requester.channel.archive.route(meter.pn)?;
        let new = || MeterState::new(address, Some(edition));
        let known = self.0.entry(meter.pn).or_insert_with(new);
        if known.address != address {
            *known = new();
        }
        Some(known.reader(Forward { requester, to }, is_poll).read(name, &meter.polling).await)
    }
}

impl Wire for Forward<'_> {
    async fn exchange(&mut self, request: &Read, _: bool) -> Result<Frame, Fault> {
        let options = self.requester.channel.options;
        let wait = Duration::from_secs(options.forward_seconds.into());
        let query = Query::forward(self.to, options.forward_seconds, request);
        let answer = self.requester.ask_within(&query, TRIES * wait + options.timeout).await;
        let units = answer.frames.iter().flat_map(|frame| frame.units().units);
        let mut scanner = ReplyScanner::new(request);
        let reply =
            units.filter_map(|unit| unit.forwarded()).find_map(|bytes| scanner.push(&bytes));
        // A denial, nothing, or the wrong bytes: each is how terminals say that the meter was silent.
        reply.ok_or(
            answer.fault.filter(|fault| !fault.is_an_answer()).unwrap_or(Fault::Timeout(wait)),
        )
    }
}
