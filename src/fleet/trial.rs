//! Keeps what is on trial once it works as well as what ran before, and otherwise gives it up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use metergate_core::status::{Presence, UplinkState};
use metergate_core::terminal::Edition;
use metergate_text::{Text, text};
use tokio_util::sync::CancellationToken;

use super::launcher::Launcher;
use super::staging::some_of;
use super::updater::Site;
use crate::api::AgentHandle;
use crate::updates::{Level, Trial};

const LOOK: Duration = Duration::from_millis(250);
/// A trial runs for a tenth of its time at least, to meet a fault that does not show at once.
const LEAST_SHARE: u32 = 10;
/// After a start, devices get this long to show that they can be read.
const SETTLING: Duration = Duration::from_mins(5);

/// For how long a new binary may give no sign of life.
pub(super) fn patience(trial: Duration) -> Duration {
    trial.clamp(Duration::from_secs(10), Duration::from_mins(2))
}

/// How well each device works. `None` if not at all.
fn look(agent: &AgentHandle) -> BTreeMap<String, Option<Level>> {
    let mut found = BTreeMap::new();
    for terminal in agent.terminals().iter() {
        for index in 0..terminal.shadow.devices().len() {
            let (status, is_polled) =
                (terminal.status(index), terminal.capabilities.is_polled(index));
            let has_values = || !terminal.shadow.latest(index, Edition::default()).is_empty();
            let level = match (status.state == Presence::Online, status.last_error) {
                // It may be asleep for longer than any trial.
                _ if terminal.sleeper.is_some() => Some(Level::Listed),
                (is_online, _) if !is_polled => is_online.then_some(Level::Online),
                (true, None) if has_values() => Some(Level::ReadWhole),
                (is_online, _) => (is_online && has_values()).then_some(Level::Read),
            };
            found.insert(status.id, level);
        }
    }
    found
}

/// Of those that bring sleepers' reports from a server.
fn connected_links(agent: &AgentHandle) -> BTreeSet<String> {
    let links = agent.context.link_statuses.list().into_iter();
    links.filter(|it| it.counts.contains_key("connections")).map(|it| it.id).collect()
}

/// The devices and the links that work now. A box that has just started has read nothing yet, and
/// anything would pass against that. `None` if it is cancelled.
pub(super) fn expectations(
    site: &Site,
    trial_seconds: u64,
    cancelled: &CancellationToken,
) -> Option<(BTreeMap<String, Level>, BTreeSet<String>)> {
    let settling = SETTLING.min(Duration::from_secs(trial_seconds));
    while !cancelled.is_cancelled() {
        let found = look(&site.agent);
        if found.values().all(Option::is_some) || site.started.elapsed() >= settling {
            let devices = found.into_iter().filter_map(|(id, it)| Some((id, it?)));
            return Some((devices.collect(), connected_links(&site.agent)));
        }
        std::thread::sleep(4 * LOOK);
    }
    None
}

pub(super) async fn judge(site: Site) {
    if let Some(trial) = site.state().trial {
        let fault = watch(&site.agent, trial).await;
        let (is_kept, store) = (fault.is_none(), site.store.clone());
        let snapshot = site.agent.fleet.view.lock().on_trial.take().filter(|_| is_kept);
        let end = move || {
            store.edit(|state| {
                match fault {
                    Some(fault) => state.give_up(&fault),
                    None => state.keep(),
                }
                Ok(())
            })?;
            snapshot.map(|it| store.save_last_good(&it)).transpose().and_then(|_| store.tidy())
        };
        let outcome = super::blocking(end)
            .await
            .inspect_err(|it| tracing::error!("cannot end the trial: {it:#}"));
        // A new binary ends too, so that it no longer runs beneath the installed one.
        if outcome.is_err() || !is_kept || Launcher::is_supervised() {
            return site.agent.fleet.restart.cancel();
        }
        site.show(None);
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
            unread.retain(|id, before| found.get(id).copied().flatten() < Some(*before));
        }
        let link_fault = || {
            let link = trial.links.difference(&connected_links(agent)).next()?.clone();
            Some(text!("link {link} no longer connected", "链路 {link} 连接不上"))
        };
        let hub_fault = || {
            let awaits_hub = agent.fleet.view.lock().update.as_ref()?.awaits_hub;
            awaits_hub.then(|| text!(
                "the hub was not heard through the new brokers and topics; sign with --other-hub if that is meant",
                "通过新的 Kafka 地址和主题收不到平台的消息；如确要迁往其他平台，请在签名时加上 --other-hub"
            ))
        };
        let fault = uplink_fault(agent, acked_before)
            .or_else(|| device_fault(agent, &unread))
            .or_else(link_fault)
            .or_else(hub_fault);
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

fn device_fault(agent: &AgentHandle, unread: &BTreeMap<String, Level>) -> Option<Text> {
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
