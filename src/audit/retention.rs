//! What retention can have removed. Whatever it cannot be shown to have removed counts as missing.

use std::time::Duration;

use super::source::Stretch;
use crate::kafka::Kafka;

/// Kafka's own, for a broker that does not tell.
const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);

#[derive(Default)]
pub(super) struct Retention {
    /// The partitions that have lost their beginning.
    pub(super) cuts: Vec<Cut>,
    /// A record from before this time is old enough to have expired.
    pub(super) old_before_ms: i64,
}

pub(super) struct Cut {
    /// An index among the audit's stretches.
    pub(super) partition: usize,
    /// How many messages are gone.
    pub(super) removed: u64,
    pub(super) is_empty: bool,
}

impl Retention {
    pub(super) async fn of(config: &Kafka, stretches: &[Stretch]) -> Self {
        let cut = stretches.iter().enumerate().filter(|(_, it)| it.next > 0);
        let mut retention = Self { cuts: Vec::new(), old_before_ms: i64::MIN };
        for topic in config.record_topics() {
            let cuts = cut.clone().filter(|(_, it)| it.topic == topic);
            let cuts = Vec::from_iter(cuts.map(|(partition, it)| Cut {
                partition,
                removed: it.next as u64,
                is_empty: it.next == it.end,
            }));
            if !cuts.is_empty()
                && let kept_ms @ 0.. = kept_ms(config, &topic).await
            {
                let old_before_ms = metergate_support::clock::unix_ms().saturating_sub(kept_ms);
                retention.old_before_ms = retention.old_before_ms.max(old_before_ms);
            }
            retention.cuts.extend(cuts);
        }
        retention
    }

    pub(super) fn removed(&self) -> u64 {
        self.cuts.iter().map(|cut| cut.removed).sum()
    }
}

/// Negative for ever.
async fn kept_ms(config: &Kafka, topic: &str) -> i64 {
    let settings = crate::kafka::topic_settings(config, topic).await;
    settings.and_then(|it| it.get("retention.ms")?.parse().ok()).unwrap_or_else(|| {
        tracing::warn!("the retention of {topic} cannot be read, and is taken to be 7 days");
        DEFAULT_RETENTION.as_millis() as i64
    })
}
