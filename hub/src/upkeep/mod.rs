//! What the hub does beside reading the topics.

mod catalog_watch;
mod counting;

use std::time::{Duration, Instant};

use metergate_support::clock::unix_ms;

pub(crate) use self::catalog_watch::watch_catalog;
use self::counting::Counting;
use crate::billing::thin_out;
use crate::failures::Failures;
use crate::history::Replay;
use crate::parts::Parts;
use crate::stop::Stopped;
use crate::store::Table;

const PAUSE: Duration = Duration::from_secs(1);
/// The topics bring each instance the new gaps. This is for those that it was too late for.
const GAPS_PAUSE: Duration = Duration::from_mins(5);
const RETENTION_PAUSE: Duration = Duration::from_hours(24);
const FAILURE_PAUSE: Duration = Duration::from_secs(60);
/// The reasons of the letters that a true time can mend.
const TIME_FAULTS: [&str; 4] = ["bad_time", "future_time", "too_late", "store_refused"];

/// Shares heartbeats and seqs with the other instances through the store, and counts what is missing.
pub(crate) fn share_state(parts: &Parts) -> Result<(), Stopped> {
    let (mut failures, mut counting, mut gaps_read) =
        (Failures::of("read the hub's notes"), Counting::default(), None::<Instant>);
    loop {
        let began = Instant::now();
        let mut round = || {
            parts.statuses.share(&parts.store)?;
            counting.round(parts)?;
            if gaps_read.is_none_or(|it| it.elapsed() > GAPS_PAUSE) {
                parts.statuses.load_gaps(&parts.store, &parts.directory.tenants()?)?;
                gaps_read = Some(began);
            }
            anyhow::Ok(())
        };
        let has_worked = failures.judge(round()).is_some();
        if parts.stop.pace(began, PAUSE).is_err() {
            // For the last heartbeats.
            has_worked.then(|| parts.statuses.share(&parts.store));
            return Err(Stopped);
        }
    }
}

/// Gives the records of an unsynced clock their true times, once their gateway has found those out.
pub(crate) fn mend_times(parts: &Parts) -> Result<(), Stopped> {
    let mut failures = Failures::of("date the records of a clock that was set");
    loop {
        let began = Instant::now();
        let round = || {
            let gateways = if parts.persistence.is_leader() {
                parts.directory.gateways(None)?
            } else {
                Vec::new()
            };
            let due = Vec::from_iter(
                gateways
                    .iter()
                    .flat_map(|key| parts.seqs.misdated(key).into_iter().map(move |it| (key, it))),
            );
            // For their letters to be read.
            parts.stop.rest(if due.is_empty() { Duration::ZERO } else { PAUSE })?;
            for (key, misdated) in due {
                let written = Replay::new(parts).misdated(&misdated)?.written;
                let letters = parts.letters.open(|it| {
                    it.owner.as_ref() == Some(key) && TIME_FAULTS.contains(&&*it.reason)
                });
                Replay::new(parts).of_set_clocks(&letters)?;
                parts.seqs.note_mended(key, &misdated);
                tracing::info!(
                    tenant = key.0,
                    gateway = key.1,
                    runId = misdated.run_id,
                    written,
                    "dated the records from before a clock was set"
                );
            }
            anyhow::Ok(())
        };
        let outcome = round();
        parts.stop.check()?;
        failures.judge(outcome);
        parts.stop.pace(began, PAUSE)?;
    }
}

/// Once a day, from the start on.
pub(crate) fn remove_old_polls(parts: &Parts, retention_ms: i64) -> Result<(), Stopped> {
    let mut failures = Failures::of("remove old polls");
    loop {
        while !parts.persistence.is_leader() {
            parts.stop.rest(PAUSE)?;
        }
        let round = || {
            parts.load()?;
            let (limit_ts, devices) =
                (unix_ms() - retention_ms, parts.store.devices(Table::Polls)?);
            for (tenant, id) in &devices {
                parts.stop.check()?;
                // Without its timezone and its meters, nobody can say which polls a bill needs.
                parts
                    .directory
                    .device(tenant, id)?
                    .map(|device| thin_out(&parts.store, &device, limit_ts))
                    .transpose()?;
            }
            tracing::info!(
                devices = devices.len(),
                "removed the polls that are past their retention"
            );
            anyhow::Ok(())
        };
        let outcome = round();
        parts.stop.check()?;
        parts.stop.rest(if failures.judge(outcome).is_some() {
            RETENTION_PAUSE
        } else {
            FAILURE_PAUSE
        })?;
    }
}
