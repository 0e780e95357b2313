//! The records that several drivers make alike.

use std::sync::Arc;

use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::terminal::{PointValue, PointValues};
use metergate_journal::{Entry, NoteChange, Space};
use metergate_telemetry::{Body, Number, Origin, Reading, Value};
use serde_json::json;

/// By device, the meter's number.
const METER: Space = "meter";

/// Dated now, unless the values have their own time. `None` if there is no value.
pub(super) fn reading(
    context: &DriverContext,
    origin: Arc<Origin>,
    point_values: &PointValues,
) -> Option<Entry> {
    let found = point_values.points.iter().filter(|point| point.value.is_some());
    let (names, values): (Vec<_>, _) = found.map(|it| (it.name.clone(), it.value.clone())).unzip();
    let body = Body::Reading(Reading { names: context.shapes.share(names), values });
    point_values
        .has_values()
        .then(|| Entry::new(origin, context.clock.now(), point_values.source_ts, &body))
}

/// `origin` has the new number.
pub(super) fn meter_changed(context: &DriverContext, origin: Arc<Origin>, previous: &str) -> Entry {
    let detail = json!({ "previous": previous, "current": origin.meter_id });
    context.event(origin, "meter_changed", &detail)
}

/// For a meter that has answered under this number. Journals the change, if another did before.
pub(super) fn note_meter(
    context: &DriverContext,
    origin: &Arc<Origin>,
    meter_id: String,
) -> Arc<Origin> {
    let previous: Option<String> = context.journal.note(METER, &origin.device_id);
    let origin = with_meter_id(origin, Some(meter_id));
    if previous != origin.meter_id {
        let event = previous.map(|it| meter_changed(context, origin.clone(), &it));
        let note = NoteChange::json(METER, &origin.device_id, &origin.meter_id);
        context.journal.force_append(Vec::from_iter(event), vec![note]);
    }
    origin
}

pub(super) fn with_meter_id(origin: &Arc<Origin>, meter_id: Option<String>) -> Arc<Origin> {
    match meter_id {
        Some(_) => Arc::new(Origin { meter_id, ..Origin::clone(origin) }),
        None => origin.clone(),
    }
}

pub(super) fn clock(time: DateTime) -> PointValues {
    PointValues::of([("clock".to_owned(), Some(Value::Text(time.to_string())))])
}

/// Adds the seconds by which a `clock` that has just been read is ahead of the gateway's.
pub(super) fn add_clock_drift(context: &DriverContext, point_values: &mut PointValues) {
    let clock = point_values.value("clock").and_then(|clock| clock.to_string().parse().ok());
    if let Some(clock) = clock.filter(|_| point_values.value("clock_drift").is_none()) {
        let drift = Number::integer(context.drift(clock).as_secs().into());
        point_values.points.push(PointValue::new("clock_drift", Some(Value::Number(drift))));
    }
}
