//! Stores records that the persistence group has already passed: dead letters, and misdated ones.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use metergate_support::clock::unix_ms;
use rdkafka::Message;
use serde::{Deserialize, Serialize};

use super::intake::{Intake, records};
use crate::dlq::{DeadLetter, Filed, UNKNOWN_POINT, key_of};
use crate::kafka::{Place, Rereader};
use crate::normalise::Body;
use crate::parts::Parts;
use crate::record::{Event, Head};
use crate::seqs::Misdated;
use crate::store::{Row, Table};

const BATCH_RECORDS: usize = 500;
const BATCH_BYTES: usize = 1 << 20;
/// Kafka no longer has the record, or all of the records, that a letter points to.
const EXPIRED: &str = "expired";

/// Which letters. An empty list lets all pass.
#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Choice {
    /// Only those with this reason
    /// zh: 只取这个原因的死信
    #[arg(long)]
    pub(crate) reason: Vec<String>,
    /// Only the one with this id
    /// zh: 只取这个 id 的死信
    #[arg(long)]
    pub(crate) id: Vec<String>,
    /// Only this tenant's
    /// zh: 只取这个租户的死信
    #[arg(long = "tenant")]
    pub(crate) tenant_id: Option<String>,
    /// Only this gateway's
    /// zh: 只取这个网关的死信
    #[arg(long = "gateway")]
    pub(crate) gateway_id: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) letters: usize,
    pub(crate) written: usize,
    pub(crate) thinned: usize,
    /// Letters, by reason.
    pub(crate) still_refused: BTreeMap<&'static str, usize>,
}

pub(crate) struct Replay<'a> {
    parts: &'a Parts,
    intake: Intake<'a>,
    /// Each with its letter's id, its topic and its value.
    waiting: Vec<(Arc<str>, String, Vec<u8>)>,
    waiting_bytes: usize,
    /// By a letter's id.
    refusals: HashMap<Arc<str>, &'static str>,
    report: Report,
}

impl Choice {
    /// A letter is a tenant's only if it is from a gateway of that tenant, so nobody can plant one.
    pub(crate) fn letters(&self, parts: &Parts) -> anyhow::Result<Vec<Arc<Filed>>> {
        let has =
            |wanted: &[String], its: &str| wanted.is_empty() || wanted.iter().any(|it| it == its);
        let owners =
            self.tenant_id.as_deref().map(|it| parts.directory.gateways(Some(it))).transpose()?;
        Ok(parts.letters.open(|it| {
            let is_tenants = owners.as_ref().is_none_or(|all| {
                it.owner.as_ref().is_some_and(|it| all.binary_search(it).is_ok())
            });
            let is_gateways = self
                .gateway_id
                .as_ref()
                .is_none_or(|id| it.owner.as_ref().is_some_and(|it| it.1 == *id));
            is_tenants && is_gateways && has(&self.reason, &it.reason) && has(&self.id, &it.id)
        }))
    }
}

impl<'a> Replay<'a> {
    pub(crate) fn new(parts: &'a Parts) -> Self {
        let (waiting, refusals, report) = Default::default();
        Self {
            parts,
            intake: Intake::new(parts, true),
            waiting,
            waiting_bytes: 0,
            refusals,
            report,
        }
    }

    /// At someone's wish, so it is recorded with who that is.
    pub(crate) fn asked_by(self, user: &str, choice: &Choice) -> anyhow::Result<Report> {
        let (parts, run_id) = (self.parts, hex::encode(crate::random::<8>()));
        let begun = serde_json::json!({ "user": user, "topic": parts.config.kafka.dlq_topic.to_string(), "only": choice });
        record(parts, &run_id, "dlq_replay_began", &begun)?;
        let report = self.letters(&choice.letters(parts)?, |_| true)?;
        record(parts, &run_id, "dlq_replay_ended", &report).map(|()| report)
    }

    /// Of these letters, only those whose record has since got its true time.
    pub(crate) fn of_set_clocks(self, letters: &[Arc<Filed>]) -> anyhow::Result<Report> {
        let Parts { normaliser, seqs, .. } = self.parts;
        let head = |it: &DeadLetter| {
            normaliser.identify(&it.topic, it.payload()?.as_bytes()).filter(Head::is_unsynced)
        };
        self.letters(letters, |it| head(it).is_some_and(|it| seqs.clock_step_ms(&it).is_some()))
    }

    /// Closes those whose records now pass, and those that nothing can bring back.
    fn letters(
        mut self,
        letters: &[Arc<Filed>],
        is_wanted: impl Fn(&DeadLetter) -> bool,
    ) -> anyhow::Result<Report> {
        let Parts { config, stop, .. } = self.parts;
        let (mut fetched, mut by_offset) = (Vec::new(), BTreeMap::<Place, Vec<_>>::new());
        self.parts.letters.fetch(letters, stop, |filed, letter| {
            if !is_wanted(&letter) {
                return Ok(());
            }
            fetched.push(filed.clone());
            match letter.payload() {
                _ if letter.truncated || letter.reason == UNKNOWN_POINT => {
                    let DeadLetter { topic, partition, offset, key, .. } = letter;
                    by_offset.entry((topic, partition)).or_default().push((
                        filed.clone(),
                        offset,
                        key,
                    ));
                }
                Some(json) => self.add(&filed.id, &letter.topic, json.as_bytes())?,
                None => drop(self.refusals.insert(filed.id.clone(), "bad_message")),
            }
            Ok(())
        })?;
        let rereader = Rereader::new(&config.kafka)?;
        for (place, letters) in by_offset {
            let (open_ended, single): (Vec<_>, Vec<_>) =
                letters.iter().partition(|it| it.0.reason == UNKNOWN_POINT);
            let spans = single.into_iter().map(|it| (it.1..=it.1, vec![it]));
            let rest = open_ended
                .iter()
                .map(|it| it.0.from_offset)
                .min()
                .map(|from| (from..=i64::MAX, open_ended));
            for (offsets, letters) in spans.chain(rest) {
                let mut by_key = HashMap::<_, Vec<_>>::new();
                letters.iter().for_each(|it| by_key.entry(&it.2).or_default().push(&it.0));
                let mut unfound = HashMap::<_, _>::from_iter(
                    letters.iter().map(|it| ((it.1, it.2.clone()), &it.0.id)),
                );
                rereader.read(&place, offsets, stop, |message| {
                    let key = key_of(&message);
                    let mut its = by_key
                        .get(&key)
                        .into_iter()
                        .flatten()
                        .filter(|it| it.from_offset <= message.offset());
                    unfound.remove(&(message.offset(), key));
                    its.try_for_each(|it| {
                        self.add(&it.id, &place.0, message.payload().unwrap_or_default())
                    })
                })?;
                self.flush()?;
                unfound
                    .into_values()
                    .for_each(|id| _ = self.refusals.entry(id.clone()).or_insert(EXPIRED));
            }
        }
        self.flush()?;
        self.report.letters = fetched.len();
        self.refusals
            .values()
            .for_each(|reason| *self.report.still_refused.entry(reason).or_default() += 1);
        fetched.retain(|it| self.refusals.get(&it.id).is_none_or(|it| *it == EXPIRED));
        self.parts.letters.close(&fetched)?;
        Ok(self.report)
    }

    /// Reads a run's unsynced records again, now that their true times are known.
    pub(crate) fn misdated(mut self, misdated: &Misdated) -> anyhow::Result<Report> {
        let (parts, nobody) = (self.parts, Arc::from(""));
        let rereader = Rereader::new(&parts.config.kafka)?;
        for (place, [first, last]) in &misdated.offsets {
            let Some((topic, Ok(partition))) =
                place.rsplit_once(':').map(|it| (it.0, it.1.parse()))
            else {
                continue;
            };
            rereader.read(
                &(topic.to_owned(), partition),
                *first..=*last,
                &parts.stop,
                |message| {
                    let json = message.payload().unwrap_or_default();
                    let is_its = |it: Head| {
                        it.run_id == misdated.run_id
                            && it.is_unsynced()
                            && parts.seqs.clock_step_ms(&it).is_some()
                    };
                    if parts.normaliser.identify(topic, json).is_some_and(is_its) {
                        self.add(&nobody, topic, json)
                    } else {
                        Ok(())
                    }
                },
            )?;
        }
        self.flush().map(|()| self.report)
    }

    fn add(&mut self, letter: &Arc<str>, topic: &str, json: &[u8]) -> anyhow::Result<()> {
        self.waiting.push((letter.clone(), topic.to_owned(), json.to_vec()));
        self.waiting_bytes += json.len();
        if self.waiting.len() >= BATCH_RECORDS || self.waiting_bytes >= BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        let outcome =
            self.intake.take(&Vec::from_iter(waiting.iter().map(|it| (&*it.1, &*it.2))))?;
        let unknown = records(&outcome.normals)
            .filter(|it| matches!(&it.1.body, Body::Reading(points) if !points.unknown.is_empty()));
        let reasons = outcome
            .failures
            .iter()
            .map(|it| (it.at, it.fault.reason))
            .chain(unknown.map(|it| (it.0, UNKNOWN_POINT)));
        reasons.for_each(|(at, reason)| {
            _ = self.refusals.entry(waiting[at].0.clone()).or_insert(reason)
        });
        self.report.written += outcome.tally.written;
        self.report.thinned += outcome.tally.skipped;
        Ok(())
    }
}

/// In the log, and as an event in the store, which outlasts a terminal.
fn record(parts: &Parts, run_id: &str, name: &str, detail: &impl Serialize) -> anyhow::Result<()> {
    let (hub, detail) = ("metergate-hub".to_owned(), serde_json::value::to_raw_value(detail)?);
    tracing::info!(runId = run_id, "{name} {detail}");
    let head = Head {
        tenant_id: hub.clone(),
        gateway_id: hub.clone(),
        device_id: hub,
        run_id: run_id.to_owned(),
        source_ts: unix_ms(),
        ..Head::default()
    };
    let event = Event { event: name.to_owned(), detail: Some(detail) };
    Ok(parts.store.put(Table::Events, vec![Row::of_record(&head, name, &event)])?)
}
