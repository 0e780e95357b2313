//! Has a meter store its readings now, and checks the time of its last such freeze.

use jiff::civil::DateTime;
use metergate_core::link::SendPermit;
use metergate_core::terminal::{Effect, Fault, PointValues, Shortfall};
use metergate_dlt645::{Change, Edition, Format, Layout};
use metergate_telemetry::Values;
use metergate_text::text;

use super::ChangeWire;
use crate::drivers::dlt645::meter_reader::MeterReader;
use crate::drivers::dlt645::plan::id;

impl<W: ChangeWire> MeterReader<'_, W> {
    pub(super) async fn freeze_now(&mut self, permit: SendPermit) -> Result<PointValues, Fault> {
        let before = self.before_sending(&permit, Self::last_freeze).await?;
        let clock = self.before_sending(&permit, Self::clock).await?;
        let sent = match self.send(&Change::freeze(self.meter.address), permit).await {
            Err(fault) if !fault.may_have_been_applied() => return Err(fault.having_found(before)),
            sent => sent,
        };
        let after = self.last_freeze().await.unwrap_or_default();
        let time = after.0.first().and_then(|(_, it)| it.to_string().parse::<DateTime>().ok());
        // The time has no seconds, so a second freeze in one minute does not change it.
        let is_recent = time.zip(clock).map(|(time, now)| now.duration_since(time).as_secs() < 60);
        let summary = match (sent, is_recent) {
            _ if time.is_some() && after != before && is_recent != Some(false) => {
                text!("The meter has frozen its readings", "电表已冻结当前示数")
            }
            (Err(fault), _) => return Err(fault.having_found(before)),
            (Ok(_), Some(false)) => {
                let text = text!(
                    "Accepted, but the meter's last freeze is still an earlier one.",
                    "电表已接受命令，但其最近一次冻结时间未更新。"
                );
                return Err(Shortfall {
                    code: "not_applied",
                    text,
                    effect: Effect::Nothing,
                    before,
                    after,
                    ..Shortfall::default()
                }
                .into());
            }
            (Ok(_), _) => text!("The meter has accepted the freeze", "电表已接受冻结命令"),
        };
        Ok(PointValues { before, ..PointValues::described(after, summary) })
    }

    async fn last_freeze(&mut self) -> Result<Values, Fault> {
        let layout = Layout::single("freeze_time".to_owned(), Format::MinuteTime);
        let found = self.values(id(Edition::Y2007, 0x0501_0001, 0), &layout).await?;
        Ok(PointValues::of(found.unwrap_or_default()).values())
    }
}
