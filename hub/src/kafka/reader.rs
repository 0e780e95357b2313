//! Reads every partition of some topics from its beginning, outside any group.

use std::collections::HashMap;
use std::time::Duration;

use metergate_kafka::{ClientError, Cursors, PartitionReader, Settings};
use rdkafka::Offset;
use rdkafka::message::OwnedMessage;

use super::ANSWER_TIMEOUT;
use super::offsets::{edges, offset_in, offsets, partitions, topic_names};
use crate::config::{Kafka, Topic};

const POLL: Duration = Duration::from_millis(100);

/// librdkafka's work on each answer grows with the square of its client's topics.
const TOPICS_A_CLIENT: usize = 400;
/// Of all clients but the first. A message ends the wait, and each fetch costs the broker.
const LATER_FETCH_WAIT: Duration = Duration::from_secs(1);
const PAUSE_AMONG_CLIENTS: Duration = Duration::from_millis(10);

pub(crate) struct Reader {
    settings: Settings,
    /// The first also asks about all topics.
    clients: Vec<Client>,
    /// Each topic's client.
    places: HashMap<String, usize>,
    last_polled: usize,
    discoveries: usize,
    topics: Vec<Topic>,
    /// Each partition that has yet to reach the end that it had at the first `discover`.
    behind: Option<Vec<(String, i32, i64)>>,
}

struct Client {
    reader: PartitionReader,
    /// Those that it has taken up.
    topics: Vec<String>,
}

impl Client {
    fn new(settings: &Settings) -> Self {
        let reader = PartitionReader::new(settings.clone(), Cursors::default());
        Self { reader, topics: Vec::new() }
    }
}

impl Reader {
    pub(crate) fn new(config: &Kafka, topics: Vec<Topic>) -> Self {
        let properties = [
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "4096"),
        ];
        let settings = super::settings(config, &properties);
        let (clients, places) = (vec![Client::new(&settings)], HashMap::new());
        Self { settings, clients, places, last_polled: 0, discoveries: 0, topics, behind: None }
    }

    /// Takes up the partitions that are new, and gives how many there are in all.
    pub(crate) fn discover(&mut self) -> anyhow::Result<usize> {
        let all = partitions(self.clients[0].reader.consumer()?, &self.topics)?;
        self.follow(topic_names(&all))?;
        if !self.has_caught_up() {
            let consumer = self.clients[0].reader.consumer()?;
            let first = edges(consumer, &all, Offset::Beginning)?;
            let ends = edges(consumer, &all, Offset::End)?;
            let behind = self.behind.get_or_insert_with(|| {
                let all = all.elements().into_iter();
                all.map(|it| (it.topic().to_owned(), it.partition(), i64::MAX)).collect()
            });
            // A partition may have become shorter, at either end.
            behind.retain_mut(|(topic, partition, end)| {
                *end = offset_in(&ends, topic, *partition).min(*end);
                offset_in(&first, topic, *partition) < *end
            });
        }
        Ok(all.count())
    }

    /// A question waits behind its client's fetch, so later clients take turns to look for changes.
    fn follow(&mut self, mut names: Vec<String>) -> anyhow::Result<()> {
        // A topic that all gateways share is the busiest, and gets the first client.
        names.sort_by_key(|name| !self.topics.iter().any(|it| it.to_string() == *name));
        let mut wanted = vec![Vec::new(); self.clients.len()];
        for name in names {
            let free = self.places.len() / TOPICS_A_CLIENT;
            let place = *self.places.entry(name.clone()).or_insert(free);
            wanted.resize(wanted.len().max(place + 1), Vec::new());
            wanted[place].push(name);
        }
        self.clients.resize_with(wanted.len(), || Client::new(&self.settings));
        self.discoveries += 1;
        let (turn, mut refused) = (self.discoveries % wanted.len(), None);
        for (at, (client, topics)) in self.clients.iter_mut().zip(wanted).enumerate() {
            if at == 0 || at == turn || topics != client.topics {
                let own = client.reader.follow(&topics, ANSWER_TIMEOUT)?.pop();
                client.topics = if own.is_some() { Vec::new() } else { topics };
                refused = own.or(refused);
            }
            if at > 0 {
                client.reader.set_fetch_wait(LATER_FETCH_WAIT);
            }
        }
        refused.map_or(Ok(()), |it| Err(it.into()))
    }

    /// By partition, for a reader of one topic.
    pub(crate) fn first_offsets(&mut self) -> anyhow::Result<HashMap<i32, i64>> {
        let consumer = self.clients[0].reader.consumer()?;
        let first = edges(consumer, &partitions(consumer, &self.topics)?, Offset::Beginning)?;
        Ok(offsets(&first).into_iter().map(|(place, offset)| (place.1, offset)).collect())
    }

    pub(crate) fn has_caught_up(&mut self) -> bool {
        let Some(behind) = &mut self.behind else { return false };
        while let Some((topic, partition, end)) = behind.last()
            && self.clients[self.places[topic]].reader.next_offset(topic, *partition) >= *end
        {
            behind.pop();
        }
        behind.is_empty()
    }

    pub(crate) fn poll(&mut self) -> Result<Option<OwnedMessage>, ClientError> {
        let count = self.clients.len();
        for _ in 0..count {
            self.last_polled = (self.last_polled + 1) % count;
            if let Some(message) = self.clients[self.last_polled].reader.poll(Duration::ZERO)? {
                return Ok(Some(message));
            }
        }
        self.clients[0].reader.poll(if count == 1 { POLL } else { PAUSE_AMONG_CLIENTS })
    }
}
