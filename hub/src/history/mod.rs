//! The persistence group. Each batch goes to the store and the DLQ. About once a second, what the
//! hub has noted of the batches is saved, and then their offsets are committed.
//!
//! Whatever is cut short is read again by someone, and storing a record twice changes nothing.

mod intake;
mod letters;
mod registers;
mod replay;
mod track;
mod tracks;
mod voids;
mod watermark;
mod writer;

use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use self::intake::{Intake, Outcome, Tally};
use self::letters::LetterWriter;
pub(crate) use self::replay::{Choice, Replay};
use self::tracks::Tracks;
use crate::dlq::DeadLetters;
use crate::kafka::{Group, Offsets, Outbox, Role};
use crate::metrics::METRICS;
use crate::normalise::{Body, Normal};
use crate::parts::Parts;
use crate::record::digest;
use crate::stop::Stopped;

const GROUP: &str = Role::Persistence.name();
const STORE: &str = "store history";
/// Under load the pause between checkpoints is ten times what one takes, within these.
const CHECKPOINT_PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(10)];

struct Persistence<'a> {
    parts: &'a Parts,
    group: Group,
    intake: Intake<'a>,
    letter_writer: LetterWriter<'a>,
    dead_letters: DeadLetters,
    next_checkpoint: Instant,
}

/// It ends only with the hub.
pub(crate) fn persist(parts: &Parts, thread: usize) -> anyhow::Result<()> {
    let Parts { config, stop, .. } = parts;
    let offsets = Offsets::new(&config.kafka, Role::Persistence)?;
    let has_offsets =
        stop.retry("reach Kafka", || Ok(offsets.reaches()?.values().any(|it| it.has_committed)))?;
    offsets.check_alone(&config.kafka)?;
    drop(offsets);
    stop.retry(STORE, || {
        parts.seqs.begin(has_offsets).inspect_err(|_| METRICS.write_failures.inc())
    })?;
    let mut group =
        Group::join(&config.kafka, Role::Persistence, (thread, 1), parts.persistence.clone())?;
    group.has_been_alone = config.kafka.sole_client_id.is_some().then_some(false);
    let (outbox, topic) = (Outbox::new(&config.kafka)?, config.kafka.dlq_topic.to_string());
    let mut persistence = Persistence {
        parts,
        group,
        intake: Intake::new(parts, false),
        letter_writer: LetterWriter::new(parts),
        dead_letters: DeadLetters { outbox, topic, runtime: parts.runtime.clone() },
        next_checkpoint: Instant::now(),
    };
    loop {
        persistence.turn()?;
    }
}

impl Persistence<'_> {
    fn turn(&mut self) -> anyhow::Result<()> {
        let Parts { stop, store, seqs, .. } = self.parts;
        if stop.check().is_err() {
            // Between batches, so the next start need not read them again.
            let _ = self.checkpoint();
        }
        let batch = self.group.next_batch(stop)?;
        let has_rebalanced = self.group.has_rebalanced();
        if has_rebalanced && !self.group.assigned.is_empty() {
            stop.retry(STORE, || self.parts.load())?;
        }
        if !batch.is_empty() {
            self.take(&batch)?;
        }
        if has_rebalanced {
            stop.retry(STORE, || self.intake.tracks.save(store))?;
            self.intake.tracks = Tracks::default();
            self.letter_writer.forget();
        } else if Instant::now() >= self.next_checkpoint
            && (self.group.has_uncommitted() || seqs.has_unsaved())
        {
            self.checkpoint()?;
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<(), Stopped> {
        let (Parts { stop, store, seqs, .. }, began) = (self.parts, Instant::now());
        let Some((topic, partition)) = self.group.assigned.first() else { return Ok(()) };
        let writer = format!("{:x}-{partition}", digest(topic) as u32);
        stop.retry(STORE, || self.intake.tracks.save(store).and_then(|()| seqs.save(&writer)))?;
        self.group.commit();
        METRICS.time("watermarks", began.elapsed());
        self.next_checkpoint = Instant::now()
            + (10 * began.elapsed()).clamp(CHECKPOINT_PAUSES[0], CHECKPOINT_PAUSES[1]);
        Ok(())
    }

    fn take(&mut self, batch: &[OwnedMessage]) -> Result<(), Stopped> {
        let began = Instant::now();
        let mut outcome = self.intake.take(&Vec::from_iter(
            batch.iter().map(|it| (it.topic(), it.payload().unwrap_or_default())),
        ))?;
        let sampling = began.elapsed().saturating_sub(outcome.tally.writing);
        let letters = self.letter_writer.letters(batch, &mut outcome)?;
        self.dead_letters.post(&letters, &self.parts.stop)?;
        self.count(batch, &outcome)?;
        let Tally { written, skipped, too_late, refused, invalid, unknown, out_of_order, writing } =
            outcome.tally;
        let fates = [
            ("written", written),
            ("skipped", skipped),
            ("too_late", too_late),
            ("refused", refused),
            ("out_of_order", out_of_order),
            ("unknown", unknown),
            ("invalid", invalid),
        ];
        METRICS.count_points(GROUP, &fates);
        let (sampling, writing) =
            (METRICS.time("sampling", sampling), METRICS.time("write", writing));
        let cost = METRICS.time(GROUP, began.elapsed());
        if self.parts.config.log.batches {
            tracing::info!(
                records = batch.len(),
                resent = outcome.resent.len(),
                unknownPoints = unknown,
                candidates = written + skipped + too_late + refused,
                selected = written + refused,
                written,
                skipped,
                outOfOrder = out_of_order,
                deadLetters = letters.len(),
                samplingCostMs = sampling,
                writeCostMs = writing,
                costMs = cost,
                "Persistence batch processed"
            );
        }
        Ok(())
    }

    /// Each message is now in the store or on the DLQ, so it is not missing.
    fn count(&self, batch: &[OwnedMessage], outcome: &Outcome) -> Result<(), Stopped> {
        let Parts { seqs, normaliser, directory, statuses, stop, .. } = self.parts;
        for (at, (message, normal)) in batch.iter().zip(&outcome.normals).enumerate() {
            let json = message.payload().unwrap_or_default();
            let fate = match normal {
                Normal::Record(record) => {
                    seqs.note(
                        &record.head,
                        (!matches!(record.body, Body::Reading(_))).then_some(json),
                        message,
                        true,
                    );
                    if let Body::Gap(gap) = &record.body {
                        statuses.declare(&record.head, gap.clone());
                    }
                    if outcome.resent.contains(&at) { "resent" } else { "accepted" }
                }
                Normal::Refused(_) | Normal::Foreign => {
                    if let Some(head) = normaliser.identify(message.topic(), json) {
                        let is_known = stop.retry("ask the catalog", || {
                            directory.has_gateway(&head.tenant_id, &head.gateway_id)
                        })?;
                        seqs.note(&head, Some(json), message, is_known);
                    }
                    if matches!(normal, Normal::Foreign) { "ignored" } else { "refused" }
                }
                Normal::Latest(_) | Normal::Heartbeat(_) => "ignored",
            };
            METRICS.records.with_label_values(&[GROUP, fate]).inc();
        }
        Ok(())
    }
}
