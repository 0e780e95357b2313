//! Decides when a hole in a gateway's seqs is a loss, and no longer a record on its way.
//!
//! A gateway claims that Kafka has its records up to some seq. The partitions' ends are measured
//! after that. Once the group has committed those, and all the instances' notes have been read,
//! whatever is absent up to that seq will not come.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::catalog::GatewayKey;
use crate::kafka::Progress;
use crate::parts::Parts;
use crate::seqs::Claim;

/// With no heartbeat the claim is the highest seq, and a lower one may be in a batch that is retried.
const UNCLAIMED_GRACE: Duration = Duration::from_secs(10);

/// For the gateways with heartbeats, and for those without.
#[derive(Default)]
pub(super) struct Counting([Option<Claims>; 2]);

struct Claims {
    claims: Vec<(GatewayKey, Claim)>,
    /// The ends must be measured after this.
    not_before: Instant,
    ends: Option<Arc<Progress>>,
}

impl Counting {
    pub(super) fn round(&mut self, parts: &Parts) -> anyhow::Result<()> {
        let progress = parts.persistence.progress();
        let is_passed = self.0.each_mut().map(|waiting| {
            waiting.as_mut().zip(progress.as_ref()).is_some_and(|(it, now)| {
                now.began > it.not_before && now.has_passed(it.ends.get_or_insert(now.clone()))
            })
        });
        parts.load()?;
        for ((waiting, is_passed), has_heartbeats) in
            self.0.iter_mut().zip(is_passed).zip([true, false])
        {
            let passed = waiting.take_if(|_| is_passed);
            passed
                .iter()
                .flat_map(|it| &it.claims)
                .for_each(|(key, claim)| parts.seqs.settle(key, claim));
            if waiting.is_none() {
                *waiting = Claims::new(parts, has_heartbeats)?;
            }
        }
        Ok(())
    }
}

impl Claims {
    fn new(parts: &Parts, has_heartbeats: bool) -> anyhow::Result<Option<Self>> {
        let mut claims = Vec::new();
        for key in parts.directory.gateways(None)? {
            let heartbeat = parts
                .config
                .kafka
                .status_topic
                .as_ref()
                .and_then(|_| parts.statuses.heartbeat(&key));
            let acked = heartbeat.and_then(|it| it.claim());
            if acked.is_some() == has_heartbeats {
                claims
                    .extend(parts.seqs.claims(&key, acked).into_iter().map(|it| (key.clone(), it)));
            }
        }
        let not_before =
            Instant::now() + if has_heartbeats { Duration::ZERO } else { UNCLAIMED_GRACE };
        Ok((!claims.is_empty()).then_some(Self { claims, not_before, ends: None }))
    }
}
