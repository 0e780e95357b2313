//! The realtime group. It knows nothing of intervals, watermarks or the store.

mod gateway_statuses;
mod live_table;
mod snapshot;
mod values;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use metergate_support::clock::unix_ms;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;

pub(crate) use self::gateway_statuses::{DeclaredGap, GatewayStatuses, Software, State};
pub(crate) use self::live_table::LiveTable;

pub(crate) use self::snapshot::Snapshot;
use self::values::LiveValues;
pub(crate) use self::values::{DeviceKey, Newest};
use crate::failures::Failures;
use crate::kafka::{Group, Role};
use crate::message::Sender;
use crate::metrics::METRICS;
use crate::normalise::{Body, Normal, Normaliser, Record};
use crate::stop::Stop;

const GROUP: &str = Role::Realtime.name();
const MAX_HEARTBEAT_BYTES: usize = 16 << 10;

pub(crate) struct Realtime {
    pub(crate) normaliser: Arc<Normaliser>,
    pub(crate) live_table: Arc<LiveTable>,
    pub(crate) gateway_statuses: Arc<GatewayStatuses>,
    pub(crate) logs_batches: bool,
}

/// One batch, with the newest value of each point.
#[derive(Default)]
struct Coalesced {
    devices: HashMap<DeviceKey, LiveValues>,
    received: usize,
    oldest_ingest_ts: Option<i64>,
}

impl Realtime {
    pub(crate) fn run(self, mut group: Group, stop: &Stop) -> anyhow::Result<()> {
        let mut failures = Failures::of("show a live value");
        loop {
            let batch = group.next_batch(stop)?;
            group.has_rebalanced();
            if batch.is_empty() {
                continue;
            }
            let (start, mut coalesced) = (Instant::now(), Coalesced::default());
            for message in &batch {
                // Waiting for one device's entry would freeze every live page.
                let fate =
                    failures.judge(self.take(message, &mut coalesced)).unwrap_or("unchecked");
                METRICS.records.with_label_values(&[GROUP, fate]).inc();
            }
            self.publish(coalesced, batch.len(), start);
        }
    }

    fn take(&self, message: &OwnedMessage, batch: &mut Coalesced) -> anyhow::Result<&'static str> {
        let json = message.payload().unwrap_or_default();
        match self.normaliser.normalise(message.topic(), json)? {
            Normal::Record(record) | Normal::Latest(record) => match record {
                Record { head, body: Body::Reading(reading), .. } if !reading.points.is_empty() => {
                    batch.received += reading.points.len();
                    let times = batch.oldest_ingest_ts.into_iter().chain(head.ingest_ts);
                    batch.oldest_ingest_ts = times.min();
                    let key = (head.tenant_id.clone(), head.device_id.clone());
                    batch.devices.entry(key).or_default().add(&head, reading.points);
                }
                Record { head, body: Body::Gap(gap), .. } => {
                    self.gateway_statuses.declare(&head, gap)
                }
                _ => {}
            },
            Normal::Heartbeat(Sender { tenant_id, gateway_id })
                if json.len() <= MAX_HEARTBEAT_BYTES =>
            {
                let sent_ts = message.timestamp().to_millis();
                self.gateway_statuses.hear(
                    (tenant_id, gateway_id),
                    serde_json::from_slice(json)?,
                    sent_ts,
                );
            }
            // The persistence group tells the DLQ.
            Normal::Refused(_) | Normal::Heartbeat(_) => return Ok("refused"),
            Normal::Foreign => return Ok("ignored"),
        }
        Ok("accepted")
    }

    fn publish(&self, batch: Coalesced, records: usize, start: Instant) {
        let coalesced = batch.devices.values().map(|values| values.0.len()).sum();
        let devices = batch.devices.into_iter();
        let published = devices.map(|(key, values)| self.live_table.merge(key, values)).sum();
        self.live_table.announce();

        let fates =
            [("received", batch.received), ("coalesced", coalesced), ("published", published)];
        METRICS.count_points(GROUP, &fates);
        if let Some(ingest_ts) = batch.oldest_ingest_ts {
            let age_ms = unix_ms().saturating_sub(ingest_ts).max(0);
            METRICS.freshness.observe(age_ms as f64 / 1000.0);
        }
        let cost = METRICS.time(GROUP, start.elapsed());
        if self.logs_batches {
            tracing::info!(
                records,
                receivedPoints = batch.received,
                coalescedPoints = coalesced,
                published,
                costMs = cost,
                "Realtime batch processed"
            );
        }
    }
}
