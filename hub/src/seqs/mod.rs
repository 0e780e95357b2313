//! Which of each gateway's records the hub has dealt with.
//!
//! A gateway's seqs are spread over the partitions, so each instance sees only some. Each saves all
//! that it knows under a key of its own, and merges in what the others have saved.

mod clock;
mod gateway;
mod run;

use crate::config::Limits;
use crate::message::{self, Content, MAX_SEQ, Message as Parsed};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use metergate_support::clock::unix_ms;
use metergate_telemetry::chain::Previous;
use metergate_telemetry::gateway::SeqRange;
use metergate_telemetry::is_id;
use parking_lot::Mutex;
use rdkafka::Message;
use serde::{Deserialize, Serialize};

use self::clock::ClockFix;
use self::gateway::Gateway;
pub(crate) use self::gateway::{Claim, Completeness, Misdated};
use self::run::Run;
use crate::catalog::GatewayKey;
use crate::record::{Event, Head, digest};
use crate::store::{Note, Space, Store, json};

/// Of gateways that the catalog lacks, which may be added later.
const MAX_STRANGERS: usize = 10_000;
const MAX_RUNS_A_GATEWAY: usize = 100_000;

const RANGES_A_NOTE: usize = 200;

const BEGAN: &str = "counting-began";

pub(crate) struct Seqs {
    store: Arc<Store>,
    state: Mutex<State>,
    began: OnceLock<Began>,
    /// A thread must not commit while another is still saving what it has read.
    saving: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// By `tenant:gateway`.
    gateways: HashMap<String, Gateway>,
    unsaved: HashSet<String>,
    strangers: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Began {
    ts: i64,
    /// The group had read nothing before.
    is_whole: bool,
}

impl Seqs {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store, state: Mutex::default(), began: OnceLock::new(), saving: Mutex::default() }
    }

    /// Before the group's first commit. What it has read without counting is not missing.
    pub(crate) fn begin(&self, has_offsets: bool) -> anyhow::Result<()> {
        if self.store.fact::<Began>(BEGAN)?.is_none() {
            self.store.set_fact(BEGAN, &Began { ts: unix_ms(), is_whole: !has_offsets })?;
        }
        self.load()
    }

    pub(crate) fn load(&self) -> anyhow::Result<()> {
        if self.began.get().is_none()
            && let Some(began) = self.store.fact(BEGAN)?
        {
            let _ = self.began.set(began);
        }
        for note in self.store.all_notes(Space::Seqs)? {
            let (digest, mut state) = (digest(&note.body), self.state.lock());
            let gateway = state.gateways.entry(note.device.clone()).or_default();
            if gateway.stored.get(&note.name) != Some(&digest) {
                for (id, part) in note.parse::<Vec<(String, Run)>>()? {
                    gateway.runs.entry(id).or_default().merge(part);
                }
                gateway.stored.insert(note.name, digest);
            }
        }
        for note in self.store.all_notes(Space::Unavailable)? {
            let ranges: Vec<SeqRange> = note.parse()?;
            self.state.lock().gateways.entry(note.device).or_default().add_unavailable(ranges);
        }
        Ok(())
    }

    /// No other instance has `writer`, and `load` has run since this one got it.
    pub(crate) fn save(&self, writer: &str) -> anyhow::Result<()> {
        let _alone = self.saving.lock();
        let (owners, mut notes) = (std::mem::take(&mut self.state.lock().unsaved), Vec::new());
        for owner in &owners {
            let state = self.state.lock();
            let (gateway, key) = (&state.gateways[owner], |page| format!("{writer}/{page}"));
            let mut pages = gateway.pages();
            while gateway.stored.contains_key(&key(pages.len())) {
                pages.push("[]".to_owned());
            }
            let all = pages
                .into_iter()
                .enumerate()
                .map(|(page, body)| Note { body, ..Space::Seqs.note(owner, &key(page), &()) });
            notes.extend(all.filter(|it| gateway.stored.get(&it.name) != Some(&digest(&it.body))));
        }
        let digests = Vec::from_iter(
            notes.iter().map(|it| (it.device.clone(), it.name.clone(), digest(&it.body))),
        );
        let outcome = self.store.put_notes(notes);
        let mut state = self.state.lock();
        match outcome {
            Ok(()) => digests.into_iter().for_each(|(owner, key, it)| {
                _ = state.gateways.entry(owner).or_default().stored.insert(key, it)
            }),
            Err(_) => state.unsaved.extend(owners),
        }
        outcome
    }

    pub(crate) fn note_unavailable(
        &self,
        (tenant, gateway): &GatewayKey,
        ranges: Vec<SeqRange>,
    ) -> anyhow::Result<()> {
        let owner = format!("{tenant}:{gateway}");
        // Each answer is a note of its own, so that instances need no lock.
        let note = |it: &[SeqRange]| {
            Space::Unavailable.note(&owner, &format!("{:x}", digest(&json(&it))), &it)
        };
        self.store.put_notes(ranges.chunks(RANGES_A_NOTE).map(note).collect())?;
        self.state.lock().gateways.entry(owner).or_default().add_unavailable(ranges);
        Ok(())
    }

    pub(crate) fn has_unsaved(&self) -> bool {
        !self.state.lock().unsaved.is_empty()
    }

    fn edit(
        &self,
        (tenant, gateway): (&str, &str),
        run_id: &str,
        is_known: bool,
        edit: impl FnOnce(&mut Run),
    ) {
        let (owner, state) = (format!("{tenant}:{gateway}"), &mut *self.state.lock());
        if !is_known && !state.gateways.contains_key(&owner) {
            if state.strangers == MAX_STRANGERS || tenant.contains(':') {
                return;
            }
            state.strangers += 1;
        }
        let runs = &mut state.gateways.entry(owner.clone()).or_default().runs;
        if !runs.contains_key(run_id) && runs.len() < MAX_RUNS_A_GATEWAY {
            // Two runs of one batch must not be met at once.
            let met_ts =
                runs.values().filter_map(|it| it.met_ts).map(|it| it + 1).chain([unix_ms()]).max();
            runs.insert(run_id.to_owned(), Run { met_ts, ..Run::default() });
        }
        runs.get_mut(run_id).map(edit);
        state.unsaved.insert(owner);
    }

    fn look<T>(&self, tenant: &str, gateway: &str, look: impl FnOnce(&Gateway) -> T) -> Option<T> {
        self.state.lock().gateways.get(&format!("{tenant}:{gateway}")).map(look)
    }

    /// Once the record is in the store or on the DLQ. `rest` is its JSON, unless it is a reading.
    pub(crate) fn note(
        &self,
        head: &Head,
        rest: Option<&[u8]>,
        message: &impl Message,
        is_known: bool,
    ) {
        let mut news = Run::default();
        match rest.and_then(|it| message::parse(it, Limits::default()).ok()) {
            Some(Parsed::Record(_, Content::Gap(gap))) if gap.from_seq <= gap.to_seq => {
                news.declared.insert(gap.from_seq..=gap.to_seq)
            }
            Some(Parsed::Record(_, Content::Event(event))) => news.take_event(head, &event),
            _ => {}
        }
        let is_earlier = self
            .began
            .get()
            .is_some_and(|began| !head.is_unsynced() && head.ingest_ts < Some(began.ts));
        self.edit((&head.tenant_id, &head.gateway_id), &head.run_id, is_known, |run| {
            run.seen.insert(head.seq..=head.seq);
            run.earlier = run.earlier.max(if is_earlier { head.seq } else { 0 });
            if head.is_unsynced() {
                let stretch = run.fixes.range(..head.seq).next_back().map_or(0, |it| *it.0);
                run.note_unsynced(
                    stretch,
                    format!("{}:{}", message.topic(), message.partition()),
                    [message.offset(); 2],
                );
            }
            run.merge(news);
        });
    }

    pub(crate) fn has_seen(&self, head: &Head) -> bool {
        let has =
            |it: &Gateway| it.runs.get(&head.run_id).is_some_and(|it| it.seen.contains(&head.seq));
        self.look(&head.tenant_id, &head.gateway_id, has) == Some(true)
    }

    /// What to add to an unsynced record's times, if its gateway has since found out.
    pub(crate) fn clock_step_ms(&self, head: &Head) -> Option<i64> {
        self.look(&head.tenant_id, &head.gateway_id, |it| it.clock_step_ms(head))?
    }

    pub(crate) fn misdated(&self, (tenant, gateway): &GatewayKey) -> Vec<Misdated> {
        self.look(tenant, gateway, Gateway::misdated).unwrap_or_default()
    }

    pub(crate) fn note_mended(&self, (tenant, gateway): &GatewayKey, done: &Misdated) {
        self.edit((tenant, gateway), &done.run_id, true, |run| {
            run.merge(Run { mended: [(done.stretch, done.digest)].into(), ..Run::default() })
        });
    }

    pub(crate) fn claims(
        &self,
        (tenant, gateway): &GatewayKey,
        acked: Option<Claim>,
    ) -> Vec<Claim> {
        let acked = acked.filter(|it| is_id(&it.run_id) && it.seq <= MAX_SEQ);
        let claims = |it: &Gateway| it.claims(acked.clone());
        self.look(tenant, gateway, claims).unwrap_or_else(|| claims(&Gateway::default()))
    }

    /// Once the group has read all that Kafka had when the claim was made, and `load` has run since.
    pub(crate) fn settle(&self, (tenant, gateway): &GatewayKey, claim: &Claim) {
        let run_id = self
            .look(tenant, gateway, |it| it.claimed_run(claim))
            .unwrap_or_else(|| claim.run_id.clone());
        self.edit((tenant, gateway), &run_id, true, |run| run.settled = run.settled.max(claim.seq));
    }

    pub(crate) fn completeness(&self, (tenant, gateway): &GatewayKey) -> Completeness {
        let is_whole = self.began.get().is_some_and(|it| it.is_whole);
        self.look(tenant, gateway, |it| it.completeness(is_whole)).unwrap_or_default()
    }
}

impl Run {
    fn take_event(&mut self, head: &Head, event: &Event) {
        #[derive(Deserialize)]
        struct Start {
            previous: Option<Previous>,
        }
        let is_fit = |it: &Previous| {
            it.seq <= MAX_SEQ && [&it.run_id].into_iter().chain(&it.gateway_id).all(|id| is_id(id))
        };
        match &*event.event {
            _ if head.device_id != head.gateway_id => {}
            "start" => {
                self.start = serde_json::from_str(event.detail())
                    .ok()
                    .map(|it: Start| (head.seq, it.previous.filter(is_fit)))
            }
            "clock_synced" => self
                .fixes
                .extend(ClockFix::parse(event.detail(), head.source_ts).map(|it| (head.seq, it))),
            _ => {}
        }
    }
}
