//! How a simulated gateway carries out a command.

use metergate_telemetry::points::item_of;
use metergate_telemetry::{
    Answer, Command, CommandState, ItemResult, Progress, Value, Values, Verb,
};
use metergate_text::{Language, say};
use serde_json::json;

use super::gateway::Gateway;

impl Gateway {
    pub(super) fn answer(&mut self, command: &Command, ts: i64, language: Language) -> Answer {
        let blank = Answer {
            cmd_id: command.cmd_id.clone().unwrap_or_default(),
            action: command.action,
            to: command.to.clone(),
            accepted_ts: ts,
            finished_ts: Some(ts),
            ..Answer::default()
        };
        let Some(ids) = &command.device_ids else {
            let answer = Answer { device_id: command.device_id.clone(), ..blank };
            return self.carry_out(command, answer, language);
        };
        let results = Vec::from_iter(ids.iter().map(|id| {
            let part_of = Some(blank.cmd_id.clone());
            self.carry_out(
                command,
                Answer { device_id: id.clone(), part_of, ..blank.clone() },
                language,
            )
        }));
        let (state, progress) = (CommandState::of_all(&results), Some(Progress::of(&results)));
        Answer { state, progress, results, ..blank }
    }

    fn carry_out(&mut self, command: &Command, answer: Answer, language: Language) -> Answer {
        let (ts, action) = (answer.accepted_ts, command.action.name());
        let failed = |error: &str, message: String| Answer {
            state: CommandState::Failed,
            error: Some(error.to_owned()),
            message: Some(message),
            ..answer.clone()
        };
        let meter = self.meters.iter_mut().find(|it| it.id == answer.device_id);
        let Some(meter) = meter.filter(|it| it.actions().contains(&action) && !command.dry_run)
        else {
            return failed(
                "unsupported",
                say!(language, "The simulated device cannot do that.", "模拟设备不支持此操作。"),
            );
        };
        if meter.is_silent(ts) {
            return failed(
                "device_offline",
                say!(language, "The device is offline.", "设备离线。"),
            );
        }
        let state =
            |(name, state): (&str, &str)| Values(vec![(name.into(), Value::Text(state.into()))]);
        let done = |item: &str, values| ItemResult {
            item: item.to_owned(),
            ok: true,
            values,
            ..ItemResult::default()
        };
        let items = match command.action {
            Verb::Read => {
                let mut all = meter.poll(ts).0;
                all.extend(state(meter.switch()).0);
                let usual = || vec!["energy".to_owned(), meter.switch().0.to_owned()];
                let items = command.items.clone().unwrap_or_else(usual);
                Vec::from_iter(items.iter().map(|item| {
                    let its = all.iter().filter(|it| it.0 == *item || item_of(&it.0) == Some(item));
                    match Vec::from_iter(its.cloned()) {
                        values if values.is_empty() => ItemResult {
                            ok: false,
                            error: Some("unsupported".to_owned()),
                            text: say!(
                                language,
                                "The simulated device lacks it.",
                                "模拟设备没有此数据项。"
                            ),
                            ..done(item, Values::default())
                        },
                        values => done(item, Values(values)),
                    }
                }))
            }
            Verb::SetClock => vec![done("clock", Values::default())],
            _ => {
                let before = state(meter.switch());
                meter.is_switched_off = match (command.action, command.to.as_deref()) {
                    (Verb::Relay, Some("trip")) | (Verb::Valve, Some("close")) => true,
                    (_, Some("close" | "open")) => false,
                    _ => meter.is_switched_off,
                };
                vec![ItemResult { before, ..done(action, state(meter.switch())) }]
            }
        };
        let state = match items.iter().filter(|it| it.ok).count() {
            0 => CommandState::Failed,
            ok if ok < items.len() => CommandState::Partial,
            _ => CommandState::Succeeded,
        };
        if let (false, [item]) = (command.action == Verb::Read, &items[..]) {
            let detail = json!({
                "cmdId": answer.cmd_id, "partOf": answer.part_of, "route": "kafka", "by": command.by,
                "issuedTs": command.issued_ts, "action": action, "state": state, "items": items,
                "values": command.to.as_ref().map_or(json!({}), |to| json!({ "to": to })),
                "before": item.before, "after": item.values,
            });
            self.event(&answer.device_id, ts, "command", &detail);
        }
        Answer { state, items, ..answer }
    }
}
