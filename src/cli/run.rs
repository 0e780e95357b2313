use std::path::Path;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::agent::Agent;
use crate::config::Config;

/// For running commands and the last upload. With the last commits, this keeps the exit within 10 s.
const STOP_GRACE: Duration = Duration::from_secs(5);

pub(super) async fn run(path: &Path) -> anyhow::Result<()> {
    let stop_signal = super::stop_signal()?;
    let config = Config::load(path)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    // Each terminal that dials in takes a descriptor, and the usual soft limit is 1,024.
    if let Err(error) = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
    {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let mut agent = Agent::start(config)?;
    let status = agent.status();
    tracing::info!(
        gateway = status.gateway_id,
        devices = status.devices.len(),
        backlog = status.journal.backlog,
        "metergate {} started",
        env!("CARGO_PKG_VERSION"),
    );
    let outcome = tokio::select! {
        () = stop_signal => Ok(()),
        failure = agent.failure() => Err(failure),
    };
    let stopped = agent.stop(STOP_GRACE).await;
    outcome.and(stopped)
}
