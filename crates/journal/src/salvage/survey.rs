//! What the damaged files hold: where the records are, and the labels that they need.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use metergate_telemetry::{Origin, PointNames, Run};
use serde::de::DeserializeOwned;

use super::pages::{Field, Pages, Place};
use crate::codec::{self, Entry, Kind};
use crate::notes;
use crate::spans::{REPAIRS, Span};

pub(super) struct Survey {
    pub(super) sources: Vec<Pages>,
    /// The pages that hold records, by their lowest seq.
    pub(super) leaves: Vec<Leaf>,
    /// By last seq. They never change, so a stale copy is as good as any.
    pub(super) repairs: BTreeMap<u64, Span>,
    runs: Candidates<Arc<Run>>,
    origins: Candidates<Arc<Origin>>,
    shapes: Candidates<PointNames>,
}

#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub(super) first_seq: u64,
    pub(super) source: u16,
    pub(super) place: Place,
}

pub(super) struct Found {
    pub(super) run: Arc<Run>,
    pub(super) entry: Entry,
}

/// By id, each text that was found for a label, with its CRC. A row's own CRC tells the right one.
struct Candidates<T>(HashMap<i64, Vec<(u32, T)>>);

impl<T: DeserializeOwned> Candidates<T> {
    fn offer(&mut self, id: i64, text: &[u8]) {
        let crc = crc32fast::hash(text);
        if self.of(id).iter().all(|(known, _)| *known != crc)
            && let Ok(label) = serde_json::from_slice(text)
        {
            self.0.entry(id).or_default().push((crc, label));
        }
    }

    fn of(&self, id: i64) -> &[(u32, T)] {
        self.0.get(&id).map_or(&[], Vec::as_slice)
    }
}

impl Survey {
    pub(super) fn of(sources: Vec<Pages>) -> Self {
        use Field::{Integer, Null, Text};
        let mut survey = Self {
            sources: Vec::new(),
            leaves: Vec::new(),
            repairs: BTreeMap::new(),
            runs: Candidates(HashMap::new()),
            origins: Candidates(HashMap::new()),
            shapes: Candidates(HashMap::new()),
        };
        for (source, pages) in (0..).zip(&sources) {
            for place in pages.places() {
                let mut first_seq = u64::MAX;
                pages.rows(place, |rowid, fields, _| match (rowid, fields) {
                    (Some(seq @ 1..), [Null, _, _, _, _, _, _, _]) => {
                        first_seq = first_seq.min(seq as u64);
                    }
                    // The index on a label's text is a second copy of it.
                    (Some(id), &[Null, Text(text), Integer(_)])
                    | (None, &[Text(text), Integer(id)]) => {
                        survey.runs.offer(id, text);
                        survey.origins.offer(id, text);
                        survey.shapes.offer(id, text);
                    }
                    (Some(_), &[Text(space), Text(key), Text(value), Integer(crc)])
                        if space == REPAIRS.as_bytes() && crc == notes::crc(space, key, value) =>
                    {
                        let repair = serde_json::from_slice::<Span>(value);
                        survey.repairs.extend(repair.map(|repair| (repair.to_seq, repair)));
                    }
                    _ => {}
                });
                if first_seq < u64::MAX {
                    survey.leaves.push(Leaf { first_seq, source, place });
                }
            }
        }
        survey.leaves.sort_by_key(|leaf| leaf.first_seq);
        Self { sources, ..survey }
    }

    /// Hands over the page's intact records, and gives the pages that they take.
    pub(super) fn records(&self, leaf: Leaf, mut take: impl FnMut(u64, Found)) -> Vec<Place> {
        let mut places = vec![leaf.place];
        self.sources[usize::from(leaf.source)].rows(leaf.place, |rowid, fields, chain| {
            if let Some(seq @ 1..) = rowid
                && let Some(found) = self.record(seq as u64, fields)
            {
                places.extend(chain);
                take(seq as u64, found);
            }
        });
        places
    }

    fn record(&self, seq: u64, fields: &[Field<'_>]) -> Option<Found> {
        use Field::{Blob, Integer as I, Null};
        let &[Null, I(kind), I(run), I(origin), I(shape), I(ts), Blob(body), I(crc)] = fields
        else {
            return None;
        };
        let shapes = self.shapes.of(shape).iter().map(|(crc, names)| (*crc, Some(names)));
        for (names_crc, names) in shapes.chain((shape == 0).then_some((0, None))) {
            for (run_crc, run) in self.runs.of(run) {
                for (origin_crc, origin) in self.origins.of(origin) {
                    let label_crcs = [*run_crc, *origin_crc, names_crc];
                    if crc as u32 == codec::row_crc(seq, kind, label_crcs, ts, body) {
                        let entry = Entry {
                            kind: Kind::of(kind)?,
                            origin: origin.clone(),
                            names: names.cloned(),
                            has_own_names: false,
                            ingest_ts: ts,
                            body: body.to_vec(),
                        };
                        return Some(Found { run: run.clone(), entry });
                    }
                }
            }
        }
        None
    }
}
