//! The rules for setting a meter's clock, in any protocol. Only the time that is read back counts.

use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::SendPermit;
use metergate_core::terminal::{BroadcastLimit, Effect, Fault, PointValue, PointValues, Shortfall};
use metergate_journal::{NoteChange, Space};
use metergate_telemetry::{Value, Values};
use metergate_text::{Text, text};

use super::records;

/// By audience, the local date of its latest broadcast.
const SPACE: Space = "broadcast";
const GREATEST_CORRECTION: Duration = Duration::from_mins(5);
/// With the correction, no meter is then moved across midnight.
const MINUTES_FROM_MIDNIGHT: i16 = 10;
/// A second at each end.
const ROUNDING: Duration = Duration::from_secs(2);

/// One meter on a bus whose meters all take a broadcast of the time, which needs no password.
pub(super) trait BroadcastClock: Send {
    /// Names the meters that hear it, the same at every start.
    fn audience(&self) -> String;

    fn timeout(&self) -> Duration;

    fn read_clock(&mut self) -> impl Future<Output = Result<Option<DateTime>, Fault>> + Send;

    fn broadcast(
        &mut self,
        context: &DriverContext,
        permit: SendPermit,
    ) -> impl Future<Output = Result<(), Fault>> + Send;
}

pub(super) fn broadcast_preview() -> Text {
    text!(
        "The gateway's time, by a broadcast that reaches every meter on the bus",
        "广播网关的时间，总线上的所有电表都会收到"
    )
}

pub(super) fn time_away_from_midnight(context: &DriverContext) -> Result<DateTime, Fault> {
    let now = context.time_to_set().ok_or(Fault::ClockUnsynced)?;
    let minute = i16::from(now.hour()) * 60 + i16::from(now.minute());
    let is_away = (MINUTES_FROM_MIDNIGHT..24 * 60 - MINUTES_FROM_MIDNIGHT).contains(&minute);
    is_away.then_some(now).ok_or(Fault::Broadcast(BroadcastLimit::NearMidnight))
}

pub(super) async fn by_broadcast(
    context: &DriverContext,
    meter: &mut impl BroadcastClock,
    permit: SendPermit,
) -> Result<PointValues, Fault> {
    let (today, audience) =
        (time_away_from_midnight(context)?.date().to_string(), &meter.audience());
    let unsent = |fault: Fault| Fault::LinkDown(fault.cause());
    let before = meter.read_clock().await.map_err(unsent)?;
    let drift = before.map(|clock| context.drift(clock).unsigned_abs());
    if let Some(drift) = drift.filter(|drift| *drift > GREATEST_CORRECTION) {
        return Err(Fault::Broadcast(BroadcastLimit::TooFarOff(Duration::from_secs(
            drift.as_secs(),
        ))));
    }
    if context.journal.note(SPACE, audience) == Some(today.clone()) {
        return Err(Fault::Broadcast(BroadcastLimit::OncePerDay));
    }
    context.journal.force_append(Vec::new(), vec![NoteChange::json(SPACE, audience, &today)]);
    let sent = meter.broadcast(context, permit).await;
    if matches!(sent, Err(Fault::LinkDown(_) | Fault::Expired)) {
        context.journal.force_append(Vec::new(), vec![NoteChange::delete(SPACE, audience)]);
    }
    sent?;
    let clock = meter.read_clock().await.ok().flatten();
    let clock =
        clock.filter(|clock| context.drift(*clock).unsigned_abs() <= ROUNDING + meter.timeout());
    let mut point_values = records::clock(clock.ok_or(Fault::Broadcast(BroadcastLimit::NotTaken))?);
    point_values.points.push(PointValue::new("broadcast", Some(Value::Bool(true))));
    point_values.before = values(before);
    Ok(point_values)
}

pub(super) fn values(clock: Option<DateTime>) -> Values {
    clock.map(|it| records::clock(it).values()).unwrap_or_default()
}

/// What has become of a write. `fault` is the meter's own answer, and `delay` the time that the
/// write and the reads may take.
pub(super) fn judge_write(
    context: &DriverContext,
    (before, after): (Values, Option<DateTime>),
    fault: Option<&Fault>,
    delay: Duration,
) -> Result<PointValues, Fault> {
    if let Some(clock) = after.filter(|it| context.drift(*it).unsigned_abs() <= ROUNDING + delay) {
        return Ok(PointValues { before, ..records::clock(clock) });
    }
    let is_settled = after.is_some() && !fault.is_some_and(Fault::may_have_been_applied);
    let shows = after.map_or(text!("cannot be read", "读不到"), |it| {
        text!("shows {it}", "为 {it}", it = it.strftime("%F %T"))
    });
    Err(Shortfall {
        code: if fault.is_some_and(Fault::is_password_refused) {
            Shortfall::PASSWORD_REFUSED
        } else {
            "not_confirmed"
        },
        text: text!(
            "The time was written, but the meter's clock {shows}. It is not sent again.",
            "已写入时间，但电表时钟{shows}。不会自动重发。"
        ),
        effect: if is_settled { Effect::Part } else { Effect::Unknown },
        before,
        after: values(after),
        ..Shortfall::default()
    }
    .into())
}
