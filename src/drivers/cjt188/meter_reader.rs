//! One poll or command of a meter, by whichever wire, with the records that it leaves.

use std::sync::Arc;
use std::time::Duration;

use metergate_cjt188::{DataId, Frame, Layout, Readout, Status};
use metergate_core::driver_context::DriverContext;
use metergate_core::link::MISSES_UNTIL_OFFLINE;
use metergate_core::settings::Device;
use metergate_core::terminal::{Contact, Fault, Outcome, PointValues, Poll};
use metergate_journal::Entry;
use metergate_telemetry::{Origin, Value};
use metergate_text::{Text, text};
use serde_json::json;

use super::{MeterConfig, MeterState, Wire, valve};
use crate::drivers::records;

/// Up to here a silent meter is retried as any device is. It may be waking for each try.
const LONGEST_USUAL_RETRY: Duration = Duration::from_mins(1);
/// Short enough for a poll to stand in for midnight.
const LONGEST_RETRY: Duration = Duration::from_mins(10);

pub(in crate::drivers) struct MeterReader<'a, W> {
    device: &'a Device,
    pub(super) config: &'a MeterConfig,
    pub(super) context: &'a DriverContext,
    pub(super) state: &'a mut MeterState,
    pub(super) wire: W,
    pub(super) heard: bool,
    pub(super) entries: Vec<Entry>,
}

/// A reply to 901F.
pub(super) struct Current {
    pub(super) values: PointValues,
    pub(super) status: Option<Status>,
    /// Why values are missing.
    pub(super) doubt: Option<Text>,
    pub(super) is_gas: bool,
}

impl MeterConfig {
    /// The error says why the reply gives nothing.
    pub(super) fn interpret(&self, reply: &Frame) -> Result<Current, Text> {
        let Readout { layout, mut values, status, mut doubts, .. } = self.dialect.read(reply)?;
        if (layout == Layout::Heat) != self.meter_type.counts_energy() {
            // Its volume is right either way, but not what its energies mean.
            values.retain(|(name, _)| self.points().contains(&name.as_str()));
            doubts.push(text!(
                "its reply is not that of its `meter_type`, {meter_type}: correct that key",
                "应答格式与 `meter_type`（{meter_type}）不符：请改正此项",
                meter_type = self.meter_type.name()
            ));
        }
        if self.has_valve {
            let state = status.and_then(Status::valve).map(|it| Value::Text(it.name().to_owned()));
            values.push((valve::ITEM.to_owned(), state));
        }
        Ok(Current {
            values: PointValues::of(values),
            status,
            doubt: joined(doubts),
            is_gas: reply.is_of_a_gas_meter(),
        })
    }
}

pub(super) fn joined(texts: impl IntoIterator<Item = Text>) -> Option<Text> {
    texts.into_iter().reduce(|all, next| text!("{all}; {next}", "{all}；{next}"))
}

impl<'a, W: Wire> MeterReader<'a, W> {
    pub(in crate::drivers) fn new(
        device: &'a Device,
        config: &'a MeterConfig,
        context: &'a DriverContext,
        state: &'a mut MeterState,
        wire: W,
    ) -> Self {
        Self { device, config, context, state, wire, heard: false, entries: Vec::new() }
    }

    pub(in crate::drivers) async fn poll(mut self) -> Poll {
        let (problem, is_silent) = match self.current().await {
            Ok(current) => {
                self.record(&current.values);
                (current.doubt, false)
            }
            Err(fault) => (Some(fault.cause()), matches!(fault, Fault::Timeout(_))),
        };
        self.state.silences = if is_silent { self.state.silences.saturating_add(1) } else { 0 };
        let doublings = self.state.silences.saturating_sub(MISSES_UNTIL_OFFLINE);
        let pause = Duration::from_secs(2u64.saturating_pow(doublings));
        let again_in = Some(pause.min(LONGEST_RETRY).min(self.config.interval))
            .filter(|pause| *pause > LONGEST_USUAL_RETRY);
        let contact = if self.heard { Contact::Answered } else { Contact::Silent };
        Poll { entries: self.entries, problem, again_in, ..contact.into() }
    }

    pub(super) async fn current(&mut self) -> Result<Current, Fault> {
        let reply = self.state.current(&mut self.wire).await;
        self.heard |= matches!(reply, Ok(_) | Err(Fault::Denied(_)));
        let reply = reply?;
        let current = self.config.interpret(&reply);
        let doubt = current.as_ref().map_or_else(|why| Some(why.clone()), |it| it.doubt.clone());
        // A doubt that lasts is declared once. Its text may differ from poll to poll.
        if let Some(reason) = doubt.as_ref().filter(|_| !self.state.is_in_doubt) {
            let detail = json!({ "reason": reason, "hex": hex::encode_upper(reply.encode(0)) });
            self.entries.push(self.context.event(self.origin(), "undecoded", &detail));
        }
        self.state.is_in_doubt = doubt.is_some();
        current.map_err(Fault::BadReply)
    }

    /// 1 is the latest. Ask for the current readings first, which settles the byte order.
    pub(super) async fn settlement(&mut self, number: u8) -> Result<PointValues, Fault> {
        let id = DataId::settlement(number).ok_or(Fault::NoData)?;
        let reply = self.state.ask(&mut self.wire, id).await?;
        let readout = self.config.dialect.read(&reply).map_err(Fault::BadReply)?;
        joined(readout.doubts)
            .map_or(Ok(PointValues::of(readout.values)), |doubt| Err(Fault::BadReply(doubt)))
    }

    pub(super) fn record(&mut self, values: &PointValues) {
        self.entries.extend(records::reading(self.context, self.origin(), values));
    }

    /// Only for a meter that has answered.
    pub(super) fn origin(&self) -> Arc<Origin> {
        let meter_id = self.config.station.address.to_string();
        records::note_meter(self.context, &self.device.origin, meter_id)
    }

    pub(super) fn outcome(self, result: Result<PointValues, Fault>) -> Outcome {
        Outcome { result, entries: self.entries, heard: self.heard }
    }
}
