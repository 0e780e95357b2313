//! The persistence group. For each batch: the store, the DLQ, the watermarks, and then the offsets.
//!
//! A batch that is cut short is read again by someone, and storing a row twice changes nothing.

mod batch_writer;
mod resends;
mod watermark;
mod watermarks;

use std::time::Instant;

use hashlink::LruCache;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;

pub(crate) use self::batch_writer::BatchWriter;
use self::batch_writer::{Failure, Tally};
use self::resends::Resends;
pub(crate) use self::watermarks::Watermarks;
use crate::dlq::{DeadLetter, DeadLetters};
use crate::kafka::{Group, Role};
use crate::metrics::METRICS;
use crate::normalise::{Body, Normal, Normaliser, Record};
use crate::stop::Stopped;

const GROUP: &str = Role::Persistence.name();
const MAX_UNKNOWN_NAMES: usize = 10_000;
const UNKNOWN_NAMES_PER_LOG: usize = 20;

pub(crate) struct Persistence {
    normaliser: Normaliser,
    batch_writer: BatchWriter,
    dead_letters: DeadLetters,
    resends: Resends,
    /// Those that the log has had.
    unknown_names: LruCache<String, ()>,
    logs_batches: bool,
}

impl Persistence {
    pub(crate) fn new(
        normaliser: Normaliser,
        batch_writer: BatchWriter,
        dead_letters: DeadLetters,
        config: &crate::config::Config,
    ) -> Self {
        Self {
            normaliser,
            batch_writer,
            dead_letters,
            resends: Resends::new(config.history.resend_window),
            unknown_names: LruCache::new(MAX_UNKNOWN_NAMES),
            logs_batches: config.log.batches,
        }
    }

    pub(crate) fn run(mut self, mut group: Group) -> anyhow::Result<()> {
        loop {
            let batch = group.next_batch(&self.batch_writer.stop)?;
            if group.has_rebalanced() {
                self.batch_writer.watermarks.doubt();
            }
            self.take(&batch)?;
            group.commit(&batch);
        }
    }

    /// It ends only once the batch is dealt with, or with the hub.
    fn take(&mut self, batch: &[OwnedMessage]) -> Result<(), Stopped> {
        let start = Instant::now();
        let (mut records, mut failures) = (Vec::new(), Vec::new());
        for (at, message) in batch.iter().enumerate() {
            let normal =
                self.batch_writer.stop.retry(format_args!("check {}", Place(message)), || {
                    self.normaliser.normalise(message.payload().unwrap_or_default())
                })?;
            let fate = match normal {
                Normal::Record(record) if self.resends.is_new(&record) => {
                    records.push((at, record));
                    "accepted"
                }
                Normal::Record(_) => "resent",
                Normal::Refused(fault) => {
                    failures.push(Failure { at, point: None, fault });
                    "refused"
                }
                Normal::Latest(_) | Normal::Heartbeat(_) | Normal::Foreign => "ignored",
            };
            METRICS.records.with_label_values(&[GROUP, fate]).inc();
        }
        let resent_or_ignored = batch.len() - records.len() - failures.len();
        let filtered = self.filtered(&records, &mut failures);
        let mut kept = self.batch_writer.keep(&records, &Place(&batch[0]).to_string())?;
        let (tally, sampling) = (kept.tally, start.elapsed() - kept.tally.writing);

        let too_late = kept.failures.len() - tally.refused;
        failures.append(&mut kept.failures);
        let letters = letters(batch, failures);
        self.dead_letters.post(&letters, &self.batch_writer.stop)?;
        let moving = Instant::now();
        self.batch_writer.move_watermarks(kept);

        let Tally { written, skipped, refused, out_of_order, writing } = tally;
        let fates = [
            ("written", written),
            ("skipped", skipped),
            ("too_late", too_late),
            ("refused", refused),
            ("out_of_order", out_of_order),
        ];
        METRICS.count_points(GROUP, &fates);
        let sampling = METRICS.time("sampling", sampling);
        let writing = METRICS.time("write", writing);
        let moving = METRICS.time("watermarks", moving.elapsed());
        let cost = METRICS.time(GROUP, start.elapsed());
        if self.logs_batches {
            tracing::info!(
                records = batch.len(),
                dropped = resent_or_ignored,
                unknownPoints = filtered,
                candidates = written + skipped + too_late + refused,
                selected = written + refused,
                written,
                skipped,
                outOfOrder = out_of_order,
                deadLetters = letters.len(),
                samplingCostMs = sampling,
                influxWriteCostMs = writing,
                watermarkCommitCostMs = moving,
                costMs = cost,
                "Persistence batch processed"
            );
        }
        Ok(())
    }

    /// Deals with the points that normalising took out. Gives how many were unknown.
    fn filtered<'a>(
        &mut self,
        records: &'a [(usize, Box<Record>)],
        failures: &mut Vec<Failure<'a>>,
    ) -> usize {
        let (mut unknown, mut invalid, mut new_names) = (0, 0, Vec::new());
        for (at, record) in records {
            let Body::Reading(reading) = &record.body else { continue };
            failures.extend(reading.invalid.iter().map(|(point, fault)| Failure {
                at: *at,
                point: Some(point),
                fault: fault.clone(),
            }));
            (unknown, invalid) = (unknown + reading.unknown.len(), invalid + reading.invalid.len());
            for name in &reading.unknown {
                let name = &name[..name.floor_char_boundary(128)];
                if new_names.len() < UNKNOWN_NAMES_PER_LOG && self.unknown_names.get(name).is_none()
                {
                    self.unknown_names.insert(name.to_owned(), ());
                    new_names.push(format!("{name:?} of {:?}", record.head.device_id));
                }
            }
        }
        if !new_names.is_empty() {
            tracing::warn!("not stored, as the catalog lacks the points: {}", new_names.join(", "));
        }
        METRICS.count_points(GROUP, &[("unknown", unknown), ("invalid", invalid)]);
        unknown
    }
}

/// One to a message and a reason.
fn letters(batch: &[OwnedMessage], mut failures: Vec<Failure<'_>>) -> Vec<DeadLetter> {
    failures.sort_by_key(|failure| (failure.at, failure.fault.reason));
    let groups = failures.chunk_by(|a, b| (a.at, a.fault.reason) == (b.at, b.fault.reason));
    let letter = |group: &[Failure<'_>]| {
        let points = group.iter().filter_map(|failure| failure.point.map(str::to_owned));
        DeadLetter::new(&batch[group[0].at], &group[0].fault, points.collect())
    };
    groups.map(letter).collect()
}

struct Place<'a>(&'a OwnedMessage);

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (topic, partition, offset) = (self.0.topic(), self.0.partition(), self.0.offset());
        write!(formatter, "{topic} partition {partition} from offset {offset}")
    }
}
