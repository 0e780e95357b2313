//! Writes until the store has answered, and finds out which rows it refuses.

use std::time::{Duration, Instant};

use crate::message::Fault;
use crate::metrics::METRICS;
use crate::record::Reading;
use crate::stop::{Stop, Stopped};
use crate::store::{Row, Store, Table, WriteError};

pub(super) struct Writer<'a> {
    store: &'a Store,
    stop: &'a Stop,
    pub(super) took: Duration,
    /// The store has refused a row of this time for its age, so it would any older one.
    too_old: Option<(i64, String)>,
}

/// With its record's place in the batch.
pub(super) type Placed<T> = (usize, T);

impl<'a> Writer<'a> {
    pub(super) fn new(store: &'a Store, stop: &'a Stop) -> Self {
        Self { store, stop, took: Duration::ZERO, too_old: None }
    }

    /// Gives the samples that were refused, each as a reading of one point.
    pub(super) fn readings(
        &mut self,
        readings: Vec<Placed<Reading>>,
    ) -> Result<Vec<(Placed<Reading>, Fault)>, Stopped> {
        let (store, (places, readings)): (_, (Vec<_>, Vec<_>)) =
            (self.store, readings.into_iter().unzip());
        if readings.is_empty()
            || self
                .attempt(readings.iter().map(|it| it.points.len()).sum(), || {
                    store.write(&readings)
                })?
                .is_ok()
        {
            return Ok(Vec::new());
        }
        let samples =
            places.into_iter().zip(readings).flat_map(|(at, Reading { head, points })| {
                points
                    .into_iter()
                    .map(move |point| (at, Reading { head: head.clone(), points: vec![point] }))
            });
        self.sift(samples.collect(), |it| it.head.source_ts, &|it| store.write(&it))
    }

    pub(super) fn rows(
        &mut self,
        table: Table,
        rows: Vec<Placed<Row>>,
    ) -> Result<Vec<(Placed<Row>, Fault)>, Stopped> {
        let store = self.store;
        self.sift(rows, |it| it.ts, &|it| store.put(table, it))
    }

    /// The store does not say which it refuses, so they are halved until it has, the newer half first.
    fn sift<T: Clone>(
        &mut self,
        mut all: Vec<Placed<T>>,
        ts: fn(&T) -> i64,
        write: &dyn Fn(Vec<T>) -> Result<(), WriteError>,
    ) -> Result<Vec<(Placed<T>, Fault)>, Stopped> {
        all.sort_by_key(|it| ts(&it.1));
        let (mut waiting, mut refused) = (vec![all], Vec::new());
        while let Some(mut items) = waiting.pop() {
            if let Some((limit, cause)) = &self.too_old {
                let count = items.partition_point(|it| ts(&it.1) <= *limit);
                refused.extend(
                    items.drain(..count).map(|it| (it, Fault::new("store_refused", cause))),
                );
            }
            if items.is_empty() {
                continue;
            }
            match self
                .attempt(items.len(), || write(items.iter().map(|it| it.1.clone()).collect()))?
            {
                Ok(()) => {}
                Err(_) if items.len() > 1 => {
                    let newer = items.split_off(items.len() / 2);
                    waiting.extend([items, newer]);
                }
                Err(error) => {
                    if let WriteError::TooOld(cause) = &error {
                        self.too_old = Some((ts(&items[0].1), cause.clone()));
                    }
                    refused.extend(
                        items.into_iter().map(|it| (it, Fault::new("store_refused", &error))),
                    );
                }
            }
        }
        Ok(refused)
    }

    fn attempt(
        &mut self,
        count: usize,
        write: impl Fn() -> Result<(), WriteError>,
    ) -> Result<Result<(), WriteError>, Stopped> {
        self.stop.check()?;
        METRICS.write_rows.observe(count as f64);
        let began = Instant::now();
        let outcome = self.stop.retry(super::STORE, || match write() {
            Err(WriteError::Unavailable(error)) => {
                METRICS.write_failures.inc();
                Err(error)
            }
            answer => Ok(answer),
        });
        self.took += began.elapsed();
        outcome
    }
}
