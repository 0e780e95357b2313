//! Compares the topics with the promise: every seq is delivered, or named in a gap.

mod chain;
mod retention;
mod seqs;
mod source;
mod tally;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::ProgressBar;
use metergate_core::status::JournalStatus;
use rdkafka::Message;
use serde::{Deserialize, Serialize};

use self::retention::Retention;
use self::source::{Source, Stretch};
use self::tally::Tally;
use self::verdict::Evidence;
pub(crate) use self::verdict::Verdict;
use crate::kafka::Kafka;

/// A live gateway's batches land in their partitions at different moments.
const SETTLING: Duration = Duration::from_secs(2);
/// Of each partition of the status topic, only the end is read.
const STATUS_MESSAGES: i64 = 100_000;
const MAX_CLAIMS: usize = 100_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) gateways: Vec<Verdict>,
    /// Messages that are not records.
    pub(crate) foreign: u64,
}

/// How far a gateway says that it has delivered. It must date from before the topics are read.
pub(crate) struct Claim {
    run_id: Option<String>,
    acked_seq: u64,
    unsent_gap_from: Option<u64>,
    /// From the journal itself, so whatever lies above it is still to be sent.
    is_fresh: bool,
}

impl Claim {
    pub(crate) fn new(journal: JournalStatus, is_fresh: bool) -> Self {
        let JournalStatus { run_id, acked_seq, unsent_gap_from, .. } = journal;
        Self { run_id, acked_seq, unsent_gap_from, is_fresh }
    }
}

pub(crate) struct Audit<'a> {
    pub(crate) kafka: &'a Kafka,
    pub(crate) only: Option<&'a str>,
    /// By gateway.
    pub(crate) claims: BTreeMap<String, Claim>,
    pub(crate) patience: Duration,
    pub(crate) progress: ProgressBar,
}

impl Audit<'_> {
    pub(crate) async fn run(mut self) -> anyhow::Result<Report> {
        let source = Source::new(self.kafka, self.patience)?;
        let stretches = self.kafka.status_topic.clone().map(|topic| source.stretches(&[topic]));
        match stretches.transpose() {
            Ok(stretches) => self.read_heartbeats(&source, stretches.unwrap_or_default())?,
            Err(error) => tracing::warn!("the heartbeats are not used: {error:#}"),
        }
        let stretches = source.stretches(&self.kafka.record_topics())?;
        let mut tally = Tally::new(self.only, Retention::of(self.kafka, &stretches).await);
        self.progress.set_length(stretches.iter().map(|it| (it.end - it.next) as u64).sum());
        let read = |tally: &mut Tally<'_>, stretches: &[Stretch]| {
            source.read(stretches, |partition, message| {
                self.progress.inc(1);
                let stamp = message.timestamp().to_millis();
                tally.add(partition, stamp, message.payload().unwrap_or_default())
            })?;
            anyhow::Ok(report(tally, &self.claims))
        };
        let first = read(&mut tally, &stretches)?;
        if first.gateways.iter().all(|gateway| gateway.missing == 0) {
            return Ok(first);
        }
        std::thread::sleep(SETTLING);
        let added = stretches.iter().map(|stretch| source.after(stretch));
        let mut second = read(&mut tally, &added.collect::<anyhow::Result<Vec<_>>>()?)?;
        // What is new in the second reading has had no time to settle.
        for verdict in &mut second.gateways {
            let earlier = first.gateways.iter().find(|it| it.gateway_id == verdict.gateway_id);
            verdict.discount_newer_than(earlier);
        }
        Ok(second)
    }

    fn read_heartbeats(
        &mut self,
        source: &Source,
        mut stretches: Vec<Stretch>,
    ) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Heartbeat {
            gateway_id: String,
            journal: JournalStatus,
        }
        stretches.iter_mut().for_each(|it| it.next = it.next.max(it.end - STATUS_MESSAGES));
        source.read(&stretches, |_, message| {
            if let Ok(Heartbeat { gateway_id, journal }) =
                serde_json::from_slice(message.payload().unwrap_or_default())
                && self
                    .claims
                    .get(&gateway_id)
                    .map_or(self.claims.len() < MAX_CLAIMS, |it| !it.is_fresh)
            {
                self.claims.insert(gateway_id, Claim::new(journal, false));
            }
            Ok(())
        })
    }
}

fn report(tally: &Tally<'_>, claims: &BTreeMap<String, Claim>) -> Report {
    let unseen = tally::Gateway::default();
    let mut gateways: BTreeMap<_, _> = claims.keys().map(|id| (id, &unseen)).collect();
    gateways.extend(&tally.gateways);
    gateways.retain(|id, _| tally.only.is_none_or(|only| only == *id));
    let judge = |evidence| {
        let verdict = |(id, gateway): (&&String, &&_)| {
            Verdict::of(id, gateway, claims.get(*id), &tally.retention, evidence)
        };
        Vec::from_iter(gateways.iter().map(verdict))
    };
    // The count is proof only if everything that wrote to the topics has been counted.
    let by_count = judge(Evidence::Count);
    let expired = by_count.iter().map(|it| it.expired).fold(0, u64::saturating_add);
    let is_proved = tally.foreign + tally.skipped == 0 && expired == tally.retention.removed();
    let gateways = if is_proved { by_count } else { judge(Evidence::Age) };
    Report { gateways, foreign: tally.foreign }
}
