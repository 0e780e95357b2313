//! The changes that a terminal takes: its own clock and archive, and whatever it forwards to a meter.

use jiff::civil::DateTime;
use metergate_core::link::SendPermit;
use metergate_core::terminal::{Driver, Fault, InvalidStep, PointValues};
use metergate_dlt376::{Lookup, Query};
use metergate_dlt645::Address;
use metergate_telemetry::{Change, Control};
use metergate_text::{Text, text};

use super::archive;
use super::concentrator::Concentrator;
use super::config::Meter;
use super::terminal_channel::TerminalChannel;
use crate::drivers::changes::unsent;
use crate::drivers::{dlt645, records};

impl TerminalChannel {
    pub(super) fn entries_needed(&self, device: usize, change: &Change) -> Vec<Control> {
        match change {
            // No broadcast reaches it, so its clock can only be written.
            Change::SetClock if self.terminal.meter(device).is_some() => vec![Control::Clock],
            _ => dlt645::needs(change),
        }
    }

    pub(super) fn validate_change(
        &self,
        device: usize,
        change: &Change,
    ) -> Result<(), InvalidStep> {
        match (self.terminal.meter(device), change) {
            (None, Change::SetClock | Change::ApplyArchive { .. }) => Ok(()),
            (Some(meter), _) if let Some(access) = &meter.access => {
                access.validate(change, meter.number())
            }
            _ => Err(InvalidStep::Unsupported),
        }
    }

    pub(super) fn preview_change(&self, device: usize, change: &Change) -> Vec<Text> {
        let Some(meter) = self.terminal.meter(device) else {
            return vec![match change {
                Change::SetClock => {
                    text!("AFN 05 F31, with the gateway's time", "AFN 05 F31，内容为网关的时间")
                }
                _ => text!(
                    "AFN 04 F10, with the records that `archive diff` shows",
                    "AFN 04 F10，内容为 `archive diff` 列出的档案"
                ),
            }];
        };
        let address = meter.number().or(self.archive.route(meter.pn).map(|it| it.1));
        let frames = meter
            .access
            .iter()
            .flat_map(|it| it.preview(change, address.unwrap_or(Address([0; 6]))));
        let route = text!(
            "Through AFN 10 F1, to the meter that the archive has on pn {pn}",
            "经 AFN 10 F1 转发给档案中测量点 {pn} 的电表",
            pn = meter.pn
        );
        frames.chain([route]).collect()
    }
}

impl Concentrator {
    pub(super) async fn run_change(
        &mut self,
        device: usize,
        change: &Change,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let channel = self.requester.channel.clone();
        match (channel.terminal.meter(device), change) {
            (None, Change::SetClock) => self.set_clock(permit).await,
            (None, Change::ApplyArchive { replaces }) => {
                self.apply_archive(*replaces, permit).await
            }
            (Some(meter), _) if let Some(access) = &meter.access => {
                let clock = permit.prepare(async { Ok(self.prepare_forward(meter).await) }).await;
                let clock = clock.map_err(|_| Fault::Expired)??;
                let reader = self.forwarding.reader(&mut self.requester, meter, false, clock);
                reader
                    .ok_or_else(|| not_forwardable(meter))?
                    .change(change, access, &channel.context, permit)
                    .await
            }
            _ => Err(Fault::Unsupported),
        }
    }

    /// Asks who is on the measuring point now, since the wrong shop must not lose its power. Gives the
    /// terminal's clock, if it tells.
    async fn prepare_forward(&mut self, meter: &Meter) -> Result<Option<DateTime>, Fault> {
        let channel = self.requester.channel.clone();
        let slot = channel.archive.slots().get(&meter.pn).copied().unwrap_or(meter.pn);
        let frames = self.requester.ask(&Query::archive(&[slot])).await.whole().map_err(unsent)?;
        let entries =
            Vec::from_iter(frames.iter().flat_map(|it| it.units().units).flat_map(|it| it.parts));
        channel.context.journal.commit(archive::update(&channel, &entries));
        let is_there = entries.iter().any(|it| it.values.integer("pn") == Some(meter.pn));
        let (_, archived, _) = channel
            .archive
            .route(meter.pn)
            .filter(|_| is_there)
            .ok_or_else(|| not_forwardable(meter))?;
        if meter.number() != Some(archived) {
            let number = meter.number().map_or("?".to_owned(), |it| it.to_string());
            return Err(Fault::Undeliverable(text!(
                "the configuration has meter {number} on this point, and the terminal has {archived}; see `archive diff`",
                "配置中此测量点的表号是 {number}，终端档案中却是 {archived}，请用 `archive diff` 核对"
            )));
        }
        Ok(self.device_time().await.ok())
    }

    async fn set_clock(&mut self, permit: SendPermit) -> Result<PointValues, Fault> {
        let (channel, mut time) = (self.requester.channel.clone(), DateTime::default());
        let build = || {
            time = channel.context.time_to_set().ok_or(Fault::ClockUnsynced)?;
            metergate_dlt376::Change::set_clock(time).ok_or(Fault::ClockUnsynced)
        };
        self.requester.change(permit, channel.options.timeout, build).await?.confirmed()?;
        Ok(records::clock(time))
    }
}

fn not_forwardable(meter: &Meter) -> Fault {
    Fault::Undeliverable(text!(
        "the terminal's archive has no DL/T 645 meter on pn {pn}",
        "终端档案中测量点 {pn} 上没有 DL/T 645 电表",
        pn = meter.pn
    ))
}
