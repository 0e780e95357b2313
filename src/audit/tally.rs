//! What was seen on the topics, by gateway and run.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::ensure;
use rangemap::RangeInclusiveSet;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::seqs::{BLOCK_BYTES, Seqs};
use crate::clock::FIRST_PLAUSIBLE_MS;

const MAX_BYTES: usize = 256 << 20;
const RUN_BYTES: usize = 400;
const RANGE_BYTES: usize = 48;
/// SQLite's limit, and so the journal's.
const MAX_SEQ: u64 = i64::MAX as u64;
/// A resend is compared with the first copy for as long as that keeps its slot among these.
const DIGEST_SLOTS: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    gateway_id: Cow<'a, str>,
    #[serde(borrow)]
    run_id: Cow<'a, str>,
    seq: u64,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    ingest_ts: Option<i64>,
    #[serde(borrow)]
    event: Option<Cow<'a, str>>,
    #[serde(borrow)]
    detail: Option<&'a RawValue>,
    from_seq: Option<u64>,
    to_seq: Option<u64>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Previous {
    pub(super) run_id: String,
    pub(super) seq: u64,
    /// If the storage was another gateway's.
    pub(super) gateway_id: Option<String>,
}

#[derive(Default)]
pub(super) struct Run {
    pub(super) seqs: Seqs,
    /// The seq of its `start` event, and the run that this names.
    pub(super) start: Option<(u64, Option<Previous>)>,
    pub(super) declared: RangeInclusiveSet<u64>,
    /// The first and last `ingestTs` that a clock which was set has given.
    pub(super) times: Option<[i64; 2]>,
    pub(super) last_appended: i64,
    /// Records below this seq are older than something that retention has removed.
    pub(super) retained_from: u64,
}

#[derive(Default)]
pub(super) struct Gateway {
    pub(super) runs: BTreeMap<String, Run>,
    pub(super) delivered: u64,
    pub(super) duplicated: u64,
    pub(super) conflicting: u64,
    /// Pairs of runs that took turns in one partition.
    pub(super) interleaved: Vec<[String; 2]>,
    partitions: HashMap<usize, Visits>,
}

#[derive(Default)]
struct Visits {
    /// The runs of its latest new records: the current one, and the one before.
    runs: [Option<String>; 2],
    is_seen: bool,
    /// Its newest record anywhere that is older than this partition's first.
    older: Option<(i64, String, u64)>,
}

/// A partition that retention has shortened.
pub(super) struct Cut {
    pub(super) partition: usize,
    /// When its first message was appended. If it has none, any record may be older.
    pub(super) first_appended: i64,
}

pub(super) struct Tally<'a> {
    pub(super) gateways: BTreeMap<String, Gateway>,
    /// Messages that are not records.
    pub(super) foreign: u64,
    only: Option<&'a str>,
    cuts: Vec<Cut>,
    digests: Vec<[u32; 3]>,
    bytes: usize,
}

impl<'a> Tally<'a> {
    pub(super) fn new(only: Option<&'a str>, cuts: Vec<Cut>) -> Self {
        let digests = vec![[0; 3]; DIGEST_SLOTS];
        Self { gateways: BTreeMap::new(), foreign: 0, only, cuts, digests, bytes: 0 }
    }

    pub(super) fn add(
        &mut self,
        partition: usize,
        appended: i64,
        value: &[u8],
    ) -> anyhow::Result<()> {
        let envelope = serde_json::from_slice::<Envelope<'_>>(value).ok();
        let Some(it) = envelope.filter(|it| (1..=MAX_SEQ).contains(&it.seq) && it.kind != "latest")
        else {
            self.foreign += 1;
            return Ok(());
        };
        if self.only.is_some_and(|only| only != it.gateway_id) {
            return Ok(());
        }
        let gateway = entry(&mut self.gateways, &it.gateway_id, &mut self.bytes);
        let run = entry(&mut gateway.runs, &it.run_id, &mut self.bytes);
        self.bytes -= run.bytes();
        let is_new = run.seqs.insert(it.seq);
        run.note(&it, appended);
        self.bytes += run.bytes();
        ensure!(
            self.bytes <= MAX_BYTES,
            "the audit would need more than {} MiB: choose one gateway with --gateway",
            MAX_BYTES >> 20
        );
        let mut hasher = DefaultHasher::new();
        (&it.gateway_id, &it.run_id, it.seq).hash(&mut hasher);
        let identity = hasher.finish();
        let digest = [identity as u32, (identity >> 32) as u32, crc32fast::hash(value)];
        let slot = &mut self.digests[identity as usize % DIGEST_SLOTS];
        if is_new {
            (*slot, gateway.delivered) = (digest, gateway.delivered + 1);
        } else {
            gateway.duplicated += 1;
            gateway.conflicting += u64::from(slot[..2] == digest[..2] && slot[2] != digest[2]);
        }
        gateway.visit(partition, &it, is_new, &self.cuts);
        for cut in self.cuts.iter().filter(|cut| appended <= cut.first_appended) {
            let older = &mut gateway.partitions.entry(cut.partition).or_default().older;
            if older.as_ref().is_none_or(|(time, _, seq)| (*time, *seq) < (appended, it.seq)) {
                *older = Some((appended, it.run_id.to_string(), it.seq));
            }
        }
        Ok(())
    }

    /// Where a gateway is absent from a shortened partition, time tells what may have been in it.
    pub(super) fn conclude(&mut self) {
        for gateway in self.gateways.values_mut() {
            let absent = gateway.partitions.values().filter(|visits| !visits.is_seen);
            for (_, run_id, seq) in absent.filter_map(|visits| visits.older.as_ref()) {
                if let Some(run) = gateway.runs.get_mut(run_id) {
                    run.retained_from = run.retained_from.max(*seq);
                }
            }
        }
    }
}

impl Gateway {
    fn visit(&mut self, partition: usize, record: &Envelope<'_>, is_new: bool, cuts: &[Cut]) {
        const MAX_PAIRS: usize = 64;
        let (visits, id) = (self.partitions.entry(partition).or_default(), &*record.run_id);
        if !std::mem::replace(&mut visits.is_seen, true)
            && cuts.iter().any(|cut| cut.partition == partition)
            && let Some(run) = self.runs.get_mut(id)
        {
            run.retained_from = run.retained_from.max(record.seq);
        }
        if is_new && visits.runs[0].as_deref() != Some(id) {
            if let [Some(current), Some(before)] = &visits.runs
                && before == id
            {
                let mut pair = [current.clone(), before.clone()];
                pair.sort();
                if self.interleaved.len() < MAX_PAIRS && !self.interleaved.contains(&pair) {
                    self.interleaved.push(pair);
                }
            }
            visits.runs = [Some(id.to_owned()), visits.runs[0].take()];
        }
    }
}

impl Run {
    fn note(&mut self, record: &Envelope<'_>, appended: i64) {
        #[derive(Deserialize)]
        struct Start {
            previous: Option<Previous>,
        }
        self.last_appended = self.last_appended.max(appended);
        if let Some(ts) = record.ingest_ts.filter(|ts| *ts >= FIRST_PLAUSIBLE_MS) {
            self.times =
                Some(self.times.map_or([ts; 2], |[low, high]| [low.min(ts), high.max(ts)]));
        }
        match (&*record.kind, record.from_seq, record.to_seq, record.detail) {
            ("gap", Some(from), Some(to), _) if from <= to && to < record.seq => {
                self.declared.insert(from..=to);
            }
            ("event", _, _, Some(detail)) if record.event.as_deref() == Some("start") => {
                if let Ok(Start { previous }) = serde_json::from_str(detail.get()) {
                    self.start = Some((record.seq, previous.filter(|it| it.seq < record.seq)));
                }
            }
            _ => {}
        }
    }

    fn bytes(&self) -> usize {
        self.seqs.partial_blocks() * BLOCK_BYTES + self.declared.len() * RANGE_BYTES
    }
}

fn entry<'a, T: Default>(
    map: &'a mut BTreeMap<String, T>,
    id: &str,
    bytes: &mut usize,
) -> &'a mut T {
    if !map.contains_key(id) {
        *bytes += RUN_BYTES + 2 * id.len();
        map.insert(id.to_owned(), T::default());
    }
    map.get_mut(id).expect("it was just inserted")
}
