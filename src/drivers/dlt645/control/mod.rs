//! The changes of one meter, by whichever wire.

mod clock;
mod config;
mod freeze;
mod relay;
mod tariff;

use std::time::Duration;

use metergate_core::driver_context::DriverContext;
use metergate_core::link::{SendPermit, SpentPermit};
use metergate_core::terminal::{Fault, PointValues};
use metergate_dlt645::{Address, Edition, Frame, Message, Passthrough, hide_passwords};
use metergate_telemetry::{Change, Value, Values};
use metergate_text::{Text, text};

pub(in crate::drivers) use self::config::{Access, needs};
use super::meter_reader::{MeterReader, Wire};
use crate::drivers::changes::before_sending;

/// A [`Wire`] that can also carry a change.
pub(in crate::drivers) trait ChangeWire: Wire {
    /// Sends it once, and gives the meter's reply.
    fn change(
        &mut self,
        change: &metergate_dlt645::Change,
        permit: SendPermit,
    ) -> impl Future<Output = Result<(Frame, SpentPermit), Fault>> + Send;

    /// How long a frame may be under way.
    fn latency(&self) -> Duration;
}

impl<W: ChangeWire> MeterReader<'_, W> {
    /// For a change that [`Access::validate`] has accepted.
    pub(in crate::drivers) async fn change(
        &mut self,
        change: &Change,
        access: &Access,
        context: &DriverContext,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let edition = self.before_sending(&permit, Self::edition).await?;
        let credentials = access.credentials.ok_or(Fault::Unsupported);
        match change {
            Change::Passthrough(bytes) => self.pass_through(bytes, permit).await,
            _ if edition == Edition::Y1997 => Err(Fault::Denied(text!(
                "it is of the 1997 edition, which has no such command",
                "此表为 1997 版，没有这条命令"
            ))),
            Change::Relay(order) => self.switch(*order, access, credentials?, permit).await,
            Change::SetTariff(table) => self.set_tariff(table, credentials?, permit).await,
            Change::WriteClock => self.write_clock(context, credentials?, permit).await,
            Change::Freeze => self.freeze_now(permit).await,
            _ => Err(Fault::Unsupported),
        }
    }

    /// A read that a change needs first. If it fails, nothing has been sent.
    async fn before_sending<'r, T, F: Future<Output = Result<T, Fault>>>(
        &'r mut self,
        permit: &SendPermit,
        read: impl FnOnce(&'r mut Self) -> F,
    ) -> Result<T, Fault> {
        before_sending(permit, read(self)).await
    }

    /// A refusal is a fault.
    async fn send(
        &mut self,
        change: &metergate_dlt645::Change,
        permit: SendPermit,
    ) -> Result<(Frame, SpentPermit), Fault> {
        let (reply, spent) = self.wire.change(change, permit).await?;
        self.heard = true;
        match reply.message() {
            Message::Refusal(it) if it.is_not_authorised() && change.password().is_some() => {
                Err(Fault::PasswordRefused(Text::of(it)))
            }
            Message::Refusal(it) => Err(Fault::Denied(Text::of(it))),
            _ if reply.is_refusal() => Err(Fault::Denied(Text::of(shown(&reply)))),
            _ => Ok((reply, spent)),
        }
    }

    async fn pass_through(
        &mut self,
        bytes: &[u8],
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let Passthrough { change, .. } = Passthrough::parse(bytes).map_err(Fault::Undeliverable)?;
        check_address(&change, self.meter.address).map_err(Fault::Undeliverable)?;
        // It clears away any late reply that could be taken for this one's.
        self.before_sending(&permit, async |it| it.probe_again().await).await?;
        let reply = shown(&self.send(&change, permit).await?.0);
        let summary = text!("The meter answered {reply}", "电表应答 {reply}");
        Ok(PointValues::described(Values(vec![("reply".to_owned(), Value::Text(reply))]), summary))
    }
}

fn check_address(frame: &Frame, own: Address) -> Result<(), Text> {
    (frame.address == own).then_some(()).ok_or_else(|| {
        text!(
            "the frame is for {other}, and this meter is {own}",
            "帧的地址是 {other}，而此表是 {own}",
            other = frame.address
        )
    })
}

/// In hex, without its wake-up bytes and with any password blanked.
fn shown(frame: &Frame) -> String {
    let mut bytes = frame.encode().split_off(4);
    hide_passwords(&mut bytes);
    hex::encode_upper(bytes)
}
