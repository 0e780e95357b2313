//! Events and past values from the journal. It has no index by device, so each request looks through
//! a bounded number of records, newest first, and says where the next should go on.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use metergate_core::command::{Refusal, amount};
use metergate_journal::{Head, View};
use metergate_support::clock::FIRST_PLAUSIBLE_MS;
use metergate_telemetry::{Body, Record, Value};
use metergate_text::text;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reader::{Reader, invalid, limit};
use super::routes::Outcome;
use super::streaming::{JOURNAL, apart, place};

const SEQS_AT_ONCE: u64 = 500;
const LONGEST_SEARCH: Duration = Duration::from_secs(1);
const USUALLY_LISTED: usize = 100;
const MAX_SAMPLES: i64 = 2000;

/// Gives the `before` for the next request, unless there is nothing older than what it has seen.
/// `take` gets records newest first, and tells whether it wants more.
fn search(
    reader: &Reader,
    before: Option<u64>,
    since_ts: i64,
    is_wanted: &dyn Fn(&Head<'_>) -> bool,
    take: &mut dyn FnMut(Record) -> bool,
) -> Result<Option<u64>, Refusal> {
    let (began, gateway) = (Instant::now(), reader.agent.command_service.gateway());
    let mut view = View::open(&gateway.data_dir)?;
    let mut before = before.unwrap_or(u64::MAX).min(view.held().end() + 1);
    while before > view.whole_from() {
        if began.elapsed() > LONGEST_SEARCH {
            return Ok(Some(before));
        }
        let start = before.saturating_sub(SEQS_AT_ONCE).max(view.whole_from());
        let (mut seqs, mut records, newest) = (start..=before - 1, Vec::new(), Cell::new(None));
        while !seqs.is_empty() {
            records.extend(view.next(&mut seqs, |head| {
                newest.set(newest.get().max(Some(head.ingest_ts())));
                is_wanted(head)
            })?);
        }
        for record in records.into_iter().rev() {
            let seq = record.seq;
            if !take(record) {
                return Ok(Some(seq));
            }
        }
        if newest.get().is_some_and(|ts| (FIRST_PLAUSIBLE_MS..since_ts).contains(&ts)) {
            break;
        }
        before = start;
    }
    Ok(None)
}

pub(super) async fn events(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Selection {
        device_id: Option<String>,
        before: Option<u64>,
        limit: Option<usize>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed {
        seq: u64,
        source_ts: i64,
        device_id: String,
        event: String,
        detail: Option<Box<RawValue>>,
    }
    #[derive(Serialize)]
    struct Page {
        events: Vec<Listed>,
        next: Option<u64>,
    }
    let Selection { device_id, before, limit: most } = reader.query()?;
    let (most, place) = (limit(most, USUALLY_LISTED)?, place(&JOURNAL).await?);
    apart(move || {
        let (_place, mut events) = (place, Vec::new());
        let is_wanted = |head: &Head<'_>| {
            head.names().is_none()
                && device_id.as_ref().is_none_or(|it| *it == head.origin.device_id)
        };
        let next = search(&reader, before, i64::MIN, &is_wanted, &mut |record| {
            let (seq, source_ts) = (record.seq, record.source_ts());
            // An inventory is large, and only repeats the configuration.
            if let Body::Event(event) = record.body
                && event.name != "inventory"
            {
                let device_id = record.origin.device_id.clone();
                let detail = RawValue::from_string(event.detail).ok();
                events.push(Listed { seq, source_ts, device_id, event: event.name, detail });
            }
            events.len() < most
        })?;
        Ok(reader.voice.json(&Page { events, next }))
    })
    .await
}

pub(super) async fn history(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Selection {
        point: String,
        from_ts: i64,
        step_ms: i64,
        before: Option<u64>,
    }
    #[derive(Serialize)]
    struct Page {
        samples: Vec<(i64, Value)>,
        next: Option<u64>,
    }
    let Selection { point, from_ts, step_ms, before } = reader.query()?;
    let target = reader.agent.command_service.target(&reader.id)?;
    let now = reader.agent.context.clock.now().unix_ms;
    if step_ms < 1 || now.saturating_sub(from_ts) / step_ms > MAX_SAMPLES {
        return Err(invalid(text!(
            "`stepMs` must give at most {MAX_SAMPLES} steps",
            "按 `stepMs` 划分不得超过 {MAX_SAMPLES} 段"
        )));
    }
    let place = place(&JOURNAL).await?;
    apart(move || {
        // A device's own curve fills what the polls have missed.
        let (_place, names) = (place, [format!("curve_{point}"), point.clone()]);
        let is_wanted = |head: &Head<'_>| {
            head.origin.device_id == reader.id
                && (from_ts..=now.saturating_add(step_ms)).contains(&head.source_ts())
                && head.names().is_some_and(|all| all.iter().any(|it| names.contains(it)))
        };
        let mut steps = BTreeMap::new();
        let next = search(&reader, before, from_ts, &is_wanted, &mut |record| {
            let Body::Reading(reading) = &record.body else { return true };
            let found = reading.points().find(|it| names.iter().any(|name| name == it.0));
            if let Some((_, value @ Value::Number(_))) = found {
                let ts = record.source_ts();
                steps.entry(ts.div_euclid(step_ms)).or_insert_with(|| {
                    let ratios = [record.origin.ct, record.origin.pt];
                    (
                        ts,
                        amount(&target.device().point, Some((ts, ratios)), &point, value, None)
                            .value,
                    )
                });
            }
            true
        })?;
        Ok(reader.voice.json(&Page { samples: steps.into_values().collect(), next }))
    })
    .await
}
