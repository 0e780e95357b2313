//! The wire to a meter through its terminal: AFN 10 F1.

use std::collections::HashMap;
use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::link::{SendPermit, SpentPermit};
use metergate_core::terminal::Fault;
use metergate_dlt376::{MeterPort, Query};
use metergate_dlt645::{Change, Frame, Read, ReplyScanner};
use tokio::time::Instant;

use super::config::Meter;
use super::requester::{Answer, Requester};
use crate::drivers::dlt645::{ChangeWire, MeterReader, MeterState, Wire};

/// A terminal tries a silent meter this often before it answers.
const TRIES: u32 = 3;

/// By measuring point.
#[derive(Default)]
pub(super) struct Forwarding(HashMap<u16, MeterState>);

pub(super) struct Forward<'a> {
    requester: &'a mut Requester,
    to: MeterPort,
    /// What the terminal's clock showed, and when.
    clock: Option<(DateTime, Instant)>,
}

impl Forwarding {
    /// `None` unless the archive says where the meter is, and that it speaks DL/T 645. With the terminal's
    /// `clock`, a change is stamped so that the terminal drops it if it comes late.
    pub(super) fn reader<'a>(
        &'a mut self,
        requester: &'a mut Requester,
        meter: &Meter,
        is_poll: bool,
        clock: Option<DateTime>,
    ) -> Option<MeterReader<'a, Forward<'a>>> {
        let (to, address, edition) = requester.channel.archive.route(meter.pn)?;
        let new = || MeterState::new(address, Some(edition));
        let known = self.0.entry(meter.pn).or_insert_with(new);
        if known.address != address {
            *known = new();
        }
        Some(known.reader(
            Forward { requester, to, clock: clock.map(|it| (it, Instant::now())) },
            is_poll,
        ))
    }
}

impl<'a> Forward<'a> {
    pub(super) fn new(requester: &'a mut Requester, to: MeterPort) -> Self {
        Self { requester, to, clock: None }
    }

    /// `query` gets the port, and the seconds that the terminal is to wait.
    pub(super) async fn ask(&mut self, query: impl FnOnce(MeterPort, u8) -> Query) -> Answer {
        let query = query(self.to, self.requester.channel.options.forward_seconds);
        self.requester.ask_within(&query, self.patience()).await
    }

    fn wait(&self) -> Duration {
        Duration::from_secs(self.requester.channel.options.forward_seconds.into())
    }

    fn patience(&self) -> Duration {
        TRIES * self.wait() + self.requester.channel.options.timeout
    }

    /// A denial, nothing, or the wrong bytes: each is how terminals say that the meter was silent.
    pub(super) fn reply<F>(
        &self,
        answer: &Answer,
        mut scan: impl FnMut(&[u8]) -> Option<F>,
    ) -> Result<F, Fault> {
        let units = answer.frames.iter().flat_map(|frame| frame.units().units);
        let reply = units.filter_map(|unit| unit.forwarded()).find_map(|bytes| scan(&bytes));
        reply.ok_or(
            answer
                .fault
                .clone()
                .filter(|fault| !fault.is_an_answer())
                .unwrap_or(Fault::Timeout(self.wait())),
        )
    }
}

impl Wire for Forward<'_> {
    async fn exchange(&mut self, request: &Read, _: bool) -> Result<Frame, Fault> {
        let answer = self.ask(|to, seconds| Query::forward(to, seconds, request)).await;
        let mut scanner = ReplyScanner::new(request);
        self.reply(&answer, |bytes| scanner.push(bytes))
    }
}

impl ChangeWire for Forward<'_> {
    async fn change(
        &mut self,
        change: &Change,
        permit: SendPermit,
    ) -> Result<(Frame, SpentPermit), Fault> {
        let (to, seconds, clock) =
            (self.to, self.requester.channel.options.forward_seconds, self.clock);
        let now = move || clock.map(|(shown, at)| shown.saturating_add(at.elapsed()));
        let build = || Ok(metergate_dlt376::Change::forward_change(to, seconds, change, now()));
        let answer = self.requester.change(permit, self.patience(), build).await?;
        let mut scanner = ReplyScanner::for_change(change);
        let reply = self.reply(&answer, |bytes| scanner.push(bytes))?;
        Ok((reply, answer.spent.ok_or(Fault::Timeout(self.wait()))?))
    }

    fn latency(&self) -> Duration {
        self.requester.channel.options.timeout
    }
}
