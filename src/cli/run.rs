//! `run`: the agent's life as a service.

use std::path::Path;
use std::time::Duration;

use metergate_journal::Journal;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use crate::agent::Agent;
use crate::config::Config;
use crate::heap;

/// For running commands and the last upload. With the last commits, this keeps the exit within 10 s.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// A start may have to salvage a large journal on a slow card first.
const START_ALLOWANCE: Duration = Duration::from_hours(1);

pub(super) async fn run(path: &Path) -> anyhow::Result<()> {
    let (stop_signal, mut hangups) = (super::stop_signal()?, signal(SignalKind::hangup())?);
    let config = Config::load(path)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    // Each terminal that dials in takes a descriptor, and the usual soft limit is 1,024.
    if let Err(error) = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
    {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    notify(NotifyState::ExtendTimeoutUsec(START_ALLOWANCE.as_micros() as u32));
    let mut agent = Agent::start(config).await?;
    let status = agent.status();
    tracing::info!(
        gateway = status.gateway_id,
        devices = status.devices.len(),
        backlog = status.journal.backlog,
        "metergate {} started",
        env!("CARGO_PKG_VERSION"),
    );
    notify(NotifyState::Ready);
    let (journal, reloader) = (agent.journal(), agent.reloader());
    let reload_on_hangup = async {
        while hangups.recv().await.is_some() {
            // It logs its own outcome.
            let _ = reloader.reload().await;
        }
    };
    let outcome = tokio::select! {
        failure = agent.serve(stop_signal) => failure,
        _ = async { tokio::join!(reload_on_hangup, feed_watchdog(journal), heap::trim_for_ever()) } => Ok(()),
    };
    notify(NotifyState::Stopping);
    let stopped = agent.stop(STOP_GRACE).await;
    outcome.and(stopped)
}

/// Only a writer that has stopped answering, or a stuck runtime, lets the watchdog bite.
async fn feed_watchdog(journal: Journal) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        journal.writer_answers().await;
        notify(NotifyState::Watchdog);
        tokio::time::sleep(limit / 4).await;
    }
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}
