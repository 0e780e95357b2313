//! What a network has already told of a device: its latest messages, and where its downlinks go.

use std::collections::VecDeque;

use metergate_journal::{NoteChange, Space};
use metergate_networks::{Event, Kind, Uplink};
use serde::{Deserialize, Serialize};

use super::intake::Arrival;
use super::node::Node;

const SPACE: Space = "sleeper.seen";
/// Far more than a broker has unacknowledged, or a cloud repeats.
const REMEMBERED: usize = 256;
/// Hex digits. A new message is taken for a known one once in a million million.
const KEY_LENGTH: usize = 12;
/// A counter that falls by more has begun again.
const MAX_REORDERING: u32 = 8;
const MAX_TOPICS: usize = 64;
/// A counter comes round again, so after this long only the broker can say that it is a repeat.
const COUNTER_LIFE_MS: u64 = 60_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RecentMessages {
    /// None of this holds for another device that is given the same id.
    source: Option<String>,
    /// Of events, end to end, oldest first.
    keys: String,
    /// Of whole messages with several events, which could push each other's out of `keys`.
    batches: String,
    /// Those of `keys` that rest on a counter alone, with when they came.
    counted: VecDeque<(String, i64)>,
    /// The latest message of each topic, which the broker may have retained.
    topics: VecDeque<(u32, String)>,
    pub(super) route: Option<String>,
    /// Its network server takes a downlink with an expiry.
    pub(super) knows_expiry: bool,
    /// The session's address, and its highest frame counter.
    counter: Option<(Option<String>, u32)>,
}

impl RecentMessages {
    pub(super) fn open(node: &Node) -> Self {
        let source = node.config.device.origin.source.clone();
        let kept = node.context.journal.note::<Self>(SPACE, node.id());
        kept.filter(|kept| kept.source == source).unwrap_or(Self { source, ..Self::default() })
    }

    /// Takes out those of one message's events that are known.
    pub(super) fn admit(&mut self, events: &mut Vec<Event>, arrival: &Arrival<'_>, now: i64) {
        self.counted.retain(|(_, at)| at.abs_diff(now) < COUNTER_LIFE_MS);
        let is_doubtful =
            |it: &Event| arrival.has_counters && !arrival.is_repeat && it.time.is_none();
        if let Some(whole) = whole_key(events) {
            let topic = crc32fast::hash(arrival.topic.as_bytes());
            let is_known =
                holds(&self.batches, &whole) || self.topics.contains(&(topic, whole.clone()));
            if is_known && !events.iter().any(is_doubtful) {
                return events.clear();
            } else if events.len() > 1 {
                remember(&mut self.batches, &whole, REMEMBERED);
            }
            self.topics.retain(|(known, _)| *known != topic);
            self.topics.truncate(MAX_TOPICS - 1);
            self.topics.push_front((topic, whole));
        }
        let (room, mut news) = (REMEMBERED.max(events.len()), String::new());
        events.retain(|event| {
            let Some(key) = event.key.as_ref().map(|key| &key[..KEY_LENGTH]) else { return true };
            let is_known = match is_doubtful(event) {
                true => self.counted.iter().any(|(known, _)| known == key),
                false => holds(&self.keys, key) || holds(&news, key),
            };
            if !is_known {
                news += key;
                if arrival.has_counters && event.time.is_none() {
                    self.counted.truncate(REMEMBERED - 1);
                    self.counted.push_front((key.to_owned(), now));
                }
            }
            !is_known
        });
        remember(&mut self.keys, &news, room);
    }

    /// Gives how many uplinks before this event did not arrive.
    pub(super) fn follow(&mut self, event: &Event) -> u32 {
        let (dev_addr, counter) = match &event.kind {
            Kind::Uplink(Uplink { dev_addr, counter: Some(counter), knows_expiry, .. }) => {
                self.knows_expiry = *knows_expiry;
                (dev_addr.clone(), *counter)
            }
            // After a join, some devices count from 0 and some from 1.
            Kind::Join { dev_addr } => (dev_addr.clone(), 0),
            _ => return 0,
        };
        let last = match self.counter.take() {
            None => counter,
            Some((before, last)) if before == dev_addr => last,
            Some(_) => 0,
        };
        let is_late = counter > 1 && (1..=MAX_REORDERING).contains(&last.saturating_sub(counter));
        self.counter = Some((dev_addr, if is_late { last } else { counter }));
        counter.saturating_sub(last).saturating_sub(1)
    }

    pub(super) fn save(&self, device_id: &str) -> NoteChange {
        NoteChange::json(SPACE, device_id, self)
    }
}

/// `None` unless every event has a key.
fn whole_key(events: &[Event]) -> Option<String> {
    let number = |event: &Event| u64::from_str_radix(&event.key.as_ref()?[..KEY_LENGTH], 16).ok();
    let sum: u64 = events.iter().map(number).sum::<Option<_>>()?;
    Some(format!("{:0KEY_LENGTH$x}", sum % (1 << (4 * KEY_LENGTH))))
}

fn holds(keys: &str, key: &str) -> bool {
    keys.as_bytes().chunks(KEY_LENGTH).any(|known| known == key.as_bytes())
}

fn remember(keys: &mut String, news: &str, room: usize) {
    *keys += news;
    keys.drain(..keys.len().saturating_sub(room * KEY_LENGTH));
}
