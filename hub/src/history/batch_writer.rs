//! Stores what is due of one batch of records, and tells what could not be.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::watermark::{Verdict, Watermark};
use super::watermarks::{Draft, Watermarks};
use crate::message::Fault;
use crate::metrics::METRICS;
use crate::normalise::{Body, Keep, Record};
use crate::stop::{Stop, Stopped};
use crate::store::{Row, Store, WriteError};

pub(crate) struct BatchWriter {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) watermarks: Watermarks,
    pub(crate) late_window_ms: i64,
    pub(crate) rows_per_write: usize,
    pub(crate) stop: Stop,
}

/// A batch that is in the store, and whose watermarks have yet to move.
pub(crate) struct Kept<'a> {
    draft: Draft<'a>,
    pub(crate) tally: Tally,
    pub(crate) failures: Vec<Failure<'a>>,
}

pub(crate) struct Failure<'a> {
    /// Its record's place in the batch.
    pub(crate) at: usize,
    pub(crate) point: Option<&'a str>,
    pub(crate) fault: Fault,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) written: usize,
    pub(crate) skipped: usize,
    pub(crate) refused: usize,
    /// Older than their watermark: those that were due, and those that were too late.
    pub(crate) out_of_order: usize,
    pub(crate) writing: Duration,
}

struct Candidate<'a> {
    at: usize,
    row: Row<'a>,
    verdict: Verdict,
    /// `None` until the store has answered for it.
    outcome: Option<Result<(), String>>,
}

impl BatchWriter {
    /// It waits for the store for as long as it takes. `place` names the batch in the log.
    pub(crate) fn keep<'a>(
        &mut self,
        records: &'a [(usize, Box<Record>)],
        place: &str,
    ) -> Result<Kept<'a>, Stopped> {
        let mut candidates = Vec::new();
        for (at, record) in records {
            let mut add = |row| {
                candidates.push(Candidate { at: *at, row, verdict: Verdict::Due, outcome: None });
            };
            match &record.body {
                Body::Reading(it) => {
                    it.points.iter().for_each(|p| add(Row::Sample(&record.head, p)))
                }
                Body::Event(event) => add(Row::Event(&record.head, event)),
                Body::Gap(gap) => add(Row::Gap(&record.head, gap)),
            }
        }
        let mut writing = Duration::ZERO;
        // A refused sample must not thin out those after it, so the batch is then judged again.
        let draft = loop {
            let readings = records.iter().filter(|(_, it)| matches!(it.body, Body::Reading(_)));
            let mut draft = self.watermarks.draft(readings.map(|(_, record)| &record.head));
            self.judge(&mut candidates, &mut draft);
            let is_open = |it: &&mut Candidate<'_>| {
                it.outcome.is_none() && matches!(it.verdict, Verdict::Due | Verdict::DueLate)
            };
            let mut due = Vec::from_iter(candidates.iter_mut().filter(is_open));
            let start = Instant::now();
            due.chunks_mut(self.rows_per_write).try_for_each(|chunk| self.write(chunk, place))?;
            writing += start.elapsed();
            if due.iter().all(|it| it.outcome == Some(Ok(()))) {
                break draft;
            }
        };
        let (tally, failures) = account(candidates);
        Ok(Kept { draft, tally: Tally { writing, ..tally }, failures })
    }

    pub(crate) fn move_watermarks(&mut self, kept: Kept<'_>) {
        self.watermarks.commit(kept.draft);
    }

    fn judge<'a>(&self, candidates: &mut [Candidate<'a>], draft: &mut Draft<'a>) {
        for record in candidates.chunk_by_mut(|a, b| a.at == b.at) {
            let Row::Sample(head, _) = record[0].row else { continue };
            let marks = draft.entry((&head.tenant_id, &head.device_id)).or_default();
            for candidate in record.iter_mut().filter(|it| !matches!(it.outcome, Some(Err(_)))) {
                let Row::Sample(_, point) = candidate.row else { continue };
                let Keep::Sampled(interval) = point.keep else { continue };
                candidate.verdict = match marks.get_mut(&*point.name) {
                    Some(mark) => mark.judge(head.source_ts, interval, self.late_window_ms),
                    None => {
                        marks.insert(point.name.as_str().into(), Watermark::at(head.source_ts));
                        Verdict::Due
                    }
                };
            }
        }
    }

    /// The store does not say which rows it refuses, so a refused chunk is halved until it has.
    fn write(&self, chunk: &mut [&mut Candidate<'_>], place: &str) -> Result<(), Stopped> {
        self.stop.check()?;
        let rows = Vec::from_iter(chunk.iter().map(|candidate| candidate.row));
        METRICS.write_rows.observe(rows.len() as f64);
        let outcome =
            self.stop.retry(format_args!("store {place}"), || match self.store.write(&rows) {
                Ok(()) => Ok(Ok(())),
                Err(WriteError::Refused(cause)) => Ok(Err(cause)),
                Err(WriteError::Unavailable(error)) => {
                    METRICS.write_failures.inc();
                    Err(error)
                }
            })?;
        if outcome.is_ok() || chunk.len() == 1 {
            chunk.iter_mut().for_each(|candidate| candidate.outcome = Some(outcome.clone()));
            return Ok(());
        }
        let (first, second) = chunk.split_at_mut(rows.len() / 2);
        self.write(first, place).and_then(|()| self.write(second, place))
    }
}

fn account(candidates: Vec<Candidate<'_>>) -> (Tally, Vec<Failure<'_>>) {
    let (mut tally, mut failures) = (Tally::default(), Vec::new());
    for Candidate { at, row, verdict, outcome } in candidates {
        let point = if let Row::Sample(_, point) = row { Some(&*point.name) } else { None };
        let mut fail = |reason, cause| {
            failures.push(Failure { at, point, fault: Fault::new(reason, cause) });
        };
        tally.out_of_order +=
            usize::from(matches!(verdict, Verdict::DueLate | Verdict::TooLate { .. }));
        match (outcome, verdict) {
            (Some(Ok(())), _) => tally.written += 1,
            (Some(Err(cause)), _) => {
                tally.refused += 1;
                fail("store_refused", cause);
            }
            (None, Verdict::TooLate { behind_ms }) => {
                fail("too_late", format!("it is {behind_ms} ms older than its point's watermark"));
            }
            (None, _) => tally.skipped += 1,
        }
    }
    (tally, failures)
}
