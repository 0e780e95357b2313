//! Reads every partition of some topics, outside any group.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;

use crate::admin::{ask_to_describe, descriptions};
use crate::fetch::{Fetcher, held_offsets};
use crate::{
    ClientError, Cursors, Description, Events, Right, Settings, TopicError, TopicIds, describe,
};

pub struct PartitionReader {
    settings: Settings,
    /// Made when it is first needed, so that a file which it cannot read is tried again.
    fetcher: Option<Fetcher>,
    /// How many partitions of each topic the fetcher has.
    started: HashMap<String, i32>,
    ids: TopicIds,
    cursors: Cursors,
    /// The topics that `follow` last found readable.
    followed: Vec<(String, Description)>,
    last_disturbed: Instant,
}

impl PartitionReader {
    /// A partition that `cursors` does not know is read from its beginning.
    pub fn new(mut settings: Settings, cursors: Cursors) -> Self {
        settings.0.remove("group.id").set("auto.offset.reset", "earliest");
        let (fetcher, started, ids, followed) = Default::default();
        Self { settings, fetcher, started, ids, cursors, followed, last_disturbed: Instant::now() }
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
        self.fetcher.iter_mut().for_each(|it| it.request = None);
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
                    readable.push((topic.clone(), it));
                }
                Err(error) => refused.push(error),
            }
        }
        // librdkafka would go on fetching a topic that it is refused, twice a second.
        if is_any_remade || refused.iter().any(|it| self.started.contains_key(&it.topic)) {
            self.disconnect();
        }
        let fetcher = connected(&mut self.fetcher, &self.settings)?;
        for (topic, description) in &readable {
            let started = self.started.entry(topic.clone()).or_default();
            for partition in *started..description.partitions {
                fetcher.start(topic, partition, self.cursors.start(topic, partition))?;
                *started += 1;
            }
        }
        (self.followed, self.last_disturbed) = (readable, Instant::now());
        Ok(refused)
    }

    /// Asks whether the topics are still as `follow` found them, and does not wait for the answer.
    /// The question goes to a broker that is fetched from, which answers when its fetch has ended.
    pub fn ask_for_changes(&mut self, timeout: Duration) {
        let (topics, leader) =
            (self.topics(), self.followed.iter().find_map(|it| it.1.leaders.first()));
        if let (Some(fetcher), Some(&leader)) = (&mut self.fetcher, leader) {
            fetcher.request =
                ask_to_describe(fetcher.consumer.client(), leader, &topics, timeout).ok();
        }
    }

    /// The answer to `ask_for_changes`, once it has come or its time is up.
    pub fn take_is_unchanged(&mut self) -> Option<bool> {
        let fetcher = self.fetcher.as_mut()?;
        let answer = fetcher.request.as_ref()?.poll(0)?;
        fetcher.request = None;
        let described = answer.and_then(|it| descriptions(&self.topics(), &it));
        let before = self.followed.iter().map(|it| &it.1);
        Some(described.as_ref().is_ok_and(|now| now.iter().flatten().eq(before)))
    }

    /// Since the last `follow`, failed connection, or message with others behind it. For a while
    /// after these, librdkafka may leave some partitions out of a fetch.
    pub fn undisturbed_for(&self) -> Duration {
        self.last_disturbed.elapsed()
    }

    /// How long the broker may hold the next fetches, until the client is ended.
    pub fn set_fetch_wait(&mut self, wait: Duration) {
        self.fetcher.iter_mut().for_each(|it| it.set_wait(wait));
    }

    fn topics(&self) -> Vec<String> {
        self.followed.iter().map(|it| it.0.clone()).collect()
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
        let has_disconnected = self.cursors.steer(consumer);
        if has_disconnected || matches!(&polled, Ok(Some(it)) if self.has_more_after(it)) {
            self.last_disturbed = Instant::now();
        }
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
