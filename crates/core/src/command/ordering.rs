//! Keeps an older change from following a newer one, whichever route each took.

use metergate_journal::{Journal, NoteChange, Space};
use metergate_support::clock::Moment;
use metergate_telemetry::{Change, Control, Step};
use serde::{Deserialize, Serialize};

use super::Target;
use super::task_store::Task;

/// By `<device>:<subject>`.
const SPACE: Space = "command.newest";
/// A sender whose clock is far ahead must not keep the others out for long.
pub(super) const MAX_AHEAD_MS: i64 = 300_000;

/// What is known of the newest change of one subject.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Newest {
    /// The `rank` of its task.
    rank: u64,
    /// The latest `issuedTs`, and the latest admission of a change that had none.
    issued_ts: Option<i64>,
    accepted: Option<Moment>,
}

/// One device's part in a change.
pub(super) struct Ordering<'a> {
    journal: &'a Journal,
    keys: Vec<String>,
}

impl<'a> Ordering<'a> {
    pub(super) fn of(journal: &'a Journal, target: &Target, steps: &[Step]) -> Self {
        let subjects = |change: &Change| match change {
            Change::Write(point, _) => vec![format!("point {point}")],
            _ => {
                // A freeze and a clock set no state that an older one could undo.
                let has_state = |it: &Control| {
                    matches!(
                        it,
                        Control::Relay | Control::Valve | Control::Tariff | Control::Archive
                    )
                };
                let controls = target.terminal.capabilities.needs(target.index, change).into_iter();
                controls.filter(has_state).map(|it| it.name().to_owned()).collect()
            }
        };
        let keys = steps.iter().filter_map(Step::change).flat_map(subjects);
        Self { journal, keys: keys.map(|it| format!("{}:{it}", target.device().id())).collect() }
    }

    /// Whether a change has been accepted that was issued after this time. `now` must be synced.
    pub(super) fn has_newer_than(&self, issued_ts: i64, now: &Moment) -> bool {
        self.newest().any(|(_, it)| {
            let accepted_ts =
                it.accepted.map(|at| now.unix_ms - at.least_age(now).as_millis() as i64);
            it.issued_ts.max(accepted_ts) > Some(issued_ts)
        })
    }

    /// Whether a newer change has been accepted since the one of this rank.
    pub(super) fn has_one_after(&self, rank: u64) -> bool {
        self.newest().any(|(_, it)| it.rank > rank)
    }

    /// Commit these with the task.
    pub(super) fn mark(&self, task: &Task) -> Vec<NoteChange> {
        let mark = |(key, old): (&String, Newest)| {
            let accepted =
                if task.issued_ts.is_some() { old.accepted } else { Some(task.accepted.clone()) };
            NoteChange::json(
                SPACE,
                key,
                &Newest {
                    rank: task.rank.unwrap_or(task.number),
                    issued_ts: task.issued_ts.or(old.issued_ts),
                    accepted,
                },
            )
        };
        self.newest().map(mark).collect()
    }

    fn newest(&self) -> impl Iterator<Item = (&String, Newest)> {
        self.keys.iter().map(|key| (key, self.journal.note(SPACE, key).unwrap_or_default()))
    }
}
