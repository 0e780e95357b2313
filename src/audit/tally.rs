//! What was seen on the topics, by gateway and run.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::ensure;
use metergate_support::clock::FIRST_PLAUSIBLE_MS;
use metergate_telemetry::chain::{Previous, SeenRun};
use metergate_text::text;
use rangemap::RangeInclusiveSet;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::retention::Retention;
use super::seqs::{BLOCK_BYTES, Seqs};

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
    clock: Option<Cow<'a, str>>,
    #[serde(borrow)]
    event: Option<Cow<'a, str>>,
    #[serde(borrow)]
    detail: Option<&'a RawValue>,
    from_seq: Option<u64>,
    to_seq: Option<u64>,
}

#[derive(Default)]
pub(super) struct Run {
    pub(super) seqs: Seqs,
    /// The seq of its `start` event, and the run that this names.
    pub(super) start: Option<(u64, Option<Previous>)>,
    pub(super) declared: RangeInclusiveSet<u64>,
    /// The first and last `ingestTs` that a clock which was set has given.
    pub(super) times: Option<[i64; 2]>,
    /// None of those was by an unsynced clock.
    pub(super) has_sure_times: bool,
    /// The newest of its records' Kafka timestamps, or of their `ingestTs` if they have none.
    pub(super) last_time: i64,
    /// Its first record that is not known to be older than the retention.
    pub(super) first_young: Option<u64>,
}

#[derive(Default)]
pub(super) struct Gateway {
    pub(super) runs: BTreeMap<String, Run>,
    pub(super) delivered: u64,
    pub(super) duplicated: u64,
    pub(super) conflicting: u64,
    /// Pairs of runs that took turns in one partition.
    pub(super) interleaved: Vec<[String; 2]>,
    /// Some record is older than the retention.
    pub(super) has_old_records: bool,
    partitions: HashMap<usize, Visits>,
}

struct Visits {
    /// The run and seq of its first record there.
    first: (String, u64),
    /// The runs of its latest new records: the current one, and the one before.
    runs: [Option<String>; 2],
}

pub(super) struct Tally<'a> {
    pub(super) gateways: BTreeMap<String, Gateway>,
    /// Messages that are not records.
    pub(super) foreign: u64,
    /// Records of gateways other than `only`.
    pub(super) skipped: u64,
    pub(super) only: Option<&'a str>,
    pub(super) retention: Retention,
    digests: Vec<[u32; 3]>,
    bytes: usize,
}

impl<'a> Tally<'a> {
    pub(super) fn new(only: Option<&'a str>, retention: Retention) -> Self {
        let digests = vec![[0; 3]; DIGEST_SLOTS];
        Self {
            gateways: BTreeMap::new(),
            foreign: 0,
            skipped: 0,
            only,
            retention,
            digests,
            bytes: 0,
        }
    }

    pub(super) fn add(
        &mut self,
        partition: usize,
        stamp: Option<i64>,
        value: &[u8],
    ) -> anyhow::Result<()> {
        let envelope = serde_json::from_slice::<Envelope<'_>>(value).ok();
        let Some(it) = envelope.filter(|it| (1..=MAX_SEQ).contains(&it.seq) && it.kind != "latest")
        else {
            self.foreign += 1;
            return Ok(());
        };
        if self.only.is_some_and(|only| only != it.gateway_id) {
            self.skipped += 1;
            return Ok(());
        }
        let gateway = entry(&mut self.gateways, &it.gateway_id, &mut self.bytes);
        let run = entry(&mut gateway.runs, &it.run_id, &mut self.bytes);
        self.bytes -= run.bytes();
        let is_new = run.seqs.insert(it.seq);
        let is_sure = it.clock.as_deref() != Some("unsynced");
        let time =
            stamp.or(it.ingest_ts.filter(|_| is_sure)).filter(|it| *it >= FIRST_PLAUSIBLE_MS);
        let is_old = time.is_some_and(|time| time < self.retention.old_before_ms);
        gateway.has_old_records |= is_old;
        // A replay makes an old record look young.
        if is_new && !is_old {
            run.first_young = Some(run.first_young.map_or(it.seq, |first| first.min(it.seq)));
        }
        run.note(&it, stamp.or(it.ingest_ts).unwrap_or_default());
        self.bytes += run.bytes();
        ensure!(
            self.bytes <= MAX_BYTES,
            text!(
                "the audit would need more than {max_bytes} MiB: choose one gateway with --gateway",
                "核对所需内存超过 {max_bytes} MiB：请用 --gateway 指定一台网关",
                max_bytes = MAX_BYTES >> 20
            )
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
        let first = || Visits { first: (it.run_id.to_string(), it.seq), runs: Default::default() };
        gateway.partitions.entry(partition).or_insert_with(first);
        if is_new {
            gateway.visit(partition, &it.run_id);
        }
        Ok(())
    }
}

impl Gateway {
    /// The run and seq of the first of its records that this partition holds.
    pub(super) fn first_in(&self, partition: usize) -> Option<&(String, u64)> {
        self.partitions.get(&partition).map(|visits| &visits.first)
    }

    fn visit(&mut self, partition: usize, id: &str) {
        const MAX_PAIRS: usize = 64;
        let Some(visits) = self.partitions.get_mut(&partition) else { return };
        if visits.runs[0].as_deref() != Some(id) {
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

impl SeenRun for Run {
    fn bounds(&self) -> [u64; 2] {
        self.seqs.bounds.unwrap_or_default()
    }

    fn start(&self) -> Option<&(u64, Option<Previous>)> {
        self.start.as_ref()
    }

    fn declared(&self) -> &RangeInclusiveSet<u64> {
        &self.declared
    }
}

impl Run {
    fn note(&mut self, record: &Envelope<'_>, time: i64) {
        #[derive(Deserialize)]
        struct Start {
            previous: Option<Previous>,
        }
        self.last_time = self.last_time.max(time);
        if let Some(ts) = record.ingest_ts.filter(|ts| *ts >= FIRST_PLAUSIBLE_MS) {
            let is_sure = record.clock.as_deref() != Some("unsynced");
            self.has_sure_times = is_sure && (self.has_sure_times || self.times.is_none());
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
