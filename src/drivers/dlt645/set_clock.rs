//! Sets a meter's clock by the only means that needs no password: a broadcast to its whole bus.

use jiff::civil::DateTime;
use std::time::Duration;

use metergate_core::driver_context::DriverContext;
use metergate_core::link::SendPermit;
use metergate_core::terminal::{BroadcastLimit, Fault, PointValue, PointValues};
use metergate_journal::{NoteChange, Space};
use metergate_telemetry::Value;

use super::bus::Bus;
use super::meter_reader::MeterReader;
use crate::drivers::records;

/// By line, the local date of its latest broadcast.
const SPACE: Space = "broadcast";
const GREATEST_CORRECTION: Duration = Duration::from_mins(5);
/// With the correction, no meter is then moved across midnight.
const MINUTES_FROM_MIDNIGHT: i16 = 10;

pub(super) fn time_away_from_midnight(context: &DriverContext) -> Result<DateTime, Fault> {
    let now = context.time_to_set().ok_or(Fault::ClockUnsynced)?;
    let minute = i16::from(now.hour()) * 60 + i16::from(now.minute());
    let is_away = (MINUTES_FROM_MIDNIGHT..24 * 60 - MINUTES_FROM_MIDNIGHT).contains(&minute);
    is_away.then_some(now).ok_or(Fault::Broadcast(BroadcastLimit::NearMidnight))
}

pub(super) async fn run(
    context: &DriverContext,
    bus: &Bus,
    reader: &mut MeterReader<'_, &Bus>,
    permit: SendPermit,
) -> Result<PointValues, Fault> {
    let (today, line) = (time_away_from_midnight(context)?.date().to_string(), &bus.line.identity);
    let unsent = |fault: Fault| Fault::LinkDown(fault.cause());
    let before = reader.clock().await.map_err(unsent)?;
    let drift = before.map(|clock| context.drift(clock).unsigned_abs());
    if let Some(drift) = drift.filter(|drift| *drift > GREATEST_CORRECTION) {
        return Err(Fault::Broadcast(BroadcastLimit::TooFarOff(Duration::from_secs(
            drift.as_secs(),
        ))));
    }
    if context.journal.note(SPACE, line) == Some(today.clone()) {
        return Err(Fault::Broadcast(BroadcastLimit::OncePerDay));
    }
    context.journal.force_append(Vec::new(), vec![NoteChange::json(SPACE, line, &today)]);
    let sent = bus.broadcast_time(context, permit).await;
    if matches!(sent, Err(Fault::LinkDown(_) | Fault::Expired)) {
        context.journal.force_append(Vec::new(), vec![NoteChange::delete(SPACE, line)]);
    }
    sent?;
    // A second at each end for rounding, and the time that frames take.
    let tolerance = Duration::from_secs(2) + bus.timeout;
    let clock = reader.clock().await.ok().flatten();
    let clock = clock.filter(|clock| context.drift(*clock).unsigned_abs() <= tolerance);
    let mut point_values = records::clock(clock.ok_or(Fault::Broadcast(BroadcastLimit::NotTaken))?);
    point_values.points.push(PointValue::new("broadcast", Some(Value::Bool(true))));
    point_values.before = before.map(|it| records::clock(it).values()).unwrap_or_default();
    Ok(point_values)
}
