//! What the agent tells its service manager, if it has one.

use sd_notify::NotifyState;

/// Feeds the watchdog for as long as `is_alive` returns.
pub(crate) async fn feed_watchdog(is_alive: impl AsyncFn()) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        is_alive().await;
        notify(NotifyState::Watchdog);
        tokio::time::sleep(limit / 4).await;
    }
}

pub(crate) fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}
