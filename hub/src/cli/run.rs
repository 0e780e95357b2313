//! `run`: the hub's life as a service.

use std::process::ExitCode;
use std::sync::Arc;

use sd_notify::NotifyState;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use super::check;
use crate::config::Config;
use crate::service::Service;
use crate::stop::Stop;
use crate::store::Influx;

pub(super) fn run(config: &Config, store: Influx, runtime: &Handle) -> anyhow::Result<ExitCode> {
    let (stop, store) = (Stop::default(), Arc::new(store));
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (runtime.block_on(async { signal(kind) })?, stop.clone());
        runtime.spawn(async move { signals.recv().await.inspect(|()| stop.request()) });
    }
    let service = Service::start(config, store.clone(), runtime, stop.clone())?;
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
        catalog = %if config.catalog.postgres.is_some() { "postgres" } else { "file" },
        redis = config.redis.is_some(),
        commands = kafka.command_topic.is_some(),
        listen = config.http.as_ref().map(|http| tracing::field::display(http.listen.0)),
        "metergate-hub {} started",
        env!("CARGO_PKG_VERSION"),
    );
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    // Each of these is waited for, while the rest goes on.
    let kafka = kafka.clone();
    std::thread::spawn(move || {
        for finding in check::topics(&kafka).into_iter().chain([check::store(&*store)]) {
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
