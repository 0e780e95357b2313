//! Reads a set of points, and learns which requests the device will not serve.
//!
//! A refused request is halved until the bad point stands alone. That point is then parked and
//! tried now and then, while its neighbours are merged again around it. Some devices refuse by
//! silence, so a unit that seems dead is asked for a single point in every other poll.

mod joined;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use metergate_core::terminal::Contact;
use metergate_modbus::{Block, Limits, Point, plan};
use metergate_support::clock::{Clock, Stamp};
use metergate_telemetry::{PointNames, Reading};
use metergate_text::{Text, text};
use tokio::time::Instant;
use tokio_modbus::ExceptionCode;

use super::client::{Client, Failure};
use super::editions::Editions;
use super::points::NamedPoint;
use super::power_factor::PowerFactors;
use super::scales::{self, Replies};
use super::shared_lists::SharedLists;
use super::silences::Silences;

/// Some devices meet a bad address with silence or a vague exception. This many in a row, from a
/// unit that is otherwise answering, count as a refusal.
const STRIKES: u8 = 3;
/// What one poll may spend on finding the points that a unit lacks.
const MAX_SILENCES: u8 = 12;
const FIRST_PARKING: Duration = Duration::from_secs(1);
const LONGEST_PARKING: Duration = Duration::from_mins(1);

static POINT_LISTS: SharedLists<Point> = SharedLists::new();

pub(super) struct Sweep {
    pub(super) names: PointNames,
    /// Those with names, and then their scale registers.
    pub(super) points: Arc<Vec<Point>>,
    pub(super) limits: Limits,
    reads: Vec<Read>,
    needs_new_plan: bool,
    /// How many polls in a row have had none of their usual reads answered.
    silent_polls: usize,
    power_factors: PowerFactors,
    editions: Editions,
}

struct Read {
    block: Block,
    failure_counts: u8,
    was_answered: bool,
    parked: Option<Parked>,
    /// The reads that it was joined from, if any.
    parts: Vec<Block>,
}

impl Read {
    fn new(block: Block, failure_counts: u8) -> Self {
        Self { block, failure_counts, was_answered: false, parked: None, parts: Vec::new() }
    }
}

struct Parked {
    until: Instant,
    pause: Duration,
    problem: Text,
}

pub(super) struct Swept {
    /// Stamped when its last value came.
    pub(super) reading: Option<(Stamp, Reading)>,
    pub(super) contact: Contact,
    pub(super) problem: Option<Text>,
    /// Of the last request that failed.
    pub(super) failure: Option<Failure>,
    pub(super) replies: Replies,
}

impl Sweep {
    pub(super) fn new<'a>(points: impl Iterator<Item = &'a NamedPoint>, limits: Limits) -> Self {
        let points = Vec::from_iter(points);
        let others = points.iter().enumerate();
        let editions =
            others.filter_map(|(at, it)| Some((at, *it.other_edition.clone()?))).collect();
        let (names, mut points): (Vec<_>, Vec<_>) =
            points.iter().map(|point| (point.name.clone(), point.point.clone())).unzip();
        scales::add_registers(&mut points);
        Self {
            power_factors: PowerFactors::among(&names),
            editions: Editions(editions),
            names: names.into(),
            points: POINT_LISTS.share(points, |it| it),
            limits,
            reads: Vec::new(),
            needs_new_plan: true,
            silent_polls: 0,
        }
    }

    pub(super) async fn run(&mut self, client: &mut Client, clock: Clock) -> Swept {
        if std::mem::take(&mut self.needs_new_plan) {
            self.replan();
            self.avoid(&client.silences);
        }
        let mut replies = Replies::default();
        let (mut stamp, mut contact, mut problem) = (None, Contact::Inconclusive, None);
        let (mut at, mut last_failure, mut silences) = (0, None, 0);
        let scout = self.scout();
        if let Some(scout) = &scout {
            match client.read(scout).await {
                Err(failure) if !client.answered_last() => {
                    self.silent_polls += 1;
                    let (problem, failure) = (Some(Text::of(&failure)), Some(failure));
                    return Swept {
                        reading: None,
                        contact: Contact::Silent,
                        problem,
                        failure,
                        replies,
                    };
                }
                _ => contact = Contact::Answered,
            }
        }
        while let Some(read) = self.reads.get(at) {
            at += 1;
            if read.parked.as_ref().is_some_and(|parked| parked.until > Instant::now()) {
                continue;
            }
            let was_answering = client.answered_last();
            let outcome = client.read(&read.block).await;
            if client.answered_last() {
                contact = Contact::Answered;
            } else if contact != Contact::Answered {
                contact = Contact::Silent;
            }
            let failure = match outcome {
                Ok(words) => {
                    client.silences.note_answered(&read.block);
                    self.accept(at - 1, words, &mut replies);
                    stamp = Some(clock.now());
                    continue;
                }
                Err(failure) => &*last_failure.insert(failure),
            };
            // A read that has never worked, to a unit that is there, is settled within this poll.
            let is_last_strike = read.failure_counts + 1 >= STRIKES;
            let is_suspect = !client.answered_last()
                && contact == Contact::Answered
                && read.parked.is_none()
                && (!read.was_answered || scout.is_some())
                && (is_last_strike || read.block.halves(&self.points).is_some())
                && silences < MAX_SILENCES;
            silences += u8::from(is_suspect);
            let is_unsent = matches!(failure, Failure::Broken(_) | Failure::Unsent(_));
            if is_last_strike
                && (is_suspect || was_answering)
                && !client.answered_last()
                && !is_unsent
            {
                client.silences.note(&read.block);
            }
            match failure {
                _ if is_unsent => {
                    problem = Some(Text::of(failure));
                    // The joined read may be what broke the connection.
                    self.undo_joins();
                    break;
                }
                _ if !was_answering && !client.answered_last() && !is_suspect => {
                    // Start elsewhere next time, in case only this request is the trouble.
                    self.reads.rotate_left(at);
                    problem = Some(Text::of(failure));
                    break;
                }
                _ if self.split_or_park(at - 1, failure) => at -= 1,
                _ if is_suspect && !is_last_strike => at -= 1,
                _ => problem = Some(self.describe(at - 1, failure)),
            }
        }
        self.silent_polls = if contact == Contact::Silent { self.silent_polls + 1 } else { 0 };
        let (mut values, mut left_out) = (vec![None; self.names.len()], None);
        let take = |index: usize, decoded| {
            let Some(name) = self.names.get(index) else { return };
            match decoded {
                Ok(value) => values[index] = value,
                Err(why) => {
                    left_out = Some(text!("{name} is left out: {why}", "已舍弃 {name}：{why}"))
                }
            }
        };
        replies.decode(&self.points, client, take).await;
        if client.answered_last() || values.iter().any(Option::is_some) {
            problem = self.editions.check(&mut values, client).await.or(problem);
        }
        self.power_factors.set_signs(&mut values);
        let reading = Reading { names: self.names.clone(), values };
        Swept {
            reading: stamp.filter(|_| !reading.is_empty()).map(|stamp| (stamp, reading)),
            contact,
            failure: last_failure,
            replies,
            problem: problem
                .or_else(|| {
                    Some(self.reads.iter().find_map(|read| read.parked.as_ref())?.problem.clone())
                })
                .or(left_out),
        }
    }

    /// Whether the next poll begins with a single point, to see if the unit is there.
    pub(super) fn will_scout(&self) -> bool {
        self.scout().is_some()
    }

    /// Another point each time: the first of each read, then the middle ones, and so on.
    fn scout(&self) -> Option<Block> {
        let turn = (self.silent_polls % 2 == 1).then_some(self.silent_polls / 2)?;
        let merged =
            Vec::from_iter(self.reads.iter().filter_map(|it| it.block.halves(&self.points)));
        let mut path = turn.checked_div(merged.len())?;
        let mut block = merged[turn % merged.len()][path % 2].clone();
        while let Some([first, second]) = block.halves(&self.points) {
            path /= 2;
            block = if path % 2 == 0 { first } else { second };
        }
        Some(block)
    }

    fn accept(&mut self, at: usize, words: Vec<u16>, replies: &mut Replies) {
        let read = &mut self.reads[at];
        (read.failure_counts, read.was_answered) = (0, true);
        self.needs_new_plan |= read.parked.take().is_some();
        replies.add(&read.block, words);
    }

    /// Tells whether the read was replaced by smaller ones.
    fn split_or_park(&mut self, at: usize, failure: &Failure) -> bool {
        use ExceptionCode::{
            Acknowledge, IllegalDataAddress, IllegalDataValue, IllegalFunction, ServerDeviceBusy,
        };
        let problem = self.describe(at, failure);
        let read = &mut self.reads[at];
        match failure {
            Failure::Exception(IllegalFunction | IllegalDataAddress | IllegalDataValue) => {}
            // A unit that fails a joined read may still serve its parts, within this poll.
            _ if !read.parts.is_empty() => {}
            Failure::Exception(Acknowledge | ServerDeviceBusy) => return false,
            _ if read.failure_counts + 1 < STRIKES => {
                read.failure_counts += 1;
                return false;
            }
            _ => {}
        }
        if self.split(at) {
            return true;
        }
        let read = &mut self.reads[at];
        self.needs_new_plan |= read.parked.is_none();
        let pause = read
            .parked
            .as_ref()
            .map_or(FIRST_PARKING, |parked| (parked.pause * 2).min(LONGEST_PARKING));
        read.parked = Some(Parked { until: Instant::now() + pause, pause, problem });
        false
    }

    fn split(&mut self, at: usize) -> bool {
        let Read { ref block, ref parts, failure_counts, .. } = self.reads[at];
        let (pieces, failure_counts) = match block.halves(&self.points) {
            _ if !parts.is_empty() => (parts.clone(), 0),
            Some(halves) => (halves.into(), failure_counts),
            None => return false,
        };
        self.reads.splice(at..=at, pieces.into_iter().map(|it| Read::new(it, failure_counts)));
        true
    }

    fn replan(&mut self) {
        self.reads.retain(|read| read.parked.is_some());
        let parked: HashSet<usize> =
            self.reads.iter().flat_map(|read| read.block.members.iter().copied()).collect();
        let blocks = plan(&self.points, self.limits, |index| !parked.contains(&index));
        self.reads.splice(..0, blocks.into_iter().map(|block| Read::new(block, 0)));
    }

    /// What is known to meet silence is read alone, and last.
    fn avoid(&mut self, silences: &Silences) {
        let mut at = 0;
        while let Some(read) = self.reads.get(at) {
            at += usize::from(!(silences.touch(&read.block) && self.split(at)));
        }
        self.reads.sort_by_key(|read| silences.touch(&read.block));
    }

    fn describe(&self, at: usize, failure: &Failure) -> Text {
        let block = &self.reads[at].block;
        let name = self.names.get(block.members[0]).map_or("scale_register", String::as_str);
        match block.members.len() - 1 {
            0 => text!(
                "{name} at {start}: {failure}",
                "{name}（{start}）：{failure}",
                start = block.start
            ),
            others => text!(
                "{name} and {others} more from {start}: {failure}",
                "{name} 及另外 {others} 个点位（自 {start} 起）：{failure}",
                start = block.start
            ),
        }
    }
}
