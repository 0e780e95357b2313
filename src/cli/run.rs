//! `run`: the agent's life as a service.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use metergate_core::settings::ConfigError;
use metergate_text::Text;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use crate::agent::{Agent, choose_configuration};
use crate::fleet::Launcher;
use crate::heap;
use crate::systemd::{feed_watchdog, notify};

/// For running commands and the last upload. With the last commits, this keeps the exit within 10 s.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// A start may have to salvage a large journal on a slow card first.
const START_ALLOWANCE: Duration = Duration::from_hours(1);

pub(super) async fn run(path: &Path) -> anyhow::Result<()> {
    let (mut stop_signal, mut hangups) =
        (pin!(super::stop_signal()?), signal(SignalKind::hangup())?);
    let launcher = Launcher::new(path);
    if !launcher.hand_over(stop_signal.as_mut()).await? {
        return Ok(());
    }
    let mut agent = match start(path, &launcher).await {
        Err(error) if launcher.give_up_trial(&Text::of(&error)) => return launcher.start_again(),
        other => other?,
    };
    notify(NotifyState::Ready);
    let (journal, reloader, restart) = (agent.journal(), agent.reloader(), agent.restart_wish());
    let reload_on_hangup = async {
        while hangups.recv().await.is_some() {
            // It logs its own outcome.
            let _ = reloader.reload().await;
        }
    };
    // Only a writer that has stopped answering, or a stuck runtime, lets the watchdog bite.
    let watchdog = feed_watchdog(async || journal.writer_answers().await);
    let mut restarts = false;
    let end = async {
        restarts = tokio::select! { biased; () = &mut stop_signal => false, () = restart.cancelled() => true }
    };
    let outcome = tokio::select! {
        failure = agent.serve(end) => failure,
        _ = async { tokio::join!(reload_on_hangup, watchdog, heap::trim_for_ever(), launcher.note_steady_in_time()) } => Ok(()),
    };
    notify(if restarts { NotifyState::Watchdog } else { NotifyState::Stopping });
    outcome.and(agent.stop(STOP_GRACE).await)?;
    launcher.note_steady();
    if restarts && stop_signal.now_or_never().is_none() { launcher.start_again() } else { Ok(()) }
}

async fn start(path: &Path, launcher: &Launcher) -> anyhow::Result<Agent> {
    let (config, refused) = choose_configuration(path)?;
    if let Some(cause) = &refused {
        // The last good configuration would pass the trial in the new one's name.
        if launcher.is_trying() {
            return Err(ConfigError(cause.clone()).into());
        }
        tracing::error!("the configuration is refused, and the last good one runs: {cause}");
    }
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    // Each terminal that dials in takes a descriptor, and the usual soft limit is 1,024.
    if let Err(error) = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
    {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    notify(NotifyState::ExtendTimeoutUsec(START_ALLOWANCE.as_micros() as u32));
    let agent = Agent::start(config, refused).await?;
    let status = agent.status();
    tracing::info!(
        gateway = status.gateway_id,
        devices = status.devices.len(),
        backlog = status.journal.backlog,
        "metergate {} started",
        env!("CARGO_PKG_VERSION"),
    );
    Ok(agent)
}
