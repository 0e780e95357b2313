//! Reads every partition of some topics, outside any group.

use std::collections::HashMap;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;

use crate::fetch::{Fetcher, held_offsets};
use crate::{ClientError, Cursors, Events, Right, Settings, TopicError, TopicIds, describe};

pub struct PartitionReader {
    settings: Settings,
    /// Made when it is first needed, so that a file which it cannot read is tried again.
    fetcher: Option<Fetcher>,
    /// How many partitions of each topic the fetcher has.
    started: HashMap<String, i32>,
    ids: TopicIds,
    cursors: Cursors,
}

impl PartitionReader {
    /// A partition that `cursors` does not know is read from its beginning.
    pub fn new(mut settings: Settings, cursors: Cursors) -> Self {
        settings.0.remove("group.id").set("auto.offset.reset", "earliest");
        Self { settings, fetcher: None, started: HashMap::new(), ids: TopicIds::default(), cursors }
    }

    pub fn consumer(&mut self) -> anyhow::Result<&BaseConsumer<Events>> {
        Ok(&connected(&mut self.fetcher, &self.settings)?.consumer)
    }

    pub fn cursors(&self) -> &Cursors {
        &self.cursors
    }

    /// 0 until something of the partition has been read.
    pub fn next_offset(&self, topic: &str, partition: i32) -> i64 {
        self.fetcher.as_ref().and_then(|it| it.next_offset(topic, partition)).unwrap_or(0)
    }

    /// Whether its partition held later messages at the last fetch.
    pub fn has_more_after(&self, message: &impl rdkafka::Message) -> bool {
        let held = self
            .fetcher
            .as_ref()
            .and_then(|it| held_offsets(&it.consumer, message.topic(), message.partition()));
        held.is_some_and(|it| message.offset() + 1 < it.end)
    }

    /// Takes up new partitions and topics that were made again, so call it now and then. Gives the
    /// topics that cannot be read.
    pub fn follow(
        &mut self,
        topics: &[String],
        timeout: Duration,
    ) -> anyhow::Result<Vec<TopicError>> {
        let described = describe(self.consumer()?.client(), topics, timeout)?;
        let (mut readable, mut refused, mut is_any_remade) = (Vec::new(), Vec::new(), false);
        for (topic, described) in topics.iter().zip(described) {
            match described {
                Ok(it) if it.allows(Right::Read) == Some(false) => {
                    let code = RDKafkaErrorCode::TopicAuthorizationFailed;
                    refused.push(TopicError { topic: topic.clone(), code });
                }
                Ok(it) => {
                    is_any_remade |= self.ids.is_remade(topic, &it);
                    readable.push((topic, it.partitions));
                }
                Err(error) => refused.push(error),
            }
        }
        // librdkafka would go on fetching a topic that it is refused, twice a second.
        if is_any_remade || refused.iter().any(|it| self.started.contains_key(&it.topic)) {
            self.disconnect();
        }
        let fetcher = connected(&mut self.fetcher, &self.settings)?;
        for (topic, partitions) in readable {
            let started = self.started.entry(topic.clone()).or_default();
            for partition in *started..partitions {
                fetcher.start(topic, partition, self.cursors.start(topic, partition))?;
                *started += 1;
            }
        }
        Ok(refused)
    }

    /// Ends the client. `follow` makes the next, which reads its certificates anew.
    pub fn disconnect(&mut self) {
        self.fetcher = None;
        self.started.clear();
    }

    /// It may give `None` before the timeout. After an error, reading goes on.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<OwnedMessage>, ClientError> {
        let Some(Fetcher { consumer, .. }) = &self.fetcher else {
            std::thread::sleep(timeout);
            return Ok(None);
        };
        self.cursors.seek(consumer);
        let polled = consumer.poll(timeout).transpose();
        self.cursors.steer(consumer);
        let explain = |error: KafkaError| {
            let plain = ClientError { code: error.rdkafka_error_code(), reason: error.to_string() };
            consumer.context().take_error().unwrap_or(plain)
        };
        Ok(polled.map_err(explain)?.filter(|it| self.cursors.accept(it)).map(|it| it.detach()))
    }
}

fn connected<'a>(
    fetcher: &'a mut Option<Fetcher>,
    settings: &Settings,
) -> anyhow::Result<&'a mut Fetcher> {
    Ok(match fetcher {
        Some(fetcher) => fetcher,
        None => fetcher.insert(Fetcher::new(settings.create(Events::default())?)),
    })
}
