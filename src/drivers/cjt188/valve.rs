//! What becomes of a valve command: only the state that is read back counts.

use std::time::Duration;

use metergate_cjt188::{Change, Station, Status, Valve};
use metergate_core::link::SendPermit;
use metergate_core::terminal::{Effect, Fault, Outcome, PointValues, Shortfall};
use metergate_telemetry::{Value, Values, ValveOrder};
use metergate_text::{Text, text};
use tokio::time::{Instant, sleep};

use super::MeterReader;
use super::bus::send_to_valve;
use super::meter_state::accepted;
use crate::drivers::changes::before_sending;
use crate::drivers::meter_bus::Bus;

/// The item and the point that have its state.
pub(super) const ITEM: &str = "valve";
/// The motor takes seconds, and each read draws on the battery that drives it.
const BETWEEN_READS: Duration = Duration::from_secs(2);

/// An appliance may have been left on.
pub(super) fn check_allows(order: ValveOrder, is_gas: bool) -> Result<(), Text> {
    match (order, is_gas) {
        (ValveOrder::Open, true) => Err(text!(
            "a gas valve is never opened from afar: open it at the meter",
            "燃气阀门不能远程打开，请到表前开阀"
        )),
        _ => Ok(()),
    }
}

pub(super) fn preview(order: ValveOrder, to: Station) -> Text {
    text!(
        "{frame}, but with the next SER, and the identifier in the order that the meter answers",
        "{frame}（序号取下一个，数据标识按此表应答的字节顺序）",
        frame = hex::encode_upper(Change::valve(to, order, 0).encode(0))
    )
}

pub(super) fn described(state: Valve) -> PointValues {
    PointValues::described(values(Some(state)), state.text())
}

fn values(state: Option<Valve>) -> Values {
    Values(Vec::from_iter(state.map(|it| (ITEM.to_owned(), Value::Text(it.name().to_owned())))))
}

impl MeterReader<'_, &Bus> {
    pub(super) async fn move_valve(mut self, order: ValveOrder, permit: SendPermit) -> Outcome {
        let result = self.send_and_confirm(order, permit).await;
        self.outcome(result)
    }

    async fn send_and_confirm(
        &mut self,
        order: ValveOrder,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let found = before_sending(&permit, self.current()).await?;
        let before = values(found.status.and_then(Status::valve));
        if let Err(why) = check_allows(order, found.is_gas) {
            return Err(Fault::Undeliverable(why).having_found(before));
        }
        let sent = send_to_valve(
            self.wire,
            (self.state.station, order),
            &mut self.state.numbering,
            permit,
        );
        let is_accepted = match sent.await.and_then(accepted) {
            Err(fault) if !fault.may_have_been_applied() => return Err(fault.having_found(before)),
            sent => sent.is_ok(),
        };
        let wanted = if order == ValveOrder::Open { Valve::Open } else { Valve::Closed };
        let give_up = Instant::now() + self.config.valve_wait;
        // The status in the command's own reply is from before the motor ran.
        let after = loop {
            sleep(BETWEEN_READS.min(give_up - Instant::now())).await;
            let current = self.current().await.ok();
            let state = current.as_ref().and_then(|it| it.status?.valve());
            if state == Some(wanted) || Instant::now() >= give_up {
                // The next poll may be an hour away.
                current.inspect(|it| self.record(&it.values));
                break state;
            }
        };
        if after == Some(wanted) {
            return Ok(PointValues { before, ..described(wanted) });
        }
        let (code, text, effect) = shortfall(is_accepted, after);
        let after = values(after);
        Err(Shortfall { code, text, effect, before, after, ..Shortfall::default() }.into())
    }
}

fn shortfall(is_accepted: bool, after: Option<Valve>) -> (&'static str, Text, Effect) {
    let state = after.map_or(text!("Its state cannot be read", "读不到其状态"), Valve::text);
    match after {
        Some(Valve::Fault) => (
            "valve_fault",
            text!(
                "The meter reports a fault of its valve, which may be stuck at any position. Have it looked at.",
                "表报告阀门异常，阀门可能卡在任意位置，请到现场检查。"
            ),
            Effect::Unknown,
        ),
        Some(_) if is_accepted => (
            "not_applied",
            text!(
                "Accepted, but the valve has not moved. {state}. Its motor may be slow, or its battery low: read `valve` later.",
                "表已接受命令，但阀门未动作。{state}。可能是电机较慢或电池欠压，请稍后召读 `valve`。"
            ),
            Effect::Nothing,
        ),
        _ => crate::drivers::relay::not_confirmed(is_accepted, &state, ITEM),
    }
}
