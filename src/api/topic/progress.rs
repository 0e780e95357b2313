//! How far the command topic was read, and which of this gateway's messages were answered.
//!
//! After a loss on the broker, reading goes back, and meets messages again. A refusal leaves no task
//! behind, so without this record a write that was answered `failed` could run then.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;

use metergate_journal::{Journal, NoteChange, Space};
use metergate_kafka::{Cursors, Mark, Position};
use rdkafka::Message;
use serde::{Deserialize, Serialize};

// Both by `<topic>/<partition>`.
const OFFSETS: Space = "command.offset";
const READ: Space = "command.read";
const MAX_RECENT: usize = 64;

pub(super) struct Progress {
    topic: String,
    partitions: HashMap<i32, Partition>,
}

#[derive(Default)]
struct Partition {
    position: Position,
    answered: Answered,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored<A> {
    position: String,
    answered: A,
}

#[derive(Default, Serialize, Deserialize)]
struct Answered {
    /// The offset, timestamp and digest of the latest messages, oldest first.
    recent: VecDeque<(i64, i64, Option<u32>)>,
    /// The highest offset and timestamp of those before them. A message that has since taken one of
    /// their offsets was produced later.
    older: Option<(i64, i64)>,
}

impl Answered {
    fn contains(&self, entry @ (offset, ts, _): (i64, i64, Option<u32>)) -> bool {
        self.recent.contains(&entry) || self.older.is_some_and(|it| offset <= it.0 && ts <= it.1)
    }

    fn insert(&mut self, entry: (i64, i64, Option<u32>)) {
        self.recent.push_back(entry);
        if self.recent.len() > MAX_RECENT
            && let Some((offset, ts, _)) = self.recent.pop_front()
        {
            let older = self.older.unwrap_or((offset, ts));
            self.older = Some((older.0.max(offset), older.1.max(ts)));
        }
    }
}

fn entry(message: &impl Message) -> (i64, i64, Option<u32>) {
    let Mark { offset, digest } = Mark::of(message);
    (offset, message.timestamp().to_millis().unwrap_or(-1), digest)
}

impl Progress {
    pub(super) fn load(journal: &Journal, topic: &str) -> anyhow::Result<Self> {
        let (prefix, mut offsets) = (format!("{topic}/"), HashMap::new());
        journal.despite_damage(|| {
            journal.notes().ascend(OFFSETS, &prefix, |key, offset| {
                let partition = key.strip_prefix(&prefix).and_then(|it| it.parse::<i32>().ok());
                offsets.extend(partition.zip(offset.parse::<i64>().ok()));
                ControlFlow::Continue(())
            })
        })?;
        let partitions = offsets.into_iter().map(|(number, offset)| {
            let Stored { position, answered } =
                journal.note(READ, &format!("{prefix}{number}")).unwrap_or_default();
            (number, Partition { position: Position::stored(offset, &position), answered })
        });
        Ok(Self { topic: topic.to_owned(), partitions: partitions.collect() })
    }

    pub(super) fn cursors(&self) -> Cursors {
        let mut cursors = Cursors::default();
        for (number, partition) in &self.partitions {
            cursors.resume(&self.topic, *number, partition.position.clone());
        }
        cursors
    }

    pub(super) fn was_answered(&self, message: &impl Message) -> bool {
        let partition = self.partitions.get(&message.partition());
        partition.is_some_and(|it| it.answered.contains(entry(message)))
    }

    pub(super) fn advance(&mut self, partition: i32, position: Position) {
        self.partitions.entry(partition).or_default().position = position;
    }

    pub(super) fn note_answered(&mut self, message: &impl Message) {
        self.partitions.entry(message.partition()).or_default().answered.insert(entry(message));
    }

    pub(super) fn changes(&self, number: i32) -> Vec<NoteChange> {
        let Some(Partition { position, answered }) = self.partitions.get(&number) else {
            return Vec::new();
        };
        let key = format!("{}/{number}", self.topic);
        vec![
            NoteChange::put(OFFSETS, &key, position.next_offset().unwrap_or(0).to_string()),
            NoteChange::json(READ, &key, &Stored { position: position.to_string(), answered }),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_answered_message_is_known_and_a_new_one_under_its_offset_is_not() {
        let (mut answered, old) = (Answered::default(), |it: i64| (it, 1000 + it / 3, Some(1)));
        (0..500).for_each(|offset| answered.insert(old(offset)));
        assert_eq!(answered.recent.len(), MAX_RECENT);
        assert!((0..500).all(|offset| answered.contains(old(offset))));
        assert!((0..600).all(|offset| !answered.contains((offset, 2000, Some(2)))));
    }
}
