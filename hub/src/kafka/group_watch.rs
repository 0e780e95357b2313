//! Measures a group's lag, and notices when one of its topics is deleted and made again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use metergate_kafka::TopicIds;

use super::{Offsets, Role};
use crate::config::Kafka;
use crate::metrics::METRICS;
use crate::stop::{Stop, Stopped};

const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct GroupWatch {
    config: Kafka,
    role: Role,
    /// `None` after a failure, which may lie in the client.
    offsets: Option<Offsets>,
    ids: TopicIds,
}

impl GroupWatch {
    /// Call it before the group is joined.
    pub(crate) fn new(config: &Kafka, role: Role) -> anyhow::Result<Self> {
        let offsets = Offsets::new(config, role)?;
        if role == Role::Realtime {
            // It fails while another instance runs, and the group then begins at the ends itself.
            let _ = offsets.begin_at_the_ends();
        }
        Ok(Self { config: config.clone(), role, offsets: Some(offsets), ids: TopicIds::default() })
    }

    pub(crate) fn run(&mut self, must_rejoin: &AtomicBool, stop: &Stop) -> Result<(), Stopped> {
        let group = [self.role.name()];
        loop {
            let lag = stop.retry("measure a group's lag", || {
                // No figure is better than the last one, which may be 0.
                self.measure(must_rejoin)
                    .inspect_err(|_| drop(METRICS.lag.remove_label_values(&group)))
            })?;
            METRICS.lag.with_label_values(&group).set(lag);
            stop.rest(INTERVAL)?;
        }
    }

    fn measure(&mut self, must_rejoin: &AtomicBool) -> anyhow::Result<i64> {
        let new = || Offsets::new(&self.config, self.role);
        let mut offsets = self.offsets.take().map_or_else(new, Ok)?;
        if offsets.has_remade_topic(&mut self.ids)? {
            must_rejoin.store(true, Ordering::Relaxed);
            offsets = new()?;
        }
        let lag = offsets.lag()?;
        self.offsets = Some(offsets);
        Ok(lag)
    }
}
