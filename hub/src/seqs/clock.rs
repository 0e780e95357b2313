//! The true times of the records that a gateway sent before its clock was set.

use metergate_support::clock::FIRST_PLAUSIBLE_MS;
use serde::{Deserialize, Serialize};

use crate::record::Head;

const MAX_STEPS: usize = 16;

/// The detail of a `clock_synced` event.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClockFix {
    boot_ts: i64,
    #[serde(default)]
    steps: Vec<Step>,
    /// Of the event.
    #[serde(default)]
    ts: i64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    from_seq: u64,
    step_ms: i64,
}

impl ClockFix {
    pub(super) fn parse(detail: &str, ts: i64) -> Option<Self> {
        let fix = Self { ts, ..serde_json::from_str(detail).ok()? };
        (fix.steps.len() <= MAX_STEPS && fix.boot_ts >= FIRST_PLAUSIBLE_MS).then_some(fix)
    }

    /// The lowest seq that it dates, in its own run or one before it.
    pub(super) fn first_seq(&self) -> Option<u64> {
        self.steps.first().map(|it| it.from_seq)
    }

    /// What to add to the times of a record from before the event.
    pub(super) fn step_ms(&self, head: &Head, is_same_run: bool) -> Option<i64> {
        let step = match self.steps.iter().rfind(|it| it.from_seq <= head.seq) {
            Some(step) => step.step_ms,
            // An event without steps dates only a clock that began in 1970, and so counts from the boot.
            None if self.steps.is_empty() && is_same_run => self.boot_ts,
            None => return None,
        };
        let true_ts = head.ingest_ts?.checked_add(step)?;
        (self.boot_ts.saturating_sub(60_000)..=self.ts.saturating_add(60_000))
            .contains(&true_ts)
            .then_some(step)
    }
}
