//! What the hub remembers of one device, and so which of its samples and closings to store.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use metergate_consumption::total_of;
use metergate_telemetry::points::is_frozen;
use serde::{Deserialize, Serialize};

use super::registers::{Findings, Poll, Registers};
use super::watermark::{Sample, Stored, Verdict, Watermark, state_of};
use crate::closings::{self, Role};
use crate::directory::Described;
use crate::normalise::Points;
use crate::record::{Head, Reading};
use crate::store::{Note, Row, Space};

/// Further points are stored unthinned.
const MAX_WATERMARKS: usize = 100_000;
const WATERMARKS_A_NOTE: usize = 150;
/// Where nothing is thinned or billed, an old note only lets a late sample pass.
const SAVE_INTERVAL_MS: i64 = 3_600_000;
/// A device that froze a point within this time is taken to go on doing so.
const FREEZE_TRUST_MS: u64 = 3 * 86_400_000;
const MAIN_NOTE: &str = "main";

/// This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Track {
    pub(super) newest_ts: i64,
    registers: Registers,
    /// When it last froze a day, and which points.
    frozen: (i64, BTreeSet<String>),
    #[serde(skip)]
    watermarks: HashMap<String, Watermark>,
    /// For polls that come after newer ones.
    #[serde(skip)]
    late_registers: Registers,
    #[serde(skip)]
    saved_ts: i64,
    #[serde(skip)]
    pub(super) must_save: bool,
}

/// What goes with a record to its track.
pub(super) struct Context<'a> {
    /// It is needed only for a record with cumulative points.
    pub(super) device: Option<&'a Described>,
    /// By point. It is needed only for a device with late samples.
    pub(super) stored: Option<&'a mut HashMap<String, Stored>>,
    pub(super) is_resent: bool,
    pub(super) is_replay: bool,
    pub(super) late_window_ms: i64,
}

#[derive(Default)]
pub(super) struct Selection {
    /// With the record's own points last.
    pub(super) readings: Vec<Reading>,
    pub(super) closings: Vec<Row>,
    /// Each with its time behind the watermark.
    pub(super) too_late: Vec<(String, i64)>,
    pub(super) skipped: usize,
    pub(super) out_of_order: usize,
}

pub(super) fn has_totals(points: &Points) -> bool {
    points.points.iter().any(|it| total_of(it.name.trim_start_matches("day_end_")).is_some())
}

impl Track {
    pub(super) fn select(
        &mut self,
        head: &Arc<Head>,
        points: &Points,
        mut context: Context<'_>,
    ) -> Selection {
        // What has come before is either stored or has its letter.
        context.late_window_ms =
            if context.is_resent || context.is_replay { i64::MAX } else { context.late_window_ms };
        let Findings { needed, earlier, closings } = self.find_closings(head, points, &context);
        // Those from a note have lost their tenant and device.
        let owned = |mut it: Reading| {
            if it.head.device_id.is_empty() {
                let own = Arc::make_mut(&mut it.head);
                (own.tenant_id, own.device_id) = (head.tenant_id.clone(), head.device_id.clone());
            }
            it
        };
        let mut selection = Selection {
            readings: earlier.into_iter().map(owned).collect(),
            closings: closings.into_iter().map(|(role, it)| role.row(&owned(it))).collect(),
            ..Selection::default()
        };
        let mut due = Vec::new();
        for (point, interval_ms) in points.points.iter().zip(&points.intervals) {
            let is_needed =
                !needed.is_empty() && total_of(&point.name).is_some_and(|it| needed.contains(it.0));
            // Frozen history comes late and in any order by its nature.
            let verdict = if is_frozen(&point.name) {
                Verdict::Due
            } else {
                let state = interval_ms.and_then(|_| state_of(&point.value));
                let sample = Sample {
                    ts: head.source_ts,
                    state,
                    interval_ms: interval_ms.filter(|_| !is_needed),
                };
                self.must_save |= interval_ms.is_some();
                self.newest_ts = self.newest_ts.max(head.source_ts);
                self.judge(&point.name, sample, interval_ms.is_some(), &mut context)
            };
            match verdict {
                Verdict::Due | Verdict::DueLate => due.push(point.clone()),
                Verdict::Thinned => selection.skipped += 1,
                Verdict::TooLate { behind_ms } => {
                    selection.too_late.push((point.name.clone(), behind_ms))
                }
            }
            selection.out_of_order +=
                usize::from(matches!(verdict, Verdict::DueLate | Verdict::TooLate { .. }));
        }
        self.must_save |= self.newest_ts - self.saved_ts > SAVE_INTERVAL_MS;
        selection
            .readings
            .extend((!due.is_empty()).then(|| Reading { head: head.clone(), points: due }));
        selection
    }

    fn judge(
        &mut self,
        name: &str,
        sample: Sample,
        has_interval: bool,
        context: &mut Context<'_>,
    ) -> Verdict {
        let nearby = context
            .stored
            .as_mut()
            .filter(|_| has_interval)
            .map(|it| it.entry(name.to_owned()).or_default());
        let is_full = self.watermarks.len() >= MAX_WATERMARKS;
        let watermark = match self.watermarks.get_mut(name) {
            Some(watermark) => watermark,
            None if is_full => return Verdict::Due,
            None => {
                self.watermarks.entry(name.to_owned()).or_insert(Watermark::new(context.is_replay))
            }
        };
        watermark.judge(sample, nearby, context.late_window_ms)
    }

    fn find_closings(
        &mut self,
        head: &Arc<Head>,
        points: &Points,
        context: &Context<'_>,
    ) -> Findings {
        let (polled, mut freezes): (Vec<_>, Vec<_>) = closings::of_history(head, &points.points)
            .into_iter()
            .partition(|it| it.0 == Role::Near);
        for (_, freeze) in freezes.iter().filter(|it| it.0 == Role::Day && !head.assumed) {
            if head.source_ts > self.frozen.0 {
                self.frozen = (head.source_ts, BTreeSet::new());
            }
            self.frozen.1.extend(
                freeze
                    .points
                    .iter()
                    .map(|it| it.name.clone())
                    .filter(|_| head.source_ts == self.frozen.0),
            );
        }
        let is_closing = !polled.is_empty();
        let live = || closings::totals(head, &points.points, "");
        let poll = context.device.and_then(|device| {
            Some((device, polled.into_iter().next().map(|it| it.1).or_else(live)?))
        });
        let behind_ms = self.registers.newest_ts - head.source_ts;
        let mut found = Findings::default();
        if let Some((device, reading)) =
            poll.filter(|_| is_closing || behind_ms <= context.late_window_ms)
        {
            let is_late = behind_ms > 0 || (behind_ms == 0 && context.is_resent);
            if is_late && head.source_ts <= self.late_registers.newest_ts {
                self.late_registers = Registers::default();
            }
            let poll = Poll {
                reading,
                has_interval: !is_closing && points.intervals.iter().any(Option::is_some),
            };
            found = if is_late { &mut self.late_registers } else { &mut self.registers }
                .follow(&poll, is_closing, device);
            self.must_save |= !is_late;
            // A resend begins anywhere, so what it finds may differ from what was found with the whole past.
            found.closings.retain(|(role, it)| {
                !(is_late && context.is_resent) && (*role != Role::Near || !self.freezes(it))
            });
        }
        found.closings.append(&mut freezes);
        found
    }

    /// Then a poll at midnight is of no use. If a freeze does fail to come, a report looks for the poll.
    fn freezes(&self, poll: &Reading) -> bool {
        poll.head.source_ts.abs_diff(self.frozen.0) < FREEZE_TRUST_MS
            && poll.points.iter().all(|it| self.frozen.1.contains(&it.name))
    }

    pub(super) fn forget(&mut self, point: &str, ts: i64) {
        if let Some(watermark) = self.watermarks.get_mut(point) {
            watermark.forget(ts);
        }
    }

    pub(super) fn take_note(&mut self, note: &Note) -> anyhow::Result<()> {
        if note.name == MAIN_NOTE {
            let main: Self = note.parse()?;
            *self = Self {
                watermarks: std::mem::take(&mut self.watermarks),
                saved_ts: main.newest_ts,
                ..main
            };
        } else {
            self.watermarks.extend(note.parse::<Vec<(String, Watermark)>>()?);
        }
        Ok(())
    }

    pub(super) fn notes(&mut self, owner: &str) -> Vec<Note> {
        self.saved_ts = self.newest_ts;
        let mut watermarks = Vec::from_iter(&self.watermarks);
        watermarks.sort_unstable_by_key(|it| it.0);
        let pages = watermarks
            .chunks(WATERMARKS_A_NOTE)
            .enumerate()
            .map(|(page, it)| Space::Tracks.note(owner, &page.to_string(), &it));
        pages.chain([Space::Tracks.note(owner, MAIN_NOTE, self)]).collect()
    }
}
