//! What becomes of a relay command, in any protocol: only the state that is read back counts.

use std::time::Duration;

use metergate_core::link::SendPermit;
use metergate_core::settings::Result as ConfigResult;
use metergate_core::settings::field::Table;
use metergate_core::terminal::{Effect, Fault, PointValues, Shortfall};
use metergate_telemetry::{RelayOrder, Value, Values};
use metergate_text::{Text, text};
use tokio::time::{Instant, sleep};

/// The item that reads it.
pub(super) const ITEM: &str = "relay";
/// A real meter has needed about half a minute to close, and most need a few seconds.
const USUAL_WAIT: Duration = Duration::from_secs(20);
const BETWEEN_READS: Duration = Duration::from_millis(700);
/// For a command that may wait for hours, and is about to leave.
const LONGEST_VALIDITY: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct RelayState {
    pub(super) is_open: bool,
    /// These two, if the device tells.
    pub(super) is_commanded_open: Option<bool>,
    pub(super) keeps_power: Option<bool>,
}

pub(super) trait RelayReader: Send {
    /// `None` if the device is there, and does not tell.
    fn relay_state(&mut self) -> impl Future<Output = Result<Option<RelayState>, Fault>> + Send;
}

/// How long the state is read back.
pub(super) fn read_wait(table: Table<'_>) -> ConfigResult<Duration> {
    let range = Duration::from_secs(1)..=Duration::from_mins(2);
    Ok(table.read("relay_wait", |field| field.duration(range))?.unwrap_or(USUAL_WAIT))
}

/// How long from now the meter may still obey. `latency` is how long a frame may be under way.
pub(super) fn validity(permit: &SendPermit, latency: Duration) -> Duration {
    let left = permit.time_left().unwrap_or(LONGEST_VALIDITY).min(LONGEST_VALIDITY);
    left + 3 * latency + Duration::from_secs(2)
}

impl RelayState {
    fn name_and_text(self) -> (&'static str, Text) {
        match (self.is_open, self.is_commanded_open) {
            (false, Some(true)) => (
                "trip_pending",
                text!("The power is still on, though a trip is ordered", "已下达跳闸，但仍在供电"),
            ),
            (true, Some(false)) => (
                "close_allowed",
                text!("The power is off, and the meter allows a close", "已断电，电表允许合闸"),
            ),
            (false, _) => ("on", text!("The power is on", "已合闸，正在供电")),
            (true, _) => ("off", text!("The power is off", "已跳闸，已断电")),
        }
    }

    fn text(self) -> Text {
        let (_, text) = self.name_and_text();
        if self.keeps_power == Some(true) {
            text!("{text}, under keep-power", "{text}，处于保电状态")
        } else {
            text
        }
    }

    fn values(self) -> Values {
        let state = (ITEM.to_owned(), Value::Text(self.name_and_text().0.to_owned()));
        let keep_power = self.keeps_power.map(|it| ("keep_power".to_owned(), Value::Bool(it)));
        Values([state].into_iter().chain(keep_power).collect())
    }

    fn fulfils(self, order: RelayOrder) -> bool {
        match order {
            RelayOrder::Trip => self.is_open && self.is_commanded_open != Some(false),
            RelayOrder::Close => !self.is_open && self.is_commanded_open != Some(true),
            RelayOrder::KeepPower => self.keeps_power == Some(true),
            RelayOrder::Release => self.keeps_power == Some(false),
        }
    }

    pub(super) fn described(self) -> PointValues {
        PointValues::described(self.values(), self.text())
    }

    /// A meter would refuse, in words that count as a wrong password.
    pub(super) fn check_allows(self, order: RelayOrder) -> Result<(), Fault> {
        if order != RelayOrder::Trip || self.keeps_power != Some(true) {
            return Ok(());
        }
        let text = text!(
            "The meter is under keep-power, so the trip was not sent. Release it first.",
            "电表处于保电状态，未下发跳闸。请先解除保电（release）。"
        );
        Err(Shortfall {
            code: "keep_power",
            text,
            effect: Effect::Nothing,
            before: self.values(),
            after: self.values(),
            ..Shortfall::default()
        }
        .into())
    }
}

/// `sent` is the device's own answer to the command, which is not sent again whatever it is.
pub(super) async fn confirm(
    reader: &mut impl RelayReader,
    order: RelayOrder,
    before: Option<RelayState>,
    sent: Result<(), Fault>,
    wait: Duration,
) -> Result<PointValues, Fault> {
    let before = before.map(RelayState::values).unwrap_or_default();
    let is_accepted = match sent {
        Err(fault) if !fault.may_have_been_applied() => return Err(fault.having_found(before)),
        sent => sent.is_ok(),
    };
    let give_up = Instant::now() + wait;
    // Only the last read counts: the contact may have moved since an earlier one.
    let after = loop {
        match reader.relay_state().await.ok().flatten() {
            Some(state) if state.fulfils(order) => {
                return Ok(PointValues { before, ..state.described() });
            }
            state if Instant::now() >= give_up => break state,
            _ => sleep(BETWEEN_READS).await,
        }
    };
    let (code, text, effect) = shortfall(order, is_accepted, after);
    let after = after.map(RelayState::values).unwrap_or_default();
    Err(Shortfall { code, text, effect, before, after, ..Shortfall::default() }.into())
}

fn shortfall(
    order: RelayOrder,
    is_accepted: bool,
    after: Option<RelayState>,
) -> (&'static str, Text, Effect) {
    let Some(state) = after.filter(|_| is_accepted) else {
        let state =
            after.map_or(text!("Its state cannot be read", "读不到其状态"), RelayState::text);
        return not_confirmed(is_accepted, &state, ITEM);
    };
    let (code, text) = match order {
        RelayOrder::Trip if !state.is_open => (
            "still_closed",
            text!(
                "Accepted, but the relay is still closed and the power is on. The meter may be delaying the trip, or its contact is stuck: read `relay` later.",
                "电表已接受跳闸，但继电器仍闭合，仍在供电。可能在延时跳闸，也可能触点粘连，请稍后召读 `relay`。"
            ),
        ),
        RelayOrder::Close if state.is_open && state.is_commanded_open == Some(false) => (
            "awaiting_button",
            text!(
                "Allowed, but the power is still off. The meter is waiting for its button, or its breaker must be closed by hand.",
                "已允许合闸，但仍未供电。电表在等待按键，或须手动合上断路器。"
            ),
        ),
        RelayOrder::Close if state.is_open => (
            "still_open",
            text!(
                "Accepted, but the relay is still open and the power is off. A prepaid meter stays so while its credit is overdrawn.",
                "电表已接受合闸，但继电器仍断开，仍未供电。预付费电表在透支时不会合闸。"
            ),
        ),
        _ => (
            "not_applied",
            text!(
                "Accepted, but the meter's state does not show it. {state}.",
                "电表已接受命令，但其状态未改变。{state}。",
                state = state.text()
            ),
        ),
    };
    (code, text, Effect::Nothing)
}

/// For a command that went unanswered, or whose effect cannot be read. `item` reads the state.
pub(super) fn not_confirmed(
    is_accepted: bool,
    state: &Text,
    item: &str,
) -> (&'static str, Text, Effect) {
    let answer = match is_accepted {
        true => text!("The device accepted the command", "设备已接受命令"),
        false => text!("No answer came to the command", "未收到命令的应答"),
    };
    let text = text!(
        "{answer}. {state}. It is not known whether the command has taken or will take effect, and it is not sent again: read `{item}`.",
        "{answer}。{state}。无法确定命令是否已生效或将会生效，不会自动重发，请召读 `{item}` 核对。"
    );
    ("not_confirmed", text, Effect::Unknown)
}
