//! Which letters are open. Every instance reads the topic whole, and the store says which are closed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use metergate_support::clock::unix_ms;
use metergate_text::text;
use parking_lot::Mutex;
use rangemap::RangeInclusiveSet;
use rdkafka::Message;
use serde::{Deserialize, Serialize};

use super::{DeadLetter, UNKNOWN_POINT};
use crate::catalog::GatewayKey;
use crate::config::Kafka;
use crate::failures::Failures;
use crate::kafka::{Place, Reader, Rereader};
use crate::message::Sender;
use crate::stop::Stop;
use crate::store::{Space, Store};

/// At about 300 bytes each. Later ones are still on the topic, for a start after these have closed.
const MAX_LETTERS: usize = 1_000_000;
const MAX_LETTERS_A_GATEWAY: usize = 100_000;
const DISCOVERY: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const RANGES_A_NOTE: usize = 1000;

pub(crate) struct LetterIndex {
    store: Arc<Store>,
    config: Kafka,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By partition and offset. Of several with one id, only the latest is here.
    open: BTreeMap<(i32, i64), Arc<Filed>>,
    by_id: HashMap<Arc<str>, (i32, i64)>,
    counts: HashMap<Option<GatewayKey>, usize>,
    closures: HashMap<String, Closure>,
    /// By the place and the key of its records: the latest letter for an unknown point, even if closed.
    unknown_points: HashMap<(Place, String), Arc<Filed>>,
    has_caught_up: bool,
}

pub(crate) struct Filed {
    pub(crate) id: Arc<str>,
    pub(crate) reason: String,
    pub(crate) owner: Option<GatewayKey>,
    pub(crate) ts: i64,
    /// On the DLQ.
    pub(crate) place: (i32, i64),
    /// Of its first record, on that record's topic.
    pub(crate) from_offset: i64,
}

/// This is a stored format.
#[derive(Serialize, Deserialize)]
struct Closure {
    /// Of its latest letter. A later one at the same offset is on a topic that was made again.
    ts: i64,
    partition: i32,
    offsets: Vec<[i64; 2]>,
}

impl LetterIndex {
    pub(crate) fn new(store: Arc<Store>, config: &Kafka) -> Self {
        Self { store, config: config.clone(), state: Mutex::default() }
    }

    fn reader(&self) -> Reader {
        Reader::new(&self.config, vec![self.config.dlq_topic.clone()])
    }

    pub(crate) fn follow(&self, stop: &Stop) -> anyhow::Result<()> {
        let (mut reader, mut discovered) = (self.reader(), None::<Instant>);
        let mut failures = Failures::of("read the DLQ");
        loop {
            stop.check()?;
            if discovered.is_none_or(|it| it.elapsed() > DISCOVERY) {
                if let Some(firsts) =
                    failures.judge(reader.discover().and_then(|_| reader.first_offsets()))
                {
                    self.state.lock().retain(|it| {
                        firsts.get(&it.place.0).is_some_and(|first| it.place.1 >= *first)
                    });
                }
                discovered = Some(Instant::now());
            }
            match reader.poll() {
                Ok(Some(message)) => self.take(&message),
                Ok(None) => {}
                Err(error) => failures.note(error),
            }
            if reader.has_caught_up() {
                self.state.lock().has_caught_up = true;
            }
        }
    }

    /// To the end that the topic has now, for a process that does not follow it.
    pub(crate) fn read_once(&self) -> anyhow::Result<()> {
        let (mut reader, mut heard) = (self.reader(), Instant::now());
        ensure!(
            reader.discover()? > 0,
            text!(
                "there is no topic {topic}",
                "主题 {topic} 不存在",
                topic = self.config.dlq_topic
            )
        );
        while !reader.has_caught_up() {
            ensure!(
                heard.elapsed() < LONGEST_SILENCE,
                text!("the broker has stopped answering", "Kafka 不再应答")
            );
            if let Ok(Some(message)) = reader.poll() {
                self.take(&message);
                heard = Instant::now();
            }
        }
        Ok(())
    }

    fn take(&self, message: &impl Message) {
        let place = (message.partition(), message.offset());
        let Ok(letter) =
            serde_json::from_slice::<DeadLetter>(message.payload().unwrap_or_default())
        else {
            return tracing::warn!(
                "partition {}, offset {} of the DLQ is no dead letter",
                place.0,
                place.1
            );
        };
        // The first release's letters name no gateway.
        let sender = || {
            serde_json::from_str::<Sender>(letter.payload()?)
                .ok()
                .filter(|_| letter.reason.starts_with("unknown_"))
        };
        let filed = Arc::new(Filed {
            id: letter.id.as_str().into(),
            owner: letter
                .tenant_id
                .clone()
                .zip(letter.gateway_id.clone())
                .or_else(|| sender().map(|it| (it.tenant_id, it.gateway_id))),
            ts: letter.ts,
            place,
            from_offset: letter.from_offset.unwrap_or(letter.offset),
            reason: letter.reason,
        });
        let state = &mut *self.state.lock();
        if state.open.range(place..=(place.0, i64::MAX)).next().is_some() {
            // The topic was made again, or has lost its end.
            state.retain(|it| it.place.0 != place.0 || it.place.1 < place.1);
        }
        if let Some(earlier) = state.by_id.remove(&filed.id).and_then(|it| state.open.remove(&it)) {
            state.uncount(&earlier);
        }
        if filed.reason == UNKNOWN_POINT {
            state
                .unknown_points
                .insert(((letter.topic, letter.partition), letter.key), filed.clone());
        }
        let has_room = state.open.len() < MAX_LETTERS
            && state.counts.get(&filed.owner).is_none_or(|it| *it < MAX_LETTERS_A_GATEWAY);
        // There is one of those to a device, and one that seemed closed would bring another.
        if (has_room || filed.reason == UNKNOWN_POINT)
            && !state.closures.values().any(|it| it.covers(&filed))
        {
            *state.counts.entry(filed.owner.clone()).or_default() += 1;
            state.by_id.insert(filed.id.clone(), place);
            state.open.insert(place, filed);
        }
    }

    pub(crate) fn load_closures(&self) -> anyhow::Result<()> {
        for note in self.store.all_notes(Space::ClosedLetters)? {
            let state = &mut *self.state.lock();
            if !state.closures.contains_key(&note.device) {
                let closure: Closure = note.parse()?;
                state.retain(|it| !closure.covers(it));
                state.closures.insert(note.device, closure);
            }
        }
        Ok(())
    }

    pub(crate) fn close(&self, letters: &[Arc<Filed>]) -> anyhow::Result<()> {
        let (ts, mut notes) =
            (letters.iter().map(|it| it.ts).max().unwrap_or_default(), Vec::new());
        for (partition, offsets) in spans(letters, 0) {
            for offsets in Vec::from_iter(offsets.iter().map(|it| [*it.start(), *it.end()]))
                .chunks(RANGES_A_NOTE)
            {
                let owner = format!("{}-{}", unix_ms(), hex::encode(crate::random::<4>()));
                notes.push(Space::ClosedLetters.note(
                    &owner,
                    "offsets",
                    &Closure { ts, partition, offsets: offsets.to_vec() },
                ));
            }
        }
        self.store.put_notes(notes)?;
        self.load_closures()
    }

    pub(crate) fn has_caught_up(&self) -> bool {
        self.state.lock().has_caught_up
    }

    /// In the order of the DLQ.
    pub(crate) fn open(&self, is_wanted: impl Fn(&Filed) -> bool) -> Vec<Arc<Filed>> {
        self.state.lock().open.values().filter(|it| is_wanted(it)).cloned().collect()
    }

    pub(crate) fn counts(&self) -> HashMap<GatewayKey, usize> {
        self.state
            .lock()
            .counts
            .iter()
            .filter_map(|(owner, count)| Some((owner.clone()?, *count)))
            .collect()
    }

    /// The latest such letter of a device, and whether it is open.
    pub(crate) fn unknown_point(
        &self,
        place_and_key: &(Place, String),
    ) -> Option<(Arc<Filed>, bool)> {
        let state = self.state.lock();
        state
            .unknown_points
            .get(place_and_key)
            .map(|it| (it.clone(), state.by_id.contains_key(&it.id)))
    }

    /// From the topic, in its order.
    pub(crate) fn fetch(
        &self,
        letters: &[Arc<Filed>],
        stop: &Stop,
        mut take: impl FnMut(&Arc<Filed>, DeadLetter) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let by_place = HashMap::<_, _>::from_iter(letters.iter().map(|it| (it.place, it)));
        let (rereader, topic) = (Rereader::new(&self.config)?, self.config.dlq_topic.to_string());
        // Reading past a thousand others is quicker than a seek.
        for (partition, offsets) in spans(letters, 1000) {
            for offsets in offsets {
                rereader.read(&(topic.clone(), partition), offsets, stop, |message| {
                    let letter =
                        serde_json::from_slice::<DeadLetter>(message.payload().unwrap_or_default())
                            .ok();
                    let found = by_place.get(&(partition, message.offset())).zip(letter);
                    found
                        .filter(|(filed, letter)| *filed.id == letter.id)
                        .map_or(Ok(()), |(filed, letter)| take(filed, letter))
                })?;
            }
        }
        Ok(())
    }
}

impl State {
    fn retain(&mut self, is_kept: impl Fn(&Filed) -> bool) {
        for (_, gone) in Vec::from_iter(self.open.extract_if(.., |_, it| !is_kept(it))) {
            self.by_id.remove(&gone.id);
            self.uncount(&gone);
        }
    }

    fn uncount(&mut self, gone: &Filed) {
        if *self.counts.entry(gone.owner.clone()).and_modify(|it| *it -= 1).or_default() == 0 {
            self.counts.remove(&gone.owner);
        }
    }
}

impl Closure {
    fn covers(&self, letter: &Filed) -> bool {
        let (partition, offset) = letter.place;
        let span = || self.offsets.get(self.offsets.partition_point(|it| it[1] < offset));
        partition == self.partition
            && letter.ts <= self.ts
            && span().is_some_and(|it| it[0] <= offset)
    }
}

/// By partition. Each reaches so far beyond its letters.
fn spans(letters: &[Arc<Filed>], reach: i64) -> BTreeMap<i32, RangeInclusiveSet<i64>> {
    let mut spans = BTreeMap::<_, RangeInclusiveSet<_>>::new();
    letters.iter().for_each(|it| {
        spans.entry(it.place.0).or_default().insert(it.place.1..=it.place.1 + reach)
    });
    spans
}
