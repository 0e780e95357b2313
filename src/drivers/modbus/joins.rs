//! Learns which gaps between a poll's reads are worth crossing, and which the device tolerates.
//!
//! A join is tried between two ordinary polls, and its reply is published only from then on.

use std::time::Duration;

use metergate_modbus::{Block, Join, SafeRanges, cheapest};
use metergate_support::clock::Clock;
use tokio::time::Instant;
use tokio_modbus::ExceptionCode::{IllegalDataAddress, IllegalDataValue, IllegalFunction};

use super::client::{Client, Failure};
use super::join_check::{Evidence, compare};
use super::scales::Replies;
use super::sweep::{Sweep, Swept};

/// Between rarer polls a meter could be swapped unnoticed, for one that misreads the old one's joins.
pub(super) const LONGEST_INTERVAL: Duration = Duration::from_mins(1);
/// Joins that were undone, as when the unit was offline, are tried again within this.
const LOOK_INTERVAL: Duration = Duration::from_mins(10);
const PAUSE_WITHOUT_EVIDENCE: Duration = Duration::from_hours(1);
/// Silence holds up the whole bus.
const PAUSE_AFTER_SILENCE: Duration = Duration::from_hours(24);
const MAX_TRIALS_IN_A_POLL: usize = 8;
/// A value that flickers can contradict a true reply, but seldom this often in a row.
const MAX_CONTRADICTIONS: usize = 3;

pub(super) struct Joins {
    safe: SafeRanges,
    /// `None` once the unit has given wrong values across a gap.
    next_look: Option<Instant>,
    /// No join may hold one of these, until its time if it has one.
    barred: Vec<(Block, Option<Instant>)>,
    /// Each crosses one of the gaps of a join that has failed.
    suspects: Vec<Block>,
    /// Suspects that were answered.
    tolerated: Vec<Block>,
}

enum Trial {
    Compared(Evidence),
    Refused,
    Unanswered,
    /// By a fault that says nothing of the join.
    Interrupted,
}

impl Joins {
    pub(super) fn new(safe: SafeRanges) -> Self {
        let (barred, suspects, tolerated) = Default::default();
        Self { safe, next_look: Some(Instant::now()), barred, suspects, tolerated }
    }

    pub(super) async fn poll(
        &mut self,
        sweep: &mut Sweep,
        client: &mut Client,
        clock: Clock,
    ) -> Swept {
        let swept = sweep.run(client, clock).await;
        let is_due = self.next_look.is_some_and(|it| it <= Instant::now());
        if is_due && client.answered_last() && sweep.is_settled_by(&swept.replies) {
            Box::pin(self.look(sweep, &swept.replies, client)).await;
        }
        swept
    }

    /// Where it stops early, the next poll goes on.
    async fn look(&mut self, sweep: &mut Sweep, before: &Replies, client: &mut Client) {
        let shortest = sweep.joinable().into_iter().min_by_key(|it| it.count);
        let turnaround = shortest.map_or(Duration::ZERO, |it| client.turnaround(&it));
        self.barred.retain(|(_, until)| until.is_none_or(|until| until > Instant::now()));
        for _ in 0..MAX_TRIALS_IN_A_POLL {
            if let Some(suspect) = self.suspects.pop() {
                match client.read(&suspect).await {
                    Ok(_) => self.tolerated.push(suspect),
                    Err(failure) => self.note(&Trial::failed(&failure), suspect),
                }
            } else {
                let reads = sweep.joinable();
                let mut joins = self.safe.joins(&reads, sweep.limits);
                joins.retain(|join| self.allows(&join.span) && sweep.allows(&join.span));
                let cost = |it: &Block| client.transport().read_time(it) + turnaround;
                let Some(Join { parts, span }) = cheapest(&reads, joins, cost).pop() else {
                    self.next_look = Some(Instant::now() + LOOK_INTERVAL);
                    return;
                };
                let parts = &reads[parts];
                let trial = try_join(sweep, (&span, parts), before, client).await;
                match trial {
                    Trial::Compared(Evidence::Agrees) => sweep.join(&span, parts),
                    Trial::Compared(Evidence::Contradicts) => {
                        sweep.undo_joins();
                        self.next_look = None;
                        break;
                    }
                    Trial::Refused | Trial::Unanswered if parts.len() > 2 => {
                        let pairs = self.safe.joins(parts, sweep.limits).into_iter();
                        let pairs = pairs.filter(|it| it.parts.len() == 2).map(|it| it.span);
                        self.suspects.extend(pairs.filter(|it| !self.tolerated.contains(it)));
                    }
                    Trial::Interrupted => {
                        self.next_look = Some(Instant::now() + LOOK_INTERVAL);
                        break;
                    }
                    _ => {}
                }
                self.note(&trial, span);
            }
            if !client.answered_last() {
                break;
            }
        }
    }

    fn allows(&self, span: &Block) -> bool {
        self.barred.iter().all(|(barred, _)| !span.holds(barred))
    }

    fn note(&mut self, trial: &Trial, span: Block) {
        let pause = match trial {
            Trial::Refused => None,
            Trial::Unanswered => Some(PAUSE_AFTER_SILENCE),
            Trial::Compared(Evidence::Lacking) => Some(PAUSE_WITHOUT_EVIDENCE),
            Trial::Compared(_) | Trial::Interrupted => return,
        };
        self.barred.push((span, pause.map(|pause| Instant::now() + pause)));
    }
}

impl Trial {
    fn failed(failure: &Failure) -> Self {
        match failure {
            Failure::Exception(IllegalFunction | IllegalDataAddress | IllegalDataValue) => {
                Self::Refused
            }
            Failure::Unsent(_) | Failure::Expired => Self::Interrupted,
            _ => Self::Unanswered,
        }
    }
}

/// Reads the span, and then its parts once more.
async fn try_join(
    sweep: &Sweep,
    (span, parts): (&Block, &[Block]),
    before: &Replies,
    client: &mut Client,
) -> Trial {
    let mut previous = None;
    for _ in 0..MAX_CONTRADICTIONS {
        let (mut joined, mut after) = (Replies::default(), Replies::default());
        match client.read(span).await {
            Ok(words) => joined.add(span, words),
            Err(failure) => return Trial::failed(&failure),
        }
        for part in parts {
            let Ok(words) = client.read(part).await else { return Trial::Interrupted };
            after.add(part, words);
        }
        match compare(sweep, parts, [previous.as_ref().unwrap_or(before), &joined, &after]) {
            Evidence::Contradicts => previous = Some(after),
            evidence => return Trial::Compared(evidence),
        }
    }
    Trial::Compared(Evidence::Contradicts)
}
