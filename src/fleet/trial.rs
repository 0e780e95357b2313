//! Keeps what is on trial once it works as well as what ran before, and otherwise gives it up.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use metergate_core::status::UplinkState;
use metergate_core::terminal::Edition;
use metergate_text::{Text, text};
use tokio_util::sync::CancellationToken;

use super::launcher::Launcher;
use super::staging::some_of;
use super::updater::Site;
use crate::api::AgentHandle;
use crate::updates::{State, Trial};

const LOOK: Duration = Duration::from_millis(250);
/// A trial runs for a tenth of its time at least, to meet a fault that does not show at once.
const LEAST_SHARE: u32 = 10;
/// After a start, devices get this long to show that they can be read.
const SETTLING: Duration = Duration::from_mins(5);

/// For how long a new binary may give no sign of life.
pub(super) fn patience(trial: Duration) -> Duration {
    trial.clamp(Duration::from_secs(10), Duration::from_mins(2))
}

/// Each device that is asked for its values: `None` unless it is being read, and else whether without a fault.
fn look(agent: &AgentHandle) -> BTreeMap<String, Option<bool>> {
    let mut found = BTreeMap::new();
    for terminal in agent.terminals().iter().filter(|it| it.sleeper.is_none()) {
        for (index, _) in
            terminal.shadow.devices().iter().enumerate().filter(|it| !it.1.is_terminal)
        {
            let status = terminal.status(index);
            let is_read = status.state == metergate_core::status::Presence::Online
                && !terminal.shadow.latest(index, Edition::default()).is_empty();
            found.insert(status.id, is_read.then_some(status.last_error.is_none()));
        }
    }
    found
}

/// A box that has just started has read nothing yet, and anything would pass against that. `None` if cancelled.
pub(super) fn devices_read(
    site: &Site,
    trial_seconds: u64,
    cancelled: &CancellationToken,
) -> Option<BTreeMap<String, bool>> {
    let settling = SETTLING.min(Duration::from_secs(trial_seconds));
    while !cancelled.is_cancelled() {
        let found = look(&site.agent);
        if found.values().all(Option::is_some) || site.started.elapsed() >= settling {
            return Some(found.into_iter().filter_map(|(id, it)| Some((id, it?))).collect());
        }
        std::thread::sleep(4 * LOOK);
    }
    None
}

pub(super) async fn judge(site: Site) {
    if let Some(trial) = site.state().trial {
        let fault = watch(&site.agent, trial).await;
        let (is_kept, restart) = (fault.is_none(), &site.agent.fleet.restart);
        let end = move |state: &mut State| match fault {
            Some(fault) => state.give_up(&fault),
            None => state.keep(),
        };
        let outcome =
            site.edit(end).await.inspect_err(|it| tracing::error!("cannot end the trial: {it:#}"));
        // A new binary ends too, so that it no longer runs beneath the installed one.
        if outcome.is_err() || !is_kept || Launcher::is_supervised() {
            return restart.cancel();
        }
        // This makes it the last good configuration.
        let _ = site.agent.reloader.reload().await;
        site.show(None);
        let store = site.store.clone();
        let _ = super::blocking(move || store.tidy()).await;
    }
    site.pay_event().await;
}

/// Gives what has failed, if anything.
async fn watch(agent: &AgentHandle, trial: Trial) -> Option<Text> {
    let (began, time, mut unread) =
        (Instant::now(), Duration::from_secs(trial.seconds), trial.devices);
    let acked_before = agent.context.journal.progress().acked_seq;
    loop {
        tokio::time::sleep(LOOK).await;
        if !unread.is_empty() {
            let found = look(agent);
            unread.retain(|id, was_whole| found.get(id).copied().flatten() < Some(*was_whole));
        }
        let fault = uplink_fault(agent, acked_before).or_else(|| device_fault(agent, &unread));
        if began.elapsed() >= if fault.is_some() { time } else { time / LEAST_SHARE } {
            return fault;
        }
    }
}

fn uplink_fault(agent: &AgentHandle, acked_before: u64) -> Option<Text> {
    let (status, progress) = (agent.uplink()?.status(), agent.context.journal.progress());
    let has_delivered = progress.acked_seq > acked_before || progress.backlog() == 0;
    if status.state == UplinkState::Up && has_delivered {
        return status.topic_errors.into_values().next();
    }
    let fault = text!("the broker was not reached", "未能连上 Kafka");
    Some(status.last_error.into_iter().fold(fault, Text::because))
}

fn device_fault(agent: &AgentHandle, unread: &BTreeMap<String, bool>) -> Option<Text> {
    let first = agent.command_service.target(unread.keys().next()?).ok();
    let fault = text!(
        "devices were no longer read: {devices}",
        "以下设备采集不到：{devices}",
        devices = some_of(unread.keys())
    );
    Some(
        first
            .and_then(|it| it.terminal.status(it.index).last_error)
            .into_iter()
            .fold(fault, Text::because),
    )
}
