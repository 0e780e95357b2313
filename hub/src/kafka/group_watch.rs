//! Measures how far a group has come, and notices when one of its topics is deleted and made again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use metergate_kafka::TopicIds;
use parking_lot::Mutex;

use super::offsets::{Place, Reach};
use super::{Offsets, Role};
use crate::config::Kafka;
use crate::metrics::METRICS;
use crate::stop::{Stop, Stopped};

const INTERVAL: Duration = Duration::from_secs(2);

/// What is known of one group.
#[derive(Default)]
pub(crate) struct Watch {
    /// `None` while it cannot be measured.
    progress: Mutex<Option<Arc<Progress>>>,
    remakes: AtomicU64,
    /// This instance's, once for each thread that has it.
    owned: Mutex<Vec<Place>>,
}

pub(crate) struct Progress {
    /// No offset in it is from before then.
    pub(crate) began: Instant,
    pub(crate) partitions: BTreeMap<Place, Reach>,
}

impl Watch {
    pub(crate) fn progress(&self) -> Option<Arc<Progress>> {
        self.progress.lock().clone()
    }

    pub(super) fn remakes(&self) -> u64 {
        self.remakes.load(Ordering::Relaxed)
    }

    pub(super) fn move_partitions(&self, before: &BTreeSet<Place>, now: &BTreeSet<Place>) {
        let (mut owned, mut before) = (self.owned.lock(), before.clone());
        owned.retain(|it| !before.remove(it));
        owned.extend(now.iter().cloned());
    }

    /// What only one instance should do falls to the one with the first partition.
    pub(crate) fn is_leader(&self) -> bool {
        self.progress().is_some_and(|it| {
            it.partitions.keys().next().is_some_and(|first| self.owned.lock().contains(first))
        })
    }
}

impl Progress {
    /// Whether the group has dealt with all that the partitions held at `earlier`.
    pub(crate) fn has_passed(&self, earlier: &Self) -> bool {
        self.behind(earlier).next().is_none()
    }

    /// For the realtime group, which begins at the end of a partition that it has no offset for.
    pub(crate) fn has_passed_where_committed(&self, earlier: &Self) -> bool {
        self.behind(earlier).all(|it| !it.has_committed)
    }

    fn behind<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a Reach> {
        earlier.partitions.iter().filter_map(|(place, then)| {
            self.partitions.get(place).filter(|now| now.next < then.end.min(now.end))
        })
    }
}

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
            // If it fails, the group begins at the ends by itself.
            let _ = offsets.begin_at_the_ends();
        }
        Ok(Self { config: config.clone(), role, offsets: Some(offsets), ids: TopicIds::default() })
    }

    pub(crate) fn run(&mut self, watch: &Watch, stop: &Stop) -> Result<(), Stopped> {
        let group = [self.role.name()];
        loop {
            let progress = stop.retry("reach Kafka", || {
                // No figure is better than the last one, which may be 0.
                self.measure(watch).inspect_err(|_| {
                    *watch.progress.lock() = None;
                    let _ = METRICS.lag.remove_label_values(&group);
                })
            })?;
            METRICS
                .lag
                .with_label_values(&group)
                .set(progress.partitions.values().map(Reach::lag).sum());
            *watch.progress.lock() = Some(progress.into());
            stop.rest(INTERVAL)?;
        }
    }

    fn measure(&mut self, watch: &Watch) -> anyhow::Result<Progress> {
        let (began, new) = (Instant::now(), || Offsets::new(&self.config, self.role));
        let mut offsets = self.offsets.take().map_or_else(new, Ok)?;
        if offsets.has_remade_topic(&mut self.ids)? {
            watch.remakes.fetch_add(1, Ordering::Relaxed);
            offsets = new()?;
        }
        let partitions = offsets.reaches()?;
        self.offsets = Some(offsets);
        Ok(Progress { began, partitions })
    }
}
