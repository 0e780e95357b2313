//! The changes that a device takes in plain: its relay and its clock.

use metergate_core::driver_context::DriverContext;
use metergate_core::link::SendPermit;
use metergate_core::terminal::{Fault, InvalidStep, PointValues};
use metergate_dlt698::objects::RELAY_STATUS;
use metergate_dlt698::{self as codec, Body, Dar, Interval, TimeTag};
use metergate_telemetry::{Change, RelayOrder};
use metergate_text::{Text, text};

use super::client::{Reader, Wire, without_proxy};
use super::config::Meter;
use crate::drivers::changes::before_sending;
use crate::drivers::clock_setting::{self, judge_write, time_away_from_midnight};
use crate::drivers::relay::{self, RelayReader, RelayState};

pub(super) fn validate(change: &Change) -> Result<(), InvalidStep> {
    let is_known = matches!(change, Change::Relay(_) | Change::SetClock | Change::WriteClock);
    is_known.then_some(()).ok_or(InvalidStep::Unsupported)
}

pub(super) fn preview(change: &Change, meter: Option<&Meter>) -> Text {
    match (change, meter) {
        (Change::Relay(order), Some(meter)) => text!(
            "{order}, in plain, with a time tag that ends in a few minutes: {message}",
            "{order}，明文下发，时间标签在几分钟后失效：{message}",
            order = order.name(),
            message = hex::encode_upper(
                codec::Change::relay(*order, meter.closes_directly).request(0).bytes
            )
        ),
        _ => text!(
            "SET 40000200 in plain, with the gateway's time",
            "明文设置 40000200，内容为网关的时间"
        ),
    }
}

impl<W: Wire> RelayReader for Reader<'_, W> {
    async fn relay_state(&mut self) -> Result<Option<RelayState>, Fault> {
        Ok(self.value(RELAY_STATUS).await?.and_then(|word| {
            Some(RelayState {
                is_open: word.bit(4)?,
                is_commanded_open: word.bit(6),
                keeps_power: word.bit(12),
            })
        }))
    }
}

impl<W: Wire> Reader<'_, W> {
    /// Without a `meter`, it is for a terminal itself.
    pub(super) async fn change(
        &mut self,
        change: &Change,
        meter: Option<&Meter>,
        context: &DriverContext,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        match (change, meter) {
            (Change::Relay(order), Some(meter)) => self.switch(*order, meter, permit).await,
            (Change::SetClock | Change::WriteClock, _) => self.write_clock(context, permit).await,
            _ => Err(Fault::Unsupported),
        }
    }

    async fn switch(
        &mut self,
        order: RelayOrder,
        meter: &Meter,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let before = before_sending(&permit, self.relay_state()).await?;
        before.map_or(Ok(()), |it| it.check_allows(order))?;
        // The server judges the time tag by its own clock, however wrong that is.
        let clock = before_sending(&permit, self.own_clock()).await?;
        let validity = relay::validity(&permit, self.wire.latency());
        let validity = Interval::seconds(validity.as_secs().try_into().unwrap_or(u16::MAX));
        let mut change = codec::Change::relay(order, meter.closes_directly);
        change.time_tag = clock.map(|it| TimeTag { sent: Some(it), validity });
        let sent = self.send(|| Ok(change), permit).await;
        relay::confirm(self, order, before, sent, meter.relay_wait).await
    }

    async fn write_clock(
        &mut self,
        context: &DriverContext,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let before = clock_setting::values(before_sending(&permit, self.clock()).await?);
        let build = || time_away_from_midnight(context).map(codec::Change::set_clock);
        let fault = match self.send(build, permit).await {
            Err(fault) if !fault.may_have_been_applied() => return Err(fault.having_found(before)),
            sent => sent.err(),
        };
        let after = self.clock().await.ok().flatten();
        judge_write(context, (before, after), fault.as_ref(), 3 * self.wire.latency())
    }

    async fn send(
        &mut self,
        build: impl FnOnce() -> Result<codec::Change, Fault> + Send,
        permit: SendPermit,
    ) -> Result<(), Fault> {
        let proxy = self.proxy;
        let routed = || {
            let mut change = build()?;
            change.proxy = proxy;
            Ok(change)
        };
        let reply = self.wire.change(routed, permit).await?;
        self.heard = true;
        let verdict = match without_proxy(reply.body) {
            Body::Changed(verdicts) if let [(_, verdict)] = verdicts[..] => verdict,
            Body::Refused(refusal) if refusal != Dar::SUCCESS => refusal,
            error @ Body::Error(_) => return Err(self.refusal(&error)),
            other => return Err(Fault::BadReply(self.refusal(&other).cause())),
        };
        match verdict {
            Dar::SUCCESS => Ok(()),
            _ if verdict.rules_out_a_change() => Err(Fault::Denied(Text::of(verdict))),
            _ => Err(Fault::BadReply(Text::of(verdict))),
        }
    }
}
