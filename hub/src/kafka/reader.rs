//! Reads every partition of some topics from its beginning, outside any group.

use std::collections::HashMap;
use std::time::Duration;

use metergate_kafka::{ClientError, Cursors, PartitionReader, Settings, TopicError};
use rdkafka::message::OwnedMessage;
use rdkafka::{Offset, TopicPartitionList};

use super::ANSWER_TIMEOUT;
use super::offsets::{edges, offset_in, offsets, partitions, topic_names};
use crate::config::{Kafka, Topic};

const POLL: Duration = Duration::from_millis(100);
/// librdkafka's work on each answer grows with the square of the topics that its client has met.
const TOPICS_A_CLIENT: usize = 400;
/// Of all clients but the first. A message ends the wait, and each fetch costs the broker.
const LATER_FETCH_WAIT: Duration = Duration::from_secs(1);
const POLL_AMONG_CLIENTS: Duration = Duration::from_millis(10);

pub(crate) struct Reader {
    settings: Settings,
    topics: Vec<Topic>,
    /// The first also lists the topics.
    clients: Vec<Client>,
    /// Each topic's client.
    places: HashMap<String, usize>,
    last_polled: usize,
    discoveries: usize,
}

struct Client {
    reader: PartitionReader,
    /// How many partitions it has taken up.
    count: usize,
    /// Each partition that has yet to reach the end that it had at the first `take_up`.
    behind: Option<Vec<(String, i32, i64)>>,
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
        Self { settings, topics, clients, places, last_polled: 0, discoveries: 0 }
    }

    /// Takes up the partitions that are new, and gives how many there are in all.
    pub(crate) fn discover(&mut self) -> anyhow::Result<usize> {
        let all = partitions(self.clients[0].reader.consumer()?, &self.topics)?;
        let shares = self.share_out(&all);
        self.clients.resize_with(shares.len(), || Client::new(&self.settings));
        self.discoveries += 1;
        // A question waits behind its client's fetch, so later clients take turns to ask.
        let (turn, mut outcome) = (self.discoveries % shares.len(), Ok(()));
        for (at, (client, share)) in self.clients.iter_mut().zip(shares).enumerate() {
            if at == 0 || at == turn || share.count() != client.count {
                match client.take_up(&share) {
                    Err(error) if !error.is::<TopicError>() => return Err(error),
                    other => outcome = outcome.and(other),
                }
            }
            if at > 0 {
                client.reader.set_fetch_wait(LATER_FETCH_WAIT);
            }
        }
        outcome.map(|()| all.count())
    }

    fn share_out(&mut self, all: &TopicPartitionList) -> Vec<TopicPartitionList> {
        let (mut shares, mut all) =
            (vec![TopicPartitionList::new(); self.clients.len()], all.elements());
        // A topic that all gateways share is the busiest, and gets the first client.
        let shared = Vec::from_iter(self.topics.iter().map(Topic::to_string));
        all.sort_by_key(|it| shared.iter().all(|name| name != it.topic()));
        for it in all {
            let free = self.places.len() / TOPICS_A_CLIENT;
            let place = *self.places.entry(it.topic().to_owned()).or_insert(free);
            shares.resize_with(shares.len().max(place + 1), TopicPartitionList::new);
            shares[place].add_partition(it.topic(), it.partition());
        }
        shares
    }

    /// By partition, for a reader of one topic.
    pub(crate) fn first_offsets(&mut self) -> anyhow::Result<HashMap<i32, i64>> {
        let consumer = self.clients[0].reader.consumer()?;
        let first = edges(consumer, &partitions(consumer, &self.topics)?, Offset::Beginning)?;
        Ok(offsets(&first).into_iter().map(|(place, offset)| (place.1, offset)).collect())
    }

    pub(crate) fn has_caught_up(&mut self) -> bool {
        self.clients.iter_mut().all(Client::has_caught_up)
    }

    pub(crate) fn poll(&mut self) -> Result<Option<OwnedMessage>, ClientError> {
        let count = self.clients.len();
        for _ in 0..count {
            self.last_polled = (self.last_polled + 1) % count;
            if let Some(message) = self.clients[self.last_polled].reader.poll(Duration::ZERO)? {
                return Ok(Some(message));
            }
        }
        self.clients[0].reader.poll(if count == 1 { POLL } else { POLL_AMONG_CLIENTS })
    }
}

impl Client {
    fn new(settings: &Settings) -> Self {
        let reader = PartitionReader::new(settings.clone(), Cursors::default());
        Self { reader, count: 0, behind: None }
    }

    fn take_up(&mut self, share: &TopicPartitionList) -> anyhow::Result<()> {
        // Before the first fetch, which these questions would wait for.
        let noted = if self.has_caught_up() { Ok(()) } else { self.note_ends(share) };
        if let Some(refused) = self.reader.follow(&topic_names(share), ANSWER_TIMEOUT)?.pop() {
            return Err(refused.into());
        }
        noted.map(|()| self.count = share.count())
    }

    fn note_ends(&mut self, share: &TopicPartitionList) -> anyhow::Result<()> {
        let consumer = self.reader.consumer()?;
        let first = edges(consumer, share, Offset::Beginning)?;
        let ends = edges(consumer, share, Offset::End)?;
        let behind = self.behind.get_or_insert_with(|| {
            let all = share.elements().into_iter();
            all.map(|it| (it.topic().to_owned(), it.partition(), i64::MAX)).collect()
        });
        // A partition may have become shorter, at either end.
        behind.retain_mut(|(topic, partition, end)| {
            *end = offset_in(&ends, topic, *partition).min(*end);
            offset_in(&first, topic, *partition) < *end
        });
        Ok(())
    }

    fn has_caught_up(&mut self) -> bool {
        let Some(behind) = &mut self.behind else { return false };
        while let Some((topic, partition, end)) = behind.last()
            && self.reader.next_offset(topic, *partition) >= *end
        {
            behind.pop();
        }
        behind.is_empty()
    }
}
