//! What an action comes to on one device, if the device and the caller allow it.

use std::sync::atomic::Ordering::Relaxed;

use metergate_telemetry::{Action, Change, Control, MAX_ITEMS, Step};
use metergate_text::text;

use super::{Refusal, Target};
use crate::terminal::InvalidStep;

const MAX_REFETCH_DAYS: i64 = 1100;

pub(super) fn steps(
    target: &Target,
    action: &Action,
    may_control: bool,
) -> Result<Vec<Step>, Refusal> {
    let (capabilities, mut steps) = (&target.terminal.capabilities, action.steps());
    if action.changes_device() && target.terminal.shadow.context().withholds_changes.load(Relaxed) {
        return Err(Refusal::ConfigRefused);
    }
    if steps.is_empty() {
        steps = capabilities.usual_items(target.index).into_iter().map(Step::Read).collect();
    }
    if steps.len() > MAX_ITEMS {
        return Err(Refusal::Invalid(text!(
            "the device has more than {MAX_ITEMS} items, so `items` must choose",
            "设备的数据项超过 {MAX_ITEMS} 个，须用 `items` 指定"
        )));
    }
    if matches!(action, Action::Archive(_)) && !target.device().is_terminal {
        return Err(Refusal::InvalidStep(
            "archive".to_owned(),
            InvalidStep::Value(text!(
                "only a concentrator has one, so give the id of its entry in [terminals]",
                "只有集中器才有档案，请使用 [terminals] 中的终端编号"
            )),
        ));
    }
    for step in &mut steps {
        let item = step.item().to_owned();
        match step {
            Step::Read(_) => {}
            Step::Refetch(from_ts) => check_refetch(target, *from_ts)?,
            Step::Change(change) => {
                if *change == Change::SetClock
                    && may_control
                    && target.device().control.contains(&Control::Clock)
                {
                    *change = Change::WriteClock;
                }
                check_control(target, change, may_control)?;
                capabilities
                    .validate(target.index, change)
                    .map_err(|it| Refusal::InvalidStep(item, it))?;
            }
        }
    }
    Ok(steps)
}

fn check_control(target: &Target, change: &Change, may_control: bool) -> Result<(), Refusal> {
    let needed = target.terminal.capabilities.needs(target.index, change);
    match needed.iter().find(|it| !target.device().control.contains(it)) {
        Some(missing) => Err(Refusal::ControlDisabled(*missing)),
        None if needed.is_empty() || may_control => Ok(()),
        None => Err(Refusal::NeedsControlToken),
    }
}

fn check_refetch(target: &Target, from_ts: i64) -> Result<(), Refusal> {
    let age_ms = metergate_support::clock::unix_ms().saturating_sub(from_ts);
    if !target.device().can_refetch() {
        Err(Refusal::InvalidStep("history".to_owned(), InvalidStep::Unsupported))
    } else if !(0..=MAX_REFETCH_DAYS * 86_400_000).contains(&age_ms) {
        Err(Refusal::Invalid(text!(
            "a refetch must begin within the last {MAX_REFETCH_DAYS} days",
            "补抄的起始时间须在最近 {MAX_REFETCH_DAYS} 天之内"
        )))
    } else {
        Ok(())
    }
}
