//! `run`: the hub's life as a service.

use std::process::ExitCode;
use std::sync::Arc;

use sd_notify::NotifyState;

use tokio::signal::unix::{SignalKind, signal};

use super::check;
use crate::parts::Parts;
use crate::service::Service;

pub(super) fn stop_at_signals(Parts { runtime, stop, .. }: &Parts) -> std::io::Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (runtime.block_on(async { signal(kind) })?, stop.clone());
        runtime.spawn(async move { signals.recv().await.inspect(|()| stop.request()) });
    }
    Ok(())
}

pub(super) fn run(parts: &Arc<Parts>) -> anyhow::Result<ExitCode> {
    let Parts { config, runtime, stop, .. } = &**parts;
    stop_at_signals(parts)?;
    let service = Service::start(parts)?;
    let (kafka, history) = (&config.kafka, &config.history);
    tracing::info!(
            mode = %"split",
            rawTopic = %kafka.raw_topic,
            dlqTopic = %kafka.dlq_topic,
            realtimeRawGroup = %&*kafka.realtime_group,
            persistenceRawGroup = %&*kafka.persistence_group,
            samplingEnabled = true,
            lateWindow = %humantime::format_duration(history.late_window.0),
            replayEnabled = history.replay_enabled,
            store = %history.store()?.name(),
    catalog = %if config.catalog.postgres.is_some() { "postgres" } else { "file" },
            redis = config.redis.is_some(),
            webhook = config.webhook.is_some(),
    commands = kafka.command_topic.is_some(),
            listen = config.http.as_ref().map(|http| tracing::field::display(http.listen.0)),
            "metergate-hub {} started",
            env!("CARGO_PKG_VERSION"),
        );
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    // Each of these is waited for, while the rest goes on.
    let parts = parts.clone();
    std::thread::spawn(move || {
        for finding in check::topics(&parts.config)
            .into_iter()
            .chain([check::store(&parts.config, &parts.store)])
        {
            if !finding.ok {
                tracing::warn!("{}: {}", finding.subject, finding.text);
            }
        }
    });
    runtime.block_on(stop.requested());
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    service.stop()?;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}
