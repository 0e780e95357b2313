//! The actor of a terminal that speaks first and then sleeps. It is never polled.

use std::time::Duration;

use metergate_telemetry::{Downlink, Step};
use metergate_text::text;
use tokio::time::{Instant, sleep_until};

use super::{Fault, MISSES_UNTIL_OFFLINE, Mailbox, PointValues, Terminal};

/// What commands need of such a terminal.
pub trait Sleeper: Send + Sync {
    fn mailbox(&self) -> &Mailbox;

    /// For a step that has been validated. `None` for a read that the device cannot be asked for.
    fn letter(&self, step: &Step) -> Option<Downlink>;

    /// From what it has last reported.
    fn recall(&self, item: &str) -> Result<PointValues, Fault>;

    fn unit(&self, point: &str) -> Option<String>;

    /// When it last reported values. The mailbox is stirred each time.
    fn reported(&self) -> Option<Instant>;
}

/// Gives commands their turns, and judges the terminal by how long it has been silent.
pub async fn run_sleeper(terminal: &Terminal, interval: Duration) {
    let Terminal { shadow, queue, .. } = terminal;
    let give_turns = async {
        loop {
            match queue.call_next() {
                Some(mut turn) => while turn.requests.recv().await.is_some() {},
                None => queue.arrived.notified().await,
            }
        }
    };
    let patience = interval * MISSES_UNTIL_OFFLINE;
    let watch = async {
        loop {
            sleep_until(shadow.last_heard() + patience).await;
            if shadow.last_heard().elapsed() >= patience {
                shadow.lost(text!(
                    "no report for {patience}",
                    "已有 {patience} 未上报",
                    patience = humantime::format_duration(patience)
                ));
                shadow.online().await;
            }
        }
    };
    tokio::join!(give_turns, watch);
}
