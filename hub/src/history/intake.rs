//! Stores what is due of one batch of messages, and tells what could not be.

use metergate_telemetry::points::is_frozen;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::track::{Context, has_totals};
use super::tracks::Tracks;
use super::watermark::{Stored, state_of};
use super::writer::{Placed, Writer};
use super::{STORE, voids};
use crate::closings;
use crate::message::Fault;
use crate::metrics::METRICS;
use crate::normalise::{Body, Normal, Points, Record};
use crate::parts::Parts;
use crate::record::{Head, Reading};
use crate::stop::Stopped;
use crate::store::{Near, Row, Table};

/// After so many rounds with a refusal, a device's samples are all tried.
const THINNED_ROUNDS: usize = 3;

pub(super) struct Intake<'a> {
    parts: &'a Parts,
    pub(super) tracks: Tracks,
    /// Then it has no tracks but its own, and asks the store what is there.
    is_replay: bool,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) normals: Vec<Normal>,
    /// By their places in the batch.
    pub(super) resent: HashSet<usize>,
    pub(super) failures: Vec<Failure>,
    pub(super) tally: Tally,
}

pub(super) struct Failure {
    /// Its record's place in the batch.
    pub(super) at: usize,
    pub(super) point: Option<String>,
    pub(super) fault: Fault,
}

/// Of samples, events and gaps.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) written: usize,
    pub(super) skipped: usize,
    pub(super) too_late: usize,
    pub(super) refused: usize,
    pub(super) invalid: usize,
    pub(super) unknown: usize,
    /// Older than their watermark: those that were due, and those that were too late.
    pub(super) out_of_order: usize,
    pub(super) writing: Duration,
}

#[derive(Clone)]
struct Candidate<'a> {
    at: usize,
    key: String,
    head: &'a Arc<Head>,
    points: &'a Points,
    is_resent: bool,
}

impl<'a> Intake<'a> {
    pub(super) fn new(parts: &'a Parts, is_replay: bool) -> Self {
        Self { parts, tracks: Tracks::default(), is_replay }
    }

    /// Each message is its topic and its value. It waits for the store for as long as it takes.
    pub(super) fn take(&mut self, messages: &[(&str, &[u8])]) -> Result<Outcome, Stopped> {
        let Parts { store, stop, directory, seqs, .. } = self.parts;
        let (mut normals, mut outcome) = (self.normalise(messages)?, Outcome::default());
        let mut identities = HashSet::new();
        for (at, Record { head, .. }) in records(&normals).filter(|_| !self.is_replay) {
            if seqs.has_seen(head)
                || !identities.insert((&head.tenant_id, &head.gateway_id, &head.run_id, head.seq))
            {
                outcome.resent.insert(at);
            }
        }
        if self.take_inventories(&normals, &mut outcome)? {
            normals = self.normalise(messages)?;
        }
        self.ask(|| directory.sites.note_senders(records(&normals).map(|it| &*it.1.head)))?;
        self.ask(|| voids::void(store, records(&normals).map(|it| it.1)))?;
        let (mut candidates, mut writer) = (Vec::new(), Writer::new(store, stop));
        let [mut events, mut gaps, mut doubts] = Default::default();
        for (at, Record { head, body, .. }) in records(&normals) {
            match body {
                Body::Reading(points) => {
                    candidates.push(Candidate {
                        at,
                        key: head.device_key(),
                        head,
                        points,
                        is_resent: outcome.resent.contains(&at),
                    });
                    outcome.failures.extend(
                        points
                            .invalid
                            .iter()
                            .map(|(point, fault)| Failure::new(at, Some(point), fault.clone())),
                    );
                    outcome.tally.invalid += points.invalid.len();
                    outcome.tally.unknown += points.unknown.len();
                }
                Body::Event(event) => {
                    Vec::push(&mut events, (at, Row::of_record(head, &event.event, event)));
                    doubts.extend(closings::of_event(head, event).map(|it| (at, it)));
                }
                Body::Gap(gap) => gaps.push((at, Row::of_record(head, "", gap))),
            }
        }
        let mut closings = self.store_samples(candidates, &mut writer, &mut outcome)?;
        closings.append(&mut doubts);
        for (table, rows) in
            [(Table::Closings, closings), (Table::Events, events), (Table::Gaps, gaps)]
        {
            let (count, refused) = (rows.len(), writer.rows(table, rows)?);
            if table != Table::Closings {
                outcome.tally.written += count - refused.len();
                outcome.tally.refused += refused.len();
            }
            outcome
                .failures
                .extend(refused.into_iter().map(|((at, _), fault)| Failure::new(at, None, fault)));
        }
        for (at, normal) in normals.iter().enumerate() {
            if let Normal::Refused(fault) = normal {
                outcome.failures.push(Failure::new(at, None, fault.clone()));
            }
        }
        outcome.tally.writing = writer.took;
        Ok(Outcome { normals, ..outcome })
    }

    fn ask<T>(&self, mut call: impl FnMut() -> anyhow::Result<T>) -> Result<T, Stopped> {
        self.parts.stop.retry(STORE, || call().inspect_err(|_| METRICS.write_failures.inc()))
    }

    fn normalise(&self, messages: &[(&str, &[u8])]) -> Result<Vec<Normal>, Stopped> {
        let Parts { normaliser, stop, .. } = self.parts;
        stop.retry("check records against the catalog", || {
            messages.iter().map(|(topic, json)| normaliser.normalise(topic, json)).collect()
        })
    }

    /// Tells whether there were any.
    fn take_inventories(&self, normals: &[Normal], outcome: &mut Outcome) -> Result<bool, Stopped> {
        let mut has_any = false;
        for (at, Record { head, body, .. }) in records(normals) {
            if let Body::Event(event) = body
                && event.event == "inventory"
                && head.device_id == head.gateway_id
            {
                let is_old = self.is_replay || outcome.resent.contains(&at);
                let taken =
                    self.ask(|| self.parts.directory.sites.take_inventory(head, event, is_old))?;
                outcome.failures.extend(taken.err().map(|fault| Failure::new(at, None, fault)));
                has_any = true;
            }
        }
        Ok(has_any)
    }

    /// Gives the closings to store.
    fn store_samples(
        &mut self,
        candidates: Vec<Candidate<'_>>,
        writer: &mut Writer<'_>,
        outcome: &mut Outcome,
    ) -> Result<Vec<Placed<Row>>, Stopped> {
        let parts = self.parts;
        if !self.is_replay {
            let mut tracks = std::mem::take(&mut self.tracks);
            self.ask(|| tracks.load(&parts.store, candidates.iter().map(|it| &it.key)))?;
            self.tracks = tracks;
        }
        let mut devices = HashMap::new();
        for Candidate { key, head, .. } in candidates.iter().filter(|it| has_totals(it.points)) {
            if !devices.contains_key(key) {
                devices.insert(
                    key,
                    parts.stop.retry("ask the catalog", || {
                        parts.directory.device(&head.tenant_id, &head.device_id)
                    })?,
                );
            }
        }
        let (mut stored, mut readings, mut closings) =
            (self.stored_near_late(&candidates)?, Vec::new(), Vec::new());
        let late_window_ms = parts.config.history.late_window.millis();
        for Candidate { at, key, head, points, is_resent } in &candidates {
            let device = devices.get(key).and_then(Option::as_ref);
            let context = Context {
                device,
                stored: stored.get_mut(key),
                is_resent: *is_resent,
                is_replay: self.is_replay,
                late_window_ms,
            };
            let selection = self.tracks.get(key).select(head, points, context);
            outcome.tally.skipped += selection.skipped;
            outcome.tally.out_of_order += selection.out_of_order;
            outcome.tally.too_late += selection.too_late.len();
            outcome.tally.written +=
                points.points.len() - selection.skipped - selection.too_late.len();
            for (point, behind_ms) in &selection.too_late {
                let fault = Fault::new(
                    "too_late",
                    format!("it is {behind_ms} ms older than its point's watermark"),
                );
                outcome.failures.push(Failure::new(*at, Some(point), fault));
            }
            readings.extend(selection.readings.into_iter().map(|it| (*at, it)));
            closings.extend(selection.closings.into_iter().map(|it| (*at, it)));
        }
        self.write_samples(readings, &candidates, writer, outcome)?;
        Ok(closings)
    }

    /// A refused sample must not thin out those after it, so the next of its point takes its place.
    fn write_samples(
        &mut self,
        mut readings: Vec<Placed<Reading>>,
        candidates: &[Candidate<'_>],
        writer: &mut Writer<'_>,
        outcome: &mut Outcome,
    ) -> Result<(), Stopped> {
        for round in 1.. {
            let mut lacking = HashMap::new();
            for ((at, Reading { head, points }), fault) in
                writer.readings(std::mem::take(&mut readings))?
            {
                let name = points[0].name.clone();
                outcome.failures.push(Failure::new(at, Some(&name), fault));
                (outcome.tally.written, outcome.tally.refused) =
                    (outcome.tally.written.saturating_sub(1), outcome.tally.refused + 1);
                self.tracks.get(&head.device_key()).forget(&name, head.source_ts);
                let latest =
                    lacking.entry((head.device_key(), name)).or_insert((at, head.source_ts));
                *latest = (at, head.source_ts).max(*latest);
            }
            if lacking.is_empty() || round > THINNED_ROUNDS {
                break;
            }
            for Candidate { at, key, head, points, .. } in candidates {
                for (point, interval) in points.points.iter().zip(&points.intervals) {
                    let series = (key.clone(), point.name.clone());
                    let was_thinned = |(refused, ts): &(usize, i64)| {
                        refused < at
                            && interval.is_some_and(|it| (0..it).contains(&(head.source_ts - ts)))
                    };
                    if lacking.get(&series).is_some_and(was_thinned) {
                        readings.push((
                            *at,
                            Reading { head: Arc::clone(head), points: vec![point.clone()] },
                        ));
                        (outcome.tally.written, outcome.tally.skipped) =
                            (outcome.tally.written + 1, outcome.tally.skipped.saturating_sub(1));
                        if round < THINNED_ROUNDS {
                            lacking.remove(&series);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// By device and point, for the devices that have late samples with an interval.
    fn stored_near_late(
        &mut self,
        candidates: &[Candidate<'_>],
    ) -> Result<HashMap<String, HashMap<String, Stored>>, Stopped> {
        let (mut newest, mut late) = (HashMap::new(), Vec::new());
        for Candidate { key, head, points, .. } in candidates {
            let polls =
                points.points.iter().zip(&points.intervals).filter(|it| !is_frozen(&it.0.name));
            let (count, reach) =
                polls.fold((0, None), |(count, reach), it| (count + 1, reach.max(*it.1)));
            let newest = newest.entry(key).or_insert_with(|| self.tracks.get(key).newest_ts);
            late.extend(
                reach
                    .filter(|_| self.is_replay || head.source_ts <= *newest)
                    .map(|reach| (&***head, *points, reach)),
            );
            *newest = if count > 0 { head.source_ts.max(*newest) } else { *newest };
        }
        let mut stored = HashMap::<_, HashMap<_, Stored>>::from_iter(
            late.iter().map(|it| (it.0.device_key(), HashMap::new())),
        );
        for Reading { head, points } in self.ask(|| {
            self.parts.store.around(
                Table::Polls,
                late.iter().map(|&(head, points, reach_ms)| {
                    let thinned =
                        points.points.iter().zip(&points.intervals).filter(|it| it.1.is_some());
                    Near { head, reach_ms, names: thinned.map(|it| &it.0.name).collect() }
                }),
            )
        })? {
            let by_point = stored.entry(head.device_key()).or_default();
            points.into_iter().for_each(|it| {
                _ = by_point.entry(it.name).or_default().insert(head.source_ts, state_of(&it.value))
            });
        }
        Ok(stored)
    }
}

impl Failure {
    fn new(at: usize, point: Option<&String>, fault: Fault) -> Self {
        Self { at, point: point.cloned(), fault }
    }
}

pub(super) fn records(normals: &[Normal]) -> impl Iterator<Item = (usize, &Record)> {
    normals.iter().enumerate().filter_map(|(at, it)| {
        if let Normal::Record(record) = it { Some((at, record)) } else { None }
    })
}
