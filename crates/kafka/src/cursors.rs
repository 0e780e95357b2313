//! Reads on after a position only once the message at that position has proved to be the same.
//!
//! If it is another, an older mark is tried, and at last the partition's beginning. So a message
//! may be handed over twice, and none is skipped.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset};

use crate::fetch::held_offsets;
use crate::{Events, Mark, Position};

const SEEK_TIMEOUT: Duration = Duration::from_secs(1);

/// By topic and partition.
#[derive(Default)]
pub struct Cursors {
    topics: HashMap<String, HashMap<i32, Cursor>>,
    /// False if every cursor is reading.
    has_doubts: bool,
}

#[derive(Default)]
struct Cursor {
    position: Position,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Reading,
    /// The consumer has to be moved to the last mark, or to the beginning if there is none.
    Seeking,
    /// The next message has to be that of the last mark.
    Checking,
}

impl Cursors {
    /// For a partition whose consumer is, or will be, at the position's next offset.
    pub fn resume(&mut self, topic: &str, partition: i32, position: Position) {
        let mut cursor = Cursor { position, state: State::Reading };
        cursor.doubt();
        self.topics.entry(topic.to_owned()).or_default().insert(partition, cursor);
        self.has_doubts = true;
    }

    pub fn position(&self, topic: &str, partition: i32) -> Option<&Position> {
        Some(&self.topics.get(topic)?.get(&partition)?.position)
    }

    /// Where a new consumer starts the partition.
    pub(crate) fn start(&mut self, topic: &str, partition: i32) -> Offset {
        let cursor = self.topics.entry(topic.to_owned()).or_default().entry(partition).or_default();
        self.has_doubts = true;
        cursor.state = cursor.state_after_seek();
        cursor.target()
    }

    /// Call it after each poll, and before `accept`. True if a connection has failed.
    pub fn steer(&mut self, consumer: &BaseConsumer<Events>) -> bool {
        // The broker that comes back may have less than the one that went away.
        let has_disconnected = consumer.context().take_disconnection();
        if !std::mem::take(&mut self.has_doubts) && !has_disconnected {
            return false;
        }
        for (topic, cursors) in &mut self.topics {
            for (&partition, cursor) in cursors {
                if has_disconnected {
                    cursor.doubt();
                }
                if cursor.state == State::Checking
                    && let Some(held) = held_offsets(consumer, topic, partition)
                    && !cursor.fits(held)
                {
                    warn_of_change(topic, partition);
                }
                self.has_doubts |= cursor.state != State::Reading;
            }
        }
        has_disconnected
    }

    /// Call it before each poll.
    pub fn seek(&mut self, consumer: &BaseConsumer<Events>) {
        for (topic, cursors) in self.topics.iter_mut().filter(|_| self.has_doubts) {
            for (&partition, cursor) in cursors {
                // It fails until the consumer has begun to fetch the partition.
                if cursor.state == State::Seeking
                    && consumer.seek(topic, partition, cursor.target(), SEEK_TIMEOUT).is_ok()
                {
                    cursor.state = cursor.state_after_seek();
                }
            }
        }
    }

    /// Whether the message is the next one to deal with. If so, the position moves past it.
    pub fn accept(&mut self, message: &impl Message) -> bool {
        let (topic, partition) = (message.topic(), message.partition());
        let cursors = match self.topics.get_mut(topic) {
            Some(cursors) => cursors,
            None => self.topics.entry(topic.to_owned()).or_default(),
        };
        let cursor = cursors.entry(partition).or_default();
        let marks = cursor.position.0.len();
        let is_next = cursor.accept(Mark::of(message));
        if !is_next && cursor.position.0.len() < marks {
            warn_of_change(topic, partition);
        }
        self.has_doubts |= cursor.state != State::Reading;
        is_next
    }
}

fn warn_of_change(topic: &str, partition: i32) {
    tracing::warn!(
        "partition {partition} of {topic} no longer has a message that was read from it, as after a loss on the broker. Reading goes back."
    );
}

impl Cursor {
    fn doubt(&mut self) {
        if self.state == State::Reading && !self.position.0.is_empty() {
            self.state = State::Seeking;
        }
    }

    fn target(&self) -> Offset {
        self.position.0.last().map_or(Offset::Beginning, |mark| Offset::Offset(mark.offset))
    }

    fn state_after_seek(&self) -> State {
        if self.position.0.is_empty() { State::Reading } else { State::Checking }
    }

    /// Forgets the marks outside what the partition holds. False if it ends before the last.
    fn fits(&mut self, held: Range<i64>) -> bool {
        let (last, marks) = (self.position.0.last().copied(), &mut self.position.0);
        marks.retain(|mark| held.contains(&mark.offset));
        let is_cut_short = last.is_some_and(|last| last.offset >= held.end);
        if is_cut_short {
            self.state = State::Seeking;
        } else if marks.is_empty() {
            // Retention has removed them, and librdkafka goes to the beginning by itself.
            self.state = State::Reading;
        }
        !is_cut_short
    }

    fn accept(&mut self, mark: Mark) -> bool {
        match (self.state, self.position.0.last().copied()) {
            (State::Seeking, _) => {}
            // librdkafka has gone back by itself.
            (State::Reading, Some(last)) if mark.offset <= last.offset => {
                self.state = State::Seeking;
            }
            (State::Checking, Some(last)) if last.digest.is_some() || mark.offset < last.offset => {
                self.position.0.pop_if(|last| *last != mark);
                self.state = if mark == last { State::Reading } else { State::Seeking };
            }
            (State::Checking, Some(last)) if mark.offset == last.offset => {
                (self.position.0, self.state) = (vec![mark], State::Reading);
            }
            _ => {
                self.position.advance(mark);
                self.state = State::Reading;
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Append(u32),
        Read(u32),
        LoseTail(usize),
        Expire(usize),
        Restart,
    }

    /// One partition and its consumer. A message is its number, which is never used again.
    #[derive(Default)]
    struct Model {
        log: Vec<u32>,
        first: usize,
        fetch_at: usize,
        appended: u32,
        cursor: Cursor,
        handed_over: Vec<u32>,
    }

    impl Model {
        fn poll(&mut self) {
            let held = self.first..self.log.len();
            if self.cursor.state == State::Seeking {
                self.fetch_at = self.cursor.position.0.last().map_or(0, |it| it.offset as usize);
                self.cursor.state = self.cursor.state_after_seek();
            }
            if !(held.start..=held.end).contains(&self.fetch_at) {
                self.fetch_at = held.start;
            }
            if self.cursor.state == State::Checking {
                self.cursor.fits(held.start as i64..held.end as i64);
            }
            if let Some(&number) = self.log.get(self.fetch_at) {
                let mark = Mark { offset: self.fetch_at as i64, digest: Some(number) };
                self.handed_over.extend(self.cursor.accept(mark).then_some(number));
                self.fetch_at += 1;
            }
        }

        fn run(&mut self, step: &Step) {
            match *step {
                Step::Append(count) => {
                    self.log.extend(self.appended..self.appended + count);
                    self.appended += count;
                }
                Step::Read(count) => (0..count).for_each(|_| self.poll()),
                Step::LoseTail(count) => {
                    self.log.truncate(self.log.len().saturating_sub(count).max(self.first));
                    self.cursor.doubt();
                }
                Step::Expire(count) => self.first = self.log.len().min(self.first + count),
                Step::Restart => {
                    let position = &self.cursor.position;
                    let next = position.next_offset().unwrap_or(0);
                    let position = Position::stored(next, &position.to_string());
                    (self.cursor, self.fetch_at) = (Cursor { position, ..Cursor::default() }, 0);
                    self.cursor.doubt();
                }
            }
        }
    }

    fn step(may_lose: bool) -> impl Strategy<Value = Step> {
        prop_oneof![
            (1..40u32).prop_map(Step::Append),
            (1..40u32).prop_map(Step::Read),
            (0..60usize).prop_map(move |count| Step::LoseTail(count * usize::from(may_lose))),
            (0..10usize).prop_map(Step::Expire),
            Just(Step::Restart),
        ]
    }

    fn read_through(steps: &[Step]) -> Model {
        let mut model = Model::default();
        steps.iter().chain([&Step::Read(3000)]).for_each(|step| model.run(step));
        model
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 500, ..Config::default() })]

        #[test]
        fn whatever_the_broker_lost_all_that_it_holds_is_handed_over(
            steps in prop::collection::vec(step(true), 1..40),
        ) {
            let model = read_through(&steps);
            let handed_over = HashSet::<&u32>::from_iter(&model.handed_over);
            prop_assert!(model.log[model.first..].iter().all(|it| handed_over.contains(it)));
        }

        #[test]
        fn without_a_loss_nothing_is_handed_over_twice(
            steps in prop::collection::vec(step(false), 1..40),
        ) {
            prop_assert!(read_through(&steps).handed_over.is_sorted_by(|a, b| a < b));
        }
    }
}
