//! Water, heat and gas meters behind a terminal. It keeps nothing of them that can be decoded, so
//! each read is forwarded (AFN 10 F1).

use std::collections::BTreeMap;

use metergate_cjt188::{DataId, Frame, Read, Station};
use metergate_core::settings::Result as ConfigResult;
use metergate_core::settings::field::Table;
use metergate_core::terminal::{Contact, Fault, Poll, Reach};
use metergate_dlt376::{MeterPort, Query};
use metergate_text::text;

use super::concentrator::Concentrator;
use super::config::{Meter, Wiring};
use super::forward::Forward;
use super::terminal_channel::TerminalChannel;
use crate::drivers::cjt188::{MeterConfig, MeterReader, MeterState, Numbering, Wire};
use crate::drivers::dlt645::Polling;

/// The first RS-485 port, at the protocol's usual speed.
const USUAL_PORT: MeterPort = MeterPort { port: 2, baud: 2400 };
const KEYS_OF_ELECTRICITY_METERS: &[&str] = &[
    "read",
    "points",
    "control",
    "password",
    "password_level",
    "operator",
    "relay_close",
    "relay_wait",
    "edition",
];

/// By measuring point.
#[derive(Default)]
pub(super) struct MeterStates(BTreeMap<u16, MeterState>);

/// For a device that has a `meter_type`.
pub(super) fn read(table: Table<'_>, source: String, pn: u16) -> ConfigResult<Meter> {
    table.forbid(
        KEYS_OF_ELECTRICITY_METERS,
        text!("a CJ/T 188 meter behind a terminal", "终端下的 CJ/T 188 表"),
    )?;
    // With the default, it could be given what the terminal reports of an electricity meter.
    table.require("pn")?;
    let address = table.require("meter_address")?.parse()?;
    let (device, config) = MeterConfig::read(table, source, address, Default::default())?;
    Ok(Meter {
        device,
        pn,
        polling: Polling::read(table, config.interval)?,
        access: None,
        wiring: Wiring::read(table)?,
        cjt188: Some(config.into()),
    })
}

impl Wire for Forward<'_> {
    async fn exchange(
        &mut self,
        (station, id): (Station, DataId),
        numbering: &mut Numbering,
        _: bool,
    ) -> Result<Frame, Fault> {
        let request = Read::new(station, id, numbering.take());
        let mut scanner = numbering.scanner(&request);
        let answer = self.ask(|to, seconds| Query::forward_cjt188(to, seconds, &request)).await;
        let reply = self.reply(&answer, |bytes| scanner.push(bytes));
        numbering.learn(&scanner, reply.is_ok());
        reply
    }
}

impl Concentrator {
    /// `None` unless the device is such a meter.
    pub(super) fn cjt188_reader<'a>(
        &'a mut self,
        channel: &'a TerminalChannel,
        device: usize,
    ) -> Option<MeterReader<'a, Forward<'a>>> {
        let meter = channel.terminal.meter(device)?;
        let config = meter.cjt188.as_deref()?;
        let to = MeterPort {
            port: meter.wiring.port.unwrap_or(USUAL_PORT.port),
            baud: meter.wiring.baud.unwrap_or(USUAL_PORT.baud),
        };
        let state = self.cjt188_states.0.entry(meter.pn).or_insert_with(|| config.new_state());
        let wire = Forward::new(&mut self.requester, to);
        Some(MeterReader::new(&meter.device, config, &channel.context, state, wire))
    }

    /// Turns what a poll says of the meter into what it says of both.
    pub(super) fn through_terminal(&self, poll: Poll) -> Poll {
        let meter_contact = if self.requester.heard { poll.contact } else { Contact::Inconclusive };
        let is_polled = self.requester.channel.shadow.reach() == Reach::Polled;
        let contact = self.contact();
        let problem = poll.problem.filter(|_| is_polled || !self.is_cut_off());
        Poll { contact, meter_contact, again_in: None, problem, ..poll }
    }
}
