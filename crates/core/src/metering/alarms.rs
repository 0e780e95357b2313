//! Raises an alarm once a value has stayed past its limit, and clears it once it has stayed back.

use std::collections::BTreeMap;

use metergate_telemetry::{Reading, Value};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::settings::Alarm;

/// By point, side and limit. One that is clear and calm has no entry.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Alarms(BTreeMap<String, State>);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    is_raised: bool,
    /// Since when the value has said otherwise.
    since_ts: Option<i64>,
}

impl Alarms {
    /// Tells whether there is something to save.
    pub(super) fn check(
        &mut self,
        alarms: &[Alarm],
        reading: &Reading,
        ts: i64,
        events: &mut Vec<(&'static str, serde_json::Value)>,
    ) -> bool {
        let mut must_save = false;
        for alarm in alarms {
            let found = reading.points().find(|(name, _)| *name == alarm.point);
            let Some(value) = found.and_then(|(_, it)| it.number()) else { continue };
            for (side, limit) in alarm.limits() {
                let key = key(alarm, side, limit);
                let is_past =
                    if side == "below" { limit.exceeds(value) } else { value.exceeds(limit) };
                let before = self.0.remove(&key).unwrap_or_default();
                let since_ts = before.since_ts.map_or(ts, |since| since.min(ts));
                let mut now =
                    State { since_ts: (is_past != before.is_raised).then_some(since_ts), ..before };
                if now.since_ts.is_some() && ts - since_ts >= alarm.patience.as_millis() as i64 {
                    now = State { is_raised: is_past, since_ts: None };
                    let detail = json!({ "point": alarm.point, "value": Value::Number(value), "limit": Value::Number(limit), "side": side, "sinceTs": since_ts });
                    events.push((if is_past { "alarm" } else { "alarm_cleared" }, detail));
                }
                must_save |= now != before;
                self.0.extend((now != State::default()).then_some((key, now)));
            }
        }
        must_save
    }

    pub(super) fn forget_all_but(&mut self, alarms: &[Alarm]) {
        let keys = alarms
            .iter()
            .flat_map(|alarm| alarm.limits().map(|(side, limit)| key(alarm, side, limit)));
        let keys = Vec::from_iter(keys);
        self.0.retain(|key, _| keys.contains(key));
    }
}

fn key(alarm: &Alarm, side: &str, limit: metergate_telemetry::Number) -> String {
    format!("{} {side} {} {}", alarm.point, limit.normalized(), alarm.patience.as_millis())
}
